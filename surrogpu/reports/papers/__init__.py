"""Our results beside the published ones. Each CSV file here holds the legible cells of one table."""

from collections.abc import Callable
from functools import partial

from surrogpu.reports.comparison import Comparison, ComparisonTables, general_findings
from surrogpu.reports.papers import gecco, slides

SCORINGS: dict[str, Callable[[list[Comparison]], ComparisonTables]] = {
    "general": general_findings,
    "gecco2023": gecco.findings,
    "trust_region": partial(slides.findings, "trust_region"),
    "switching": partial(slides.findings, "switching"),
}
