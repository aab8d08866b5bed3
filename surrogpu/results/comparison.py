"""Scoring results on benchmark problems, and comparing algorithms over their runs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu import problems
from surrogpu.problems import Benchmark
from surrogpu.results import indicators
from surrogpu.results.result import Result
from surrogpu.results.statistics import SIGNIFICANCE, rank_sum_test

HYPERVOLUME_REFERENCE = 1.1
MARKS = (
    f"Medians over runs. * is the best of its row; by the Wilcoxon rank-sum test at {SIGNIFICANCE}, "
    "- is significantly worse than it, and = is not."
)


class Score(NamedTuple):
    """A way to judge a front."""

    title: str
    higher_is_better: bool = False


SCORES = {
    "igd_targets": Score("IGD to the reference directions' targets"),
    "igd_plus": Score("IGD+ to 1,000 points of the true front"),
    "hypervolume": Score("Hypervolume (scaled, reference 1.1)", True),
}


@dataclass(frozen=True)
class Contest:
    """Several algorithms' results on one benchmark problem."""

    label: str
    problem: Benchmark
    results: dict[str, Result]

    @classmethod
    def of(cls, label: str, results: dict[str, Result]) -> "Contest":
        """The problem is rebuilt from the first result's manifest."""
        described = next(iter(results.values())).manifest["problem"]
        return cls(label, problems.get(described["name"], **described["benchmark"]), results)

    def score(
        self, name: str, algorithm: str, at: indicators.Counts = None
    ) -> Float[Tensor, "runs ..."]:
        """One of `SCORES` for each run of an algorithm."""
        result = self.results[algorithm]
        if name == "igd_targets":
            return result.indicator("igd", self.problem.reference_targets(), at)
        if name == "igd_plus":
            return result.indicator(name, self.problem.reference_front(), at)
        ideal, nadir = self.problem.dense_front.aminmax(dim=0)
        reference = torch.full_like(ideal, HYPERVOLUME_REFERENCE)
        return indicators.hypervolume(
            (result.f - ideal) / (nadir - ideal), reference, result.feasible, at
        )


class Table(NamedTuple):
    """Text cells under a title."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        """For a terminal."""
        from tabulate import tabulate

        return f"{self.title}\n{tabulate(self.rows, self.header, disable_numparse=True)}"


def marked_medians(
    samples: dict[str, np.ndarray], higher_is_better: bool = False
) -> dict[str, str]:
    """Each sample's median, with its mark against the best one (see `MARKS`)."""
    medians = {name: float(np.median(values)) for name, values in samples.items()}
    best = (max if higher_is_better else min)(medians, key=medians.__getitem__)

    def mark(name: str) -> str:
        if len(samples) == 1:
            return ""
        if name == best and list(medians.values()).count(medians[best]) == 1:
            return " *"
        return " -" if rank_sum_test(samples[name], samples[best]) < SIGNIFICANCE else " ="

    return {name: f"{median:.4g}{mark(name)}" for name, median in medians.items()}


def scores_for(contests: list[Contest]) -> dict[str, Score]:
    """`SCORES`, less the hypervolume where its exact value would take hours."""
    few = all(contest.problem.objectives <= 5 for contest in contests)
    return {name: score for name, score in SCORES.items() if few or name != "hypervolume"}


def median_tables(contests: list[Contest]) -> list[Table]:
    """A table for each score: problems down, algorithms across."""
    names = list(dict.fromkeys(name for contest in contests for name in contest.results))
    tables = []
    for key, score in scores_for(contests).items():
        rows = []
        for contest in contests:
            samples = {name: contest.score(key, name).numpy() for name in contest.results}
            cells = marked_medians(samples, score.higher_is_better)
            rows.append([contest.label, *(cells.get(name, "") for name in names)])
        tables.append(Table(score.title, ["problem", *names], rows))
    return tables
