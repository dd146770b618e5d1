"""One end of a connection, as bytes. TLS runs on memory buffers, so that a case can shape the
handshake's packets, close one direction, and tell a clean end from a broken one."""

import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

from kit import KIB
from kit.waiting import PATIENCE

_STEP = 256 * KIB


class Cut(Exception):
    """The connection ended before the bytes that were expected."""


class Wire:
    """One thread may send while another reads."""

    def __init__(self, sock: socket.socket) -> None:
        sock.settimeout(PATIENCE)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = sock
        self.tls: ssl.SSLObject | None = None
        self.sent = 0  # this and `received` count the socket's bytes
        self.received = 0
        self.broken = False  # it ended in a reset, or in TLS without close_notify
        self._unread = bytearray()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls_lock = threading.Lock()

    def start_tls(self, context: ssl.SSLContext, name: str | None = None, *, server: bool = False,
                  send_hello: Callable[[bytes], None] | None = None) -> None:
        """`send_hello` takes over the sending of the ClientHello, and may use the bare wire."""
        tls = context.wrap_bio(self._incoming, self._outgoing, server, name)
        if send_hello is not None:
            with suppress(ssl.SSLWantReadError):
                tls.do_handshake()
            send_hello(self._outgoing.read())
        self._incoming.write(bytes(self._unread))
        self._unread.clear()
        while self.tls is None:
            try:
                tls.do_handshake()
                self.tls = tls
            except ssl.SSLWantReadError:
                pass
            finally:
                self._send_raw(self._outgoing.read())
            if self.tls is None:
                if not (data := self._receive_raw()):
                    raise Cut("in the TLS handshake")
                self._incoming.write(data)

    def certificate(self) -> bytes:
        """The peer's, as DER."""
        der = self.tls.getpeercert(True) if self.tls else None
        assert der is not None
        return der

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), _STEP):
            piece = data[start:start + _STEP]
            if self.tls is not None:
                with self._tls_lock:
                    self.tls.write(piece)
                    piece = self._outgoing.read()
            self._send_raw(piece)

    def read_some(self, most: int = _STEP) -> bytes:
        """Empty at the end of the connection."""
        if not self._unread:
            self._unread += self._receive()
        return self._take(most)

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._fill()
        return self._take(size)

    def read_through(self, mark: bytes) -> bytes:
        while (at := self._unread.find(mark)) < 0:
            self._fill()
        return self._take(at + len(mark))

    def read_to_end(self) -> bytes:
        return b"".join(iter(self.read_some, b""))

    def half_close(self) -> None:
        if self.tls is not None:
            with self._tls_lock, suppress(ssl.SSLError):
                self.tls.unwrap()
            self._send_raw(self._outgoing.read())
        with suppress(OSError):  # the peer may have closed in answer to the close_notify
            self.sock.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        with suppress(OSError):
            self.half_close()
        self.sock.close()

    def reset(self) -> None:
        with suppress(OSError):
            self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()

    def _take(self, size: int) -> bytes:
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def _fill(self) -> None:
        if not (data := self._receive()):
            raise Cut(f"with {bytes(self._unread[:200])!r} unread")
        self._unread += data

    def _send_raw(self, data: bytes) -> None:
        if data:
            self.sock.sendall(data)
            self.sent += len(data)

    def _receive_raw(self) -> bytes:
        try:
            data = self.sock.recv(_STEP)
        except ConnectionError:
            self.broken = True
            return b""
        self.received += len(data)
        return data

    def _receive(self) -> bytes:
        if self.tls is None:
            return self._receive_raw()
        while True:
            with self._tls_lock:
                try:
                    return self.tls.read(_STEP)
                except ssl.SSLZeroReturnError:
                    return b""
                except ssl.SSLWantReadError:
                    pass
            if not (data := self._receive_raw()):
                self.broken = True
                return b""
            with self._tls_lock:
                self._incoming.write(data)


def client_hello(name: str | None) -> bytes:
    """The first flight of a TLS client that asks for `name`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    flight = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), flight, False, name).do_handshake()
    return flight.read()
