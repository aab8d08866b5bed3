"""Excel and OpenDocument workbooks."""

__lazy_modules__ = ["openpyxl", "openpyxl.cell.cell", "python_calamine"]

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from python_calamine import CalamineWorkbook, CellError

from surrogpu.data.sheets.cells import Percent
from surrogpu.errors import UsageError

# The old binary formats, whose reader does not tell which cells are percentages.
WITHOUT_FORMATS = {".xls", ".xlsb"}
SUFFIXES = {".xlsx", ".xlsm", ".ods"} | WITHOUT_FORMATS
# In a number format, these show a % without multiplying by 100.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')
_ODS_PERCENT = re.compile(rb'office:value-type="percentage" office:value="([^"]*)"')
_MARK = "surrogpu percent "

type Grid = Iterator[Sequence[Any]]


def worksheets(path: Path) -> Iterator[tuple[str, Grid]]:
    """Each one's name and rows. An error cell is its text, such as #DIV/0!."""
    read = _by_openpyxl if path.suffix.lower() in (".xlsx", ".xlsm") else _by_calamine

    def explained[Item](items: Iterator[Item]) -> Iterator[Item]:
        try:
            yield from items
        except Exception as error:
            raise UsageError(f"cannot read {path} ({error}); save it again, or as CSV") from None

    return ((name, explained(grid)) for name, grid in explained(read(path)))


def _by_openpyxl(path: Path) -> Iterator[tuple[str, Grid]]:
    def value(cell: Any) -> Any:
        is_number = type(cell.value) in (int, float)
        if is_number and "%" in _LITERAL.sub("", cell.number_format or ""):
            return Percent(cell.value)
        return "" if cell.value is None else cell.value

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        for sheet in book.worksheets:
            # Some programs state a size that leaves rows out.
            sheet.reset_dimensions()
            yield sheet.title, (list(map(value, row)) for row in sheet.iter_rows())


def _by_calamine(path: Path) -> Iterator[tuple[str, Grid]]:
    def value(cell: Any) -> Any:
        if isinstance(cell, str) and cell.startswith(_MARK):
            return Percent(float(cell.removeprefix(_MARK)))
        return cell.value if isinstance(cell, CellError) else cell

    source: Any = _with_percents_marked(path) if path.suffix.lower() == ".ods" else path
    with CalamineWorkbook.from_object(source) as book:
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name).to_python(False, preserve_errors=True)
            yield name, (list(map(value, row)) for row in rows)


def _with_percents_marked(path: Path) -> io.BytesIO:
    """calamine would give them as plain numbers."""
    marked = b'office:value-type="string" office:string-value="%s\\1"' % _MARK.encode()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
        for name in ("mimetype", "META-INF/manifest.xml", "content.xml"):
            new.writestr(name, _ODS_PERCENT.sub(marked, old.read(name)))
    copy.seek(0)
    return copy


def write_workbook(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """A new .xlsx file, in which text stays text."""
    sheet = (book := openpyxl.Workbook()).active
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            if isinstance(value, int | float):
                sheet.cell(number, column, value)
            elif text := ILLEGAL_CHARACTERS_RE.sub(" ", str(value)):
                sheet.cell(number, column, text).data_type = "s"
    with path.open("xb") as file:
        book.save(file)
