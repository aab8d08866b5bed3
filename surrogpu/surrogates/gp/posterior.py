"""A Gaussian process given its data and hyperparameters, as plain tensors."""

from collections.abc import Callable
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.backend.devices import in_blocks
from surrogpu.backend.gradients import with_backward
from surrogpu.backend.trees import tree_map
from surrogpu.ops.linear import inverse_factor
from surrogpu.ops.scaling import Columns, Rows
from surrogpu.surrogates.base import Data, Folds, WarmStart
from surrogpu.surrogates.gp.kernels import Cross, Mask, Parameters, Points
from surrogpu.surrogates.gp.likelihood import Factors, Likelihood, Solution, TrainingData
from surrogpu.surrogates.gp.means import Terms
from surrogpu.surrogates.gp.warps import Affine, Logarithm


class Prediction(NamedTuple):
    """The warped outputs at some points, without their noise, and the parts of their covariance."""

    mean: Rows
    variance: Rows
    cross: Cross
    projected: Float[Tensor, "runs groups points projections"]


class _Whitening(NamedTuple):
    """With covariances r and terms f, these give L^-1 r, then the trend's error G^-1 (F'R^-1 r - f)."""

    of_covariances: Float[Tensor, "models known known+terms"]
    of_terms: Float[Tensor, "models terms terms"]

    @classmethod
    def of(cls, factors: Factors) -> "_Whitening":
        whitening, of_gram = (
            inverse_factor(part).mT for part in (factors.cholesky, factors.gram_cholesky)
        )
        return cls(
            torch.cat([whitening, whitening @ (factors.whitened_terms @ of_gram)], 2), -of_gram
        )


class _Fitted(NamedTuple):
    """By run and group."""

    kernel: Any
    terms: Terms
    offset: Parameters
    warp: Logarithm | Affine
    weights: Float[Tensor, "runs groups columns known"]
    coefficients: Float[Tensor, "runs groups columns terms"]
    scale: Columns


class Posterior:
    """Its variance includes the uncertainty of the estimated trend.

    Args:
        likelihood: The parts.
        data: What they are conditioned on.
        memory: The hyperparameters of each output, then one more number.
        pending: Rows that lower the variance as if they were measured, and leave the mean alone.
            With it, the variance is prepared at once, and otherwise when it is first needed.
        noise_shares: The variance is as if each output had only this share of its noise.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        data: Data,
        memory: WarmStart,
        pending: Mask | None = None,
        noise_shares: Columns | None = None,
    ) -> None:
        self.likelihood, self.data, self.memory = likelihood, data, memory
        (runs, points, _), groups = data.x.shape, likelihood.groups
        self._flat = flat = memory[:, :groups, :-1].flatten(0, 1)
        self._training = training = likelihood.training_data(data)
        known = data.valid if pending is None else data.valid | pending
        is_as_measured = pending is not None and noise_shares is None and not pending.any()

        def solve(flat: Parameters, training: TrainingData) -> tuple[Solution, Tensor, Any]:
            factors = likelihood.factors(flat, training)
            whitening = _Whitening.of(factors) if is_as_measured else ()
            return likelihood.solution(flat, training, factors), factors.nugget, whitening

        solution, nugget, self._whitening = in_blocks(solve, flat, training, entries=points**2)
        weights, coefficients = (part.unflatten(0, (runs, groups)) for part in solution[:2])
        self.scale, nugget = solution.variance.view(runs, 1, -1), nugget.view(runs, 1, groups)
        nugget = nugget if noise_shares is None else nugget * noise_shares[..., :groups]
        self.noise = nugget * self.scale
        self._known = training
        if pending is not None and not is_as_measured:
            self._known = likelihood.training_data(data._replace(valid=known))
        self._log_nugget = nugget.log().view(-1, 1)

        own = likelihood.split(memory[:, :groups, :-1])
        inputs = tree_map(itemgetter(slice(None, None, groups)), self._known.kernel)
        state = likelihood.kernel.state(likelihood.kernel_basis, inputs, own.kernel, known)
        self.warp = likelihood.warp.fitted(likelihood.warp_basis, own.warp)
        self.fitted = _Fitted(
            state, likelihood.terms, own.mean, self.warp, weights, coefficients, self.scale
        )
        if pending is not None:
            _ = self._projection

    @cached_property
    def _projection(self) -> tuple[Tensor, Tensor]:
        """The whitening by run and group, with the mean's weights as further columns."""
        flat, fitted = torch.cat([self._flat[:, :-1], self._log_nugget], 1), self.fitted
        whitening = self._whitening or in_blocks(
            lambda *parts: _Whitening.of(self.likelihood.factors(*parts)),
            flat,
            self._known,
            entries=self.data.x.shape[1] ** 2,
        )
        self._whitening = ()
        of_covariances, of_terms = (
            part.unflatten(0, fitted.weights.shape[:2]) for part in whitening
        )
        return torch.cat([of_covariances, fitted.weights.mT], 3), torch.cat(
            [of_terms, fitted.coefficients.mT], 3
        )

    @cached_property
    def signs(self) -> Float[Tensor, " projections"]:
        """How each projection's square enters the variance that the data explain."""
        of_covariances, of_terms = self._projection
        known, terms = of_covariances.shape[2], of_terms.shape[2]
        signs = of_covariances.new_zeros(of_covariances.shape[3])
        signs[:known], signs[known : known + terms] = 1, -1
        return signs

    def prior_mean(self, x: Float[Tensor, "*batch runs #groups points variables"]) -> Tensor:
        """The trend and the offset. It ends in groups x columns x points, or broadcasts to that."""
        mean = self.fitted.coefficients @ self.fitted.terms(x)
        if self.fitted.offset.shape[2]:
            return mean + self.likelihood.mean.offset(self.fitted.offset, x)[0].unsqueeze(-2)
        return mean

    def median(self, x: Points) -> Rows:
        """In the outputs' units, from the cached weights alone: the inner loop's path."""
        local = self.likelihood.kernel.weighted_sum(self.fitted.kernel, x, self.fitted.weights)
        return self.warp.inverse((local + self.prior_mean(x.unsqueeze(1))).flatten(1, 2).mT)

    def at(self, x: Points, runs: Int64[Tensor, " sets"] | None = None) -> Prediction:
        """`runs` says which run's model each set of points is put to, if not its own."""
        parts = self.fitted, self._projection
        fitted, (of_covariances, of_terms) = (
            parts if runs is None else tree_map(lambda part: part.index_select(0, runs), parts)
        )
        cross, columns = self.likelihood.kernel.cross(fitted.kernel, x), fitted.weights.shape[2]
        projected = cross.values @ of_covariances
        projected[..., -of_terms.shape[3] :].add_(fitted.terms(x.unsqueeze(1)).mT @ of_terms)
        mean = projected[..., -columns:]
        if fitted.offset.shape[2]:
            mean = mean + self.likelihood.mean.offset(fitted.offset, x.unsqueeze(1))[0].unsqueeze(3)
        share = (cross.variance - projected.square() @ self.signs).clamp_(min=0)
        return Prediction(
            mean.transpose(1, 2).flatten(2), share.mT * fitted.scale, cross, projected
        )

    def with_backward(
        self, x: Points
    ) -> tuple[Rows, Rows, Callable[[Rows, Rows], tuple[Points, ...]]]:
        """The mean and the variance, and the backward pass from them to x."""
        if not self.has_backward:
            (mean, variance), by_autograd = with_backward(lambda x: self.at(x)[:2], x)
            return mean, variance, by_autograd
        mean, variance, cross, projected = self.at(x)

        def backward(by_mean: Rows, by_variance: Rows) -> tuple[Points, ...]:
            assert cross.backward
            by_share = (by_variance * self.scale).mT
            by_projected = (projected * by_share.unsqueeze(3)).mul_(-2 * self.signs)
            by_projected[..., -1] = by_mean.mT
            return (cross.backward(by_projected @ self._projection[0].mT, by_share),)

        return mean, variance, backward

    @cached_property
    def has_backward(self) -> bool:
        """Whether that is in closed form: for such a kernel, a constant mean, and a model for each output."""
        is_plain = self.fitted.coefficients.shape[2:] == (1, 1) and not self.fitted.offset.shape[2]
        return self.likelihood.kernel.has_backward and is_plain

    def covariance(self, prediction: Prediction, row: Int64[Tensor, " runs"]) -> Rows:
        """Between every point and each run's point `row`."""
        run, encoded = torch.arange(len(row), device=row.device), prediction.cross.encoded
        *one, projected = (
            part[run, :, row].unsqueeze(2) for part in (*encoded, prediction.projected)
        )
        prior = self.likelihood.kernel.between(self.fitted.kernel, encoded, tuple(one))
        return (
            prior - (prediction.projected @ (projected * self.signs).mT).squeeze(3)
        ).mT * self.scale

    def moments(self, x: Points, runs: Int64[Tensor, " sets"] | None = None) -> tuple[Rows, Rows]:
        """The median and the variance in the outputs' units. Under a warp, that is to first order."""
        mean, variance, *_ = self.at(x, runs)
        warp = (
            self.warp
            if runs is None
            else tree_map(lambda part: part.index_select(0, runs), self.warp)
        )
        return (median := warp.inverse(mean)), variance * warp.slope(median).square()

    def held_out(self, folds: Folds) -> Rows:
        """Each row's prediction from the rows of the other folds."""
        y, folds = self.data.y, folds.repeat_interleave(self.likelihood.groups, 0)
        flat = torch.cat([self._flat[:, :-1], self._log_nugget], 1)
        errors = in_blocks(
            self.likelihood.held_out_errors, flat, self._training, folds, entries=y.shape[1] ** 2
        )
        return self.warp.inverse(self.warp(y) - errors.mT.reshape(y.mT.shape).mT)
