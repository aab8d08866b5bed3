"""An infill rule that solves each reference direction's own problem, from the search's best for it."""

from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.assisted.infill import BestPerDirection
from surrogpu.algorithms.assisted.reference_points import directions_in_turn, predicted_aims
from surrogpu.algorithms.base import Archive, Designs
from surrogpu.algorithms.evolutionary.evolution import Scored, Scorer
from surrogpu.backend.devices import per_run
from surrogpu.backend.replay import iterate
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.selection import feasibility_first
from surrogpu.settings import Count, Positive, Whole

# Steps are log-uniform between their longest and this share of it.
_SHORTEST = 1e-3


class _Climb(NamedTuple):
    """For each direction: its best design, that one's ASF, and a fading sum of its latest moves."""

    best: Scored
    value: Float[Tensor, "runs picks"]
    momentum: Designs
    key: Key


class RefinedPerDirection(BestPerDirection):
    """`BestPerDirection`, after a (1 + lambda) search on each direction's ASF.

    A population is spread along the front, so none of it is quite on a direction or an active
    constraint.

    Args:
        directions: The most reference directions.
        refinement_steps: Of that search.
        trials: Its lambda.
        longest_step: The deviation of a variable's longest step, in its range.
        shifted_epochs: After each epoch on the directions, this many aim between them.
    """

    kind: ClassVar[str] = "refined_per_direction"

    refinement_steps: Count = 36
    trials: Count = 4
    longest_step: Positive = 0.2
    shifted_epochs: Whole = 1

    def aimed_at(self, archive: Archive, count: int) -> Float[Tensor, "count objectives"]:
        """See `shifted_epochs`."""
        return directions_in_turn(archive, self.directions, count, self.shifted_epochs)

    def refine(
        self, candidates: Scored, scorer: Scorer, archive: Archive, count: int, key: Key
    ) -> Scored:
        """Each direction's result joins the candidates."""
        references = predicted_aims(archive, candidates, self.aimed_at(archive, count))
        value, rows = feasibility_first(
            references.asf(candidates.f), candidates.violation.unsqueeze(2)
        ).min(1)
        own = torch.arange(count, device=key.device)
        longest = per_run(self.longest_step, key.device, 4)

        def step(climb: _Climb) -> _Climb:
            tried = scorer.score(self._trials(climb, longest).flatten(1, 2))
            _, f, violation = (part.unflatten(1, (count, -1)) for part in tried)
            least, trial = feasibility_first(references.own_asf(f), violation).min(2)
            rows = torch.where(least < climb.value, count + own * self.trials + trial, own)
            best = climb.best.join(tried).take(rows)
            momentum = 0.8 * climb.momentum + 0.5 * (best.x - climb.best.x)
            return _Climb(best, least.minimum(climb.value), momentum, fork(climb.key, "next"))

        best = candidates.take(rows)
        first = _Climb(best, value, torch.zeros_like(best.x), key)
        (last,) = iterate(step, first, self.refinement_steps, scorer.capturable)
        return candidates.join(last.best)

    def steps(self) -> int:
        """Each scores about as many designs."""
        return self.refinement_steps

    def _trials(
        self, climb: _Climb, longest: Tensor
    ) -> Float[Tensor, "runs picks trials variables"]:
        """Moves in a few variables; along the line to another direction's best, which keeps to the
        Pareto set; and onwards with the momentum, which follows a constraint.
        """
        x = climb.best.x.unsqueeze(2)
        _, picks, _, variables = x.shape
        draws = uniform(climb.key, picks, self.trials, 5 + 2 * variables)
        kind, other, side, reach, length, each, step = draws.split([1] * 5 + [variables] * 2, 3)
        mates = take(climb.best.x, (other * picks).long().flatten(1)).view_as(each)
        along = (mates - x) * ((side - 0.5).sign() * _SHORTEST**reach * (kind < 0.35))
        moves = each <= each.amin(3, keepdim=True).clamp(min=1 / variables)
        few = torch.special.ndtri(step) * moves * (longest * _SHORTEST**length * (kind > 0.2))
        onwards = climb.momentum.unsqueeze(2) * (3 * reach * (kind > 0.7))
        return (x + along + few + onwards).clamp_(0, 1)
