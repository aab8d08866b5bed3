"""The two tables and the switching charts of Roy, Hussein, Blank and Deb's EMO 2019 slides."""

import numpy as np

from surrogpu.ops.directions import reference_directions
from surrogpu.reports import plots
from surrogpu.reports.comparison import (
    Comparison,
    ComparisonTables,
    Table,
    algorithms_of,
    general_findings,
    middle_run,
)
from surrogpu.reports.papers.published import published
from surrogpu.results.statistics import rank_sum_test

# Points in the fronts that the authors measure GD to. The others have 500.
_GD_POINTS = {"bnh": 501, "srn": 2822, "tnk": 300, "osy": 1272, "welded_beam": 300, "c2dtlz2": 300}
_MEASURES = {"trust_region": ("igd", "gd"), "switching": ("igd",)}


def _samples(comparison: Comparison, measure: str) -> dict[str, np.ndarray]:
    if measure == "igd":
        return {name: comparison.score("igd_targets", name).numpy() for name in comparison.results}
    front = comparison.problem.reference_front(_GD_POINTS.get(comparison.problem.name, 500))
    return {
        name: result.indicator("gd", front).numpy() for name, result in comparison.results.items()
    }


def _table(table: str, measure: str, comparisons: list[Comparison]) -> Table:
    paper, names, rows = published(table), algorithms_of(comparisons), []
    for comparison in comparisons:
        samples = _samples(comparison, measure)
        best = min(samples, key=lambda name: float(np.median(samples[name])))
        cells = dict.fromkeys(names, "")
        for name, values in samples.items():
            cells[name] = f"{np.median(values):.3g}"
            if cell := paper.get((comparison.label, name.removesuffix("_as_published"), measure)):
                cells[name] += (
                    f" [{float(cell['value']):.3g}; {np.median(values) / float(cell['value']):.2f}x]"
                )
            cells[name] += (
                " *" if name == best else f" p={rank_sum_test(values, samples[best]):.2g}"
            )
        rows.append([comparison.label, *cells.values()])
    return Table(f"{measure.upper()} by the slides' rule", ["problem", *names], rows)


def _switching_chart(comparison: Comparison, name: str) -> plots.Figure:
    result, run = comparison.results[name], middle_run(_samples(comparison, "igd")[name])
    origin = result.records.origin[run]
    chosen = origin[origin > 0][:: len(reference_directions(comparison.problem.objectives))] - 1
    return plots.choices(f"{name}, median run", result.manifest["origins"][1:], chosen.tolist())


def findings(table: str, comparisons: list[Comparison]) -> ComparisonTables:
    """The slides' measures, with dense IGD+ and hypervolume beside them."""
    general = general_findings(comparisons)
    tables = {measure: _table(table, measure, comparisons) for measure in _MEASURES[table]}
    tables |= {key: dense for key, dense in general.tables.items() if key != "igd_targets"}
    for comparison in comparisons:
        switchers = [
            name
            for name, result in comparison.results.items()
            if len(result.manifest["origins"]) > 2
        ]
        general.figures[comparison.label] += [
            _switching_chart(comparison, name) for name in switchers
        ]
    legend = (
        "Brackets hold the slides' figure and ours as a multiple of it; p is against the best. "
    )
    return ComparisonTables(tables, legend + general.legend, general.figures)
