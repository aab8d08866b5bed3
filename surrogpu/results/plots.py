"""The report's figures, as Plotly's JSON."""

import html
from typing import Any

import numpy as np
from torch import Tensor

from surrogpu.results.comparison import Contest

Figure = dict[str, Any]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#8c6d31"]
_STAGES = {0.2: "#fdb863", 0.4: "#e66101", 0.6: "#9e7cc1", 1.0: "#2d004b"}
_CURVE_POINTS = 50


def _numbers(values: Tensor | np.ndarray) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values.tolist()]


def _layout(title: str, across: str, up: str, **y_axis: Any) -> dict[str, Any]:
    # Plotly reads tags in its labels, so a user's names are escaped.
    return {
        "title": {"text": html.escape(title, quote=False), "font": {"size": 14}},
        "xaxis": {"title": {"text": across}, "zeroline": False},
        "yaxis": {"title": {"text": up}, "zeroline": False, **y_axis},
        "legend": {"orientation": "h", "y": -0.22, "font": {"size": 11}},
        "margin": {"l": 60, "r": 15, "t": 40, "b": 40},
    }


def band(
    name: str, colour: str, x: list[int], low: np.ndarray, middle: np.ndarray, high: np.ndarray
) -> list[Figure]:
    """A line inside a shaded band."""
    line = {"x": x, "mode": "lines", "legendgroup": name, "name": html.escape(name, quote=False)}
    edge = line | {"line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
    return [
        edge | {"y": _numbers(low)},
        edge | {"y": _numbers(high), "fill": "tonexty", "fillcolor": f"{colour}33"},
        line | {"y": _numbers(middle), "line": {"color": colour}},
    ]


def convergence(contest: Contest) -> Figure:
    """Median IGD+ against evaluations, with the middle half of the runs shaded."""
    traces = []
    for index, (name, result) in enumerate(contest.results.items()):
        at = np.unique(np.linspace(0, result.f.shape[1], _CURVE_POINTS + 1).round().astype(int))[1:]
        scores = contest.score("igd_plus", name, at).numpy()
        # Interpolating would turn the infinity of a run without feasible designs into NaN.
        quartiles = np.quantile(scores, [0.25, 0.5, 0.75], axis=0, method="closest_observation")
        quartiles[1] = np.median(scores, axis=0)
        traces += band(name, COLOURS[index % len(COLOURS)], at.tolist(), *quartiles)
    layout = _layout("Convergence", "evaluations", "IGD+", type="log", exponentformat="power")
    return {"data": traces, "layout": layout | {"showlegend": True}}


def successive_fronts(contest: Contest, name: str) -> Figure:
    """The median run's front at four stages, against the true front. Shows the first two objectives."""
    result = contest.results[name]
    run = int(contest.score("igd_plus", name).argsort()[(len(result.f) - 1) // 2])

    def points(f: Tensor, label: str, colour: str, size: int) -> Figure:
        marker = {"color": colour, "size": size}
        return {
            "x": _numbers(f[:, 0]),
            "y": _numbers(f[:, 1]),
            "mode": "markers",
            "name": label,
            "marker": marker,
        }

    traces = [points(contest.problem.reference_front(), "true front", "#aaaaaa", 3)]
    for at, colour in {round(share * result.f.shape[1]): c for share, c in _STAGES.items()}.items():
        traces.append(points(result.front(run, at).f, f"after {at}", colour, 5))
    index = run + result.manifest["first_run"]
    return {"data": traces, "layout": _layout(f"{name}, median run ({index})", "f1", "f2")}
