"""Kriging's linear algebra: generalised least squares, and the concentrated likelihood.

A "model" here is one correlation matrix. Its "columns" are the outputs that share it. The
notation follows Lophaven, Nielsen and Sondergaard's DACE (2002).
"""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor
from torch.linalg import cholesky_ex, solve_triangular

from surrogpu.ops.distances import lift_anchors, lift_points
from surrogpu.ops.linear import cholesky_inverse, cholesky_solve
from surrogpu.ops.scaling import mean_and_deviation
from surrogpu.ops.trees import padded
from surrogpu.surrogates.base import Data
from surrogpu.surrogates.kernels import ARGUMENT_SCALE, Correlation, correlate_with_slope
from surrogpu.surrogates.kriging.trend import basis, supported_terms

# An output that the trend fits exactly leaves only rounding, which must not steer the fit.
_LEAST_VARIANCE = 1e-16
_NUGGET_RAISES = 6


class Systems(NamedTuple):
    """Standardised training sets, zero in their invalid rows and unsupported terms."""

    z: Float[Tensor, "models points variables"]
    y: Float[Tensor, "models columns points"]
    terms: Float[Tensor, "models terms points"]
    valid: Bool[Tensor, "models points"]


class Solution(NamedTuple):
    """What the mean needs, and the process variance, all in standardised units."""

    weights: Float[Tensor, "models columns points"]
    coefficients: Float[Tensor, "models columns terms"]
    variance: Float[Tensor, "models columns"]
    nugget: Float[Tensor, " models"]


class Factors(NamedTuple):
    """R = LL', the whitened terms L^-1 F, and F'R^-1 F = GG'."""

    cholesky: Float[Tensor, "models points points"]
    whitened_terms: Float[Tensor, "models points terms"]
    gram_cholesky: Float[Tensor, "models terms terms"]


def standardise(data: Data, degree: int, groups: int) -> Systems:
    """One system per run and group of outputs, in that order."""
    runs, points, variables = data.x.shape
    keep = data.valid.unsqueeze(2)
    z, y = (
        (values - mean) / deviation * keep
        for values in (data.x, data.y)
        for mean, deviation in [mean_and_deviation(values, data.valid)]
    )
    terms = basis(z, degree) * keep.mT
    terms *= supported_terms(degree, data.valid.sum(1), variables).unsqueeze(2)
    z, terms, valid = (shared.repeat_interleave(groups, 0) for shared in (z, terms, data.valid))
    return Systems(z, y.mT.reshape(runs * groups, -1, points), terms, valid)


def correlations(kind: Correlation, scaled: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, float]:
    """Invalid points are uncorrelated with all others, so that they change nothing."""
    points = lift_points(scaled)
    points[..., -2].masked_fill_(~valid, 1e30)
    argument = points @ (lift_anchors(scaled, valid) * ARGUMENT_SCALE[kind])
    correlation, slope, slope_factor = correlate_with_slope(kind, argument)
    correlation.diagonal(0, 1, 2).fill_(1)
    return correlation, slope, slope_factor


def factorise(correlation: Tensor, nugget: Tensor, systems: Systems) -> tuple[Factors, Tensor]:
    """Factors, with the nugget raised for those models alone that would otherwise fail."""
    bare = correlation.diagonal(0, 1, 2).clone()
    for _ in range(_NUGGET_RAISES):
        correlation.diagonal(0, 1, 2).copy_(bare + nugget.unsqueeze(1) * systems.valid)
        # The transpose is the same matrix in LAPACK's column order, which saves a copy.
        cholesky, failed = cholesky_ex(correlation.mT)
        if not failed.any():
            break
        nugget = torch.where(failed > 0, (nugget * 100).clamp(min=1e-10), nugget)
    whitened = solve_triangular(cholesky, systems.terms.mT, upper=False)
    gram = whitened.mT @ whitened
    diagonal = gram.diagonal(0, 1, 2)
    # A zero column is an unused term. The ridge covers terms that the data cannot tell apart.
    diagonal.mul_(1 + 1e-13).add_(diagonal == 0)
    gram_cholesky, failed = cholesky_ex(gram)
    if gram.shape[1] > 1 and failed.any():
        diagonal.mul_(1 + 1e-8 * (failed > 0).unsqueeze(1).double())
        gram_cholesky, _ = cholesky_ex(gram)
    return Factors(cholesky, whitened, gram_cholesky), nugget


def solve(factors: Factors, nugget: Tensor, systems: Systems) -> Solution:
    """Generalised least squares."""
    cholesky, whitened, gram_cholesky = factors
    residual = solve_triangular(cholesky, systems.y.mT, upper=False)
    coefficients = cholesky_solve(whitened.mT @ residual, gram_cholesky)
    residual = residual - whitened @ coefficients
    weights = solve_triangular(cholesky.mT, residual, upper=True).mT * systems.valid.unsqueeze(1)
    variance = residual.square().sum(1) / systems.valid.sum(1, keepdim=True).clamp(min=1)
    return Solution(weights, coefficients.mT, variance + _LEAST_VARIANCE, nugget)


def condition(
    kind: Correlation,
    systems: Systems,
    lengthscale: Float[Tensor, "models #variables"],
    nugget: Float[Tensor, " models"],
) -> tuple[Solution, Factors]:
    """Condition on the data at given hyperparameters."""
    correlation, _, _ = correlations(kind, systems.z / lengthscale.unsqueeze(1), systems.valid)
    factors, nugget = factorise(correlation, nugget, systems)
    return solve(factors, nugget, systems), factors


def misfit(systems: Systems, solution: Solution, factors: Factors) -> Float[Tensor, " models"]:
    """The negative log-likelihood, up to a constant: (n log(sum of variances) + log det R) / 2."""
    log_root_determinant = factors.cholesky.diagonal(0, 1, 2).log().sum(1)
    return 0.5 * systems.valid.sum(1) * solution.variance.sum(1).log() + log_root_determinant


def negative_log_likelihood(
    kind: Correlation,
    systems: Systems,
    lengthscale: Float[Tensor, "models #variables"],
    nugget: Float[Tensor, " models"],
) -> tuple[Float[Tensor, " models"], Float[Tensor, "models variables"], Float[Tensor, " models"]]:
    """`misfit`, and its gradient by the log lengthscales and the log nugget."""
    scaled = systems.z / lengthscale.unsqueeze(1)
    correlation, slope, slope_factor = correlations(kind, scaled, systems.valid)
    factors, nugget = factorise(correlation, nugget, systems)
    solution = solve(factors, nugget, systems)
    pull, by_nugget = sensitivity(systems, solution, factors)
    by_lengthscale = slope_factor * along_lengthscales(pull.mul_(slope), scaled)
    return misfit(systems, solution, factors), by_lengthscale, by_nugget


def sensitivity(
    systems: Systems, solution: Solution, factors: Factors
) -> tuple[Float[Tensor, "models points points"], Float[Tensor, " models"]]:
    """P such that `misfit` changes by half the sum of dR * P, and its derivative by the log nugget."""
    weights = solution.weights / solution.variance.sum(1).sqrt()[:, None, None]
    pull = cholesky_inverse(factors.cholesky).baddbmm_(weights.mT, weights, alpha=-1)
    return pull, 0.5 * solution.nugget * (pull.diagonal(0, 1, 2) * systems.valid).sum(1)


def along_lengthscales(
    pull: Float[Tensor, "models points points"], scaled: Float[Tensor, "models points variables"]
) -> Float[Tensor, "models variables"]:
    """Half the sum of `pull` times each variable's squared differences. It clears the diagonal."""
    pull.diagonal(0, 1, 2).zero_()
    return (scaled * (pull.sum(2, keepdim=True) * scaled - pull @ scaled)).sum(1)


def held_out_errors(
    kind: Correlation,
    systems: Systems,
    lengthscale: Float[Tensor, "models #variables"],
    nugget: Float[Tensor, " models"],
    folds: Int64[Tensor, "models folds rows"],
) -> Float[Tensor, "models points columns"]:
    """y minus its prediction from the other folds: Q_II^-1 (Qy)_I, with Q = R^-1 less the trend's part."""
    solution, (cholesky, whitened, gram_cholesky) = condition(kind, systems, lengthscale, nugget)
    points, size = cholesky.shape[1], folds[0].numel()
    trend = solve_triangular(
        gram_cholesky, solve_triangular(cholesky.mT, whitened, upper=True).mT, upper=False
    )
    precision = padded(cholesky_inverse(cholesky).baddbmm_(trend.mT, trend, alpha=-1), size, size)
    precision.diagonal(0, 1, 2).mul_(1 + 1e-12).add_(1e-12)
    model = torch.arange(len(folds), device=folds.device)[:, None, None]
    blocks = precision[model.unsqueeze(3), folds.unsqueeze(3), folds.unsqueeze(2)]
    weights = padded(solution.weights.mT, size)
    weights[model, folds] = torch.linalg.solve_ex(blocks, weights[model, folds]).result
    return weights[:, :points].nan_to_num()
