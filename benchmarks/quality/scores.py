"""Scores on disk, a row per run, so that an interrupted benchmark goes on where it stopped."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas
from torch import Tensor

from benchmarks.quality import cases

# The peers need minutes for a run, so their scores are kept with the project.
KEPT = Path(__file__).with_name("scores.csv")


class Trial(NamedTuple):
    optimiser: str
    version: str
    problem: str
    noisy: bool
    batch: int
    budget: int
    seed: int


def read() -> pandas.DataFrame:
    columns = [*Trial._fields, "runs", "missing", "seconds"]
    return pandas.read_csv(KEPT) if KEPT.exists() else pandas.DataFrame(columns=columns)


def record(trial: Trial, run: Callable[[Trial], Tensor]) -> None:
    """Unless it is there already. `run` gives each run's designs; seconds are of CPU time per run."""
    if trial in set(read()[list(Trial._fields)].itertuples(index=False, name=None)):
        return
    began = time.process_time()
    designs = run(trial)
    seconds = round((time.process_time() - began) / len(designs), 3)
    scores = [float(f"{cases.missing(trial.problem, x):.5g}") for x in designs]
    rows = [
        trial._asdict() | {"runs": len(designs), "missing": score, "seconds": seconds}
        for score in scores
    ]
    pandas.DataFrame(rows).to_csv(KEPT, mode="a", header=not KEPT.exists(), index=False)
    print(*trial, f"missing {pandas.Series(scores).median():.3g} in {seconds} s", flush=True)
