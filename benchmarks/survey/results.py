"""Saving, loading, fronts, indicators and reports. A result has 20 evaluations for each of `points`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import moocore
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

import surrogpu
from benchmarks.survey.sizes import NO_OVERHEAD, Size, against, sizes
from benchmarks.timing import Row
from surrogpu import Result
from surrogpu.reports.comparison import Comparison, general_findings
from surrogpu.reports.report import write_report

optuna.logging.set_verbosity(optuna.logging.ERROR)


def _indicator_rows(size: Size, result: Result) -> Iterator[Row]:
    front, f = size.problem().reference_front().numpy(), result.f.numpy()
    each = cycle(f)
    peers = {
        "hypervolume": (moocore.hypervolume, f.max((0, 1))),
        "igd": (moocore.igd, front),
        "igd_plus": (moocore.igd_plus, front),
        "gd": (lambda points, ref: moocore.igd(ref, ref=points), front),
        "epsilon": (moocore.epsilon_additive, front),
    }
    for name, (function, reference) in peers.items():
        if name != "hypervolume" or size.objectives <= 3:

            def peer(function: object = function, reference: object = reference) -> float:
                return function(moocore.filter_dominated(next(each)), ref=reference)

            ours = partial(result.indicator, name, reference)
            yield against(name, size, ours, {"moocore": peer}, NO_OVERHEAD)


def _one_by_one(root: Path) -> Iterator[Row]:
    """As for a costly function: each result is on the disk before the next design is asked for."""
    size, names, kept = Size(runs=1), [f"x{index}" for index in range(10)], {}
    problem = surrogpu.Problem(
        lambda design: {"a": design["x0"], "b": sum(design.values())},
        variables=dict.fromkeys(names, (0, 1)),
        objectives={"a": "min", "b": "min"},
    )

    def ours() -> None:
        kept["ours"] = tempfile.mkdtemp(dir=root)
        surrogpu.optimize(problem, "random", budget=200, batch_size=1, directory=kept["ours"])

    def objective(trial: optuna.Trial) -> list[float]:
        return list(problem.function({n: trial.suggest_float(n, 0, 1) for n in names}).values())

    def storage() -> JournalStorage:
        return JournalStorage(JournalFileBackend(f"{kept['theirs']}/journal"))

    def theirs() -> None:
        kept["theirs"], sampler = tempfile.mkdtemp(dir=root), optuna.samplers.RandomSampler()
        study = optuna.create_study(storage=storage(), sampler=sampler, directions=["minimize"] * 2)
        study.optimize(objective, 200)

    yield against("200 evaluations, each saved", size, ours, {"Optuna": theirs})
    peer = {"Optuna": lambda: optuna.load_study(study_name=None, storage=storage()).trials}
    yield against("loading those", size, lambda: surrogpu.load(kept["ours"]), peer)


def _result_rows(size: Size, root: Path) -> Iterator[Row]:
    problem, options = size.problem(), {"budget": 20 * size.points, "runs": size.runs}

    def save() -> Result:
        return surrogpu.optimize(problem, "random", directory=tempfile.mkdtemp(dir=root), **options)

    def compare() -> None:
        comparisons = [Comparison.of("problem", {"nsga2": result})]
        write_report(root / "comparison.html", "", comparisons, general_findings(comparisons))

    search = surrogpu.algorithms.get("nsga2", population=size.points)
    result = surrogpu.optimize(problem, search, **options)
    each = cycle(result.f.numpy())
    yield against("random search, saved", size, save, {})
    yield against("load", size, partial(surrogpu.load, save().directory), {})
    yield against("to_frame", size, result.to_frame, {})
    yield against(
        "front",
        size,
        lambda: [result.front(run) for run in range(size.runs)],
        {"moocore": lambda: moocore.filter_dominated(next(each))},
        NO_OVERHEAD,
    )
    yield from _indicator_rows(size, result)
    yield against("the report that compares", size, compare, {})
    if size.runs == 1:
        yield against("a run's report", size, partial(result.report, root / "run.html"), {})


def rows(quick: bool) -> Iterator[Row]:
    factors = ["runs"] if quick else ["runs", "variables", "objectives", "points"]
    with tempfile.TemporaryDirectory() as root:
        yield from _one_by_one(Path(root))
        for size in sizes(*factors):
            yield from _result_rows(size, Path(root))
