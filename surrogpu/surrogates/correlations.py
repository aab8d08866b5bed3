"""Stationary correlations, as functions of the squared scaled distance."""

import math
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.devices import in_blocks
from surrogpu.backend.fusion import fusable

type Correlation = Literal["gaussian", "matern52", "matern32"]

_LOG2_E = math.log2(math.e)
# Correlations stop at 2^-100, so that no denormals appear. exp2 is the CPU's fastest exponential.
_SMALLEST_EXPONENT = -100.0
_LARGEST_SQUARE = _SMALLEST_EXPONENT**2
# What to multiply the squared distance by, so that each formula below starts from its argument.
ARGUMENT_SCALE = {
    "gaussian": -0.5 * _LOG2_E,
    "matern52": 5 * _LOG2_E**2,
    "matern32": 3 * _LOG2_E**2,
}


def correlate(kind: Correlation, argument: Tensor) -> Tensor:
    """Correlation at `ARGUMENT_SCALE[kind]` times the squared distance. Overwrites its argument."""
    if kind == "gaussian":
        return argument.clamp_(_SMALLEST_EXPONENT, 0).exp2_()
    return correlate_with_slope(kind, argument)[0]


def correlate_with_slope(kind: Correlation, argument: Tensor) -> tuple[Tensor, Tensor, float]:
    """The correlation k, and -2 dk / d(squared distance) as a tensor and a factor of it."""
    if kind == "gaussian":
        correlation = correlate(kind, argument)
        return correlation, correlation, 1.0
    # The floor keeps the root's gradient finite at a training point.
    squared = argument.clamp_(1e-30, _LARGEST_SQUARE)
    # On a CPU, rsqrt and a product take half the time of sqrt.
    exponent = torch.addcmul(squared.new_zeros(()), squared.rsqrt(), squared, value=-1)
    decay = exponent.exp2()
    linear = torch.addcmul(decay, decay, exponent, value=-1 / _LOG2_E)
    if kind == "matern32":
        return linear, decay, 3.0
    return torch.addcmul(linear, decay, squared, value=1 / (3 * _LOG2_E**2)), linear, 5 / 3


def kernel_sum(
    kind: Correlation,
    points: Float[Tensor, "models points lifted"],
    anchors: Float[Tensor, "models lifted anchors"],
    weights: Float[Tensor, "models columns anchors"],
) -> Float[Tensor, "models columns points"]:
    """Weighted sums of correlations between lifted points and lifted anchors times `ARGUMENT_SCALE`."""

    def block(points: Tensor, anchors: Tensor, weights: Tensor) -> Tensor:
        return weights @ _fused_correlate(kind, points @ anchors).mT

    entries = points.shape[1] * anchors.shape[2]
    return in_blocks(block, points, anchors, weights, entries=entries)


_fused_correlate = fusable(correlate)
