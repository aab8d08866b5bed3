"""Many small box-constrained minimisations at once, each with its own BFGS state."""

from collections.abc import Callable

import torch
from jaxtyping import Bool, Float
from torch import Tensor

type Points = Float[Tensor, "problems parameters"]
type Objective = Callable[[Points], tuple[Float[Tensor, " problems"], Points]]

_ARMIJO = 1e-4
_LONGEST_MOVE = 2.0


def minimise(
    objective: Objective,
    start: Points,
    bounds: tuple[Tensor, Tensor],
    active: Bool[Tensor, " problems"],
    steps: int,
    tolerance: Float[Tensor, "#problems 1"] | float,
    first_step: float = 1.0,
) -> Points:
    """Each active problem's best point after at most `steps` calls of `objective`.

    `objective` gives values and gradients. Each call tries one point per problem, which is kept or
    leads to a shorter try, so no line search is shared. A problem stops once its next move
    promises less than `tolerance`; from then on the others' steps leave it unchanged.
    """
    low, high = bounds
    point = start
    value, gradient = objective(point)
    # The inverse Hessian is `scale` x `shape`, so that rescaling it costs no pass over the matrix.
    shape = torch.eye(point.shape[1], dtype=point.dtype, device=point.device).repeat(
        len(point), 1, 1
    )
    scale = first_step / gradient.abs().amax(1, keepdim=True).clamp_(min=1)
    value, active = value.unsqueeze(1), active.unsqueeze(1)
    untaught, length = torch.ones_like(active), torch.ones_like(value)

    for _ in range(steps - 1):
        free = (point - gradient.sign()).clamp_(low, high).ne_(point)
        direction = _times(shape, gradient * free).mul_(free).mul_(scale)
        direction *= (_LONGEST_MOVE / direction.abs().amax(1, keepdim=True)).clamp_(max=1) * length
        active = active & (_dot(direction, gradient) > tolerance)
        if not active.any():
            break
        trial = torch.where(active, (point - direction).clamp_(low, high), point)
        trial_value, trial_gradient = objective(trial)
        trial_value, move = trial_value.unsqueeze(1), trial - point
        promised = _dot(move, gradient).clamp_(max=0)
        kept = active & (trial_value < torch.add(value, promised, alpha=_ARMIJO))

        change = (trial_gradient - gradient).mul_(free)
        curvature, bent = _dot(move, change), _times(shape, change)
        learns, stiffness = kept & (curvature > 1e-10), _dot(change, bent)
        # A kept move without positive curvature was too timid. Otherwise the first curvature seen
        # sets the scale, and the update is of rank two: Nocedal and Wright (6.20) and (6.17).
        scale = torch.where(learns & untaught, curvature / stiffness, scale * (1 + (kept ^ learns)))
        partner = (move * (stiffness / curvature + 1 / scale) / 2 - bent) / curvature
        pair = torch.stack([move, torch.where(learns, partner, 0)], 1)
        shape.baddbmm_(pair.mT, pair.flip(1))
        untaught = untaught > learns

        length = (length * 0.3).masked_fill_(kept, 1)
        value = torch.where(kept, trial_value, value)
        point = torch.where(kept, trial, point)
        gradient = torch.where(kept, trial_gradient, gradient)
    return point


def _dot(first: Points, second: Points) -> Float[Tensor, "problems 1"]:
    return (first * second).sum(1, keepdim=True)


def _times(symmetric: Float[Tensor, "problems parameters parameters"], vector: Points) -> Points:
    return torch.bmm(vector.unsqueeze(1), symmetric).squeeze(1)
