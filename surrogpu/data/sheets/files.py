"""Finding a table in a file by the names of its columns, and writing one."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from surrogpu.data.sheets import text_files, workbooks
from surrogpu.data.sheets.headers import Heading, Names
from surrogpu.errors import UsageError

LARGEST_FILE = 100 * 2**20
MOST_ROWS = 200_000
_HEADER_WITHIN = 100


class NoHeader(UsageError):  # noqa: N818
    """No row of a file has all the names that are needed."""


class Sheet(NamedTuple):
    """Each row that is not empty, by its number in the source, as cells by column name."""

    name: str
    rows: dict[int, dict[str, Any]]
    # The units that the header states.
    units: dict[str, str]
    separator: str = ""
    hides_percents: bool = False


def _grids(path: Path) -> Iterator[tuple[str, workbooks.Grid, str]]:
    """The ways to read the file: each worksheet, or each separator."""
    if path.suffix.lower() in workbooks.SUFFIXES:
        for name, grid in workbooks.worksheets(path):
            yield f"{path} (sheet {name})", grid, ""
    else:
        lines = text_files.lines_of(path)
        for separator in text_files.SEPARATORS:
            yield str(path), text_files.rows_of(path, lines, separator), separator


def read_sheet(path: Path, names: Names, needed: Sequence[str]) -> Sheet:
    """The table whose header has the needed names."""
    found: dict[str, Sheet] = {}
    missing, hides_percents = list(needed), path.suffix.lower() in workbooks.WITHOUT_FORMATS
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is over the limit of 100 MiB; keep only the rows that matter")
        for source, grid, separator in _grids(path):
            for number, row in zip(
                range(1, _HEADER_WITHIN * (source not in found)), grid, strict=False
            ):
                header = list(map(names.heading, row))
                units = {heading.name: heading.unit for heading in header if heading.is_known}
                missing = min(missing, absent := [n for n in needed if n not in units], key=len)
                if not absent:
                    names.check(source, header)
                    rows = _body(source, header, enumerate(grid, number + 1), bool(separator))
                    found[source] = Sheet(source, rows, units, separator, hides_percents)
                    break
    except OSError as error:
        raise UsageError(
            f"cannot read {path} ({error.strerror or error}); check the path"
        ) from None
    except csv.Error as error:
        raise UsageError(f"cannot read {path} ({error}); save it as CSV or Excel") from None
    if not found:
        raise NoHeader(
            f"{path} has no column named {', '.join(missing[:8])}; its header must name "
            f"{', '.join(needed[:12])}"
        )
    first, *others = [sheet for sheet in found.values() if sheet.rows] or [*found.values()][:1]
    if others:
        raise UsageError(f"{first.name} and {others[0].name} both hold such a table; keep one")
    return first


def _body(
    source: str, header: list[Heading], grid: Iterator[tuple[int, Sequence[Any]]], is_text: bool
) -> dict[int, dict[str, Any]]:
    rows, widths = {}, {}
    for number, row in grid:
        # Some programs end every row with a separator. In only some rows, a number has come apart.
        if is_text and any(row):
            widths[number] = len(row), len(row) > len(header) and row[len(header) - 1].isdecimal()
        if is_text and any(row[len(header) :]):
            raise _too_wide(source, number)
        pairs = zip(header, row, strict=False)
        if cells := {heading.name: cell for heading, cell in pairs if str(cell).strip()}:
            rows[number] = cells
        if len(rows) > MOST_ROWS:
            raise UsageError(
                f"{source} is over the limit of {MOST_ROWS:,} rows; keep those that matter"
            )
    narrowest = min(widths.values(), default=(0, False))[0]
    for number in (
        n for n, (width, ends_in_digits) in widths.items() if ends_in_digits and width > narrowest
    ):
        raise _too_wide(source, number)
    return rows


def _too_wide(source: str, number: int) -> UsageError:
    return UsageError(
        f"{source}, row {number} has more cells than the header; if those are decimal commas, save "
        "the file with semicolons"
    )


def check_new_file(path: Path) -> None:
    """Refuse a path that `write_sheet` could not write."""
    if path.exists() or not path.parent.is_dir():
        raise UsageError(f"{path} exists, or its folder does not; name a new file")
    if path.suffix.lower() in workbooks.SUFFIXES - {".xlsx"}:
        raise UsageError(f"cannot write {path.suffix} files; name a .xlsx or a .csv file")


def write_sheet(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """A new workbook or CSV file, as its name says."""
    is_workbook = path.suffix.lower() == ".xlsx"
    (workbooks.write_workbook if is_workbook else text_files.write_csv)(path, rows)
