"""How time grows with the runs and the budget, and start-up."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import surrogpu
from benchmarks.survey.algorithms import MAIN, job
from benchmarks.survey.sizes import NO_OVERHEAD, Size, cost
from benchmarks.timing import Row, seconds, timed
from surrogpu.study.job import WORTH_COMPILING


def _seconds(name: str, runs: int, stretch: int = 1) -> float:
    algorithm, budget = job(name, Size())
    options = {"budget": budget * stretch, "runs": runs, "device": "cpu"}
    return cost(partial(surrogpu.optimize, Size().problem(), algorithm, **options))[0]


def _growth(quick: bool) -> Iterator[Row]:
    for name in MAIN:
        counts = [2, 20, 200, 2000][: 2 if quick else 4 if name == "nsga2" else 3]
        times = [_seconds(name, runs) for runs in counts]
        for runs, few, many in zip(counts[1:], times, times[1:], strict=False):
            yield Row(f"{name}, {runs:,} runs", "s", many, "ten times a tenth", 10 * few, 1)
    for name in ("nsga2", "nsga3", "moead", "rvea"):
        short, long = (_seconds(name, 11, stretch) for stretch in ((1, 10) if quick else (5, 50)))
        yield Row(
            f"{name}, ten times the budget", "s", long, "ten times the short", 10 * short, 1 / 1.1
        )


def _python(*arguments: str, **variables: str) -> None:
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, check=True, capture_output=True
    )


def _start_up(quick: bool) -> Iterator[Row]:
    bare = seconds(partial(_python, "-c", "import torch"))
    lines = {
        "import surrogpu": (("-c", "import surrogpu"), NO_OVERHEAD),
        "from surrogpu import optimize": (("-c", "from surrogpu import optimize"), None),
        "--help": (("-m", "surrogpu", "--help"), 1),
    }
    for what, (arguments, target) in lines.items():
        yield Row(what, "s", seconds(partial(_python, *arguments)), "import torch", bare, target)
    if quick:
        return
    code = "import surrogpu as s; s.optimize(s.problems.get('zdt1'), 'nsga2', budget=500, runs=8, compile=%s)"
    with tempfile.TemporaryDirectory() as cache:
        cold, eager = (
            timed(partial(_python, "-c", code % mode, TORCHINDUCTOR_CACHE_DIR=cache))[0]
            for mode in (True, False)
        )
    bred = 256 * job("nsga2", Size())[1] * Size().variables
    smallest = _seconds("nsga2", 256) * WORTH_COMPILING["cpu"] / bred
    what = (
        "a cold compilation, added to the smallest job that compiles (scaled up from a short one)"
    )
    yield Row(what, "s", smallest + cold - eager, "uncompiled", smallest, NO_OVERHEAD)


def rows(quick: bool) -> Iterator[Row]:
    for part in (_growth, _start_up):
        yield from part(quick)
