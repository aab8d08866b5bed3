"""A fitted Gaussian process as a GPyTorch and a BoTorch model."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import gpytorch
import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.gpytorch import GPyTorchModel
from botorch.models.transforms.outcome import OutcomeTransform
from botorch.posteriors import GPyTorchPosterior, TransformedPosterior
from botorch.posteriors import Posterior as BoTorchPosterior
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from linear_operator import to_linear_operator
from torch import Tensor

from surrogpu.backend.trees import tree_map
from surrogpu.errors import UsageError
from surrogpu.ops.distances import FAR
from surrogpu.ops.scaling import Rows, masked
from surrogpu.surrogates.base import Data, Folds, as_query
from surrogpu.surrogates.gp.kernels import Points
from surrogpu.surrogates.gp.modules import FunctionMean, scaled_module
from surrogpu.surrogates.gp.posterior import Posterior
from surrogpu.surrogates.gp.warps import Affine, Logarithm


class _Unwarp(OutcomeTransform):
    """By this, BoTorch knows that the posterior is not normal."""

    def __init__(self, warp: Logarithm) -> None:
        super().__init__()
        self.warp = warp

    def forward(
        self, Y: Tensor, Yvar: Tensor | None = None, X: Tensor | None = None
    ) -> tuple[Tensor, None]:
        return self.warp(Y), None

    def log_normal(self, normal: BoTorchPosterior, outputs: list[int]) -> TransformedPosterior:
        warp = tree_map(lambda part: part[..., outputs], self.warp)

        def mean(centre: Tensor, variance: Tensor) -> Tensor:
            return warp.inverse(centre + variance / (2 * warp.stretch))

        def variance(centre: Tensor, variance: Tensor) -> Tensor:
            size = mean(centre, variance) - warp.end + warp.bend
            return size.square() * (variance / warp.stretch.square()).expm1()

        return TransformedPosterior(normal, warp.inverse, mean, variance)


class GaussianProcessModel(gpytorch.models.ExactGP, GPyTorchModel):
    """A fitted `GaussianProcess`, with GPyTorch batch shape (runs, outputs).

    It is conditioned once, so its parameters are frozen: fit again to change them. Under a warp, its
    GPyTorch modules are of the warped outputs. All else is in the units of the data.

    Args:
        posterior: The tensors behind it.
    """

    def __init__(self, posterior: Posterior) -> None:
        (x, y, _), likelihood = (
            posterior.data,
            FixedNoiseGaussianLikelihood(posterior.noise.mT * 0 + 1),
        )
        super().__init__(x.unsqueeze(1).expand(-1, y.shape[2], -1, -1), y.mT, likelihood)
        self._adopt(posterior)

    def _adopt(self, posterior: Posterior) -> None:
        self._posterior, self.data, self.memory = posterior, posterior.data, posterior.memory
        warp, (_, y, valid) = posterior.warp, posterior.data
        if isinstance(warp, Logarithm):
            # BoTorch has no axis for a single run.
            self.outcome_transform = _Unwarp(tree_map(lambda part: part.squeeze(0), warp))
            self.train_targets = masked(warp(y), valid).mT
            warp = Affine(torch.zeros_like(warp.end), torch.ones_like(warp.end))
        self._shift, self._scale = warp.shift.mT, warp.scale.mT
        self._noise = posterior.noise.mT * self._scale.square()
        # The constructor would raise a small noise to its own floor.
        variance = posterior.scale.mT * self._scale.square()
        self.likelihood.noise_covar.noise = torch.where(
            valid.unsqueeze(1), self._noise, FAR * variance
        )
        self.mean_module = FunctionMean(_prior_mean(posterior, self._shift, self._scale))
        kernel = posterior.likelihood.kernel.module(posterior.fitted.kernel)
        self.covar_module = scaled_module(kernel, variance.squeeze(2))
        self.requires_grad_(False).eval()

    def _apply(self, fn: Callable[[Tensor], Tensor], *rest: Any) -> Self:
        """`to` and `cuda` move the tensors behind it too."""
        super()._apply(fn, *rest)
        if fn(self.memory).device != self.memory.device:
            old, move = (
                self._posterior.likelihood,
                partial(Tensor.to, device=fn(self.memory).device),
            )
            bases = {
                n: tree_map(move, getattr(old, n)) for n in ("kernel_basis", "terms", "warp_basis")
            }
            self._adopt(Posterior(old._replace(**bases), *tree_map(move, (self.data, self.memory))))
        return self

    def predict(self, x: Points) -> Rows:
        """The posterior median at x, of shape (runs, points, variables). Without a warp, that is the mean."""
        return self._posterior.median(as_query(x, *self.data.x.shape[::2]))

    def variance(self, x: Points) -> Rows:
        """The posterior variance at x, without the noise. Under a warp, it is to first order."""
        return self.moments(as_query(x, *self.data.x.shape[::2]))[1]

    def moments(self, x: Points, runs: Tensor | None = None) -> tuple[Rows, Rows]:
        """Both of those. `runs` says which run's model each set of points is put to, if not its own."""
        return self._posterior.moments(x, runs)

    def held_out(self, folds: Folds) -> Rows:
        """Each row's prediction from the rows of the other folds."""
        return self._posterior.held_out(folds)

    def forward(self, x: Tensor) -> MultivariateNormal:
        """The prior, with the estimated trend as its mean."""
        return MultivariateNormal(self.mean_module.forward(x), self.covar_module(x))

    def __call__(self, x: Tensor, **kwargs: Any) -> MultivariateNormal:
        """The posterior at x, whose batch axes broadcast with (runs, outputs)."""
        if self.training or gpytorch.settings.prior_mode.on():
            return super().__call__(x, **kwargs)
        runs, outputs, _ = self._scale.shape
        x = x.double().expand(*torch.broadcast_shapes(x.shape[:-2], (runs, 1)), *x.shape[-2:])
        # All other batch axes are folded into the points.
        folded = x.movedim(-4, 0)
        mean, _, _, projected = self._posterior.at(folded.reshape(runs, -1, x.shape[-1]))

        def unfolded(part: Tensor) -> Tensor:
            part = part.unflatten(2, folded.shape[1:-1])
            if x.shape[-3] == 1:
                return part.squeeze(-3).movedim((0, 1), (-4, -3))
            each = part.expand(-1, outputs, *part.shape[2:]).diagonal(0, 1, -3)
            return each.movedim((0, -1), (-4, -3))

        mean, projected = unfolded(mean.mT.unsqueeze(3)).squeeze(-1), unfolded(projected)
        variance = (self._posterior.scale.mT * self._scale.square()).unsqueeze(3)
        with gpytorch.settings.lazily_evaluate_kernels(False):
            prior = self.covar_module.base_kernel(x).to_dense()
        share = prior - (projected * self._posterior.signs) @ projected.mT
        # Rounding can take the variance at a training point just below zero.
        share = share + 1e-12 * prior.diagonal(0, -2, -1).diag_embed()
        return MultivariateNormal(
            mean * self._scale + self._shift, to_linear_operator(share * variance)
        )

    @property
    def num_outputs(self) -> int:
        """BoTorch's count of outputs."""
        return self.data.y.shape[2]

    @property
    def batch_shape(self) -> torch.Size:
        """BoTorch's batch shape: (runs,), or none for a single run."""
        return torch.Size([len(self.data.y)] if len(self.data.y) > 1 else [])

    def posterior(  # type: ignore[override]  # BoTorch's multi-output signature
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> BoTorchPosterior:
        """BoTorch's posterior at X of shape (..., q, d), whose batch axes broadcast with the runs."""
        single, outputs = not self.batch_shape, output_indices or [*range(self.num_outputs)]
        joint = self.eval()((X.unsqueeze(-3) if single else X).unsqueeze(-3))
        mean, covariance = joint.mean, joint.lazy_covariance_matrix.to_dense()
        if isinstance(observation_noise, Tensor):
            noise = observation_noise.mT.expand_as(mean.squeeze(-3) if single else mean)
            covariance = covariance + noise.reshape(mean.shape).diag_embed()
        elif observation_noise:
            covariance = covariance + self._noise.expand_as(mean).diag_embed()
        if single:
            mean, covariance = mean.squeeze(-3), covariance.squeeze(-4)
        each = [
            MultivariateNormal(
                mean[..., output, :], to_linear_operator(covariance[..., output, :, :])
            )
            for output in outputs
        ]
        normal = (
            each[0] if len(each) == 1 else MultitaskMultivariateNormal.from_independent_mvns(each)
        )
        posterior: BoTorchPosterior = GPyTorchPosterior(normal)
        if isinstance(unwarp := getattr(self, "outcome_transform", None), _Unwarp):
            posterior = unwarp.log_normal(posterior, outputs)
        return posterior if posterior_transform is None else posterior_transform(posterior, X=X)

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> "GaussianProcessModel":
        """The model with further rows (one set per run) and the same hyperparameters."""
        runs = len(self.memory)
        if (
            noise is not None
            or X.shape[:-2].numel() not in (1, runs)
            or Y.shape[:-2] != X.shape[:-2]
        ):
            raise UsageError("this model takes one set of new rows per run, without noise")
        x, y = (new.reshape(-1, *new.shape[-2:]).expand(runs, -1, -1) for new in (X, Y))
        added = Data(x, y, y.isfinite().all(2))
        data = tree_map(lambda old, new: torch.cat([old, new.nan_to_num()], 1), self.data, added)
        return GaussianProcessModel(Posterior(self._posterior.likelihood, data, self.memory))


def _prior_mean(posterior: Posterior, shift: Tensor, scale: Tensor) -> Callable[[Tensor], Tensor]:
    def at(x: Tensor) -> Tensor:
        mean = posterior.prior_mean(x)
        if mean.shape[-2] > 1 and mean.shape[-3] > 1:
            # Outputs that share a model were each given points of their own.
            mean = mean.diagonal(0, -3, -2).mT.unsqueeze(-2)
        mean = mean.flatten(-3, -2) * scale + shift
        return mean.expand(*torch.broadcast_shapes(mean.shape[:-1], x.shape[:-2]), x.shape[-2])

    return at
