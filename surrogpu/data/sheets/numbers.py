"""The numbers in a table. What a cell alone leaves open, the others may settle; the rest is refused."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any

from surrogpu.data.sheets.cells import reading_of, scaled
from surrogpu.data.sheets.files import Sheet
from surrogpu.errors import UsageError
from surrogpu.problems.schema import Schema

_PERCENT = re.compile(r"%|per ?cent|pct", re.IGNORECASE)
# A column with larger values does not hold fractions.
_LARGEST_FRACTION = 2


class Numbers:
    """Reads the cells of the `columns` that hold numbers. `sizes` has the largest values stored so far."""

    def __init__(
        self, sheet: Sheet, schema: Schema, columns: Collection[str], sizes: Mapping[str, float]
    ) -> None:
        self._sheet, self._schema, self._columns, self._sizes = sheet, schema, columns, sizes
        self._marks, self._size = cache(self._clear_marks), cache(self._largest)

    def of(self, place: str, name: str, cell: Any) -> float | None:
        """None if it is no number."""
        values, is_percent = reading_of(cell)
        if not values:
            return None
        value = values[self._mark(place, name, cell)] if len(values) > 1 else max(values.values())
        if not (is_percent or self._sheet.hides_percents):
            return value
        in_percent = _PERCENT.search(self._schema.unit(name) or self._sheet.units.get(name, ""))
        if not is_percent and in_percent and 0 < self._size(name, False) <= _LARGEST_FRACTION:
            raise UsageError(
                f"{place}: this old format does not tell if {name} is {value:g}% or "
                f"{100 * value:g}%; save it as .xlsx or CSV"
            )
        if in_percent or not is_percent:
            return value
        if self._size(name, True) > _LARGEST_FRACTION:
            raise UsageError(
                f"{place}: {name} is {cell}, which may mean {value:g} or {value / 100:g}; write it "
                "without the % sign, or put [%] after its heading"
            )
        return scaled(value, -2)

    def _cells(self, names: Collection[str] | None) -> Iterable[Any]:
        for row in self._sheet.rows.values():
            yield from row.values() if names is None else (row[n] for n in names if n in row)

    def _largest(self, name: str, elsewhere_too: bool) -> float:
        """Among the column's plain numbers, and perhaps the problem's bounds and the stored values."""
        readings = map(reading_of, self._cells([name]))
        known = [min(r.values.values()) for r in readings if r.values and not r.is_percent]
        if elsewhere_too:
            groups: Any = self._schema.variables, self._schema.objectives, self._schema.constraints
            keys = "lower", "upper", "threshold", "at_least", "at_most", "equal"
            known += [getattr(group.get(name), key, 0) or 0 for group in groups for key in keys]
            known.append(self._sizes.get(name, 0))
        return max((abs(value) for value in known if value == value), default=0)

    def _clear_marks(self, names: tuple[str, ...] | None) -> tuple[set[str], bool]:
        """The decimal marks that clear cells have, and whether any of them groups its thousands."""
        marks, grouped = set(), False
        for cell in self._cells(names):
            if len(values := reading_of(cell).values) == 1 and (mark := next(iter(values))):
                marks.add(mark)
                grouped |= ("," if mark == "." else ".") in cell
        return marks, grouped

    def _mark(self, place: str, name: str, cell: str) -> str:
        """The decimal mark of a number such as 1.250, by its column or else by the whole table."""
        own, has_semicolons = "." if "." in cell else ",", self._sheet.separator == ";"
        found = map(self._marks, [(name,), tuple(self._columns), None])
        marks, grouped = next((pair for pair in found if pair[0]), (set(), False))
        if marks == {own} or (not marks and has_semicolons == (own == ",")):
            return own
        if len(marks) == 1 and (grouped or (has_semicolons and own == ".")):
            return next(iter(marks))
        raise UsageError(
            f"{place}: the mark in {name}'s {cell} could be for decimals or thousands; save the "
            "numbers with one decimal mark and no thousands separator"
        )
