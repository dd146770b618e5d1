"""HAProxy in front of a fleet, set up as conf/deploy/haproxy.cfg says."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kit.client import Client
from kit.proxy import Proxy
from kit.waiting import until

ADDRESS = ("127.0.0.1", 3100)
SOURCE = "127.0.3.1"  # from which it calls the nodes
EXAMPLE = Path(__file__).parents[3] / "conf" / "deploy" / "haproxy.cfg"


def health_address(node: Proxy) -> str:
    return f"127.0.0.1:{node.address[1] + 6000}"


def _listens() -> bool:
    with suppress(ConnectionError):
        Client(ADDRESS).close()
        return True
    return False


@contextmanager
def balancer(folder: Path, nodes: Sequence[Proxy], version: int = 2) -> Iterator[None]:
    text = re.sub(r"(?m)^ +server .*\n", "", EXAMPLE.read_text())
    text = text.replace("bind :3128", "bind %s:%d" % ADDRESS).replace("inter 1s", "inter 50ms")
    text = text.replace("send-proxy-v2", {1: "send-proxy", 2: "send-proxy-v2"}[version])
    for number, node in enumerate(nodes):
        text += (f"    server n{number} %s:%d source {SOURCE} " % node.address
                 + f"port {node.address[1] + 6000}\n")
    (folder / "haproxy.cfg").write_text(text)
    process = subprocess.Popen(["haproxy", "-db", "-q", "-f", folder / "haproxy.cfg"])
    try:
        until(_listens, "HAProxy")
        yield
    finally:
        process.kill()
        process.wait()
