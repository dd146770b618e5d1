"""The admin API below `Proxy.call`: for answers that are not JSON, and for TCP."""

import json
import os
import re
import socket

from kit.log import Record
from kit.message import Fields, Response, head, length
from kit.proxy import Proxy
from kit.wire import Wire

_SAMPLE = re.compile(r'postern_(([a-z_]+)(?:\{[a-z]+="[^"]+"\})?) ([0-9.]+)')


def on_socket(proxy: Proxy) -> Wire:
    folder = os.open(proxy.state, os.O_PATH)  # the whole path may be too long for a socket
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(f"/proc/self/fd/{folder}/admin.sock")
    os.close(folder)
    return Wire(sock)


def on_tcp(port: int, address: str = "127.0.0.1") -> Wire:
    return Wire(socket.create_connection((address, port)))


def begin(wire: Wire, path: str, fields: Fields = (), method: str = "GET",
          body: bytes = b"") -> Response:
    fields = [("Host", "postern"), *fields, *([length(len(body))] if body else [])]
    wire.send(head(f"{method} {path} HTTP/1.1", fields) + body)
    return Response.read_head(wire)


def ask(wire: Wire, path: str, fields: Fields = (), method: str = "GET",
        body: bytes = b"") -> Response:
    """Makes one call, and closes the connection."""
    response = begin(wire, path, fields, method, body)
    response.read_body()
    wire.close()
    return response


def metrics(proxy: Proxy) -> dict[str, float]:
    """Each series, named without `postern_`. All must be well formed, and follow their type."""
    response = ask(on_socket(proxy), "/metrics")
    assert response.status == 200
    series, family = {}, "none yet"
    for line in response.body.decode().splitlines():
        if line.startswith("# TYPE postern_"):
            family = line.split()[2].removeprefix("postern_")
        elif not line.startswith("# HELP postern_"):
            sample = _SAMPLE.fullmatch(line)
            assert sample and sample[2].startswith(family) and sample[1] not in series, line
            series[sample[1]] = float(sample[3])
    return series


class Events:
    """A reader of /v1/events."""

    def __init__(self, wire: Wire, query: str = "", fields: Fields = ()) -> None:
        self.wire = wire
        response = begin(wire, f"/v1/events{query}", fields)
        assert (response.status, response.get("Content-Type")) == (200, "text/event-stream")
        self._pieces = response.pieces()
        self._unread = b""
        self.last_id = int(self._block().removeprefix(b"id: "))

    def _block(self) -> bytes:
        while b"\n\n" not in self._unread:
            self._unread += next(self._pieces)
        block, self._unread = self._unread.split(b"\n\n", 1)
        return block

    def next(self) -> Record:
        while (block := self._block()) == b":":
            pass
        name, data = block.split(b"\n")
        record: Record = json.loads(data.removeprefix(b"data: "))
        assert name == b"id: %d" % record["seq"]
        self.last_id = record["seq"]
        return record

    def through(self, seq: int) -> list[Record]:
        return [self.next() for _ in iter(lambda: self.last_id >= seq, True)]
