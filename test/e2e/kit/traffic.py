"""Bodies, and ways to send a lot at once."""

import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from kit import KIB
from kit.message import Request, head, length
from kit.origin import Handler
from kit.wire import Wire

T = TypeVar("T")


def noise(size: int, seed: int = 0) -> bytes:
    return random.Random(seed).randbytes(size)


BLOCK = noise(256 * KIB)


def pour(wire: Wire, size: int) -> None:
    """Sends `size` bytes of BLOCK, over and over."""
    for start in range(0, size, len(BLOCK)):
        wire.send(BLOCK[:size - start])


def download(size: int) -> Handler:
    def handler(request: Request) -> None:
        request.wire.send(head("HTTP/1.1 200 OK", [length(size)]))
        pour(request.wire, size)

    return handler


def in_background(send: Callable[[], object]) -> threading.Thread:
    """For a sender that may block, or be cut off, while the case reads."""
    def run() -> None:
        with suppress(OSError):
            send()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def in_parallel(count: int, job: Callable[[int], T]) -> list[T]:
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(job, range(count)))
