"""K-means: k-means++ seeding (Arthur and Vassilvitskii, 2007), then Lloyd's iterations."""

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.ops.distances import lift_anchors, lift_points, nearest_anchor
from surrogpu.ops.ordering import stable_order, take
from surrogpu.ops.random import Key, uniform

# Centroids are summed in fixed point: integer sums do not depend on the order of GPU atomics.
_FIXED_POINT = 2.0**40
# As in scikit-learn: a run stops once its centroids move by less than this share of the variance.
_TOLERANCE = 1e-4


def kmeans(
    key: Key, x: Float[Tensor, "runs points variables"], clusters: int, iterations: int = 300
) -> tuple[Int64[Tensor, "runs points"], Float[Tensor, "runs clusters variables"]]:
    """Each point's cluster, and the centroids. No cluster is empty, even among equal points.

    Args:
        key: Each run's key, from `run_keys` or `fork`.
        x: Runs x points x variables.
        clusters: How many.
        iterations: The most that are made.

    Returns:
        The labels, and the centroids.
    """
    if not 1 <= clusters <= x.shape[1]:
        raise ValueError(f"clusters must be from 1 to the {x.shape[1]} points, not {clusters}")
    origin = x.double().mean(1, keepdim=True)
    scale = (x - origin).abs().amax((1, 2), keepdim=True).clamp(min=1e-300)
    x = (x - origin) / scale
    fixed = (x * _FIXED_POINT).round().long()
    lifted, settled = lift_points(x), _TOLERANCE * x.square().mean((1, 2))
    centroids = _seed(key, x, clusters)
    all_labels, all_centroids = torch.full_like(fixed[..., 0], -1), centroids.clone()
    runs = torch.arange(len(x), device=x.device)
    for left in reversed(range(iterations)):
        labels, sizes = _assign(lifted, centroids)
        sums = fixed.new_zeros(centroids.shape)
        sums.scatter_add_(1, labels.unsqueeze(2).expand_as(fixed), fixed)
        before, centroids = centroids, sums / (sizes.double().unsqueeze(2) * _FIXED_POINT)
        going = ((centroids - before).square_().sum((1, 2)) > settled).nonzero().flatten()
        if len(going) < len(runs) or not left:
            all_labels[runs], all_centroids[runs] = labels, centroids
            if not len(going):
                break
            runs, lifted, fixed, settled, centroids = (
                part[going] for part in (runs, lifted, fixed, settled, centroids)
            )
    return all_labels, all_centroids * scale + origin


def _sizes(labels: Int64[Tensor, "runs points"], clusters: int) -> Int64[Tensor, "runs clusters"]:
    return labels.new_zeros(len(labels), clusters).scatter_add_(1, labels, torch.ones_like(labels))


def _seed(
    key: Key, x: Float[Tensor, "runs points variables"], clusters: int
) -> Float[Tensor, "runs clusters variables"]:
    runs, points, variables = x.shape
    columns = x.mT.contiguous()
    # Weights are integers so that the running sum is exact, and so repeatable on a GPU.
    weight_unit = 2.0**61 / (4 * variables * points)
    weight = torch.full((runs, points), int(4 * variables * weight_unit), device=x.device)
    picks = []
    for draw in uniform(key, clusters).split(1, 1):
        running = weight.cumsum(1)
        pick = torch.searchsorted(running, (draw * running[:, -1:]).long(), right=True)
        picks.append(pick.clamp_(max=points - 1))
        offset = columns - columns.gather(2, pick.unsqueeze(1).expand(-1, variables, 1))
        weight.clamp_(max=offset.square_().sum(1).mul_(weight_unit).long())
    return take(x, torch.cat(picks, 1))


def _assign(
    lifted: Float[Tensor, "runs points lifted"], centroids: Float[Tensor, "runs clusters variables"]
) -> tuple[Int64[Tensor, "runs points"], Int64[Tensor, "runs clusters"]]:
    """Labels and sizes by the nearest centroid, but empty clusters take the points that fit worst."""
    points, clusters = lifted.shape[1], centroids.shape[1]
    anchors = lift_anchors(centroids)
    labels = nearest_anchor(lifted, anchors)
    if (sizes := _sizes(labels, clusters)).all():
        return labels, sizes
    empty = sizes == 0
    misfit = (lifted * take(anchors.mT, labels)).sum(2)
    worst_first = misfit.argsort(dim=1, descending=True, stable=True)
    ordered = labels.gather(1, worst_first)
    place = torch.arange(points, device=labels.device).expand_as(labels)
    # A cluster's best-fitting point stays, so that no donor is emptied in turn.
    keeper = labels.new_zeros(empty.shape).scatter_reduce_(1, ordered, place, "amax")
    free = keeper.gather(1, ordered) != place
    turn = free.cumsum(1) - 1
    moves = free & (turn < empty.sum(1, keepdim=True))
    vacancy = stable_order((~empty).long(), 2).gather(1, turn.clamp(0, clusters - 1))
    labels = labels.scatter(1, worst_first, torch.where(moves, vacancy, ordered))
    return labels, _sizes(labels, clusters)
