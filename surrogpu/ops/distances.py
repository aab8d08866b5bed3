"""Squared distances as one matrix product.

|a - b|^2 is the dot product of (a, |a|^2, 1) with (-2b, 1, |b|^2). The side that stays fixed
during a search is lifted once.
"""

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.backend import devices

# The squared distance of a masked point from everything, itself included.
FAR = 1e30


def lift_anchors(
    b: Float[Tensor, "*batch anchors variables"],
    valid: Bool[Tensor, "*#batch anchors"] | None = None,
) -> Float[Tensor, "*batch lifted anchors"]:
    """The fixed side. Invalid anchors are `FAR` from every point."""
    norm = b.square().sum(-1)
    norm = norm if valid is None else norm.masked_fill(~valid, FAR)
    return torch.cat([-2 * b.mT, torch.ones_like(norm).unsqueeze(-2), norm.unsqueeze(-2)], -2)


def lift_points(
    a: Float[Tensor, "*batch points variables"],
) -> Float[Tensor, "*batch points lifted"]:
    """The moving side."""
    norm = (a * a).sum(-1, keepdim=True)
    return torch.cat([a, norm, torch.ones_like(norm)], -1)


def squared_distances(
    a: Float[Tensor, "*batch points variables"],
    b: Float[Tensor, "*batch anchors variables"],
    valid: Bool[Tensor, "*#batch anchors"] | None = None,
) -> Float[Tensor, "*batch points anchors"]:
    """Squared Euclidean distance between every point and anchor."""
    return (lift_points(a) @ lift_anchors(b, valid)).clamp_(min=0)


def nearest_anchor(
    points: Float[Tensor, "runs points lifted"],
    anchors: Float[Tensor, "runs lifted anchors"],
    second: bool = False,
) -> Int64[Tensor, "runs points"]:
    """The index of each lifted point's nearest lifted anchor, or of its second nearest."""

    def least(distances: Tensor) -> Tensor:
        if devices.on_host(distances):
            return torch.from_numpy(distances.detach().numpy().argmin(2))
        return distances.argmin(2)

    def block(points: Tensor, anchors: Tensor) -> Tensor:
        distances = points @ anchors
        if second:
            distances.scatter_(2, least(distances).unsqueeze(2), torch.inf)
        return least(distances)

    rows = points.split(devices.block_size(points, anchors.shape[2]), 1)
    entries = rows[0].shape[1] * anchors.shape[2]
    found = [devices.in_blocks(block, part, anchors, entries=entries) for part in rows]
    return torch.cat(found, 1) if len(found) > 1 else found[0]
