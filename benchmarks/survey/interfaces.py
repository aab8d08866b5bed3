"""The same job through ask and tell and from the command line, against `optimize`."""

import io
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from unittest.mock import patch

from hydra.core.global_hydra import GlobalHydra

import surrogpu
from benchmarks.survey.algorithms import MAIN, job
from benchmarks.survey.sizes import NO_OVERHEAD, ODD, Size, against, cost
from benchmarks.timing import Row, timed
from surrogpu.cli.main import main
from surrogpu.running.many import Schedule


def _by_command(words: list[str]) -> float:
    """Seconds in the job itself, without reading the config, scoring and the report."""
    spent, run_jobs = [], Schedule.run

    def clocked(*arguments: object) -> None:
        spent.append(timed(lambda: run_jobs(*arguments))[0])
        raise StopIteration

    for _ in range(3):
        GlobalHydra.instance().clear()
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.object(sys, "argv", ["surrogpu", *words, f"directory={folder}"]),
            patch.object(Schedule, "run", clocked),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            suppress(StopIteration),
        ):
            main()
        if sum(spent) > 1:
            break
    return min(spent)


def _job_rows(name: str, size: Size, root: str) -> Iterator[Row]:
    (algorithm, budget), problem = job(name, size), size.problem()
    options = {"runs": size.runs, "budget": budget, "device": "cpu"}

    def by_ask_and_tell() -> None:
        optimizer = surrogpu.Optimizer(problem, algorithm, **options)
        while trials := optimizer.ask():
            f, g = problem.evaluate(trials.x)
            optimizer.tell(trials.ids.numpy(), f.numpy(), g.numpy())

    def with_directory() -> None:
        surrogpu.optimize(problem, algorithm, directory=tempfile.mkdtemp(dir=root), **options)

    plain = {
        "optimize": cost(partial(surrogpu.optimize, problem, algorithm, **options))[0] / size.runs
    }
    yield against(f"{name} by ask and tell", size, by_ask_and_tell, plain, NO_OVERHEAD)
    yield (saved := against(f"{name} with a directory", size, with_directory, plain, 0))

    usual = list(surrogpu.algorithms.get(name).walk())
    settings = options | {"problem": size.problem_name, "algorithm": name}
    settings |= {f"problem.{key}": value for key, value in problem.options.items()}
    settings |= {
        f"algorithm.{key}": value
        for key, value in algorithm.walk()
        if key in ("initial", "population", "training_points") and (key, value) not in usual
    }
    seconds = _by_command([f"{key}={value}" for key, value in settings.items()])
    what, peer = f"{name} by the command line, {size}", "optimize with a directory"
    yield Row(what, "ms", 1e3 * seconds / size.runs, peer, saved.ours, NO_OVERHEAD)


def rows(quick: bool) -> Iterator[Row]:
    for name in MAIN if quick else surrogpu.algorithms.names():
        chosen = [Size(runs=1)] if name == "qlognehvi" else [Size()]
        if name in MAIN:
            chosen += [Size(runs=1)] if quick else [Size(runs=1), Size(runs=256), ODD]
        for size in chosen:
            with tempfile.TemporaryDirectory() as root:
                yield from _job_rows(name, size, root)
