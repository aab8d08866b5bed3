"""Bayesian optimisation: fit a model, and maximise an acquisition function on it."""

from typing import ClassVar, NamedTuple

import torch

from surrogpu.algorithms.assisted.algorithm import Planner, Prediction
from surrogpu.algorithms.base import (
    Archive,
    Designs,
    Task,
    blank_memory,
    explore_instead,
)
from surrogpu.algorithms.bayesian.acquisition import AcquisitionFunction, Context
from surrogpu.algorithms.bayesian.criterion import Criterion
from surrogpu.algorithms.bayesian.ehvi import ExpectedHypervolumeImprovement
from surrogpu.algorithms.bayesian.maximisers import GreedyRefinement, Maximiser, best_rows
from surrogpu.algorithms.bayesian.mutation import exploratory_mutants
from surrogpu.algorithms.bayesian.schedule import Schedule
from surrogpu.algorithms.regions import Region
from surrogpu.backend.devices import per_run
from surrogpu.backend.effort import Effort
from surrogpu.data.records import Status
from surrogpu.ops.designs import DESIGNS
from surrogpu.ops.dominance import total_violation
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.settings import Count, NonNegative, Positive, Probability
from surrogpu.surrogates import AdditiveGP, Data, GaussianProcess
from surrogpu.surrogates.base import WarmStart
from surrogpu.surrogates.gp.posterior import Posterior

_PARENTS = 32
_POOL_NUMBERS = 2**20


class BayesianState(NamedTuple):
    """The hyperparameters of the outputs' and the failures' models, and what the maximiser carries."""

    memories: tuple[WarmStart, WarmStart]
    carried: Designs


class Bayesian(Planner):
    """A model, an acquisition function and its maximiser. The defaults are those of `auto`.

    Args:
        model: Any `GaussianProcess`.
        acquisition: An `AcquisitionFunction`.
        maximiser: `GreedyRefinement` or `GeneticSearch`.
        schedule: The sizes of the first design, of the batches and of the model's data.
        failure_power: The power of the chance of success, which has a model of its own. A failure teaches
            the outputs' models nothing, so at 1 their promise keeps drawing designs over the edge. With 0,
            designs only keep their distance from failures.
        noise_share: For a noisy objective, the variance is as if it had only this share of its noise: a
            design that is on the front already cannot add to it (Forrester, Keane and Bressloff, 2006).
        mutation_every: Once the schedule has settled, one design in so many ignores the model and moves one
            variable of a good design, which is the way out of a local front.
        mutation_step: The deviation of that move, as a share of the range.
        name: For the results.
    """

    kind: ClassVar[str] = "bayesian"

    model: GaussianProcess = AdditiveGP()
    acquisition: AcquisitionFunction = ExpectedHypervolumeImprovement()
    maximiser: Maximiser = GreedyRefinement()
    schedule: Schedule = Schedule()
    failure_power: NonNegative = 12.0
    noise_share: Probability = 1e-4
    mutation_every: Count = 5
    mutation_step: Positive = 0.15

    def models_failures(self) -> bool:
        """See `failure_power`."""
        return self.failure_power != 0

    def default_batch(self, task: Task) -> int:
        """Each result improves the next choice."""
        return 1

    def batch_after(self, task: Task, evaluations: int) -> int:
        """See `Schedule`."""
        return self.schedule.batch_after(evaluations)

    def initial_design(self, task: Task, key: Key) -> Designs:
        """See `Schedule`."""
        return DESIGNS[self.schedule.design](key, self.schedule.initial_size(task), task.variables)

    def start(self, task: Task, key: Key) -> BayesianState:
        """Nothing is fitted yet."""
        return BayesianState(
            (blank_memory(key), blank_memory(key)), uniform(key, 0, task.variables)
        )

    def plan(
        self,
        task: Task,
        state: BayesianState,
        archive: Archive,
        count: int,
        key: Key,
        region: Region,
    ) -> tuple[Designs, Prediction, BayesianState]:
        """See `Planner`."""
        known, most = archive, self.maximiser.most_picks
        # Autograd needs ordinary tensors, on which every small operation costs an eighth more.
        with torch.inference_mode(self.model.has_backward() and self.acquisition.has_backward()):
            for done in range(0, count, most):
                criterion, memories = self._criterion(task, state, known, region, fork(key, done))
                x, carried = self._designs(
                    criterion, state.carried, min(most, count - done), fork(key, done)
                )
                known, state = known.with_pending(x), BayesianState(memories, carried)
        x = known.x[:, archive.size :]
        x, prediction = (
            explore_instead(x, task.repeats(x, archive.x), archive, key),
            Prediction.blank(task, key, count),
        )
        if region is not None and criterion.context.objectives == task.objectives:
            f, g = criterion.context.posterior.median(x).tensor_split([task.objectives], 2)
            prediction = prediction._replace(f=f, violation=total_violation(g))
        return x, prediction, state

    def _criterion(
        self, task: Task, state: BayesianState, archive: Archive, region: Region, key: Key
    ) -> tuple[Criterion, tuple[WarmStart, WarmStart]]:
        modelled = self.acquisition.modelled(task, archive, fork(key, "modelled"))
        seen = (archive.status != Status.PENDING).sum(1, keepdim=True).double()
        rows = self.schedule.modelled(task, modelled, fork(key, "rows"))
        posterior = self._posterior(task, rows, state.memories[0], seen)
        failed, failures = rows.status == Status.FAILED, None
        power = per_run(self.failure_power, key.device, 2) * failed.any(1, keepdim=True)
        if self.models_failures() and failed.any():
            labels = Data(rows.x, failed.double().unsqueeze(2) - 0.5, rows.valid | failed)
            pending, seen = rows.status == Status.PENDING, seen * failed.any(1, keepdim=True)
            failures = self.model.posterior(
                labels, state.memories[1], noisy=True, seen=seen, pending=pending
            )
        best = max(self.acquisition.front_points(task), _PARENTS)
        context = Context.of(task, modelled, posterior, best, fork(key, "context"))
        is_capturable = self.model.is_capturable() and self.acquisition.is_ours()
        criterion = Criterion(
            self.acquisition, context, archive, region, is_capturable, failures, power
        )
        return criterion, (posterior.memory, failures.memory if failures else state.memories[1])

    def _posterior(
        self, task: Task, rows: Archive, memory: WarmStart, seen: torch.Tensor
    ) -> Posterior:
        """Pending and failed designs lower the variance around them."""
        y, objectives, shares = torch.cat([rows.f, rows.g], 2), rows.f.shape[2], None
        if task.noisy:
            shares = torch.ones_like(y[:, :1])
            shares[..., :objectives] = per_run(self.noise_share, y.device, 3).clamp(min=1e-10)
        return self.model.posterior(
            Data(rows.x, y, rows.valid),
            memory,
            objectives=objectives,
            noisy=task.noisy,
            seen=seen,
            pending=~rows.valid,
            noise_shares=shares,
        )

    def _designs(
        self, criterion: Criterion, carried: Designs, count: int, key: Key
    ) -> tuple[Designs, Designs]:
        context, parts = criterion.context, []
        stop = context.evaluations + count
        turns = range(max(context.evaluations, self.schedule.settled or stop), stop)
        mutated = sum(turn % self.mutation_every == 0 for turn in turns)
        if count > mutated:
            x, carried = self.maximiser.maximise(
                criterion, carried, count - mutated, fork(key, "search")
            )
            parts.append(x)
        if mutated:
            parents = take(criterion.archive.x, best_rows(context, _PARENTS)).clamp(0, 1)
            step = per_run(self.mutation_step, key.device, 3)
            parts.append(
                exploratory_mutants(context.task.space, parents, mutated, step, fork(key, "probes"))
            )
        return torch.cat(parts, 1), carried

    def effort(self, task: Task, batch: int) -> Effort:
        """Most of it is the maximiser's predictions."""
        return self.maximiser.effort(
            task, min(task.budget // 2, self.schedule.most_modelled(task)), batch
        )

    def dense_systems(self, task: Task) -> int:
        """Each output keeps a factor and the splines' values. The pool has splines too."""
        rows = min(task.budget, self.schedule.most_modelled(task))
        each = rows * (8 * rows + 4 * min(1200, rows * task.variables))
        return (task.objectives + task.constraints) * each + _POOL_NUMBERS
