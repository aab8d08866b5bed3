"""Recognising the huge values that users return by habit in place of a failure."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.ops.ordering import argsort
from surrogpu.ops.scaling import masked

_FEWEST_BELOW = 3
_EARLY_ROWS = 20


def is_penalised(
    values: Float[Tensor, "runs points columns"], valid: Bool[Tensor, "runs points"]
) -> Bool[Tensor, "runs points"]:
    """Rows that lie, in some column, above a gap that dwarfs the range of all values below it.

    A search that converges on zero leaves such gaps too. So the values above must also be nearly
    constant, or be few among the earliest rows. The gap must be 10,000 ranges. For a constant of 99
    or more, 100 will do if two columns have it: in one, it may be the true price of some option.
    """
    penalised = torch.zeros_like(valid)
    # A second pass finds 1e6 where the first found 1e9.
    for _ in range(3):
        if (
            values.shape[1] <= _FEWEST_BELOW
            or not (found := _above_gap(values, valid & ~penalised)).any()
        ):
            break
        penalised |= found
    return penalised


def _above_gap(values: Tensor, valid: Tensor) -> Tensor:
    columns = masked(values, valid, torch.inf).mT
    order = argsort(columns)
    ascending = columns.gather(2, order)
    below, above = ascending[..., :-1], ascending[..., 1:]
    gap, span = above - below, below - ascending[..., :1]
    wide = (gap > 100 * span) & (span > 0) & (above < torch.inf)
    wide[..., : _FEWEST_BELOW - 1] = False
    if not wide.any():
        return torch.zeros_like(valid)
    constant = masked(values, valid, -torch.inf).amax(1).unsqueeze(2) - above < 0.01 * gap
    early = (valid & (valid.cumsum(1) <= _EARLY_ROWS)).unsqueeze(1).expand_as(order)
    few = 2 * early.gather(2, order).cumsum(2)[..., :-1] > early.sum(2, keepdim=True)

    def columns_beyond(gaps: Tensor) -> Tensor:
        return (columns >= above.masked_fill(~(wide & gaps), torch.inf).amin(2, keepdim=True)).sum(
            1
        )

    vast = columns_beyond((gap > 1e4 * span) & (constant | few)) > 0
    habitual = columns_beyond(constant & (above.abs() >= 99)) >= min(2, values.shape[2])
    return (vast | habitual) & valid
