"""Mock origins, which remember every connection and request."""

import socket
import ssl
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from kit import network
from kit.message import Fields, Request, head, length
from kit.pki import Authority
from kit.waiting import PATIENCE, until
from kit.wire import Cut, Wire

Handler = Callable[[Request], None]

_NAMES = ["*.example.test", "example.test", "localhost", "127.0.0.1",
          network.ORIGIN_V4, network.ORIGIN_V6]


def reply(request: Request, body: bytes = b"ok", fields: Fields = (),
          status: str = "200 OK") -> None:
    """Reads the request's body, if that is still to do, and answers with a length."""
    if not request.whole:
        request.read_body()
    if not request.whole:
        raise Cut("in a request's body")
    request.wire.send(head(f"HTTP/1.1 {status}", [*fields, length(len(body))])
                      + (b"" if request.method == "HEAD" else body))


def echo(request: Request) -> None:
    request.read_body()
    reply(request, bytes(request.body))


def say_nothing(request: Request) -> None:
    """Reads on until the connection ends."""
    request.read_body()
    request.wire.read_to_end()


class Held:
    """A handler that answers only once it is released."""

    def __init__(self) -> None:
        self.released = threading.Event()

    def __call__(self, request: Request) -> None:
        if self.released.wait(PATIENCE):
            reply(request)


@dataclass
class Connection:
    wire: Wire
    address: str  # the origin's own
    requests: list[Request] = field(default_factory=list)
    ended: bool = False


class Origin:
    """Answers `200 ok` to any path that has no handler."""

    def __init__(self, ca: Authority) -> None:
        self.ca = ca
        self.tls = ca.server_context(_NAMES)
        self.tls.sni_callback = lambda _socket, name, _context: self.server_names.append(name)
        self.connections: list[Connection] = []
        self.requests: list[Request] = []
        self.server_names: list[str | None] = []
        self.errors: list[str] = []
        self.default: Handler = reply
        self._handlers: dict[str, Handler] = {}
        self._listeners: list[socket.socket] = []

    def on(self, path: str, handler: Handler) -> None:
        self._handlers[path] = handler

    def serve(self, path: str, body: bytes, fields: Fields = (), status: str = "200 OK") -> None:
        self.on(path, lambda request: reply(request, body, fields, status))

    def serve_raw(self, path: str, response: bytes, *, close: bool = False) -> None:
        def handler(request: Request) -> None:
            request.read_body()
            request.wire.send(response)
            if close:
                request.wire.close()

        self.on(path, handler)

    def listen(self, port: int, address: str = network.ORIGIN_V4, *,
               tls: ssl.SSLContext | None = None,
               talk: Callable[[Wire], None] | None = None) -> None:
        """`talk` is given each connection, in place of the HTTP server."""
        listener = network.listener(address, port)
        self._listeners.append(listener)

        def accept() -> None:
            with listener, suppress(OSError):
                while True:
                    connection = Connection(Wire(listener.accept()[0]), address)
                    self.connections.append(connection)
                    threading.Thread(target=self._converse, args=(connection, tls, talk),
                                     daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def request(self, path: str) -> Request:
        """Waits for the head of the first request for `path`."""
        return until(lambda: next((r for r in self.requests if r.path == path), None),
                     f"the origin to be asked for {path}")

    def paths(self) -> list[str]:
        return [request.path for request in self.requests]

    def wait_until_alone(self) -> None:
        until(lambda: all(c.ended for c in self.connections), "the origin's connections to end")

    def close(self) -> None:
        for sock in [*self._listeners, *(c.wire.sock for c in self.connections)]:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def _converse(self, connection: Connection, tls: ssl.SSLContext | None,
                  talk: Callable[[Wire], None] | None) -> None:
        wire = connection.wire
        try:
            if tls is not None:
                wire.start_tls(tls, server=True)
            if talk is not None:
                talk(wire)
            while talk is None:
                request = Request.read_head(wire)
                connection.requests.append(request)
                self.requests.append(request)
                self._handlers.get(request.path, self.default)(request)
        except (Cut, OSError):
            pass
        except Exception:
            self.errors.append(traceback.format_exc())
        finally:
            wire.close()
            connection.ended = True
