"""Reference directions and the achievement scalarising function (ASF)."""

__lazy_modules__ = ["scipy.spatial"]

import itertools
import math
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float, Int64
from scipy.spatial import KDTree
from torch import Tensor

from surrogpu.backend import devices
from surrogpu.ops.distances import nearest_anchor
from surrogpu.ops.ordering import take

# Directions in two objectives from which a k-d tree beats trying them all. Each further one doubles it.
_WORTH_A_TREE = 400


def simplex_lattice(objectives: int, divisions: int) -> Float[Tensor, "directions objectives"]:
    """All vectors of multiples of 1 / divisions that sum to 1 (Das and Dennis, 1998).

    Args:
        objectives: The vectors' length.
        divisions: Of each axis.

    Returns:
        A vector per row.
    """
    slots = divisions + objectives - 1
    walls = [(-1, *inner, slots) for inner in itertools.combinations(range(slots), objectives - 1)]
    return (torch.tensor(walls, dtype=torch.float64, device="cpu").diff() - 1) / divisions


def reference_directions(
    objectives: int, most: int | None = None
) -> Float[Tensor, "directions objectives"]:
    """The finest lattice with at most `most` directions, and never fewer than the corners.

    The default is Roy et al.'s: 21, 91 and 210 for 2, 3 and 5 objectives.

    Args:
        objectives: Their number.
        most: By default 21 for two objectives, 91 for three, and otherwise 210.

    Returns:
        A direction per row.
    """
    most = most or {2: 21, 3: 91}.get(objectives, 210)
    divisions = 1
    while objectives > 1 and math.comb(divisions + objectives, objectives - 1) <= most:
        divisions += 1
    return simplex_lattice(objectives, divisions)


def asf(
    f: Float[Tensor, "runs points objectives"],
    reference: Float[Tensor, "*#batch directions objectives"],
    scale: Float[Tensor, "*#batch #directions objectives"] | None = None,
) -> Float[Tensor, "runs points directions"]:
    """max_i (f_i - z_i) / scale_i for each reference point z: the point moves, not the direction.

    This is the form in Roy et al.'s code, whose targets their published IGD is measured on.

    Args:
        f: Objectives, minimised: runs x points x objectives.
        reference: The points z, shared or for each run.
        scale: Of each objective.

    Returns:
        A value for each run, point and reference point.
    """
    offset = f.mT.unsqueeze(3) - reference.mT.unsqueeze(-2)
    return (offset if scale is None else offset / scale.mT.unsqueeze(-2)).amax(1)


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def directions_on(
    device: torch.device, objectives: int, most: int | None
) -> Float[Tensor, "directions objectives"]:
    """`reference_directions`, kept on the device so that a generation copies nothing to it."""
    return reference_directions(objectives, most).to(device)


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def neighbourhoods(
    device: torch.device, objectives: int, members: int, size: int
) -> Int64[Tensor, "members size"]:
    """For members that take the lattice's directions in turn, the nearest to each, itself first."""
    lattice = reference_directions(objectives, members)
    own = lattice[torch.arange(members, device="cpu") % len(lattice)]
    index = torch.arange(members, device="cpu")

    def nearest(rows: Tensor) -> Tensor:
        distance = torch.cdist(own[rows], own, compute_mode="donot_use_mm_for_euclid_dist")
        # The lower index wins a tie.
        distance = distance.round_(decimals=9).add_(index.double() * (1e-10 / members))
        distance.scatter_(1, rows.unsqueeze(1), -1.0)
        return distance.topk(min(size, members), largest=False).indices

    return devices.in_blocks(nearest, index, entries=members).to(device)


def nearest_direction(
    f: Float[Tensor, "runs points objectives"],
    unit_vectors: Float[Tensor, "*batch directions objectives"],
    second: bool = False,
) -> tuple[Int64[Tensor, "runs points"], Float[Tensor, "runs points"]]:
    """The vector at the smallest angle to each point, or at the second smallest, and its cosine."""
    vectors, length = unit_vectors.expand(len(f), -1, -1), f.norm(dim=2)
    if devices.on_host(f) and vectors.shape[1] >= _WORTH_A_TREE * 2 ** (f.shape[2] - 2):
        runs = zip(
            (f / length.unsqueeze(2)).nan_to_num(0, 0, 0).numpy(), vectors.numpy(), strict=True
        )
        found = [KDTree(own).query(points, [1 + second])[1][:, 0] for points, own in runs]
        nearest = torch.from_numpy(np.stack(found))
    else:
        nearest = nearest_anchor(f, -vectors.mT, second)
    along = (f * take(vectors, nearest)).sum(2)
    return nearest, (along / length).nan_to_num(1.0).clamp(-1, 1)


def penalise_infeasible(
    score: Float[Tensor, "runs points directions"], violation: Float[Tensor, "runs points"]
) -> Float[Tensor, "runs points directions"]:
    """The score of feasible points; the others get the worst feasible score plus their violation."""
    infeasible = (violation > 0).unsqueeze(2)
    worst = score.masked_fill(infeasible, -torch.inf).amax(1, keepdim=True).nan_to_num(neginf=0.0)
    return torch.where(infeasible, worst + violation.unsqueeze(2), score)
