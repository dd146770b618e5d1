"""A DNS server that remembers what it was asked."""

import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from time import sleep

from kit.network import ORIGIN_V4, family

ADDRESS = "127.0.0.53"
A, AAAA = 1, 28

_ANSWER, _NO_SUCH_NAME = 0x8180, 0x8183


class Resolver:
    """A name under example.test has the origin's address, unless `names` says otherwise."""

    def __init__(self) -> None:
        self.names: dict[str, list[str]] = {}
        self.stall = 0.0  # seconds that the next query holds up itself and those behind it
        self.ttl = 60
        self.ignored_types: set[int] = set()  # get no answer
        self.ignored_domain = ".invalid"  # nor do the names that end so
        self.failing_types: set[int] = set()  # get NXDOMAIN
        self.lies: dict[str, Callable[[bytes], bytes | None]] = {}  # rewrite a name's replies
        self.queries: list[tuple[str, int]] = []
        self._sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._sock.bind((ADDRESS, 53))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def asked(self) -> set[str]:
        return {name for name, _ in self.queries}

    def close(self) -> None:
        with suppress(OSError):  # it complains of having no peer, but wakes the reader
            self._sock.shutdown(socket.SHUT_RD)
        self._thread.join()
        self._sock.close()

    def _serve(self) -> None:
        while (received := self._sock.recvfrom(4096))[0]:
            stall, self.stall = self.stall, 0.0
            sleep(stall)
            if reply := self._reply(received[0]):
                self._sock.sendto(reply, received[1])

    def _reply(self, query: bytes) -> bytes | None:
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode("latin-1").lower())
            at += 1 + size
        name, kind = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
        self.queries.append((name, kind))
        if kind in self.ignored_types or name.endswith(self.ignored_domain):
            return None

        known = self.names.get(name, [ORIGIN_V4] if f".{name}".endswith(".example.test") else [])
        if kind in self.failing_types:
            known = []
        packed = [socket.inet_pton(family(address), address) for address in known]
        answers = [struct.pack("!HHHIH", 0xC00C, kind, 1, self.ttl, len(data)) + data
                   for data in packed if len(data) == {A: 4, AAAA: 16}.get(kind)]
        counts = struct.pack("!5H", _ANSWER if known else _NO_SUCH_NAME, 1, len(answers), 0, 0)
        reply = query[:2] + counts + query[12:at + 5] + b"".join(answers)
        return self.lies[name](reply) if name in self.lies else reply
