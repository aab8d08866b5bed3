"""CSV files, with any of the usual separators."""

__lazy_modules__ = ["bs4"]

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from surrogpu.data.sheets.cells import as_cell
from surrogpu.errors import UsageError

SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[+-]?[\d.,]*\d")


def lines_of(path: Path) -> list[str]:
    """As a byte order mark says, or else as UTF-8 if it is valid, or else as Windows saves it."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return io.StringIO(f"{text}\n", newline="").readlines()


def rows_of(path: Path, lines: list[str], separator: str) -> Iterator[list[str]]:
    """A cell in quotes may span lines. A quote that is never closed is left out."""

    def parsed(source: Any) -> Any:
        return csv.reader(source, delimiter=separator, skipinitialspace=True)

    start = 0
    while start < len(lines):
        row, used = next(parsed([lines[start]])), 1
        if row and row[-1].endswith(("\n", "\r")):
            reader = parsed(lines[index] for index in range(start, len(lines)))
            try:
                row, used = next(reader), reader.line_num
            except csv.Error:
                used = 0
            if not used or (start + used == len(lines) and row[-1].endswith("\n")):
                opening = rf'((?:^|[{separator}]) *)"((?:[^"]|"")*)$'
                row, used = next(parsed([re.sub(opening, r"\1\2", lines[start])])), 1
            elif _holds_rows(row, separator):
                raise UsageError(
                    f"in {path}, a quote opens on line {start + 1} and takes in what look like rows, "
                    f"up to line {start + used}; close or remove it"
                )
        yield row
        start += used


def _holds_rows(row: list[str], separator: str) -> bool:
    for cell in (cell for cell in row if "\n" in cell or "\r" in cell):
        numbers = [part for part in re.split(f"[{separator}\r\n]", cell) if _NUMBER.fullmatch(part)]
        if len(numbers) > 1 and cell.count(separator) >= max(1, len(row) - 1):
            return True
    return False


def write_csv(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """A new file that Excel opens as UTF-8."""
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        for row in ([as_cell(value) for value in row] for row in rows):
            # Only quotes keep a space at the start.
            quoting = csv.QUOTE_ALL if any(c.startswith(" ") for c in row) else csv.QUOTE_MINIMAL
            csv.writer(file, delimiter=separator, quoting=quoting).writerow(row)  # type: ignore[arg-type]
