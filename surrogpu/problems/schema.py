"""A problem's names, units and signs: all that is needed to read its stored evaluations."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.backend.devices import per_run
from surrogpu.errors import UsageError
from surrogpu.problems.outputs import Limit, Objective, as_limit, as_objective, describe
from surrogpu.problems.variables import Choice, as_variable, finite

MOST_VARIABLES = 1000
MOST_OBJECTIVES = 32
MOST_CONSTRAINTS = 1000

type Objectives = Float[Tensor, "*batch objectives"]
type Constraints = Float[Tensor, "*batch constraints"]


def _count(what: str, value: object, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise UsageError(f"{what} must be a whole number from {least} to {most}, not {value!r:.60}")
    return int(value)


def _parts[Part](
    what: str, given: Mapping[str, Any], build: Callable[[Any], Part]
) -> dict[str, Part]:
    parts = {}
    for name, description in given.items():
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"each {what} needs a text as its name, not {name!r}")
        try:
            parts[name] = build(description)
        except UsageError as error:
            raise UsageError(f"{what} {name}: {error}") from None
    return parts


def _outputs(what: str, given: Any, least: int, most: int, letter: str, default: object) -> Any:
    if isinstance(given, Mapping):
        _count(f"the number of {what}", len(given), least, most)
        return given
    if isinstance(given, list | tuple | str):
        example = '{"mass": "minimise"}' if letter == "f" else '{"stress": "<= 200"}'
        raise UsageError(f"{what} must be a count, or a mapping such as {example}")
    return {f"{letter}{i + 1}": default for i in range(_count(what, given, least, most))}


class Schema:
    """Variables, objectives and constraints by name. Unnamed ones are x1.., f1.. and g1..

    An output may be both an objective and a constraint.
    """

    def __init__(
        self, variables: Any, objectives: Any, constraints: Any, failure_value: Any = None
    ) -> None:
        if not isinstance(variables, Mapping):
            listed = variables if isinstance(variables, Iterable) else [variables]
            variables = {f"x{i + 1}": variable for i, variable in enumerate(listed)}
        _count("the number of variables", len(variables), 1, MOST_VARIABLES)
        objectives = _outputs("objectives", objectives, 1, MOST_OBJECTIVES, "f", Objective())
        constraints = _outputs(
            "constraints",
            0 if constraints is None else constraints,
            0,
            MOST_CONSTRAINTS,
            "g",
            Limit(at_most=0),
        )
        self.variables = _parts("variable", variables, as_variable)
        self.objectives = _parts("objective", objectives, as_objective)
        self.constraints = _parts("constraint", constraints, as_limit)
        self.outputs = list(self.objectives | self.constraints)
        for name in self.variables.keys() & self.outputs:
            raise UsageError(
                f"{name} is both a variable and an output; give the output another name"
            )

        markers = [] if failure_value is None else np.ravel(failure_value).tolist()
        self.failure_values = [finite("failure_value", marker) for marker in markers]
        # A marker may have been through single precision.
        self.markers = {
            *self.failure_values,
            *torch.tensor(self.failure_values, dtype=torch.float32, device="cpu").tolist(),
        }
        self.no_result = "an output was NaN or infinite" + ", or the failure_value" * bool(markers)

        self.signs = tuple(objective.sign for objective in self.objectives.values())
        # Each is (column of f and g side by side, sign, bound).
        self._limits = [
            (len(self.signs) + column, *side)
            for column, limit in enumerate(self.constraints.values())
            for side in limit.sides()
        ]
        self._sides = self._limits + [
            (column, objective.sign, objective.threshold)
            for column, objective in enumerate(self.objectives.values())
            if objective.threshold is not None
        ]
        # Whether f and g are already what an algorithm sees.
        self.is_canonical = -1 not in self.signs and self._sides == [
            (len(self.signs) + column, 1, 0) for column in range(len(self.constraints))
        ]

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> "Schema":
        """The schema that `describe` gave."""
        return cls(*map(described.get, ("variables", "objectives", "constraints", "failure_value")))

    def describe(self) -> dict[str, Any]:
        """As JSON values, in the form of a problem file."""
        return {
            "variables": {name: part.describe() for name, part in self.variables.items()},
            "objectives": {name: describe(part) for name, part in self.objectives.items()},
            "constraints": {name: describe(part) for name, part in self.constraints.items()},
        } | ({"failure_value": self.failure_values} if self.failure_values else {})

    @property
    def widths(self) -> tuple[int, int, int]:
        """Columns of x, f and g."""
        return len(self.variables), len(self.objectives), len(self.constraints)

    @property
    def inequalities(self) -> int:
        """Columns of `violations`."""
        return len(self._sides)

    def unit(self, name: str) -> str:
        """The unit of a variable or an output, which may be empty."""
        groups: tuple[Mapping[str, Any], ...] = self.variables, self.objectives, self.constraints
        return next((g[name].unit for g in groups if name in g and g[name].unit), "")

    def label(self, name: str) -> str:
        """The name, with its unit in brackets."""
        return f"{name} [{self.unit(name)}]" if self.unit(name) else name

    def is_marker(self, outputs: Float[Tensor, "*batch"]) -> Bool[Tensor, "*batch"]:
        """Which are a `failure_value`."""
        return torch.isin(outputs, outputs.new_tensor([*self.markers]))

    def without_markers(self, outputs: Float[Tensor, "*batch"]) -> Float[Tensor, "*batch"]:
        """With NaN in place of each `failure_value`."""
        if not self.failure_values:
            return outputs
        return outputs.masked_fill(self.is_marker(outputs), torch.nan)

    def minimised(self, f: Objectives) -> Objectives:
        """With the maximised objectives negated, or back again."""
        return f * per_run(self.signs, f.device) if -1 in self.signs else f

    def violations(self, f: Objectives, g: Constraints) -> Float[Tensor, "*batch inequalities"]:
        """Each side of each limit, then each threshold, as a value that must not exceed 0."""
        if self.is_canonical or not self._sides:
            return g
        columns, signs, bounds = zip(*self._sides, strict=True)
        values = torch.cat([f, g], -1)[..., list(columns)]
        return (values - per_run(bounds, f.device)) * per_run(signs, f.device)

    def within_limits(self, f: Objectives, g: Constraints) -> Bool[Tensor, "*batch"]:
        """Whether every constraint holds. Thresholds steer the search, but rule nothing out."""
        return (self.violations(f, g)[..., : len(self._limits)] <= 0).all(-1)

    def columns(self, x: Float[Tensor, "designs variables"]) -> dict[str, np.ndarray]:
        """Each variable's values, by name."""
        pairs = zip(self.variables.items(), x.cpu().numpy().T.copy(), strict=True)
        return {name: variable.values(column) for (name, variable), column in pairs}

    def designs(self, x: Float[Tensor, "designs variables"]) -> list[dict[str, Any]]:
        """Each design as a mapping of plain Python values."""
        columns = [
            [part.options[int(index)] for index in column]
            if isinstance(part, Choice)
            else part.values(column).tolist()
            for part, column in zip(self.variables.values(), x.cpu().numpy().T, strict=True)
        ]
        return [dict(zip(self.variables, row, strict=True)) for row in zip(*columns, strict=True)]
