"""The Gaussian process as a surrogate: its settings, and the fit of its hyperparameters."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.backend.devices import in_blocks, per_run
from surrogpu.ops.bfgs import minimise
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key
from surrogpu.ops.scaling import Columns, Rows
from surrogpu.settings import Count, NonNegative, Positive
from surrogpu.surrogates.base import Data, Folds, Surrogate, WarmStart
from surrogpu.surrogates.gp import adapters as _registers_its_kinds  # noqa: F401
from surrogpu.surrogates.gp.additive import AdditivePlusMatern
from surrogpu.surrogates.gp.kernels import Kernel, Mask, Parameters, Stationary
from surrogpu.surrogates.gp.likelihood import Likelihood, TrainingData
from surrogpu.surrogates.gp.means import Mean, Polynomial, Trend
from surrogpu.surrogates.gp.posterior import Posterior
from surrogpu.surrogates.gp.priors import Noise, as_table
from surrogpu.surrogates.gp.warps import LogWarp, Standardise, Warp

if TYPE_CHECKING:
    from surrogpu.surrogates.gp.model import GaussianProcessModel

_MANY_POINTS = 100


class GaussianProcess(Surrogate):
    """Fitted by marginal likelihood, with an optimiser state of its own for each run and output.

    Args:
        kernel: `Stationary`, `AdditivePlusMatern`, or any GPyTorch kernel.
        mean: "constant", "linear", "quadratic", or any GPyTorch mean.
        warp: "log" to fit a warp of each output, or None.
        noise: A `Noise`, or a fixed share of the process variance.
        shared: Whether all outputs have one kernel, and so one factorisation.
        fit_steps: The most evaluations of the likelihood in a fit.
        fit_tolerance: The log-likelihood that a further step must promise.
        refit_growth: Keep the hyperparameters until the data have grown by this share.
        late_refit_growth: The same beyond 100 points, if it differs.
        **settings: Any of the parts' own.
    """

    kind: ClassVar[str] = "gp"
    most_points: ClassVar[int | None] = 10_000
    remembers_rows: ClassVar[bool] = False

    kernel: Kernel = Stationary()
    mean: Mean = Polynomial()
    warp: Warp = Standardise()
    noise: Noise = Noise()
    shared: bool = False
    fit_steps: Count = 40
    fit_tolerance: Positive = 0.05
    refit_growth: NonNegative = 0.0
    late_refit_growth: NonNegative | None = None

    def __init__(self, *parts: Any, **settings: Any) -> None:
        super().__init__(
            *parts, **{k: settings.pop(k) for k in settings.keys() & type(self).model_fields}
        )
        if settings:
            self.__dict__.update(self.replace(**settings).__dict__)

    def is_capturable(self) -> bool:
        """Outside modules may read values back."""
        return self.kernel.capturable and isinstance(self.mean, Polynomial)

    def has_backward(self) -> bool:
        """Whether neither its fit nor its posterior needs autograd."""
        return self.kernel.has_backward and self.mean == Polynomial() and not self.shared

    if TYPE_CHECKING:

        def fit(self, *arguments: Any, **keywords: Any) -> GaussianProcessModel: ...  # noqa: D102

    def train(self, data: Data, memory: WarmStart, key: Key) -> "GaussianProcessModel":
        """As a GPyTorch model."""
        return as_model(self.posterior(data, memory))

    def held_out(
        self, x: Tensor, y: Tensor, valid: Tensor, folds: Folds, memory: WarmStart, key: Key
    ) -> tuple[Rows, WarmStart]:
        """All folds follow from one inverse, at the hyperparameters of all rows."""
        model = self.fit(x, y, valid, memory, key)
        return model.held_out(folds), model.memory

    def posterior(
        self,
        data: Data,
        memory: WarmStart,
        *,
        objectives: int = 0,
        noisy: bool = False,
        seen: Float[Tensor, "runs 1"] | None = None,
        pending: Mask | None = None,
        noise_shares: Columns | None = None,
    ) -> Posterior:
        """Fit the hyperparameters that are due, and condition on the data.

        Args:
            data: With the designs of any pending rows.
            memory: An earlier posterior's: the hyperparameters, and the count that they were fitted at.
            objectives: How many of the first outputs are minimised.
            noisy: Whether the results are known to be noisy.
            seen: The count of results, if the data are only some of them.
            pending: As for `Posterior`.
            noise_shares: As for `Posterior`.
        """
        x, y, valid = data
        likelihood = self.likelihood(data, objectives, pending)
        (runs, points, variables), groups = x.shape, likelihood.groups
        table = _priors(self, variables, noisy, x.device)[0].expand(-1, runs, groups, -1)
        low, centre, high, deviation, start = table
        count = (valid.sum(1, keepdim=True).double() if seen is None else seen).expand(runs, groups)
        fitted_on = torch.zeros_like(count)
        if memory.shape[2] == start.shape[2] + 1:
            fitted_on = memory[:, :groups, -1]
            start = torch.where(fitted_on.unsqueeze(2) > 0, memory[:, :groups, :-1], start)
        is_late = points > _MANY_POINTS and self.late_refit_growth is not None
        growth = per_run(self.late_refit_growth if is_late else self.refit_growth, x.device, 2)
        due = (count >= (fitted_on * (1 + growth)).clamp(min=1)) | (count < fitted_on)

        if (bound := self.warp.upper_bounds(likelihood.warp_basis, y, valid)) is not None:
            high = high.clone()
            likelihood.split(high).warp.clamp_(
                max=bound.view(runs, groups, -1).amin(2, keepdim=True)
            )
        start = start.clamp(low, high)
        if due.any():
            tolerance = per_run(self.fit_tolerance, x.device, 3).expand(runs, groups, 1)
            each = (
                part.flatten(0, 1) for part in (start, due, low, centre, high, deviation, tolerance)
            )
            search = partial(self._search, likelihood)
            start = in_blocks(search, *each, likelihood.training_data(data), entries=points**2)
        memory = torch.cat(
            [start.view(runs, groups, -1), torch.where(due, count, fitted_on).unsqueeze(2)], 2
        )
        return Posterior(likelihood, data, memory.expand(-1, y.shape[2], -1), pending, noise_shares)

    def likelihood(
        self, data: Data, objectives: int = 0, pending: Mask | None = None
    ) -> Likelihood:
        """Of these data."""
        x, y, valid = data
        basis = self.kernel.basis(x, valid, valid if pending is None else valid | pending)
        bases = basis, self.mean.terms(x, valid), self.warp.basis(y, valid, objectives)
        counts = _priors(self, x.shape[2], False, x.device)[1]
        return Likelihood(
            self.kernel, self.mean, self.warp, *bases, 1 if self.shared else y.shape[2], counts
        )

    def _search(
        self, likelihood: Likelihood, start: Parameters, due: Bool[Tensor, " models"], *rest: Any
    ) -> Parameters:
        low, centre, high, deviation, tolerance = rest[:-1]
        data: TrainingData = rest[-1]
        if not due.any():
            return start

        def objective(flat: Parameters) -> tuple[Tensor, Parameters]:
            value, gradient = likelihood.negative_log(flat, data)
            offset = (flat - centre) / deviation
            return value.add_(offset.square().sum(1), alpha=0.5), gradient.addcdiv_(
                offset, deviation
            )

        if shares := self.kernel.first_tries():
            firsts = (torch.lerp(low[:, :1], high[:, :1], share) for share in shares)
            tries = [start, *(torch.cat([first, start[:, 1:]], 1) for first in firsts)]
            values = torch.stack(
                [likelihood.negative_log(flat, data, False)[0] for flat in tries], 1
            )
            start = take(
                torch.stack(tries, 1), values.argmin(1, keepdim=True) * due.unsqueeze(1)
            ).squeeze(1)
        step = self.kernel.first_step
        return minimise(
            objective, start, (low, high), due, self.fit_steps, tolerance * step**2, step
        )


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _priors(
    process: GaussianProcess, variables: int, noisy: bool, device: torch.device
) -> tuple[Float[Tensor, "5 #runs 1 parameters"], tuple[int, ...]]:
    """As a table, and how many each of `Hyperparameters` has."""
    parts = (
        process.kernel.priors(variables, noisy),
        process.mean.priors(variables),
        process.warp.priors(),
        [process.noise.prior(noisy)],
    )
    counts = tuple(sum(prior.count for prior in priors) for priors in parts)
    return as_table([prior for priors in parts for prior in priors], device), counts


def as_model(posterior: Posterior) -> "GaussianProcessModel":
    """GPyTorch and BoTorch take long to load, and `auto` needs neither."""
    # GPyTorch makes a tensor as it loads, which must stay usable with autograd.
    with torch.inference_mode(False):
        from surrogpu.surrogates.gp.model import GaussianProcessModel
    return GaussianProcessModel(posterior)


class AdditiveGP(GaussianProcess):
    """The model of `auto`: splines plus a Matérn kernel, on warped outputs.

    Args:
        kernel, mean, warp, noise, shared, fit_steps, fit_tolerance, refit_growth, late_refit_growth: As
            for `GaussianProcess`.
    """

    kind: ClassVar[str] = "additive_gp"

    kernel: Kernel = AdditivePlusMatern()
    warp: Warp = LogWarp()
    noise: Noise = Noise(
        largest_nugget=20, typical_nugget=5.6e-9, nugget_spread=5, noisy_nugget=0.018
    )
    fit_steps: Count = 15
    refit_growth: NonNegative = 0.1
    late_refit_growth: NonNegative | None = 0.25


class Kriging(GaussianProcess):
    """Universal Kriging: a stationary kernel and a polynomial trend.

    Args:
        kernel, mean, warp, noise, shared, fit_steps, fit_tolerance, refit_growth, late_refit_growth: As
            for `GaussianProcess`.
    """

    kind: ClassVar[str] = "kriging"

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
            kernel=_by_theta(0.01, 20, ard=False),
            mean=Polynomial(trend=trend, most_quadratic_variables=7),
            noise=Noise(nugget=1e-8, largest_nugget=1e-3),
            shared=True,
            fit_steps=10,
            refit_growth=0.15,
        )

    @classmethod
    def platemo(cls, trend: Trend, largest_theta: float) -> "Kriging":
        """PlatEMO's set-up: a theta per variable and output, improved a little from its last value."""
        return cls(
            kernel=_by_theta(1e-5, largest_theta, ard=True),
            mean=Polynomial(trend=trend),
            noise=Noise(fit_nugget=False),
            fit_steps=8,
        )


def _by_theta(least: float, most: float, ard: bool) -> Stationary:
    return Stationary(
        correlation="gaussian",
        ard=ard,
        shortest_lengthscale=(2 * most) ** -0.5,
        longest_lengthscale=(2 * least) ** -0.5,
        lengthscale_prior=False,
    )
