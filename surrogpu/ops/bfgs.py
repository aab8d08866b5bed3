"""Many small box-constrained minimisations at once, each with its own BFGS state."""

from collections.abc import Callable

import torch
from jaxtyping import Bool, Float
from torch import Tensor

Points = Float[Tensor, "problems parameters"]
Objective = Callable[[Points], tuple[Float[Tensor, " problems"], Points]]

_ARMIJO = 1e-4
_LONGEST_MOVE = 2.0


def minimise(
    objective: Objective,
    start: Points,
    bounds: tuple[Tensor, Tensor],
    active: Bool[Tensor, " problems"],
    steps: int,
    tolerance: float,
) -> tuple[Points, Float[Tensor, " problems"]]:
    """Each active problem's best point and value after at most `steps` calls of `objective`.

    `objective` gives values and gradients. Each call tries one point per problem, which is kept or
    leads to a shorter try, so no line search is shared. A problem stops once its next move
    promises less than `tolerance`; from then on the others' steps leave it unchanged.
    """
    low, high = bounds
    point = start
    value, gradient = objective(point)
    identity = torch.eye(point.shape[1], dtype=point.dtype, device=point.device)
    inverse = identity / gradient.abs().amax(1).clamp(min=1)[:, None, None]
    untaught = torch.ones_like(active)
    length = torch.ones_like(value)

    for _ in range(steps - 1):
        free = ~(((point <= low) & (gradient > 0)) | ((point >= high) & (gradient < 0)))
        direction = -(inverse @ (gradient * free).unsqueeze(2)).squeeze(2) * free
        reach = length * (_LONGEST_MOVE / direction.abs().amax(1)).clamp(max=1)
        active = active & (-reach * (direction * gradient).sum(1) > tolerance)
        if not active.any():
            break
        trial = torch.addcmul(point, reach.unsqueeze(1), direction).clamp(low, high)
        trial = torch.where(active.unsqueeze(1), trial, point)
        trial_value, trial_gradient = objective(trial)
        move, change = trial - point, (trial_gradient - gradient) * free
        kept = active & (trial_value < value + _ARMIJO * (move * gradient).sum(1).clamp(max=0))

        curvature = (move * change).sum(1)[:, None, None]
        learns = kept & (curvature.flatten() > 1e-10)
        # Nocedal and Wright (6.20): the first curvature seen sets the scale.
        scaled = identity * curvature / change.square().sum(1)[:, None, None]
        base = torch.where(untaught[:, None, None], scaled, inverse)
        shear = identity - move.unsqueeze(2) * change.unsqueeze(1) / curvature
        updated = shear @ base @ shear.mT + move.unsqueeze(2) * move.unsqueeze(1) / curvature
        # A kept move without positive curvature was too timid.
        inverse = torch.where(kept[:, None, None], 2 * inverse, inverse)
        inverse = torch.where(learns[:, None, None], updated, inverse)
        untaught = untaught & ~learns

        length = torch.where(kept, 1.0, length * 0.3)
        value = torch.where(kept, trial_value, value)
        point = torch.where(kept.unsqueeze(1), trial, point)
        gradient = torch.where(kept.unsqueeze(1), trial_gradient, gradient)
    return point, value
