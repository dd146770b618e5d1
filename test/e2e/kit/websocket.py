"""WebSocket frames, for either end."""

import struct
from itertools import cycle

from kit.client import Client
from kit.message import Fields, Request, head
from kit.wire import Wire

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
MASK = b"MASK"

SWITCH = [("Upgrade", "websocket"), ("Connection", "Upgrade")]
OFFER = [*SWITCH, ("Sec-WebSocket-Version", "13"), ("Sec-WebSocket-Key", "a" * 22 + "==")]


def _masked(payload: bytes, mask: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(payload, cycle(mask))) if mask else payload


def frame(payload: bytes, opcode: int = TEXT, *, final: bool = True, mask: bytes = MASK) -> bytes:
    size, masked = len(payload), 0x80 if mask else 0
    if size < 126:
        length = bytes([masked | size])
    else:
        length = (struct.pack("!BH", masked | 126, size) if size < 2 ** 16
                  else struct.pack("!BQ", masked | 127, size))
    return bytes([final << 7 | opcode]) + length + mask + _masked(payload, mask)


def read(wire: Wire) -> tuple[int, bool, bytes]:
    """A frame's opcode, whether it is final, and its payload."""
    first, second = wire.read(2)
    size = second & 0x7f
    if size >= 126:
        size = int.from_bytes(wire.read(2 if size == 126 else 8), "big")
    mask = wire.read(4 if second & 0x80 else 0)
    assert mask != MASK, "the client's own mask crossed the gate"
    return first & 0x0f, first >= 0x80, _masked(wire.read(size), mask)


def accept(request: Request, fields: Fields = (), then: bytes = b"") -> None:
    request.wire.send(head("HTTP/1.1 101 Switching Protocols", [*SWITCH, *fields]) + then)


def echo(request: Request) -> None:
    """Sends each frame back, and keeps the payloads as the request's body."""
    accept(request)
    opcode = None
    while opcode != CLOSE:
        opcode, final, payload = read(request.wire)
        request.body += payload
        request.wire.send(frame(payload, opcode, final=final, mask=b""))
    request.wire.close()


def upgrade(client: Client, path: str = "/ws", fields: Fields = ()) -> Client:
    response = client.get(path, [*OFFER, *fields])
    assert (response.status, response.get("Upgrade")) == (101, "websocket"), response.body
    return client
