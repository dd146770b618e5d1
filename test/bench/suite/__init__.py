"""The benchmark that test/bench/run starts. docs/performance.md has the method."""


class Failure(Exception):
    """A run has no figure, for the reason given."""


class Skipped(Failure):
    """The machine lacks what a check needs."""


def gist(said: bytes) -> str:
    """The end of what a program said, on one line."""
    return " ".join(said.decode(errors="replace").split())[-300:] or "it said nothing"
