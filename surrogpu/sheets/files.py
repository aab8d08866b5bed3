"""Finding a table in a CSV or Excel file by the names of its columns, and writing one."""

__lazy_modules__ = ["charset_normalizer", "python_calamine"]

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from charset_normalizer import from_path
from python_calamine import CalamineError, CalamineWorkbook

from surrogpu.errors import UsageError

LARGEST_FILE = 100 * 2**20
MOST_ROWS = 200_000
_HEADER_WITHIN = 100
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
# A spreadsheet would take a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Sheet(NamedTuple):
    """Each row that is not empty, by its number in the source, as cells by column name."""

    name: str
    rows: dict[int, dict[str, Any]]
    # Whether a comma cannot be a thousands separator, because the file is separated by semicolons.
    decimal_commas: bool = False


def plain_text(cell: Any) -> str:
    """Without its spacing, and without the apostrophe that `write_csv` may have put first."""
    text = " ".join(str(cell).split())
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def _key(name: Any) -> str:
    return plain_text(name).casefold().replace("_", " ")


def match_columns(source: str, header: Sequence[Any], units: Mapping[str, str]) -> list[str]:
    """The header with each of these names spelt as the problem spells it."""
    by_key = {_key(name): name for name in units}
    matched = []
    for cell in header:
        text = plain_text(cell)
        name = cell if cell in units else by_key.get(_key(text))
        if not name and (split := _UNIT.fullmatch(text)):
            name = by_key.get(_key(split[1]))
            if name and units[name] and split[2].strip() not in (units[name], ""):
                raise UsageError(
                    f"{source} has {name} in {split[2]}, but the problem has it in {units[name]}; "
                    "convert the column, or mend its heading"
                )
        matched.append(name or text)
    for name in units:
        if matched.count(name) > 1:
            raise UsageError(f"{source} has two columns for {name}; remove or rename one")
    return matched


def _grids(path: Path) -> Iterator[tuple[str, Iterator[Sequence[Any]], bool]]:
    """The ways to read the file: each worksheet, or each separator."""
    if path.suffix.lower() in _WORKBOOKS:
        try:
            with CalamineWorkbook.from_path(path) as workbook:
                for name in workbook.sheet_names:
                    rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
                    yield f"{path} (sheet {name})", iter(rows), False
        except CalamineError as error:
            raise UsageError(f"cannot read {path} ({error}); save it again, or as CSV") from None
        return
    text = from_path(
        path, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"]
    ).best()
    for separator in ",;\t|":
        lines = io.StringIO(str(text or ""), newline="")
        yield (
            str(path),
            csv.reader(lines, delimiter=separator, skipinitialspace=True),
            separator == ";",
        )


def read_sheet(path: Path, units: Mapping[str, str], needed: Sequence[str]) -> Sheet:
    """The table whose header has the needed names. `units` has every name that may matter."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is over the limit of 100 MiB; keep only the rows that matter")
        found, missing = [], list(needed)
        for source, grid, decimal_commas in _grids(path):
            for number, row in zip(range(1, _HEADER_WITHIN), grid, strict=False):
                keys = {_key(m[1]) for cell in row if (m := _UNIT.fullmatch(plain_text(cell)))}
                keys |= set(map(_key, row))
                absent = [name for name in needed if _key(name) not in keys]
                missing = min(missing, absent, key=len)
                if not absent:
                    header = match_columns(source, row, units)
                    found.append(Sheet(source, _body(source, header, grid, number), decimal_commas))
                    break
    except OSError as error:
        raise UsageError(
            f"cannot read {path} ({error.strerror or error}); check the path"
        ) from None
    except csv.Error as error:
        raise UsageError(f"cannot read {path} ({error}); save it as CSV or Excel") from None
    if not found:
        raise UsageError(
            f"{path} has no column named {', '.join(missing[:8])}; its header must name "
            f"{', '.join(needed[:12])}"
        )
    if len({sheet.name for sheet in found if sheet.rows}) > 1:
        raise UsageError(f"{found[0].name} and {found[1].name} both hold such a table; keep one")
    return next((sheet for sheet in found if sheet.rows), found[0])


def _body(
    source: str, header: list[str], grid: Iterator[Sequence[Any]], header_row: int
) -> dict[int, dict[str, Any]]:
    rows = {}
    for number, row in enumerate(grid, header_row + 1):
        if isinstance(grid, type(csv.reader([]))) and any(row[len(header) :]):
            raise UsageError(
                f"{source}, row {number} has more cells than the header; if those are decimal "
                "commas, save the file with semicolons"
            )
        if cells := {
            name: cell for name, cell in zip(header, row, strict=False) if plain_text(cell)
        }:
            rows[number] = cells
        if len(rows) > MOST_ROWS:
            raise UsageError(
                f"{source} is over the limit of {MOST_ROWS:,} rows; keep those that matter"
            )
    return rows


def as_cell(value: Any) -> str:
    """The text for a CSV file, in which it never becomes a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else str(value)
    )


def write_csv(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """A new file that Excel opens as UTF-8."""
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([list(map(as_cell, row)) for row in rows])
