"""What the user brings to a job: evaluations made elsewhere, and designs to start with."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int8
from torch import Tensor

from surrogpu.data.records import Status
from surrogpu.data.sheets import statuses
from surrogpu.data.sheets.rows import Row, design_of, read_designs, read_rows
from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import one_line
from surrogpu.problems import Problem
from surrogpu.problems.returns import Outputs
from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import Choice, Integer

_BOOKKEEPING = {
    "problem",
    "algorithm",
    "run",
    "evaluation",
    "status",
    "origin",
    "round",
    "known_from",
    "id",
    "cause",
    "extras",
}


class Imports(NamedTuple):
    """Evaluations in the user's units. A failed one has NaN outputs."""

    x: Float[Tensor, "rows variables"]
    outputs: Outputs
    status: Int8[Tensor, " rows"]
    causes: Sequence[str]
    places: Sequence[str]

    def take(self, rows: list[int]) -> "Imports":
        """Only these rows."""
        outputs = self.outputs.take(torch.tensor(rows, dtype=torch.int64))
        causes, places = ([texts[row] for row in rows] for texts in (self.causes, self.places))
        return Imports(self.x[rows], outputs, self.status[rows], causes, places)


def allowed(problem: Problem, x: Float[Tensor, "designs variables"]) -> Bool[Tensor, " designs"]:
    """Which designs are within the bounds and meet the cheap constraints."""
    inside = ((x >= x.new_tensor(problem.lower)) & (x <= x.new_tensor(problem.upper))).all(1)
    return inside.index_put((inside,), problem.excess(x[inside]) == 0)


def starting_designs(problem: Problem, source: Any) -> Float[Tensor, "designs variables"]:
    """The designs to evaluate first, checked."""
    if source is None:
        return torch.zeros(0, problem.variables, dtype=torch.float64, device="cpu")
    x = read_designs(problem.schema, source)
    for index in (~allowed(problem, x)).nonzero().flatten().tolist():
        raise UsageError(
            f"the starting design {problem.schema.designs(x[index, None])[0]} is outside the bounds "
            "or breaks a requirement; mend it, or leave it out"
        )
    return x


def unseen(rows: Float[Tensor, "rows values"], seen: Tensor, replicates: bool) -> list[int]:
    """The rows that are new. With `replicates`, a row that is given twice must be seen twice."""

    def keys(values: Tensor) -> Iterable[bytes]:
        return (row.tobytes() for row in values.cpu().nan_to_num(math.inf).add(0.0).numpy())

    stock, fresh = Counter(keys(seen) if len(rows) else ()), []
    for index, key in enumerate(keys(rows)):
        fresh += [] if stock[key] > 0 else [index]
        stock[key] = stock[key] - 1 if replicates else 1
    return fresh


def read_results(
    schema: Schema, source: Any, needed: Sequence[str], sizes: Mapping[str, float] | None = None
) -> list[Row]:
    """The rows of a table that has outputs, and may have a status and a cause."""
    rows = read_rows(schema, source, needed, [*needed, *statuses.COLUMNS, "cause"], sizes)
    statuses.check_statuses([(row.place, row.others) for row in rows if is_told(schema, row)])
    return rows


def has_failed(schema: Schema, row: Row) -> bool:
    """Whether an output is NaN or infinite, as they all are if the status says so."""
    return not all(math.isfinite(row.values.get(name, 0)) for name in schema.outputs)


def is_told(schema: Schema, row: Row) -> bool:
    """Whether it has failed, or has every output."""
    return has_failed(schema, row) or all(name in row.values for name in schema.outputs)


def cause_of(row: Row) -> str:
    """Why it has failed."""
    return one_line(
        row.others.get("cause") or statuses.bad_status(row.others) or "marked as failed"
    )


def outputs_of(schema: Schema, rows: list[Row]) -> Outputs:
    """The rows' outputs, which are all NaN in a failed row. Their other cells become extras."""
    failed = [has_failed(schema, row) for row in rows]
    f, g = (
        torch.tensor(
            [
                [math.nan if bad else row.values[n] for n in names]
                for row, bad in zip(rows, failed, strict=True)
            ],
            dtype=torch.float64,
        ).view(len(rows), len(names))
        for names in (schema.objectives, schema.constraints)
    )
    extras = [
        {k: v for k, v in row.others.items() if k.rstrip("_") not in _BOOKKEEPING} for row in rows
    ]
    return Outputs(f, g, extras)


def imports_of(problem: Problem, rows: list[Row]) -> Imports:
    """Rows that the models cannot place are left out, and a message says so."""
    schema, usable = problem.schema, []
    left_out: dict[str, list[str]] = {}
    for row in (row for row in rows if row.values):
        reason = "that lack an output" * (not is_told(schema, row))
        if reason := reason or unplaceable(schema, design_of(schema, row)):
            left_out.setdefault(reason, []).append(row.place)
        else:
            usable.append(row)
    for reason, places in left_out.items():
        print(
            f"surrogpu: left out {len(places)} rows {reason} (first: {places[0]})", file=sys.stderr
        )
    x = torch.tensor([design_of(schema, row) for row in usable], dtype=torch.float64)
    x, outputs = x.view(len(usable), problem.variables), outputs_of(schema, usable)
    status = torch.where(allowed(problem, x), Status.OK, Status.OUTSIDE).to(torch.int8)
    status[outputs.f[:, 0].isnan()] = Status.FAILED
    return Imports(x, outputs, status, list(map(cause_of, usable)), [row.place for row in usable])


def unplaceable(schema: Schema, design: Sequence[float], asked: bool = False) -> str:
    """Why the models could not place it. One that was `asked` for may miss a fixed value."""
    for (name, variable), value in zip(schema.variables.items(), design, strict=True):
        if isinstance(variable, Choice) and value < 0:
            return f"whose {name} is none of {variable.options}"
        if not math.isfinite(value) or (isinstance(variable, Integer) and value % 1):
            return f"whose {name} is {value}"
        if variable.lower == variable.upper and not (asked or math.isclose(value, variable.lower)):
            return f"with another {name}, which is fixed now"
        if variable.log and value <= 0:
            return f"whose {name} is not above 0, as its log scale needs"
    return ""
