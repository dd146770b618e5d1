"""Either end of an HTTP/2 connection, frame by frame, so that a case can break the rules."""

import struct
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import hpack  # type: ignore

from kit import HOST, KIB
from kit.message import Fields
from kit.origin import Origin
from kit.pki import trusting
from kit.proxy import Proxy
from kit.wire import Wire

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = \
    range(10)
END_STREAM, ACK, END_HEADERS = 1, 1, 4
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL = 0, 1, 2, 7, 8
MAX_STREAMS, INITIAL_WINDOW = 3, 4
PORT = 8443

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_MAX = 16 * KIB
_FIRST_WINDOW = 65535


def frame(kind: int, flags: int, number: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, number) + payload


@dataclass
class Stream:
    blocks: list[list[tuple[str, str]]] = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    ended_by: int | None = None  # the kind of frame
    reset: int | None = None
    credit: int = 0  # beyond the initial window

    def get(self, name: str) -> str | None:
        return next((value for block in self.blocks for key, value in block if key == name), None)


class Peer:
    """Gives back the window for what it reads, except on the streams in `stalled`."""

    def __init__(self, wire: Wire, *, client: bool, settings: dict[int, int] | None = None) -> None:
        self.wire = wire
        self.streams: dict[int, Stream] = defaultdict(Stream)
        self.stalled: set[int] = set()
        self.goaway: int | None = None
        self.encoder, self._decoder = hpack.Encoder(), hpack.Decoder(2 ** 30)
        self._window = _FIRST_WINDOW
        self._next = 1
        self._block = b""
        if not client:
            assert wire.read(len(_PREFACE)) == _PREFACE
        values = b"".join(struct.pack("!HI", *pair) for pair in (settings or {}).items())
        wire.send((_PREFACE if client else b"") + frame(SETTINGS, 0, 0, values))

    def head_frames(self, number: int, fields: Fields, end: bool) -> bytes:
        block = self.encoder.encode(list(fields), huffman=False)
        starts = range(0, len(block), _FRAME_MAX)
        return b"".join(
            frame(CONTINUATION if at else HEADERS,
                  (END_STREAM if end and not at else 0) | (END_HEADERS if at == starts[-1] else 0),
                  number, block[at:at + _FRAME_MAX]) for at in starts)

    def send_head(self, number: int, fields: Fields, end: bool = False) -> None:
        self.wire.send(self.head_frames(number, fields, end))

    def open(self, path: str = "/", fields: Fields = (), method: str = "GET", *,
             authority: str = HOST) -> int:
        """A POST is left open for its body."""
        number, self._next = self._next, self._next + 2
        self.send_head(number, [(":method", method), (":scheme", "https"),
                                (":authority", authority), (":path", path), *fields],
                       end=method != "POST")
        return number

    def room(self, number: int) -> int:
        return min(self._window + self.streams[number].credit,
                   _FIRST_WINDOW + self.streams[0].credit, _FRAME_MAX)

    def send_body(self, number: int, body: bytes, end: bool = True) -> None:
        rest = memoryview(body)
        while rest:
            self.until(lambda: self.room(number) > 0)
            piece, rest = rest[:self.room(number)], rest[self.room(number):]
            self.streams[number].credit -= len(piece)
            self.streams[0].credit -= len(piece)
            self.wire.send(frame(DATA, 0, number, bytes(piece)))
        if end:
            self.wire.send(frame(DATA, END_STREAM, number))

    def answer(self, number: int, body: bytes = b"ok") -> None:
        self.send_head(number, [(":status", "200")])
        self.send_body(number, body)

    def reset(self, number: int, code: int = CANCEL) -> None:
        self.wire.send(frame(RST_STREAM, 0, number, struct.pack("!I", code)))

    def go_away(self, last: int) -> None:
        self.wire.send(frame(GOAWAY, 0, 0, struct.pack("!II", last, NO_ERROR)))

    def grant(self, number: int, size: int) -> None:
        self.wire.send(frame(WINDOW_UPDATE, 0, number, struct.pack("!I", size)))

    def until(self, is_done: Callable[[], object]) -> None:
        while not is_done():
            self.read_frame()

    def finish(self, number: int) -> Stream:
        stream = self.streams[number]
        self.until(lambda: stream.ended_by is not None or stream.reset is not None)
        return stream

    def next_request(self) -> int:
        """For an origin: waits for the head of a request that it has not been given before."""
        self.until(lambda: self.streams[self._next].blocks)
        self._next += 2
        return self._next - 2

    def read_frame(self) -> None:
        size = int.from_bytes(self.wire.read(3), "big")
        kind, flags, number = struct.unpack("!BBI", self.wire.read(6))
        payload, stream = self.wire.read(size), self.streams[number]
        if kind in (DATA, HEADERS) and flags & END_STREAM:
            stream.ended_by = kind
        if kind == DATA and payload:
            stream.body += payload
            for owed in {0, number} - self.stalled:
                self.grant(owed, size)
        elif kind in (HEADERS, CONTINUATION):
            self._block += payload
            if flags & END_HEADERS:
                stream.blocks.append(self._decoder.decode(self._block))
                self._block = b""
        elif kind == RST_STREAM:
            stream.reset = int.from_bytes(payload, "big")
        elif kind == WINDOW_UPDATE:
            stream.credit += int.from_bytes(payload, "big")
        elif kind == GOAWAY:
            self.goaway = int.from_bytes(payload[4:8], "big")
        elif kind == SETTINGS and not flags & ACK:
            settings = {key: value for key, value in struct.iter_unpack("!HI", payload)}
            self._window = settings.get(INITIAL_WINDOW, self._window)
            self.wire.send(frame(SETTINGS, ACK, 0))


def connect(proxy: Proxy, port: int = 443, host: str = HOST, login: str | None = None) -> Peer:
    client = proxy.client(login=login)
    assert client.connect(f"{host}:{port}").status == 200
    context = trusting(proxy.ca)
    context.set_alpn_protocols(["h2"])
    client.start_tls(context, host)
    assert client.tls is not None and client.tls.selected_alpn_protocol() == "h2"
    return Peer(client, client=True)


def listen(origin: Origin, talk: Callable[[Peer], None],
           settings: dict[int, int] | None = None) -> None:
    """`talk` is given each connection to PORT, which is then read to its end."""
    def converse(wire: Wire) -> None:
        peer = Peer(wire, client=False, settings=settings)
        talk(peer)
        peer.until(lambda: False)

    context = origin.ca.server_context(["*.example.test"])
    context.set_alpn_protocols(["h2"])
    origin.listen(PORT, tls=context, talk=converse)


def echo(peer: Peer) -> None:
    while True:
        number = peer.next_request()
        peer.answer(number, bytes(peer.finish(number).body) or b"ok")
