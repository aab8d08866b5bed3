"""Expected hypervolume improvement, the acquisition function of `auto`."""

from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.base import Task
from surrogpu.algorithms.bayesian.acquisition import (
    AcquisitionFunction,
    Context,
    Moments,
    Picks,
    Values,
)
from surrogpu.algorithms.bayesian.hypervolume import BoxDecomposition, Corner, Front, Rays
from surrogpu.backend.devices import per_run
from surrogpu.backend.gradients import Backward
from surrogpu.backend.trees import tree_map
from surrogpu.ops.dominance import is_non_dominated
from surrogpu.ops.ordering import take
from surrogpu.ops.random import fork
from surrogpu.ops.scaling import low_and_span, masked, quantile
from surrogpu.settings import Count, NonNegative, Positive
from surrogpu.surrogates.gp.warps import Logarithm

_MOST_EXACT_OBJECTIVES = 3


class _Round(NamedTuple):
    """Each run's front, the box in which its hypervolume counts, and each turn's exploration weight."""

    front: Front
    floor: Corner
    reference: Corner
    warp: Logarithm
    # From the predictions' units to the warp's.
    factor: Corner
    weights: Float[Tensor, "runs turns"]
    rays: Rays | tuple[()]


class _Open(NamedTuple):
    """What each set of picks leaves open, with the factors on its means and deviations."""

    region: BoxDecomposition | Rays
    on_mean: Corner
    on_deviation: Corner


class ExpectedHypervolumeImprovement(AcquisitionFunction):
    """Its logarithm: exact up to three objectives, and estimated along random rays beyond.

    Args:
        exploration: How much of the model's uncertainty a design gets credit for.
        least_exploration: The designs take turns at this, `exploration` and `most_exploration`.
        most_exploration: See above.
        reference_width: How far the reference starts beyond the front, in spreads of the first results.
        first_results: How many those are.
        reference_reach: How many times further it may start under a steep warp.
        reference_margin: How far beyond the front it ends, as a share of the front's range.
        steepest_trade_off: A gain sets no extreme if it costs this many times more in another objective.
        rays: Beyond three objectives.
    """

    kind: ClassVar[str] = "ehvi"

    exploration: Positive = 0.8
    least_exploration: Positive = 0.3
    most_exploration: Positive = 1.4
    reference_width: NonNegative = 2.0
    first_results: Count = 8
    reference_reach: Positive = 30.0
    reference_margin: NonNegative = 0.2
    steepest_trade_off: Positive = 100.0
    rays: Count = 512

    def front_points(self, task: Task) -> int:
        """The boxes of three objectives take memory by the square."""
        return {1: 1, 3: 256}.get(task.objectives, 512)

    def prepare(self, context: Context) -> _Round:
        """The front and its box."""
        end, bend, stretch = context.warp.as_logarithm()
        warp, f = Logarithm(end, bend, torch.ones_like(end)), context.y[..., : context.objectives]
        floor, reference = self._box(context, f, warp)
        front = torch.where(context.on_front.unsqueeze(2), take(f, context.ranked), reference)
        parts = front[:, : self.front_points(context.task)], floor, reference, warp
        is_exact = context.objectives <= _MOST_EXACT_OBJECTIVES
        rays = () if is_exact else Rays.of(*parts, fork(context.key, "rays"), self.rays)
        cycle = [self.least_exploration, self.exploration, self.most_exploration]
        weights = torch.cat([per_run(weight, f.device, 2).expand(len(f), 1) for weight in cycle], 1)
        return _Round(*parts, 1 / stretch, weights.roll(-context.evaluations, 1), rays)

    def _box(self, context: Context, f: Moments, warp: Logarithm) -> tuple[Corner, Corner]:
        """Its far corner closes in on the front as the budget is spent, so that the extremes are found early.

        Its near corner is as far below the least values as those are apart. Where several agree, that is
        a natural limit such as zero, and a prediction beyond it earns nothing.
        """
        settings = (
            self.reference_width,
            self.reference_reach,
            self.reference_margin,
            self.steepest_trade_off,
        )
        width, reach, margin, steepest = (per_run(setting, f.device, 3) for setting in settings)
        counted, on_front, best = context.counted, context.on_front, take(f, context.ranked)
        remaining = max(0, 1 - context.evaluations / context.task.budget)
        least, whole = low_and_span(f, counted)
        ideal, span = low_and_span(best, on_front)
        proper = on_front & is_non_dominated((best - ideal) / span, (~on_front).double(), steepest)
        nadir = masked(best, proper, -torch.inf).amax(1, keepdim=True)
        spread = quantile(f, counted & (counted.cumsum(1) <= self.first_results), 0.75) - least
        spread = torch.where(spread > 0, spread, whole)
        reference = nadir + margin * (nadir - ideal) + spread * (0.01 + width * remaining)
        # An objective that spans orders of magnitude may have its extreme orders further out.
        further = ((warp(reference) - 1).relu() * remaining).exp().minimum(reach.clamp(min=1))
        reference = reference + (further - 1) * (reference - warp.end + warp.bend)
        # With nothing feasible yet, whatever is feasible must count.
        reference = torch.where(on_front.any(1)[:, None, None], reference, least + 2 * whole)
        fourth = (
            masked(f, counted, torch.inf).topk(min(4, f.shape[1]), 1, largest=False).values[:, -1:]
        )
        return least - 10 * (fourth - least).minimum(whole) - 3e-4 * (reference - least), reference

    def with_picks(self, context: _Round, picks: Picks, turns: list[int]) -> _Open:
        """Each set joins the front."""
        turn = per_run(tuple(turn % 3 for turn in turns), picks.device, 1, torch.int64)
        weights, picks = context.weights[:, turn].view(-1, 1, 1), picks.flatten(0, 1)
        if len(turns) > 1:
            context = tree_map(lambda part: part.repeat_interleave(len(turns), 0), context)
        front, floor, reference, warp, factor, _, rays = context
        picks = torch.where(picks.isnan(), reference, picks)
        if isinstance(rays, Rays):
            return _Open(rays.joined(picks), factor, factor * weights)
        boxes = BoxDecomposition.of(torch.cat([front, picks], 1), floor, reference, warp)
        return _Open(boxes, factor, factor * weights)

    def forward(self, mean: Moments, deviation: Moments, context: _Open) -> Values:
        """Up to a constant."""
        return self.with_backward(mean, deviation, context)[0]

    def with_backward(
        self, mean: Moments, deviation: Moments, context: _Open
    ) -> tuple[Values, Backward]:
        """In closed form, which on CUDA also adds up in a fixed order."""
        region, on_mean, on_deviation = context
        by_sets = len(on_mean), -1, mean.shape[2]
        values, gradients = region.log_improvement(
            mean.reshape(by_sets) * on_mean, deviation.reshape(by_sets) * on_deviation
        )

        def backward(by_values: Values) -> tuple[Tensor, ...]:
            pairs = zip(gradients(), (on_mean, on_deviation), strict=True)
            return tuple(
                (by * factor).reshape(mean.shape) * by_values.unsqueeze(2) for by, factor in pairs
            )

        return values.view(mean.shape[:2]), backward
