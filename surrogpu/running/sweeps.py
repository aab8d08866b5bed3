"""Many settings of one algorithm, as few batches."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from surrogpu import algorithms
from surrogpu.algorithms import Algorithm
from surrogpu.errors import PLAN_FILE, OtherJob, UsageError
from surrogpu.evaluation.outcome import plain
from surrogpu.ops.designs import sobol
from surrogpu.ops.random import run_keys
from surrogpu.problems import Choice, Problem, as_problem
from surrogpu.result import Result
from surrogpu.running.optimize import optimize
from surrogpu.settings import Count, Settings, Whole
from surrogpu.study.compatibility import algorithm_for, check_directory
from surrogpu.study.job import Job, Options

MOST_SETTINGS = 100_000

type Place = str | os.PathLike[str] | None
type Setting = dict[str, Any]


class Split(Settings):
    """`sweep` describes these."""

    samples: Count | None = None
    runs: Count = 1
    shards: Count = 1
    shard: Whole | None = None


class Batch(NamedTuple):
    """One job's part of the settings that share their shapes. `rows` count settings x runs."""

    folder: str
    algorithm: Algorithm
    options: dict[str, Any]
    settings: list[tuple[int, Setting]]
    rows: range
    # What all the shards of the sweep have in common, and their folders.
    plan: dict[str, Any]


def _settings(given: Mapping[str, Any], samples: int | None) -> list[Setting]:
    if not isinstance(given, Mapping):
        raise UsageError('the settings of a sweep are a mapping, as in {"crossover_eta": [2, 20]}')
    given = {name: plain(v) if hasattr(v, "tolist") else v for name, v in given.items()}
    lists = {name: Choice(v) for name, v in given.items() if isinstance(v, list | range)}
    if (samples or math.prod(len(choice.options) for choice in lists.values())) > MOST_SETTINGS:
        raise UsageError(f"a sweep is limited to {MOST_SETTINGS:,} settings; take fewer samples")
    if samples:
        space = Problem(variables={**given, **lists}, objectives=1)
        unit = sobol(run_keys(0, 1), samples, space.space.dimensions)[0]
        drawn = space.schema.designs(space.space.decode(unit))
        return list({tuple(setting.values()): setting for setting in drawn}.values())
    for name in given.keys() - lists.keys():
        raise UsageError(
            f"give {name} a list of values for a grid, or samples=N to draw from its range"
        )
    grid = product(*(choice.options for choice in lists.values()))
    return [dict(zip(lists, values, strict=True)) for values in grid]


def _folds(algorithm: Algorithm, setting: Setting, name: str) -> bool:
    """Whether it may hold one value per run."""
    try:
        algorithm.replace(**setting | {name: [setting[name]] * 2})
    except UsageError:
        return False
    return True


def batches(algorithm: Algorithm, settings: Mapping[str, Any], split: Split) -> list[Batch]:
    """This shard's work."""
    shard = 0 if split.shard is None and split.shards == 1 else split.shard
    if shard is None or shard >= split.shards:
        raise UsageError(f"with shards={split.shards}, name a shard from 0 to {split.shards - 1}")
    listed, runs = _settings(settings, split.samples), split.runs
    algorithm.replace(**listed[0])
    folded = [
        name
        for name in listed[0]
        if _folds(algorithm, listed[0], name) and None not in (s[name] for s in listed)
    ]
    groups: dict[tuple[Any, ...], list[tuple[int, Setting]]] = {}
    for index, setting in enumerate(listed):
        shapes = tuple(item for item in setting.items() if item[0] not in folded)
        groups.setdefault(shapes, []).append((index, setting))

    whole = json.dumps([algorithm.describe(), listed, runs])
    plan: dict[str, Any] = {"sweep": hashlib.sha256(whole.encode()).hexdigest(), "folders": []}
    found, total, before = [], len(listed) * runs, 0
    for number, (shapes, members) in enumerate(groups.items()):
        size = len(members) * runs
        for part in range(before * split.shards // total, split.shards):
            start, stop = (total * edge // split.shards - before for edge in (part, part + 1))
            if start >= size:
                break
            if not (rows := range(size)[max(0, start) : max(0, stop)]):
                continue
            folder = f"group-{number}" + f"-shard-{part}-of-{split.shards}" * (split.shards > 1)
            plan["folders"].append(folder)
            if part == shard:
                values = {name: [members[row // runs][1][name] for row in rows] for name in folded}
                options = {"runs": len(rows), "first_run": rows.start, "streams": runs}
                own = algorithm.replace(**dict(shapes) | values)
                found.append(Batch(folder, own, options, members, rows, plan))
        before += size
    return found


def checked_batches(
    problem: Problem,
    algorithm: Algorithm,
    settings: Mapping[str, Any],
    directory: Place,
    options: dict[str, Any],
) -> list[Batch]:
    """Take the sweep's own options out of these, and check every batch before any runs."""
    if options.pop("first_run", 0):
        raise UsageError("a sweep is split with shards= and shard=, not with first_run")
    split = Split(**{name: options.pop(name) for name in options.keys() & Split.model_fields})
    general = {name: options[name] for name in options.keys() & Options.model_fields}
    planned = batches(algorithm, settings, split)
    for batch in planned:
        folder = None if directory is None else Path(directory, batch.folder).expanduser()
        job = Job.plan(
            problem, algorithm_for(folder, batch.algorithm), Options(**general | batch.options)
        )
        try:
            if folder:
                check_directory(folder, job.manifest())
        except OtherJob:
            raise UsageError(
                f"{directory} holds another sweep; repeat it to resume, or run further values, or "
                "another seed, in a new directory and merge the two"
            ) from None
    return planned


def run_batch(problem: Problem, batch: Batch, directory: Place, options: dict[str, Any]) -> Result:
    """In its own folder of the sweep's directory, beside the plan that tells a merge what is missing."""
    if directory is not None:
        (root := Path(directory).expanduser()).mkdir(parents=True, exist_ok=True)
        shared = [problem.describe(), options.get("budget"), options.get("seed", 0)]
        plan = batch.plan | {"of": hashlib.sha256(json.dumps(shared).encode()).hexdigest()}
        # Shards that share the directory write the same bytes.
        (root / PLAN_FILE).write_text(json.dumps(plan))
        directory = root / batch.folder
    return optimize(problem, batch.algorithm, directory=directory, **options | batch.options)


def sweep(
    problem: Problem,
    algorithm: str | Algorithm,
    settings: Mapping[str, Any],
    *,
    directory: Place = None,
    **options: Any,
) -> list[tuple[Setting, Result]]:
    """Each setting with the result of its runs. All settings get the same seeds.

    Args:
        problem: As for `optimize`.
        algorithm: A name, or an object.
        settings: A list of values by name, for a grid. With `samples`, also a `Real` or an `Integer`.
        directory: Each batch is saved in a folder of it.
        **options: Those of `optimize`, with `runs` per setting; `samples`, the size of a Sobol
            sample in place of the grid; `shards` and `shard`, to do only one part of the runs.

    Returns:
        A pair for each setting, in the grid's order.
    """
    problem = as_problem(problem)
    algorithm = algorithm if isinstance(algorithm, Algorithm) else algorithms.get(algorithm)
    found = {}
    for batch in checked_batches(problem, algorithm, settings, directory, options):
        result, runs, first = (
            run_batch(problem, batch, directory, options),
            batch.options["streams"],
            batch.rows.start,
        )
        for place, (index, setting) in enumerate(batch.settings):
            if own := range(max(first, place * runs), min(batch.rows.stop, (place + 1) * runs)):
                described = {
                    "algorithm": algorithm.replace(**setting).describe(),
                    "first_run": own.start % runs,
                }
                found[index] = (
                    setting,
                    result.of_runs(own.start - first, own.stop - first, described),
                )
    return [found[index] for index in sorted(found)]
