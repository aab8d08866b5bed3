"""The kinds of variable. In a tensor, a choice is the index of its option."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from surrogpu.errors import UsageError, unknown

MOST_OPTIONS = 256
_LARGEST_EXACT_INTEGER = 2**50

Option = str | int | float | bool | None


def finite(what: str, value: Any) -> float:
    """A number from the user, checked."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(f"{what} must be finite and a number, not {value!r}")
    return number


@dataclass(frozen=True)
class Real:
    """Any number from `lower` to `upper`. With `log`, each factor of ten counts alike.

    Args:
        lower: The least value.
        upper: The greatest.
        log: Whether each factor of ten counts alike.
        unit: For sheets and reports.
    """

    kind: ClassVar[str] = "real"

    lower: float
    upper: float
    _: KW_ONLY
    log: bool = False
    unit: str = ""

    def __post_init__(self) -> None:
        for bound in ("lower", "upper"):
            object.__setattr__(self, bound, finite("a bound", getattr(self, bound)))
        if not 0 <= self.upper - self.lower < math.inf:
            raise UsageError(f"bounds ({self.lower}, {self.upper}) must have the lower first")
        if not isinstance(self.log, bool) or not isinstance(self.unit, str):
            raise UsageError("log must be true or false, and unit a text")
        if self.log and self.lower <= 0:
            raise UsageError(f"a log scale needs a lower bound above 0, not {self.lower:g}")

    def values(self, column: np.ndarray) -> np.ndarray:
        """A tensor's column as the user's values."""
        return column

    def describe(self) -> dict[str, Any]:
        """As a problem file has it."""
        return {self.kind: [self.lower, self.upper], "log": self.log, "unit": self.unit}


@dataclass(frozen=True)
class Integer(Real):
    """A whole number from `lower` to `upper`, both included.

    Args:
        lower, upper, log, unit: As for `Real`.
    """

    kind: ClassVar[str] = "integer"

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(
            bound % 1 or abs(bound) > _LARGEST_EXACT_INTEGER for bound in (self.lower, self.upper)
        ):
            raise UsageError(
                f"an integer's bounds must be whole and within 2^50, not ({self.lower}, {self.upper})"
            )

    def values(self, column: np.ndarray) -> np.ndarray:
        """A tensor's column as the user's values."""
        return column.astype(np.int64)


class Choice:
    """One of some options, which have no order: texts, numbers, booleans or None.

    Args:
        options: Up to 256, which must differ.
        unit: For sheets and reports.
    """

    kind: ClassVar[str] = "choice"
    lower, log = 0.0, False

    def __init__(self, options: Iterable[Option], *, unit: str = "") -> None:
        if isinstance(options, str | Mapping | set) or not isinstance(options, Iterable):
            raise UsageError(f'a choice takes a list, as in ["steel", "oak"], not {options!r}')
        self.options = [item.item() if isinstance(item, np.generic) else item for item in options]
        self.unit, self.upper = str(unit), len(self.options) - 1.0
        if not 1 <= len(self.options) <= MOST_OPTIONS:
            raise UsageError(f"a choice takes 1 to {MOST_OPTIONS} options, not {len(self.options)}")
        for option in self.options:
            if not isinstance(option, Option) or option != option:
                raise UsageError(
                    f"the option {option!r:.60} cannot be stored; list names, and look them up in "
                    "the function"
                )
        if len(set(map(str, self.options))) < len(self.options):
            raise UsageError(f"the options {self.options} must all differ, also as text")

    def __repr__(self) -> str:
        return f"Choice({self.options})"

    def values(self, column: np.ndarray) -> np.ndarray:
        """A tensor's column as the user's values."""
        plain = all(type(o) is int for o in self.options) or all(
            isinstance(o, float) for o in self.options
        )
        return np.array(self.options, dtype=None if plain else object)[column.astype(np.int64)]

    def describe(self) -> dict[str, Any]:
        """As a problem file has it."""
        return {self.kind: self.options, "unit": self.unit}


Variable = Real | Choice


def as_variable(given: Any) -> Variable:
    """A variable as it is, a pair of bounds, or a mapping as in a problem file."""
    if isinstance(given, Variable):
        return given
    if not isinstance(given, Mapping):
        return Real(*_pair(given))
    kinds = [kind for kind in (Real, Integer, Choice) if kind.kind in given]
    if len(kinds) != 1:
        raise UsageError(
            "give one of real: [lower, upper], integer: [lower, upper] or choice: [..]"
        )
    kind = kinds[0]
    keys = [kind.kind, "unit"] if kind is Choice else [kind.kind, "log", "unit"]
    for key in given.keys() - keys:
        raise unknown("key", key, keys)
    values, options = given[kind.kind], {key: given[key] for key in keys[1:] if key in given}
    return kind(*([values] if kind is Choice else _pair(values)), **options)


def _pair(given: Any) -> list[Any]:
    bounds = given.tolist() if hasattr(given, "tolist") else given
    bounds = list(bounds) if isinstance(bounds, list | tuple) else []
    bounds = [bound.item() if hasattr(bound, "item") else bound for bound in bounds]
    if len(bounds) != 2 or not all(isinstance(bound, numbers.Real) for bound in bounds):
        raise UsageError(
            f"give one (lower, upper) pair per variable, or a Real, Integer or Choice, not {given!r:.60}"
        )
    return bounds
