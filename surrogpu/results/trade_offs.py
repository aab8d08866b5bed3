"""Choosing among one run's designs. Objectives are minimised here."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.errors import UsageError, unknown
from surrogpu.problems.outputs import as_limit
from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import finite
from surrogpu.results.indicators import non_dominated

type Points = Float[Tensor, "points objectives"]


def front_rows(f: Points, allowed: Bool[Tensor, " points"]) -> Int64[Tensor, " front"]:
    """The allowed rows that no other dominates, in order of the first objective."""
    rows = allowed.nonzero().flatten()
    rows = rows[torch.from_numpy(non_dominated(f.index_select(0, rows).numpy(), keep_ties=True))]
    return rows[f[rows, 0].argsort(stable=True)]


def _scaled(front: Points) -> Points:
    ideal, nadir = front.aminmax(dim=0)
    return ((front - ideal) / (nadir - ideal)).nan_to_num()


def knee(front: Points) -> int:
    """The point farthest ahead of the plane through the scaled front's ends (Das, 1999).

    On a flat or concave front the ends would win, so there it is the point whose worst is least.
    """
    scaled = _scaled(front)
    total = scaled.sum(1)
    bulges = total.min() < total[scaled.argmin(0)].min() - 0.01
    return int(total.argmin() if bulges else scaled.amax(1).argmin())


def compromise(schema: Schema, front: Points, weights: Mapping[str, float] | None) -> int:
    """The point whose worst weighted shortfall is least. Unlike a sum, that reaches a concave front."""
    weights = dict.fromkeys(schema.objectives, 1.0) if weights is None else weights
    if not isinstance(weights, Mapping):
        raise UsageError(f"weights must be a mapping from any of: {', '.join(schema.objectives)}")
    for name in weights.keys() - schema.objectives.keys():
        raise unknown("objective", name, schema.objectives)
    factors = front.new_tensor(
        [finite("a weight", weights.get(name, 0)) for name in schema.objectives]
    )
    if factors.min() < 0 or factors.max() == 0:
        raise UsageError(
            "weights must be 0 or more, and not all 0; each objective has its direction"
        )
    shortfall = _scaled(front) * factors
    return int((shortfall.amax(1) + 1e-6 * shortfall.sum(1)).argmin())


def within(
    schema: Schema, x: Tensor, f: Tensor, g: Tensor, limits: Mapping[str, Any]
) -> Bool[Tensor, " points"]:
    """Which rows keep to these limits on their variables and outputs."""
    columns = {name: v for name, v in schema.columns(x).items() if v.dtype != object}
    columns |= zip(
        [*schema.objectives, *schema.constraints], torch.cat([f, g], 1).T.numpy(), strict=True
    )
    kept = torch.ones(len(x), dtype=torch.bool)
    for name, limit in limits.items():
        if name not in columns:
            raise unknown("numeric variable or output", name, columns)
        for sign, bound in as_limit(limit).sides():
            kept &= torch.from_numpy(sign * (columns[name] - bound) <= 0)
    return kept
