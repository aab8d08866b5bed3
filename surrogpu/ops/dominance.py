"""Exact constrained non-dominated sorting (Deb et al., 2002).

Objectives are first replaced by their dense ranks, so ties are exact in narrow arithmetic. On a
CPU moocore sorts each run, unless a large batch needs only its first fronts in two objectives. A GPU
counts the longest chain of dominators in a fixed number of matrix products, which needs no host
round trip and can replay in a graph.
"""

__lazy_modules__ = ["moocore"]

from functools import partial

import moocore
import numpy as np
import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.backend import devices
from surrogpu.backend.fusion import fusable_on_a_card
from surrogpu.errors import UsageError
from surrogpu.ops.ordering import dense_rank, stable_order

# Beyond this many points a matrix of all pairs costs more than moocore's sweep on the host.
LARGEST_MATRIX = 1024
# Points over all runs from which peeling a few fronts off all at once beats a call for each run.
_WORTH_PEELING = 4000


def total_violation(g: Float[Tensor, "*batch constraints"]) -> Float[Tensor, "*batch"]:
    """Sum of the amounts by which constraints exceed 0.

    Args:
        g: Constraint values, along the last axis.

    Returns:
        The sums, without that axis.
    """
    return g.clamp(min=0).sum(-1)


def front_rank(
    f: Float[Tensor, "runs points objectives"],
    valid: Bool[Tensor, "runs points"] | None = None,
    violation: Float[Tensor, "runs points"] | None = None,
) -> Int64[Tensor, "runs points"]:
    """Index of each point's non-dominated front, from 0.

    Infeasible points follow the feasible ones, a front for each distinct violation. Invalid
    points, and those with a NaN, share the last front.

    Args:
        f: Objectives, minimised: runs x points x objectives.
        valid: Which points count. By default all.
        violation: Each point's total violation of the constraints.

    Returns:
        A rank for each run and point.
    """
    if (
        not isinstance(f, Tensor)
        or f.ndim != 3
        or any(given is not None and given.shape != f.shape[:2] for given in (valid, violation))
    ):
        raise UsageError(
            "f must be a tensor (runs, points, objectives); valid and violation are (runs, points)"
        )
    if valid is None and violation is None and devices.on_host(f):
        values = f.detach().double().numpy()
        if np.isfinite(values).all():
            return _by_moocore(values)
    violation = f.new_zeros(f.shape[:2], dtype=torch.float64) if violation is None else violation
    unusable = f.isnan().any(-1) | violation.isnan()
    unusable = unusable if valid is None else unusable | ~valid
    violation = violation.clamp(min=0).masked_fill(unusable, torch.inf)
    return front_rank_of_dense(dense_rank(f.mT), violation, f.shape[1])


def is_non_dominated(
    f: Float[Tensor, "runs points objectives"],
    violation: Float[Tensor, "runs points"],
    steepest: Float[Tensor, "#runs 1 1"] | float | None = None,
) -> Bool[Tensor, "runs points"]:
    """Which points are on the first front.

    With `steepest`, a gain in one scaled objective counts for nothing if it costs that many times
    more in another (alpha-dominance: Ikeda, Kita and Kobayashi, 2001).
    """
    f = f if steepest is None else f + f.sum(2, keepdim=True) / steepest
    return front_rank_of_dense(dense_rank(f.mT), violation, needed=1) == 0


def front_rank_of_dense(
    dense: Int64[Tensor, "runs objectives points"],
    violation: Float[Tensor, "runs points"],
    needed: int,
) -> Int64[Tensor, "runs points"]:
    """`front_rank` on dense ranks. Fronts after the best `needed` points may be merged into one."""
    infeasible = violation > 0
    rank = _rank_feasible(dense, infeasible, needed)
    if devices.on_host(dense) and not infeasible.any():
        return rank
    return _with_infeasible(rank, violation)


@fusable_on_a_card
def _with_infeasible(
    rank: Int64[Tensor, "runs points"], violation: Float[Tensor, "runs points"]
) -> Int64[Tensor, "runs points"]:
    infeasible = violation > 0
    feasible_fronts = rank.masked_fill(infeasible, -1).amax(1, keepdim=True).clamp_(min=0)
    return torch.where(infeasible, feasible_fronts + dense_rank(violation), rank)


def _rank_feasible(
    dense: Int64[Tensor, "runs objectives points"],
    excluded: Bool[Tensor, "runs points"],
    needed: int,
) -> Int64[Tensor, "runs points"]:
    runs, objectives, points = dense.shape
    on_host = devices.on_host(dense)
    if objectives == 1:
        return dense_rank(dense[:, 0].masked_fill(excluded, points))
    few_fronts = needed == 1 or 2 * needed <= points <= LARGEST_MATRIX
    if on_host and objectives == 2 and few_fronts and runs * points >= _WORTH_PEELING:
        return _peel_staircases(dense, excluded, needed)
    if on_host or points > LARGEST_MATRIX:
        behind_all = dense.masked_fill(excluded.unsqueeze(1), points).cpu().numpy()
        values = behind_all.transpose(0, 2, 1).astype(np.float64, order="C")
        return _by_moocore(values).to(dense.device)
    chains = partial(_longest_chains, min(points, needed + 1))
    return devices.in_blocks(chains, dense, excluded, entries=points**2 // 2)


def _by_moocore(values: np.ndarray) -> Int64[Tensor, "runs points"]:
    ranks = np.empty(values.shape[:2], np.int64)
    for rank, run in zip(ranks, values, strict=True):
        rank[:] = moocore.pareto_rank(run)
    return torch.from_numpy(ranks)


def _peel_staircases(
    dense: Int64[Tensor, "runs 2 points"], excluded: Bool[Tensor, "runs points"], needed: int
) -> Int64[Tensor, "runs points"]:
    """In (f1, f2) order, a front is the points that hold the running minimum of (f2, f1)."""
    points = dense.shape[2]
    first, second = dense.unbind(1)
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


@fusable_on_a_card
def _dominance_matrix(
    dense: Int64[Tensor, "runs objectives points"], counted: Float[Tensor, "runs 1 points"]
) -> Float[Tensor, "runs points points"]:
    """Entry (i, j) is 1 if point i dominates point j and that is counted, otherwise 0."""
    _, objectives, points = dense.shape
    dense = dense.to(torch.int16 if objectives * points < 2**15 else torch.int32)
    total = dense.sum(1, dtype=dense.dtype)
    # No worse anywhere and smaller in sum is dominance. Integer arithmetic vectorises; masks do not.
    margin = (total - 1).unsqueeze(1) - total.unsqueeze(2)
    for objective in dense.unbind(1):
        margin.clamp_(max=objective.unsqueeze(1) - objective.unsqueeze(2))
    return margin.ge_(0).to(counted.dtype).mul_(counted)


def _longest_chains(
    rows: int, dense: Int64[Tensor, "runs objectives points"], excluded: Bool[Tensor, "runs points"]
) -> Int64[Tensor, "runs points"]:
    """Row k of `reached` marks the points of rank k or more; each squaring doubles the rows.

    Only zero against non-zero matters, so the rounding of a narrow float changes nothing.
    """
    reached = (~excluded).bfloat16().unsqueeze(1)
    leap = _dominance_matrix(dense, reached)
    for squarings in range(1, LARGEST_MATRIX.bit_length()):
        further = reached[:, : rows - reached.shape[1]] @ leap
        reached = torch.cat([reached, further.clamp_(max=1)], 1)
        if reached.shape[1] == rows:
            break
        # Three squarings of 1,024 points reach 1e21, and a fourth would overflow.
        leap = leap @ leap if squarings % 3 else (leap @ leap).clamp_(max=1)
    return reached[:, 1:].sum(1, dtype=torch.int64)
