"""A fitted Kriging model, which is a GPyTorch and a BoTorch model."""

from typing import Any

import gpytorch
import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.gpytorch import GPyTorchModel
from botorch.posteriors import GPyTorchPosterior, Posterior
from gpytorch.constraints import Positive
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from gpytorch.kernels import Kernel, MaternKernel, RBFKernel, ScaleKernel
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from jaxtyping import Float
from linear_operator import to_linear_operator
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.ops.devices import block_size, in_blocks
from surrogpu.ops.distances import FAR, lift_anchors, lift_points
from surrogpu.ops.linear import inverse_factor
from surrogpu.ops.scaling import mean_and_deviation
from surrogpu.ops.trees import tree_map
from surrogpu.surrogates.base import Data, Folds, Memory, as_query
from surrogpu.surrogates.kernels import ARGUMENT_SCALE, Correlation, correlate, kernel_sum
from surrogpu.surrogates.kriging.likelihood import (
    Systems,
    condition,
    held_out_errors,
    standardise,
)
from surrogpu.surrogates.kriging.trend import basis

_EVERY_RUN = slice(None)


class TrendMean(gpytorch.means.Mean):
    """The estimated trend as a GPyTorch mean, batched over runs and outputs."""

    centre: Float[Tensor, "runs 1 1 variables"]
    deviation: Float[Tensor, "runs 1 1 variables"]
    coefficients: Float[Tensor, "runs outputs terms"]

    def __init__(
        self, degree: int, centre: Tensor, deviation: Tensor, coefficients: Tensor
    ) -> None:
        super().__init__()
        self.degree = degree
        self.register_buffer("centre", centre)
        self.register_buffer("deviation", deviation)
        self.register_buffer("coefficients", coefficients)

    def forward(self, x: Tensor) -> Tensor:
        """The trend at x, whose batch axes end in (runs, outputs) or broadcast to them."""
        terms = basis((x - self.centre) / self.deviation, self.degree)
        return (self.coefficients.unsqueeze(-2) @ terms).squeeze(-2)


class KrigingModel(gpytorch.models.ExactGP, GPyTorchModel):
    """Universal Kriging with GPyTorch batch shape (runs, outputs), in the units of the data.

    The posterior includes the uncertainty of the estimated trend. The model is conditioned once,
    when it is built, so its parameters are frozen: fit again to change them.
    """

    anchors: Float[Tensor, "models lifted points"]
    weights: Float[Tensor, "models columns points"]
    lengthscale: Float[Tensor, "runs groups 1 variables"]
    nugget: Float[Tensor, " models"]
    process_variance: Float[Tensor, "runs outputs"]

    def __init__(
        self,
        data: Data,
        correlation: Correlation,
        degree: int,
        lengthscale: Float[Tensor, "runs groups #variables"],
        nugget: Float[Tensor, "runs groups"],
        memory: Memory,
    ) -> None:
        """There is one group for all outputs, or one each. Lengthscales are in deviations of x."""
        runs, points, outputs = data.y.shape
        groups = nugget.shape[1]
        systems = standardise(data, degree, groups)
        size = block_size(data.x, points**2)
        blocks = zip(
            *(part.split(size) for part in (lengthscale.flatten(0, 1), nugget.flatten(), *systems)),
            strict=True,
        )
        solution = tree_map(
            lambda *parts: torch.cat(parts),
            *(condition(correlation, Systems(*rest), a, b)[0] for a, b, *rest in blocks),
        )

        centre, deviation = (s.unsqueeze(1) for s in mean_and_deviation(data.x, data.valid))
        y_mean, y_deviation = (s.mT for s in mean_and_deviation(data.y, data.valid))
        coefficients = solution.coefficients.reshape(runs, outputs, -1) * y_deviation
        coefficients[..., :1] += y_mean
        variance = solution.variance.view(runs, outputs) * y_deviation.squeeze(2).square()
        share = torch.where(data.valid.unsqueeze(1), solution.nugget.view(runs, groups, 1), FAR)
        # The constructor would raise a small noise to its own floor.
        likelihood = FixedNoiseGaussianLikelihood(torch.ones_like(share))
        likelihood.noise_covar.noise = share * variance.unsqueeze(2)
        super().__init__(data.x.unsqueeze(1).expand(-1, outputs, -1, -1), data.y.mT, likelihood)

        self.correlation, self.groups, self.memory, self.data = correlation, groups, memory, data
        self.mean_module = TrendMean(degree, centre, deviation, coefficients)
        in_units = lengthscale.unsqueeze(2) * deviation
        with torch.device("cpu"):  # GPyTorch reads its constraints' bounds as it builds them.
            self.covar_module = _kernel(correlation, in_units, variance)
        scaled = systems.z / lengthscale.flatten(0, 1).unsqueeze(1)
        cached = {
            "anchors": lift_anchors(scaled, systems.valid) * ARGUMENT_SCALE[correlation],
            "weights": solution.weights * y_deviation.reshape(runs * groups, -1, 1),
            "lengthscale": in_units,
            "nugget": solution.nugget,
            "process_variance": variance,
        }
        for name, tensor in cached.items():
            self.register_buffer(name, tensor)
        self._factors: tuple[Tensor, Tensor, Tensor] | None = None
        self.requires_grad_(False).eval()

    def predict(
        self, x: Float[Tensor, "runs points variables"]
    ) -> Float[Tensor, "runs points outputs"]:
        """The posterior mean from cached weights: the inner loop's path."""
        x = as_query(x, *self.data.x.shape[::2]).unsqueeze(1)
        scaled = ((x - self.mean_module.centre) / self.lengthscale).flatten(0, 1)
        local = kernel_sum(self.correlation, lift_points(scaled), self.anchors, self.weights)
        return (self.mean_module.forward(x) + local.view(len(x), -1, x.shape[2])).mT

    def variance(
        self, x: Float[Tensor, "runs points variables"]
    ) -> Float[Tensor, "runs points outputs"]:
        """The posterior variance, without forming the covariance between the points."""
        return self.moments(as_query(x, *self.data.x.shape[::2]))[1]

    def moments(
        self, x: Float[Tensor, "sets points variables"], runs: Tensor | slice = _EVERY_RUN
    ) -> tuple[Float[Tensor, "sets points outputs"], Float[Tensor, "sets points outputs"]]:
        """Mean and variance. `runs` says which run's model each set of points is put to."""
        mean, explained, trend_error = self._project(x.unsqueeze(1), runs)
        share = 1 - explained.square().sum(-2) + trend_error.square().sum(-2)
        return mean.mT, (share.clamp(min=0) * self.process_variance[runs].unsqueeze(2)).mT

    def held_out(self, folds: Folds) -> Float[Tensor, "runs points outputs"]:
        """Each row's prediction from the rows of the other folds."""
        lengthscale, systems = self._systems()

        def block(lengthscale: Tensor, nugget: Tensor, folds: Tensor, *parts: Tensor) -> Tensor:
            return held_out_errors(self.correlation, Systems(*parts), lengthscale, nugget, folds)

        each = lengthscale, self.nugget, folds.repeat_interleave(self.groups, 0), *systems
        errors = in_blocks(block, *each, entries=self.data.x.shape[1] ** 2).mT
        _, y, valid = self.data
        return y - errors.reshape(y.mT.shape).mT * mean_and_deviation(y, valid)[1]

    def _systems(self) -> tuple[Tensor, Systems]:
        data = tree_map(lambda part: part.to(self.nugget.device), self.data)
        lengthscale = (self.lengthscale / self.mean_module.deviation).flatten(0, 2)
        return lengthscale, standardise(data, self.mean_module.degree, self.groups)

    def _project(
        self, x: Tensor, runs: Tensor | slice = _EVERY_RUN
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For x of shape (..., runs, 1 or outputs, q, d): the mean, L^-1 r and G^-1 (F'R^-1 r - f)."""
        trend, count = self.mean_module, len(self.lengthscale)
        if self._factors is None or self._factors[0].device != x.device:
            lengthscale, systems = self._systems()
            _, (lower, whitened, gram) = condition(
                self.correlation, systems, lengthscale, self.nugget
            )
            factors = inverse_factor(lower), whitened.mT.contiguous(), inverse_factor(gram)
            self._factors = tree_map(lambda part: part.unflatten(0, (count, -1)), factors)
            self._terms_used = systems.terms.any(2).unflatten(0, (count, -1))[:, :1, :, None]
        whitening, whitened_terms, gram_whitening = (
            part[runs] if isinstance(runs, slice) else part.index_select(0, runs)
            for part in self._factors
        )

        offset = x - trend.centre[runs]
        anchors = self.anchors.unflatten(0, (count, -1))[runs]
        r = correlate(self.correlation, lift_points(offset / self.lengthscale[runs]) @ anchors).mT
        terms = basis(offset / trend.deviation[runs], trend.degree) * self._terms_used[runs]
        weights = self.weights.view(count, -1, 1, r.shape[-2])[runs]
        mean = (trend.coefficients[runs].unsqueeze(-2) @ terms + weights @ r).squeeze(-2)
        explained = _apply(whitening, r)
        return mean, explained, _apply(gram_whitening, _apply(whitened_terms, explained) - terms)

    def forward(self, x: Tensor) -> MultivariateNormal:
        """The prior, with the estimated trend as its mean."""
        return MultivariateNormal(self.mean_module.forward(x), self.covar_module(x))

    def __call__(self, x: Tensor, **kwargs: Any) -> MultivariateNormal:
        """The posterior at x, whose batch axes broadcast with (runs, outputs)."""
        if self.training or gpytorch.settings.prior_mode.on():
            return super().__call__(x, **kwargs)
        mean, explained, trend_error = self._project(x)
        lifted = (x - self.mean_module.centre) / self.lengthscale
        argument = lift_points(lifted) @ lift_anchors(lifted) * ARGUMENT_SCALE[self.correlation]
        share = correlate(self.correlation, argument) - explained.mT @ explained
        share = share + trend_error.mT @ trend_error
        # Rounding can take the variance at a training point just below zero.
        share = share + 1e-12 * torch.eye(x.shape[-2], dtype=x.dtype, device=x.device)
        covariance = share * self.process_variance[..., None, None]
        return MultivariateNormal(mean, to_linear_operator(covariance))

    @property
    def num_outputs(self) -> int:
        """BoTorch's count of outputs."""
        return self.process_variance.shape[1]

    @property
    def batch_shape(self) -> torch.Size:
        """BoTorch's batch shape: (runs,), or none for a single run."""
        runs = len(self.process_variance)
        return torch.Size([runs] if runs > 1 else [])

    def posterior(  # type: ignore[override]  # BoTorch's multi-output signature
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """BoTorch's posterior at X of shape (..., q, d), whose batch axes broadcast with the runs."""
        single = not self.batch_shape
        joint = self.eval()((X.unsqueeze(-3) if single else X).unsqueeze(-3).double())
        mean, covariance = joint.mean, joint.lazy_covariance_matrix.to_dense()
        if isinstance(observation_noise, Tensor):
            noise = observation_noise.mT.expand_as(mean.squeeze(-3) if single else mean)
            covariance = covariance + noise.reshape(mean.shape).diag_embed()
        elif observation_noise:
            noise = self.nugget.view(-1, self.groups) * self.process_variance
            covariance = covariance + noise.unsqueeze(2).expand_as(mean).diag_embed()
        if single:
            mean, covariance = mean.squeeze(-3), covariance.squeeze(-4)
        each = [
            MultivariateNormal(
                mean[..., output, :], to_linear_operator(covariance[..., output, :, :])
            )
            for output in output_indices or range(self.num_outputs)
        ]
        posterior = GPyTorchPosterior(
            each[0] if len(each) == 1 else MultitaskMultivariateNormal.from_independent_mvns(each)
        )
        return posterior if posterior_transform is None else posterior_transform(posterior, X=X)

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> "KrigingModel":
        """The model with further rows (one set per run) and the same lengthscales and nugget."""
        runs = len(self.lengthscale)
        if (
            noise is not None
            or X.shape[:-2].numel() not in (1, runs)
            or Y.shape[:-2] != X.shape[:-2]
        ):
            raise UsageError("KrigingModel takes one set of new rows per run, without noise")
        x, y = (new.reshape(-1, *new.shape[-2:]).expand(runs, -1, -1) for new in (X, Y))
        added = Data(x, y, y.isfinite().all(2))
        data = tree_map(lambda old, new: torch.cat([old, new.nan_to_num()], 1), self.data, added)
        lengthscale = self.lengthscale.squeeze(2) / mean_and_deviation(data.x, data.valid)[1]
        nugget = self.nugget.view(runs, -1)
        degree = self.mean_module.degree
        return KrigingModel(data, self.correlation, degree, lengthscale, nugget, self.memory)


def _apply(matrix: Tensor, right: Tensor) -> Tensor:
    """A matrix batched as (runs, groups) times `right`, whose further batch axes share it uncopied."""
    if right.ndim > 4:
        return torch.einsum("rgij,...rgjq->...rgiq", matrix, right)
    # `right` is stored point by point, and MKL is three times faster this way round.
    return (right.mT @ matrix.mT).mT


def _kernel(correlation: Correlation, lengthscale: Tensor, variance: Tensor) -> Kernel:
    # Log parameters keep their precision in any units; GPyTorch's softplus would not.
    options = {
        "ard_num_dims": lengthscale.shape[3],
        "batch_shape": lengthscale.shape[:2],
        "lengthscale_constraint": Positive(torch.exp, torch.log),
    }
    base = (
        RBFKernel(**options)
        if correlation == "gaussian"
        else MaternKernel(nu=2.5 if correlation == "matern52" else 1.5, **options)
    )
    kernel = ScaleKernel(
        base, batch_shape=variance.shape, outputscale_constraint=Positive(torch.exp, torch.log)
    ).to(variance)
    base.raw_lengthscale.data = lengthscale.log()
    kernel.raw_outputscale.data = variance.log()
    return kernel
