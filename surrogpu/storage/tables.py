"""Records as Arrow tables: the columns that the store writes and pandas shows."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from jaxtyping import Int64
from torch import Tensor

from surrogpu.data.records import IMPORTED, STARTING, Records, Status, Stored
from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import plain
from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import Choice
from surrogpu.storage.manifest import Manifest

_STATUS_NAMES = {status.value: status.name.lower() for status in Status}
_GIVEN_ORIGINS = {STARTING: "starting design", IMPORTED: "imported"}


def _labels(codes: np.ndarray, names: dict[int, str]) -> pa.Array:
    """`names` has consecutive codes."""
    return pa.DictionaryArray.from_arrays(codes - min(names), pa.array(names.values(), pa.string()))


def _codes(labels: pa.DictionaryArray, names: dict[int, str]) -> np.ndarray:
    by_name = {name: code for code, name in names.items()}
    codes = np.array([by_name[name] for name in labels.dictionary.to_pylist()])
    return codes[labels.indices.to_numpy()]


def _cells(choice: Choice) -> list[Any]:
    """The options in one type, which is text unless they share another."""
    options = plain(choice.options)
    kinds = set(map(type, options))
    same = (kinds <= {int, float} or kinds == {bool}) and len(set(options)) == len(options)
    return options if same else list(map(str, options))


class Layout:
    """The columns of one result."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.schema = manifest, Schema.of(manifest["problem"])
        self._origins = _GIVEN_ORIGINS | dict(enumerate(manifest["origins"]))
        self._taken = {*self.schema.variables, *self.schema.outputs}
        outputs = [*self.schema.objectives, *self.schema.constraints]
        optional = [f"{name}_sem" for name in outputs], ["cost"], manifest["notes"]
        self._optional = [list(map(self.own, names)) for names in optional]

    def own(self, name: str) -> str:
        """One of our columns, which gives way to a variable or an output of the same name."""
        return self.own(f"{name}_") if name in self._taken else name

    def places(self, table: pa.Table | pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Each row's run, counted from 0, and evaluation."""
        run, evaluation = (table[self.own(name)].to_numpy() for name in ("run", "evaluation"))
        return run - self.manifest["first_run"], evaluation

    def table(
        self, stored: Stored, run: Int64[Tensor, " rows"], evaluation: Int64[Tensor, " rows"]
    ) -> pa.Table:
        """These rows."""
        manifest, schema = self.manifest, self.schema
        rows = Records(*(part[run, evaluation].cpu() for part in stored.records))
        runs, evaluations = run.cpu().numpy(), evaluation.cpu().numpy()
        status = rows.status.numpy()

        def texts(notes: dict[tuple[int, int], Any], write: Any) -> pa.Array:
            if not notes:
                return pa.nulls(len(runs), pa.string())
            found = map(notes.get, zip(runs.tolist(), evaluations.tolist(), strict=True))
            return pa.array([None if note is None else write(note) for note in found], pa.string())

        before = {
            "problem": _labels(np.zeros_like(status), {0: manifest["problem"]["name"]}),
            "algorithm": _labels(np.zeros_like(status), {0: manifest["name"]}),
            "run": runs + manifest["first_run"],
            "evaluation": evaluations,
        }
        values: dict[str, Any] = {}
        for (name, variable), column in zip(
            schema.variables.items(), rows.x.T.contiguous().numpy(), strict=True
        ):
            absent = np.isnan(column)
            if isinstance(variable, Choice):
                indices = pa.array(np.where(absent, 0, column).astype(np.int64), mask=absent)
                values[name] = pa.array(_cells(variable)).take(indices)
            elif absent.any():
                values[name] = pa.array(variable.values(np.where(absent, 0, column)), mask=absent)
            else:
                values[name] = variable.values(column)
        values |= zip(schema.objectives, rows.f.T.contiguous().numpy(), strict=True)
        values |= zip(schema.constraints, rows.g.T.contiguous().numpy(), strict=True)
        for names, part in zip(self._optional, rows[-3:], strict=True):
            values |= zip(names, part.T.contiguous().numpy(), strict=False)
        after = {
            "status": _labels(status, _STATUS_NAMES),
            "cause": texts(stored.causes, str),
            "origin": _labels(rows.origin.numpy(), self._origins),
            "round": rows.round.numpy(),
            "known_from": rows.known_from.numpy(),
            "extras": texts(stored.extras, json.dumps),
        }
        before, after = ({self.own(k): v for k, v in part.items()} for part in (before, after))
        return pa.table(
            before | values | after, metadata={"surrogpu_format": str(manifest["format"])}
        )

    def read(self, tables: list[pa.Table]) -> Stored:
        """What these tables hold. A later row for the same evaluation replaces an earlier."""
        schema, own = self.schema, self.own
        batches = [batch for table in tables for batch in table.to_batches() if batch.num_rows]
        size = max((int(self.places(batch)[1].max()) + 1 for batch in batches), default=0)
        groups = [list(schema.variables), list(schema.objectives), list(schema.constraints)]
        groups += [
            names * any(names[0] in batch.column_names for batch in batches)
            for names in self._optional[:2]
        ] + self._optional[2:]
        stored = Stored(
            Records.allocate(self.manifest["runs"], size, [*map(len, groups)], "cpu"), {}, {}
        )
        records = stored.records
        annotations: Any = (stored.causes, "cause", str), (stored.extras, "extras", json.loads)
        records.round.fill_(-1)
        for batch in batches:
            where = self.places(batch)
            for part, names in zip(records[:3] + records[-3:], groups, strict=True):
                if names:
                    part.numpy()[where] = np.stack([self._numbers(batch, n) for n in names], 1)
            records.round.numpy()[where] = batch[own("round")].to_numpy()
            records.known_from.numpy()[where] = batch[own("known_from")].to_numpy()
            records.origin.numpy()[where] = _codes(batch[own("origin")], self._origins)
            records.status.numpy()[where] = _codes(batch[own("status")], _STATUS_NAMES)
            # Format 1 has no extras.
            for notes, name, read in annotations:
                if own(name) in batch.column_names:
                    for row in np.flatnonzero(batch[own(name)].is_valid()):
                        place = int(where[0][row]), int(where[1][row])
                        notes[place] = read(batch[own(name)][row].as_py())
        if missing := int(torch.count_nonzero(records.round < 0)):
            raise UsageError(
                f"{missing} stored evaluations are missing; restore the deleted files, or give what "
                "pandas.read_parquet finds in evaluations.parquet to a new directory as warm_start"
            )
        self._fail_marked(stored)
        # A failure that was tried again has lost its cause.
        for place in [p for p in stored.causes if records.status[p] != Status.FAILED]:
            del stored.causes[place]
        return stored

    def _fail_marked(self, stored: Stored) -> None:
        """Rows may have been stored before the problem named its `failure_value`."""
        if self.schema.failure_values:
            _, f, g, status, *_ = stored.records
            marked = self.schema.is_marker(torch.cat([f, g], 2)).any(2)
            f[marked], g[marked], status[marked] = torch.nan, torch.nan, Status.FAILED
            for run, evaluation in marked.nonzero().tolist():
                stored.causes[run, evaluation] = self.schema.no_result

    def _numbers(self, batch: pa.RecordBatch, name: str) -> np.ndarray:
        if name not in batch.column_names and name not in self._taken:
            return np.full(batch.num_rows, np.nan)
        if isinstance(variable := self.schema.variables.get(name), Choice):
            index = {
                cell: float(i)
                for i, cell in [*enumerate(variable.options), *enumerate(_cells(variable))]
            }
            return np.array(
                [np.nan if cell is None else index[cell] for cell in batch[name].to_pylist()]
            )
        return np.asarray(batch[name].to_numpy(zero_copy_only=False))
