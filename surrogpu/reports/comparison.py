"""Scoring results on benchmark problems, and comparing algorithms over their runs."""

__lazy_modules__ = ["tabulate"]

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from tabulate import tabulate
from torch import Tensor

from surrogpu import problems
from surrogpu.data.sheets.cells import as_cell
from surrogpu.problems import Benchmark
from surrogpu.reports import plots
from surrogpu.reports.radii import radii_figures
from surrogpu.results import indicators
from surrogpu.results.decisions import Decisions
from surrogpu.results.statistics import (
    SIGNIFICANCE,
    against_the_best,
    can_be_significant,
    rank_sum_test,
)

HYPERVOLUME_REFERENCE = 1.1
_CURVE_POINTS = 50
_CURVE_FRONT = 200
_MARKS = (
    f"Medians over runs. * is the best of its row. By the Wilcoxon rank-sum test at {SIGNIFICANCE}, "
    "with Holm's correction for all pairs, - is significantly worse than it and = is not; ? has too "
    "few runs for any difference to be significant. Bands hold the middle half of the runs."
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
class Comparison:
    """Several algorithms' results on one benchmark problem."""

    label: str
    problem: Benchmark
    results: Mapping[str, Decisions]

    @classmethod
    def of(cls, label: str, results: Mapping[str, Decisions]) -> "Comparison":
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


def middle_run(scores: np.ndarray) -> int:
    """The run with the median score, or the better of the middle two."""
    return int(scores.argsort()[(len(scores) - 1) // 2])


class Table(NamedTuple):
    """Text cells under a title."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self, style: str = "simple") -> str:
        """In one of tabulate's styles, or "csv"."""
        if style != "csv":
            return str(tabulate(self.rows, self.header, style, disable_numparse=True))
        rows = (map(as_cell, row) for row in [self.header, *self.rows])
        csv.writer(file := io.StringIO(), lineterminator="\n").writerows(rows)
        return file.getvalue()


class ComparisonTables(NamedTuple):
    """Tables by file name, how to read them, and each problem's figures."""

    tables: dict[str, Table]
    legend: str
    figures: dict[str, list[plots.Figure]]


def marked_medians(
    samples: dict[str, np.ndarray], higher_is_better: bool = False
) -> dict[str, str]:
    """Each sample's median, with its mark against the best one (see `_MARKS`)."""
    medians = {name: float(np.median(values)) for name, values in samples.items()}
    best = (max if higher_is_better else min)(medians, key=medians.__getitem__)

    others = [name for name in samples if name != best]
    p_values = against_the_best([rank_sum_test(samples[name], samples[best]) for name in others])
    marks = {best: " *" if others else ""}
    for name, p in zip(others, p_values, strict=True):
        apart = np.split(np.arange(len(samples[name]) + len(samples[best])), [len(samples[best])])
        marks[name] = " -" if p < SIGNIFICANCE else " ="
        if not can_be_significant(rank_sum_test(*apart), len(samples)):
            marks[name] = " ?"
        if medians[name] == medians[best]:
            marks[best] = marks[name].replace("-", "=")
    return {name: f"{median:.4g}{marks[name]}" for name, median in medians.items()}


def algorithms_of(comparisons: list[Comparison]) -> list[str]:
    """Every algorithm that takes part, in order."""
    return list(dict.fromkeys(name for comparison in comparisons for name in comparison.results))


def _median_table(key: str, comparisons: list[Comparison]) -> Table:
    names, rows = algorithms_of(comparisons), []
    for comparison in comparisons:
        samples = {name: comparison.score(key, name).numpy() for name in comparison.results}
        cells = marked_medians(samples, SCORES[key].higher_is_better)
        rows.append([comparison.label, *(cells.get(name, "") for name in names)])
    return Table(SCORES[key].title, ["problem", *names], rows)


def _figures(comparison: Comparison) -> list[plots.Figure]:
    """Convergence, then each algorithm's median run at four stages."""
    spent = min(result.f.shape[1] for result in comparison.results.values())
    at = np.unique(np.linspace(0, spent, _CURVE_POINTS + 1).round().astype(int))[1:]
    bands: dict[str, Sequence[np.ndarray]] = {}
    figures = []
    for name, result in comparison.results.items():
        scores = result.indicator(
            "igd_plus", comparison.problem.reference_front(_CURVE_FRONT), at
        ).numpy()
        # Interpolating would turn the infinity of a run without feasible designs into NaN.
        low, high = np.quantile(scores, [0.25, 0.75], axis=0, method="closest_observation")
        bands[name] = low, np.median(scores, axis=0), high
        run = middle_run(scores[:, -1])
        stages = {
            count: result.front(run, count).f
            for count in (spent // 5, 2 * spent // 5, 3 * spent // 5, spent)
        }
        title = f"{name}, median run ({run + result.manifest['first_run']})"
        figures.append(plots.fronts(title, comparison.problem.reference_front(), stages))
        figures += radii_figures(name, result)
    return [
        plots.curves("Convergence", f"IGD+ to {_CURVE_FRONT} points", at.tolist(), bands, log=True),
        *figures,
    ]


def general_findings(comparisons: list[Comparison]) -> ComparisonTables:
    """A table for each of `SCORES`, less the hypervolume where its exact value would take hours."""
    few = all(comparison.problem.objectives <= 5 for comparison in comparisons)
    tables = {key: _median_table(key, comparisons) for key in SCORES if few or key != "hypervolume"}
    return ComparisonTables(
        tables, _MARKS, {comparison.label: _figures(comparison) for comparison in comparisons}
    )
