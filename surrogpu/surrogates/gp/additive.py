"""A kernel for sums of curves in one variable each, with a Matérn correlation for their interactions."""

__lazy_modules__ = ["surrogpu.surrogates.gp.modules"]

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.ops.distances import lift_points
from surrogpu.ops.scaling import masked
from surrogpu.settings import Count, Positive
from surrogpu.surrogates.correlations import ARGUMENT_SCALE, Correlation, correlate_with_slope
from surrogpu.surrogates.gp.kernels import (
    Cross,
    Gram,
    Kernel,
    Mask,
    Parameters,
    Points,
    Scaled,
    Square,
    correlation_at,
    correlations,
)
from surrogpu.surrogates.gp.modules import FunctionKernel, scaled_module, stationary_module
from surrogpu.surrogates.gp.priors import Prior

_MATERN: Correlation = "matern52"

type Features = Float[Tensor, "runs points features"]


class Splines(NamedTuple):
    """For each variable: a line, a parabola, and a rounded |x| / 2 between each two knots."""

    middle: Float[Tensor, "runs 1 variables pieces"]
    width: Float[Tensor, "runs 1 variables pieces"]
    centre: Float[Tensor, "runs 1 features"]

    @classmethod
    def through(cls, x: Points, known: Mask, pieces: int) -> "Splines":
        """The knots are quantiles of the designs mixed with an even grid."""
        runs, points, variables = x.shape
        grid = torch.linspace(0, 1, points + 2, dtype=x.dtype, device=x.device)
        x = torch.where(known.unsqueeze(2), x, grid[1:-1, None])
        # The grid gives every place some knots, however the designs crowd.
        mixed = torch.cat([x.clamp(0, 1).mT, grid.expand(runs, variables, -1)], 2).sort(2).values
        places = torch.linspace(0, mixed.shape[2] - 1, pieces + 1, device=x.device).long()
        knots = mixed[..., places].unsqueeze(1)
        width = knots.diff().clamp(min=0.5 / points)
        raw = cls(knots[..., :-1] + knots.diff() / 2, width, x.new_zeros(()))
        return raw._replace(centre=raw(x)[0].mean(1, keepdim=True))

    def __call__(self, x: Points) -> tuple[Features, Callable[[Features], Points]]:
        """The lines, the parabolas, their sum, then each variable's pieces; and the backward pass."""
        offset, centred = x.unsqueeze(-1) - self.middle, x - 0.5
        slope = (offset / self.width).clamp_(-0.5, 0.5)
        pieces = offset.addcmul_(slope, self.width, value=-0.5).mul_(slope)
        parabolas = centred.square()
        parts = [x, parabolas, parabolas.sum(-1, keepdim=True), pieces.flatten(-2)]

        def backward(by_features: Features) -> Points:
            line, parabola, bowl, piece = by_features.split([part.shape[2] for part in parts], 2)
            by_x = (piece.view_as(slope) * slope).sum(3).add_(line)
            return by_x.addcmul_(parabola + bowl, centred, value=2)

        return torch.cat(parts, -1).sub_(self.centre), backward


class _LogParameters(NamedTuple):
    lengthscale: Float[Tensor, "*models variables"]
    curve: Float[Tensor, "*models variables"]
    line: Float[Tensor, "*models 1"]
    parabola: Float[Tensor, "*models 1"]
    # Not a logarithm: a piece's variance goes with this power of its width. 1 is a cubic spline.
    smoothness: Float[Tensor, "*models 1"]
    interaction: Float[Tensor, "*models 1"]

    @classmethod
    def of(cls, flat: Parameters) -> "_LogParameters":
        return cls(*flat.split([(flat.shape[-1] - 4) // 2] * 2 + [1] * 4, -1))

    def feature_variances(self, log_width: Tensor) -> Float[Tensor, "*models features"]:
        pieces = self.curve.unsqueeze(-1) + self.smoothness.unsqueeze(-1) * log_width
        line, parabola = (part.expand_as(self.curve) for part in (self.line, self.parabola))
        logs = torch.cat([line, parabola, self.parabola, pieces.flatten(-2)], -1)
        return logs.exp() / self.curve.shape[-1]


class _State(NamedTuple):
    splines: Splines
    matern: Scaled
    interaction: Float[Tensor, "runs groups 1 1"]
    feature_variances: Float[Tensor, "runs groups features"]
    # The training points' features, times their variances.
    known_features: Float[Tensor, "runs groups*known features"]


class AdditivePlusMatern(Kernel):
    """Splines in each variable of the unit cube, finest where the designs are densest, plus a Matérn-5/2.

    The variances are relative, and each has a log-normal prior around its typical value.

    Args:
        typical_lengthscale: Of the Matérn part, in one variable. It grows with the root of their number.
        lengthscale_spread: The deviation of its logarithm.
        typical_curve: The variance of a variable's spline.
        typical_polynomial: The variance of the lines, and of the parabolas.
        typical_interaction: The variance of the Matérn part.
        variance_spread: The deviation of those variances' logarithms. A spline's is a quarter more.
        noisy_lengthscale: For a noisy problem, where fine detail would pass noise off as a shape.
        noisy_curve: Likewise.
        most_features: The splines' pieces over all variables.
    """

    kind: ClassVar[str] = "additive"
    has_backward: ClassVar[bool] = True

    typical_lengthscale: Positive = 0.5
    lengthscale_spread: Positive = 2.0
    typical_curve: Positive = 0.37
    typical_polynomial: Positive = 2.7
    typical_interaction: Positive = 1.0
    variance_spread: Positive = 4.0
    noisy_lengthscale: Positive = 1.35
    noisy_curve: Positive = 0.018
    most_features: Count = 640

    def priors(self, variables: int, noisy: bool) -> list[Prior]:
        """In the order of `_LogParameters`. The bounds lie 20 or so below a centre, and 12 above."""
        length = np.log(self.noisy_lengthscale if noisy else self.typical_lengthscale)

        def variance(typical: Any, spread: float = 1, below: float = 21, count: int = 1) -> Prior:
            centre, deviation = np.log(typical), spread * np.array(self.variance_spread)
            return Prior(centre - below, centre, centre + 12, deviation, count=count)

        return [
            Prior(
                -4.5, length + math.log(variables) / 2, 7, self.lengthscale_spread, count=variables
            ),
            variance(self.noisy_curve if noisy else self.typical_curve, 1.25, 19, variables),
            variance(self.typical_polynomial, count=2),
            Prior(0, 0.5, 2, 0.7),
            variance(self.typical_interaction, below=16),
        ]

    def basis(self, x: Points, valid: Mask, known: Mask) -> Splines:
        """More designs carry more knots."""
        _, points, variables = x.shape
        pieces = max(2, min(8 + points // 3, 120, self.most_features // variables))
        return Splines.through(x, known, pieces)

    def inputs(self, basis: Splines, x: Points, valid: Mask) -> tuple[Tensor, ...]:
        """The centred points, their features, and the log of each piece's width over an even one's."""
        log_width = (basis.width.squeeze(1) * basis.width.shape[3]).log()
        return masked(x - 0.5, valid), masked(basis(x)[0], valid), log_width

    def gram(self, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask) -> Gram:
        """With its gradient in closed form."""
        (x, features, log_width), logs = inputs, _LogParameters.of(parameters)
        matern, to_lengthscales = correlations(
            _MATERN, x / logs.lengthscale.exp().unsqueeze(1), valid
        )
        variances, interaction = logs.feature_variances(log_width), logs.interaction.exp()
        matrix = (matern * interaction.unsqueeze(2)).baddbmm_(
            features * variances.unsqueeze(1), features.mT
        )
        matrix.diagonal(0, 1, 2).masked_fill_(~valid, 1)

        def backward(pull: Square) -> Parameters:
            by_features = ((pull @ features) * features).sum(1).mul_(variances / 2)
            line, parabola, pieces = by_features.tensor_split([x.shape[2], 2 * x.shape[2] + 1], 1)
            pieces = pieces.view_as(log_width)
            sums = [line.sum(1), parabola.sum(1), (pieces * log_width).sum((1, 2))]
            sums.append(matern.mul_(pull).sum((1, 2)) * interaction.squeeze(1) / 2)
            return torch.cat(
                [to_lengthscales(pull) * interaction, pieces.sum(2), torch.stack(sums, 1)], 1
            )

        return Gram(matrix, backward)

    def state(
        self, basis: Splines, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask
    ) -> _State:
        """See `Kernel`."""
        x, features, log_width = (part.unsqueeze(1) for part in inputs)
        logs = _LogParameters.of(parameters)
        lengthscale, variances = (
            logs.lengthscale.exp().unsqueeze(2),
            logs.feature_variances(log_width),
        )
        centre = x.new_full((len(x), 1, 1, 1), 0.5)
        matern = Scaled.of(_MATERN, centre, lengthscale, x / lengthscale, valid)
        known = (features * variances.unsqueeze(2)).flatten(1, 2)
        return _State(basis, matern, logs.interaction.exp().unsqueeze(2), variances, known)

    def cross(self, state: _State, x: Points) -> Cross:
        """With its gradient in closed form."""
        splines, matern, interaction, variances, known = state
        scaled, (features, through_splines) = matern(x), splines(x)
        values, slope, factor = correlate_with_slope(_MATERN, lift_points(scaled) @ matern.anchors)
        additive = (features @ known.mT).unflatten(2, (scaled.shape[1], -1)).transpose(1, 2)

        def backward(by_values: Tensor, by_variance: Tensor) -> Points:
            by_features = (by_variance.mT @ variances).mul_(features)
            by_features.baddbmm_(by_values.transpose(1, 2).flatten(2), known, beta=2)
            by_lifted = by_values.mul_(slope) @ matern.anchors.mT
            by_scaled = torch.addcmul(by_lifted[..., :-2], scaled, by_lifted[..., -2:-1], value=2)
            by_x = by_scaled.mul_(interaction / matern.lengthscale).sum(1)
            return through_splines(by_features).add_(
                by_x, alpha=-factor / (2 * ARGUMENT_SCALE[_MATERN])
            )

        variance = variances @ features.square().mT + interaction.squeeze(3)
        encoded = scaled, features.unsqueeze(1)
        return Cross(values.mul_(interaction).add_(additive), variance, encoded, backward)

    def between(self, state: _State, points: tuple[Tensor, ...], one: tuple[Tensor, ...]) -> Tensor:
        """See `Kernel`."""
        additive = (one[1].squeeze(2) * state.feature_variances) @ points[1].squeeze(1).mT
        return correlation_at(_MATERN, points[0] - one[0]) * state.interaction.squeeze(3) + additive

    def module(self, state: _State) -> Any:
        """GPyTorch's scaled Matérn kernel, plus one that is linear in the features."""
        splines = Splines(*(part.unsqueeze(1) for part in state.splines))

        def additive(first: Tensor, second: Tensor) -> Tensor:
            return (splines(first)[0] * state.feature_variances.unsqueeze(2)) @ splines(second)[
                0
            ].mT

        matern = stationary_module(_MATERN, state.matern.lengthscale)
        return scaled_module(matern, state.interaction[..., 0, 0]) + FunctionKernel(
            additive, matern.batch_shape
        )
