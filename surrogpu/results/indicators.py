"""Quality indicators of each run's non-dominated points, computed exactly by moocore.

Every function takes f of shape (runs, points, objectives), minimised and unscaled. Points that are
not `valid`, or not finite, are left out. With `at`, a sequence of counts, the result has a column
for the first that many points; otherwise it has one value per run. An empty set has no hypervolume,
and is infinitely far from any front.
"""

__lazy_modules__ = ["moocore"]

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import moocore
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.errors import UsageError, unknown

type Points = Float[Tensor, "runs points objectives"]
type Valid = Bool[Tensor, "runs points"] | None
type Counts = int | Sequence[int] | np.ndarray | Tensor | None

NAMES = ("hypervolume", "igd", "igd_plus", "gd", "epsilon")


def hypervolume(f: Points, reference: Any, valid: Valid = None, at: Counts = None) -> Tensor:
    """The volume that the points dominate, up to a reference point.

    Args:
        f, reference, valid, at: As for `indicator`.

    Returns:
        A value per run, or per run and count.
    """
    return indicator("hypervolume", f, reference, valid, at)


def igd(f: Points, front: Any, valid: Valid = None, at: Counts = None) -> Tensor:
    """Mean distance from the reference front to the nearest point.

    Args:
        f, front, valid, at: As for `indicator`, with a front as the reference.

    Returns:
        A value per run, or per run and count.
    """
    return indicator("igd", f, front, valid, at)


def igd_plus(f: Points, front: Any, valid: Valid = None, at: Counts = None) -> Tensor:
    """IGD that counts only the objectives in which a point is worse (Ishibuchi et al., 2015).

    Args:
        f, front, valid, at: As for `indicator`, with a front as the reference.

    Returns:
        A value per run, or per run and count.
    """
    return indicator("igd_plus", f, front, valid, at)


def gd(f: Points, front: Any, valid: Valid = None, at: Counts = None) -> Tensor:
    """Mean distance from the non-dominated points to the reference front.

    Args:
        f, front, valid, at: As for `indicator`, with a front as the reference.

    Returns:
        A value per run, or per run and count.
    """
    return indicator("gd", f, front, valid, at)


def epsilon(f: Points, front: Any, valid: Valid = None, at: Counts = None) -> Tensor:
    """The least shift in all objectives after which the points weakly dominate the front.

    Args:
        f, front, valid, at: As for `indicator`, with a front as the reference.

    Returns:
        A value per run, or per run and count.
    """
    return indicator("epsilon", f, front, valid, at)


def indicator(
    name: str, f: Points, reference: Any, valid: Valid = None, at: Counts = None
) -> Tensor:
    """Any of the indicators, by name.

    Args:
        name: One of `NAMES`.
        f: Objectives, minimised: runs x points x objectives.
        reference: A point for the hypervolume, and otherwise a front with a point per row.
        valid: Which points count. By default all.
        at: Counts of first points to score, if not all.

    Returns:
        A value per run, or per run and count.
    """
    if name not in NAMES:
        raise unknown("indicator", name, NAMES)
    if f.ndim != 3:
        raise UsageError(f"f must have shape (runs, points, objectives), not {tuple(f.shape)}")
    measure = _measure(name, _reference(name, reference, f.shape[2]))
    counts = np.asarray(f.shape[1] if at is None else at)
    if counts.ndim > 1 or not all(
        isinstance(n, Integral) and 0 <= int(n) <= f.shape[1] for n in counts.flat
    ):
        raise UsageError(f"at must be whole numbers from 0 to the {f.shape[1]} points, not {at!r}")

    values = f.detach().cpu().double().numpy()
    usable = np.ones(f.shape[:2], bool) if valid is None else valid.cpu().numpy()
    if not np.isfinite(values).all():
        usable = usable & np.isfinite(values).all(2)
    scores = np.empty((len(f), counts.size))
    for run, (points, keep) in enumerate(zip(values, usable, strict=True)):
        front, seen = points[:0], 0
        for column in counts.flatten().argsort():
            stop = counts.flat[column]
            front = np.concatenate([front, points[seen:stop].compress(keep[seen:stop], 0)])
            front, seen = front.compress(non_dominated(front), 0), stop
            scores[run, column] = (
                measure(front) if len(front) else 0 if name == "hypervolume" else np.inf
            )
    return torch.from_numpy(scores).view(len(f), *counts.shape)


def non_dominated(points: np.ndarray, keep_ties: bool = False) -> np.ndarray:
    """Which rows no other row dominates. Of equal rows only the first, unless `keep_ties`."""
    if len(points) < 2:
        return np.ones(len(points), dtype=bool)
    points = points if points.shape[1] > 1 else points.repeat(2, 1)
    return np.asarray(moocore.is_nondominated(points, keep_weakly=keep_ties), dtype=bool)


def _reference(name: str, reference: Any, objectives: int) -> np.ndarray:
    array = torch.as_tensor(reference, dtype=torch.float64).cpu().numpy()
    axes, wanted = (1, "a point") if name == "hypervolume" else (2, "a front, in rows")
    if (
        array.ndim != axes
        or array.shape[-1] != objectives
        or not np.isfinite(array).all()
        or not array.size
    ):
        raise UsageError(
            f"the reference of {name} must be {wanted} of {objectives} finite objectives, "
            f"not of shape {array.shape}"
        )
    return array


def _measure(name: str, reference: np.ndarray) -> Callable[[np.ndarray], float]:
    if name == "gd":
        return lambda front: moocore.igd(reference, ref=front)
    function = getattr(moocore, "epsilon_additive" if name == "epsilon" else name)
    return lambda front: function(front, ref=reference)
