"""The report's figures, as Plotly's JSON."""

import html
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from jaxtyping import Float
from torch import Tensor

type Figure = dict[str, Any]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#8c6d31"]
_STAGE_COLOURS = ["#fdb863", "#e66101", "#9e7cc1", "#2d004b"]


def numbers(values: Tensor | np.ndarray) -> list[float | None]:
    """As short JSON values."""
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values.tolist()]


def text(label: str) -> str:
    """Plotly reads tags in its labels."""
    return html.escape(label, quote=False)


def figure(traces: list[Figure], title: str, across: str, up: str, **y_axis: Any) -> Figure:
    """Traces under a title, with both axes labelled."""
    layout = {
        "title": {"text": text(title), "font": {"size": 14}},
        "xaxis": {"title": {"text": text(across)}, "zeroline": False, "automargin": True},
        "yaxis": {"title": {"text": text(up)}, "zeroline": False, **y_axis},
        "legend": {"orientation": "h", "y": -0.22, "font": {"size": 11}},
        "margin": {"l": 60, "r": 15, "t": 40, "b": 40},
    }
    return {"data": traces, "layout": layout}


def curves(
    title: str, measure: str, at: list[int], bands: Mapping[str, Sequence[np.ndarray]], log: bool
) -> Figure:
    """For each name, a line inside a shaded band, given as (low, middle, high) against evaluations."""
    traces = []
    for (name, (low, middle, high)), colour in zip(bands.items(), cycle(COLOURS)):
        line = {
            "x": at,
            "mode": "lines",
            "legendgroup": name,
            "name": text(name),
            "showlegend": True,
        }
        edge = line | {"line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
        traces += [
            edge | {"y": numbers(low)},
            edge | {"y": numbers(high), "fill": "tonexty", "fillcolor": f"{colour}33"},
            line | {"y": numbers(middle), "line": {"color": colour}},
        ]
    return figure(
        traces,
        title,
        "evaluations",
        measure,
        type="log" if log else "linear",
        exponentformat="power",
    )


def fronts(
    title: str,
    true: Float[Tensor, "points objectives"],
    stages: dict[int, Float[Tensor, "_ objectives"]],
) -> Figure:
    """Up to four sets of points by their evaluation count, over the true front: the first two objectives."""

    def points(f: Tensor, label: str, colour: str, size: int) -> Figure:
        marker = {"color": colour, "size": size}
        return {
            "x": numbers(f[:, 0]),
            "y": numbers(f[:, 1]),
            "mode": "markers",
            "name": label,
            "marker": marker,
        }

    coloured = zip(stages.items(), _STAGE_COLOURS[-len(stages) :], strict=True)
    traces = [points(f, f"after {count}", colour, 5) for (count, f), colour in coloured]
    return figure([points(true, "true front", "#aaaaaa", 3), *traces], title, "f1", "f2")


def choices(title: str, names: list[str], chosen: list[int]) -> Figure:
    """Which of the names was chosen in each epoch."""
    grid = {
        "type": "heatmap",
        "x": list(range(1, len(chosen) + 1)),
        "y": [text(name) for name in names],
        "z": [[int(choice == row) for choice in chosen] for row in range(len(names))],
        "colorscale": [[0, "#f0f0f0"], [1, COLOURS[0]]],
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
    }
    return figure([grid], title, "epoch", "", autorange="reversed", showgrid=False)
