"""Which evaluations a local model sees."""

import torch
from jaxtyping import Bool, Int64
from torch import Tensor

from surrogpu.algorithms.base import Archive
from surrogpu.ops.distances import squared_distances
from surrogpu.ops.ordering import dense_rank, stable_order, take
from surrogpu.ops.selection import select_survivors

_CENTRES = 21
_LATEST, _NEAREST = 0.1, 0.6


def local_rows(archive: Archive, count: int) -> Int64[Tensor, "runs count"]:
    """The latest, which hold the model's last errors, and those nearest to the best designs.

    The earliest fill the rest: they are spread over the cube, and keep a model sane far from the front.
    """
    best, _ = select_survivors(archive.objectives, archive.violation, min(_CENTRES, count))
    distance = squared_distances(archive.x, take(archive.x, best)).amin(2)
    place = dense_rank(distance.masked_fill_(~archive.valid, torch.inf))
    is_late = _counted_from_the_end(archive.valid) <= _LATEST * count
    is_wanted = (is_late | (place < _NEAREST * count)) & archive.valid
    # Equal distances share a place, so on a grid there may be too many.
    is_wanted &= _counted_from_the_end(is_wanted) <= count
    return stable_order(2 - is_wanted.long() - archive.valid.long(), 3)[:, :count]


def _counted_from_the_end(mask: Bool[Tensor, "runs points"]) -> Int64[Tensor, "runs points"]:
    return mask.flip(1).cumsum(1).flip(1)
