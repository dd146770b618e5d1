"""A case's private network and mounts.

The network has only loopback. Two ranges that look public are routed to it without being any
interface's address, so that postern takes the mock origins for hosts on the internet."""

import ctypes
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ORIGIN_V4 = "11.22.33.1"
ORIGIN_V6 = "2a00:e2e::1"
SPARE_V4 = "11.22.33.2"  # nothing listens here unless a case does
SPARE_V6 = "2a00:e2e::2"

_CLONE_NEWNS = 0x00020000
_CLONE_NEWNET = 0x40000000
_IP_FREEBIND = 15

_replaced: list[str] = []


def enter_new() -> None:
    """Moves this thread, and the threads and processes that it starts, to fresh namespaces."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET | _CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    while _replaced:  # the new mounts are a copy of the last case's
        subprocess.run(["umount", "--lazy", _replaced.pop()], check=True)
    ip("link set lo up",
       "route add local 11.22.33.0/24 dev lo",
       "route add local 2a00:e2e::/64 dev lo")


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def listener(address: str, port: int, backlog: int = 4096) -> socket.socket:
    sock = socket.socket(family(address))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)
    sock.bind((address, port))
    sock.listen(backlog)
    return sock


@contextmanager
def black_hole(address: str, port: int) -> Iterator[None]:
    """Connections to this port get no answer at all, because its backlog is full."""
    with listener(address, port, backlog=0), socket.create_connection((address, port)):
        yield


def replace_file(path: str, stand_in: Path, text: str) -> None:
    """Shows `text` at `path`, to this case alone."""
    stand_in.write_text(text)
    subprocess.run(["mount", "--bind", stand_in, path], check=True)
    _replaced.append(path)
