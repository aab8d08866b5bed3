"""Folded sweeps against a plain batch and against a job per setting, and large jobs under a memory cap."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import surrogpu
from benchmarks.timing import Row, timed
from surrogpu import Real

SETTINGS, BUDGET = 32, 200
RANGES = {"crossover_eta": Real(1, 30), "mutation_eta": Real(5, 50), "shrink": Real(0.5, 0.9)}


def _command(line: str) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    with tempfile.TemporaryDirectory() as directory:
        words = [sys.executable, "-m", "surrogpu", *line.split(), f"directory={directory}"]
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
    assert status == 0, line
    return seconds, usage.ru_maxrss * 1024 / 1e9


def rows() -> Iterator[Row]:
    problem, runs = surrogpu.problems.get("zdt1"), SETTINGS * 11
    options = {"budget": 142, "device": "cpu"}
    surrogpu.optimize(problem, "tr_nsga2", **options)
    plain, _ = timed(lambda: surrogpu.optimize(problem, "tr_nsga2", runs=runs, **options))
    folded, _ = timed(
        lambda: surrogpu.sweep(problem, "tr_nsga2", RANGES, samples=SETTINGS, runs=11, **options)
    )
    yield Row(
        f"tr_nsga2, {SETTINGS} settings x 11",
        "s",
        folded / runs,
        "a plain batch",
        plain / runs,
        1 / 1.2,
    )

    values, job = (
        ",".join(map(str, range(1, SETTINGS + 1))),
        f"problem=zdt1 algorithm=tr_nsga2 runs=2 budget={BUDGET}",
    )
    folded, _ = _command(f"{job} sweep.crossover_eta=[{values}]")
    apart, _ = _command(f"-m {job} algorithm.crossover_eta={values}")
    yield Row(f"tr_nsga2, {SETTINGS} settings x 2", "s", folded, "a Hydra job each", apart, 3)

    for algorithm, runs in (("nsga2", 10_000), ("tr_nsga2", 1000)):
        seconds, peak = _command(
            f"problem=zdt1 algorithm={algorithm} runs={runs} budget=500 memory=4 shards=1"
        )
        yield Row(
            f"{algorithm}, {runs:,} runs saved and merged in {seconds:.0f} s",
            "GB",
            peak,
            "the cap",
            4,
            1,
        )
