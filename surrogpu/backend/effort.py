"""Estimates of what a piece of an algorithm costs, from which a job's device and processes follow."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Effort:
    """Good to a factor of two or three, which is all that choosing needs.

    Args:
        calls: Tensor operations that Python launches, however many runs there are.
        work: Nanoseconds of one CPU core that each run adds.
        replayed: Further operations, which a GPU launches from a graph.
    """

    calls: float
    work: float
    replayed: float = 0.0

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, times: float) -> "Effort":
        return Effort(self.calls * times, self.work * times, self.replayed * times)

    def as_graph(self) -> "Effort":
        """The same, with all its operations replayed."""
        return Effort(0, self.work, self.calls + self.replayed)
