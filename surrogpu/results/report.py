"""A self-contained HTML report of benchmark results."""

from importlib.resources import files
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from surrogpu.results import plots
from surrogpu.results.comparison import MARKS, Contest, Table
from surrogpu.results.store import replacing


def write_report(path: Path, title: str, contests: list[Contest], tables: list[Table]) -> None:
    """The tables, then each problem's convergence curves and successive fronts."""
    sections = [
        {
            "contest": contest,
            "figures": [
                plots.convergence(contest),
                *(plots.successive_fronts(contest, name) for name in contest.results),
            ],
        }
        for contest in contests
    ]
    source = files("surrogpu.results").joinpath("report.html.jinja").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(source)
        .render(
            title=title,
            manifest=next(iter(contests[0].results.values())).manifest,
            marks=MARKS,
            tables=tables,
            sections=sections,
            plotly=get_plotlyjs(),
        )
    )
    with replacing(path) as file:
        file.write(page.encode())
