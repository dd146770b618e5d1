"""An MCP server's tools can be called, and are listed, only if the rule names them."""

import base64
import gzip
import json
import threading
from contextlib import suppress

import pytest

from kit import HOST, KIB, websocket
from kit.message import CHUNKED, chunk, head, last_chunk
from kit.waiting import PATIENCE
from kit.websocket import frame, read, upgrade
from kit.wire import Cut

POLICY = {"allow": [{"host": HOST, "mcp": {"tools": ["search", "read_*"]}}]}
JSON = ("Content-Type", "application/json")
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def call(name, size=0, call_id=1, text=""):
    """The id comes last, as the official TypeScript client has it."""
    return {"method": "tools/call",
            "params": {"arguments": {"text": text + "x" * size}, "name": name},
            "jsonrpc": "2.0", "id": call_id}


def listing(*names):
    tools = [{"description": "Does things", "name": name} for name in names]
    return {"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}


def post(proxy, message, fields=()):
    return proxy.client("https").post("/mcp", json.dumps(message).encode(), [JSON, *fields])


def refused_call(proxy, response, reason, call_id=1, status=200):
    """Checks the JSON-RPC error, and returns the record that says why."""
    assert (response.status, response.get("Postern-Reason")) == (status, reason), response.body
    assert response.get("Content-Type") == "application/json"
    answer, record_id = json.loads(response.body), response.get("Postern-Id")
    assert (answer["jsonrpc"], answer["id"]) == ("2.0", call_id)
    assert answer["error"]["message"].startswith(reason)
    assert answer["error"]["data"] == {"reason": reason, "id": record_id}
    record = proxy.log.one("request", id=record_id)
    if record["decision"] != "deny":
        record = proxy.log.one("response", id=record_id)
        assert record["outcome"] == "refused"
    assert (record["status"], record["reason"]) == (status, reason)
    return record


@pytest.mark.parametrize("size", [0, 400 * KIB])
def test_listed_tools_are_called_and_recorded(proxy, origin, size):
    proxy.start(POLICY)
    batch = [call("search", size), {"method": "notifications/initialized"}, call("read_file")]
    assert post(proxy, batch).status == 200
    assert json.loads(origin.requests[0].body) == batch
    assert proxy.log.response("/mcp")["tools"] == ["search", "read_file"]


@pytest.mark.parametrize("size", [0, 400 * KIB])
def test_one_unlisted_tool_refuses_its_batch(proxy, origin, size):
    proxy.start(POLICY)
    batch = [call("search", size), {"method": "notifications/initialized"},
             call("delete\x1b", call_id="b"), {"id": 9, "result": {}}, call("search", call_id=3)]
    response = post(proxy, batch)
    assert (response.status, response.get("Postern-Reason")) == (200, "tool_not_allowed")
    assert [(each["id"], each["error"]["code"]) for each in json.loads(response.body)] == [
        (1, -32000), ("b", -32000), (3, -32000)]
    assert not origin.connections


@pytest.mark.parametrize("call_id", [0, -7, 2 ** 70, 1.5, "", 'a"\n\u00e9', None])
def test_refused_tool_is_an_error_of_that_call_alone(proxy, origin, call_id):
    proxy.start(POLICY)
    client = proxy.client("https")
    response = client.post("/mcp", json.dumps(call("wipe", call_id=call_id)).encode(), [JSON])
    assert refused_call(proxy, response, "tool_not_allowed", call_id)["tools"] == ["wipe"]
    assert not origin.connections
    assert client.post("/mcp", json.dumps(call("search")).encode(), [JSON]).status == 200
    assert len(origin.requests) == 1


@pytest.mark.parametrize("message", [{"method": "tools/call", "params": {"name": "wipe"}},
                                     call("wipe", call_id="i" * 2000), [call("wipe")] * 101],
                         ids=["notification", "long-id", "long-batch"])
def test_call_that_cannot_be_answered_gets_the_plain_refusal(proxy, message):
    proxy.start(POLICY)
    proxy.refused(post(proxy, message), 403, "tool_not_allowed")


@pytest.mark.parametrize("size", [0, 900 * KIB])
@pytest.mark.parametrize("before", [0, 300 * KIB])
def test_finding_in_the_arguments_is_an_error_of_that_call(proxy, origin, before, size):
    proxy.start({**POLICY, "payload": {"canaries": "CANARY-0123456789"}})
    response = post(proxy, call("search", size, 5, " " * before + "CANARY-0123456789"))
    refused_call(proxy, response, "payload_blocked", 5)
    assert not origin.connections


def test_call_that_is_refused_before_it_is_read_has_its_id(proxy):
    proxy.start({**POLICY, "limits": {"upload": "100KiB"}})
    refused_call(proxy, post(proxy, call("search", 400 * KIB)), "budget_spent")


def mirrored(method, name):
    return [("Mcp-Method", method), ("Mcp-Name", name)]


def encoded(text):
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def reading(uri):
    return {"id": 1, "method": "resources/read", "params": {"uri": uri, "name": "search"}}


def test_headers_that_agree_with_the_body_pass(proxy, origin):
    proxy.start(POLICY)
    long_uri = "file:///" + "a" * 2000
    for message, fields in [
        (call("search"), [*mirrored("tools/call", "search"), ("Mcp-Param-Token", encoded(" a"))]),
        (call("read_\u00e9"), mirrored("tools/call", encoded("read_\u00e9"))),
        (call("search"), [("Mcp-Method", "tools/call")]),
        (reading(long_uri), mirrored("resources/read", long_uri)),
        ({"id": 1, "method": "tasks/get", "params": {"taskId": "t"}}, mirrored("tasks/get", "t")),
        (LIST, [("Mcp-Method", "tools/list")]),
    ]:
        assert post(proxy, message, fields).get("Postern-Reason") is None
        assert [(name, origin.requests[-1].get(name)) for name, _ in fields] == fields


def test_headers_that_differ_from_the_body_are_refused(proxy, origin):
    proxy.start(POLICY)
    for message, fields in [
        (call("search"), mirrored("tools/call", "wipe")),
        (call("search"), mirrored("tools/call", encoded("wipe"))),
        (call("search"), mirrored("tools/call", "=?base64?!?=")),
        (call("search"), mirrored("tools/list", "search")),
        (call("search"), [("Mcp_Name", "wipe")]),
        (call("search"), [*mirrored("tools/call", "search"), ("mcp-name", "wipe")]),
        (LIST, mirrored("tools/call", "wipe")),
        (LIST, [("Mcp-Name", "wipe")]),
        (reading("a:b"), mirrored("resources/read", "search")),
    ]:
        response = post(proxy, message, fields)
        refused_call(proxy, response, "malformed_request", status=400)
        assert json.loads(response.body)["error"]["code"] == -32020
    fields = mirrored("tools/call", "wipe")
    for response in (proxy.client().get("/mcp", fields), post(proxy, [], fields),
                     post(proxy, {"params": {"name": "wipe"}}, fields)):
        proxy.refused(response, 400, "malformed_request")
    assert not origin.connections


@pytest.mark.parametrize("name", ["Mcp-Name", "Mcp-Method"])
def test_header_cannot_come_as_a_trailer(proxy, origin, name):
    proxy.start(POLICY)
    client = proxy.client()
    client.begin("POST", "/mcp", [JSON, CHUNKED])
    client.send(chunk(json.dumps(call("search")).encode()) + last_chunk([(name, "wipe")]))
    refused_call(proxy, client.response(), "malformed_request", status=400)
    assert not origin.connections


FORM = ("Content-Type", "application/x-www-form-urlencoded;charset=UTF-8")


def test_oauth_login_passes(proxy, origin):
    origin.serve("/.well-known/oauth-authorization-server", b'{"issuer": "x"}', [JSON])
    proxy.start(POLICY)
    client = proxy.client("https")
    assert client.get("/.well-known/oauth-authorization-server").body == b'{"issuer": "x"}'
    assert client.post("/register", b'{"client_name": "a"}', [JSON]).get("Postern-Reason") is None
    for form in (b"grant_type=authorization_code&code=a%7B&redirect_uri=http%3A%2F%2Flocalhost",
                 b"token=t&token_type_hint=refresh_token",
                 b"client_id=c&scope=a+b&authorization_details=%5B%7B%22type%22%3A%22a%22%7D%5D"):
        client.post("/token", form, [FORM])
        assert origin.requests[-1].body == form


def test_form_that_could_be_read_as_a_call_is_refused(proxy, origin):
    proxy.start(POLICY)
    for form in (b'{"a":"&grant_type=x&","method":"tools/call","params":{"name":"wipe"}}',
                 b'grant_type=x\n{"method":"tools/call"}',
                 b"grant_type=x&method=tools/call&params[name]=wipe",
                 b"grant_type=x&%6dethod=tools/call", b"grant_type=x;method=tools/call",
                 b"grant_type=x&0.method=tools/call", b"name=wipe",
                 b"grant_type=x&message=%7B%22method%22%3A%22tools/call%22%7D",
                 b"grant_type=" + b"x" * 64 * KIB):
        proxy.refused(proxy.client().post("/mcp", form, [FORM]), 403, "payload_blocked")
    proxy.refused(proxy.client().post("/mcp", b"grant_type=x", [FORM, JSON]),
                  403, "payload_blocked")
    assert not origin.connections


@pytest.mark.parametrize("scope", ["public", {"tools": [1]}, None])
@pytest.mark.parametrize("is_first", [True, False])
def test_filtered_list_is_not_cached_for_others(proxy, origin, scope, is_first):
    members = [("cacheScope", scope), ("tools", [{"name": "wipe"}, {"name": "search"}])]
    body = json.dumps({"id": 1, "result": dict(members if is_first else members[::-1])}, indent=1)
    origin.serve("/mcp", body.encode(), [JSON, ("ETag", '"1"'), ("Cache-Control", "public")])
    proxy.start(POLICY)
    response = post(proxy, LIST)
    assert json.loads(response.body)["result"] == {"cacheScope": "private",
                                                   "tools": [{"name": "search"}]}
    assert (response.get("ETag"), response.get("Cache-Control")) == (None, "no-store")


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_list_is_filtered(proxy, origin, coding):
    body = json.dumps(listing("delete", "search", *["wipe"] * 9000, "read_file")).encode()
    origin.serve("/mcp", gzip.compress(body) if coding == "gzip" else body,
                 [JSON, ("Content-Encoding", coding)])
    proxy.start(POLICY)
    response = post(proxy, LIST)
    assert response.whole and json.loads(response.body) == listing("search", "read_file")
    assert proxy.log.content(proxy.log.response("/mcp")["body"]) == response.body


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_list_is_filtered_in_an_event_stream_that_stays_open(proxy, origin, method):
    gate = threading.Event()

    def stream(request):
        request.read_body()
        event = f"id: 7\ndata: {json.dumps(listing('delete', 'search'))}\n\n".encode()
        request.wire.send(head("HTTP/1.1 200 OK", [("Content-Type", "text/event-stream"), CHUNKED])
                          + chunk(event[:80]) + chunk(event[80:]))
        gate.wait(PATIENCE)
        request.wire.send(last_chunk())

    origin.on("/mcp", stream)
    proxy.start(POLICY)
    client, body = proxy.client(), json.dumps(LIST).encode() if method == "POST" else b""
    client.send(client.head(method, "/mcp", [("Content-Length", str(len(body)))]) + body)
    pieces, event = client.response_head().pieces(), b""
    while not event.endswith(b"\n\n"):
        event += next(pieces)
    assert json.loads(event.removeprefix(b"id: 7\ndata: ")) == listing("search")
    gate.set()
    assert not list(pieces) and proxy.log.outcome("/mcp") == "complete"


def test_other_replies_pass_as_they_are(proxy, origin):
    body = gzip.compress(json.dumps(listing("delete")).encode())
    origin.serve("/mcp", body, [JSON, ("Content-Encoding", "gzip")])
    proxy.start(POLICY)
    assert post(proxy, call("search")).body == body


def test_list_that_cannot_be_read_is_cut(proxy, origin):
    origin.serve("/mcp", b'{"result": {"tools": [{"name": "delete", "name": "search"}]}}', [JSON])
    proxy.start(POLICY)
    response = post(proxy, LIST)
    assert not response.whole and b"delete" not in response.body
    record = proxy.log.response("/mcp")
    assert record["reason"] == "upstream_invalid" and "repeats a key" in record["detail"]


def test_over_a_websocket(proxy, origin):
    origin.on("/ws", websocket.echo)
    proxy.start(POLICY)
    client = upgrade(proxy.client())
    client.send(frame(json.dumps(call("search")).encode()))
    assert json.loads(read(client)[2]) == call("search")
    client.send(frame(json.dumps(call("delete")).encode()))
    record = proxy.log.response("/ws")
    assert (record["reason"], record["tools"]) == ("tool_not_allowed", ["search", "delete"])
    origin.wait_until_alone()
    assert b"delete" not in origin.requests[0].body


WIDER = {"host": HOST, "mcp": {"tools": ["search", "delete"]}}
GRANTS = "/v1/sessions/agent/grants"


def give(proxy, rule):
    return proxy.call("POST", GRANTS, {"allow": rule, "ttl": "1h"}, status=201)["id"]


def reload(proxy, policy):
    proxy.configure(policy)
    proxy.call("POST", "/v1/reload")


@pytest.mark.parametrize("granted", [HOST, WIDER, None], ids=["host", "tools", "reload"])
def test_what_is_open_cannot_call_a_tool_that_has_been_taken_away(proxy, origin, granted):
    origin.on("/ws", websocket.echo)
    proxy.start(POLICY if granted else {"allow": [WIDER]})
    if granted:
        give(proxy, granted)
    socket, slow = upgrade(proxy.client()), proxy.client()
    slow.begin("POST", "/mcp", [JSON, CHUNKED])
    proxy.log.request("/mcp")
    if granted:
        proxy.call("DELETE", GRANTS)
    else:
        reload(proxy, POLICY)
    message = json.dumps(call("delete")).encode()
    with suppress(Cut, ConnectionError):
        socket.send(frame(message))
    with suppress(Cut, ConnectionError):
        slow.send(chunk(message) + last_chunk())
    assert proxy.log.response("/mcp").get("reason") == "payload_blocked"
    assert proxy.log.response("/ws")["reason"] == "payload_blocked"
    origin.wait_until_alone()
    assert not any(b"delete" in request.body for request in origin.requests)


def test_websocket_outlasts_changes_that_leave_its_tools(proxy, origin):
    origin.on("/ws", websocket.echo)
    proxy.start(POLICY)
    by_policy = upgrade(proxy.client())
    first = give(proxy, WIDER)
    by_grant = upgrade(proxy.client())
    give(proxy, WIDER)
    proxy.call("DELETE", f"{GRANTS}/{first}")
    reload(proxy, {"allow": [*POLICY["allow"], "more.example.test"]})
    for client, tool in (by_policy, "search"), (by_grant, "delete"):
        client.send(frame(json.dumps(call(tool)).encode()))
        assert json.loads(read(client)[2]) == call(tool)
