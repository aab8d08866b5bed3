"""The hypervolume that a design is expected to add to a front: exactly by boxes, or along rays.

Predictions are normal in log(1 + (y - end) / bend), and `Logarithm` here has a stretch of 1.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.backend.devices import in_blocks
from surrogpu.ops.ordering import argsort
from surrogpu.ops.random import Key, normal
from surrogpu.surrogates.gp.warps import Logarithm

# Unused places in a front hold the reference point.
type Front = Float[Tensor, "fronts points objectives"]
type Corner = Float[Tensor, "fronts 1 objectives"]
type Moments = Float[Tensor, "fronts candidates objectives"]
# The log of the improvement, and a function for its gradients by the mean and the deviation.
type Improvement = tuple[Float[Tensor, "fronts candidates"], Callable[[], tuple[Moments, Moments]]]

_TINY = 1e-300


class BoxDecomposition(NamedTuple):
    """The region that a front of up to three objectives leaves open, as disjoint boxes.

    Each objective has its warped levels, from the floor to the reference. A box is given by
    the indices of its lower and upper level in each.
    """

    levels: Float[Tensor, "fronts objectives 1 levels"]
    lower: Int64[Tensor, "fronts objectives 1 boxes"]
    upper: Int64[Tensor, "fronts objectives 1 boxes"]

    @classmethod
    def of(
        cls, front: Front, floor: Corner, reference: Corner, warp: Logarithm
    ) -> "BoxDecomposition":
        """Dominated points do no harm."""
        values = torch.cat([front.minimum(reference), reference], 1).mT
        order = argsort(values)
        place = torch.empty_like(order).scatter_(
            2, order, torch.arange(1, order.shape[2] + 1, device=order.device).expand_as(order)
        )
        levels = torch.cat([floor, values.gather(2, order).mT.maximum(floor)], 1)
        split = (_interval, _staircase, _slabs)[front.shape[2] - 1]
        entries = order.shape[2] ** max(1, front.shape[2] - 1)
        lower, upper = in_blocks(
            lambda *parts: torch.stack(split(*parts), 1), place, order, entries=entries
        ).unbind(1)
        return cls(*(part.unsqueeze(2) for part in (warp(levels).mT, lower, upper)))

    def log_improvement(self, mean: Moments, deviation: Moments) -> Improvement:
        """Up to a constant. E[(level - y)+] for a log-normal y is the price of a put option."""
        mean, deviation = mean.mT.unsqueeze(3), deviation.mT.unsqueeze(3).clamp(1e-9, 5)
        # Further out, erfc would give denormals.
        behind = (mean - self.levels).mul_(math.sqrt(0.5) / deviation).clamp_(-21, 21)
        expected = torch.addcmul(mean, deviation, deviation, value=0.5).clamp_(max=50).exp_()
        paid = torch.add(behind, deviation, alpha=math.sqrt(0.5)).erfc_().mul_(expected)
        strike, shape = self.levels.exp(), (*paid.shape[:3], -1)

        def across(values: Tensor) -> Tensor:
            upper = values.gather(3, self.upper.expand(shape))
            return upper.sub_(values.gather(3, self.lower.expand(shape)))

        sides = across(behind.erfc().mul_(strike).sub_(paid)).clamp_(min=1e-100)
        volumes = reduce(torch.mul, sides.unbind(1)).unsqueeze(1)
        improvement = volumes.sum(3)

        def gradients() -> tuple[Moments, Moments]:
            faces, density = volumes / sides, behind.square().neg_().exp_().mul_(strike)
            by_mean, by_density = (
                across(part).mul_(faces).sum(3) / improvement for part in (paid, density)
            )
            by_deviation = by_density * math.sqrt(2 / math.pi) - by_mean * deviation.squeeze(3)
            return -by_mean.mT, by_deviation.mT

        return improvement.squeeze(1).log(), gradients


def _interval(place: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    return torch.zeros_like(place[..., :1]), torch.ones_like(place[..., :1])


def _staircase(place: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """A strip between each two levels of the first objective."""
    size = place.shape[2]
    left = torch.arange(size, device=place.device).expand(len(place), -1)
    top = (
        place[:, 1].gather(1, order[:, 0]).roll(1, 1).masked_fill(left == 0, size).cummin(1).values
    )
    return torch.stack([left, torch.zeros_like(left)], 1), torch.stack([left + 1, top], 1)


def _slabs(place: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """Sweep the third objective. What each point takes off the staircase is open below that point.

    The staircase loses a step or improvements one for each box, so there are at most 2n + 1.
    """
    size = place.shape[2]
    first, second = (place[:, axis].gather(1, order[:, 2]).unsqueeze(2) for axis in (0, 1))
    strip = torch.arange(size, device=place.device)
    top = torch.where(strip >= first, second, size).cummin(1).values
    # The last level is the reference's, and closes all that is left.
    top[:, -1] = 0
    before = torch.cat([torch.full_like(top[:, :1], size), top[:, :-1]], 1)
    step = torch.where(top < before, before * (size + 1) + top, -1)
    edges = step.diff(dim=2, prepend=step[..., :1] * 0 - 1, append=step[..., :1] * 0 - 1) != 0
    starts, stops = ((edge & (step >= 0)).flatten(1) for edge in (edges[..., :-1], edges[..., 1:]))
    start, stop = (_first(marks, 2 * size) for marks in (starts, stops))
    lower = torch.stack([start % size, top.flatten(1).gather(1, start), torch.zeros_like(start)], 1)
    upper = torch.stack([stop % size + 1, before.flatten(1).gather(1, start), start // size + 1], 1)
    used = torch.arange(2 * size, device=place.device) < starts.sum(1, keepdim=True)
    return lower, torch.where(used.unsqueeze(1), upper, lower)


def _first(marks: Bool[Tensor, "fronts cells"], count: int) -> Int64[Tensor, "fronts count"]:
    wanted = torch.arange(1, count + 1, device=marks.device).repeat(len(marks), 1)
    return torch.searchsorted(marks.cumsum(1), wanted).clamp(max=marks.shape[1] - 1)


class Rays(NamedTuple):
    """Hypervolume as the mean power of the distance at which random rays from the reference leave
    the dominated region (Golovin and Zhang, 2020). Its memory does not explode with the objectives."""

    slowness: Float[Tensor, "fronts objectives 1 rays"]
    reach: Float[Tensor, "fronts 1 rays"]
    floor: Corner
    reference: Corner
    warp: Logarithm

    @classmethod
    def of(
        cls, front: Front, floor: Corner, reference: Corner, warp: Logarithm, key: Key, count: int
    ) -> "Rays":
        """Objectives are scaled by the reference's distance from their least values."""
        directions = torch.nn.functional.normalize(normal(key, front.shape[2], count).abs(), dim=1)
        slowness = 1 / (directions * (reference - warp.end).clamp(min=_TINY).mT).unsqueeze(2)
        return cls(slowness, torch.zeros_like(slowness[:, 0]), floor, reference, warp).joined(front)

    def joined(self, points: Front) -> "Rays":
        """With these points on the front too."""
        if not points.shape[1]:
            return self

        def farthest(ahead: Tensor, slowness: Tensor) -> Tensor:
            return _reach(ahead, slowness).amax(1, keepdim=True)

        reach = in_blocks(
            farthest,
            self.reference - points,
            self.slowness,
            entries=points.shape[1] * self.reach.shape[2],
        )
        return self._replace(reach=reach.maximum(self.reach))

    def log_improvement(self, mean: Moments, deviation: Moments) -> Improvement:
        """Of a mildly optimistic prediction. A point that adds nothing still has a slope."""
        f, power = self.warp.inverse(mean - deviation / 2), mean.shape[2] - 1
        ahead = self.reference - f.maximum(self.floor)
        reach = _reach(ahead, self.slowness)
        lead = reach - self.reach
        root = (lead.square() + 1e-6).sqrt()
        radius = self.reach + lead.relu() / 2 + 1e-3
        improvements = (
            torch.where(lead > 0, lead + root, 1e-6 / (root + lead.abs())) * radius**power
        )
        improvement = improvements.sum(2, keepdim=True).clamp(min=_TINY)

        def gradients() -> tuple[Moments, Moments]:
            by_reach = improvements / improvement * (1 / root + (lead > 0) * (power / 2) / radius)
            by_ahead = [
                (distance * factor).eq_(reach).mul_(factor).mul_(by_reach).sum(2)
                for distance, factor in zip(ahead.split(1, 2), self.slowness.unbind(1), strict=True)
            ]
            by_mean = (
                torch.stack(by_ahead, 2) * (self.warp.end - self.warp.bend - f) * (f > self.floor)
            )
            return by_mean, by_mean / -2

        return improvement.squeeze(2).log(), gradients


def _reach(ahead: Front, slowness: Tensor) -> Float[Tensor, "fronts points rays"]:
    terms = zip(ahead.split(1, 2), slowness.unbind(1), strict=True)
    return reduce(torch.minimum, (distance * factor for distance, factor in terms))
