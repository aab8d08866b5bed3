"""Single cells: their text, and the numbers that they may stand for."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from surrogpu.evaluation.numbers import number_in

# A spreadsheet would take a cell that starts so for a formula. An apostrophe before it prevents that.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# By decimal mark: a sign, digits that may be in groups of three, decimals, and an exponent.
_NUMBERS = {
    mark: re.compile(
        rf"([+-]?)(\d*|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)(?:[{mark}](\d*))?([ed][+-]?\d+)?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}


class Percent(NamedTuple):
    """A workbook's number that is formatted as a percentage."""

    fraction: float

    def __str__(self) -> str:
        return f"{scaled(self.fraction, 2):.15g}%"


def scaled(value: float, power: int) -> float:
    """Times a power of ten, as in decimals: 0.07 gives 7, and not 7.000000000000001."""
    return float(Decimal(repr(value)).scaleb(power))


def as_cell(value: Any) -> str:
    """The text for a CSV file, in which it never becomes a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else str(value)


def plain_text(cell: Any) -> str:
    """Without its spacing, and without the apostrophe that `as_cell` may have put first."""
    text = str(cell)
    return " ".join((text[1:] if text[:1] == "'" and _FORMULA.match(text) else text).split())


class Reading(NamedTuple):
    """A cell's number as it is shown, by the decimal mark that gives it. A clear one has "" or one mark."""

    values: dict[str, float]
    is_percent: bool = False


def reading_of(cell: Any) -> Reading:
    """It has no values unless the cell is a number."""
    if isinstance(cell, Percent):
        return Reading({"": scaled(cell.fraction, 2)}, True)
    if not isinstance(cell, str):
        with suppress(TypeError, ValueError, OverflowError):
            return Reading({"": float(cell)})
        return Reading({})
    text = plain_text(cell).replace("\N{MINUS SIGN}", "-")
    text, is_percent = text.removesuffix("%").rstrip(), text.endswith("%")
    values = {}
    for mark, pattern in _NUMBERS.items():
        if (match := pattern.fullmatch(text)) and (match[2] or match[3]):
            whole = re.sub(r"\D", "", match[2])
            values[mark] = number_in(f"{match[1]}{whole}.{match[3] or ''}{match[4] or ''}")
    if not values or ("." not in text and "," not in text):
        with suppress(ValueError):
            values = {"": values.get(".") or number_in(text)}
    return Reading(values, is_percent)
