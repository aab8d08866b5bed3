"""What is wanted of the outputs: objectives to improve, and limits to keep."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, fields
from typing import Any

from surrogpu.errors import UsageError, unknown
from surrogpu.problems.variables import finite

_DIRECTIONS = {
    spelling: f"{stem}imise"
    for stem in ("min", "max")
    for spelling in (stem, f"{stem}imise", f"{stem}imize")
}
_LIMIT = re.compile(r"\s*(<=|>=|==)\s*(\S+?)\s*(?:(?:\+-|\+/-|±)\s*(\S+)\s*)?")


@dataclass(frozen=True)
class Objective:
    """An output to "minimise" or "maximise". The search ignores values worse than `threshold`.

    Args:
        direction: Either of those, in either spelling.
        threshold: In the output's own unit and sign.
        unit: For sheets and reports.
    """

    direction: str = "minimise"
    _: KW_ONLY
    threshold: float | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        if (direction := str(self.direction).lower()) not in _DIRECTIONS:
            raise unknown("direction", self.direction, ["minimise", "maximise"])
        object.__setattr__(self, "direction", _DIRECTIONS[direction])
        _check_numbers(self, "threshold")

    @property
    def sign(self) -> float:
        """The factor that makes it a value to minimise."""
        return 1.0 if self.direction == "minimise" else -1.0


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A constraint on an output: `at_most`, `at_least`, both, or `equal` within a `tolerance`.

    Args:
        at_most: The greatest value that is allowed.
        at_least: The least.
        equal: In their place, the value to meet.
        tolerance: How far from that it may be.
        unit: For sheets and reports.
    """

    at_most: float | None = None
    at_least: float | None = None
    equal: float | None = None
    tolerance: float | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        _check_numbers(self, "at_most", "at_least", "equal", "tolerance")
        if (self.equal is None) == (self.at_most is None and self.at_least is None):
            raise UsageError("give at_most, at_least or both, or else equal with a tolerance")
        if (self.equal is None) != (self.tolerance is None) or (self.tolerance or 0) < 0:
            raise UsageError('an equality takes a tolerance of 0 or more, as in "== 5 +- 0.1"')
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise UsageError(f"nothing is at least {self.at_least:g} and at most {self.at_most:g}")

    def sides(self) -> list[tuple[float, float]]:
        """Each (sign, bound) for which sign x (value - bound) must not exceed 0."""
        upper, lower = self.at_most, self.at_least
        if self.equal is not None and self.tolerance is not None:
            upper, lower = self.equal + self.tolerance, self.equal - self.tolerance
        return [(sign, bound) for sign, bound in ((1.0, upper), (-1.0, lower)) if bound is not None]


def _check_numbers(output: Objective | Limit, *names: str) -> None:
    for name in names:
        if (value := getattr(output, name)) is not None:
            object.__setattr__(output, name, finite(name, value))
    object.__setattr__(output, "unit", str(output.unit))


def _keywords(kind: type[Objective | Limit], given: Mapping[str, Any]) -> Mapping[str, Any]:
    keys = [field.name for field in fields(kind)]
    for key in given.keys() - keys:
        raise unknown("key", key, keys)
    return given


def as_objective(given: Any) -> Objective:
    """An objective as it is, a direction, or a mapping as in a problem file."""
    if isinstance(given, Mapping):
        return Objective(**_keywords(Objective, given))
    return given if isinstance(given, Objective) else Objective(given)


def as_limit(given: Any) -> Limit:
    """A limit as it is, a text such as "<= 200", or a mapping as in a problem file."""
    if isinstance(given, Limit):
        return given
    if isinstance(given, Mapping):
        return Limit(**_keywords(Limit, given))
    if not (match := _LIMIT.fullmatch(str(given))):
        raise UsageError(f'write "<= 200", ">= 1" or "== 5 +- 0.1", not {given!r:.60}')
    relation, bound, tolerance = match.groups()
    key = {"<=": "at_most", ">=": "at_least", "==": "equal"}[relation]
    return as_limit({key: bound, "tolerance": tolerance})


def describe(output: Objective | Limit) -> dict[str, Any]:
    """As a problem file has it."""
    return {key: value for key, value in asdict(output).items() if value is not None}
