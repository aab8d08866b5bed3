"""Every run under some directories as a row of one table. Only fronts are held in memory."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import torch

from surrogpu import problems
from surrogpu.errors import ERROR_FILE, UsageError
from surrogpu.results import indicators
from surrogpu.results.store import Store
from surrogpu.results.tables import Layout

SCORE = "igd_plus"
# The columns of `Merged.runs` that are not settings.
OWN_COLUMNS = [
    "problem",
    "algorithm",
    "seed",
    "run",
    "evaluations",
    "failed",
    "finished",
    SCORE,
    "directory",
]
_REFERENCE_POINTS = 1000


class Merged(NamedTuple):
    """A row per distinct run, and what is missing or has failed, by folder."""

    runs: pandas.DataFrame
    troubles: list[tuple[str, str]]


def _leaves(described: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in described.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{path}{key}.")
        else:
            yield (path.rstrip(".") if key == "kind" else path + key), value


def _settings(manifest: dict[str, Any]) -> dict[str, Any]:
    """By the names that users set them by. One that differs between parts keeps its path."""
    found = {key: manifest[key] for key in ("budget", "batch_size")}
    for path, value in _leaves(manifest["algorithm"]):
        if (name := path.rpartition(".")[2]) not in ("", "name"):
            found[name if found.get(name, value) == value else path] = value
    return {
        name: value if not isinstance(value, list) or len(value) == manifest["runs"] else str(value)
        for name, value in found.items()
    }


def _summarise(store: Store) -> tuple[pandas.DataFrame, list[np.ndarray]]:
    layout = Layout(manifest := store.read_manifest())
    schema, runs = layout.schema, manifest["runs"]
    fronts = [np.zeros((0, len(schema.objectives)))] * runs
    # A row may be both in the journal and in Parquet.
    done: dict[str, np.ndarray] = {name: np.zeros((runs, 0), bool) for name in ("ok", "failed")}
    columns = [*map(layout.own, ("run", "evaluation", "status", "origin")), *schema.outputs]
    for batch in store.batches(columns):
        run, evaluation = layout.places(batch)
        status, origin = (batch[layout.own(name)].to_pandas() for name in ("status", "origin"))
        for name, marks in done.items():
            done[name] = np.pad(marks, ((0, 0), (0, max(0, evaluation.max() + 1 - marks.shape[1]))))
            rows = ((status == name) & (origin != "imported")).to_numpy()
            done[name][run[rows], evaluation[rows]] = True
        f, g = (
            torch.from_numpy(
                np.array([batch[n].to_numpy() for n in names]).reshape(len(names), len(run)).T
            )
            for names in (schema.objectives, schema.constraints)
        )
        good = (status == "ok").to_numpy() & schema.within_limits(f, g).numpy()
        values = schema.minimised(f).numpy()[good]
        for index, rows in pandas.Series(run[good]).groupby(run[good]).indices.items():
            points = np.vstack([fronts[index], values[rows]])
            fronts[index] = points[indicators.non_dominated(points)]
    spent, index = (done["ok"] | done["failed"]).sum(1), np.arange(runs) + manifest["first_run"]
    table = {
        "problem": json.dumps([manifest["problem"], manifest["function"]]),
        "algorithm": manifest["name"],
        "seed": manifest["seed"],
        "run": index % manifest["streams"] if manifest["streams"] else index,
        "evaluations": spent,
        "failed": (done["failed"] & ~done["ok"]).sum(1),
        "finished": (spent >= manifest["budget"]) | manifest["used_up"],
        "directory": str(store.directory),
    }
    return pandas.DataFrame(table | _settings(manifest)), fronts


def _scores(described: dict[str, Any], fronts: list[np.ndarray]) -> list[float]:
    """IGD+ to the true front or, without one, to the best of all runs, scaled by that front."""
    if "benchmark" in described:
        best = problems.get(described["name"], **described["benchmark"]).reference_front().numpy()
    else:
        best = np.vstack(fronts)
        best = best[indicators.non_dominated(best)]
        best = best[best[:, 0].argsort()][:: len(best) // _REFERENCE_POINTS + 1]
    if not len(best):
        return [np.inf] * len(fronts)
    span = np.where((span := np.ptp(best, axis=0)) > 0, span, 1)
    return [
        indicators.igd_plus(torch.from_numpy(f / span)[None], best / span).item() for f in fronts
    ]


def merge(*directories: str | Path) -> Merged:
    """The runs in these directories and all below them. A run that is found twice counts once."""
    roots = [Path(directory).expanduser().resolve() for directory in directories]
    for root in (root for root in roots if not root.is_dir()):
        raise UsageError(f"there is no directory {root}; check the path")
    tables, fronts, troubles = [], [], []
    for path in _found(roots, ERROR_FILE):
        last_line = path.read_text(errors="replace").strip().rpartition("\n")[2]
        troubles.append((str(path.parent), f"failed: {last_line}"))
    for path in _found(roots, "manifest.json"):
        try:
            table, own = _summarise(Store(path.parent))
        except UsageError as error:
            troubles.append((str(path.parent), f"unreadable: {error}"))
        else:
            tables.append(table)
            fronts += own
    if not tables:
        raise UsageError(
            f"no result is under {', '.join(map(str, roots))}{''.join(f'; {a} {b}' for a, b in troubles[:3])}"
        )

    runs = pandas.concat(tables, ignore_index=True).sort_values("evaluations", kind="stable")
    identity = runs.columns.difference(["evaluations", "failed", "finished", "directory"])
    runs = runs.drop_duplicates(identity, keep="last").sort_index()
    labels: dict[str, str] = {}
    for key, rows in runs.groupby("problem", sort=False).groups.items():
        described = json.loads(key)[0]
        runs.loc[rows, SCORE] = _scores(described, [fronts[row] for row in rows])
        namesakes = sum(json.loads(other)[0]["name"] == described["name"] for other in labels)
        labels[key] = described["name"] + f" #{namesakes + 1}" * bool(namesakes)
    runs["problem"] = runs.problem.map(labels)
    troubles += [
        (folder, f"{count} runs are unfinished")
        for folder, count in runs[~runs.finished].groupby("directory").size().items()
    ]
    varied = [
        name
        for name in runs.columns.difference(OWN_COLUMNS)
        if runs.groupby("algorithm")[name].nunique(dropna=False).max() > 1
        or (name == "budget" and runs.groupby("problem")[name].nunique().max() > 1)
    ]
    return Merged(
        runs[[*OWN_COLUMNS[:2], *varied, *OWN_COLUMNS[2:]]].reset_index(drop=True), troubles
    )


def _found(roots: Iterable[Path], name: str) -> list[Path]:
    """A simulator's own files lie under `evaluations`, and may have any name."""
    paths = {
        path
        for root in roots
        for path in root.rglob(name)
        if "evaluations" not in path.relative_to(root).parts
    }
    return sorted(paths)
