"""A user's own problem from the command line: run it, ask, tell, or report."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from surrogpu import algorithms
from surrogpu.algorithms import Algorithm
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.cli.plan import BUDGET
from surrogpu.errors import UsageError
from surrogpu.problems import Problem
from surrogpu.results.result import Result, load
from surrogpu.results.store import Store
from surrogpu.running.job import Options
from surrogpu.running.lab import tell_sheet, write_trials
from surrogpu.running.optimize import OF_OPTIMIZER, optimize
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.runner import Policy

_PRINTED_ROWS = 20


def _given(config: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: config[name] for name in names if config.get(name) is not None}


def _problem(config: dict[str, Any], manifest: dict[str, Any] | None) -> Problem:
    given = config.get("problem") or {}
    if given.keys() == {"file"}:
        return Problem.from_yaml(given["file"])
    if given or not manifest:
        raise UsageError("name your problem's file, as in problem=beam.yaml, and no problem.KEY")
    described = manifest["problem"]
    if "benchmark" in described or None in described["require"]:
        raise UsageError(f"the problem in {config['directory']} needs code; tell it from Python")
    return Problem(**described)


def _changes(stored: dict[str, Any], usual: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The settings that turn one described algorithm into another, or a step towards it."""
    for key in stored.keys() & usual.keys() - {"kind"}:
        if not (isinstance(stored[key], dict) and isinstance(usual[key], dict)):
            yield from [(key, stored[key])] if stored[key] != usual[key] else []
        elif stored[key].get("kind") != usual[key].get("kind"):
            yield key, stored[key].get("kind")
        else:
            yield from _changes(stored[key], usual[key])


def _algorithm(config: dict[str, Any], manifest: dict[str, Any] | None) -> Algorithm:
    given = config.get("algorithm") or {}
    if given or not manifest:
        return algorithms.get(**{"name": DEFAULT} | given)
    algorithm = algorithms.get(manifest["name"])
    # A part that is swapped has settings of its own.
    for _ in range(3):
        algorithm = algorithm.replace(**dict(_changes(manifest["algorithm"], algorithm.describe())))
    return algorithm


def _optimizer(config: dict[str, Any], directory: Path) -> Optimizer:
    """What the command leaves out is as the directory has it."""
    store = Store(directory)
    begun = store.manifest_path.exists() or config["action"] == "tell"
    manifest = store.read_manifest() if begun else None
    options = _given(manifest or {}, *Options.model_fields)
    options |= _given(config, *Options.model_fields, *OF_OPTIMIZER) | {"directory": directory}
    return Optimizer(_problem(config, manifest), _algorithm(config, manifest), **options)


def _ask(config: dict[str, Any], directory: Path) -> None:
    numbered = (directory / f"ask-{number:03}.csv" for number in count(1))
    path = Path(config["file"] or next(path for path in numbered if not path.exists())).expanduser()
    if config["file"] and (path.exists() or not path.parent.is_dir()):
        raise UsageError(f"{path} exists, or its folder does not; name a new file")
    with _optimizer(config, directory) as optimizer:
        again = config["count"] == 0
        trials = optimizer.pending() if again else optimizer.ask(config["count"])
        if trials:
            write_trials(optimizer, trials, path)
            print(f"{len(trials)} designs are in {path}. Fill in their outputs, then run:")
            print(f"  python -m surrogpu tell directory={directory} file={path}")
        elif not again:
            print(
                "No design is left. A larger budget= goes on, and count=0 lists the pending ones."
            )
        _progress(optimizer)


def _tell(config: dict[str, Any], directory: Path) -> None:
    if not config["file"]:
        raise UsageError("tell needs the sheet with the results, as in file=results.csv")
    with _optimizer(config, directory) as optimizer:
        counts = tell_sheet(optimizer, Path(config["file"]))
        print(f"Rows: {', '.join(f'{n} {what}' for what, n in counts.items()) or 'none'}.")
        _progress(optimizer)
    _summarise(optimizer.result())


def _progress(optimizer: Optimizer) -> None:
    print(
        f"Of the budget of {optimizer.job.task.budget}, {optimizer.finished} are finished and "
        f"{optimizer.asked - optimizer.finished} pending."
    )


def _run(config: dict[str, Any], directory: Path) -> None:
    problem, algorithm = _problem(config, None), _algorithm(config, None)
    if problem.function is None:
        raise UsageError(f"{problem.name} has no function or command; add one, or use ask and tell")
    options = _given(config, *Options.model_fields, *Policy.model_fields, *OF_OPTIMIZER)
    print(f"Saving to {directory}", flush=True)
    options = {"budget": BUDGET} | options | {"directory": directory}
    _summarise(optimize(problem, algorithm, progress=True, **options))


def _summarise(result: Result, path: str | None = None) -> None:
    front = result.front().to_frame()
    text = front.to_string(max_rows=_PRINTED_ROWS, float_format="{:.5g}".format)
    print(f"\nThe front has {len(front)} designs:\n{text}" if len(front) else "\nNo front yet.")
    print(f"Report: {result.report(path)}")


def run_study(config: dict[str, Any]) -> None:
    """Carry out the config's action."""
    directory = Path(str(config["directory"])).expanduser()
    if config["action"] == "report":
        _summarise(load(directory), config["file"])
    else:
        {"run": _run, "ask": _ask, "tell": _tell}[config["action"]](config, directory)
