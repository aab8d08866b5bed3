"""A self-contained HTML report of benchmark results."""

from importlib.resources import files
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from surrogpu.results.comparison import Contest, Findings
from surrogpu.results.store import replacing

_TABLE_STYLES = {"md": "github", "csv": "csv", "tex": "latex_booktabs"}


def write_tables(folder: Path, findings: Findings) -> None:
    """Each table as Markdown, CSV and LaTeX."""
    folder.mkdir(exist_ok=True)
    for name, table in findings.tables.items():
        for suffix, style in _TABLE_STYLES.items():
            (folder / f"{name}.{suffix}").write_text(
                table.text(style).rstrip() + "\n", encoding="utf-8"
            )


def write_report(path: Path, title: str, contests: list[Contest], findings: Findings) -> None:
    """The tables, then each problem's figures."""
    source = files("surrogpu.results").joinpath("report.html.jinja").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(source)
        .render(
            title=title,
            manifest=next(iter(contests[0].results.values())).manifest,
            contests=contests,
            findings=findings,
            plotly=get_plotlyjs(),
        )
    )
    with replacing(path) as file:
        file.write(page.encode())
