"""Sorting and gathering along the points axis.

On a CPU the sorts go through NumPy, whose SIMD kernels are 5 to 30 times faster than torch's.
They are not stable, so ties are settled by packing the index into the key.
"""

import numpy as np
import torch
from jaxtyping import Bool, Int64, Real, Shaped
from torch import Tensor

from surrogpu.backend import devices


def argsort(values: Real[Tensor, "*batch points"]) -> Int64[Tensor, "*batch points"]:
    """Indices in ascending order, NaN last. The order among equal values is unspecified."""
    if devices.on_host(values):
        return torch.from_numpy(values.detach().contiguous().numpy().argsort())
    return values.argsort(stable=True)


def stable_order(
    keys: Int64[Tensor, "*batch points"], bound: int
) -> Int64[Tensor, "*batch points"]:
    """Indices in ascending order of keys in [0, bound), the lower index first among equals."""
    points = keys.shape[-1]
    if not devices.on_host(keys) or bound * (room := 1 << points.bit_length()) > 2**63:
        return keys.argsort(stable=True)
    packed = keys.numpy() * room
    packed += np.arange(points)
    packed.sort()
    packed &= room - 1
    return torch.from_numpy(packed)


def dense_rank(values: Real[Tensor, "*batch points"]) -> Int64[Tensor, "*batch points"]:
    """Each value's place among the distinct values, from 0: small integers that compare alike."""
    if devices.on_host(values):
        ascending = values.gather(-1, order := argsort(values))
    else:
        ascending, order = values.sort(stable=True)
    rises = torch.zeros_like(order)
    rises[..., 1:] = ascending[..., 1:] != ascending[..., :-1]
    return torch.empty_like(order).scatter_(-1, order, rises.cumsum_(-1))


def take(values: Shaped[Tensor, "runs points ..."], index: Int64[Tensor, "runs picks"]) -> Tensor:
    """Each run's rows `index[run]` of `values[run]`."""
    runs, points, *rest = values.shape
    if not rest:
        return values.gather(1, index)
    if not values.is_contiguous():
        return values[torch.arange(runs, device=index.device).unsqueeze(1), index]
    rows = index + torch.arange(0, runs * points, points, device=index.device).unsqueeze(1)
    return values.flatten(0, 1).index_select(0, rows.flatten()).view(*index.shape, *rest)


def cycle_through(wanted: Bool[Tensor, "runs points"], count: int) -> Int64[Tensor, "runs count"]:
    """The wanted rows in order, repeated up to `count`: how a ragged set fills a fixed shape."""
    turns = torch.arange(count, device=wanted.device) % wanted.sum(1, keepdim=True).clamp(min=1)
    return stable_order((~wanted).long(), 2).gather(1, turns)


def place_in_group(
    group: Int64[Tensor, "runs points"], groups: int, score: Real[Tensor, "runs points"]
) -> Int64[Tensor, "runs points"]:
    """Each point's place by score, from 0, among the points of its group."""
    points = group.shape[1]
    order = stable_order(group * points + dense_rank(score), groups * points)
    ordered = group.gather(1, order)
    place = torch.arange(points, device=group.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(order).scatter_(1, order, place)


def best_per_group(
    group: Int64[Tensor, "runs points"], groups: int, score: Real[Tensor, "runs points"]
) -> Int64[Tensor, "runs groups"]:
    """The first row with the least score in each group; `points` for an empty group."""
    points = group.shape[1]
    least = score.new_zeros(len(group), groups).scatter_reduce_(
        1, group, score, "amin", include_self=False
    )
    rows = torch.arange(points, device=group.device) + points * (score > least.gather(1, group))
    return group.new_full(least.shape, points).scatter_reduce_(1, group, rows, "amin")
