"""The report on one run of a user's problem, whose true front nobody knows."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.data.records import Status
from surrogpu.ops.random import normal, run_keys
from surrogpu.reports import plots, study_plots
from surrogpu.reports.comparison import HYPERVOLUME_REFERENCE, Table
from surrogpu.reports.radii import radii_figures
from surrogpu.reports.report import write_page
from surrogpu.reports.study_plots import Designs, shown
from surrogpu.results import indicators
from surrogpu.results.analysis import FEWEST_ROWS
from surrogpu.results.decisions import Decisions
from surrogpu.results.trade_offs import front_rows

_MOST_DRAWN = 2000
_MOST_LISTED = 300
_MOST_CHECKED = 12
_MOST_EXACT_OBJECTIVES = 5
_DIRECTIONS = 1024

type Section = tuple[str, str, list[plots.Figure], list[Table]]


def _thinned(rows: torch.Tensor, most: int) -> list[int]:
    return rows[torch.linspace(0, len(rows) - 1, min(most, len(rows))).round().long()].tolist()


def _designs(result: Decisions, run: int, rows: torch.Tensor, most: int = _MOST_DRAWN) -> Designs:
    return {row: result.design(row, run) for row in _thinned(rows, most)}


def _growing_volume(room: Float[Tensor, "points objectives"]) -> Float[Tensor, " points"]:
    """In proportion to the hypervolume of the first so many points, which lie this far within the reference.

    It is the mean over directions of the farthest reach, to the power of the objectives (Deng and
    Zhang, 2019).
    """
    objectives = room.shape[1]
    directions = normal(run_keys(0, 1), _DIRECTIONS, objectives)[0].abs()
    volume = torch.zeros(len(room), dtype=room.dtype)
    for direction in torch.nn.functional.normalize(directions, dim=1):
        volume += (room / direction).amin(1).cummax(0).values ** objectives
    return volume


def _progress(result: Decisions, run: int, good: torch.Tensor, front: torch.Tensor) -> plots.Figure:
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
        room = (HYPERVOLUME_REFERENCE - scaled).clamp(min=0) * good.unsqueeze(1)
        values = _growing_volume(room.nan_to_num())[at - 1].numpy()
    return study_plots.progress(
        "Hypervolume over time", "share of the latest", at, values / values[-1]
    )


def _listing(
    title: str, result: Decisions, designs: Designs, names: list[str], knee: dict[str, Any] | None
) -> Table:
    rows = [
        [str(row), *(shown(design[name]) for name in names), "knee" * (repr(design) == repr(knee))]
        for row, design in islice(designs.items(), _MOST_LISTED)
    ]
    return Table(title, ["evaluation", *map(result.schema.label, names), ""], rows)


def _front(result: Decisions, run: int) -> Section:
    schema, measured = result.schema, result.measured(run)
    good = measured & result.feasible[run]
    front = front_rows(schema.minimised(result.f[run]), good)
    groups = {
        "infeasible": _designs(result, run, (measured & ~good).nonzero().flatten()),
        "dominated": _designs(result, run, good.index_fill(0, front, False).nonzero().flatten()),
        "front": _designs(result, run, front),
    }
    note, tables = "Measured designs only.", []
    is_noisy = result.goes_by_estimates(run)
    shortlist = result.shortlist(run) if is_noisy else groups["front"]
    knee = result.knee(run) if shortlist else None
    if is_noisy:
        groups[study_plots.ESTIMATED] = (
            result.estimated_front(run).head(_MOST_DRAWN).to_dict("index")
        )
        note = (
            "The problem is noisy, so the measured front holds lucky draws. The estimated one is "
            "a model's, with bars of one standard deviation."
        )
        ends = "_estimate", "_estimate_std", ""
        names = [*schema.variables, *(name + end for name in schema.outputs for end in ends)]
        title = "The estimated front, with each measurement beside its estimate"
        tables = [_listing(title, result, shortlist, names, knee)]
    figures = study_plots.objective_space(schema, groups) if measured.any() else []
    if not len(front):
        return "Front", "No feasible design has been measured yet.", figures, []
    listed = _designs(result, run, front, _MOST_LISTED)
    title = f"{len(listed)} of the {'measured ' * is_noisy}front's {len(front)} designs"
    tables.append(
        _listing(
            title, result, listed, [*schema.variables, *schema.outputs], None if is_noisy else knee
        )
    )
    return (
        "Front",
        f"{note} Hover for a design's values, drag to zoom, double-click to go back.",
        [_progress(result, run, good, front), *figures, study_plots.parallel(schema, listed)],
        tables,
    )


def _failures(result: Decisions, run: int) -> Section:
    failed = (result.status[run] == Status.FAILED).nonzero().flatten()
    note = f"{len(failed)} evaluations failed."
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


def _models(result: Decisions, run: int) -> Section:
    if result.measured(run).sum() < FEWEST_ROWS:
        return "Surrogates", f"These need {FEWEST_ROWS} successful evaluations.", [], []
    models, schema = result.surrogate(run), result.schema
    radii = radii_figures(result.manifest["name"], result, slice(run, run + 1))
    rows = [[schema.label(n), *map(shown, v)] for n, *v in models.accuracy().itertuples()]
    checks = [
        study_plots.held_out(schema.label(name), models.measured[:, i], models.held_out[:, i])
        for i, name in enumerate(schema.outputs[:_MOST_CHECKED])
    ]
    return (
        "Surrogates",
        "Estimates by Gaussian processes of the evaluations. Trust an output's importances only as far "
        "as its R² is near 1.",
        [study_plots.importance(models.importance()), *checks, *radii],
        [Table("Accuracy, by tenfold cross-validation", ["output", "R²", "RMS error"], rows)],
    )


def write_study(path: Path, result: Decisions, run: int) -> None:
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
