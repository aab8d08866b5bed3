"""Cheap constraints written as text, such as "width <= 2 * height or material == 'oak'".

The text is never run as Python. It gives a margin, not a truth value, so that a search can find its
way into a small allowed region.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from surrogpu.errors import UsageError, unknown
from surrogpu.problems.variables import Choice, Variable

type Columns = Mapping[str, np.ndarray]
type Formula = Callable[[Columns], Any]

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum} | {
    name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan")
}
_RELATIONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_LONGEST = 2000


class Rule:
    """Called with each variable's values, it gives 0 where it holds and otherwise a margin up to 1."""

    def __init__(self, text: str, variables: Mapping[str, Variable]) -> None:
        self._variables = variables
        try:
            if len(text) > _LONGEST:
                raise UsageError(f"it is over {_LONGEST} characters; split it")
            self._margin = self._condition(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, RecursionError, UsageError) as error:
            reason = getattr(error, "msg", error)
            raise UsageError(f"cannot read the requirement {text!r:.200}: {reason}") from None

    def __call__(self, columns: Columns) -> np.ndarray:
        """See the class."""
        with np.errstate(all="ignore"):
            return np.asarray(self._margin(columns))

    def _condition(self, node: ast.expr) -> Formula:
        if isinstance(node, ast.BoolOp):
            join = np.minimum if isinstance(node.op, ast.Or) else np.maximum
            parts = [self._condition(value) for value in node.values]
        elif isinstance(node, ast.Compare) and all(type(op) in _RELATIONS for op in node.ops):
            join, sides = np.maximum, [node.left, *node.comparators]
            parts = list(map(self._comparison, sides, node.ops, sides[1:]))
        else:
            raise UsageError("write comparisons (<, <=, >, >=, ==, !=), joined by and or or")
        return lambda columns: reduce(join, (part(columns) for part in parts))

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Formula:
        relation = _RELATIONS[type(op)]
        for name, option in ((left, right), (right, left)):
            if isinstance(name, ast.Name) and isinstance(option, ast.Constant):
                choice = self._variables.get(name.id)
                if isinstance(choice, Choice) and isinstance(op, ast.Eq | ast.NotEq):
                    if option.value not in choice.options:
                        raise unknown(
                            f"option of {name.id}", option.value, map(str, choice.options)
                        )
                    key, value = name.id, option.value
                    return lambda columns: 1.0 - relation(columns[key], value)
        first, second = self._number(left), self._number(right)

        def margin(columns: Columns) -> np.ndarray:
            a, b = first(columns), second(columns)
            distance = np.nan_to_num(np.log1p(abs(a - b)), nan=1e3, posinf=1e3)
            return np.where(relation(a, b), 0.0, 1e-12 + distance / (1 + distance))

        return margin

    def _number(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(value=int() | float() as value):
                return lambda _: np.float64(value)
            case ast.Name(id="pi") if "pi" not in self._variables:
                return lambda _: np.float64(math.pi)
            case ast.Name(id=name):
                if (variable := self._variables.get(name)) is None:
                    raise unknown("variable", name, self._variables)
                if not all(
                    isinstance(item, int | float) for item in getattr(variable, "options", [])
                ):
                    raise UsageError(f"{name} can only be compared with an option, by == or !=")
                return lambda columns: columns[name].astype(np.float64)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(op)], [left, right]
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(op)], [operand]
            case ast.Call(ast.Name(id=name), operands, []) if (
                name in _FUNCTIONS and len(operands) == _FUNCTIONS[name].nin
            ):
                function = _FUNCTIONS[name]
            case _:
                raise UsageError(
                    f"{ast.unparse(node)} is not arithmetic (+ - * / // % **) or one of "
                    f"{', '.join(_FUNCTIONS)}"
                )
        parts = list(map(self._number, operands))
        return lambda columns: function(*(part(columns) for part in parts))
