"""Kriging's settings, and the search for its hyperparameters."""

import math
from typing import TYPE_CHECKING, ClassVar

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.ops.bfgs import minimise
from surrogpu.ops.devices import in_blocks, per_run
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key
from surrogpu.settings import Count, NonNegative, Positive, Whole
from surrogpu.surrogates.base import Data, Folds, Memory, Surrogate
from surrogpu.surrogates.kernels import Correlation
from surrogpu.surrogates.kriging.likelihood import (
    Systems,
    condition,
    misfit,
    negative_log_likelihood,
    standardise,
)
from surrogpu.surrogates.kriging.trend import Trend, supported_degree

if TYPE_CHECKING:
    from surrogpu.surrogates.kriging.model import KrigingModel

# Log-likelihood that a further step must promise. Smaller gains do not show in predictions.
_TOLERANCE = 0.05
# From a smaller nugget the fit explains noise by short lengthscales, and stays there.
_STARTING_NUGGET = 1e-2


class Kriging(Surrogate):
    """Kriging by maximum likelihood, with an optimiser state of its own for each run and output.

    Lengthscales are in standard deviations of each variable. The nugget is the noise variance as a
    share of the process variance.
    """

    kind: ClassVar[str] = "kriging"
    most_points: ClassVar[int | None] = 10_000

    correlation: Correlation = "matern52"
    trend: Trend = "constant"
    most_quadratic_variables: Whole = 1000
    ard: bool = True
    shared: bool = False
    shortest_lengthscale: Positive = 0.02
    longest_lengthscale: Positive = 3000.0
    lengthscale_prior: bool = True
    nugget: Positive = 1e-10
    fit_nugget: bool = True
    largest_nugget: Positive = 10.0
    fit_steps: Count = 40
    refit_growth: NonNegative = 0.0

    @classmethod
    def dace(cls, trend: Trend = "quadratic") -> "Kriging":
        """Roy et al.'s set-up: exp(-theta |dz|^2), with one theta in [0.01, 20] for all outputs.

        Their slides show a constant trend, and their code mostly a quadratic one. On 100 points in 10
        variables that fits ZDT3's ripples and misleads the search for good, so we keep it to 7
        variables. Their nugget is a rounding error; with it the model swings wildly between the close
        designs that a converging search makes, so the likelihood may raise ours to 0.001. Theta is
        refitted when the archive has grown by 15%.
        """
        return cls(
            correlation="gaussian",
            trend=trend,
            most_quadratic_variables=7,
            ard=False,
            shared=True,
            shortest_lengthscale=(2 * 20) ** -0.5,
            longest_lengthscale=(2 * 0.01) ** -0.5,
            lengthscale_prior=False,
            nugget=1e-8,
            largest_nugget=1e-3,
            fit_steps=10,
            refit_growth=0.15,
        )

    @classmethod
    def platemo(cls, trend: Trend, largest_theta: float) -> "Kriging":
        """PlatEMO's set-up: a theta per variable and output, improved a little from its last value."""
        return cls(
            correlation="gaussian",
            trend=trend,
            shortest_lengthscale=(2 * largest_theta) ** -0.5,
            longest_lengthscale=(2 * 1e-5) ** -0.5,
            lengthscale_prior=False,
            fit_nugget=False,
            fit_steps=8,
        )

    if TYPE_CHECKING:

        def fit(  # noqa: D102
            self,
            x: Tensor,
            y: Tensor,
            valid: Tensor | None = None,
            memory: Memory | None = None,
            key: Key | None = None,
        ) -> KrigingModel: ...

    def train(self, data: Data, memory: Memory, key: Key) -> "KrigingModel":
        """Memory holds the log lengthscales, the log nugget, and the points that they were fitted on."""
        # GPyTorch makes a tensor as it loads, which must stay usable with autograd.
        with torch.inference_mode(False):
            from surrogpu.surrogates.kriging.model import KrigingModel

        runs, points, variables = data.x.shape
        groups = 1 if self.shared else data.y.shape[2]
        degree = supported_degree(self.trend, points, variables)
        degree = min(degree, 1) if variables > self.most_quadratic_variables else degree
        low, high, start = (row.expand(runs, groups, -1) for row in self._box(data.x))
        count = data.valid.sum(1, keepdim=True).double().expand(runs, groups)
        fitted_on = torch.zeros_like(count)
        if memory.shape[2]:
            fitted_on = memory[:, :groups, -1]
            start = torch.where(fitted_on.unsqueeze(2) > 0, memory[:, :groups, :-1], start)
        due = count >= (fitted_on * (1 + per_run(self.refit_growth, count.device, 2))).clamp(min=1)
        due |= count < fitted_on

        if due.any():
            per_model = (part.flatten(0, 1) for part in (start, low, high, due))
            systems = standardise(data, degree, groups)
            start = in_blocks(self._search, *per_model, *systems, entries=2 * points**2)
            start = start.view(runs, groups, -1)
        memory = torch.cat([start, torch.where(due, count, fitted_on).unsqueeze(2)], 2)
        memory = memory.expand(-1, data.y.shape[2], -1)
        lengthscale, nugget = start[..., :-1].exp(), start[..., -1].exp()
        return KrigingModel(data, self.correlation, degree, lengthscale, nugget, memory)

    def held_out(
        self, x: Tensor, y: Tensor, valid: Tensor, folds: Folds, memory: Memory, key: Key
    ) -> tuple[Float[Tensor, "runs points outputs"], Memory]:
        """All folds follow from one inverse (Dubrule, 1983), at the hyperparameters of all rows."""
        model = self.fit(x, y, valid, memory, key)
        return model.held_out(folds), model.memory

    def _box(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Lower bounds, upper bounds and the cold start of the log parameters."""
        runs, _, variables = x.shape

        def row(
            lengthscale: float | tuple[float, ...], nugget: float | tuple[float, ...]
        ) -> Tensor:
            lengthscales = per_run(lengthscale, x.device, 3).expand(
                runs, 1, variables if self.ard else 1
            )
            return torch.cat(
                [lengthscales, per_run(nugget, x.device, 3).expand(runs, 1, 1)], 2
            ).log()

        low = row(self.shortest_lengthscale, self.nugget)
        high = row(
            self.longest_lengthscale, self.largest_nugget if self.fit_nugget else self.nugget
        ).maximum(low)
        return low, high, row(math.sqrt(variables), _STARTING_NUGGET).clamp(low, high)

    def _best_on_grid(self, systems: Systems, start: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """The start, or a better lengthscale from a coarse grid.

        One lengthscale for a trend with ripples has two optima, and the smooth one ignores them.
        """
        grid = [torch.lerp(low[:, :1], high[:, :1], share) for share in (0.1, 0.35, 0.6)]
        tries = torch.stack([start, *(torch.cat([length, start[:, 1:]], 1) for length in grid)], 1)
        values = [
            misfit(
                systems, *condition(self.correlation, systems, logs[:, :1].exp(), logs[:, 1].exp())
            )
            for logs in tries.unbind(1)
        ]
        return take(tries, torch.stack(values, 1).argmin(1, keepdim=True)).squeeze(1)

    def _search(
        self,
        start: Float[Tensor, "models parameters"],
        low: Float[Tensor, "models parameters"],
        high: Float[Tensor, "models parameters"],
        due: Bool[Tensor, " models"],
        *parts: Tensor,
    ) -> Float[Tensor, "models parameters"]:
        systems = Systems(*parts)
        # BoTorch's prior (Hvarfner et al., 2024), log-normal around sqrt(d), at its mode in our units.
        centre = math.sqrt(2) - 3 + 0.5 * math.log(12 * systems.z.shape[2])
        precision = 1 / 3 if self.lengthscale_prior else 0.0

        def objective(parameters: Tensor) -> tuple[Tensor, Tensor]:
            lengthscale, nugget = parameters[:, :-1].exp(), parameters[:, -1].exp()
            value, by_lengthscale, by_nugget = negative_log_likelihood(
                self.correlation, systems, lengthscale, nugget
            )
            offset = parameters[:, :-1] - centre
            by_lengthscale = by_lengthscale.sum_to_size(offset.shape) + precision * offset
            gradient = torch.cat([by_lengthscale, by_nugget.unsqueeze(1)], 1)
            return value + 0.5 * precision * offset.square().sum(1), gradient

        if not due.any():
            return start

        if not self.ard:
            start = torch.where(
                due.unsqueeze(1), self._best_on_grid(systems, start, low, high), start
            )
        return minimise(objective, start, (low, high), due, self.fit_steps, _TOLERANCE)
