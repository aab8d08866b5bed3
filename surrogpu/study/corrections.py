"""What users tell that differs from what was asked for, or from what is stored."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from surrogpu.data.as_told import as_made, is_rounded
from surrogpu.data.imports import Imports, unseen
from surrogpu.data.records import IMPORTED, Status
from surrogpu.errors import UsageError
from surrogpu.storage.manifest import Replaced
from surrogpu.study.study import Designs, Ids, Study

OUTDATED = "outdated by a correction"

# A design's variables, then f and g, which are NaN if it has failed.
type Values = Sequence[float]


def old_values(entry: Replaced) -> list[float]:
    """With NaN for what it lacks."""
    return [math.nan if value is None else value for value in entry["values"]]


def designs_as_made(
    study: Study, ids: Ids, told: np.ndarray, places: list[str], vouched: bool
) -> Designs:
    """The designs to store for these ids. A mix-up is refused, under the row's place."""
    asked = study.values(ids)[:, : told.shape[1]].numpy()
    if not np.array_equal(asked, told):
        others = np.vstack([asked, study.pending().x.cpu().numpy()])
        asked = as_made(study.job.problem.schema, asked, told, places, others, vouched)
    return torch.from_numpy(asked)


def unused_starts(study: Study, starts: Designs) -> Designs:
    """Those that were not handed out before, even if they were then made otherwise."""
    known = study.ledger.filled().records.x[0].cpu()
    moved = [
        old_values(e)[: starts.shape[1]]
        for e in study.manifest["replaced"]
        if e["status"] == "pending"
    ]
    known = torch.cat([known, known.new_tensor(moved).view(-1, starts.shape[1])])
    return starts[unseen(starts, known, study.job.problem.noisy)]


def is_same(told: Values, stored: Values) -> bool:
    """But for the last digits, which a spreadsheet drops."""
    return all(map(is_rounded, told, stored))


def _bucket(values: Values) -> tuple[str, ...]:
    return tuple(f"{value + 0.0:.4g}" for value in values)


class _Stock:
    """The rows of the first run that a table does not hold as they are, by evaluation."""

    def __init__(self, rows: dict[int, list[float]], variables: int) -> None:
        self.rows, self._parts = (
            rows,
            {"design": slice(variables), "outputs": slice(variables, None)},
        )
        self._near: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for evaluation, values in rows.items():
            for name, part in self._parts.items():
                self._near[name, *_bucket(values[part])].append(evaluation)

    def with_same(self, name: str, values: Values) -> list[int]:
        """Those with this "design", or these "outputs"."""
        part = self._parts[name]
        near = self._near.get((name, *_bucket(values[part])), [])
        return [i for i in near if i in self.rows and is_same(values[part], self.rows[i][part])]


def import_rows(
    study: Study, imports: Imports, correct: bool, corrects_others: bool = False
) -> Counter[str]:
    """Enter in every run the rows that are not there already, and count what became of them.

    A row mends an imported one that the table no longer has, if it has that design or those outputs. One
    with a pending design is its result.
    """
    problem, runs, records = (
        study.job.problem,
        study.job.options.runs,
        study.ledger.filled().records,
    )
    given = torch.cat([imports.x, *imports.outputs[:2]], 1)
    stored = torch.cat([part[0] for part in records[:3]], 1).cpu()
    rows = unseen(given, stored, problem.noisy)
    stock = _Stock(
        {i: stored[i].tolist() for i in unseen(stored, given, problem.noisy)} if rows else {},
        problem.variables,
    )
    gone = [
        old_values(entry) for entry in study.manifest["replaced"] if entry["status"] != "pending"
    ]
    history = _Stock(dict(enumerate(gone)), problem.variables)
    is_pending, is_imported = (
        (records.status[0] == Status.PENDING).tolist(),
        (records.origin[0] == IMPORTED).tolist(),
    )

    counts: Counter[str] = Counter()
    fresh, matched = {}, {}
    for row, values in zip(rows, given[rows].tolist(), strict=True):
        alike = stock.with_same("design", values)
        if same := [i for i in alike if is_same(values, stock.rows[i]) and not is_pending[i]]:
            del stock.rows[same[0]]
        elif any(is_same(values, gone[i]) for i in history.with_same("design", values)):
            counts[OUTDATED] += 1
        elif waiting := [i for i in alike if is_pending[i] and runs == 1]:
            imports.x[row] = imports.x.new_tensor(stock.rows.pop(waiting[0])[: problem.variables])
            matched[row] = waiting[0]
            counts["entered"] += 1
        else:
            fresh[row] = values
    stock.rows = {i: values for i, values in stock.rows.items() if is_imported[i]}
    # A table that has earlier imported rows is the same one again, and not further measurements.
    is_again = len(stock.rows) < sum(is_imported)
    may_be_typo = (is_again and (correct or len(stock.rows) == 1)) or (
        correct and len(fresh) == 1 and not corrects_others
    )

    for row, values in fresh.items():
        alike = stock.with_same("design", values) * (correct or is_again or not problem.noisy)
        if not alike and may_be_typo and not math.isnan(values[-1]):
            others = stock.with_same("outputs", values)
            alike = [
                i for i in others if sum(map(is_rounded, values, stock.rows[i])) == len(values) - 1
            ]
            alike *= len(alike) == 1
        if alike:
            if not math.isnan(stock.rows.pop(alike[0])[-1]) and not correct:
                raise UsageError(
                    f"{imports.places[row]} differs from evaluation {alike[0]}, which was imported before; "
                    "pass correct=true to replace that, or list both rows to keep both"
                )
            matched[row] = alike[0]
            counts["corrected"] += 1

    if new := [row for row in fresh if row not in matched]:
        study.add_imports(imports.take(new))
    if matched:
        ids = torch.tensor([i * runs + run for i in matched.values() for run in range(runs)])
        x, outputs, _, causes, _ = imports.take([row for row in matched for _ in range(runs)])
        study.replace(ids, outputs, causes, x)
    return counts + Counter(imported=len(new))
