"""Local Kriging models around fuzzy c-means centres, as MOEA/D-EGO uses them."""

import math
from typing import TYPE_CHECKING, NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.backend.devices import in_blocks
from surrogpu.backend.trees import padded
from surrogpu.ops.distances import lift_anchors, lift_points, nearest_anchor, squared_distances
from surrogpu.ops.ordering import place_in_group, take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.settings import Count, Settings
from surrogpu.surrogates.gp.process import GaussianProcess

if TYPE_CHECKING:
    from surrogpu.surrogates.gp.model import GaussianProcessModel

type Points = Float[Tensor, "runs points variables"]
# With the published 2, all centres fall onto the data's mean in ten variables, and no model ever sees
# the designs near the front.
_FUZZINESS = 1.2
_MEMBERSHIP_TOLERANCE = 0.05
_MOST_ITERATIONS = 50
# Hyperparameters wait until the data have grown by this share.
_REFIT_GROWTH = 0.01
# Points that go to one model together.
_TILE = 8


class LocalWarmStart(NamedTuple):
    """The last fit's centres, each one's Kriging memory, and the points when those were refitted."""

    centres: Float[Tensor, "runs centres variables"]
    kriging: Float[Tensor, "runs centres outputs remembered"]
    refitted_at: Int64[Tensor, " runs"]

    @classmethod
    def blank(cls, key: Key, variables: int) -> "LocalWarmStart":
        """Before any fit."""
        return cls(uniform(key, 0, variables), uniform(key, 0, 0, 0), torch.zeros_like(key))


def fuzzy_centres(x: Points, valid: Bool[Tensor, "runs points"], centres: Points) -> Points:
    """Bezdek's fuzzy c-means. A run stops once its memberships have settled."""
    before, going = x.new_zeros(*x.shape[:2], centres.shape[1]), torch.ones_like(valid[:, :1, None])
    for _ in range(_MOST_ITERATIONS):
        closeness = squared_distances(x, centres).clamp_(min=1e-12).pow_(-1 / (_FUZZINESS - 1))
        membership = closeness / closeness.sum(2, keepdim=True) * valid.unsqueeze(2)
        going = going & (
            (membership - before).abs().amax((1, 2), keepdim=True) > _MEMBERSHIP_TOLERANCE
        )
        if not going.any():
            break
        weight, before = membership.pow(_FUZZINESS).mT, membership
        centres = torch.where(
            going, weight @ x / weight.sum(2, keepdim=True).clamp(min=1e-300), centres
        )
    return centres


class LocalModels(NamedTuple):
    """One Kriging model whose batch is every run's centres."""

    model: "GaussianProcessModel"
    memory: LocalWarmStart

    def moments(self, x: Points) -> tuple[Tensor, Tensor]:
        """Mean and variance by the nearest centre's model.

        Points are packed into tiles of one model each, so a model's factor is fetched once per tile.
        """
        runs, centres, variables = self.memory.centres.shape
        nearest = nearest_anchor(lift_points(x), lift_anchors(self.memory.centres))
        place = place_in_group(
            nearest, centres, torch.arange(x.shape[1], device=x.device).expand_as(nearest)
        )
        model = nearest + centres * torch.arange(runs, device=x.device).unsqueeze(1)
        tiles, tile = (model * x.shape[1] + place // _TILE).unique(return_inverse=True)
        packed = x.new_zeros(len(tiles), _TILE, variables)
        packed[tile, place % _TILE] = x

        def block(points: Tensor, models: Tensor) -> Tensor:
            return torch.cat(self.model.moments(points, models), 2)

        _, rows, outputs = self.model.data.y.shape
        both = in_blocks(block, packed, tiles // x.shape[1], entries=outputs * rows**2 // 4)
        mean, variance = both[tile, place % _TILE].chunk(2, 2)
        return mean, variance


class LocalKriging(Settings):
    """Each model sees the `local_points` nearest its centre; each `points_per_centre` more add a centre."""

    model: GaussianProcess
    local_points: Count = 80
    points_per_centre: Count = 20

    def fit(
        self, x: Points, y: Tensor, valid: Tensor, memory: LocalWarmStart, key: Key
    ) -> LocalModels:
        """Centres and hyperparameters go on from the last fit's. A new centre starts at a new design."""
        runs, points, _ = x.shape
        count = 1 + max(0, math.ceil((points - self.local_points) / self.points_per_centre))
        added = count - memory.centres.shape[1]
        starts = x[:, points - added :] + 1e-3 * uniform(fork(key, "centres"), added, x.shape[2])
        centres = fuzzy_centres(x, valid, torch.cat([memory.centres, starts], 1))
        rows = (
            squared_distances(centres, x, valid)
            .topk(min(points, self.local_points), largest=False)
            .indices
        )
        local_x, local_y, local_valid = (
            take(part, rows.flatten(1)).view(runs * count, -1, *part.shape[2:])
            for part in (x, y, valid)
        )
        due = points >= (1 + _REFIT_GROWTH) * int(memory.refitted_at[0])
        # Local sets keep their size, so with any growth asked for only a new centre is refitted.
        kriging = self.model if due else self.model.replace(refit_growth=1)
        model = kriging.fit(
            local_x, local_y, local_valid, padded(memory.kriging, count).flatten(0, 1)
        )
        refitted_at = torch.full_like(key, points) if due else memory.refitted_at
        return LocalModels(
            model, LocalWarmStart(centres, model.memory.unflatten(0, (runs, count)), refitted_at)
        )
