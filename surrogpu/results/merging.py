"""Every run under some directories as a row of one table. Only their fronts stay in memory."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import torch

from surrogpu import problems
from surrogpu.backend.isolation import one_thread
from surrogpu.errors import ERROR_FILE, PLAN_FILE, UsageError
from surrogpu.problems.fingerprint import changes
from surrogpu.results import indicators
from surrogpu.results.evaluations import Evaluations
from surrogpu.storage.manifest import Manifest
from surrogpu.storage.store import Store
from surrogpu.storage.tables import Layout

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
# Settings that two algorithms must share, to be compared fairly.
OF_THE_JOB = ("budget", "given")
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


def _settings(manifest: Manifest) -> dict[str, Any]:
    """By the names that users set them by. One that differs between parts keeps its path."""
    found = {key: manifest.get(key) for key in ("budget", "batch_size")}
    for path, value in _leaves(manifest["algorithm"]):
        if (name := path.rpartition(".")[2]) not in ("", "name"):
            found[name if found.get(name, value) == value else path] = value
    return {
        name: value if not isinstance(value, list) or len(value) == manifest["runs"] else str(value)
        for name, value in found.items()
    }


def _fronts(store: Store, layout: Layout) -> list[np.ndarray]:
    schema, runs = layout.schema, layout.manifest["runs"]
    if "benchmark" not in layout.manifest["problem"]:
        # A row of the user's may have been corrected, and only reading them all shows that.
        result = Evaluations.read(store.directory)
        return [schema.minimised(result.front(run).f).numpy() for run in range(runs)]
    fronts = [np.zeros((0, len(schema.objectives)))] * runs
    for batch in store.batches(
        [*map(layout.own, ("run", "evaluation", "status")), *schema.outputs]
    ):
        run, _ = layout.places(batch)
        status = batch[layout.own("status")].to_pandas()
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
    return fronts


def _problem_key(manifest: Manifest, known: list[Manifest]) -> str:
    """The same for results of one problem and function. `known` has a manifest for each so far."""

    def is_same(other: Manifest) -> bool:
        if other["problem"] != manifest["problem"]:
            return False
        if other.get("fingerprint") and manifest.get("fingerprint"):
            return not changes(other["fingerprint"], manifest["fingerprint"])
        return bool(other["function"] == manifest["function"])

    if not any(map(is_same, known)):
        known.append(manifest)
    return json.dumps(
        [manifest["problem"], next(i for i, other in enumerate(known) if is_same(other))]
    )


def _summarise(store: Store, known: list[Manifest]) -> tuple[pandas.DataFrame, list[np.ndarray]]:
    layout = Layout(manifest := store.read_manifest())
    runs = manifest["runs"]
    # A row may be both in the journal and in Parquet.
    done: dict[str, np.ndarray] = {
        name: np.zeros((runs, 0), bool) for name in ("ok", "failed", "given")
    }
    columns = [*map(layout.own, ("run", "evaluation", "status", "origin"))]
    for batch in store.batches(columns):
        run, evaluation = layout.places(batch)
        status, origin = (batch[layout.own(name)].to_pandas() for name in ("status", "origin"))
        for name, marks in done.items():
            done[name] = np.pad(marks, ((0, 0), (0, max(0, evaluation.max() + 1 - marks.shape[1]))))
            is_so = status.isin(["ok", "outside"]) if name == "ok" else status == name
            rows = (is_so & (origin != "imported")).to_numpy()
            rows = (
                origin.isin(["imported", "starting design"]).to_numpy() if name == "given" else rows
            )
            done[name][run[rows], evaluation[rows]] = True

    spent, index = (done["ok"] | done["failed"]).sum(1), np.arange(runs) + manifest["first_run"]
    table = {
        "problem": _problem_key(manifest, known),
        "algorithm": manifest["name"],
        "seed": manifest["seed"],
        "run": index % manifest["streams"] if manifest["streams"] else index,
        "evaluations": spent,
        "failed": (done["failed"] & ~done["ok"]).sum(1),
        "finished": (spent >= manifest["budget"]) | manifest["used_up"],
        "given": done["given"].sum(1),
        "directory": str(store.directory),
    }
    return pandas.DataFrame(table | _settings(manifest)), _fronts(store, layout)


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


@one_thread()
def merge(*directories: str | Path | list[str | Path]) -> Merged:
    """The runs in these directories and all below them. A run that is found twice counts once.

    Args:
        *directories: Paths, or lists of them.

    Returns:
        A DataFrame of `runs`, and the `troubles` that were found.
    """
    listed = [
        each for given in directories for each in (given if isinstance(given, list) else [given])
    ]
    roots = [Path(directory).expanduser().resolve() for directory in listed]
    for root in (root for root in roots if not root.is_dir()):
        raise UsageError(f"there is no directory {root}; check the path")
    tables, fronts, troubles = [], [], []
    known: list[Manifest] = []
    for path in _found(roots, ERROR_FILE):
        last_line = path.read_text(errors="replace").strip().rpartition("\n")[2]
        troubles.append((str(path.parent), f"failed: {last_line}"))
    for path in _found(roots, "manifest.json"):
        try:
            table, own = _summarise(Store(path.parent), known)
        except UsageError as error:
            troubles.append((str(path.parent), f"unreadable: {error}"))
        else:
            tables.append(table)
            fronts += own
    if not tables:
        raise UsageError(
            f"no result is under {', '.join(map(str, roots))}{''.join(f'; {a} {b}' for a, b in troubles[:3])}"
        )

    runs = pandas.concat(tables, ignore_index=True)
    labels: dict[str, str] = {}
    for key, rows in runs.groupby("problem", sort=False).groups.items():
        described = json.loads(key)[0]
        runs.loc[rows, SCORE] = _scores(described, [fronts[row] for row in rows])
        name, options = described["name"], described.get("benchmark")
        if namesakes := sum(json.loads(other)[0]["name"] == name for other in labels):
            name += f" {options}" if options else f" #{namesakes + 1}"
        labels[key] = name
    runs["problem"] = runs.problem.map(labels)

    identity = list(
        runs.columns.difference(["evaluations", "failed", "finished", "directory", SCORE])
    )
    runs = runs.sort_values("evaluations", kind="stable")
    kept = runs.groupby(identity, dropna=False)[SCORE].transform("last")
    rivals = runs[runs.finished & ~np.isclose(runs[SCORE], kept, rtol=1e-3)]
    runs = runs.drop_duplicates(identity, keep="last").sort_index()
    for some, what in (
        (runs[~runs.finished], "are unfinished"),
        (rivals, "are left out, since the same settings and seed have another result elsewhere"),
    ):
        troubles += [
            (folder, f"{n} runs {what}") for folder, n in some.groupby("directory").size().items()
        ]
    columns = [*OWN_COLUMNS[:2], *_varied(runs), *OWN_COLUMNS[2:]]
    return Merged(runs[columns].reset_index(drop=True), [*troubles, *_never_started(roots)])


def _varied(runs: pandas.DataFrame) -> list[str]:
    """The settings that tell runs apart, less a batch size that only follows from the others."""

    def varies(name: str, *within: str) -> bool:
        return bool(runs.groupby(list(within), dropna=False)[name].nunique(dropna=False).max() > 1)

    names = [
        name
        for name in runs.columns.difference(OWN_COLUMNS)
        if varies(name, "algorithm") or (name in OF_THE_JOB and varies(name, "problem"))
    ]
    others = [name for name in names if name != "batch_size"]
    return names if varies("batch_size", "algorithm", "problem", *others) else others


def _never_started(roots: list[Path]) -> list[tuple[str, str]]:
    """The folders that some sweep's plan lists, and that lie beside none of its copies."""
    places: dict[str, list[Path]] = {}
    for path in _found(roots, PLAN_FILE):
        places.setdefault(path.read_text(), []).append(path.parent)
    missing = []
    for plan, homes in places.items():
        there = {path.name for home in homes for path in home.iterdir()}
        with suppress(ValueError, KeyError):
            missing += [
                (f"{name} of {homes[0]}", "has not started")
                for name in json.loads(plan)["folders"]
                if name not in there
            ]
    return missing


def _found(roots: Iterable[Path], name: str) -> list[Path]:
    """A simulator's own files lie under `evaluations`, and may have any name."""
    paths = {
        path
        for root in roots
        for path in root.rglob(name)
        if "evaluations" not in path.relative_to(root).parts
    }
    return sorted(paths)
