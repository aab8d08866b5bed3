"""ParEGO's acquisition function."""

import math
from dataclasses import replace
from typing import ClassVar

import torch

from surrogpu.algorithms.base import Archive, Task
from surrogpu.algorithms.bayesian.acquisition import AcquisitionFunction, Context, Moments, Values
from surrogpu.backend.devices import per_run
from surrogpu.ops.directions import directions_on
from surrogpu.ops.random import Key, uniform
from surrogpu.ops.scaling import low_and_span
from surrogpu.settings import Count, NonNegative


class RandomScalarisation(AcquisitionFunction):
    """The log of the expected improvement of a Tchebycheff cost, with random weights in each round.

    It is the cost that is modelled (Knowles, 2006).

    Args:
        directions: The most weight vectors to draw from.
        augmentation: The weight of the terms' sum, beside their largest.
    """

    kind: ClassVar[str] = "random_scalarisation"

    directions: Count | None = 100
    augmentation: NonNegative = 0.05

    def modelled(self, task: Task, archive: Archive, key: Key) -> Archive:
        """With the cost as the one objective."""
        lattice = directions_on(key.device, task.objectives, self.directions)
        low, span = low_and_span(archive.f, archive.valid)
        terms = (archive.objectives - low) / span * lattice[(uniform(key, 1) * len(lattice)).long()]
        total = per_run(self.augmentation, key.device, 3) * terms.sum(2, keepdim=True)
        return replace(archive, f=terms.amax(2, keepdim=True) + total)

    def forward(self, mean: Moments, deviation: Moments, context: Context) -> Values:
        """Far behind the best it follows the tail, and so still has a slope (Ament et al., 2023)."""
        score = ((context.best - mean) / deviation).squeeze(2)
        near = score.clamp(min=-6)
        density = (near.square() / -2).exp() / math.sqrt(2 * math.pi)
        tail = (near.square() - score.square()) / 2
        return (density + near * torch.special.ndtr(near)).log() + tail + deviation.squeeze(2).log()
