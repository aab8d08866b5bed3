"""A fitted blend. Its predictions are normal in the warped outputs, and can be differentiated."""

from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.linalg import solve_triangular

from surrogpu.ops.distances import lift_anchors, lift_points
from surrogpu.surrogates.base import Memory
from surrogpu.surrogates.blend.evidence import CORRELATION, Logs, Sample, condition
from surrogpu.surrogates.blend.splines import Splines
from surrogpu.surrogates.blend.warp import Warp
from surrogpu.surrogates.kernels import ARGUMENT_SCALE, correlate_with_slope


class _Correlate(torch.autograd.Function):
    """The slope comes with the correlation, which spares autograd a dozen passes."""

    @staticmethod
    def forward(context: Any, argument: Tensor) -> Tensor:
        correlation, context.slope, factor = correlate_with_slope(CORRELATION, argument.clone())
        context.factor = -factor / (2 * ARGUMENT_SCALE[CORRELATION])
        return correlation

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        scaled: Tensor = gradients[0] * context.slope
        return scaled.mul_(context.factor)


class Belief(NamedTuple):
    """Predictions at some points, with the parts from which their covariance follows."""

    mean: Float[Tensor, "runs points outputs"]
    variance: Float[Tensor, "runs points outputs"]
    scaled: Float[Tensor, "runs outputs points variables"]
    features: Float[Tensor, "runs 1 points features"]
    explained: Float[Tensor, "runs outputs points known"]


class BlendModel(NamedTuple):
    """Pending designs lower the variance as if they had been measured, and leave the mean alone."""

    splines: Splines
    warp: Warp
    rates: Float[Tensor, "runs outputs 1 variables"]
    anchors: Float[Tensor, "runs outputs lifted known"]
    interaction: Float[Tensor, "runs outputs 1 1"]
    feature_variances: Float[Tensor, "runs outputs 1 features"]
    known_features: Float[Tensor, "runs outputs features known"]
    # The inverse Cholesky factor, with the mean's weights as a last column.
    projection: Float[Tensor, "runs outputs known known+1"]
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
    ) -> "BlendModel":
        """Conditioned at the hyperparameters in `memory`."""
        runs, outputs, _ = memory.shape
        logs = Logs.of(memory[..., :-1].flatten(0, 1))
        _, solution, factors, *_ = condition(logs, sample)
        if pending.any():
            x, features, known = (
                part.repeat_interleave(outputs, 0) for part in (x - 0.5, splines(x), pending)
            )
            known = known | sample.valid
            sample = sample._replace(x=x, features=features * known.unsqueeze(2), valid=known)
            factors = condition(logs, sample).factors
        identity = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
        whitening = solve_triangular(factors.cholesky, identity, upper=False).mT
        rates, variances = (
            (-logs.lengthscale).exp().unsqueeze(1),
            logs.feature_variances(sample.log_width).unsqueeze(1),
        )
        sign = mildest.bend.sign()
        per_model = (
            rates,
            lift_anchors(sample.x * rates, sample.valid) * ARGUMENT_SCALE[CORRELATION],
            logs.interaction.exp().unsqueeze(2),
            variances,
            (sample.features * variances).mT,
            torch.cat([whitening, solution.weights.mT * sign.view(-1, 1, 1)], 2),
        )
        rate, constant, scale, nugget = (
            part.view(runs, 1, outputs)
            for part in (logs.warp.exp(), solution.coefficients, solution.variance, solution.nugget)
        )
        warp = Warp(mildest.end, mildest.bend / rate)
        by_run = (part.unflatten(0, (runs, outputs)) for part in per_model)
        return cls._make([splines, warp, *by_run, constant * sign, scale, nugget * scale, memory])

    def belief(self, x: Float[Tensor, "runs points variables"]) -> Belief:
        """The variance is without the noise."""
        scaled, features = (x - 0.5).unsqueeze(1) * self.rates, self.splines(x).unsqueeze(1)
        correlation = _Correlate.apply(lift_points(scaled) @ self.anchors)
        projected = (
            torch.addcmul(features @ self.known_features, correlation, self.interaction)
            @ self.projection
        )
        explained, mean = projected[..., :-1], projected[..., -1]
        prior = self.feature_variances.squeeze(2) @ features.squeeze(
            1
        ).square().mT + self.interaction.squeeze(3)
        variance = (prior - explained.square().sum(3)).clamp(min=0).mT * self.scale
        return Belief(mean.mT + self.constant, variance, scaled, features, explained)

    def covariance(self, belief: Belief, row: Tensor) -> Float[Tensor, "runs points outputs"]:
        """Between every point and each run's point `row`."""
        run = torch.arange(len(row), device=row.device)
        scaled, features, explained = (part[run, :, row].unsqueeze(2) for part in belief[2:])
        argument = (belief.scaled - scaled).square().sum(3, keepdim=True) * ARGUMENT_SCALE[
            CORRELATION
        ]
        prior = correlate_with_slope(CORRELATION, argument)[0] * self.interaction
        additive = (features * self.feature_variances).squeeze(2) @ belief.features.squeeze(1).mT
        return ((prior - belief.explained @ explained.mT).squeeze(3) + additive).mT * self.scale
