"""Designs that are handed out, and their ids: evaluation x runs + run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import Real, Variable

# As a share of the range.
_ROUNDING = 0.005


@dataclass(frozen=True)
class Trials:
    """Designs to evaluate, one per row in the user's units, run after run."""

    ids: Int64[Tensor, " designs"]
    x: Float[Tensor, "designs variables"]
    run: Int64[Tensor, " designs"]
    schema: Schema = field(repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def designs(self) -> list[dict[str, Any]]:
        """Each design as a dict by name."""
        return self.schema.designs(self.x)

    def take(self, rows: Tensor | slice) -> "Trials":
        """Only these rows."""
        return Trials(self.ids[rows], self.x[rows], self.run[rows], self.schema)

    def join(self, other: "Trials") -> "Trials":
        """These designs, then the other's."""
        pairs = (self.ids, other.ids), (self.x, other.x), (self.run, other.run)
        ids, x, run = map(torch.cat, pairs)
        return Trials(ids, x, run, self.schema)

    def singly(self) -> list["Trials"]:
        """One for each design."""
        return [self.take(slice(row, row + 1)) for row in range(len(self))]


def check_echoes(trials: Trials, echoes: Sequence[dict[str, Any]]) -> None:
    """Refuse outputs that come with another design's variables, or with these ids in another order."""
    ids, told = trials.ids.tolist(), [echo.get("id") for echo in echoes]
    shuffled = "id" not in trials.schema.variables and told != ids and all(i in told for i in ids)
    for identity, design, echo in zip(ids, trials.designs, echoes, strict=True):
        for name in design.keys() & echo.keys():
            if not is_as_asked(trials.schema.variables[name], design[name], echo[name]):
                raise UsageError(
                    f"the outputs for id {identity} come with {name}={echo[name]!r}, not "
                    f"{design[name]!r}; give ids and outputs in the same order"
                )
    if shuffled:
        raise UsageError("the outputs' id column is in another order than ids; pass that column")


def is_as_asked(variable: Variable, asked: Any, told: Any) -> bool:
    """Whether a value is the one that was handed out. People may round a real a little."""
    if type(variable) is not Real or not isinstance(told, int | float):
        return asked == told or str(asked) == str(told) or (asked is None and told != told)
    span = variable.upper - variable.lower
    span = asked * math.log(variable.upper / variable.lower) if variable.log else span
    return bool(abs(told - asked) <= _ROUNDING * span + 1e-6 * abs(asked))


def as_ids(ids: Any) -> Int64[Tensor, " designs"]:
    """Ids from the user."""
    array = np.asarray(ids.cpu() if isinstance(ids, Tensor) else ids)
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise UsageError("ids must be one whole number, or a flat sequence of them, from ask")
    return torch.from_numpy(array.astype(np.int64).reshape(-1))


def places(ids: Int64[Tensor, " designs"], runs: int, size: int) -> tuple[Tensor, Tensor]:
    """Each id's run and evaluation, among `size` rows per run."""
    if len(strange := ids[(ids < 0) | (ids >= runs * size)]):
        raise UsageError(f"id {int(strange[0])} was never handed out; use the ids from ask")
    distinct, times = ids.unique(return_counts=True)
    if len(distinct) < len(ids):
        raise UsageError(f"id {int(distinct[times > 1][0])} is given twice; give each id once")
    return ids % runs, ids // runs
