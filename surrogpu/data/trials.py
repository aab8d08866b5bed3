"""Designs that are handed out, and their ids: evaluation x runs + run."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.problems.schema import Schema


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
