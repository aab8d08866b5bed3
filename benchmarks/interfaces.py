"""The same job through ask and tell, with a directory and from the command line, against `optimize`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator

import surrogpu
from benchmarks.timing import Row, seconds

JOBS = [("nsga2", "bnh", 1, 3000), ("nsga2", "dtlz2", 97, 9000), ("tr_nsga2", "osy", 7, 330)]


def job_rows(algorithm: str, name: str, runs: int, budget: int) -> Iterator[Row]:
    problem, options = (
        surrogpu.problems.get(name),
        {"runs": runs, "budget": budget, "device": "cpu"},
    )

    def by_ask_and_tell() -> None:
        optimizer = surrogpu.Optimizer(problem, algorithm, **options)
        while trials := optimizer.ask():
            f, g = problem.evaluate(trials.x)
            optimizer.tell(trials.ids.numpy(), f.numpy(), g.numpy())

    def with_directory() -> None:
        with tempfile.TemporaryDirectory() as folder:
            surrogpu.optimize(problem, algorithm, directory=folder, **options)

    def by_command() -> None:
        with tempfile.TemporaryDirectory() as folder:
            settings = options | {"problem": name, "algorithm": algorithm, "directory": folder}
            line = [f"{key}={value}" for key, value in settings.items()]
            subprocess.run(
                [sys.executable, "-m", "surrogpu", *line], check=True, capture_output=True
            )

    plain = seconds(lambda: surrogpu.optimize(problem, algorithm, **options))
    ways = {
        "ask and tell": by_ask_and_tell,
        "with a directory": with_directory,
        "command line, start-up and report included": by_command,
    }
    for way, work in ways.items():
        label = f"{algorithm} on {name}, {runs} x {budget}: {way}"
        yield Row(label, "s", seconds(work, 1 if work is by_command else 3), "optimize", plain)


def rows() -> Iterator[Row]:
    for job in JOBS:
        yield from job_rows(*job)
