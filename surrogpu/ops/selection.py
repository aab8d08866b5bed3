"""NSGA-II's survival and mating selection."""

import torch
from jaxtyping import Float, Int64, Real
from torch import Tensor

from surrogpu.backend.fusion import fusable_on_a_card
from surrogpu.ops.crowding import crowding_of_dense
from surrogpu.ops.dominance import front_rank_of_dense
from surrogpu.ops.ordering import dense_rank, stable_order

_fusable_dense_rank = fusable_on_a_card(dense_rank)


def select_survivors(
    f: Float[Tensor, "runs points objectives"], violation: Float[Tensor, "runs points"], count: int
) -> tuple[Int64[Tensor, "runs count"], Int64[Tensor, "runs count"]]:
    """The best `count` points by front, then crowding: their indices and survival keys (lower is better).

    A violation of infinity marks an invalid point. Those come last, in their given order.

    Args:
        f: Objectives, minimised: runs x points x objectives.
        violation: Each point's total violation of the constraints.
        count: How many survive.

    Returns:
        The indices, best first, and their keys.
    """
    values = f.mT.contiguous()
    dense = _fusable_dense_rank(values)
    # The ranks take a count of products that follows the size, so they are left out of compilation.
    return _best(values, dense, front_rank_of_dense(dense, violation, count), violation, count)


@fusable_on_a_card
def _best(
    values: Float[Tensor, "runs objectives points"],
    dense: Int64[Tensor, "runs objectives points"],
    rank: Int64[Tensor, "runs points"],
    violation: Float[Tensor, "runs points"],
    count: int,
) -> tuple[Int64[Tensor, "runs count"], Int64[Tensor, "runs count"]]:
    crowding = crowding_of_dense(values, dense, rank).float()
    crowding.masked_fill_(violation == torch.inf, 0)
    # The bits of a non-negative float order as the float does, so one integer holds both keys.
    survival_key = (rank * 2**31).add_(2**31 - 1).sub_(crowding.view(torch.int32))
    best = stable_order(survival_key, rank.shape[1] * 2**31)[:, :count]
    return best, survival_key.gather(1, best)


def feasibility_first(
    score: Float[Tensor, "*shape"], violation: Float[Tensor, "*#shape"]
) -> Float[Tensor, "*shape"]:
    """One number that orders as Deb's rule does: feasible by score, then the others by violation."""
    return torch.maximum(score, (violation.sign() * 2 - 1 + violation) * 1e150)


def tournament(
    survival_key: Real[Tensor, "runs points"], draws: Float[Tensor, "runs 2 winners"]
) -> Int64[Tensor, "runs winners"]:
    """Winners of binary tournaments between distinct members, picked by uniform `draws`.

    Args:
        survival_key: Each member's. Lower is better.
        draws: Two numbers for each tournament.

    Returns:
        The winners' indices.
    """
    points = survival_key.shape[1]
    first = (draws[:, 0] * points).long()
    second = (draws[:, 1] * (points - 1)).long().add_(first).add_(1).remainder_(points)
    # The first entrant is random, so giving it the ties settles them at random.
    second_wins = survival_key.gather(1, second) < survival_key.gather(1, first)
    return first + second_wins * (second - first)
