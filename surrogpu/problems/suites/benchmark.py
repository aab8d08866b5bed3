"""Built-in problems, whose true fronts are known."""

__lazy_modules__ = ["moocore"]

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import moocore
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.ops.directions import asf, reference_directions
from surrogpu.problems.fingerprint import Fingerprint
from surrogpu.problems.problem import Problem

type Front = Float[Tensor, "points objectives"]
# Samples along each piece of a Pareto set: fine enough to place a target to about 1e-5.
SAMPLES = 100_001


def sweep(start: float, stop: float, samples: int = SAMPLES) -> Float[Tensor, " samples"]:
    """Evenly spaced float64 values."""
    return torch.linspace(start, stop, samples, dtype=torch.float64, device="cpu")


def columns(*values: Tensor | float) -> Float[Tensor, "points columns"]:
    """A matrix of the given columns, with numbers repeated down theirs."""
    like = next(value for value in values if isinstance(value, Tensor))
    return torch.stack(
        [v if isinstance(v, Tensor) else torch.full_like(like, v) for v in values], 1
    )


def at_least(name: str, value: object, least: int) -> int:
    """A problem's size, checked."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= 1000:
        raise UsageError(f"{name} must be a whole number from {least} to 1000 here, not {value!r}")
    return value


class Benchmark(Problem):
    """A test problem that evaluates on the optimiser's device. Its fronts are computed, not stored.

    `optimal` gives objective vectors that include the whole front densely; dominated ones may be
    among them. `targets` replaces the default of `reference_targets`.

    Args:
        function: From a tensor of designs to f, or to (f, g).
        bounds: A pair for each variable.
        optimal: Gives designs that cover the Pareto set.
        objectives: Their number.
        constraints: Their number.
        targets: Gives the reference directions' points on the front, if those are known.
    """

    cheap = True

    def __init__(
        self,
        function: Callable[[Tensor], Any],
        bounds: Sequence[Sequence[float]],
        optimal: Callable[[], Front],
        objectives: int = 2,
        constraints: int = 0,
        targets: Callable[[], Front] | None = None,
    ) -> None:
        super().__init__(function, variables=bounds, objectives=objectives, constraints=constraints)
        self.device = None
        self.options: dict[str, Any] = {}
        self._optimal, self._targets = optimal, targets
        self._spreads: dict[int, Front] = {}

    @cached_property
    def dense_front(self) -> Front:
        """Every computed point of the front, in order of the first objective."""
        front = torch.from_numpy(moocore.filter_dominated(self._optimal().numpy()))
        return front[front[:, 0].argsort(stable=True)]

    def _scaled_front(self) -> Front:
        ideal, nadir = self.dense_front.aminmax(dim=0)
        return (self.dense_front - ideal) / (nadir - ideal)

    def reference_front(self, points: int = 1000) -> Front:
        """At most `points` points, evenly spread over the true front."""
        if points not in self._spreads:
            self._spreads[points] = self._spread(points)
        return self._spreads[points]

    def _spread(self, points: int) -> Front:
        scaled = self._scaled_front()
        if len(scaled) <= points:
            return self.dense_front
        if self.objectives == 2:
            # Capping the steps leaves the gaps of a disconnected front out of its length.
            steps = scaled.diff(dim=0, prepend=scaled[:1]).norm(dim=1).clamp(max=0.005)
            length = steps.cumsum(0)
            rows = torch.searchsorted(length, sweep(0, float(length[-1]), points))
            return self.dense_front[rows.clamp(max=len(scaled) - 1).unique()]
        picked, distance = [], torch.full_like(scaled[:, 0], torch.inf)
        for _ in range(points):
            picked.append(int(distance.argmax()))
            distance = distance.minimum((scaled - scaled[picked[-1]]).square().sum(1))
        return self.dense_front[sorted(picked)]

    def reference_targets(self) -> Front:
        """The points that Roy et al.'s IGD is measured on: each direction's ASF minimiser."""
        if self._targets is not None:
            return self._targets()
        directions = reference_directions(self.objectives)
        return self.dense_front[asf(self._scaled_front().unsqueeze(0), directions)[0].argmin(0)]

    def describe(self) -> dict[str, Any]:
        """With the options that `problems.get` needs to rebuild it."""
        return super().describe() | {"benchmark": self.options}

    def fingerprint(self) -> Fingerprint:
        """None is needed: a benchmark is identified by its name and options."""
        return {}
