"""Exact constrained non-dominated sorting (Deb et al., 2002).

Objectives are first replaced by their integer levels, so ties are exact in narrow arithmetic. A
CPU then peels fronts and stops early. A GPU counts the longest chain of dominators in a fixed
number of matrix products, which needs no host round trip and can replay in a graph.
"""

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.ops import devices
from surrogpu.ops.ordering import levels, stable_order

# Beyond this many points a matrix of all pairs costs more than moocore's sweep on the host.
LARGEST_MATRIX = 1024


def total_violation(g: Float[Tensor, "*batch constraints"]) -> Float[Tensor, "*batch"]:
    """Sum of the amounts by which constraints exceed 0."""
    return g.clamp(min=0).sum(-1)


def front_rank(
    f: Float[Tensor, "runs points objectives"],
    valid: Bool[Tensor, "runs points"] | None = None,
    violation: Float[Tensor, "runs points"] | None = None,
) -> Int64[Tensor, "runs points"]:
    """Index of each point's non-dominated front, from 0.

    Infeasible points follow the feasible ones, a front for each distinct violation. Invalid
    points, and those with a NaN, share the last front.
    """
    if (
        not isinstance(f, Tensor)
        or f.ndim != 3
        or any(given is not None and given.shape != f.shape[:2] for given in (valid, violation))
    ):
        raise UsageError(
            "f must be a tensor (runs, points, objectives); valid and violation are (runs, points)"
        )
    violation = f.new_zeros(f.shape[:2], dtype=torch.float64) if violation is None else violation
    unusable = f.isnan().any(-1) | violation.isnan()
    unusable = unusable if valid is None else unusable | ~valid
    violation = violation.clamp(min=0).masked_fill(unusable, torch.inf)
    return rank_levels(levels(f.mT), violation, f.shape[1])


def rank_levels(
    level: Int64[Tensor, "runs objectives points"],
    violation: Float[Tensor, "runs points"],
    needed: int,
) -> Int64[Tensor, "runs points"]:
    """`front_rank` on levels. Fronts after the best `needed` points may be merged into one."""
    infeasible = violation > 0
    rank = _rank_feasible(level, infeasible, needed)
    if devices.on_host(level) and not infeasible.any():
        return rank
    feasible_fronts = rank.masked_fill(infeasible, -1).amax(1, keepdim=True).clamp_(min=0)
    return torch.where(infeasible, feasible_fronts + levels(violation), rank)


def _rank_feasible(
    level: Int64[Tensor, "runs objectives points"],
    excluded: Bool[Tensor, "runs points"],
    needed: int,
) -> Int64[Tensor, "runs points"]:
    _, objectives, points = level.shape
    on_host = devices.on_host(level)
    if objectives == 1:
        return levels(level[:, 0].masked_fill(excluded, points))
    if on_host and objectives == 2 and (points <= LARGEST_MATRIX or needed == 1):
        return _peel_staircases(level, excluded, needed)
    if points > LARGEST_MATRIX:
        return _sweep_on_host(level, excluded)

    def rank_block(level: Tensor, excluded: Tensor) -> Tensor:
        dominates = _dominance_matrix(level)
        if on_host:
            return _peel_matrix(dominates.float(), excluded, needed)
        return _longest_chains(dominates.bfloat16(), excluded)

    return devices.in_blocks(rank_block, level, excluded, entries=points**2 // 2)


def _peel_staircases(
    level: Int64[Tensor, "runs 2 points"], excluded: Bool[Tensor, "runs points"], needed: int
) -> Int64[Tensor, "runs points"]:
    """In (f1, f2) order, a front is the points that hold the running minimum of (f2, f1)."""
    points = level.shape[2]
    first, second = level.unbind(1)
    gone = points**2
    order = stable_order(torch.add(second, first, alpha=points), gone)
    height = torch.add(first, second, alpha=points).add_(excluded, alpha=gone).gather(1, order)
    rank = torch.zeros_like(order)
    missing = (points - excluded.sum(1)).clamp_(max=needed)
    while missing.max() > 0:
        front = height.cummin(1).values.clamp_(max=gone - 1).eq_(height)
        height.add_(front, alpha=gone)
        missing -= front.sum(1)
        rank += height.clone().lt_(gone)
    return torch.empty_like(rank).scatter_(1, order, rank)


def _dominance_matrix(
    level: Int64[Tensor, "runs objectives points"],
) -> Tensor:
    """Entry (i, j) is 1 if point i dominates point j, otherwise 0."""
    _, objectives, points = level.shape
    level = level.to(torch.int16 if objectives * points < 2**15 else torch.int32)
    total = level.sum(1, dtype=level.dtype)
    # No worse anywhere and smaller in sum is dominance. Integer arithmetic vectorises; masks do not.
    margin = (total - 1).unsqueeze(1) - total.unsqueeze(2)
    for objective in level.unbind(1):
        margin.clamp_(max=objective.unsqueeze(1) - objective.unsqueeze(2))
    return margin.ge_(0)


def _peel_matrix(
    dominates: Float[Tensor, "runs points points"],
    excluded: Bool[Tensor, "runs points"],
    needed: int,
) -> Int64[Tensor, "runs points"]:
    alive = (~excluded).float().unsqueeze(1)
    spare = (alive.sum(2) - needed).clamp_(min=0)
    rank = torch.zeros_like(alive)
    while (alive.sum(2) > spare).any():
        alive = alive * (alive @ dominates).clamp_(max=1)
        rank += alive
    return rank.squeeze(1).long()


def _longest_chains(
    dominates: Float[Tensor, "runs points points"], excluded: Bool[Tensor, "runs points"]
) -> Int64[Tensor, "runs points"]:
    """Row k of `reached` marks the points of rank k or more; each squaring doubles the rows.

    Only zero against non-zero matters, so the rounding of a narrow float changes nothing.
    """
    points = dominates.shape[1]
    included = (~excluded).to(dominates.dtype)
    leap = dominates * included.unsqueeze(1)
    reached = included.unsqueeze(1)
    while True:
        missing = points - reached.shape[1]
        reached = torch.cat([reached, (reached[:, :missing] @ leap).clamp_(max=1)], 1)
        if reached.shape[1] == points:
            return reached[:, 1:].sum(1, dtype=torch.int64)
        leap = (leap @ leap).clamp_(max=1)


def _sweep_on_host(
    level: Int64[Tensor, "runs objectives points"], excluded: Bool[Tensor, "runs points"]
) -> Int64[Tensor, "runs points"]:
    import moocore

    behind_all = level.masked_fill(excluded.unsqueeze(1), level.shape[2]).mT.cpu()
    ranks = [torch.from_numpy(moocore.pareto_rank(run.numpy())) for run in behind_all.double()]
    return torch.stack(ranks).to(level)
