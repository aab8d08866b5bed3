"""Ask and tell through sheets that people fill in."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from surrogpu.backend.isolation import one_thread
from surrogpu.data.as_told import is_rounded
from surrogpu.data.imports import (
    cause_of,
    has_failed,
    imports_of,
    is_told,
    outputs_of,
    read_results,
)
from surrogpu.data.records import Status
from surrogpu.data.sheets.files import NoHeader, write_sheet
from surrogpu.data.sheets.rows import Row
from surrogpu.data.trials import Trials
from surrogpu.errors import UsageError
from surrogpu.problems.schema import Schema
from surrogpu.storage.manifest import Replaced
from surrogpu.storage.tables import Layout
from surrogpu.study.corrections import (
    OUTDATED,
    Values,
    designs_as_made,
    import_rows,
    is_same,
    old_values,
)
from surrogpu.study.study import Study

_ENTERED = ("entered", "failed", "corrected")


def _id_column(study: Study) -> str:
    return Layout(study.manifest).own("id")


def write_trials(study: Study, trials: Trials, path: Path) -> None:
    """A row per design, with empty cells for its outputs."""
    schema = trials.schema
    header = [_id_column(study), *map(schema.label, [*schema.variables, *schema.outputs])]
    rows = [
        [identity, *design.values(), *[""] * len(schema.outputs)]
        for identity, design in zip(trials.ids.tolist(), trials.designs, strict=True)
    ]
    write_sheet(path, [header, *rows])


@one_thread()
def tell_sheet(study: Study, path: Path, correct: bool) -> Counter[str]:
    """Enter a sheet's results, and count what became of its rows. A mistake enters nothing.

    With `correct`, a row that differs from what was told before replaces it.
    """
    column, problem = _id_column(study), study.job.problem
    schema, path = problem.schema, path.expanduser()
    try:
        rows = read_results(schema, path, [column, *schema.outputs], _sizes(study))
    except NoHeader as error:
        try:
            rows = read_results(schema, path, [*schema.variables, *schema.outputs], _sizes(study))
        except NoHeader:
            raise error from None
    rows = [row for row in rows if row.values or column in row.others]
    own = [row for row in rows if column in row.others]
    ids = torch.tensor([_identity(row, column) for row in own], dtype=torch.int64)
    statuses, stored = study.statuses(ids).tolist(), study.values(ids).tolist()
    told = [_told(schema, row, values) for row, values in zip(own, stored, strict=True)]

    earlier: dict[int, list[Replaced]] = {}
    for entry in study.manifest["replaced"]:
        earlier.setdefault(entry["id"], []).append(entry)
    verdicts = [
        _verdict(
            schema, own[i], statuses[i], told[i], stored[i], earlier.get(identity, []), correct
        )
        for i, identity in enumerate(ids.tolist())
    ]
    if correct and verdicts.count(OUTDATED) == 1 and not set(verdicts) & set(_ENTERED):
        # A sheet that was saved since, and changes nothing else, is meant to take a correction back.
        index = verdicts.index(OUTDATED)
        if path.stat().st_mtime > earlier[int(ids[index])][-1]["time"]:
            verdicts[index] = "corrected"

    news = [index for index, verdict in enumerate(verdicts) if verdict in _ENTERED]
    designs = np.array([told[i][: problem.variables] for i in news]).reshape(-1, problem.variables)
    x = designs_as_made(study, ids[news], designs, [own[i].place for i in news], correct)
    imports = imports_of(problem, [row for row in rows if column not in row.others])
    counts = import_rows(study, imports, correct, "corrected" in verdicts)
    if news:
        entered = [own[index] for index in news]
        study.replace(ids[news], outputs_of(schema, entered), list(map(cause_of, entered)), x)
    return Counter(verdicts) + counts


def _sizes(study: Study) -> dict[str, float]:
    schema, records = study.job.problem.schema, study.ledger.filled().records
    values = torch.cat([records.f, records.g], 2).flatten(0, 1).nan_to_num().abs().cpu().numpy()
    names = [*schema.objectives, *schema.constraints]
    return dict(zip(names, values.max(0, initial=0).tolist(), strict=True))


def _told(schema: Schema, row: Row, stored: Values) -> list[float]:
    """With the stored value for each cell that is empty."""
    names = [*schema.variables, *schema.objectives, *schema.constraints]
    return [
        math.nan
        if has_failed(schema, row) and name not in schema.variables
        else row.values.get(name, value)
        for name, value in zip(names, stored, strict=True)
    ]


def _verdict(
    schema: Schema,
    row: Row,
    status: int,
    told: Values,
    stored: Values,
    earlier: list[Replaced],
    correct: bool,
) -> str:
    """What becomes of a row with an id. `earlier` has the results that it has had before."""
    is_blank, is_whole = row.values.keys().isdisjoint(schema.outputs), is_told(schema, row)
    if status == Status.PENDING:
        if is_whole:
            return "failed" if has_failed(schema, row) else "entered"
        return "still pending" + " for lack of an output" * (not is_blank)
    if is_blank or is_same(told, stored) or (status == Status.FAILED and not is_whole):
        return "known already"
    if any(is_same(told, old_values(entry)) for entry in earlier if entry["status"] != "pending"):
        return OUTDATED
    if status == Status.FAILED and not has_failed(schema, row):
        return "entered"
    if correct and is_whole:
        return "corrected"
    names = [*schema.variables, *schema.objectives, *schema.constraints]
    for name, new, old in zip(names, told, stored, strict=True):
        if not is_rounded(new, old, 2 if name in schema.variables else 6):
            raise UsageError(
                f"{row.place}: {name} was told as {old:.12g} before; restore it, or fill in the whole "
                "row and pass correct=true to replace the old values"
            )
    return "known but for a rounded variable, which correct=true would store"


def _identity(row: Row, column: str) -> int:
    text = str(row.others[column]).strip().removesuffix(".0")
    if not text.isdecimal() or len(text) > 18:
        raise UsageError(f"{row.place}: {text!r:.40} is not an id from ask; mend it, or empty it")
    return int(text)
