"""The marginal likelihood, with the trend's coefficients and the process variance solved for.

A "model" is one covariance matrix, and its "columns" are the outputs that share it. The notation
follows Lophaven, Nielsen and Sondergaard's DACE (2002).
"""

from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor
from torch.linalg import cholesky_ex, solve_triangular

from surrogpu.backend.gradients import with_backward
from surrogpu.backend.trees import padded, tree_map
from surrogpu.ops.linear import cholesky_inverse, cholesky_solve
from surrogpu.ops.scaling import masked
from surrogpu.surrogates.base import Data
from surrogpu.surrogates.gp.kernels import Kernel, Parameters, Square
from surrogpu.surrogates.gp.means import Mean, Terms
from surrogpu.surrogates.gp.warps import Targets, Warp

# An output that the trend fits exactly leaves only rounding, which must not steer the fit.
_LEAST_VARIANCE = 1e-16
_NUGGET_RAISES = 6


class Hyperparameters(NamedTuple):
    """Each part's, as it fits them: mostly logarithms."""

    kernel: Parameters
    mean: Parameters
    warp: Parameters
    nugget: Float[Tensor, "*models 1"]


class TrainingData(NamedTuple):
    """Each model's, in the forms that the parts take. Invalid rows hold zeros."""

    kernel: tuple[Tensor, ...]
    warp: tuple[Targets, ...]
    x: Float[Tensor, "models points variables"]
    terms: Float[Tensor, "models terms points"]
    valid: Bool[Tensor, "models points"]


class Factors(NamedTuple):
    """R = LL', the whitened terms L^-1 F, F'R^-1 F = GG', and the nugget that R needed."""

    cholesky: Square
    whitened_terms: Float[Tensor, "models points terms"]
    gram_cholesky: Float[Tensor, "models terms terms"]
    nugget: Float[Tensor, "models 1"]


class Solution(NamedTuple):
    """What the mean needs, and the process variance, in the warped units."""

    weights: Targets
    coefficients: Float[Tensor, "models columns terms"]
    variance: Float[Tensor, "models columns"]


class Likelihood(NamedTuple):
    """A process's parts, with what each has taken from the data. Each run has `groups` models."""

    kernel: Kernel
    mean: Mean
    warp: Warp
    kernel_basis: Any
    terms: Terms
    warp_basis: Any
    groups: int
    # Of each of `Hyperparameters`.
    counts: tuple[int, ...]

    def split(self, flat: Parameters) -> Hyperparameters:
        """From all of them side by side."""
        return Hyperparameters(*flat.split(self.counts, -1))

    def training_data(self, data: Data) -> TrainingData:
        """One model per run and group, in that order."""
        x, y, valid = data
        terms = self.terms(x.unsqueeze(1)).squeeze(1) * valid.unsqueeze(1)
        shared = self.kernel.inputs(self.kernel_basis, x, valid), masked(x, valid), terms, valid
        kernel, *rest = tree_map(lambda part: part.repeat_interleave(self.groups, 0), shared)
        own = self.warp.inputs(self.warp_basis, y, valid)
        warp = tree_map(lambda part: part.mT.reshape(len(x) * self.groups, -1, part.shape[1]), own)
        return TrainingData(kernel, warp, *rest)

    def factors(self, flat: Parameters, data: TrainingData) -> Factors:
        """Of the covariance at these hyperparameters."""
        own = self.split(flat)
        return _factorise(
            self.kernel.gram(data.kernel, own.kernel, data.valid).matrix, own.nugget, data
        )

    def solution(self, flat: Parameters, data: TrainingData, factors: Factors) -> Solution:
        """Conditioned on the data."""
        own = self.split(flat)
        values = self.warp.apply(data.warp, own.warp, data.valid).values
        if own.mean.shape[1]:
            values = values - (self.mean.offset(own.mean, data.x)[0] * data.valid).unsqueeze(1)
        return _solve(factors, values, data)

    def negative_log(
        self, flat: Parameters, data: TrainingData, with_gradient: bool = True
    ) -> tuple[Float[Tensor, " models"], Parameters]:
        """Up to a constant, (n log(sum of variances) + log det R) / 2, and its gradient."""
        own, valid = self.split(flat), data.valid
        values, log_jacobian, through_warp = self.warp.apply(data.warp, own.warp, valid)
        matrix, through_kernel, penalty = self.kernel.gram(data.kernel, own.kernel, valid)
        if has_offset := bool(own.mean.shape[1]):
            (offset, of_mean), through_mean = with_backward(
                lambda parameters: self.mean.offset(parameters, data.x.clone()), own.mean
            )
            values, penalty = values - (offset * valid).unsqueeze(1), penalty + of_mean
        factors = _factorise(matrix, own.nugget, data)
        weights, _, variance = _solve(factors, values, data)
        total = variance.sum(1)
        value = 0.5 * valid.sum(1) * total.log() + factors.cholesky.diagonal(0, 1, 2).log().sum(1)
        value += penalty - log_jacobian / values.shape[1]
        if not with_gradient:
            return value, flat

        by_values = weights / total[:, None, None]
        # The value changes by half the sum of dR times this.
        pull = cholesky_inverse(factors.cholesky).baddbmm_(by_values.mT, weights, alpha=-1)
        by_nugget = 0.5 * factors.nugget * pull.diagonal(0, 1, 2).mul_(valid).sum(1, keepdim=True)
        gradients = [through_kernel(pull)]
        if has_offset:
            gradients += through_mean(-by_values.sum(1), torch.ones_like(value))
        if through_warp:
            gradients.append(through_warp(by_values * values.shape[1]) / values.shape[1])
        return value, torch.cat([*gradients, by_nugget], 1)

    def held_out_errors(
        self, flat: Parameters, data: TrainingData, folds: Int64[Tensor, "models folds rows"]
    ) -> Float[Tensor, "models points columns"]:
        """Each value less its prediction from the other folds (Dubrule, 1983).

        That is Q_II^-1 (Qy)_I, where Q is R^-1 less the trend's part.
        """
        cholesky, whitened, gram_cholesky, _ = factors = self.factors(flat, data)
        points, size = cholesky.shape[1], folds[0].numel()
        trend = solve_triangular(
            gram_cholesky, solve_triangular(cholesky.mT, whitened, upper=True).mT, upper=False
        )
        precision = padded(
            cholesky_inverse(cholesky).baddbmm_(trend.mT, trend, alpha=-1), size, size
        )
        precision.diagonal(0, 1, 2).mul_(1 + 1e-12).add_(1e-12)
        model = torch.arange(len(folds), device=folds.device)[:, None, None]
        blocks = precision[model.unsqueeze(3), folds.unsqueeze(3), folds.unsqueeze(2)]
        weights = padded(self.solution(flat, data, factors).weights.mT, size)
        weights[model, folds] = torch.linalg.solve_ex(blocks, weights[model, folds]).result
        return weights[:, :points].nan_to_num()


def _factorise(matrix: Square, log_nugget: Tensor, data: TrainingData) -> Factors:
    """The nugget is raised for those models alone that would otherwise fail."""
    bare, nugget = matrix.diagonal(0, 1, 2).clone(), log_nugget.exp()
    for _ in range(_NUGGET_RAISES):
        matrix.diagonal(0, 1, 2).copy_(bare + nugget * data.valid)
        # The transpose is the same matrix in LAPACK's column order, which saves a copy.
        cholesky, failed = cholesky_ex(matrix.mT)
        if not failed.any():
            break
        nugget = torch.where(failed.unsqueeze(1) > 0, (nugget * 100).clamp(min=1e-10), nugget)
    whitened = solve_triangular(cholesky, data.terms.mT, upper=False)
    gram = whitened.mT @ whitened
    diagonal = gram.diagonal(0, 1, 2)
    # A zero column is an unused term. The ridge covers terms that the data cannot tell apart.
    diagonal.mul_(1 + 1e-13).add_(diagonal == 0)
    gram_cholesky, failed = cholesky_ex(gram)
    if gram.shape[1] > 1 and failed.any():
        diagonal.mul_(1 + 1e-8 * (failed > 0).unsqueeze(1).double())
        gram_cholesky, _ = cholesky_ex(gram)
    return Factors(cholesky, whitened, gram_cholesky, nugget)


def _solve(factors: Factors, values: Targets, data: TrainingData) -> Solution:
    """Generalised least squares."""
    cholesky, whitened, gram_cholesky, _ = factors
    residual = solve_triangular(cholesky, values.mT, upper=False)
    coefficients = cholesky_solve(whitened.mT @ residual, gram_cholesky)
    residual = residual - whitened @ coefficients
    weights = solve_triangular(cholesky.mT, residual, upper=True).mT * data.valid.unsqueeze(1)
    variance = residual.square().sum(1) / data.valid.sum(1, keepdim=True).clamp(min=1)
    return Solution(weights, coefficients.mT, variance + _LEAST_VARIANCE)
