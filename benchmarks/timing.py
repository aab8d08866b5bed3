"""Timing, and the rows that every benchmark reports."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Row(NamedTuple):
    """Our figure beside a peer's. Lower is better for both, and `target` is for their ratio."""

    what: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None

    def cells(self) -> list[str]:
        if self.theirs is None:
            return [self.what, f"{self.ours:.3g} {self.unit}", "", "", "", ""]
        ratio = self.theirs / self.ours
        verdict = (
            f"{self.target:.3g}x: {'met' if ratio >= self.target else 'MISSED'}"
            if self.target
            else ""
        )
        figures = [f"{value:.3g} {self.unit}" for value in (self.ours, self.theirs)]
        return [self.what, figures[0], self.peer, figures[1], f"{ratio:.3g}x", verdict]


def show(row: Row) -> None:
    print("|", " | ".join(row.cells()), "|", flush=True)


def show_header() -> None:
    print("| what | surrogpu | peer | its figure | ratio | target |\n|---|---|---|---|---|---|")


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Wall-clock seconds of one call, GPU work included, and its value."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    value = work()
    wait()
    return time.perf_counter() - start, value


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The median time of some calls, after one that warms up."""
    work()
    return statistics.median(timed(work)[0] for _ in range(repeats))
