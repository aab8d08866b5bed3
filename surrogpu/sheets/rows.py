"""A table's cells as a problem's designs and outputs."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import plain
from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import Choice, Integer
from surrogpu.sheets.files import MOST_ROWS, Sheet, match_columns, plain_text, read_sheet

_FAILED = re.compile(r"fail(ed|ure)?|error|crash(ed)?|n/?a|#.+", re.IGNORECASE)
_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_POINT = re.compile(r"[+-]?\d*\.\d+(e[+-]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    """`values` has a number for each known cell that is filled: NaN for an output marked as failed,
    and for a choice the index of its option, or -1. `others` has the remaining cells."""

    place: str
    values: dict[str, float]
    others: dict[str, Any]


def _sheet(source: Any, units: Mapping[str, str], needed: Sequence[str]) -> Sheet:
    if isinstance(source, str | os.PathLike):
        return read_sheet(Path(source).expanduser(), units, needed)
    if hasattr(source, "columns") and hasattr(source, "isna"):
        source = source.astype(object).where(source.notna(), "").to_dict("records")
    if isinstance(source, Mapping):
        columns = np.broadcast_arrays(
            *(np.array(cells, object, ndmin=1) for cells in source.values())
        )
        source = [dict(zip(source, cells, strict=True)) for cells in zip(*columns, strict=True)]
    listed = source
    listed = listed.tolist() if hasattr(listed, "tolist") else listed
    if not isinstance(listed, list | tuple) or len(listed) > MOST_ROWS:
        raise UsageError(
            f"give a file's path, a DataFrame, or a list of dicts, with at most {MOST_ROWS:,} rows"
        )
    rows, headers = {}, {}
    for number, given in enumerate(listed):
        row = given if isinstance(given, Mapping) else plain(given)
        if not isinstance(row, Mapping):
            if not isinstance(row, list) or len(row) != len(needed):
                raise UsageError(f"each row must have a value for each of {', '.join(needed[:12])}")
            row = dict(zip(needed, row, strict=True))
        if (names := tuple(row)) not in headers:
            headers[names] = match_columns("the table", names, units)
            for name in (name for name in needed if name not in headers[names]):
                raise UsageError(f"the table has no column named {name}; add it")
        cells = zip(headers[names], map(plain, row.values()), strict=True)
        rows[number] = {name: cell for name, cell in cells if cell != ""}
    return Sheet("the table", {number: row for number, row in rows.items() if row})


def _check_commas(sheet: Sheet, numeric: set[str]) -> None:
    texts = [
        plain_text(cell)
        for row in sheet.rows.values()
        for name, cell in row.items()
        if name in numeric and isinstance(cell, str)
    ]
    commas = list(filter(_COMMA.fullmatch, texts))
    certain = sheet.decimal_commas or not all(map(_THOUSANDS.fullmatch, commas))
    points = list(filter(_POINT.fullmatch, texts))
    if commas and (not certain or points):
        raise UsageError(
            f"in {sheet.name}, the marks of {' and '.join(commas[:1] + points[:1])} could be for "
            f"decimals or thousands; save the "
            "numbers with one decimal mark and no thousands separator"
        )


def _number(cell: Any) -> float | None:
    text = plain_text(cell).replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell
    with suppress(TypeError, ValueError, OverflowError):
        return float(text.replace(",", ".") if _COMMA.fullmatch(str(text)) else text)
    return None


def _option(choice: Choice, cell: Any) -> int:
    number, text = _number(cell), plain_text(cell).casefold()
    for same in (
        lambda option: str(option) == str(cell),
        lambda option: plain_text(option).casefold() == text,
        lambda option: number is not None and _number(option) == number,
    ):
        if matches := [index for index, option in enumerate(choice.options) if same(option)]:
            return matches[0]
    return -1


def read_rows(
    schema: Schema, source: Any, needed: Sequence[str], further: Sequence[str] = ()
) -> list[Row]:
    """The rows of a file, a DataFrame or a list. `further` names columns to spell as given here."""
    known = [*schema.variables, *schema.outputs]
    sheet = _sheet(source, dict.fromkeys(further, "") | {n: schema.unit(n) for n in known}, needed)
    numeric = {name for name in known if not isinstance(schema.variables.get(name), Choice)}
    _check_commas(sheet, numeric)
    rows = []
    for index, (number, cells) in enumerate(sheet.rows.items()):
        place, values = f"{sheet.name}, row {number}", {}
        if index == 0 and _holds_units(sheet.name, schema, cells, numeric):
            continue
        for name in (name for name in known if name in cells):
            variable, cell = schema.variables.get(name), cells[name]
            value = _option(variable, cell) if isinstance(variable, Choice) else _number(cell)
            if (
                value is None
                and not variable
                and (cell is None or _FAILED.fullmatch(plain_text(cell)))
            ):
                value = math.nan
            if value is None or (variable and not math.isfinite(value)):
                hint = "" if variable else ", or the word failed"
                raise UsageError(f"{place}: {name} is {cell!r:.60}; it must be a number{hint}")
            if isinstance(variable, Integer) and value % 1:
                raise UsageError(f"{place}: {name} is {cell!r}; it must be a whole number")
            values[name] = float(value)
        others = {name: plain(cell) for name, cell in cells.items() if name and name not in values}
        # A DataFrame cannot tell the option None from an empty cell.
        for name, variable in schema.variables.items():
            if values and name not in values and None in getattr(variable, "options", ()):
                values[name] = float(_option(variable, None))  # type: ignore[arg-type]
        rows.append(Row(place, values, others))
    return rows


def _holds_units(source: str, schema: Schema, cells: dict[str, Any], numeric: set[str]) -> bool:
    """Whether this is a second header row, with each column's unit under its name."""
    units = {name: plain_text(cells[name]).strip("()[]") for name in numeric & cells.keys()}
    if not units or any(_number(u) is not None or _FAILED.fullmatch(u) for u in units.values()):
        return False
    header = [f"{name} [{unit}]" for name, unit in units.items()]
    return bool(match_columns(source, header, {name: schema.unit(name) for name in units}))


def design_of(schema: Schema, row: Row) -> list[float]:
    """The row's variables, which must all be there."""
    for name in (name for name in schema.variables if name not in row.values):
        raise UsageError(f"{row.place}: {name} is empty; fill it in, or remove the row")
    return [row.values[name] for name in schema.variables]


def read_designs(schema: Schema, source: Any) -> Float[Tensor, "designs variables"]:
    """Designs alone. In a tensor, a choice is the index of its option."""
    if isinstance(source, Tensor) and source.shape[1:] == (len(schema.variables),):
        return source.detach().cpu().double()
    rows = [row for row in read_rows(schema, source, list(schema.variables)) if row.values]
    for row in rows:
        for name, variable in schema.variables.items():
            if isinstance(variable, Choice) and row.values.get(name, 0) < 0:
                raise UsageError(f"{row.place}: {name} must be one of {variable.options}")
    x = np.array([design_of(schema, row) for row in rows], np.float64)
    return torch.from_numpy(x).view(len(rows), len(schema.variables))
