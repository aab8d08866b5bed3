"""Selection error probability (SEP): how often predictions settle a comparison wrongly."""

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.devices import in_blocks
from surrogpu.backend.trees import padded
from surrogpu.ops.ordering import dense_rank, take
from surrogpu.surrogates.base import Folds

type Criteria = Float[Tensor, "runs points problems objectives"]
type Violation = Float[Tensor, "runs points"]


def _outcomes(criteria: Tensor, violation: Tensor) -> Tensor:
    """For each problem and pair: 1 if the first wins by constrained domination, -1 if it loses, else 0."""
    dense = dense_rank(criteria.permute(0, 2, 3, 1)).short()
    signs = (dense.unsqueeze(3) - dense.unsqueeze(4)).sign_()
    by_objectives = signs.amax(2).clamp_(min=0) + signs.amin(2).clamp_(max=0)
    worse = dense_rank(violation).short()
    by_violation = (worse.unsqueeze(1) - worse.unsqueeze(2)).sign_().unsqueeze(1)
    feasible = violation == 0
    return by_objectives.mul_(
        (feasible.unsqueeze(1) & feasible.unsqueeze(2)).short().unsqueeze(1)
    ).add_(by_violation)


def selection_error(
    true: tuple[Criteria, Violation],
    predicted: tuple[Criteria, Violation],
    valid: Tensor,
    folds: Folds,
) -> Float[Tensor, "runs folds"]:
    """The share of each fold's pairs that come out differently, averaged over the problems."""
    runs, count, size = folds.shape

    def by_fold(values: Tensor) -> Tensor:
        return take(padded(values, count * size), folds.flatten(1)).view(
            runs * count, size, *values.shape[2:]
        )

    def errors(valid: Tensor, *parts: Tensor) -> Tensor:
        wrong = (
            (_outcomes(*parts[:2]) - _outcomes(*parts[2:])).sign_().abs_().sum(1, dtype=torch.int16)
        )
        pairs = valid.sum(1) * (valid.sum(1) - 1) * parts[0].shape[2]
        return (wrong * (valid.unsqueeze(1) & valid.unsqueeze(2))).sum(
            (1, 2)
        ).double() / pairs.clamp(min=1)

    parts = [by_fold(values) for values in (valid, *true, *predicted)]
    return in_blocks(errors, *parts, entries=size * parts[1][0].numel() // 4).view(runs, count)
