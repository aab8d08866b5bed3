"""Designs near good ones, made without the models."""

import torch
from torch import Tensor

from surrogpu.algorithms.base import Designs
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork, normal, uniform
from surrogpu.problems.space import Space


def _drawn(parents: Designs, count: int, key: Key) -> Designs:
    return take(parents, (uniform(key, count) * parents.shape[1]).long())


def mutants(space: Space, parents: Designs, count: int, key: Key) -> Designs:
    """Steps and fresh draws in one variable or many, crossings, blends, and random designs."""
    first, second = (_drawn(parents, count, fork(key, role)) for role in ("first", "second"))
    variables = parents.shape[2]
    kind, length, breadth, blend = uniform(key, count, 4).split(1, 2)
    each, anywhere = uniform(fork(key, "each"), 2, count, variables).unbind(1)
    moves = each <= (variables ** (-1.5 * breadth.sqrt())).maximum(each.amin(2, keepdim=True))
    x = first + moves * 0.5 * 0.01**length * torch.special.ndtri(anywhere)
    for above, other in (
        (0.35, torch.where(moves, anywhere, first)),
        (0.6, torch.where(each < 0.5, first, second)),
        (0.75, torch.lerp(first, second, 1.5 * blend - 0.25)),
        (0.95, anywhere),
    ):
        x = torch.where(kind > above, other, x)
    return space.snap(space.mutate(x.clamp(0, 1), key))


def exploratory_mutants(
    space: Space, parents: Designs, count: int, length: Tensor, key: Key
) -> Designs:
    """One variable moved. A search that has settled on a local front only confirms its own models."""
    draws = uniform(fork(key, "axis"), count, parents.shape[2])
    step = length * normal(fork(key, "step"), count, 1) * (draws == draws.amax(2, keepdim=True))
    # Reflected at the bounds, where a clamp would often undo the move.
    x = 1 - (1 - (_drawn(parents, count, key) + step).abs()).abs()
    return space.snap(space.mutate(x.clamp(0, 1), key))
