"""Self-contained HTML pages, and tables as files."""

from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from surrogpu.reports.comparison import Comparison, ComparisonTables
from surrogpu.storage.store import replacing

_TABLE_STYLES = {"md": "github", "csv": "csv", "tex": "latex_booktabs"}


def write_tables(folder: Path, findings: ComparisonTables) -> None:
    """Each table as Markdown, CSV and LaTeX."""
    folder.mkdir(exist_ok=True)
    for name, table in findings.tables.items():
        for suffix, style in _TABLE_STYLES.items():
            (folder / f"{name}.{suffix}").write_text(
                table.text(style).rstrip() + "\n", encoding="utf-8"
            )


def write_page(path: Path, template: str, **values: Any) -> None:
    """A page that needs no network. Every text in it is escaped."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "pages"), autoescape=True)
    page = pages.get_template(f"{template}.html.jinja").render(plotly=get_plotlyjs(), **values)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def write_report(
    path: Path, title: str, comparisons: list[Comparison], findings: ComparisonTables
) -> None:
    """The tables, then each benchmark problem's figures."""
    manifest = next(iter(comparisons[0].results.values())).manifest
    write_page(
        path, "report", title=title, manifest=manifest, comparisons=comparisons, findings=findings
    )
