"""Designs as they were really made, which may differ from those that were asked for."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float

from surrogpu.data.imports import unplaceable
from surrogpu.data.sheets.rows import option_in
from surrogpu.errors import UsageError
from surrogpu.problems.schema import Schema
from surrogpu.problems.variables import Choice, Real

type Designs = Float[np.ndarray, "designs variables"]

# What a trip through single precision or a spreadsheet changes, as a share of the value.
_NOISE = 1e-6
# As shares of a variable's range: what copying may round off, and what may go wrong in the making.
_ROUNDING, _SLIP = 0.005, 0.1


def echoed(
    schema: Schema, asked: Designs, ids: list[int], echoes: Sequence[dict[str, Any]]
) -> Designs:
    """The designs that came with the outputs."""
    told_ids, told = [echo.get("id") for echo in echoes], asked.copy()
    if "id" not in schema.variables and told_ids != ids and all(i in told_ids for i in ids):
        raise UsageError("the outputs' id column is in another order than ids; pass that column")
    for column, (name, variable) in enumerate(schema.variables.items()):
        for row, value in ((row, echo[name]) for row, echo in enumerate(echoes) if name in echo):
            if isinstance(variable, Choice):
                told[row, column] = option_in(variable, value if value == value else None)
                continue
            try:
                told[row, column] = float(value)
            except (TypeError, ValueError):
                raise UsageError(
                    f"id {ids[row]}: {name} is {value!r:.40}; it must be a number"
                ) from None
    return told


def _distances(schema: Schema, first: Designs, second: Designs) -> Designs:
    """By variable, as shares of its range. Options are 1 apart."""
    shares = []
    for variable, a, b in zip(schema.variables.values(), first.T, second.T, strict=True):
        scale: Any = np.log if variable.log else np.asarray
        span = scale(variable.upper) - scale(variable.lower)
        gap = abs(scale(a) - scale(b)) / (span or 1e-300)
        shares.append(a != b if isinstance(variable, Choice) else gap)
    return np.stack(shares, 1).astype(float)


def as_made(
    schema: Schema,
    asked: Designs,
    told: Designs,
    places: Sequence[str],
    others: Designs,
    vouched: bool,
) -> Designs:
    """The designs to store. Unless they are `vouched` for, one that looks like a mistake is refused.

    `others` are all the designs that a row might have been mixed up with.
    """
    is_real = np.array([type(variable) is Real for variable in schema.variables.values()])
    told = np.where(is_real & (abs(told - asked) <= _NOISE * abs(asked)), asked, told)
    names, moved = list(schema.variables), np.flatnonzero((told != asked).any(1)).tolist()
    for row in moved:
        if reason := unplaceable(schema, told[row].tolist(), asked=True):
            raise UsageError(f"{places[row]} is a design {reason}; mend it")
    if not moved:
        return asked
    own = _distances(schema, told, asked)
    for row in moved:
        nearest = _distances(schema, told[row, None], others).max(1).min()
        is_anothers = nearest <= _ROUNDING and (
            own[row].max() > _SLIP or nearest <= _NOISE * own[row].max()
        )
        if (
            is_anothers
            and not _is_rounding(told[row], asked[row]).all()
            and not (vouched and len(told) == 1)
        ):
            raise UsageError(
                f"{places[row]} has the variables of another id; put ids and rows in the same order"
            )
    for column in np.flatnonzero((told != asked).sum(0) > 1).tolist():
        rows = ~_is_rounding(told[:, column], asked[:, column])
        pair = (np.sort(part[rows], 0) for part in (told, asked))
        if (
            rows.sum() > 1
            and _is_rounding(*(part[:, column] for part in pair)).all()
            and not vouched
        ):
            raise UsageError(
                f"the values of {names[column]} are those asked for, but under other ids "
                f"(first: {places[int(rows.argmax())]}); restore their order, or pass correct=true "
                "if they were made so"
            )
    is_far = (own > _SLIP) & (abs(told - asked) > _SLIP * abs(asked) * is_real)
    for row, column in np.argwhere(is_far & (not vouched)).tolist():
        shown = (schema.designs(torch.from_numpy(part[row, None]))[0] for part in (told, asked))
        raise UsageError(
            "{}: {} is {!r}, which is not what was asked for ({!r}); restore it, or pass correct=true "
            "if it was made so".format(
                places[row], names[column], *(d[names[column]] for d in shown)
            )
        )
    return told


def _is_rounding(told: np.ndarray, exact: np.ndarray) -> Bool[np.ndarray, " values"]:
    return np.array(
        [is_rounded(*pair, digits=2) for pair in zip(told.tolist(), exact.tolist(), strict=True)],
        bool,
    )


def is_rounded(told: float, exact: float, digits: int = 6) -> bool:
    """Whether `told` is `exact`, cut to the digits that it has, which are at least this many.

    A spreadsheet rounds a whole number only from twelve digits on.
    """
    if told == exact or told != told or exact != exact:
        return told == exact or (told != told and exact != exact)
    own = len(np.format_float_scientific(abs(told), trim="-").partition("e")[0].replace(".", ""))
    whole = len(f"{abs(told):.0f}") if 1 <= abs(told) < 1e11 else 0
    rounded = float(f"{exact:.{max(digits, own, whole)}g}")
    return rounded == told or (told % 1 != 0 and math.isclose(told, exact, rel_tol=1e-14))
