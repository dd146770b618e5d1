"""Flows that stay open, and a way to ask each whether it still passes."""

from collections.abc import Callable
from contextlib import suppress

from kit import HOST, http2, websocket
from kit.message import CHUNKED, Request, chunk, head
from kit.origin import Origin
from kit.proxy import Proxy
from kit.wire import Cut, Wire

TCP_PORT = 7000
KINDS = ["http", "https", "http2", "websocket", "tcp"]


def tcp_rule(host: str = HOST) -> dict[str, object]:
    return {"host": host, "ports": [TCP_PORT], "mode": "tcp"}


def echo_duplex(request: Request) -> None:
    request.wire.send(head("HTTP/1.1 200 OK", [CHUNKED]))
    for piece in request.pieces():
        request.body += piece
        request.wire.send(chunk(piece))


def _echo_bytes(wire: Wire) -> None:
    while data := wire.read_some():
        wire.send(data)


def serve(origin: Origin) -> None:
    origin.on("/live", echo_duplex)
    origin.on("/ws", websocket.echo)
    origin.listen(TCP_PORT, talk=_echo_bytes)


class Flow:
    """One that merely hangs is neither alive nor cut, and raises TimeoutError."""

    def __init__(self, proxy: Proxy, kind: str = "https", host: str = HOST,
                 login: str | None = None) -> None:
        self._round_trip = _open(proxy, kind, host, login)
        assert self.passes()

    def passes(self, word: bytes = b"word") -> bool:
        with suppress(Cut, ConnectionError):
            return self._round_trip(word)
        return False


def _open_stream(peer: http2.Peer, host: str) -> Callable[[bytes], bool]:
    number = peer.open("/live", method="POST", authority=host)
    stream = peer.streams[number]

    def round_trip(word: bytes) -> bool:
        stream.body.clear()
        peer.send_body(number, word, end=False)
        peer.until(lambda: stream.body == word or stream.reset is not None)
        return stream.reset is None

    return round_trip


def _open(proxy: Proxy, kind: str, host: str, login: str | None) -> Callable[[bytes], bool]:
    if kind == "http2":
        return _open_stream(http2.connect(proxy, host=host, login=login), host)
    client = proxy.client("http" if kind in ("http", "tcp") else "https", host, login=login)
    wrap: Callable[[bytes], bytes] = chunk
    if kind == "tcp":
        assert client.connect(f"{host}:{TCP_PORT}").status == 200
        wrap = bytes
    elif kind == "websocket":
        websocket.upgrade(client)
        wrap = websocket.frame
    else:
        client.begin("POST", "/live", [CHUNKED])

    def round_trip(word: bytes) -> bool:
        client.send(wrap(word))
        return bool(client.read_through(word))

    return round_trip
