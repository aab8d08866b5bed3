"""Outputs as the user gives them, checked and put into tensors."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.evaluation.numbers import number_in
from surrogpu.evaluation.outcome import plain
from surrogpu.problems.schema import Schema

type Rows = Float[Tensor, "designs _"]


class Outputs(NamedTuple):
    """In the user's signs. `extras` has each design's further outputs, or is empty.

    `echoes` has any variables and id that came with them.
    """

    f: Float[Tensor, "designs objectives"]
    g: Float[Tensor, "designs constraints"]
    extras: Sequence[dict[str, Any]] = ()
    echoes: Sequence[dict[str, Any]] = ()

    @classmethod
    def blank(cls, schema: Schema, designs: int) -> "Outputs":
        """All NaN."""
        f, g = (np.full((designs, width), np.nan) for width in schema.widths[1:])
        return cls(torch.from_numpy(f), torch.from_numpy(g))

    def good(self) -> Bool[Tensor, " designs"]:
        """Which designs have a finite number for every output."""
        return (self.f.isfinite().all(1) & self.g.isfinite().all(1)).cpu()

    def take(self, rows: Int64[Tensor, " rows"]) -> "Outputs":
        """Only these rows."""
        extras = [self.extras[row] for row in rows.tolist()] if self.extras else ()
        return Outputs(self.f[rows], self.g[rows], extras)


class MisnamedOutput(UsageError):  # noqa: N818
    """An output has a value under nearly its name, so the function is at fault and not the design."""


def returned_outputs(schema: Schema, designs: int, returned: Any) -> Outputs:
    """What a function returned: f, (f, g), or outputs by name."""
    _, objectives, constraints = schema.widths
    if not isinstance(returned, tuple):
        return read_outputs(schema, designs, returned, None)
    if len(returned) == 2 and (constraints or returned[1] is None or 0 in np.shape(returned[1])):
        return read_outputs(schema, designs, returned[0], returned[1] if constraints else None)
    if designs == 1 and not constraints and np.shape(plain(returned)) == (objectives,):
        return read_outputs(schema, designs, list(returned), None)
    wanted = "(f, g)" if constraints else "f alone, since constraints=0"
    raise UsageError(
        f"the function returned a tuple of {len(returned)}, but should return {wanted}, or a dict "
        f"of {', '.join(schema.outputs[:8])}; stack several outputs as the columns of one array"
    )


def read_outputs(schema: Schema, designs: int, f: Any, g: Any) -> Outputs:
    """Arrays f and g; or in f's place a mapping of names to values, or one mapping per design."""
    outputs = _read(schema, designs, f, g)
    if not schema.failure_values:
        return outputs
    return outputs._replace(
        f=schema.without_markers(outputs.f), g=schema.without_markers(outputs.g)
    )


def _read(schema: Schema, designs: int, f: Any, g: Any) -> Outputs:
    _, objectives, constraints = schema.widths
    if hasattr(f, "keys"):
        return _by_name(schema, _split(dict(f), designs))
    if isinstance(f, list | tuple) and f and isinstance(f[0], Mapping):
        if len(f) != designs or not all(isinstance(row, Mapping) for row in f):
            raise UsageError(f"give one mapping of outputs for each of the {designs} designs")
        return _by_name(schema, f)
    if f is None:
        raise UsageError(f"got None, not the outputs {', '.join(schema.outputs[:8])}; return them")
    f = _as_rows("f", f, designs, objectives, "objectives")
    if g is None and constraints:
        raise UsageError(f"g is missing: with constraints={constraints}, give both f and g")
    return Outputs(
        f, f[:, :0] if g is None else _as_rows("g", g, designs, constraints, "constraints")
    )


def _split(columns: dict[str, Any], designs: int) -> list[dict[str, Any]]:
    """A value that is not a list with an item per design belongs to every design."""
    listed = {name: plain(values) for name, values in columns.items()}
    return [
        {
            name: values[row] if isinstance(values, list) and len(values) == designs else values
            for name, values in listed.items()
        }
        for row in range(designs)
    ]


def _by_name(schema: Schema, rows: Sequence[Mapping[str, Any]]) -> Outputs:
    known = {*schema.outputs, *schema.variables}

    def number(row: Mapping[str, Any], name: str) -> float:
        if name not in row:
            given = ", ".join(map(str, row))[:200] or "nothing"
            others = [str(key).casefold() for key in row if key not in known]
            is_typo = get_close_matches(name.casefold(), others, cutoff=0.8)
            kind = MisnamedOutput if is_typo else UsageError
            raise kind(f"the output {name!r} is missing; got {given}")
        value = plain(row[name])
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        try:
            return np.nan if value is None else (number_in if type(value) is str else float)(value)
        except (TypeError, ValueError, OverflowError):
            raise UsageError(
                f"the output {name!r} must be one number per design, not {value!r:.60}"
            ) from None

    f, g = (
        torch.tensor([[number(row, name) for name in names] for row in rows], dtype=torch.float64)
        for names in (schema.objectives, schema.constraints)
    )
    extras = [{str(k): plain(v) for k, v in row.items() if k not in known} for row in rows]
    identifying = {*schema.variables, "id"}.difference(schema.outputs)
    echoes = [{k: plain(v) for k, v in row.items() if k in identifying} for row in rows]
    return Outputs(f, g, extras, echoes if any(echoes) else ())


def _as_rows(name: str, values: Any, designs: int, width: int, counted_by: str) -> Rows:
    wanted = f"({designs}, {width}): a row per design, and {counted_by}={width}"
    if not isinstance(values, Tensor):
        try:
            array = np.ma.asanyarray(values)
            array = np.ma.asanyarray(plain(array)) if array.dtype == object else array
            array = array if array.dtype.kind == "c" else array.astype(np.float64)
            values = torch.from_numpy(np.array(array.filled(np.nan), order="C"))
        except (TypeError, ValueError, RuntimeError) as error:
            raise UsageError(f"{name} must be numbers of shape {wanted} ({error})") from None
    if values.is_complex():
        raise UsageError(f"{name} is complex; return its real part or its magnitude")
    if values.ndim <= 1 and 1 in (designs, width) and values.numel() == designs * width:
        values = values.reshape(designs, width)
    if values.shape != (designs, width):
        raise UsageError(f"{name} has shape {tuple(values.shape)}, but should have shape {wanted}")
    return values.detach().double()
