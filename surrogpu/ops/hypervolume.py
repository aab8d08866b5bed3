"""The hypervolume that one more point would add."""

__lazy_modules__ = ["moocore"]

import moocore
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.backend.devices import in_blocks
from surrogpu.ops.ordering import argsort, take


def hypervolume_gain(
    candidates: Float[Tensor, "runs candidates objectives"],
    f: Float[Tensor, "runs points objectives"],
    valid: Bool[Tensor, "runs points"],
    reference: Float[Tensor, "runs 1 objectives"],
) -> Float[Tensor, "runs candidates"]:
    """HV(f + candidate) - HV(f) for each candidate alone: exactly 0 for a dominated one.

    Args:
        candidates: Their objectives, in the form of `f`.
        f: Objectives, minimised: runs x points x objectives.
        valid: Which points of `f` count.
        reference: Each run's reference point.

    Returns:
        A value for each run and candidate.
    """
    f = torch.where(valid.unsqueeze(2), torch.minimum(f, reference), reference)
    if f.shape[2] == 1:
        return (f.amin(1) - candidates.squeeze(2)).clamp(min=0)
    if f.shape[2] == 2:
        entries = candidates.shape[1] * f.shape[1]
        return in_blocks(_under_staircase, candidates, f, reference, entries=entries)
    runs = zip(candidates.cpu().numpy(), f.cpu().numpy(), reference.cpu().numpy(), strict=True)
    return torch.from_numpy(np.stack([_by_moocore(*run) for run in runs])).to(f)


def _under_staircase(
    candidates: Float[Tensor, "runs candidates 2"],
    f: Float[Tensor, "runs points 2"],
    reference: Float[Tensor, "runs 1 2"],
) -> Float[Tensor, "runs candidates"]:
    across, up = take(f, argsort(f[..., 0])).unbind(2)
    left = torch.cat([torch.full_like(across[:, :1], -torch.inf), across], 1).unsqueeze(1)
    right = torch.cat([across, reference[..., 0]], 1).unsqueeze(1)
    top = torch.cat([reference[..., 1], up.cummin(1).values], 1).unsqueeze(1)
    width = (right - torch.maximum(left, candidates[..., :1])).relu_()
    return width.mul_((top - candidates[..., 1:]).relu_()).sum(2)


def _by_moocore(candidates: np.ndarray, f: np.ndarray, reference: np.ndarray) -> np.ndarray:
    front, corner = moocore.filter_dominated(f), reference[0]
    volume, boxes = moocore.Hypervolume(corner), (corner - candidates).clip(min=0).prod(1)
    covered = (front <= candidates[:, None]).all(2).any(1)
    gains = np.zeros(len(candidates))
    for index in np.flatnonzero(~covered & (boxes > 0)):
        gains[index] = boxes[index] - volume(np.maximum(front, candidates[index]))
    return gains.clip(min=0)
