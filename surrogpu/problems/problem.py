"""A problem, and the conversion between the user's units and the unit cube."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.ops.devices import per_run, resolve_device

MOST_VARIABLES = 1000
MOST_OBJECTIVES = 32
MOST_CONSTRAINTS = 1000

Rows = Float[Tensor, "designs _"]


class Problem:
    """Bounded real variables, objectives to minimise, and constraints that hold where g <= 0.

    `function` takes an (n, variables) float64 tensor on `device`, in the user's units. It returns f
    of shape (n, objectives), or (f, g) with g of shape (n, constraints), as tensors or arrays. A
    problem for ask and tell needs no function.
    """

    # Whether repeating an evaluation costs nothing, so that results may be saved in bulk.
    cheap = False

    def __init__(
        self,
        function: Callable[[Tensor], Any] | None = None,
        *,
        variables: Sequence[Sequence[float]] | Tensor | np.ndarray,
        objectives: int,
        constraints: int = 0,
        device: str | torch.device = "cpu",
        name: str = "problem",
    ) -> None:
        if function is not None and not callable(function):
            raise UsageError(f"function must be callable, not {type(function).__name__}")
        self.function, self.name = function, name
        self.lower, self.upper = _bounds(variables)
        self.variables = _count("the number of variables", len(self.lower), 1, MOST_VARIABLES)
        self.objectives = _count("objectives", objectives, 1, MOST_OBJECTIVES)
        self.constraints = _count("constraints", constraints, 0, MOST_CONSTRAINTS)
        # None means wherever the optimiser is.
        self.device: torch.device | None = resolve_device(device)
        free = [index for index in range(self.variables) if self.lower[index] < self.upper[index]]
        if not free:
            raise UsageError(
                "every variable is fixed; give at least one a lower bound below its upper"
            )
        self.dimensions = len(free)
        self.free = free if len(free) < self.variables else slice(None)
        self.is_unit_cube = set(self.lower) == {0} and set(self.upper) == {1}

    def __repr__(self) -> str:
        return (
            f"Problem({self.name!r}, variables={self.variables}, objectives={self.objectives}, "
            f"constraints={self.constraints})"
        )

    def _box(self, device: torch.device) -> tuple[Tensor, Tensor]:
        return per_run(self.lower, device), per_run(self.upper, device)

    def decode(self, unit: Float[Tensor, "*batch free"]) -> Float[Tensor, "*batch variables"]:
        """From the unit cube of the free variables to the user's units, never past a bound."""
        if self.is_unit_cube:
            return unit
        lower, upper = self._box(unit.device)
        share = unit.new_zeros(*unit.shape[:-1], self.variables)
        share[..., self.free] = unit
        return torch.lerp(lower, upper, share).clamp_(lower, upper)

    def encode(self, x: Float[Tensor, "*batch variables"]) -> Float[Tensor, "*batch free"]:
        """From the user's units to the unit cube, which has no axis for a fixed variable."""
        if self.is_unit_cube:
            return x
        lower, upper = self._box(x.device)
        return ((x - lower) / (upper - lower))[..., self.free]

    def evaluate(self, x: Rows) -> tuple[Rows, Rows]:
        """Call the function: f and g as float64 tensors, with their shapes checked."""
        if self.function is None:
            raise UsageError("this problem has no function; give it one, or use ask and tell")
        returned = self.function(x)
        if isinstance(returned, tuple) and len(returned) == 2 and self.constraints:
            return self.outputs(len(x), *returned)
        if isinstance(returned, tuple):
            if len(returned) == 2 and (returned[1] is None or 0 in np.shape(returned[1])):
                return self.outputs(len(x), returned[0], None)
            wanted = "(f, g)" if self.constraints else "f alone, since constraints=0"
            raise UsageError(
                f"the function returned a tuple of {len(returned)}, but should return {wanted}; "
                "stack several outputs as the columns of one array"
            )
        return self.outputs(len(x), returned, None)

    def outputs(self, designs: int, f: Any, g: Any) -> tuple[Rows, Rows]:
        """Outputs from the user as float64 tensors, with their shapes checked."""
        f = _as_rows("f", f, designs, self.objectives, "objectives")
        if g is not None:
            return f, _as_rows("g", g, designs, self.constraints, "constraints")
        if self.constraints:
            raise UsageError(
                f"g is missing: with constraints={self.constraints}, give both f and g"
            )
        return f, f[:, :0]

    def describe(self) -> dict[str, Any]:
        """What makes stored evaluations belong to this problem, as JSON values."""
        return {
            "name": self.name,
            "lower": list(self.lower),
            "upper": list(self.upper),
            "objectives": self.objectives,
            "constraints": self.constraints,
        }

    def fingerprint(self) -> str | None:
        """A hash of the function's source, if Python can find it, and of the plain values bound to it."""
        function = self.function
        bound: list[object] = []
        while isinstance(function, partial):
            bound += [*function.args, *function.keywords.values()]
            function = function.func
        if function is None:
            return None
        try:
            text = inspect.getsource(function if inspect.isroutine(function) else type(function))
        except (OSError, TypeError):
            return None
        return hashlib.sha256((text + _plain_values(bound)).encode()).hexdigest()


def _plain_values(value: object, depth: int = 3) -> str:
    """The numbers and text in a value, or in the public attributes of an object, to some depth."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return repr(value.tolist())
    if isinstance(value, int | float | str):
        return repr(value)
    if not isinstance(value, list | tuple):
        attributes = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        value = [item for name, item in attributes.items() if not str(name).startswith("_")]
    return " ".join(_plain_values(item, depth - 1) for item in value) if depth else ""


def _count(name: str, value: object, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise UsageError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def _bounds(variables: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    try:
        pairs = [(float(lower), float(upper)) for lower, upper in variables]
    except (TypeError, ValueError):
        raise UsageError(
            "variables must hold one (lower, upper) pair per variable, as in [(0.0, 1.0)] * 10"
        ) from None
    for index, (lower, upper) in enumerate(pairs):
        if not 0 <= upper - lower < np.inf:
            raise UsageError(
                f"variable {index} has bounds ({lower}, {upper}); they must be finite, lower first"
            )
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)


def _as_rows(name: str, values: Any, designs: int, width: int, counted_by: str) -> Rows:
    wanted = f"({designs}, {width}): a row per design, and {counted_by}={width}"
    if not isinstance(values, Tensor):
        try:
            array = np.ma.asanyarray(values)
            array = array if array.dtype.kind == "c" else array.astype(np.float64)
            values = torch.from_numpy(np.array(array.filled(np.nan), order="C"))
        except (TypeError, ValueError, RuntimeError) as error:
            raise UsageError(f"{name} must be numbers of shape {wanted} ({error})") from None
    if values.is_complex():
        raise UsageError(f"{name} is complex; return its real part or its magnitude")
    if values.ndim == 1 and 1 in (designs, width) and len(values) == designs * width:
        values = values.reshape(designs, width)
    if values.shape != (designs, width):
        raise UsageError(f"{name} has shape {tuple(values.shape)}, but should have shape {wanted}")
    return values.detach().double()
