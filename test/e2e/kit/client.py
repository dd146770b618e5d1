"""A client that sends exactly what it is told to, on one connection to postern."""

import base64
import socket

from kit import HOST
from kit.message import Fields, Response, head, length
from kit.waiting import PATIENCE
from kit.wire import Wire


def basic(login: str) -> tuple[str, str]:
    """The field that presents NAME:TOKEN."""
    return ("Proxy-Authorization", "Basic " + base64.b64encode(login.encode()).decode())


class Client(Wire):
    """A target that starts with a slash is a path on `authority`: it is sent as an http:// URL,
    or as it is once a CONNECT has been accepted."""

    def __init__(self, address: tuple[str, int], authority: str = HOST,
                 source: str | None = None, login: str | None = None) -> None:
        super().__init__(
            socket.create_connection(address, PATIENCE, (source, 0) if source else None))
        self.authority = authority
        self._credentials = [basic(login)] if login else []
        self._in_tunnel = False

    def connect(self, target: str, fields: Fields = ()) -> Response:
        self.send(head(f"CONNECT {target} HTTP/1.1",
                       [("Host", target), *self._credentials, *fields]))
        return self.connect_response()

    def connect_response(self) -> Response:
        response = Response.read_head(self)
        self._in_tunnel = response.status == 200
        if not self._in_tunnel:
            response.read_body()
        return response

    def head(self, method: str, target: str, fields: Fields = (), version: str = "1.1") -> bytes:
        """Host comes first, unless `fields` has it."""
        if not self._in_tunnel:
            fields = [*fields, *self._credentials]
            if target.startswith("/"):
                target = f"http://{self.authority}{target}"
        if all(name.lower() != "host" for name, _ in fields):
            fields = [("Host", self.authority), *fields]
        return head(f"{method} {target} HTTP/{version}", fields)

    def begin(self, method: str, target: str, fields: Fields = (), version: str = "1.1") -> None:
        self.send(self.head(method, target, fields, version))

    def response_head(self) -> Response:
        return Response.read_head(self)

    def response(self, method: str = "GET") -> Response:
        """The next response, interim or final, with as much of its body as comes."""
        response = self.response_head()
        if method == "HEAD" or response.status < 200 or response.status in (204, 304):
            response.whole = True
        else:
            response.read_body()
        return response

    def request(self, method: str, target: str, fields: Fields = (),
                body: bytes | None = None) -> Response:
        if body is not None:
            fields = [*fields, length(len(body))]
        self.send(self.head(method, target, fields) + (body or b""))
        return self.response(method)

    def get(self, target: str = "/", fields: Fields = ()) -> Response:
        return self.request("GET", target, fields)

    def post(self, target: str, body: bytes, fields: Fields = ()) -> Response:
        return self.request("POST", target, fields, body)
