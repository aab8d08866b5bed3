"""The figures of a study's report. Each design shows its values on hover."""

from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas
from torch import Tensor

from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import Choice
from surrogpu.reports.plots import COLOURS, Figure, figure, numbers, text

# Variables, outputs and extras by name, for each evaluation.
type Designs = dict[int, dict[str, Any]]

ESTIMATED = "estimated front"
_MARKERS: dict[str, Figure] = {
    "infeasible": {"color": COLOURS[1], "size": 6, "symbol": "x", "opacity": 0.6},
    "dominated": {"color": "#aaaaaa", "size": 6},
    "front": {"color": COLOURS[0], "size": 8},
    ESTIMATED: {"color": COLOURS[2], "size": 8, "symbol": "diamond-open"},
}
_MOST_PAIRS = 6
_MOST_NAMES = 30


def shown(value: Any) -> str:
    """A value as the report prints it."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _hover(schema: Schema, row: int, design: dict[str, Any]) -> str:
    names = [*schema.outputs, *(name for name in design if name not in schema.outputs)]
    lines = (text(f"{schema.label(n)}: {shown(design[n])[:80]}") for n in names[:_MOST_NAMES])
    return "<br>".join([f"evaluation {row}", *lines])


def progress(title: str, measure: str, at: np.ndarray, values: np.ndarray) -> Figure:
    """A measure against the count of evaluations."""
    line = {"x": at.tolist(), "y": numbers(values), "mode": "lines+markers", "marker": {"size": 3}}
    return figure([line], title, "evaluations", measure)


def objective_space(schema: Schema, groups: dict[str, Designs]) -> list[Figure]:
    """Each pair of objectives, and three of them in space. One objective is drawn over time."""

    def trace(group: str, axes: tuple[str | None, ...]) -> Figure:
        designs = groups[group]
        values = ([d[name] if name else row for row, d in designs.items()] for name in axes)
        bars = {
            f"error_{axis}": {"array": [d[f"{name}_std"] for d in designs.values()], "thickness": 1}
            for axis, name in zip("xy", axes, strict=False)
            if name and group == ESTIMATED
        }
        return (
            dict(zip("xyz", values, strict=False))
            | bars
            | {
                "mode": "markers",
                "name": group,
                "marker": _MARKERS[group],
                "text": [_hover(schema, *item) + f"<br>({group})" for item in designs.items()],
                "hoverinfo": "text",
            }
        )

    names = list(schema.objectives)
    pairs: list[tuple[str | None, str]] = list(islice(combinations(names, 2), _MOST_PAIRS))
    figures = [
        figure(
            [trace(group, (across, up)) for group in groups if groups[group]],
            "Evaluations",
            schema.label(across) if across else "evaluation",
            schema.label(up),
        )
        for across, up in pairs or [(None, names[0])]
    ]
    if len(names) == 3 and groups["front"]:
        marker = _MARKERS["front"] | {"size": 4}
        cloud = trace("front", tuple(names)) | {"type": "scatter3d", "marker": marker}
        figures.insert(0, figure([cloud], "The front in three objectives", "", ""))
        figures[0]["layout"]["scene"] = {
            f"{axis}axis": {"title": {"text": text(schema.label(name))}}
            for axis, name in zip("xyz", names, strict=True)
        }
    return figures


def parallel(schema: Schema, designs: Designs, failed: bool = False) -> Figure:
    """A line per design. A variable's axis spans its bounds, and an output's these designs' values."""
    outputs = [] if failed else schema.outputs[:_MOST_NAMES]
    names = [*outputs, *islice(schema.variables, _MOST_NAMES)]
    heights, notes = [], []
    for place, name in enumerate(names):
        values, variable = [d[name] for d in designs.values()], schema.variables.get(name)
        if isinstance(variable, Choice):
            marks = variable.options
            column = np.array([*map(marks.index, values), *range(len(marks))], float)
        else:
            marks = [variable.lower, variable.upper] if variable else [min(values), max(values)]
            column = np.array(values + marks, float)
            column = np.log(column) if variable and variable.log else column
        low, high = column[len(values)], column[-1]
        column = (column - low) / (high - low) if high > low else column * 0 + 0.5
        heights.append(column[: len(values)])
        notes += [
            {"x": place, "y": y, "text": text(shown(mark)), "showarrow": False, "bgcolor": "#fffc"}
            | {"yshift": 24 * y - 12}
            for mark, y in zip(marks, column[len(values) :].tolist(), strict=True)
        ]
    lines = [
        {
            "y": numbers(line),
            "mode": "lines+markers",
            "line": {"color": COLOURS[4 if failed else 0], "width": 1},
            "marker": {"size": 4},
            "opacity": 0.5,
            "showlegend": False,
            "text": _hover(schema, *item),
            "hoverinfo": "text",
        }
        for line, item in zip(np.array(heights).T, designs.items(), strict=True)
    ]
    title = f"Parallel coordinates of the {'failures' if failed else 'front'}"
    drawn = figure(lines, title, "", "", visible=False, range=[-0.12, 1.12])
    labels = [text(schema.label(name)) for name in names]
    drawn["layout"]["xaxis"] |= {"tickvals": list(range(len(names))), "ticktext": labels}
    drawn["layout"]["annotations"] = notes
    return drawn | {"wide": True}


def held_out(label: str, measured: Tensor, predicted: Tensor) -> Figure:
    """Predictions against measurements, over the diagonal."""
    ends = [float(end) for end in measured.aminmax()]
    diagonal = {"x": ends, "y": ends, "mode": "lines", "line": {"color": "#cccccc"}}
    points = {"x": numbers(measured), "y": numbers(predicted), "mode": "markers"}
    traces: list[Figure] = [diagonal, points | {"marker": {"color": COLOURS[0], "size": 5}}]
    hidden = {"showlegend": False, "hoverinfo": "x+y"}
    return figure([trace | hidden for trace in traces], label, "measured", "predicted without it")


def importance(indices: pandas.DataFrame) -> Figure:
    """A bar for each output, for the variables that matter most."""
    top = indices.loc[indices.max(axis=1).nlargest(_MOST_NAMES).index].iloc[:, : len(COLOURS)]
    bars = [
        {"type": "bar", "x": list(map(text, top.index)), "y": numbers(top[name].to_numpy())}
        | {"name": text(name), "marker": {"color": colour}, "showlegend": True}
        for name, colour in zip(top, COLOURS, strict=False)
    ]
    drawn = figure(bars, "Which variables matter", "", "share of the variance (total Sobol index)")
    drawn["layout"]["xaxis"]["type"] = "category"
    return drawn | {"wide": True}
