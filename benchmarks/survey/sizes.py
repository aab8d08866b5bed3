"""The typical job, its variations, and one row's measurement."""

import ctypes
import statistics
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

import surrogpu
from benchmarks.timing import Row, timed

type Work = Callable[[], Any]
# The target of a row that calls its peer, or that is compared with our own plainest way.
NO_OVERHEAD = 1 / 1.2


class Size(NamedTuple):
    runs: int = 11
    variables: int = 10
    objectives: int = 2
    constraints: int = 0
    points: int = 100

    def __str__(self) -> str:
        changed = [f"{n}={v:,}" for n, v in self._asdict().items() if v != self._field_defaults[n]]
        return " ".join(changed) or "typical"

    @property
    def problem_name(self) -> str:
        return "c2dtlz2" if self.constraints else "zdt1" if self.objectives == 2 else "dtlz2"

    def problem(self) -> surrogpu.Problem:
        shape = {} if self.problem_name == "zdt1" else {"objectives": self.objectives}
        return surrogpu.problems.get(self.problem_name, variables=self.variables, **shape)

    def sample(self, seed: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """Random designs with their objectives and constraints."""
        x = surrogpu.ops.uniform(
            surrogpu.ops.run_keys(seed, self.runs), self.points, self.variables
        )
        return x, *(y.unflatten(0, x.shape[:2]) for y in self.problem().evaluate(x.flatten(0, 1)))


FACTORS = {
    "runs": (1, 256),
    "variables": (2, 100),
    "objectives": (3, 8),
    "constraints": (1,),
    "points": (20, 1236, 10_000),
}
ODD = Size(runs=37, variables=13, objectives=3, points=236)


def sizes(*factors: str, most_points: int = 10_000) -> Iterator[Size]:
    """The typical size, each level of these factors, and a size in which nothing is round."""
    yield Size()
    for name in factors:
        yield from (Size(**{name: level}) for level in FACTORS[name] if level <= most_points)
    if len(factors) > 1:
        yield ODD


def warm_up() -> None:
    """Load the code that loads on first use, so that no row pays for that."""
    for name in ("auto", "gs_asm"):
        surrogpu.optimize(Size().problem(), name, budget=8).front().to_frame()


def _resident(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def cost(work: Work) -> tuple[float, float]:
    """Seconds, as the median of a tenth of a second's calls, and the first call's peak MiB."""
    ctypes.CDLL(None).malloc_trim(0)
    # This resets Linux's high-water mark.
    Path("/proc/self/clear_refs").write_text("5")
    before, (first, _) = _resident("VmRSS"), timed(work)
    peak, times = _resident("VmHWM") - before, [first] if first > 1 else []
    while sum(times) < 0.1:
        times.append(timed(work)[0])
    return statistics.median(times), peak


def against(
    what: str, size: Size, ours: Work, peers: Mapping[str, Work | float], target: float = 2
) -> Row:
    """`ours` does all the runs, and each peer one of them, unless its seconds are known already."""
    times = {name: cost(work)[0] if callable(work) else work for name, work in peers.items()}
    seconds, peak = cost(ours)
    row = Row(f"{what}, {size}", "ms", 1e3 * seconds / size.runs, peak=peak)
    if not times:
        return row
    fastest = min(times, key=times.__getitem__)
    return row._replace(peer=fastest, theirs=1e3 * times[fastest], target=target)
