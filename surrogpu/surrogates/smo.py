"""Sequential minimal optimisation, one pair per model and step (Fan, Chen and Lin, 2005).

It maximises slope'd - d'Kd / 2 over changes d that sum to zero and stay within each row's room.
A step is some twenty tiny array operations, so their overhead sets the pace. The loop keeps to what
torch and NumPy share, and on a CPU it runs on NumPy's views of the tensors, which is twice as fast.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend import devices

type Rows = Float[Tensor, "models points"]

# Stepping past each pair's optimum, as in SOR, saves about a fifth of the steps.
_RELAXATION = 1.3
_STEPS_PER_CHECK = 32
_MOST_CHECKS = 1000
# Room is kept multiplied by this, so that min(slope, room) is the slope unless there is no room.
_ROOM_SCALE = 2.0**60


def solve(
    kernel: Float[Tensor, "models points points"],
    slope: Rows,
    up: Rows,
    down: Rows,
    tolerance: Float[Tensor, "models 1"],
) -> tuple[Rows, Rows]:
    """The room left above and below each row, once no pair's slopes differ by over `tolerance`.

    The kernel has a unit diagonal. A row that reaches a bound has exactly no room left.
    """
    xp: Any = np if devices.on_host(kernel) else torch
    models, size = slope.shape
    rooms = torch.stack([up, down]) * _ROOM_SCALE
    live = torch.arange(models, device=slope.device)
    up, down, slope = *rooms.clone(), slope.clone()

    for _ in range(_MOST_CHECKS):
        highest = (up.sign().sub_(1).mul_(1e30).add_(slope)).amax(1, keepdim=True)
        lowest = (down.sign().sub_(1).mul_(-1e30).add_(slope)).amin(1, keepdim=True)
        going = (highest - lowest > tolerance).flatten()
        # With the slopes centred, a row without room, which shows as 0, is never the best.
        slope -= (highest + lowest) / 2
        if not going.all():
            rooms[0, live], rooms[1, live] = up, down
            live, up, down, slope, tolerance = (
                part[going] for part in (live, up, down, slope, tolerance)
            )
            if not len(live):
                break
        first = torch.arange(len(live), device=live.device) * size
        parts = (kernel.flatten(0, 1), slope, up, down, first, live * size)
        _steps(xp, *(part.numpy() if xp is np else part for part in parts))
    rooms[0, live], rooms[1, live] = up, down
    return rooms[0] / _ROOM_SCALE, rooms[1] / _ROOM_SCALE


def _steps(xp: Any, rows: Any, slope: Any, up: Any, down: Any, first: Any, first_row: Any) -> None:
    flat_slope, flat_up, flat_down = slope.reshape(-1), up.reshape(-1), down.reshape(-1)
    for _ in range(_STEPS_PER_CHECK):
        i = xp.minimum(slope, up).argmax(1)
        row = rows[i + first_row]
        i += first
        gap = flat_slope[i][:, None] - slope
        xp.minimum(gap, down, out=gap)
        # Twice the pair's optimal step. Its product with the gap ranks the partners by their gain.
        stride = (1 + 1e-6) - row
        xp.divide(gap, stride, out=stride)
        gap *= abs(stride)
        j = gap.argmax(1)
        row -= rows[j + first_row]
        j += first
        step = stride.reshape(-1)[j] * (_RELAXATION / 2 * _ROOM_SCALE)
        step = xp.minimum(step, xp.minimum(flat_up[i], flat_down[j]))
        flat_up[i] -= step
        flat_down[i] += step
        flat_up[j] += step
        flat_down[j] -= step
        row *= (step / _ROOM_SCALE)[:, None]
        slope -= row
