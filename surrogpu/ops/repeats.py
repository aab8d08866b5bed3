"""Finding designs that have been seen before."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.ops.ordering import dense_rank
from surrogpu.ops.random import scramble

# Designs in the same cell of a grid this fine, in the unit cube, count as one.
RESOLUTION = 1e-6
# The grid on which only rounding tells two designs in one cell apart.
EXACT = 1e-13


def is_repeat(
    x: Float[Tensor, "runs points variables"],
    known: Float[Tensor, "runs known variables"],
    resolution: float = RESOLUTION,
) -> Bool[Tensor, "runs points"]:
    """Whether each point repeats a known design or an earlier point."""
    cells = torch.cat([known, x], 1).div_(resolution).round_().long()
    multipliers = scramble(torch.arange(1, x.shape[2] + 1, device=x.device)) | 1
    design = dense_rank(cells.mul_(multipliers).sum(2))
    place = torch.arange(design.shape[1], device=x.device).expand_as(design)
    first = torch.full_like(design, design.shape[1]).scatter_reduce_(1, design, place, "amin")
    start = known.shape[1]
    return first.gather(1, design[:, start:]) < place[:, start:]
