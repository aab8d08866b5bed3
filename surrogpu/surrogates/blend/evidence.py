"""The blend's marginal likelihood, and its gradient in closed form. A "model" is one run's output."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.surrogates.kernels import Correlation
from surrogpu.surrogates.kriging.likelihood import (
    Factors,
    Solution,
    Systems,
    along_lengthscales,
    correlations,
    factorise,
    misfit,
    sensitivity,
    solve,
)

CORRELATION: Correlation = "matern52"


class Logs(NamedTuple):
    """The hyperparameters. Variances are relative: their common factor is solved for."""

    lengthscale: Float[Tensor, "*models variables"]
    curve: Float[Tensor, "*models variables"]
    line: Float[Tensor, "*models 1"]
    parabola: Float[Tensor, "*models 1"]
    # Not a logarithm: a piece's variance goes with this power of its width. 1 is a cubic spline.
    smoothness: Float[Tensor, "*models 1"]
    interaction: Float[Tensor, "*models 1"]
    nugget: Float[Tensor, "*models 1"]
    warp: Float[Tensor, "*models 1"]

    @classmethod
    def of(cls, flat: Float[Tensor, "*models parameters"]) -> "Logs":
        """From all of them side by side."""
        variables = (flat.shape[-1] - 6) // 2
        return cls(*flat.split([variables] * 2 + [1] * 6, -1))

    def feature_variances(self, log_width: Tensor) -> Float[Tensor, "*models features"]:
        """In the order of `Splines`."""
        pieces = self.curve.unsqueeze(-1) + self.smoothness.unsqueeze(-1) * log_width
        line, parabola = (part.expand_as(self.curve) for part in (self.line, self.parabola))
        return (
            torch.cat([line, parabola, self.parabola, pieces.flatten(-2)], -1).exp()
            / self.curve.shape[-1]
        )


class Sample(NamedTuple):
    """Training sets, zero in their invalid rows. `share` is of the mildest warp."""

    x: Float[Tensor, "models points variables"]
    features: Float[Tensor, "models points features"]
    # Each piece's width, relative to an even spacing.
    log_width: Float[Tensor, "models variables pieces"]
    share: Float[Tensor, "models points"]
    valid: Bool[Tensor, "models points"]


class Conditioned(NamedTuple):
    """A solved model, with the parts of its covariance."""

    systems: Systems
    solution: Solution
    factors: Factors
    correlation: Float[Tensor, "models points points"]
    slope: Float[Tensor, "models points points"]
    slope_factor: float


def condition(logs: Logs, sample: Sample) -> Conditioned:
    """The outputs are log(1 + rate x share), which still lacks the warp's sign."""
    valid, scaled = sample.valid, sample.x / logs.lengthscale.exp().unsqueeze(1)
    z = (sample.share * logs.warp.exp()).log1p()
    systems = Systems(scaled, z.unsqueeze(1), valid.unsqueeze(1).to(z.dtype), valid)
    correlation, slope, slope_factor = correlations(CORRELATION, scaled, valid)
    weighted = sample.features * logs.feature_variances(sample.log_width).unsqueeze(1)
    covariance = (correlation * logs.interaction.exp().unsqueeze(2)).baddbmm_(
        weighted, sample.features.mT
    )
    covariance.diagonal(0, 1, 2).masked_fill_(~valid, 1)
    factors, nugget = factorise(covariance, logs.nugget.exp().squeeze(1), systems)
    return Conditioned(
        systems, solve(factors, nugget, systems), factors, correlation, slope, slope_factor
    )


def negative_log_evidence(logs: Logs, sample: Sample) -> tuple[Float[Tensor, " models"], Logs]:
    """With the warp's Jacobian, so that warps compare."""
    systems, solution, factors, correlation, slope, slope_factor = condition(logs, sample)
    z, valid, variables = systems.y.squeeze(1), sample.valid, sample.x.shape[2]
    value = misfit(systems, solution, factors) + ((z - logs.warp) * valid).sum(1)

    pull, by_nugget = sensitivity(systems, solution, factors)
    pull.diagonal(0, 1, 2).mul_(valid)
    by_features = ((pull @ sample.features) * sample.features).sum(1)
    by_features *= logs.feature_variances(sample.log_width) / 2
    by_line, by_parabola, by_pieces = by_features.tensor_split([variables, 2 * variables + 1], 1)
    by_pieces = by_pieces.view_as(sample.log_width)
    interaction, kept = logs.interaction.exp(), (-z).exp()
    by_interaction = correlation.mul_(pull).sum((1, 2)).unsqueeze(1) * interaction / 2
    by_z = solution.weights.squeeze(1) / solution.variance
    return value, Logs(
        along_lengthscales(pull.mul_(slope), systems.z) * (slope_factor * interaction),
        by_pieces.sum(2),
        by_line.sum(1, keepdim=True),
        by_parabola.sum(1, keepdim=True),
        (by_pieces * sample.log_width).sum((1, 2)).unsqueeze(1),
        by_interaction,
        by_nugget.unsqueeze(1),
        (by_z * (1 - kept) - kept * valid).sum(1, keepdim=True),
    )
