"""Reading the published figures."""

import csv
from importlib.resources import files


def published(table: str) -> dict[tuple[str, str, str], dict[str, str]]:
    """A table's cells by (problem, algorithm, measure)."""
    lines = files("surrogpu.reports.papers").joinpath(f"{table}.csv").read_text().splitlines()
    return {
        (row["problem"], row["algorithm"], row["measure"]): row for row in csv.DictReader(lines)
    }
