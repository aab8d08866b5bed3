"""Comparing merged runs: ranks, paired tests, and each setting's effect."""

from pathlib import Path

import numpy as np
import pandas

from surrogpu.data.sheets.text_files import write_csv
from surrogpu.reports import plots
from surrogpu.reports.comparison import ComparisonTables, Table
from surrogpu.reports.report import write_page, write_tables
from surrogpu.reports.study_plots import shown
from surrogpu.results.merging import OF_THE_JOB, OWN_COLUMNS, SCORE, Merged
from surrogpu.results.statistics import (
    against_the_best,
    can_be_significant,
    rank_difference_test,
    signed_rank_test,
)

_MOST_LEVELS = 8
_MOST_SHOWN = 1000
_LEGEND = (
    "Finished runs are ranked by IGD+ within each problem and seed; 0 is the best rank and 1 the worst. "
    "p is against the first row, on the runs that both have, with Holm's correction for all pairs. It is "
    "of Wilcoxon's signed-rank test or, where there are too many pairs for that, of the difference in "
    "ranks. An effect is the share of the ranks' variance that a setting explains, beyond chance."
)


def _labelled(runs: pandas.DataFrame) -> pandas.DataFrame:
    """With each run's contender: its algorithm, and the settings that vary within that on a problem."""
    settings = runs.columns.difference(OWN_COLUMNS)
    runs = runs.assign(contender=runs.algorithm)
    for _, own in runs.groupby("algorithm"):
        for name in settings:
            among = runs if name in OF_THE_JOB else own
            if among.groupby("problem")[name].nunique(dropna=False).max() > 1:
                runs.loc[own.index, "contender"] += f" {name}=" + own[name].map(_exact)
    return runs


def _exact(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _level(value: object) -> str:
    if isinstance(value, pandas.Interval):
        return f"{value.left:.4g} to {value.right:.4g}"
    return shown(value)


def _p_values(scores: pandas.DataFrame, ranks: pandas.DataFrame) -> list[str]:
    """Of each further column against the first. The choice of test depends only on the counts."""
    best, *others = scores
    count, size = len(others) + 1, scores.notna().sum(axis=1)
    shared = scores[others].notna().mul(scores[best].notna(), axis=0).astype(bool)
    least = 2.0 ** (1 - shared.sum().to_numpy())
    if count <= 2 or can_be_significant(least.min(), count):
        # Logarithms let problems of any difficulty count alike.
        logs = np.log(scores.clip(1e-12, 1e12))
        p = np.array(
            [signed_rank_test(*logs[[best, other]].dropna().to_numpy().T) for other in others]
        )
    else:
        # Of the difference between two ranks from 0 to 1, among `size` that are shuffled.
        variance = shared.mul(size * (size + 1) / (6 * (size - 1).clip(1) ** 2), axis=0).sum()
        p = rank_difference_test(ranks[others].sub(ranks[best], axis=0).sum(), variance)
        least = rank_difference_test(shared.sum(), variance)
    return [
        f"{value:.2g}" if is_possible else "too few runs"
        for value, is_possible in zip(
            against_the_best(p), can_be_significant(least, count), strict=True
        )
    ]


def _ranks(runs: pandas.DataFrame) -> Table:
    table = runs.pivot(
        index=["problem", "seed", "run"], columns="contender", values=[SCORE, "rank"]
    )
    scores = table[SCORE]
    by_contender = (
        runs.groupby("contender")["rank"].agg(["mean", "size"]).sort_values("mean", kind="stable")
    )
    corrected = ["", *_p_values(scores[by_contender.index], table["rank"])]
    rows = [
        [
            name,
            f"{rank:.3f}",
            f"{scores[name].median():.4g}" if runs.problem.nunique() == 1 else "",
            str(count),
            p,
        ]
        for (name, rank, count), p in zip(by_contender.itertuples(), corrected, strict=True)
    ]
    return Table("Ranks", ["contender", "mean rank", "median IGD+", "runs", "p"], rows)


def _effects(runs: pandas.DataFrame) -> tuple[Table, list[plots.Figure]]:
    rows, figures = [], []
    for algorithm, own in runs.groupby("algorithm"):
        for name in own.columns.difference([*OWN_COLUMNS, "contender", "rank"]):
            if own.groupby("problem")[name].nunique(dropna=False).max() < 2:
                continue
            many = own[name].nunique() > _MOST_LEVELS and pandas.api.types.is_numeric_dtype(
                own[name]
            )
            level = pandas.qcut(own[name], 4, duplicates="drop") if many else own[name]
            ranks = own["rank"].groupby(level, observed=True, dropna=False)
            share = ranks.transform("mean").var() / max(own["rank"].var(), 1e-300)
            # As the adjusted R²: each level explains some variance by chance alone.
            share = max(0, 1 - (1 - share) * (len(own) - 1) / max(len(own) - ranks.ngroups, 1)) * (
                len(own) > ranks.ngroups
            )
            means = {_level(value): rank for value, rank in ranks.mean().items()}
            listed = "; ".join(f"{value}: {rank:.2f}" for value, rank in means.items())
            rows.append([algorithm, name, f"{share:.2f}", listed])
            bars = {"type": "bar", "x": list(map(plots.text, means)), "y": list(means.values())}
            figures.append(plots.figure([bars], algorithm, name, "mean rank"))
            figures[-1]["layout"]["xaxis"]["type"] = "category"
    rows.sort(key=lambda row: row[2], reverse=True)
    return Table("Effects", ["algorithm", "setting", "effect", "mean rank by value"], rows), figures


def _gaps(runs: pandas.DataFrame) -> list[list[str]]:
    """Runs that other contenders have."""
    counts = runs.groupby(["problem", "contender"]).size().unstack(fill_value=0)
    wanted = runs.drop_duplicates(["problem", "seed", "run"]).problem.value_counts()
    short = counts.rsub(wanted, axis=0).stack()
    return [
        [f"{name} on {problem}", f"{count} runs are missing"]
        for (problem, name), count in short[short > 0].items()
    ]


def findings(merged: Merged) -> ComparisonTables:
    """Unfinished runs are listed, and not ranked."""
    runs = _labelled(merged.runs)
    troubles = [*map(list, merged.troubles), *_gaps(runs)]
    tables = {}
    figures: list[plots.Figure] = []
    if len(runs := runs[runs.finished]):
        blocks = runs.groupby(["problem", "seed", "run"])[SCORE]
        runs = runs.assign(rank=((blocks.rank() - 1) / (blocks.transform("size") - 1)).fillna(0.5))
        tables["ranks"], (tables["effects"], figures) = _ranks(runs), _effects(runs)
    tables["missing"] = Table("Missing or failed", ["where", "what"], troubles)
    return ComparisonTables(tables, _LEGEND, {"effects": figures})


def write_merged(directory: Path, merged: Merged) -> ComparisonTables:
    """runs.csv, tables/ and merged.html."""
    found = findings(merged)
    (directory / "runs.csv").unlink(missing_ok=True)
    cells = merged.runs.astype(object).where(merged.runs.notna(), "")
    write_csv(directory / "runs.csv", [list(cells), *cells.to_numpy().tolist()])
    write_tables(directory / "merged", found)
    tables = [
        table._replace(rows=table.rows[:_MOST_SHOWN])
        for table in found.tables.values()
        if table.rows
    ]
    write_page(
        directory / "merged.html",
        "merged",
        title=f"{len(merged.runs):,} runs",
        tables=tables,
        findings=found,
    )
    return found
