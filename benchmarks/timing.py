"""Timing, and the rows that every benchmark reports."""

__lazy_modules__ = ["torch"]

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

HEADER = (
    "| what | surrogpu | peak | peer | its figure | ratio | target |\n|---|---|---|---|---|---|---|"
)


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


class Row(NamedTuple):
    """Our figure beside a peer's. Lower is better for both, and `target` is for their ratio."""

    what: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    # In MiB, over all runs.
    peak: float | None = None

    def cells(self) -> list[str]:
        own = [
            self.what,
            f"{_figure(self.ours)} {self.unit}",
            "" if self.peak is None else f"{self.peak:.0f} MiB",
        ]
        if self.theirs is None:
            return [*own, "", "", "", ""]
        ratio = self.theirs / self.ours
        verdict = (
            f"{self.target:.3g}x: {'met' if ratio >= self.target else 'MISSED'}"
            if self.target
            else ""
        )
        return [
            *own,
            self.peer,
            f"{_figure(self.theirs)} {self.unit}",
            f"{_figure(ratio)}x",
            verdict,
        ]


def show(row: Row) -> None:
    print("|", " | ".join(row.cells()), "|", flush=True)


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
