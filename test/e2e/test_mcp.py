"""An MCP server's tools can be called, and are listed, only if the rule names them."""

import json

import pytest

from kit import HOST, KIB, websocket
from kit.websocket import frame, read, upgrade

POLICY = {"allow": [{"host": HOST, "mcp": {"tools": ["search", "read_*"]}}]}
JSON = ("Content-Type", "application/json")


def call(name, size=0):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"arguments": {"text": "x" * size}, "name": name}}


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
