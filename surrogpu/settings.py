"""Frozen, validated settings: the base of every algorithm, and of the parts that it is made of."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError
from pydantic import model_validator as validates

from surrogpu.errors import UsageError, unknown


def _per_run(low: float, high: float, open_below: bool = False) -> PlainValidator:
    allowed = f"{'above' if open_below else 'at least'} {low:g}"
    allowed += f" and at most {high:g}" if high < math.inf else ""

    def check(number: object) -> float:
        if isinstance(number, Real) and not isinstance(number, bool):
            value = float(number)
            if math.isfinite(value) and low <= value <= high and not (open_below and value == low):
                return value
        raise ValueError(f"should be a number {allowed}, or one such number per run")

    def validate(value: Any) -> float | tuple[float, ...]:
        value = value.tolist() if hasattr(value, "tolist") else value
        return tuple(map(check, value)) if isinstance(value, list | tuple) else check(value)

    return PlainValidator(validate)


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a whole number")
    return value


# A tuple in a setting always means one value per run.
Probability = Annotated[float | tuple[float, ...], _per_run(0, 1)]
NonNegative = Annotated[float | tuple[float, ...], _per_run(0, math.inf)]
Positive = Annotated[float | tuple[float, ...], _per_run(0, math.inf, open_below=True)]
Whole = Annotated[int, BeforeValidator(_no_truth_value), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_no_truth_value), Field(ge=1)]


class Settings(BaseModel):
    """A frozen tree of settings. A class with a `kind` can be given by that name."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )
    kind: ClassVar[str] = ""
    # Whether it runs code from outside, one run at a time.
    calls_outside: ClassVar[bool] = False

    def __init__(self, *leading: Any, **values: Any) -> None:
        """A class's own first settings may be given by position."""
        names = [name for name in type(self).model_fields if name != "name"]
        if len(leading) > len(names) or values.keys() & names[: len(leading)]:
            raise UsageError(f"give each setting once; their order is {', '.join(names)}")
        values = dict(zip(names, leading, strict=False)) | values
        for name in values.keys() - type(self).model_fields.keys():
            raise unknown("setting", name, type(self).model_fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), UsageError):
                raise cause from None
            reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
            if first["type"] == "missing":
                raise UsageError(f"{first['loc'][0]} is required") from None
            raise UsageError(f"{first['loc'][0]} {reason}, not {first['input']!r}") from None

    @validates(mode="before")
    @classmethod
    def _resolve_names(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        resolved = dict(values)
        for name, value in values.items():
            family = cls.model_fields[name].annotation if name in cls.model_fields else None
            family = (
                get_args(family)[0]
                if value is not None and type(None) in get_args(family)
                else family
            )
            if isinstance(family, type) and issubclass(family, Settings):
                resolved[name] = value if isinstance(value, family) else family.coerce(name, value)
        return resolved

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """The named members of this family of parts."""
        found = {cls.kind: cls} if cls.__dict__.get("kind") else {}
        for subclass in cls.__subclasses__():
            found |= subclass.kinds()
        return found

    @classmethod
    def coerce(cls, role: str, value: object) -> Self:
        """The part that a name stands for."""
        kinds = cls.kinds()
        if not isinstance(value, str) or value not in kinds:
            raise unknown(role, value, kinds)
        return kinds[value]()

    def parts(self) -> Iterator["Settings"]:
        """The parts directly within this one."""
        for _, value in self:
            members = value.values() if isinstance(value, dict) else [value]
            yield from (member for member in members if isinstance(member, Settings))

    def all_parts(self) -> Iterator["Settings"]:
        """This part, and those within it at any depth."""
        yield self
        for part in self.parts():
            yield from part.all_parts()

    def is_ours(self) -> bool:
        """Whether this part runs no code but surrogpu's."""
        return type(self).__module__.startswith("surrogpu.") and not self.calls_outside

    def walk(self) -> Iterator[tuple[str, Any]]:
        """Every setting of this part and of the parts within it."""
        for part in self.all_parts():
            yield from part

    def _map_parts(self, change: Callable[["Settings"], "Settings"]) -> Self:
        def apply(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: apply(member) for key, member in value.items()}
            return change(value) if isinstance(value, Settings) else value

        return self.model_copy(update={name: apply(value) for name, value in self})

    def replace(self, **changes: Any) -> Self:
        """A copy with other values. A name reaches its setting in whichever parts hold it.

        Args:
            **changes: The new values, by name.

        Returns:
            The copy.
        """
        changed = self._replace(changes)
        known = dict(changed.walk())
        for name in changes.keys() - known.keys():
            raise unknown("setting", name, sorted(known))
        return changed

    def _replace(self, changes: dict[str, Any]) -> Self:
        # Own fields first: the remaining changes then apply to parts that were just swapped in.
        own = type(self)(**{name: changes.get(name, value) for name, value in self})
        inner = {name: value for name, value in changes.items() if name not in dict(own)}
        return own._map_parts(lambda part: part._replace(inner))

    def for_runs(self, runs: Sequence[int]) -> Self:
        """The settings of these runs only."""
        own = {
            name: tuple(value[run] for run in runs)
            for name, value in self
            if isinstance(value, tuple)
        }
        return self.model_copy(update=own)._map_parts(lambda part: part.for_runs(runs))

    def describe(self) -> dict[str, Any]:
        """The settings as JSON values."""
        return {"kind": self.kind or type(self).__name__} | {
            name: _describe(value) for name, value in self
        }


def _describe(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.describe()
    if isinstance(value, dict):
        return {str(key): _describe(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__qualname__", None) or repr(value)
