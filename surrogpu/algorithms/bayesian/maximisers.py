"""The searches for the designs that a criterion values most."""

from abc import abstractmethod
from functools import partial
from typing import ClassVar

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.algorithms.assisted.infill import best_unused, penalise_infeasible
from surrogpu.algorithms.assisted.search import FreshSearch
from surrogpu.algorithms.base import Designs, Task
from surrogpu.algorithms.bayesian.acquisition import Context
from surrogpu.algorithms.bayesian.criterion import Criterion
from surrogpu.algorithms.bayesian.mutation import mutants
from surrogpu.algorithms.evolutionary.evolution import Scored, Scorer
from surrogpu.algorithms.evolutionary.genetic import RealCodedGA
from surrogpu.backend.devices import per_run
from surrogpu.backend.effort import Effort
from surrogpu.ops.bfgs import minimise
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork
from surrogpu.ops.scaling import Columns, low_and_span
from surrogpu.settings import Count, NonNegative, Positive, Settings, Whole

# Under accurate models the criterion is flat behind the front, and falls off a cliff at each
# constraint. So each stage's climbs see it through these shares of the blur, one after the other.
_FREE = ((0.5,), (0.15,), (0.0,))
_CONSTRAINED = ((1.0,), (0.5, 0.1), (0.05, 0.0))
_CONSTRAINED_IN_ONE_STAGE = ((0.7, 0.1, 0.0),)
_FEWEST_PARENTS = 4
_FORBIDDEN = -1e30

type Batch = Float[Tensor, "runs picks objectives"]


def best_rows(context: Context, count: int) -> Int64[Tensor, "runs count"]:
    """The front's rows in turn, and the next best while it is short."""
    kept = (
        context.on_front.sum(1, keepdim=True)
        .clamp(min=_FEWEST_PARENTS)
        .clamp(max=context.ranked.shape[1])
    )
    return context.ranked.gather(1, torch.arange(count, device=kept.device) % kept)


class Maximiser(Settings):
    """A search. A batch of more than `most_picks` is searched in parts, with the earlier ones pending.

    Args:
        most_picks: The designs of one search.
    """

    most_picks: Count

    @abstractmethod
    def maximise(
        self, criterion: Criterion, carried: Designs, count: int, key: Key
    ) -> tuple[Designs, Designs]:
        """`count` designs for each run, and any designs to have `carried` into the next round."""

    def effort(self, task: Task, rows: int, batch: int) -> Effort:
        """Of a round with a model of this many rows, its fit included."""
        outputs = task.objectives + task.constraints
        return Effort(
            2500 + 600 * batch, 2500 * outputs * rows * (10 + task.variables) * batch**0.5
        )


class GreedyRefinement(Maximiser):
    """Picks a sequential greedy batch from a pool that it breeds, and refines the picks by gradient.

    Args:
        most_picks: See `Maximiser`.
        parents: The best designs that the pool is bred from.
        pool: Its least size. A single design gets twice that.
        starts: The fewest climbs at once.
        refinement_steps: Quasi-Newton steps in a climb, and twice as many under constraints.
        first_step: The length of its first step, in the unit cube.
        objective_blur: What the first climbs add to an objective's deviation, in ranges of the best designs.
        constraint_blur: And to a constraint's, in ranges of all designs, so that they slide along it.
    """

    kind: ClassVar[str] = "refinement"

    most_picks: Count = 100
    parents: Count = 32
    pool: Count = 128
    starts: Count = 8
    refinement_steps: Whole = 10
    first_step: Positive = 0.05
    objective_blur: NonNegative = 0.02
    constraint_blur: NonNegative = 0.006

    def maximise(
        self, criterion: Criterion, carried: Designs, count: int, key: Key
    ) -> tuple[Designs, Designs]:
        """The climbs' ends are carried, so a single pick needs only one stage.

        A batch needs more, because its first climbs all lead to the same few places.
        """
        context, rows = criterion.context, best_rows(criterion.context, self.parents)
        best, blur = take(criterion.archive.x, rows).clamp(0, 1), self._blur(context, rows)
        stages, least = (
            (1, 2 * self.pool) if count == 1 else (3 - (context.evaluations >= 100), self.pool)
        )
        constrained = _CONSTRAINED_IN_ONE_STAGE if stages == 1 else _CONSTRAINED
        groups = -(-self.starts // count)
        ends, parents = carried, torch.cat([best, carried], 1)
        for stage, shares in enumerate(
            (constrained if context.task.constraints else _FREE)[-stages:]
        ):
            size = -(-max(least, 4 * count, 2 * ends.shape[1]) // groups) * groups
            bred = mutants(context.task.space, parents, size - ends.shape[1], fork(key, stage))
            starts, picks = _greedy(criterion, pool := torch.cat([ends, bred], 1), count, groups)
            ends = self._refined(
                criterion, starts, picks, [(blur * share).square() for share in shares]
            )
            parents = torch.cat([ends, ends, best[:, : ends.shape[1]]], 1)
        finalists = torch.cat([ends, starts if count == 1 else pool], 1)
        return _greedy(criterion, finalists, count, 1)[0], ends

    def _blur(self, context: Context, rows: Tensor) -> Columns:
        f, g = context.posterior.warp(context.y).tensor_split([context.objectives], 2)
        of_best = low_and_span(take(f, rows), take(context.counted, rows))[1]
        of_all = low_and_span(g, context.counted)[1]
        shares = (
            per_run(share, f.device, 3) for share in (self.objective_blur, self.constraint_blur)
        )
        return torch.cat([*map(torch.mul, (of_best, of_all), shares)], 2)

    def _refined(
        self, criterion: Criterion, starts: Designs, picks: Batch, blurs: list[Columns]
    ) -> Designs:
        """Each start after a climb in its reals, with the other picks in the batch."""
        task, count = criterion.context.task, picks.shape[1]
        given, stride = criterion.without_picks, per_run(self.first_step, starts.device, 3)
        if count > 1:
            own = torch.eye(count, dtype=torch.bool, device=picks.device).unsqueeze(2)
            others = torch.where(own, torch.nan, picks.unsqueeze(1))
            given = criterion.with_picks(others, [*range(count)])

        def objective(blur: Columns, flat: Tensor) -> tuple[Tensor, Tensor]:
            values, gradient = criterion.with_gradient(
                x := flat.view_as(starts) * stride, given, blur
            )
            loss = values.neg().masked_fill_(criterion.excess(x) > 0, torch.inf)
            return loss.flatten(), gradient.nan_to_num_(0, 0, 0).mul_(-stride).flatten(0, 1)

        fixed = per_run(task.space.discrete, starts.device, 1, torch.bool)
        flat, low, high = (
            (part / stride).flatten(0, 1)
            for part in (starts, starts * fixed, starts.where(fixed, 1))
        )
        active = torch.ones_like(flat[:, 0], dtype=torch.bool)
        steps = self.refinement_steps * (2 if task.constraints else 1)
        for blur in blurs:
            flat = minimise(partial(objective, blur), flat, (low, high), active, steps, 1e-3)
        return task.space.snap((flat.view_as(starts) * stride).clamp(0, 1))


def _greedy(criterion: Criterion, pool: Designs, count: int, groups: int) -> tuple[Designs, Batch]:
    """For each pick in turn, the best of each group of the pool, and what the best of all should give.

    Each pick counts as predicted, and lowers the others' variance as if it were measured.
    """
    posterior, excess = criterion.context.posterior, criterion.excess(pool)
    prediction = posterior.at(pool)
    barred = (excess > 0) | criterion.context.task.repeats(pool, criterion.archive.x)
    base = torch.where(barred, _FORBIDDEN * (1 + excess), criterion.of_success(pool))
    expected, variance = criterion.as_picks(prediction.mean), prediction.variance
    group, picks, rows = torch.arange(groups, device=pool.device), expected[:, :0], []
    explained = variance.unsqueeze(3)[..., :0]
    for turn in range(count):
        given = (
            criterion.with_picks(picks.unsqueeze(1), [turn]) if turn else criterion.without_picks
        )
        values = (
            criterion.of_outputs(prediction.mean, variance, given).nan_to_num(_FORBIDDEN) + base
        )
        rows.append(values.view(len(pool), -1, groups).argmax(1) * groups + group)
        best = values.argmax(1, keepdim=True)
        picks = torch.cat([picks, take(expected, best)], 1)
        if turn + 1 < count:
            base = base.scatter(1, best, -torch.inf)
            covariance = posterior.covariance(prediction, best.squeeze(1))
            covariance -= (explained * take(explained, best)).sum(3)
            share = (
                covariance
                / (take(variance, best) + posterior.noise + 1e-12 * posterior.scale).sqrt()
            )
            explained = torch.cat([explained, share.unsqueeze(3)], 3)
            variance = (variance - share.square()).clamp(min=0)
    return take(pool, torch.cat(rows, 1)), picks


class GeneticSearch(Maximiser):
    """A genetic algorithm on the criterion, which needs no gradient.

    Args:
        most_picks: See `Maximiser`. Beyond 1, the runners-up of one search fill the batch.
        search: The population, its generations, and how many evaluated designs it starts from.
    """

    kind: ClassVar[str] = "genetic"

    most_picks: Count = 1
    search: FreshSearch = FreshSearch(evolution=RealCodedGA(), elites=50)

    def maximise(
        self, criterion: Criterion, carried: Designs, count: int, key: Key
    ) -> tuple[Designs, Designs]:
        """Nothing is carried."""
        context, archive, given = criterion.context, criterion.archive, criterion.without_picks

        def score(x: Designs) -> Scored:
            loss = -criterion(x, given).nan_to_num(_FORBIDDEN, neginf=_FORBIDDEN)
            return Scored(x, loss.unsqueeze(2), torch.zeros_like(loss))

        scorer = Scorer(score, criterion.is_capturable, False).within(
            context.task, archive, criterion.region
        )
        (x, loss, violation), _ = self.search.run(context.task, (), archive, scorer, 1, key)
        losses = penalise_infeasible(loss, violation).expand(-1, -1, count)
        return take(x, best_unused(losses, context.task.repeats(x, archive.x))), carried

    def effort(self, task: Task, rows: int, batch: int) -> Effort:
        """A fit and the generations, for each design."""
        members = self.search.evolution.size(task)
        generation = self.search.evolution.effort(task, members) + Effort(
            60, members * rows**2 / 20
        )
        return (
            Effort(1500, 30 * rows**2) + generation.as_graph() * self.search.generations
        ) * batch
