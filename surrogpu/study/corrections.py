"""Results that were replaced. The manifest keeps them, so that an older sheet never brings one back."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from surrogpu.data.as_told import is_rounded
from surrogpu.data.imports import Imports, unseen
from surrogpu.data.records import IMPORTED, Status
from surrogpu.errors import UsageError
from surrogpu.study.ledger import Ledger

# A design's variables, then f and g, which are NaN if it has failed.
type Values = Sequence[float]


def values_of(ledger: Ledger, ids: torch.Tensor) -> list[list[float]]:
    """As they are stored now."""
    runs = len(ledger.records.x)
    return torch.cat([part[ids % runs, ids // runs] for part in ledger.records[:3]], 1).tolist()


def as_replaced(ledger: Ledger, ids: torch.Tensor) -> list[dict[str, Any]]:
    """Entries for the manifest's `replaced`, of rows that are about to change."""
    runs, now = len(ledger.records.x), time.time()
    statuses = ledger.records.status[ids % runs, ids // runs].tolist()
    return [
        {
            "id": identity,
            "time": now,
            "status": Status(status).name.lower(),
            "values": [value if math.isfinite(value) else None for value in values],
        }
        for identity, status, values in zip(
            ids.tolist(), statuses, values_of(ledger, ids), strict=True
        )
    ]


def old_values(entry: dict[str, Any]) -> list[float]:
    """Of an entry in `replaced`."""
    return [math.nan if value is None else value for value in entry["values"]]


def is_same(told: Values, stored: Values) -> bool:
    """But for the last digits, which a spreadsheet drops."""
    return all(map(is_rounded, told, stored))


def _bucket(values: Values) -> tuple[str, ...]:
    return tuple(f"{value + 0.0:.4g}" for value in values)


class Sorted(NamedTuple):
    """The rows to add, the evaluation that each of some others replaces, and how many are outdated."""

    new: list[int]
    mended: dict[int, int]
    outdated: int


def sort_imports(
    ledger: Ledger, imports: Imports, replaced: list[dict[str, Any]], correct: bool
) -> Sorted:
    """A row mends an imported one that the table no longer has, if it has that design or those outputs."""
    noisy, width = ledger.problem.noisy, ledger.problem.variables
    given = torch.cat([imports.x, *imports.outputs[:2]], 1)
    records = ledger.filled().records
    stored = torch.cat([part[0] for part in records[:3]], 1).cpu()
    rows = unseen(given, stored, noisy)
    if not rows or not ledger.size:
        return Sorted(rows, {}, 0)

    is_finished = (records.status[0] != Status.PENDING).tolist()
    imported = (records.origin[0] == IMPORTED).tolist()
    left = {i: stored[i].tolist() for i in unseen(stored, given, noisy) if is_finished[i]}
    by_design, by_outputs, gone = defaultdict(list), defaultdict(list), defaultdict(list)
    for evaluation, values in left.items():
        by_design[_bucket(values[:width])].append(evaluation)
        by_outputs[_bucket(values[width:])].append(evaluation)
    for values in (old_values(entry) for entry in replaced if entry["status"] != "pending"):
        gone[_bucket(values[:width])].append(values)

    fresh, outdated = {}, 0
    for row, values in zip(rows, given[rows].tolist(), strict=True):
        key = _bucket(values[:width])
        if same := [i for i in by_design[key] if i in left and is_same(values, left[i])]:
            del left[same[0]]
        elif any(is_same(values, old) for old in gone[key]):
            outdated += 1
        else:
            fresh[row] = values
    left = {evaluation: values for evaluation, values in left.items() if imported[evaluation]}
    # A table that has earlier imported rows is the same one again, and not further measurements.
    is_again = len(left) < sum(imported)

    mended = {}
    for row, values in fresh.items():
        alike = [
            i
            for i in by_design[_bucket(values[:width])]
            if i in left
            and is_same(values[:width], left[i][:width])
            and (correct or is_again or not noisy)
        ]
        if not alike and values[-1] == values[-1] and (correct or (is_again and len(left) == 1)):
            alike = [
                i
                for i in by_outputs[_bucket(values[width:])]
                if i in left
                and sum(map(is_rounded, values, left[i])) == len(values) - 1
                and is_same(values[width:], left[i][width:])
            ]
            alike *= len(alike) == 1
        if alike:
            if not (correct or math.isnan(left[alike[0]][-1])):
                raise UsageError(
                    f"{imports.places[row]} differs from evaluation {alike[0]}, which was imported before; "
                    "pass correct=true to replace that, or list both rows to keep both"
                )
            mended[row] = alike[0]
            del left[alike[0]]
    return Sorted([row for row in fresh if row not in mended], mended, outdated)
