"""Which of a problem's names each cell of a header stands for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from surrogpu.data.sheets.cells import as_cell, plain_text
from surrogpu.errors import UsageError


class Heading(NamedTuple):
    """A column's name, spelt as the problem spells it if it `is_known`, and the unit that it states."""

    name: str
    unit: str = ""
    is_known: bool = False


def _loosely(text: str) -> str:
    return plain_text(text).casefold().replace("_", " ")


def _as_unit(text: str) -> str:
    """One spelling for those of °C, µL and the like."""
    text = re.sub(r"[º˚°]|deg(?:rees?)?\.?(?= ?[CF]\b)", "", text) or text
    return re.sub(r"\b([a-z]?)l\b", r"\1L", normalize("NFKC", text).replace("μ", "u")).replace(
        " ", ""
    )


def _split(text: str) -> tuple[str, str]:
    """A name, and the unit in the brackets at its end, which may hold further ones."""
    depth = 0
    for index in reversed(range(len(text))) if text.endswith((")", "]")) else ():
        depth += (text[index] in ")]") - (text[index] in "([")
        if not depth:
            return text[:index].rstrip(), text[index + 1 : -1].strip()
    return text, ""


class Names:
    """Names with their units. The closest spelling wins, so T and t stay apart."""

    def __init__(self, units: Mapping[str, str]) -> None:
        self._units, self._distinct_units = units, sorted(filter(None, {*units.values()}))
        labels = {name: f"{name} [{unit}]" if unit else name for name, unit in units.items()}
        spellings = [(name, name) for name in units] + [(label, n) for n, label in labels.items()]
        self._exact = dict(spellings) | {as_cell(text): name for text, name in spellings}
        self._spaced = {plain_text(as_cell(text)): name for text, name in spellings}
        self._loose: dict[str, list[str]] = {}
        for name in units:
            self._loose.setdefault(_loosely(name), []).append(name)

    def heading(self, cell: Any) -> Heading:
        """Of one cell."""
        text = plain_text(cell)
        if name := self._exact.get(str(cell)) or self._spaced.get(text):
            return Heading(name, "", True)
        # As in "yield %" or "heat / °C".
        bare = [
            (text.removesuffix(u).rstrip(" /,_"), u)
            for u in self._distinct_units
            if text.endswith(u)
        ]
        for stem, unit in ((text, ""), _split(text), *bare):
            names = self._loose.get(_loosely(stem), [])
            # mPa is not MPa, unless the whole heading has changed its case.
            is_recased = stem not in names and text in (text.upper(), text.lower(), text.title())
            names = [n for n in names if (stem, unit) not in bare or self._units[n] == unit]
            fitting = [n for n in names if self._units[n].casefold() == unit.casefold()]
            for found in (names, fitting, [name for name in names if name == stem]):
                if len(found) == 1:
                    own = self._units[found[0]]
                    return Heading(found[0], own if is_recased and found == fitting else unit, True)
        return Heading(text)

    def check(self, source: str, headings: Sequence[Heading]) -> None:
        """Refuse a name that comes twice, or in another unit."""
        seen = set()
        for name, unit, _ in (heading for heading in headings if heading.is_known):
            if name in seen:
                raise UsageError(f"{source} has two columns for {name}; remove or rename one")
            seen.add(name)
            if unit and self._units[name] and _as_unit(unit) != _as_unit(self._units[name]):
                raise UsageError(
                    f"{source} has {name} in {unit}, but the problem has it in {self._units[name]}; "
                    "convert the column, or mend its heading"
                )
