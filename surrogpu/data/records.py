"""Evaluations as tensors."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int8, Int32
from torch import Tensor

from surrogpu.backend.devices import empty

# Why each failed evaluation failed, by (run, evaluation).
type Causes = dict[tuple[int, int], str]
# The further outputs of each evaluation that has any, as JSON values.
type Extras = dict[tuple[int, int], dict[str, Any]]

# Origins. Those from `PROPOSED` on are the algorithm's.
STARTING, IMPORTED, INITIAL, PROPOSED = -2, -1, 0, 1


class Status(IntEnum):
    """What became of a proposed design."""

    PENDING = 0
    OK = 1
    FAILED = 2
    # It has a result, but is not a design that the problem allows today.
    OUTSIDE = 3
    # It was never run, and so says nothing.
    CANCELLED = 4


class Records(NamedTuple):
    """One row per proposed design, in the user's units and in the order proposed.

    NaN stands for a variable that is absent from the design, and for an output that is not known,
    whatever the row's status. The last three have no columns in a table that has no such values.
    """

    x: Float[Tensor, "runs evaluations variables"]
    f: Float[Tensor, "runs evaluations objectives"]
    g: Float[Tensor, "runs evaluations constraints"]
    status: Int8[Tensor, "runs evaluations"]
    # The round that proposed the design, and the first round that knew its result (or -1). With
    # these, the optimiser's state can be rebuilt from the records alone.
    round: Int32[Tensor, "runs evaluations"]
    known_from: Int32[Tensor, "runs evaluations"]
    # What proposed the design, as an index into the manifest's `origins`, or one of the above.
    origin: Int8[Tensor, "runs evaluations"]
    # The standard errors of f and g, and what the evaluation has cost.
    sem: Float[Tensor, "runs evaluations errors"]
    cost: Float[Tensor, "runs evaluations costs"]
    # What the algorithm noted as it proposed the design, under the manifest's `notes`.
    notes: Float[Tensor, "runs evaluations notes"]

    @classmethod
    def allocate(
        cls, runs: int, evaluations: int, widths: Sequence[int], device: torch.device | str
    ) -> "Records":
        """Room for these widths of x, f, g, sem, cost and notes, not yet written and so not yet paged in."""

        def room(dtype: str, *width: int) -> Tensor:
            return empty((runs, evaluations, *width), dtype, device)

        x, f, g, *optional = (room("float64", width) for width in widths)
        return cls(x, f, g, room("int8"), room("int32"), room("int32"), room("int8"), *optional)

    @property
    def widths(self) -> list[int]:
        """As `allocate` takes them."""
        return [part.shape[2] for part in self if part.ndim == 3]


class Stored(NamedTuple):
    """All that is kept of the evaluations."""

    records: Records
    causes: Causes
    extras: Extras
