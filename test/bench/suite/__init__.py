"""The benchmark that test/bench/run starts. docs/performance.md has the method."""


class Failure(Exception):
    """A run has no figure, for the reason given."""
