"""Bounded waits."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Seconds after which any wait fails its case. It is generous: sanitizers and busy machines
# are slow, and a passing case never uses it up.
PATIENCE = 30.0


def until(probe: Callable[[], T | None], what: str, patience: float = PATIENCE) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + patience
    pause = 0.002
    while time.monotonic() < deadline:
        if value := probe():
            return value
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    raise AssertionError(f"waited {patience:g} s for {what}")


def settled(measure: Callable[[], int], quiet: float = 0.5) -> int:
    """The value of `measure` once it is above zero and has stood still for `quiet` seconds."""
    def unchanged() -> int:
        before = measure()
        time.sleep(quiet)
        return before if measure() == before else 0

    return until(unchanged, "a count to stand still")
