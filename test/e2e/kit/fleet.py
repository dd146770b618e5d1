"""Several posterns around a real store."""

import shutil
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kit import admin
from kit.invariants import check_coverage, check_log
from kit.message import Request
from kit.pki import Authority
from kit.proxy import Proxy, Settings
from kit.site import nft
from kit.waiting import PATIENCE, until
from kit.wire import Wire

STORE_PORT = 6379
FACTS = "postern:facts"


def _read_reply(wire: Wire) -> Any:
    line = wire.read_through(b"\r\n")[:-2].decode()
    assert line[0] != "-", line
    if line[0] == "*":
        return [_read_reply(wire) for _ in range(int(line[1:]))]
    if line[0] == "$":
        return wire.read(int(line[1:]) + 2)[:-2].decode() if line != "$-1" else None
    return line[1:]


class Store:
    """It keeps nothing across a restart, unless it is told to SAVE."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, *options: str | Path) -> None:
        program = shutil.which("valkey-server") or "redis-server"
        self.process = subprocess.Popen(
            [program, "--port", str(STORE_PORT), "--bind", "0.0.0.0", "--protected-mode", "no",
             "--save", "", *options], cwd=self.folder, stdout=subprocess.DEVNULL)
        until(self._listens, "the store")

    def _listens(self) -> bool:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", STORE_PORT)):
            return True
        return False

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.process = None

    def restart(self) -> None:
        self.kill()
        self.start()

    def ask(self, *words: str) -> Any:
        with socket.create_connection(("127.0.0.1", STORE_PORT), PATIENCE) as sock:
            wire = Wire(sock)
            wire.send(b"*%d\r\n" % len(words) + b"".join(
                b"$%d\r\n%s\r\n" % (len(word.encode()), word.encode()) for word in words))
            return _read_reply(wire)

    def facts(self) -> dict[str, str]:
        pairs = self.ask("HGETALL", FACTS)
        return dict(zip(pairs[::2], pairs[1::2]))

    def drop_followers(self) -> None:
        """Each node then reads the whole store again."""
        self.ask("CLIENT", "KILL", "TYPE", "pubsub")


def is_ready(node: Proxy) -> bool:
    return admin.ask(admin.on_socket(node), "/readyz").status == 200


class Fleet:
    """Node N listens on port 3128 + N, and reaches the store at an address of its own."""

    def __init__(self, binary: Path, folder: Path, upstream_roots: Path) -> None:
        self.store = Store(folder)
        self.ca = Authority(folder, "fleet")
        self.nodes: list[Proxy] = []
        for number in range(3):
            (folder / str(number)).mkdir()
            self.nodes.append(Proxy(binary, folder / str(number), upstream_roots))
            self.nodes[-1].address = ("127.0.0.1", 3128 + number)
            self.nodes[-1].shared_ca = self.ca.cert_path

    def _store_address(self, node: Proxy) -> str:
        return f"127.0.1.{self.nodes.index(node) + 1}"

    def configure(self, policy: Settings | None = None, stale: str = "30s",
                  listen: Callable[[Proxy], Settings] = lambda _: {}, **settings: Any) -> None:
        for node in self.nodes:
            node.configure(policy, **{
                "ca": {"cert": str(self.ca.cert_path), "key": str(self.ca.key_path)},
                **settings,
                "listen": {"proxy": "%s:%d" % node.address, **listen(node)},
                "cluster": {"store": f"redis://{self._store_address(node)}", "stale": stale,
                            **settings.get("cluster", {})}})

    def start(self, policy: Settings | None = None, count: int = 3,
              **settings: Any) -> list[Proxy]:
        if self.store.process is None:
            self.store.start()
        self.configure(policy, **settings)
        for node in self.nodes[:count]:
            node.serve()
        self.settle()
        return self.nodes[:count]

    @property
    def running(self) -> list[Proxy]:
        return [node for node in self.nodes if node.process is not None]

    def settle(self) -> None:
        """Waits until every running node follows the store."""
        for node in self.running:
            until(lambda: bool(node.call("GET", "/v1/status")["store_available"]),
                  "a node to join")

    def cut_off(self, node: Proxy) -> None:
        """What it sends to the store is dropped from now on, and so is what comes back."""
        address = self._store_address(node)
        nft("-f", "-", script=f"""table ip cut {{ chain in {{
            type filter hook input priority 0;
            ip daddr {address} tcp dport {STORE_PORT} drop;
            ip saddr {address} tcp sport {STORE_PORT} drop; }}; }}""")

    def mend(self) -> None:
        nft("delete", "table", "ip", "cut")

    def close(self, seen: Sequence[Request]) -> None:
        """Each request that an origin saw must be in the log of some node."""
        try:
            for node in self.running:
                node.stop()
        finally:
            self.store.kill()
        served = [node for node in self.nodes if node.has_served]
        for node in served:
            check_log(node, [])
        check_coverage([record for node in served for record in node.log.records("request")], seen)
