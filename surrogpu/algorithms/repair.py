"""The last check of every algorithm's proposals: only new, allowed designs are paid for."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs, Task
from surrogpu.algorithms.regions import AwayFromFailures
from surrogpu.ops.distances import squared_distances
from surrogpu.ops.ordering import stable_order, take
from surrogpu.ops.random import Key, fork, normal, uniform
from surrogpu.ops.repeats import EXACT

_POOL = 256
_BREEDERS = 16
# Pools without a find after which there is taken to be nothing left.
_PATIENCE = 100


def retreat_from_failures(x: Designs, archive: Archive) -> Designs:
    """Pull a design that is too near a failure halfway to the nearest success, up to four times."""
    if (region := AwayFromFailures.of(archive)) is None:
        return x
    nearest = take(archive.x, squared_distances(x, archive.x, archive.valid).argmin(2)).clamp(0, 1)
    for _ in range(4):
        too_near = (region.outside(x) > 0) & archive.valid.any(1, keepdim=True)
        x = torch.where(too_near.unsqueeze(2), (x + nearest) / 2, x)
    return x


def repair(task: Task, x: Designs, known: Designs, key: Key, spread: bool) -> Designs:
    """Each design snapped, with a substitute for any that is a repeat or breaks a cheap constraint.

    A substitute is the nearest that a small search finds or, with `spread`, the farthest from all
    others. Fewer designs come back if a run has none left to find.
    """
    space = task.space
    x = space.snap(x)
    unwanted = (space.excess(x) > 0) | task.repeats(x, known, EXACT)
    breeders, idle = x, torch.zeros_like(key)
    for attempt in range(x.shape[1] * _PATIENCE):
        searching = unwanted & (idle < _PATIENCE).unsqueeze(1)
        if not searching.any():
            break
        taken = torch.cat([known, x], 1)
        pool = _pool(task, (x, breeders, taken), fork(key, attempt), spread)
        excess = space.excess(pool)
        usable = (excess == 0) & ~task.repeats(pool, taken, EXACT)
        x, filled = _substitute(x, searching, pool, usable, spread)
        unwanted, idle = unwanted & ~filled, (idle + 1) * ~filled.any(1)
        breeders = take(pool, excess.argsort(dim=1, stable=True)[:, :_BREEDERS])
    return take(x, stable_order(unwanted.long(), 2)[:, : int((~unwanted).sum(1).min())])


def _pool(task: Task, sources: tuple[Designs, ...], key: Key, spread: bool) -> Designs:
    """Random designs, then steps of all lengths from each source's."""
    size, variables = _POOL // 2, task.variables
    parents = torch.cat(
        [
            take(source, (uniform(fork(key, index), size) * source.shape[1]).long())
            for index, source in enumerate(sources)
        ],
        1,
    )
    length = 0.5 * (0.01 if spread else 0.001) ** uniform(fork(key, "length"), parents.shape[1], 1)
    moved = (parents + length * normal(fork(key, "step"), *parents.shape[1:])).clamp(0, 1)
    anywhere = uniform(fork(key, "anywhere"), _POOL, variables)
    return task.space.snap(torch.cat([anywhere, task.space.mutate(moved, key)], 1))


def _substitute(
    x: Designs,
    unwanted: Bool[Tensor, "runs picks"],
    pool: Designs,
    usable: Bool[Tensor, "runs pool"],
    spread: bool,
) -> tuple[Designs, Bool[Tensor, "runs picks"]]:
    """Only the best tenth of a pool is used, so that a pool with few finds does not fill the batch."""
    x, filled = x.clone(), torch.zeros_like(unwanted)
    quota = (usable.sum(1) + 9) // 10
    room: Float[Tensor, "runs pool"] = squared_distances(pool, x, ~unwanted).amin(2)
    for column in unwanted.any(0).nonzero().flatten().tolist():
        fills = unwanted[:, column] & (filled.sum(1) < quota)
        if not fills.any():
            continue
        score = -room if spread else (pool - x[:, column, None]).square().sum(2)
        best = score.masked_fill(~usable, torch.inf).argmin(1, keepdim=True)
        chosen = take(pool, best)
        x[:, column] = torch.where(fills.unsqueeze(1), chosen[:, 0], x[:, column])
        filled[:, column] = fills
        usable = usable.scatter(1, best, usable.gather(1, best) & ~fills.unsqueeze(1))
        room = torch.where(fills.unsqueeze(1), room.minimum((pool - chosen).square().sum(2)), room)
    return x, filled
