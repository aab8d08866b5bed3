"""A user's own problem from the command line: run it, ask, tell, or report."""

import shlex
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas

from surrogpu import algorithms
from surrogpu.algorithms import Algorithm
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.cli.sweeps import is_sweep, run_merge, run_sweeps
from surrogpu.data.sheets.files import check_new_file
from surrogpu.errors import UsageError
from surrogpu.problems import Problem
from surrogpu.result import Result, load
from surrogpu.running.lab import tell_sheet, write_trials
from surrogpu.running.optimize import OF_OPTIMIZER, optimize
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.runner import Policy
from surrogpu.storage.manifest import Manifest
from surrogpu.storage.store import Store
from surrogpu.study.job import Options

_PRINTED_ROWS = 20


def _given(config: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: config[name] for name in names if config.get(name) is not None}


def _manifest(directory: Path) -> Manifest | None:
    store = Store(directory)
    return store.read_manifest() if store.manifest_path.exists() else None


def _problem(config: dict[str, Any], manifest: Manifest | None) -> Problem:
    given = config.get("problem") or {}
    if given.keys() == {"file"}:
        return Problem.from_yaml(given["file"])
    if given or not manifest:
        raise UsageError("name your problem's file, as in problem=beam.yaml, and no problem.KEY")
    described = manifest["problem"]
    if "benchmark" in described or None in described["require"]:
        raise UsageError(f"the problem in {config['directory']} needs code; tell it from Python")
    print(
        f"The problem is as stored in {config['directory']}; problem=FILE checks it against a file."
    )
    return Problem(**described)


def _algorithm(config: dict[str, Any]) -> Algorithm | None:
    return (
        algorithms.get(**{"name": DEFAULT} | config["algorithm"])
        if config.get("algorithm")
        else None
    )


def _optimizer(config: dict[str, Any], directory: Path) -> Optimizer:
    """What the command leaves out is as the directory has it."""
    manifest = (
        Store(directory).read_manifest() if config["action"] == "tell" else _manifest(directory)
    )
    options = _given(manifest or {}, *Options.model_fields)
    options |= _given(config, *OF_OPTIMIZER) | {"directory": directory}
    return Optimizer(_problem(config, manifest), _algorithm(config), **options)


def _ask(config: dict[str, Any], directory: Path) -> None:
    numbered = (directory / f"ask-{number:03}.csv" for number in count(1))
    path = Path(config["file"] or next(path for path in numbered if not path.exists())).expanduser()
    if config["file"]:
        check_new_file(path)
    with _optimizer(config, directory) as optimizer:
        again = config["count"] == 0
        trials = optimizer.pending() if again else optimizer.ask(config["count"])
        if trials:
            write_trials(optimizer.study, trials, path)
            print(f"{len(trials)} designs are in {path}. Fill in their outputs, then run:")
            print(
                "  python -m surrogpu tell", shlex.join([f"directory={directory}", f"file={path}"])
            )
        elif not again:
            print(
                "No design is left. A larger budget= goes on, and count=0 lists the pending ones."
            )
        _progress(optimizer)


def _tell(config: dict[str, Any], directory: Path) -> None:
    if not config["file"]:
        raise UsageError("tell needs the sheet with the results, as in file=results.csv")
    with _optimizer(config, directory) as optimizer:
        counts = tell_sheet(optimizer.study, Path(config["file"]), config["correct"] is True)
        print(f"Rows: {', '.join(f'{n} {what}' for what, n in counts.items()) or 'none'}.")
        _progress(optimizer)
    _summarise(optimizer.result())


def _progress(optimizer: Optimizer) -> None:
    print(
        f"Of the budget of {optimizer.study.job.task.budget}, {optimizer.finished} are finished and "
        f"{optimizer.asked - optimizer.finished} pending."
    )


def _run(config: dict[str, Any], directory: Path) -> None:
    problem, algorithm = _problem(config, None), _algorithm(config)
    if problem.function is None:
        raise UsageError(f"{problem.name} has no function or command; add one, or use ask and tell")
    options = _given(config, *Policy.model_fields, *OF_OPTIMIZER)
    options = _given(_manifest(directory) or {}, "budget") | options | {"directory": directory}
    print(f"Saving to {directory}", flush=True)
    if is_sweep(config):
        del options["directory"]
        run_sweeps(config, [(problem, algorithm or algorithms.get(DEFAULT), options, directory)])
    else:
        _summarise(optimize(problem, algorithm, progress=True, **options))


def _summarise(result: Result, path: str | None = None) -> None:
    front, kind = result.front().to_frame(), "front"
    if result.goes_by_estimates():
        front = pandas.DataFrame.from_dict(result.shortlist(), "index").rename_axis("evaluation")
        kind = "estimated front"
    text = front.to_string(max_rows=_PRINTED_ROWS, float_format="{:.5g}".format)
    print(f"\nThe {kind} has {len(front)} designs:\n{text}" if len(front) else "\nNo front yet.")
    print(f"Report: {result.report(path)}")


def run_study(config: dict[str, Any]) -> None:
    """Carry out the config's action."""
    directory = Path(str(config["directory"])).expanduser()
    if config["action"] == "report":
        _summarise(load(directory), config["file"])
    elif config["action"] == "merge":
        run_merge(config)
    else:
        {"run": _run, "ask": _ask, "tell": _tell}[config["action"]](config, directory)
