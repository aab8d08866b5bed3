"""A basis for sums of curves in one variable each, finest where the data are densest."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

_MOST_FEATURES = 640

type Points = Float[Tensor, "runs points variables"]
type Features = Float[Tensor, "runs points features"]


class Splines(NamedTuple):
    """For each variable: a line, a parabola, and a rounded |x| / 2 between each two knots."""

    middle: Float[Tensor, "runs 1 variables pieces"]
    width: Float[Tensor, "runs 1 variables pieces"]
    centre: Float[Tensor, "runs 1 features"]

    @classmethod
    def through(cls, x: Points) -> "Splines":
        """The knots are quantiles of the designs mixed with an even grid."""
        runs, points, variables = x.shape
        pieces = max(2, min(8 + points // 3, 120, _MOST_FEATURES // variables))
        grid = torch.linspace(0, 1, points + 2, dtype=x.dtype, device=x.device)
        # The grid gives every place some knots, however the designs crowd.
        mixed = torch.cat([x.clamp(0, 1).mT, grid.expand(runs, variables, -1)], 2).sort(2).values
        places = torch.linspace(0, mixed.shape[2] - 1, pieces + 1, device=x.device).long()
        knots = mixed[..., places].unsqueeze(1)
        width = knots.diff().clamp(min=0.5 / points)
        raw = cls(knots[..., :-1] + knots.diff() / 2, width, x.new_zeros(()))
        return raw._replace(centre=raw(x).mean(1, keepdim=True))

    def __call__(self, x: Points) -> Features:
        """The lines, the parabolas, their sum (a bowl), then each variable's pieces."""
        return self.with_chain(x)[0]

    def with_chain(self, x: Points) -> tuple[Features, Callable[[Features], Points]]:
        """The features, and what turns a gradient by them into one by x."""
        offset, centred = x.unsqueeze(3) - self.middle, x - 0.5
        slope = (offset / self.width).clamp_(-0.5, 0.5)
        pieces = offset.addcmul_(slope, self.width, value=-0.5).mul_(slope)
        parabolas = centred.square()
        parts = [x, parabolas, parabolas.sum(2, keepdim=True), pieces.flatten(2)]

        def chain(by_features: Features) -> Points:
            line, parabola, bowl, piece = by_features.split([part.shape[2] for part in parts], 2)
            by_x = (piece.view_as(slope) * slope).sum(3).add_(line)
            return by_x.addcmul_(parabola + bowl, centred, value=2)

        return torch.cat(parts, 2).sub_(self.centre), chain
