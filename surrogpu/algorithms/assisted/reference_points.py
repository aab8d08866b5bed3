"""Where on the front each reference direction aims, in the objectives' own units."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.base import Archive
from surrogpu.algorithms.evolutionary.evolution import Scored
from surrogpu.backend.devices import in_blocks
from surrogpu.ops.directions import directions_on
from surrogpu.ops.dominance import is_non_dominated
from surrogpu.ops.ordering import dense_rank
from surrogpu.ops.scaling import low_and_span

# Each objective's minimum and range.
type Frame = tuple[Float[Tensor, "runs 1 objectives"], Float[Tensor, "runs 1 objectives"]]

# A gain in one objective is no trade-off if it costs this many times more in another.
_STEEPEST_TRADE_OFF = 1000.0
_FRAMES_AGREE = 0.3


class ReferencePoints(NamedTuple):
    """The ASFs max((f - anchor) / span), plus a thousandth of those terms' sum.

    The slides' ASF has no such sum. Without it a search stops at weakly dominated designs, above all
    at the front's ends, and those then distort the frame.
    """

    anchor: Float[Tensor, "runs references objectives"]
    span: Float[Tensor, "runs references objectives"]

    def asf(
        self, f: Float[Tensor, "runs points objectives"]
    ) -> Float[Tensor, "runs points references"]:
        """Every point by every ASF."""

        def block(f: Tensor, anchor: Tensor, span: Tensor) -> Tensor:
            terms = (f.mT.unsqueeze(3) - anchor.mT.unsqueeze(2)).div_(span.mT.unsqueeze(2))
            return _augmented(terms, 1)

        return in_blocks(block, f, *self, entries=f.shape[1] * self.anchor[0].numel())

    def own_asf(
        self, f: Float[Tensor, "runs references points objectives"]
    ) -> Float[Tensor, "runs references points"]:
        """Each set of points by its own ASF."""
        return _augmented((f - self.anchor.unsqueeze(2)) / self.span.unsqueeze(2), 3)


def _augmented(terms: Tensor, axis: int) -> Tensor:
    return terms.amax(axis).add_(terms.sum(axis), alpha=1 / _STEEPEST_TRADE_OFF)


def front_frame(points: Scored) -> Frame:
    """The frame of the best trade-offs.

    Roy et al. take the range of a whole population. One point that is best by a hair in one
    objective and far off in another then shifts every direction, so such points are left out.
    """
    low, span = low_and_span(points.f, points.valid)
    best = is_non_dominated((points.f - low) / span, points.violation, _STEEPEST_TRADE_OFF)
    # A single best point has no range of its own.
    return low_and_span(points.f, (best | (best.sum(1, keepdim=True) < 2)) & points.valid)


def directions_in_turn(
    archive: Archive, most: int | None, count: int | None, shifted_epochs: int = 0
) -> Float[Tensor, "count objectives"]:
    """The next `count` directions, or all. Any few in a row are spread over the front.

    Once the directions are hit, hitting them again adds nothing. So after each epoch on them,
    `shifted_epochs` aim up to one spacing beside them. The corners stay, since they extend the front.
    """
    lattice = directions_on(archive.x.device, archive.f.shape[2], most)
    (size, objectives), device = lattice.shape, lattice.device
    golden_steps = torch.arange(size, device=device).double() * (5**0.5 - 1) / 2
    turns = torch.arange(archive.size, archive.size + (count or size), device=device)
    aims = lattice[dense_rank(golden_steps.frac())[turns % size]]
    if size < 2 or not shifted_epochs:
        return aims
    epoch = (turns // size).unsqueeze(1)
    stays = (epoch % (1 + shifted_epochs) == 0) | (aims.amax(1, keepdim=True) == 1)
    # A Kronecker sequence, so that the epochs' shifts fill the gaps evenly.
    shift = (
        epoch * 2 ** (torch.arange(objectives, device=device).double() / objectives + 0.3)
    ).frac()
    shifted = aims + (shift - shift.mean(1, keepdim=True)) * (lattice[1] - lattice[0]).amax()
    return torch.where(stays, aims, shifted)


def _aims(directions: Tensor, inner: Frame, outer: Frame) -> ReferencePoints:
    is_corner = directions.amax(1, keepdim=True) == 1
    low, span = (
        torch.where(is_corner, wide, narrow) for narrow, wide in zip(inner, outer, strict=True)
    )
    return ReferencePoints(low + directions * span, span)


def measured_aims(archive: Archive, directions: Tensor) -> ReferencePoints:
    """By the measured front's frame. The corners, which extend the front, use the whole archive's.

    Roy et al.'s MATLAB code scales by the true front here, which an algorithm may not see.
    """
    return _aims(
        directions, front_frame(Scored.of(archive)), low_and_span(archive.f, archive.valid)
    )


def predicted_aims(archive: Archive, candidates: Scored, directions: Tensor) -> ReferencePoints:
    """By the predicted front's frame, whose ends are the least reliable predictions of all.

    So once the measured front roughly agrees with it, all but the corners use that instead.
    """
    (low, span), (seen_low, seen_span) = front_frame(candidates), front_frame(Scored.of(archive))
    shift = torch.maximum((seen_low - low).abs(), (seen_low + seen_span - low - span).abs())
    agrees = (shift < _FRAMES_AGREE * span).all(2, keepdim=True)
    inner = torch.where(agrees, seen_low, low), torch.where(agrees, seen_span, span)
    return _aims(directions, inner, (low, span))
