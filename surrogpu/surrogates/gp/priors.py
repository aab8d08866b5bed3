"""What is assumed of the hyperparameters before any data, and of the noise among them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from surrogpu.settings import Positive, Settings


class Prior(NamedTuple):
    """A normal distribution, cut off at both ends, for `count` hyperparameters.

    Each value is shared, or one per run. A fit starts from `start`, or else from the centre.
    """

    low: ArrayLike
    centre: ArrayLike
    high: ArrayLike
    deviation: ArrayLike = math.inf
    start: ArrayLike | None = None
    count: int = 1  # type: ignore[assignment]


def as_table(
    priors: Sequence[Prior], device: torch.device
) -> Float[Tensor, "5 #runs 1 parameters"]:
    """The fields of these priors, side by side."""
    fields = [
        (*prior[:4], prior.centre if prior.start is None else prior.start) for prior in priors
    ]
    values = np.broadcast_arrays(*(np.atleast_1d(value) for row in fields for value in row))
    table = np.reshape(values, (len(priors), 5, -1, 1)).transpose(1, 2, 3, 0)
    return torch.tensor(
        table.repeat([p.count for p in priors], 3), dtype=torch.float64, device=device
    )


class Noise(Settings):
    """The noise of the results. The nugget is its variance, as a share of the process's.

    Args:
        nugget: The least that it may be.
        fit_nugget: If not, it is just that.
        largest_nugget: The most that it may be.
        typical_nugget: Where its fit starts. From a small one, noise is explained by short lengthscales.
        nugget_spread: The deviation of a prior on its logarithm, around the typical one. None is no prior.
        noisy_nugget: The typical one for a problem that is known to be noisy, with a prior and
            bounds of its own.
    """

    nugget: Positive = 1e-10
    fit_nugget: bool = True
    largest_nugget: Positive = 10.0
    typical_nugget: Positive = 1e-2
    nugget_spread: Positive | None = None
    noisy_nugget: Positive | None = None

    @classmethod
    def coerce(cls, role: str, value: Any) -> Self:
        """A number is a fixed nugget."""
        return cls(nugget=value, fit_nugget=False)

    def prior(self, noisy: bool) -> Prior:
        """Of the log nugget."""
        low = np.log(self.nugget)
        if not self.fit_nugget:
            return Prior(low, low, low)
        if noisy and self.noisy_nugget:
            centre = np.log(self.noisy_nugget)
            return Prior(np.maximum(low, centre - 6), centre, centre + 9, 3)
        high = np.maximum(low, np.log(self.largest_nugget))
        return Prior(low, np.log(self.typical_nugget), high, self.nugget_spread or math.inf)
