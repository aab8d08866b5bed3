"""A table's cells as a problem's designs and outputs."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.data.sheets import statuses
from surrogpu.data.sheets.cells import Percent, as_cell, plain_text, reading_of, scaled
from surrogpu.data.sheets.files import MOST_ROWS, Sheet, read_sheet
from surrogpu.data.sheets.headers import Heading, Names
from surrogpu.data.sheets.numbers import Numbers
from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import plain
from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import Choice, Integer

# Such as kg, m2, 1/s or -. A number with a typo, such as 12O or O.5, is none.
_UNIT = re.compile(r"(?![oil]?[+\-~<>.,]?\d)\D.{0,24}|1 ?/.+|10\^.+", re.IGNORECASE)


class Row(NamedTuple):
    """`values` has a number for each known cell that is filled: NaN for an output marked as failed,
    and for a choice the index of its option, or -1. `others` has the remaining cells."""

    place: str
    values: dict[str, float]
    others: dict[str, Any]


def _sheet(source: Any, names: Names, needed: Sequence[str]) -> Sheet:
    if isinstance(source, str | os.PathLike):
        return read_sheet(Path(source).expanduser(), names, needed)
    if hasattr(source, "columns") and hasattr(source, "isna"):
        source = source.astype(object).where(source.notna(), "").to_dict("records")
    if isinstance(source, Mapping):
        columns = np.broadcast_arrays(
            *(np.array(cells, object, ndmin=1) for cells in source.values())
        )
        source = [dict(zip(source, cells, strict=True)) for cells in zip(*columns, strict=True)]
    listed: Any = source.tolist() if hasattr(source, "tolist") else source
    if not isinstance(listed, list | tuple) or len(listed) > MOST_ROWS:
        raise UsageError(
            f"give a file's path, a DataFrame, or a list of dicts, with at most {MOST_ROWS:,} rows"
        )
    rows, headers = {}, {}
    units: dict[str, str] = {}
    for number, given in enumerate(listed):
        row = given if isinstance(given, Mapping) else plain(given)
        if not isinstance(row, Mapping):
            if not isinstance(row, list) or len(row) != len(needed):
                raise UsageError(f"each row must have a value for each of {', '.join(needed[:12])}")
            row = dict(zip(needed, row, strict=True))
        if (keys := tuple(row)) not in headers:
            headers[keys] = list(map(names.heading, keys))
            names.check("the table", headers[keys])
            units |= {heading.name: heading.unit for heading in headers[keys]}
            for name in set(needed).difference(heading.name for heading in headers[keys]):
                raise UsageError(f"the table has no column named {name}; add it")
        cells = zip(headers[keys], map(plain, row.values()), strict=True)
        rows[number] = {heading.name: cell for heading, cell in cells if cell != ""}
    return Sheet("the table", {number: row for number, row in rows.items() if row}, units)


def option_in(choice: Choice, cell: Any) -> int:
    """The index of the option that is closest in spelling or equal as a number, or else -1."""

    def numbers(cell: Any) -> set[float]:
        values, is_percent = reading_of(cell)
        return {*values.values(), *(scaled(value, -2) for value in values.values() if is_percent)}

    text = plain_text(cell)
    for same in (
        lambda option: as_cell(option) == str(cell),
        lambda option: str(option) == str(cell),
        lambda option: plain_text(option) == text,
        lambda option: plain_text(option).casefold() == text.casefold(),
        lambda option: not isinstance(option, bool) and numbers(option) & numbers(cell),
        lambda option: numbers(option) & numbers(cell),
        lambda option: (
            isinstance(option, float)
            and any(math.isclose(option, number, rel_tol=1e-9) for number in numbers(cell))
        ),
    ):
        if matches := [index for index, option in enumerate(choice.options) if same(option)]:
            return matches[0] if len(matches) == 1 else -1
    return -1


def read_rows(
    schema: Schema,
    source: Any,
    needed: Sequence[str],
    further: Sequence[str] = (),
    sizes: Mapping[str, float] | None = None,
) -> list[Row]:
    """The rows of a file, a DataFrame or a list.

    `further` names columns to spell as given here. `sizes` has the largest output stored under each name.
    """
    known = [*schema.variables, *schema.outputs]
    further = [
        name
        for name in further
        if name.casefold() not in map(str.casefold, known) or name in needed
    ]
    names = Names(dict.fromkeys(further, "") | {name: schema.unit(name) for name in known})
    sheet = _sheet(source, names, needed)
    numeric = [name for name in known if not isinstance(schema.variables.get(name), Choice)]
    if sheet.rows and (units := _units(schema, sheet.rows[first := min(sheet.rows)], numeric)):
        names.check(sheet.name, [Heading(name, unit, True) for name, unit in units.items()])
        sheet.units.update(units)
        del sheet.rows[first]
    numbers, rows = Numbers(sheet, schema, numeric, sizes or {}), []
    # A table cannot tell these options from an empty cell.
    blanks = {
        name: float(index)
        for name, variable in schema.variables.items()
        for blank in (None, "")
        for index, option in enumerate(getattr(variable, "options", ()))
        if name in sheet.units and (option.strip() if isinstance(option, str) else option) == blank
    }
    for number, cells in sheet.rows.items():
        place = f"{sheet.name}, row {number}"
        others = {
            name: str(cell) if isinstance(cell, Percent) else plain(cell)
            for name, cell in cells.items()
            if name and name not in schema.variables and name not in schema.outputs
        }
        has_failed = bool(statuses.bad_status(others))
        values = {
            name: _value(schema, numbers, place, name, cells[name])
            for name in (schema.variables if has_failed else known)
            if name in cells
        }
        if has_failed:
            values |= dict.fromkeys(schema.outputs, math.nan)
        rows.append(Row(place, values and blanks | values, others))
    return rows


def _value(schema: Schema, numbers: Numbers, place: str, name: str, cell: Any) -> float:
    if isinstance(variable := schema.variables.get(name), Choice):
        return float(option_in(variable, cell))
    value = numbers.of(place, name, cell)
    if not variable and (statuses.is_failure(cell) if value is None else value in schema.markers):
        return math.nan
    if value is None or (variable and not math.isfinite(value)):
        hint = "" if variable else ", or the word failed"
        raise UsageError(f"{place}: {name} is {cell!r:.60}; it must be a number{hint}")
    if isinstance(variable, Integer) and value % 1:
        raise UsageError(f"{place}: {name} is {cell!r}; it must be a whole number")
    return value


def _units(schema: Schema, cells: dict[str, Any], numeric: list[str]) -> dict[str, str]:
    """Each column's unit, if this is a second header row. One that names a design is not."""
    texts = {name: plain_text(cells[name]) for name in numeric if name in cells}
    units = {name: re.sub(r"^[(\[](.*)[)\]]$", r"\1", text) for name, text in texts.items()}
    is_design = any(
        option_in(variable, cells[name]) >= 0
        for name, variable in schema.variables.items()
        if name in cells and isinstance(variable, Choice)
    ) or any(reading_of(cells.get(name)).values for name in ("id", "id_"))
    are_units = all(
        unit == schema.unit(name)
        or unit != texts[name]
        or (_UNIT.fullmatch(unit) and not statuses.is_failure(unit) and not reading_of(unit).values)
        for name, unit in units.items()
    )
    return (
        {name: unit.strip("-") for name, unit in units.items()}
        if are_units and not is_design
        else {}
    )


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
