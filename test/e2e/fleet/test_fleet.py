"""What is done on one node of a fleet holds on all of them."""

import json
import signal

import pytest

from kit import HOST, OTHER, admin, live
from kit.live import Flow
from kit.message import Response, head, length
from kit.traffic import in_background, in_parallel
from kit.waiting import until

EVERYWHERE = {"stored": True, "nodes_behind": 0}


def outcome(node, login=None, host=HOST, path="/", **how):
    return node.client(host=host, login=login, **how).get(path).phrase


def outcomes(nodes, *arguments, **how):
    return {outcome(node, *arguments, **how) for node in nodes}


def question(node):
    return until(lambda: node.call("GET", "/v1/approvals")["approvals"], "a question")[0]


@pytest.mark.threads
def test_a_sessions_life_is_lived_on_every_node(fleet, origin):
    live.serve(origin)
    a, b, c = nodes = fleet.start()
    login = a.create(name="job", labels={"team": "red"})
    assert outcomes(nodes, login, scheme="https") == {"OK"}
    assert len({node.call("GET", "/v1/sessions/job")["session_id"] for node in nodes}) == 1
    b.call("POST", "/v1/sessions", {"name": "job", "policy": "main"}, status=409)

    flows = [Flow(node, login=login) for node in nodes]
    assert b.call("POST", "/v1/suspend", {"labels": {"team": "red"}})["sessions"] == ["job"]
    until(lambda: not any(flow.passes() for flow in flows), "the cuts")
    assert outcomes(nodes, login) == {"session_suspended"}
    assert c.call("POST", "/v1/sessions/job/resume")["fleet"] == EVERYWHERE
    assert outcomes(nodes, login) == {"OK"}

    b.call("PATCH", "/v1/sessions/job", {"policy": {"allow": [OTHER]}})
    assert outcomes(nodes, login) == {"host_not_allowed"}
    assert outcomes(nodes, login, OTHER) == {"OK"}

    c.call("DELETE", "/v1/sessions/job")
    heir = a.create(name="job")
    assert outcomes(nodes, heir) == {"OK"} and outcomes(nodes, login) == {"no_session"}

    a.call("POST", "/v1/suspend")
    until(lambda: outcomes(nodes) == {"proxy_suspended"}, "the suspension")
    b.call("POST", "/v1/resume")
    assert outcomes(nodes) == {"OK"}


def test_a_tripwire_on_one_node_stops_a_configured_session_on_all(fleet):
    a, b = fleet.start({"tripwires": [{"hosts": [OTHER], "action": "suspend"}]}, count=2)
    assert outcome(a, host=OTHER) != "OK"
    until(lambda: outcome(b) == "session_suspended", "the suspension")


def test_a_newcomer_learns_all_that_came_before(fleet):
    [a] = fleet.start(count=1)
    wide = a.create(name="wide", sources=["127.0.2.0/24"])
    a.create(name="job", sources=["127.0.2.5"])
    a.call("DELETE", "/v1/sessions/job")
    heir, granted = a.create(name="job"), a.create(name="granted")
    a.call("POST", "/v1/sessions/granted/grants", {"allow": OTHER, "ttl": "1h"}, status=201)
    a.call("POST", "/v1/sessions/agent/suspend")
    b = fleet.nodes[1]
    b.serve()
    fleet.settle()
    assert [outcome(b, heir), outcome(b, granted, OTHER), outcome(b, wide, source="127.0.2.6"),
            outcome(b)] == ["OK", "OK", "OK", "session_suspended"]
    listed = [{(s["name"], s["state"], *s["sources"])
               for s in node.call("GET", "/v1/sessions")["sessions"]} for node in (a, b)]
    assert listed[0] == listed[1] and len(listed[0]) == 5


def test_one_of_two_nodes_gets_a_name_that_both_are_asked_for(fleet):
    nodes = fleet.start(count=2)
    fleet.store.process.send_signal(signal.SIGSTOP)
    body = json.dumps({"name": "job", "policy": "main"}).encode()
    wires = [admin.on_socket(node) for node in nodes]
    for node, wire in zip(nodes, wires):
        wire.send(head("POST /v1/sessions HTTP/1.1", [length(len(body))]) + body)
        node.log.one("admin", action="create")
    fleet.store.process.send_signal(signal.SIGCONT)
    answers = sorted(map(Response.read_head, wires), key=lambda answer: answer.status)
    assert [answer.status for answer in answers] == [201, 409]
    answers[0].read_body()
    assert outcomes(nodes, "job:" + json.loads(answers[0].body)["token"]) == {"OK"}


def test_a_sessions_own_secrets_stay_on_the_node_that_got_them(fleet, origin):
    a, b = fleet.start(count=2)
    secrets = {"key": {"value": "sk-never-in-the-store"}}
    rule = {"host": HOST, "credential": {"secret": "key", "header": "X-Key"}}
    login = a.create(name="job", policy={"allow": [rule]}, secrets=secrets)
    assert outcome(b, login, scheme="https") == "credential_unavailable"
    b.call("PATCH", "/v1/sessions/job", {"secrets": secrets})
    assert outcomes([a, b], login, scheme="https") == {"OK"}
    assert {request.get("X-Key") for request in origin.requests} == {"sk-never-in-the-store"}
    stored = json.dumps(fleet.store.facts())
    assert "job" in stored and "sk-never" not in stored and login.split(":")[1] not in stored


@pytest.mark.threads
def test_a_grants_uses_are_exact_across_nodes(fleet):
    a, b, c = nodes = fleet.start()
    grants = "/v1/sessions/agent/grants"
    a.call("POST", grants, {"allow": OTHER, "ttl": "1h", "uses": 7}, status=201)
    results = in_parallel(18, lambda n: outcome(nodes[n % 3], host=OTHER))
    assert sorted(results) == ["OK"] * 7 + ["host_not_allowed"] * 11
    number = b.call("POST", grants, {"allow": OTHER, "ttl": "1h"}, status=201)["id"]
    assert outcomes(nodes, host=OTHER) == {"OK"}
    c.call("DELETE", f"{grants}/{number}")
    until(lambda: outcomes(nodes, host=OTHER) == {"host_not_allowed"}, "the withdrawal")


@pytest.mark.threads
def test_any_node_answers_a_question_and_a_yes_counts_once(fleet, origin):
    a, b, c = nodes = fleet.start({"ask": [OTHER]}, timeouts={"approval": "1h"})
    held = a.client(host=OTHER)
    held.begin("GET", "/held")
    b.call("POST", f"/v1/approvals/{question(b)['id']}", {"decision": "allow"})
    assert held.response().status == 200

    def ask_and_leave(path):
        client = a.client(host=OTHER)
        client.begin("GET", path)
        asked = question(c)
        client.half_close()
        assert client.response().phrase == "approval_pending" and asked["url"].endswith(path)
        return asked["id"]

    c.call("POST", f"/v1/approvals/{ask_and_leave('/once')}", {"decision": "allow"})
    assert not any(node.call("GET", "/v1/approvals")["approvals"] for node in nodes)
    assert outcome(b, host=OTHER, path="/once") == "OK"
    until(lambda: any("/taken." in key for key in fleet.store.facts()), "the claim")
    b.call("POST", "/v1/reload")  # it returns once the others have heard all before it
    b.call("POST", f"/v1/approvals/{ask_and_leave('/once')}", {"decision": "deny"})
    until(lambda: not a.call("GET", "/v1/approvals")["approvals"], "the answer")
    assert outcomes(nodes, host=OTHER, path="/once") == {"approval_denied"}
    c.call("POST", f"/v1/approvals/{ask_and_leave('/often')}", {"decision": "allow", "ttl": "1h"})
    assert outcomes(nodes * 2, host=OTHER, path="/often") == {"OK"}
    assert origin.paths().count("/once") == 1


@pytest.mark.parametrize("whose", ["/v1/sessions/agent", "/v1"], ids=["session", "proxy"])
def test_a_question_that_a_suspension_closed_stays_closed(fleet, whose):
    a, b = fleet.start({"ask": [OTHER]}, count=2, timeouts={"approval": "1h"})
    held = a.client(host=OTHER)
    held.begin("GET", "/closed")
    question(b)
    b.call("POST", f"{whose}/suspend")
    assert held.response().phrase.endswith("_suspended")
    b.call("POST", f"{whose}/resume")
    held = b.client(host=OTHER)
    held.begin("GET", "/open")
    question(a)
    a.stop()
    a.serve()
    fleet.nodes[2].serve()
    fleet.settle()
    for node in fleet.nodes:
        listed = node.call("GET", "/v1/approvals")["approvals"]
        assert [asked["url"] for asked in listed] == [f"http://{OTHER}/open"]


def test_a_yes_is_not_used_again_by_a_node_that_forgot_using_it(fleet):
    a, b = fleet.start({"ask": [OTHER]}, count=2, timeouts={"approval": "1s"})
    client = a.client(host=OTHER)
    client.begin("GET", "/once")
    asked = question(b)
    client.half_close()
    assert client.response().phrase == "approval_pending"
    b.call("POST", f"/v1/approvals/{asked['id']}", {"decision": "allow"})
    journal = a.state / "sessions.state"
    before = until(lambda: b"allows" in (text := journal.read_bytes()) and text, "the answer")
    assert outcome(a, host=OTHER, path="/once") == "OK"
    a.stop()
    journal.write_bytes(before)  # as after a crash on a disk that had stalled
    a.serve()
    fleet.settle()
    assert outcome(a, host=OTHER, path="/once") == "approval_pending"


@pytest.mark.threads
def test_a_yes_for_a_host_on_another_node_ends_with_its_grant(fleet, origin):
    live.serve(origin)
    a, b = fleet.start({"ask": [OTHER]}, count=2, timeouts={"approval": "1h"})
    for _ in range(10):
        operator = in_background(lambda: b.call(
            "POST", f"/v1/approvals/{question(b)['id']}", {"decision": "allow", "scope": "host"}))
        flow = Flow(a, "http", OTHER)
        operator.join()
        b.call("DELETE", "/v1/sessions/agent/grants")
        assert not flow.passes()


def test_audit_commands_read_the_nodes_logs_as_one(fleet):
    nodes = fleet.start()
    for number in range(6):
        assert outcome(nodes[number % 3], path=f"/{number}") == "OK"
        nodes[number % 3].log.response(f"/{number}")
    logs = [part for node in nodes for part in ("--log", str(node.state / "audit"))]
    listed = nodes[0].listed(*logs)
    assert [item["url"] for item in listed] == [f"http://{HOST}/{n}" for n in range(6)]
    assert len({item["node"] for item in listed}) == 3
    assert len(json.loads(nodes[0].audit("har", *logs).stdout)["log"]["entries"]) == 6
    assert nodes[0].audit("body", listed[2]["id"], "response", *logs).stdout == b"ok"
    assert b"/5" in nodes[0].audit("show", listed[5]["id"], *logs).stdout
    for node in nodes:
        node.stop()
    nodes[0].audit("verify", *logs)
    file = nodes[2].log.files()[0]
    sound = file.read_bytes()
    file.write_bytes(sound.replace(b"/5", b"/7"))
    nodes[0].audit("verify", *logs, status=1)
    file.write_bytes(sound)
