"""Grants, and the questions that `ask` rules and postern.internal put to an operator."""

import json

import pytest

from kit import HOST, OTHER, live, websocket
from kit.live import Flow
from kit.message import CHUNKED
from kit.traffic import in_background, in_parallel
from kit.waiting import until

GRANTS = "/v1/sessions/agent/grants"
ASKING = {"ask": [OTHER]}


def grant(proxy, rule=OTHER, **fields):
    return proxy.call("POST", GRANTS, {"allow": rule, "ttl": "1h", **fields}, status=201)["id"]


def other(proxy, scheme="https", **how):
    return proxy.client(scheme, OTHER, **how)


def questions(proxy, count=1):
    def enough():
        found = proxy.call("GET", "/v1/approvals")["approvals"]
        return found if len(found) == count else None

    return until(enough, f"{count} question(s)")


def answer(proxy, decision="allow", **fields):
    return proxy.call("POST", f"/v1/approvals/{questions(proxy)[0]['id']}",
                      {"decision": decision, **fields})


@pytest.mark.threads
def test_uses_are_exact_across_workers(proxy):
    proxy.start(workers=4)
    name = "grant:" + grant(proxy, uses=5, reason="ticket 7")
    statuses = in_parallel(16, lambda _: other(proxy).get().status)
    assert sorted(statuses) == [200] * 5 + [403] * 11
    proxy.log.wait("request", 5, method="GET", decision="allow", rule=name)
    assert proxy.log.one("admin", action="grant")["why"] == "ticket 7"


@pytest.mark.parametrize("end", ["withdrawn", "expired"])
def test_last_use_goes_on_until_the_grant_ends(proxy, origin, end):
    live.serve(origin)
    proxy.start()
    number = grant(proxy, uses=1, ttl="2s" if end == "expired" else "1h")
    flow, own = Flow(proxy, host=OTHER), Flow(proxy)
    proxy.call("POST", "/v1/reload")
    assert flow.passes()
    if end == "withdrawn":
        proxy.call("DELETE", f"{GRANTS}/{number}")
    until(lambda: not flow.passes(), "the cut")
    assert own.passes()
    assert proxy.log.one("response", outcome="cut")["reason"] == "host_not_allowed"


def test_flows_that_come_to_depend_on_a_grant_spend_its_uses(proxy, origin):
    live.serve(origin)
    proxy.start({"allow": [OTHER]})
    flows = [Flow(proxy, host=OTHER) for _ in range(3)]
    grant(proxy, uses=1)
    assert proxy.call("GET", GRANTS)["grants"][0]["uses"] == 1
    proxy.configure()
    proxy.call("POST", "/v1/reload")
    assert sorted(flow.passes() for flow in flows) == [False, False, True]
    proxy.log.wait("response", 2, outcome="cut")


@pytest.mark.parametrize("kind", ["https", "websocket"])
def test_flow_signed_in_by_a_grant_ends_with_it(proxy, origin, kind):
    live.serve(origin)
    proxy.env["KEY"] = "a-key-of-some-length"
    proxy.start({"allow": [OTHER]}, secrets={"key": {"env": "KEY"}})
    anonymous = Flow(proxy, "websocket", OTHER)
    grant(proxy, {"host": OTHER, "credential": "key"})
    client = other(proxy)
    if kind == "websocket":
        websocket.upgrade(client)
    else:
        client.begin("POST", "/upload", [CHUNKED])
    until(lambda: len(origin.requests) == 2, "the head")
    proxy.call("POST", "/v1/reload")
    assert not proxy.log.records("response")
    proxy.call("DELETE", GRANTS)
    assert proxy.log.one("response", outcome="cut")["reason"] == "credential_unavailable"
    assert anonymous.passes()


def test_unrecorded_websocket_ends_with_the_grant_that_spared_it(proxy, origin):
    live.serve(origin)
    proxy.start({"allow": [OTHER]})
    recorded = Flow(proxy, "websocket", OTHER)
    grant(proxy, {"host": OTHER, "bodies": "none"})
    spared = Flow(proxy, "websocket", OTHER)
    proxy.call("POST", "/v1/reload")
    assert spared.passes()
    proxy.call("DELETE", GRANTS)
    assert proxy.log.one("response", outcome="cut")["reason"] == "payload_blocked"
    assert recorded.passes()


def test_grant_keeps_bodies_as_the_policy_now_says(proxy):
    proxy.start({"bodies": "none"})
    grant(proxy, {"host": OTHER, "paths": "/private", "bodies": "none"})
    grant(proxy)
    proxy.configure({"bodies": "full"})
    proxy.call("POST", "/v1/reload")
    assert other(proxy).post("/private", b"unkept words").status == 200
    assert other(proxy).post("/public", b"evidence").status == 200
    proxy.stop()
    records = json.dumps(proxy.log.records("request") + proxy.log.records("response"))
    assert "evidence" in records and "unkept words" not in records


def test_deny_rules_and_the_guard_come_before_a_grant(proxy, resolver):
    resolver.names["inside.example.test"] = ["127.0.0.9"]
    proxy.start({"deny": [{"host": OTHER, "paths": ["/admin/**"]}]})
    grant(proxy, "*.example.test")
    proxy.refused(other(proxy).get("/admin/x"), 403, "denied_by_rule")
    assert {other(proxy).get(path).status for path in ("/x/../admin", "//admin")} <= {400, 403}
    proxy.refused(proxy.client(host="inside.example.test").get(), 403, "address_not_allowed")
    proxy.call("POST", GRANTS, {"allow": {"host": OTHER, "mode": "tunnel"}, "ttl": "1h"},
               status=400)


@pytest.mark.threads
def test_held_request_leaves_only_after_a_yes(proxy, origin, resolver):
    proxy.start(ASKING)
    client = other(proxy)
    client.send(client.head("POST", "/held", [("Content-Length", "2")]) + b"hi")
    assert questions(proxy)[0]["url"] == f"https://{OTHER}/held"
    assert not resolver.queries and proxy.log.request("/held")["decision"] == "ask"
    number = answer(proxy, by="ops")["id"]
    assert client.response().status == 200 and origin.request("/held").body == b"hi"
    assert proxy.log.one("admin", action="approve", by="ops")["approval"] == number
    assert proxy.log.request("/held")["approval"] == number


def test_yes_is_for_one_retry_of_that_request_by_that_session(proxy):
    proxy.start(ASKING, timeouts={"approval": "0s"})
    login = proxy.create()
    for _ in range(2):
        proxy.refused(other(proxy).get("/a"), 403, "approval_pending")
    answer(proxy)
    unlike = [other(proxy).get("/b"), other(proxy).post("/a", b""),
              other(proxy, login=login).get("/a")]
    assert [response.phrase for response in unlike] == ["approval_pending"] * 3
    assert [other(proxy).get("/a").status for _ in range(2)] == [200, 403]


@pytest.mark.parametrize("fields, shown", [
    ([("X-HTTP-Method-Override", "DELETE")], "GET+DELETE"),
    ([("X-HTTP-Method", "HEAD, PUT")], "GET+*"),
    ([("Connection", "Upgrade"), ("Upgrade", "websocket"), ("Sec-WebSocket-Version", "13"),
      ("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==")], "GET+websocket"),
], ids=["override", "overrides", "websocket"])
def test_yes_to_a_get_covers_nothing_that_only_looks_like_one(proxy, fields, shown):
    proxy.start(ASKING, timeouts={"approval": "0s"})
    proxy.refused(other(proxy).get("/a"), 403, "approval_pending")
    answer(proxy, ttl="1h")
    proxy.refused(other(proxy).get("/a", fields), 403, "approval_pending")
    assert questions(proxy)[0]["method"] == shown


@pytest.mark.parametrize("ruling, statuses", [
    ({"ttl": "1h"}, ["OK", "OK", "approval_pending"]),
    ({"scope": "host"}, ["OK", "OK", "OK"]),
    ({"decision": "deny"}, ["approval_denied", "approval_denied", "approval_pending"]),
], ids=["ttl", "host", "deny"])
def test_answer_that_lasts(proxy, ruling, statuses):
    proxy.start(ASKING, timeouts={"approval": "0s"})
    proxy.refused(other(proxy).get("/a"), 403, "approval_pending")
    answer(proxy, **ruling)
    assert [other(proxy).get(path).phrase for path in ("/a", "/a", "/b")] == statuses


def test_client_that_gave_up_does_not_use_the_answer(proxy, origin):
    proxy.start(ASKING, timeouts={"approval": "10m"})
    client = other(proxy, "http")
    client.begin("GET", "/a")
    client.close()
    assert proxy.log.response("/a")["reason"] == "approval_pending"
    answer(proxy)
    assert other(proxy, "http").get("/a").status == 200 and origin.paths() == ["/a"]


def hold(proxy, path="/held"):
    client = other(proxy, "http")
    client.begin("GET", path)
    return client


@pytest.mark.threads
@pytest.mark.parametrize("by", ["grant", "reload"])
def test_held_request_is_released_by_a_rule_that_comes_to_allow_it(proxy, by):
    proxy.start(ASKING, timeouts={"approval": "10m"})
    covered, _ = hold(proxy), hold(proxy, "/other")
    questions(proxy, 2)
    rule = {"host": OTHER, "paths": "/held"}
    if by == "grant":
        grant(proxy, rule)
    else:
        proxy.configure({**ASKING, "allow": [rule]})
        proxy.call("POST", "/v1/reload")
    assert covered.response().status == 200
    assert questions(proxy)[0]["url"].endswith("/other")


@pytest.mark.threads
def test_grant_releases_no_more_than_its_uses(proxy, origin):
    proxy.start(ASKING, timeouts={"approval": "10m"}, workers=4)
    clients = [hold(proxy) for _ in range(4)]
    until(lambda: questions(proxy)[0]["held"] == 4, "four held requests")
    grant(proxy, uses=1)
    assert questions(proxy)[0]["held"] == 3
    answer(proxy, "deny")
    assert sorted(client.response().status for client in clients) == [200, 403, 403, 403]


@pytest.mark.parametrize("asked, granted", [
    ({"credential": "key"}, {}), ({}, {"mcp": {"tools": "search"}}),
    ({}, {"headers": {"strip": "X-Team"}})], ids=["credential", "mcp", "headers"])
def test_grant_releases_nothing_that_it_would_have_treated_otherwise(proxy, asked, granted):
    proxy.env["KEY"] = "a-key-of-some-length"
    proxy.start({"ask": [{"host": OTHER, **asked}]}, timeouts={"approval": "10m"},
                secrets={"key": {"env": "KEY"}})
    other(proxy).begin("GET", "/held")
    questions(proxy)
    grant(proxy, {"host": OTHER, **granted})
    assert questions(proxy)[0]["held"] == 1


@pytest.mark.parametrize("kind", ["http", "tcp"])
def test_yes_to_a_host_reaches_it_as_the_rule_would_until_it_is_withdrawn(
        proxy, origin, resolver, kind):
    live.serve(origin)
    rule = live.tcp_rule(OTHER)
    if kind == "http":
        rule = {"host": OTHER, "addresses": "127.0.0.8/30"}
        resolver.names[OTHER] = ["127.0.0.9"]
        origin.listen(80, "127.0.0.9")
    proxy.start({"ask": [rule]})
    operator = in_background(lambda: answer(proxy, scope="host"))
    flows = [Flow(proxy, kind, OTHER) for _ in range(2)]
    operator.join()
    proxy.call("DELETE", GRANTS)
    assert not any(flow.passes() for flow in flows)


def test_a_request_released_beside_a_grant_ends_with_the_grant(proxy, origin):
    """A yes for a host is a grant and then an answer, and a worker may run between the two."""
    live.serve(origin)
    proxy.start({"ask": [{"host": OTHER, "headers": {"strip": "X-Team"}}]})
    operator = in_background(lambda: (questions(proxy), grant(proxy), answer(proxy)))
    flow = Flow(proxy, "http", OTHER)
    operator.join()
    proxy.call("DELETE", GRANTS)
    assert not flow.passes()


def test_questions_are_bounded(proxy):
    proxy.start(ASKING, timeouts={"approval": "0s"})
    client = other(proxy)
    for number in range(70):
        last = client.get(f"/{number}")
    assert "too many" in proxy.refused(last, 403, "approval_pending")["detail"]
    questions(proxy, 64)


def test_desk_shows_what_may_be_used_and_nothing_else(proxy, resolver, scheme):
    proxy.start({"allow": [{"host": HOST, "methods": ["GET"], "addresses": ["10.9.8.0/24"]}],
                 "deny": ["hidden.test"], "limits": {"upload": 0},
                 "tripwires": [{"hosts": "hidden.test", "action": "alert"}]})
    refusal = other(proxy).get("/x?secret")
    desk = proxy.client(scheme, "postern.internal")
    text = desk.get().body
    shown = json.loads(text)
    assert shown["allow"] == [{"host": HOST, "ports": [80, 443], "methods": ["GET"]}]
    assert shown["budgets"]["upload"] == {"spent": 0, "left": 0}
    assert shown["refusals"][0]["id"] == refusal.get("Postern-Id")
    assert not any(word in text for word in (b"hidden", b"10.9.8", b"secret"))
    assert desk.get("/ca.pem").body == proxy.ca.read_bytes()
    assert proxy.ca.read_bytes() in desk.get("/bundle.pem").body
    assert desk.get("/v1/sessions").status == 404
    assert proxy.log.request("/ca.pem")["rule"] == "internal" and not resolver.queries


def test_desk_shows_a_grant_until_it_is_used_up(proxy):
    proxy.start({"allow": []})
    grant(proxy, {"host": OTHER, "paths": ["/docs/**"]}, uses=1)
    desk = proxy.client(host="postern.internal")
    assert [rule["paths"] for rule in json.loads(desk.get().body)["allow"]] == [["/docs/**"]]
    assert other(proxy).get("/docs/a").status == 200
    assert json.loads(desk.get().body)["allow"] == []
    assert desk.post("/requests", bytes(20_000)).status == 413


def test_desk_takes_a_request_for_more(proxy):
    proxy.start()
    desk = proxy.client(host="postern.internal")
    wish = json.dumps({"url": f"https://{OTHER}/docs", "reason": "to read \x1b[2J"}).encode()
    assert [desk.post("/requests", body).status for body in (b"{", wish, wish)] == [400, 202, 202]
    for wide in ("https://*/", "https://*.example.test/"):
        assert desk.post("/requests", json.dumps({"url": wide}).encode()).status == 400
    assert questions(proxy)[0]["reason"] == "to read \x1b[2J"
    number = answer(proxy)["grant"]
    assert json.loads(desk.post("/requests", wish).body)["state"] == "allowed"
    assert other(proxy).get("/any").status == 200
    assert proxy.log.request("/any")["rule"] == f"grant:{number}"


def test_desk_that_is_off_is_no_host(proxy, resolver):
    proxy.start({"allow": ["*"], "internal": False})
    proxy.refused(proxy.client(host="postern.internal").get(), 403, "host_not_allowed")
    assert not resolver.queries
