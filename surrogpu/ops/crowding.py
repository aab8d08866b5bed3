"""Crowding distance (Deb et al., 2002)."""

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.ops.ordering import dense_rank, stable_order


def crowding_distance(
    f: Float[Tensor, "runs points objectives"], rank: Int64[Tensor, "runs points"]
) -> Float[Tensor, "runs points"]:
    """Sum over objectives of the gap between a point's neighbours, as a share of its front's range.

    The ends of a front get infinity. `rank` is as `front_rank` gives it.

    Args:
        f: Objectives, minimised: runs x points x objectives.
        rank: Each point's front, from `front_rank`.

    Returns:
        Each point's distance, which is infinite at a front's ends.
    """
    return crowding_of_dense(f.mT, dense_rank(f.mT), rank)


def crowding_of_dense(
    values: Float[Tensor, "runs objectives points"],
    dense: Int64[Tensor, "runs objectives points"],
    rank: Int64[Tensor, "runs points"],
) -> Float[Tensor, "runs points"]:
    """`crowding_distance` for a caller that has the dense ranks already."""
    points = rank.shape[1]
    order = stable_order(torch.add(dense, rank.unsqueeze(1), alpha=points), points**2)
    ascending = values.gather(2, order)
    front = rank.gather(1, order[:, 0])

    # Every objective's order keeps the fronts in the same places, so their ends are found once.
    sizes = torch.zeros_like(front).scatter_add_(1, front, torch.ones_like(front))
    stops = sizes.cumsum(1)
    first = (stops - sizes).gather(1, front).unsqueeze(1).expand_as(order)
    last = (stops - 1).gather(1, front).unsqueeze(1).expand_as(order)

    span = ascending.gather(2, last).sub_(ascending.gather(2, first))
    share = ascending.roll(-1, 2).sub_(ascending.roll(1, 2)).div_(span).nan_to_num_(0.0)
    share.scatter_(2, first, torch.inf).scatter_(2, last, torch.inf)
    return span.scatter_(2, order, share).sum(1)
