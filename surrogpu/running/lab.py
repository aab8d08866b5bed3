"""Ask and tell through sheets that people fill in."""

import math
from collections import Counter
from pathlib import Path

import torch

from surrogpu.algorithms.base import Status
from surrogpu.errors import UsageError
from surrogpu.problems.schema import Schema
from surrogpu.results.tables import Layout
from surrogpu.running.given import has_failed, imports_of, outputs_of
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.trials import Trials, is_as_asked, places
from surrogpu.sheets.files import write_csv
from surrogpu.sheets.rows import Row, read_rows


def _id_column(optimizer: Optimizer) -> str:
    return Layout(optimizer.saving.manifest).own("id")


def write_trials(optimizer: Optimizer, trials: Trials, path: Path) -> None:
    """A row per design, with empty cells for its outputs."""
    schema = trials.schema
    header = [_id_column(optimizer), *map(schema.label, [*schema.variables, *schema.outputs])]
    rows = [
        [identity, *design.values(), *[""] * len(schema.outputs)]
        for identity, design in zip(trials.ids.tolist(), trials.designs, strict=True)
    ]
    write_csv(path, [header, *rows])


def tell_sheet(optimizer: Optimizer, path: Path, correct: bool) -> Counter[str]:
    """Enter a sheet's results, and count what became of its rows. A mistake enters nothing.

    With `correct`, a row that differs from what was told before replaces it.
    """
    schema, column = optimizer.job.problem.schema, _id_column(optimizer)
    rows = read_rows(schema, path, [column, *schema.outputs], [column, "status", "cause"])
    rows = [row for row in rows if row.values or column in row.others]
    own = [row for row in rows if column in row.others]
    ids = torch.tensor([_identity(row, column) for row in own], dtype=torch.int64)
    run, evaluation = places(ids, optimizer.job.options.runs, optimizer.ledger.size)
    x, f, g, status = (part[run, evaluation].cpu() for part in optimizer.ledger.records[:4])

    counts: Counter[str] = Counter()
    news: dict[int, Row] = {}
    for index, row in enumerate(own):
        _check_design(optimizer, row, x[index].tolist())
        failed, told = has_failed(schema, row), row.values.keys() >= set(schema.outputs)
        if status[index] == Status.PENDING and not (failed or told):
            lacking = not row.values.keys().isdisjoint(schema.outputs)
            counts["still pending" + " for lack of an output" * lacking] += 1
        elif status[index] == Status.PENDING or (
            status[index] == Status.FAILED and told and not failed
        ):
            news[index] = row
            counts["failed" if failed else "entered"] += 1
        elif status[index] == Status.FAILED or not (
            changed := _change(schema, row, torch.cat([f[index], g[index]]).tolist())
        ):
            counts["known already"] += 1
        elif correct and (failed or told):
            news[index] = row
            counts["corrected"] += 1
        else:
            raise UsageError(
                f"{row.place}: {changed} before; restore it, or fill in the whole row and pass "
                "correct=true to replace the old values"
            )
    imports = imports_of(optimizer.job.problem, [row for row in rows if column not in row.others])

    before = optimizer.ledger.size
    optimizer.import_rows(imports)
    counts["imported"] = optimizer.ledger.size - before
    optimizer.retry([int(ids[index]) for index in news if status[index] != Status.PENDING])
    for index, row in news.items():
        cause = str(row.others.get("cause", "marked as failed"))
        optimizer.enter(ids[index, None], outputs_of(schema, [row]), cause)
    return +counts


def _identity(row: Row, column: str) -> int:
    text = str(row.others[column]).strip().removesuffix(".0")
    if not text.isdecimal() or len(text) > 18:
        raise UsageError(f"{row.place}: {text!r:.40} is not an id from ask; mend it, or empty it")
    return int(text)


def _check_design(optimizer: Optimizer, row: Row, asked: list[float]) -> None:
    variables = optimizer.job.problem.schema.variables
    for (name, variable), value in zip(variables.items(), asked, strict=True):
        if not is_as_asked(variable, value, row.values.get(name, value)):
            raise UsageError(
                f"{row.place}: {name} is not what was asked for under this id; restore it, or "
                "empty the id to import the row as a design of its own"
            )


def _change(schema: Schema, row: Row, stored: list[float]) -> str:
    for name, value in zip([*schema.objectives, *schema.constraints], stored, strict=True):
        if not math.isclose(row.values.get(name, value), value, rel_tol=1e-6):
            return f"{name} was told as {value:g}"
    return ""
