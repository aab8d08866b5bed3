"""Column statistics over the valid rows of each run."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

type Rows = Float[Tensor, "runs points columns"]
type Columns = Float[Tensor, "runs 1 columns"]


def masked(values: Rows, valid: Bool[Tensor, "runs points"], fill: float = 0.0) -> Rows:
    """The values, with invalid rows (which may hold NaN) replaced."""
    return torch.where(valid.unsqueeze(2), values, fill)


def low_and_span(values: Rows, valid: Bool[Tensor, "runs points"]) -> tuple[Columns, Columns]:
    """Minimum and range of each column. A constant or empty column gets a range of 1."""
    low = masked(values, valid, torch.inf).amin(1, keepdim=True).nan_to_num(posinf=0.0)
    span = masked(values, valid, -torch.inf).amax(1, keepdim=True) - low
    return low, _or_one(span, low)


def mean_and_deviation(values: Rows, valid: Bool[Tensor, "runs points"]) -> tuple[Columns, Columns]:
    """Mean and sample deviation of each column. A constant or empty column gets a deviation of 1."""
    count = valid.sum(1)[:, None, None]
    mean = masked(values, valid).sum(1, keepdim=True) / count.clamp(min=1)
    squares = masked(values - mean, valid).square().sum(1, keepdim=True)
    return mean, _or_one((squares / (count - 1).clamp(min=1)).sqrt(), mean)


def quantile(values: Rows, valid: Bool[Tensor, "runs points"], share: float) -> Columns:
    """The value that this share of each column is below, rounded down to a row; 0 if there is none."""
    row = (
        ((valid.sum(1) - 1).clamp(min=0) * share)
        .long()
        .view(-1, 1, 1)
        .expand(-1, 1, values.shape[2])
    )
    return masked(values, valid, torch.inf).sort(1).values.gather(1, row).nan_to_num(posinf=0.0)


def _or_one(spread: Columns, magnitude: Columns) -> Columns:
    # The threshold is relative, so that outputs in tiny units are scaled like any others.
    return torch.where(spread > 1e-13 * magnitude.abs(), spread, 1.0)
