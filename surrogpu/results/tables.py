"""Records as Arrow tables: the columns that the store writes and pandas shows."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from jaxtyping import Bool
from torch import Tensor

from surrogpu.algorithms.base import Status
from surrogpu.errors import UsageError
from surrogpu.results.records import Causes, Records

_STATUS_NAMES = [status.name.lower() for status in Status]


def _value_columns(problem: dict[str, Any]) -> dict[str, list[str]]:
    widths = {"x": len(problem["lower"]), "f": problem["objectives"], "g": problem["constraints"]}
    return {part: [f"{part}{i + 1}" for i in range(width)] for part, width in widths.items()}


def _labels(codes: np.ndarray, names: list[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()))


def _codes(labels: pa.DictionaryArray, names: list[str]) -> np.ndarray:
    codes = np.array([names.index(name) for name in labels.dictionary.to_pylist()])
    return codes[labels.indices.to_numpy()]


def to_table(
    manifest: dict[str, Any],
    records: Records,
    causes: Causes,
    wanted: Bool[Tensor, "runs evaluations"],
) -> pa.Table:
    """The wanted rows, run after run."""
    run, evaluation = wanted.nonzero(as_tuple=True)
    rows = Records(*(part[run, evaluation].cpu() for part in records))
    runs, evaluations = run.cpu().numpy(), evaluation.cpu().numpy()
    status = rows.status.numpy()
    failed = np.flatnonzero(status == Status.FAILED)
    which_cause = np.zeros(len(runs), np.int32)
    which_cause[failed] = np.arange(1, len(failed) + 1)
    texts = [None, *(causes.get((int(runs[row]), int(evaluations[row]))) for row in failed)]

    columns = {
        "problem": _labels(np.zeros_like(status), [manifest["problem"]["name"]]),
        "algorithm": _labels(np.zeros_like(status), [manifest["name"]]),
        "run": runs + manifest["first_run"],
        "evaluation": evaluations,
    }
    for part, names in _value_columns(manifest["problem"]).items():
        columns |= zip(names, getattr(rows, part).T.contiguous().numpy(), strict=True)
    columns |= {
        "status": _labels(status, _STATUS_NAMES),
        "cause": pa.array(texts, pa.string()).take(which_cause),
        "origin": _labels(rows.origin.numpy(), manifest["origins"]),
        "round": rows.round.numpy(),
        "known_from": rows.known_from.numpy(),
    }
    return pa.table(columns, metadata={"surrogpu_format": str(manifest["format"])})


def from_tables(manifest: dict[str, Any], tables: list[pa.Table]) -> tuple[Records, Causes]:
    """The records that these tables hold. A later row for the same evaluation replaces an earlier."""
    names = _value_columns(manifest["problem"])
    batches = [batch for table in tables for batch in table.to_batches() if batch.num_rows]
    size = max((int(batch["evaluation"].to_numpy().max()) + 1 for batch in batches), default=0)
    widths = (len(names["x"]), len(names["f"]), len(names["g"]))
    records = Records.allocate(manifest["runs"], size, widths, "cpu")
    records.round.fill_(-1)
    causes: Causes = {}
    for batch in batches:
        where = (batch["run"].to_numpy() - manifest["first_run"], batch["evaluation"].to_numpy())
        for part, columns in names.items():
            if columns:
                getattr(records, part).numpy()[where] = np.stack(
                    [batch[c].to_numpy() for c in columns], 1
                )
        for part in ("round", "known_from"):
            getattr(records, part).numpy()[where] = batch[part].to_numpy()
        records.origin.numpy()[where] = _codes(batch["origin"], manifest["origins"])
        records.status.numpy()[where] = status = _codes(batch["status"], _STATUS_NAMES)
        for row in np.flatnonzero(status == Status.FAILED):
            causes[int(where[0][row]), int(where[1][row])] = batch["cause"][row].as_py()
    if missing := int(torch.count_nonzero(records.round < 0)):
        raise UsageError(f"{missing} stored evaluations are missing; restore the deleted files")
    return records, causes
