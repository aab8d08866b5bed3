"""Table 1 and the figures of Yagoubi and Bederina (GECCO 2023), by their scoring rule.

Their "hypervolume" is that of jMetalPy's reference front less that of the population, unscaled, with
the reference point at 1. Lower is better.
"""

__lazy_modules__ = ["scipy.stats"]

import numpy as np
import torch
from jaxtyping import Float
from scipy.stats import rankdata
from torch import Tensor

from surrogpu.ops.ordering import take
from surrogpu.ops.selection import select_survivors
from surrogpu.reports import plots
from surrogpu.reports.comparison import Comparison, ComparisonTables, Table, algorithms_of
from surrogpu.reports.papers.published import published
from surrogpu.results import indicators
from surrogpu.results.decisions import Decisions

POPULATION = 100
BUDGETS = (1000, 5000, 15000)
# Of jMetalPy 1.5.5's front files, which are finite and so fall a little short of the true fronts.
_FRONT_VOLUMES = {
    "zdt1": 0.66616,
    "zdt2": 0.33283,
    "zdt3": 1.04403,
    "zdt6": 0.32562,
    "lz09_f9": 0.33233,
}
_FRONT_VOLUMES |= {f"lz09_f{number}": 0.66565 for number in (1, 2, 3, 4, 5, 7, 8)}


def populations(result: Decisions) -> list[Float[Tensor, "runs members objectives"]]:
    """The objectives of NSGA-II's population after each generation, rebuilt from the evaluations."""
    kept, history = result.f[:, :0], []
    for offspring in result.f.split(POPULATION, 1):
        merged = torch.cat([kept, offspring], 1)
        best, _ = select_survivors(
            merged, torch.zeros_like(merged[..., 0]), min(POPULATION, merged.shape[1])
        )
        history.append(kept := take(merged, best))
    return history


def gaps(comparison: Comparison, algorithm: str) -> Float[np.ndarray, "runs generations"]:
    """The paper's score after each generation. Its problems apart, the reference is 1.1 x the nadir."""
    front, whole = comparison.problem.dense_front, _FRONT_VOLUMES.get(comparison.problem.name)
    reference = torch.ones(2) if whole else 1.1 * front.amax(0)
    whole = whole or float(indicators.hypervolume(front.unsqueeze(0), reference))
    volumes = [
        indicators.hypervolume(f, reference) for f in populations(comparison.results[algorithm])
    ]
    return whole - torch.stack(volumes, 1).numpy()


def _curves(scores: dict[str, np.ndarray]) -> plots.Figure:
    bands = {
        name: (gap.mean(0) - gap.std(0), gap.mean(0), gap.mean(0) + gap.std(0))
        for name, gap in scores.items()
    }
    at = POPULATION * np.arange(1, next(iter(scores.values())).shape[1] + 1)
    return plots.curves(
        "Mean and standard deviation", "hypervolume gap", at.tolist(), bands, log=False
    )


def _fronts(comparison: Comparison, algorithm: str) -> plots.Figure:
    history = populations(comparison.results[algorithm])
    stages = sorted({min(count // POPULATION, len(history)) for count in (1000, 2000, 5000, 15000)})
    fronts = {stage * POPULATION: history[stage - 1][0] for stage in stages}
    return plots.fronts(
        f"{algorithm}, first run's population", comparison.problem.reference_front(), fronts
    )


def findings(comparisons: list[Comparison]) -> ComparisonTables:
    """The table with the paper's cells in brackets, the mean ranks, and each problem's two figures."""
    paper, names = published("gecco2023"), algorithms_of(comparisons)
    rows, agreements, figures = [], [], {}
    ranks: dict[int, list[np.ndarray]] = {}
    for comparison in comparisons:
        scores = {name: gaps(comparison, name) for name in comparison.results}
        figures[comparison.label] = [_curves(scores), _fronts(comparison, next(iter(scores)))]
        spent = next(iter(comparison.results.values())).f.shape[1]
        for budget in [budget for budget in BUDGETS if budget <= spent] or [spent]:
            at = {name: gap[:, (budget - 1) // POPULATION] for name, gap in scores.items()}
            cells = dict.fromkeys(names, "")
            for name, values in at.items():
                cells[name] = f"{values.mean():.3g} ± {values.std():.2g}"
                if cell := paper.get((comparison.label, name, str(budget))):
                    mean, deviation = float(cell["value"]), float(cell["deviation"])
                    agreements.append(float(f"{values.mean():.3g}") <= mean + 2 * deviation)
                    cells[name] += (
                        f" [{mean:.3g} ± {deviation:.2g}]{'' if agreements[-1] else ' !'}"
                    )
            rows.append([comparison.label, str(budget), *cells.values()])
            if len(at) == len(names):
                ranks.setdefault(budget, []).append(
                    rankdata([at[name].mean().round(9) for name in names])
                )

    rank_rows = [
        [str(budget), *(f"{rank:.2f}" for rank in np.mean(each, 0))]
        for budget, each in ranks.items()
    ]
    tables = {
        "hypervolume_gap": Table(
            "Hypervolume gap of the population", ["problem", "evaluations", *names], rows
        ),
        "mean_ranks": Table("Mean rank over the problems", ["evaluations", *names], rank_rows),
    }
    legend = "Mean ± standard deviation over runs; lower is better."
    if agreements:
        legend += (
            " The paper's figure is in brackets, and ! marks ours as over two of its deviations worse."
            f" {sum(agreements)} of its {len(agreements)} legible cells are matched or bettered."
        )
    return ComparisonTables(tables, legend, figures)
