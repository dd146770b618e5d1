"""An MCP server's tools can be called, and are listed, only if the rule names them."""

import gzip
import json
import threading

import pytest

from kit import HOST, KIB, websocket
from kit.message import CHUNKED, chunk, head, last_chunk
from kit.waiting import PATIENCE
from kit.websocket import frame, read, upgrade

POLICY = {"allow": [{"host": HOST, "mcp": {"tools": ["search", "read_*"]}}]}
JSON = ("Content-Type", "application/json")
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def call(name, size=0):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"arguments": {"text": "x" * size}, "name": name}}


def listing(*names):
    tools = [{"description": "Does things", "name": name} for name in names]
    return {"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}


def post(proxy, message, fields=()):
    return proxy.client("https").post("/mcp", json.dumps(message).encode(), [JSON, *fields])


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
    response = post(proxy, [call("search", size), call("delete\x1b")])
    assert proxy.refused(response, 403, "tool_not_allowed")["tools"] == ["search", "delete\x1b"]
    assert not origin.connections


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
