"""The report on one run of a user's problem, whose true front nobody knows."""

__lazy_modules__ = ["moocore"]

from collections import Counter
from pathlib import Path

import moocore
import numpy as np
import torch

from surrogpu.algorithms.base import Status
from surrogpu.results import indicators, plots, study_plots
from surrogpu.results.comparison import HYPERVOLUME_REFERENCE, Table
from surrogpu.results.decisions import front_rows
from surrogpu.results.report import write_page
from surrogpu.results.result import Result
from surrogpu.results.study_plots import Designs, shown
from surrogpu.results.what_if import FEWEST_ROWS

_MOST_DRAWN = 2000
_MOST_LISTED = 300
_MOST_CHECKED = 12
_MOST_EXACT_OBJECTIVES = 5

type Section = tuple[str, str, list[plots.Figure], list[Table]]


def _thinned(rows: torch.Tensor, most: int) -> list[int]:
    return rows[torch.linspace(0, len(rows) - 1, min(most, len(rows))).round().long()].tolist()


def _designs(result: Result, run: int, rows: torch.Tensor, most: int = _MOST_DRAWN) -> Designs:
    return {row: result.design(row, run) for row in _thinned(rows, most)}


def _progress(result: Result, run: int, good: torch.Tensor, front: torch.Tensor) -> plots.Figure:
    schema, f = result.schema, result.schema.minimised(result.f[run])
    at = np.unique(np.linspace(1, len(f), 60).round().astype(int))
    if f.shape[1] == 1:
        (name,) = schema.objectives
        best = f.masked_fill(~good.unsqueeze(1), torch.inf).cummin(0).values
        values = schema.minimised(best)[at - 1, 0].numpy()
        return study_plots.progress("Best so far", schema.label(name), at, values)
    ideal, nadir = f[front].amin(0), f[front].amax(0).maximum(f[good].median(0).values)
    scaled = ((f - ideal) / (nadir - ideal)).nan_to_num()
    if f.shape[1] <= _MOST_EXACT_OBJECTIVES:
        corner = [HYPERVOLUME_REFERENCE] * f.shape[1]
        values = indicators.hypervolume(scaled[None], corner, good[None], at)[0].numpy()
    else:
        sets = (scaled[:count][good[:count]].numpy() for count in at)
        values = np.array(
            [len(s) and moocore.hv_approx(s, HYPERVOLUME_REFERENCE, nsamples=4096) for s in sets]
        )
    return study_plots.progress(
        "Hypervolume over time", "share of the latest", at, values / values[-1]
    )


def _front(result: Result, run: int) -> Section:
    schema, measured = result.schema, result.measured(run)
    good = measured & result.feasible[run]
    front = front_rows(schema.minimised(result.f[run]), good)
    groups = {
        "infeasible": _designs(result, run, (measured & ~good).nonzero().flatten()),
        "dominated": _designs(result, run, good.index_fill(0, front, False).nonzero().flatten()),
        "front": _designs(result, run, front),
    }
    note, tables = "Measured designs only.", []
    if result.manifest["problem"]["noisy"] and measured.sum() >= FEWEST_ROWS:
        estimates = result.estimated_front(run).head(_MOST_LISTED)
        groups[study_plots.ESTIMATED] = estimates.to_dict("index")
        note = (
            "The problem is noisy, so the measured front holds lucky draws. The estimated one is "
            "a model's, with bars of one standard deviation."
        )
        cells = [list(map(shown, row)) for row in estimates.itertuples()]
        tables = [Table("The estimated front: not measurements", ["evaluation", *estimates], cells)]
    figures = study_plots.objective_space(schema, groups) if measured.any() else []
    if not len(front):
        return "Front", "No feasible design has been measured yet.", figures, []
    listed = _designs(result, run, front, _MOST_LISTED)
    names, knee = [*schema.variables, *schema.outputs], result.knee(run)
    rows = [
        [str(row), *(shown(design[name]) for name in names), "knee" * (design == knee)]
        for row, design in listed.items()
    ]
    title = f"{len(listed)} of the front's {len(front)} designs"
    return (
        "Front",
        f"{note} Hover for a design's values, drag to zoom, double-click to go back.",
        [_progress(result, run, good, front), *figures, study_plots.parallel(schema, listed)],
        [Table(title, ["evaluation", *map(schema.label, names), ""], rows), *tables],
    )


def _failures(result: Result, run: int) -> Section:
    failed = (result.status[run] == Status.FAILED).nonzero().flatten()
    penalised = int(((result.status[run] == Status.OK) & ~result.measured(run)).sum())
    note = f"{len(failed)} evaluations failed."
    note += f" {penalised} more look like penalty values, and are not drawn." * bool(penalised)
    if not len(failed):
        return "Failures", note, [], []
    causes = Counter(result.causes[run, row] for row in failed.tolist()).most_common(20)
    designs = _designs(result, run, failed, _MOST_LISTED)
    for row, design in designs.items():
        design["cause"] = result.causes[run, row]
    return (
        "Failures",
        note,
        [study_plots.parallel(result.schema, designs, failed=True)],
        [Table("Causes", ["count", "cause"], [[str(count), cause] for cause, count in causes])],
    )


def _models(result: Result, run: int) -> Section:
    if result.measured(run).sum() < FEWEST_ROWS:
        return "Surrogates", f"These need {FEWEST_ROWS} successful evaluations.", [], []
    models, schema = result.surrogate(run), result.schema
    rows = [[schema.label(n), *map(shown, v)] for n, *v in models.accuracy().itertuples()]
    checks = [
        study_plots.held_out(schema.label(name), models.measured[:, i], models.held_out[:, i])
        for i, name in enumerate(schema.outputs[:_MOST_CHECKED])
    ]
    return (
        "Surrogates",
        "Estimates by Kriging models of the evaluations. Trust an output's importances only as far "
        "as its R² is near 1.",
        [study_plots.importance(models.importance()), *checks],
        [Table("Accuracy, by tenfold cross-validation", ["output", "R²", "RMS error"], rows)],
    )


def write_study(path: Path, result: Result, run: int) -> None:
    """The front, the failures, and what the surrogates make of the evaluations."""
    counts = Counter(Status(code).name.lower() for code in result.status[run].tolist())
    write_page(
        path,
        "study",
        title=result.manifest["problem"]["name"],
        manifest=result.manifest,
        run=run,
        counts=counts,
        sections=[section(result, run) for section in (_front, _failures, _models)],
    )
