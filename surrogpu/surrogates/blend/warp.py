"""A family of output warps, from the identity to a logarithm."""

from typing import NamedTuple

import torch
from jaxtyping import Bool
from torch import Tensor

from surrogpu.ops.scaling import Columns, Rows, low_and_span, quantile


class Warp(NamedTuple):
    """z = log(1 + (y - end) / bend), with its sign kept rising.

    A small positive `bend` compresses the upper tail, and a small negative one the lower.
    """

    end: Columns
    bend: Columns

    @classmethod
    def mildest(cls, y: Rows, valid: Bool[Tensor, "runs points"], objectives: int) -> "Warp":
        """Bent by the range, from the end away from the longer tail. Objectives keep their best values."""
        low, span = low_and_span(y, valid)
        lower_tail = quantile(y, valid, 0.5) > low + span / 2
        lower_tail[..., :objectives] = False
        return cls(torch.where(lower_tail, low + span, low), torch.where(lower_tail, -span, span))

    def share(self, y: Rows) -> Rows:
        """How many bends from the end."""
        return (y - self.end) / self.bend

    def __call__(self, y: Rows) -> Rows:
        """Values beyond the warp's reach land far out."""
        return self.share(y).clamp(min=-1 + 1e-15).log1p() * self.bend.sign()

    def inverse(self, z: Rows) -> Rows:
        """Back in the outputs' units."""
        return self.end + self.bend * (z * self.bend.sign()).clamp(max=100).expm1()
