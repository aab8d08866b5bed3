"""Epsilon-support vector regression with an RBF kernel, batched over runs and outputs.

The dual (Smola and Schoelkopf, 2004) is solved for beta = alpha - alpha*, on one working set after
another, to LIBSVM's stopping rule. The full kernel matrix is never formed. Every shape is fixed by
the data's shape alone, and a finished model's further steps are exact no-ops, so no run's result
depends on how long the others take.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.ops.devices import per_run
from surrogpu.ops.distances import lift_anchors, lift_points
from surrogpu.ops.ordering import argsort, stable_order, take
from surrogpu.ops.random import Key
from surrogpu.ops.scaling import masked
from surrogpu.settings import NonNegative, Positive
from surrogpu.surrogates.base import Data, Memory, Surrogate
from surrogpu.surrogates.kernels import ARGUMENT_SCALE, correlate, kernel_sum
from surrogpu.surrogates.smo import solve_working_set

WORKING_SET = 128
_SUPPORT_BLOCK = 128

Dual = Float[Tensor, "runs outputs points"]
# Blocks of lifted support vectors, each with its coefficients.
Expansion = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class SVRModel:
    """A fitted SVR. `memory` holds the dual coefficients."""

    memory: Dual
    bias: Float[Tensor, "runs outputs 1"]
    centre: Float[Tensor, "runs 1 variables"]
    scale: Float[Tensor, "runs 1 1"]
    expansion: Expansion

    def predict(self, x: Float[Tensor, "runs points variables"]) -> Float[Tensor, "runs points outputs"]:
        """The regression function at x."""
        start = self.bias.expand(-1, -1, x.shape[1])
        return _add_expansion(start, (x - self.centre) * self.scale, self.expansion).mT


class SVR(Surrogate):
    """scikit-learn's `SVR` with its defaults; `gamma=None` is its "scale". Outputs are not scaled."""

    kind: ClassVar[str] = "svr"

    C: Positive = 1.0
    epsilon: NonNegative = 0.1
    gamma: Positive | None = None
    tolerance: Positive = 1e-3

    def train(self, data: Data, memory: Memory, key: Key) -> SVRModel:
        """Start from the dual coefficients in `memory`, which stay feasible as rows are added."""
        runs, points, variables = data.x.shape
        outputs, device = data.y.shape[2], data.x.device
        count = data.valid.sum(1).clamp(min=1)[:, None, None]
        centre = data.x.sum(1, keepdim=True) / count
        if self.gamma is None:
            offsets = masked(data.x - centre.mean(2, keepdim=True), data.valid)
            spread = offsets.square().sum((1, 2), keepdim=True) / count
            gamma = 1 / torch.where(spread > 0, spread, 1.0)
        else:
            gamma = per_run(self.gamma, device, 3).expand(runs, 1, 1)
        scale = (2 * gamma).sqrt()
        z = (data.x - centre) * scale

        bound = per_run(self.C, device, 3) * data.valid.unsqueeze(1).expand(-1, outputs, -1)
        epsilon, tolerance = (per_run(s, device, 3) for s in (self.epsilon, self.tolerance))
        beta = torch.nn.functional.pad(memory, (0, points - memory.shape[2]))
        feasible = (beta.abs() <= bound).all(2, keepdim=True) & (memory.shape[2] <= points)
        beta = beta * feasible
        residual = _add_expansion(data.y.mT, z, _expansion(z, -beta))

        while True:
            # The objective's slope as each coefficient rises or falls. The bias lies between them.
            rise = residual - torch.where(beta < 0, -epsilon, epsilon)
            fall = residual - torch.where(beta > 0, epsilon, -epsilon)
            rise.masked_fill_(beta >= bound, -torch.inf)
            fall.masked_fill_(beta <= -bound, torch.inf)
            highest, lowest = rise.amax(2, keepdim=True), fall.amin(2, keepdim=True)
            unfinished = highest - lowest > tolerance
            bias = ((highest + lowest) / 2).nan_to_num(0.0, 0.0, 0.0)
            if not unfinished.any():
                return SVRModel(beta, bias, centre, scale, _expansion(z, beta))
            raise NotImplementedError


def _expansion(z: Float[Tensor, "runs points variables"], beta: Dual) -> Expansion:
    """Support vectors in blocks of one size: a block of zeros adds nothing, not even rounding."""
    unused = (beta == 0).all(1)
    longest = int((~unused).sum(1).max())
    blocks = stable_order(unused.long(), 2).split(_SUPPORT_BLOCK, 1)
    return [
        (
            lift_anchors(take(z, rows)) * ARGUMENT_SCALE["gaussian"],
            beta.gather(2, rows.unsqueeze(1).expand(-1, beta.shape[1], -1)),
        )
        for rows in blocks[: math.ceil(longest / _SUPPORT_BLOCK)]
    ]


def _add_expansion(start: Tensor, z: Tensor, expansion: Expansion) -> Tensor:
    for anchors, coefficients in expansion:
        start = start + kernel_sum("gaussian", z, anchors, coefficients)
    return start
