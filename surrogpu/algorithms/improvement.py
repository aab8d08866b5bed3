"""Expected improvement, and ParEGO's targets."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs, Task
from surrogpu.algorithms.evolution import Scored
from surrogpu.algorithms.targets import Groups, Targets, View
from surrogpu.ops.directions import directions_on
from surrogpu.ops.ordering import levels, stable_order
from surrogpu.ops.random import Key, uniform
from surrogpu.ops.scaling import low_and_span, masked
from surrogpu.settings import Count


def normal_density(u: Tensor) -> Tensor:
    """The standard normal's density."""
    return (u.square() * (-0.5 / math.log(2))).clamp(min=-1000).exp2() / math.sqrt(2 * math.pi)


def expected_improvement(best: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """E[max(0, best - y)] for a normal y (Jones, Schonlau and Welch, 1998)."""
    deviation = variance.clamp(min=1e-300).sqrt()
    u = (best - mean) / deviation
    return ((best - mean) * torch.special.ndtr(u) + deviation * normal_density(u)).relu()


class RandomScalarisation(Targets):
    """ParEGO (Knowles, 2006): expected improvement of an augmented Tchebycheff cost with random weights.

    As in PlatEMO, the model sees the best 11 x variables + 24 designs. Each design of a batch has
    weights of its own.
    """

    kind: ClassVar[str] = "random_scalarisation"
    handles_constraints: ClassVar[bool] = False
    needs_variance: ClassVar[bool] = True

    directions: Count | None = 100

    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """A column per design of the batch."""
        lattice = directions_on(key.device, task.objectives, self.directions)
        weights = lattice[(uniform(key, count or 1) * len(lattice)).long()]
        low, span = low_and_span(archive.f, archive.valid)
        terms = ((archive.objectives - low) / span).unsqueeze(2) * weights.unsqueeze(1)
        cost = masked(terms.amax(3) + 0.05 * terms.sum(3), archive.valid, torch.inf)
        best = cost.amin(1, keepdim=True).nan_to_num(posinf=0.0)
        rows = stable_order(levels(cost.mT).amin(1), archive.size)[:, : 11 * task.variables + 24]

        def read(x: Designs, outputs: Groups) -> Scored:
            gain = expected_improvement(best, *outputs["cost"].chunk(2, 2))
            return Scored(x, -gain, x.new_zeros(x.shape[:2]))

        return View({"cost": cost}, read, rows=rows)
