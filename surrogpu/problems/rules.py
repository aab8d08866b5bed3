"""Cheap constraints written as text, such as "width <= 2 * height or material == 'oak'".

The text is never run as Python. It gives a margin, not a truth value, so that a search can find its
way into a small allowed region.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from keyword import iskeyword
from typing import Any, NamedTuple

import numpy as np

from surrogpu.errors import UsageError, unknown
from surrogpu.problems.variables import Choice, Real, Variable


class _Number(NamedTuple):
    """`size` is that of the terms behind the value, which its rounding error is in proportion to."""

    value: Any
    size: Any


type Columns = Mapping[str, np.ndarray]
type Margin = Callable[[Columns], Any]
type Formula = Callable[[Columns], _Number]

# Values this close, relative to their size, differ only because 0.1 has no exact binary form.
_ROUNDING = 16 * np.finfo(np.float64).eps
_LONGEST = 2000
_QUOTED = "|".join(f"{mark}[^{mark}]*{mark}" for mark in "'\"")
_PLUS_MINUS = re.compile(rf"({_QUOTED})|(<<)|\+/?-|±")


def _elementwise(function: Callable[..., Any]) -> Callable[..., _Number]:
    return lambda *numbers: _Number(value := function(*(n.value for n in numbers)), abs(value))


def _floor_divide(a: _Number, b: _Number) -> _Number:
    slack = _ROUNDING * a.size / abs(b.value) * ((a.value % 1 != 0) | (b.value % 1 != 0))
    return _Number(value := np.floor(a.value / b.value + slack), abs(value))


_ARITHMETIC: dict[type, Callable[..., _Number]] = {
    ast.Add: lambda a, b: _Number(a.value + b.value, a.size + b.size),
    ast.Sub: lambda a, b: _Number(a.value - b.value, a.size + b.size),
    ast.Mult: lambda a, b: _Number(a.value * b.value, a.size * b.size),
    ast.Div: lambda a, b: _Number(a.value / b.value, a.size / abs(b.value)),
    ast.FloorDiv: _floor_divide,
    ast.Mod: lambda a, b: _Number(a.value - _floor_divide(a, b).value * b.value, a.size),
    ast.Pow: _elementwise(np.power),
    ast.USub: lambda a: _Number(-a.value, a.size),
    ast.UAdd: lambda a: a,
}
_OF_ONE = {
    name: _elementwise(getattr(np, name))
    for name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan")
} | {"abs": lambda a: _Number(abs(a.value), a.size)}
_OF_MANY = {
    "min": _elementwise(lambda *values: reduce(np.minimum, values)),
    "max": _elementwise(lambda *values: reduce(np.maximum, values)),
}
_RELATIONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def _as_shift(match: re.Match[str]) -> str:
    """Python's grammar gives << the place that +- needs: below arithmetic, above comparisons."""
    if match[2]:
        raise UsageError("<< is no comparison; write <")
    return match[1] or "<<"


def _margin(first: Formula, relation: Callable[..., Any], second: Formula) -> Margin:
    def margin(columns: Columns) -> np.ndarray:
        a, b = first(columns), second(columns)
        gap = abs(a.value - b.value)
        is_tie = (gap <= _ROUNDING * (a.size + b.size)) & (gap < 0.5)
        distance = np.nan_to_num(np.log1p(gap), nan=1e3, posinf=1e3)
        holds = np.where(is_tie, relation(0, 0), relation(a.value, b.value))
        return np.where(holds, 0.0, 1e-12 + distance / (1 + distance))

    return margin


def _parsed(text: str, variables: Mapping[str, Variable]) -> ast.expr:
    """Names such as `lambda` and `flow rate`, which Python's grammar lacks, go through it under others."""
    odd = [
        name
        for name in sorted(variables, key=len, reverse=True)
        if name in text
        and (iskeyword(name) or not set(re.findall(r"\b[^\W\d]\w*", name)) <= variables.keys())
    ]
    pattern = "|".join([_QUOTED, *(rf"(?<!\w){re.escape(name)}(?!\w)" for name in odd)])
    text = re.sub(pattern, lambda m: f"_{odd.index(m[0])}_" if m[0] in odd else m[0], text)
    tree = ast.parse(_PLUS_MINUS.sub(_as_shift, text), mode="eval")
    names = {f"_{index}_": name for index, name in enumerate(odd)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree.body


class Rule:
    """Called with each variable's values, it gives 0 where it holds and otherwise a margin up to 1."""

    def __init__(self, text: str, variables: Mapping[str, Variable]) -> None:
        self._variables = variables
        try:
            if len(text) > _LONGEST:
                raise UsageError(f"it is over {_LONGEST} characters; split it")
            self._margin = self._condition(_parsed(text.strip(), variables))
        except (SyntaxError, RecursionError, UsageError) as error:
            reason = getattr(error, "msg", error)
            raise UsageError(f"cannot use the requirement {text!r:.200}: {reason}") from None

    def __call__(self, columns: Columns) -> np.ndarray:
        """See the class."""
        with np.errstate(all="ignore"):
            return np.asarray(self._margin(columns))

    def _condition(self, node: ast.expr) -> Margin:
        if isinstance(node, ast.BoolOp):
            join = np.minimum if isinstance(node.op, ast.Or) else np.maximum
            parts = [self._condition(value) for value in node.values]
        elif isinstance(node, ast.Compare) and all(type(op) in _RELATIONS for op in node.ops):
            join, sides = np.maximum, [node.left, *node.comparators]
            parts = list(map(self._comparison, sides, node.ops, sides[1:]))
        else:
            raise UsageError("write comparisons (<, <=, >, >=, ==, !=), joined by and or or")
        return lambda columns: reduce(join, (part(columns) for part in parts))

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Margin:
        relation = _RELATIONS[type(op)]
        for one, other in ((left, right), (right, left)):
            match one, op, other:
                case _, ast.Eq(), ast.BinOp(middle, ast.LShift(), tolerance):
                    gap = ast.Call(ast.Name("abs"), [ast.BinOp(one, ast.Sub(), middle)], [])
                    return _margin(self._number(gap), operator.le, self._number(tolerance))
                case ast.Name(key), ast.Eq() | ast.NotEq(), ast.Constant(value):
                    choice = self._variables.get(key)
                    if isinstance(choice, Choice) and not _is_numeric(choice, value):
                        if value not in choice.options:
                            raise unknown(f"option of {key}", value, map(repr, choice.options))
                        return lambda columns: 1.0 - relation(columns[key], value)
        margin = _margin(self._number(left), relation, self._number(right))
        if isinstance(op, ast.Eq):
            self._refuse_between_reals(left, right)
        return margin

    def _refuse_between_reals(self, left: ast.expr, right: ast.expr) -> None:
        """No search hits such a set, unless it is a bound of one variable."""
        for one, other in ((left, right), (right, left)):
            if isinstance(one, ast.Name) and one.id in self._variables and not _names(other):
                variable = self._variables[one.id]
                if self._number(other)({}).value in (variable.lower, variable.upper):
                    return
        for name in [*_names(left), *_names(right)]:
            if type(real := self._variables.get(name)) is Real and real.lower < real.upper:
                raise UsageError(
                    f"an exact equality leaves the real {name} no room; allow a tolerance, as in "
                    "== 1 +- 0.01, or drop one variable and work it out from the others"
                )

    def _number(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(value=int() | float() as value):
                return lambda _: _Number(np.float64(value), abs(np.float64(value)))
            case ast.Name(id="pi") if "pi" not in self._variables:
                return self._number(ast.Constant(math.pi))
            case ast.Name(id=name):
                if (variable := self._variables.get(name)) is None:
                    raise unknown("variable", name, self._variables)
                if not all(isinstance(o, int | float) for o in getattr(variable, "options", [])):
                    raise UsageError(f"{name} can only be compared with an option, by == or !=")
                return lambda columns: _Number(x := columns[name].astype(np.float64), abs(x))
            case ast.BinOp(op=ast.LShift()):
                raise UsageError("+- goes with ==, as in == 10 +- 1; to add a negative, write + -")
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(op)], [left, right]
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(op)], [operand]
            case ast.Call(ast.Name(id=name), [operand], []) if name in _OF_ONE:
                function, operands = _OF_ONE[name], [operand]
            case ast.Call(ast.Name(id=name), [_, _, *_] as operands, []) if name in _OF_MANY:
                function = _OF_MANY[name]
            case _:
                raise UsageError(
                    f"{ast.unparse(node)} is not arithmetic (+ - * / // % **) or one of "
                    f"{', '.join(_OF_MANY | _OF_ONE)}"
                )
        parts = list(map(self._number, operands))
        return lambda columns: function(*(part(columns) for part in parts))


def _is_numeric(choice: Choice, value: Any) -> bool:
    """Whether all the options are numbers, and the value is one of them but for rounding."""
    numbers = [n for n in (value, *choice.options) if isinstance(n, int | float)]
    return len(numbers) > len(choice.options) and any(math.isclose(value, n) for n in numbers[1:])


def _names(node: ast.AST) -> list[str]:
    """Those that the value changes with smoothly: a floor division makes steps."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv):
        return [""]
    own = [node.id] if isinstance(node, ast.Name) else []
    return own + [name for child in ast.iter_child_nodes(node) for name in _names(child)]
