"""A fitted blend. Its predictions are normal in the warped outputs."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.ops.distances import lift_anchors, lift_points
from surrogpu.ops.linear import inverse_factor
from surrogpu.ops.scaling import Rows
from surrogpu.surrogates.base import Memory
from surrogpu.surrogates.blend.evidence import CORRELATION, Logs, Sample, condition
from surrogpu.surrogates.blend.splines import Splines
from surrogpu.surrogates.blend.warp import Warp
from surrogpu.surrogates.kernels import ARGUMENT_SCALE, correlate_with_slope

NOISE_IN_VARIANCE = 1e-4

# Turns a loss's slopes by the mean and by the variance into its gradient by the points.
type Chain = Callable[[Rows, Rows], Float[Tensor, "runs points variables"]]


class Belief(NamedTuple):
    """Predictions at some points, with the parts from which their covariance follows."""

    mean: Float[Tensor, "runs points outputs"]
    variance: Float[Tensor, "runs points outputs"]
    scaled: Float[Tensor, "runs outputs points variables"]
    features: Float[Tensor, "runs 1 points features"]
    explained: Float[Tensor, "runs outputs points known"]
    chain: Chain


class BlendModel(NamedTuple):
    """Pending designs lower the variance as if they had been measured, and leave the mean alone."""

    splines: Splines
    warp: Warp
    rates: Float[Tensor, "runs outputs 1 variables"]
    anchors: Float[Tensor, "runs outputs lifted known"]
    interaction: Float[Tensor, "runs outputs 1 1"]
    # The inverse Cholesky factor, with the mean's weights as a last column.
    projection: Float[Tensor, "runs outputs known known+1"]
    feature_variances: Float[Tensor, "runs outputs features"]
    known_features: Float[Tensor, "runs outputs*known features"]
    constant: Float[Tensor, "runs 1 outputs"]
    scale: Float[Tensor, "runs 1 outputs"]
    noise: Float[Tensor, "runs 1 outputs"]
    memory: Memory

    @classmethod
    def of(
        cls,
        x: Float[Tensor, "runs points variables"],
        splines: Splines,
        mildest: Warp,
        sample: Sample,
        pending: Bool[Tensor, "runs points"],
        memory: Memory,
        noisy_objectives: int,
    ) -> "BlendModel":
        """Conditioned at the hyperparameters in `memory`.

        A noisy objective's variance is nearly that of exact results (Forrester, Keane and Bressloff,
        2006): a design that is on the front already cannot add to it, however uncertain its value.
        """
        runs, outputs, _ = memory.shape
        logs = Logs.of(memory[..., :-1].flatten(0, 1))
        _, solution, factors, *_ = condition(logs, sample)
        nugget = solution.nugget.view(runs, outputs).clone()
        nugget[:, :noisy_objectives] *= NOISE_IN_VARIANCE
        if noisy_objectives or pending.any():
            x, features, known = (
                part.repeat_interleave(outputs, 0) for part in (x - 0.5, splines(x), pending)
            )
            known = known | sample.valid
            sample = sample._replace(x=x, features=features * known.unsqueeze(2), valid=known)
            factors = condition(logs._replace(nugget=nugget.log().view(-1, 1)), sample).factors
        whitening = inverse_factor(factors.cholesky).mT
        rates, variances = (
            (-logs.lengthscale).exp().unsqueeze(1),
            logs.feature_variances(sample.log_width),
        )
        sign = mildest.bend.sign()
        per_model = (
            rates,
            lift_anchors(sample.x * rates, sample.valid) * ARGUMENT_SCALE[CORRELATION],
            logs.interaction.exp().unsqueeze(2),
            torch.cat([whitening, solution.weights.mT * sign.view(-1, 1, 1)], 2),
            variances,
        )
        rate, constant, scale, nugget = (
            part.view(runs, 1, outputs)
            for part in (logs.warp.exp(), solution.coefficients, solution.variance, nugget)
        )
        warp = Warp(mildest.end, mildest.bend / rate)
        by_run = (part.unflatten(0, (runs, outputs)) for part in per_model)
        weighted = (sample.features * variances.unsqueeze(1)).view(runs, -1, variances.shape[1])
        return cls._make(
            [splines, warp, *by_run, weighted, constant * sign, scale, nugget * scale, memory]
        )

    def belief(self, x: Float[Tensor, "runs points variables"]) -> Belief:
        """The variance is without the noise."""
        scaled = (x - 0.5).unsqueeze(1) * self.rates
        features, through_splines = self.splines.with_chain(x)
        correlation, slope, factor = correlate_with_slope(
            CORRELATION, lift_points(scaled) @ self.anchors
        )
        additive = (features @ self.known_features.mT).unflatten(2, (scaled.shape[1], -1))
        projected = (
            correlation.mul_(self.interaction).add_(additive.transpose(1, 2)) @ self.projection
        )
        explained, mean = projected[..., :-1], projected[..., -1]
        prior = self.feature_variances @ features.square().mT + self.interaction.squeeze(3)
        variance = prior.sub_(explained.square().sum(3)).clamp_(min=0).mT * self.scale

        def chain(by_mean: Rows, by_variance: Rows) -> Tensor:
            by_square = by_variance * (2 * self.scale)
            by_projected = projected * by_square.mT.unsqueeze(3)
            by_projected.neg_()[..., -1] = by_mean.mT
            by_known = by_projected @ self.projection.mT
            by_features = (by_square @ self.feature_variances).mul_(features)
            by_features.baddbmm_(by_known.transpose(1, 2).flatten(2), self.known_features)
            by_lifted = by_known.mul_(slope) @ self.anchors.mT
            by_scaled = torch.addcmul(by_lifted[..., :-2], scaled, by_lifted[..., -2:-1], value=2)
            return through_splines(by_features).add_(
                by_scaled.mul_(self.rates * self.interaction).sum(1),
                alpha=-factor / (2 * ARGUMENT_SCALE[CORRELATION]),
            )

        return Belief(
            mean.mT + self.constant, variance, scaled, features.unsqueeze(1), explained, chain
        )

    def covariance(self, belief: Belief, row: Tensor) -> Float[Tensor, "runs points outputs"]:
        """Between every point and each run's point `row`."""
        run = torch.arange(len(row), device=row.device)
        scaled, features, explained = (part[run, :, row].unsqueeze(2) for part in belief[2:5])
        argument = (belief.scaled - scaled).square().sum(3, keepdim=True) * ARGUMENT_SCALE[
            CORRELATION
        ]
        prior = correlate_with_slope(CORRELATION, argument)[0] * self.interaction
        additive = (features.squeeze(2) * self.feature_variances) @ belief.features.squeeze(1).mT
        return ((prior - belief.explained @ explained.mT).squeeze(3) + additive).mT * self.scale
