"""The programs in ../programs, which are written with real client and server libraries."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kit.network import SPARE_V4
from kit.pki import Authority
from kit.resolver import Resolver
from kit.waiting import until

PROGRAMS = Path(__file__).parent.parent / "programs"
SERVICE = "service.example.test"


def _is_listening() -> bool:
    return bool(subprocess.check_output(["ss", "-Hltn", "src", f"{SPARE_V4}:443"]))


@contextmanager
def serving(program: str, ca: Authority, resolver: Resolver) -> Iterator[None]:
    """Runs a server as https://SERVICE. It is given its address, and its certificate and key."""
    resolver.names[SERVICE] = [SPARE_V4]
    with subprocess.Popen(["/usr/bin/python3", PROGRAMS / program, SPARE_V4,
                           ca.issue([SERVICE])]) as server:
        try:
            until(lambda: _is_listening() or server.poll() is not None, f"{program} to listen")
            assert server.poll() is None, f"{program} did not start"
            yield
        finally:
            server.kill()
