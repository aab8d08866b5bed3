"""Adaptive switching among frameworks (Roy, Hussein and Deb, 2019). Each run chooses for itself."""

__lazy_modules__ = ["scipy.stats"]

from typing import Annotated, ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from pydantic import Field
from scipy.stats import mannwhitneyu
from torch import Tensor

from surrogpu.algorithms.assisted.algorithm import Assisted, AssistedState, Planner, Prediction
from surrogpu.algorithms.assisted.selection_error import selection_error
from surrogpu.algorithms.base import Archive, Designs, Task, blank_memory
from surrogpu.algorithms.regions import Region
from surrogpu.backend.devices import per_run
from surrogpu.backend.effort import Effort
from surrogpu.backend.trees import leaves, put_runs, tree_map
from surrogpu.errors import UsageError
from surrogpu.ops.ordering import cycle_through, take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.settings import Count, Probability
from surrogpu.surrogates.base import WarmStart, random_folds

# The distinct groups of outputs that the frameworks model, at most.
_GROUPS = 8


class SwitchingState(NamedTuple):
    """`queue` holds this epoch's designs, and `choices` the framework behind each design so far."""

    frameworks: tuple[AssistedState, ...]
    memories: tuple[WarmStart, ...]
    queue: tuple[Designs, Prediction]
    choices: Int64[Tensor, "runs proposed"]


class Switching(Planner):
    """Before each epoch, cross-validate every framework, and draw among the best and its ties.

    A simultaneous framework plans its whole epoch at once, and hands it out in batches. A generative
    one plans each batch afresh. With one of those among the frameworks, the default batch is 1.

    Args:
        frameworks: `Assisted` algorithms, by name.
        folds: Of the cross-validation. With under four, a test at 0.05 ties them all.
        significance: Of the rank-sum test that finds the ties.
    """

    kind: ClassVar[str] = "switching"

    frameworks: dict[str, Assisted]
    folds: Annotated[Count, Field(ge=2)] = 10
    significance: Probability = 0.05

    @property
    def _first(self) -> Assisted:
        return next(iter(self.frameworks.values()))

    def check(self, task: Task) -> None:
        """Every framework must be able to run."""
        for name, framework in self.frameworks.items():
            try:
                framework.check(task)
            except UsageError as error:
                raise type(error)(
                    f"{error} (this is in the framework {name}, and a setting reaches them all)"
                ) from None

    def epoch(self, task: Task) -> int:
        """The first framework's."""
        return self._first.epoch(task)

    def default_batch(self, task: Task) -> int:
        """The smallest of the frameworks'."""
        return min(framework.default_batch(task) for framework in self.frameworks.values())

    def initial_design(self, task: Task, key: Key) -> Designs:
        """The first framework's."""
        return self._first.initial_design(task, key)

    def origins(self) -> list[str]:
        """The frameworks' names."""
        return list(self.frameworks)

    def origin(self, state: SwitchingState, count: int) -> Tensor:
        """Each run's choice."""
        return state.choices[:, -count:]

    def start(self, task: Task, key: Key) -> SwitchingState:
        """No epoch has begun."""
        states = tuple(framework.start(task, key) for framework in self.frameworks.values())
        queue = (
            uniform(key, self.epoch(task), task.variables),
            Prediction.blank(task, key, self.epoch(task)),
        )
        return SwitchingState(
            states, (blank_memory(key),) * _GROUPS, queue, key.new_zeros(len(key), 0)
        )

    def _distinct(self, task: Task) -> tuple[list[Assisted], list[int]]:
        """The frameworks at their simplest, and for each the first that is the same on this task."""
        simplest = [
            framework.model_copy(update={"name": "", "targets": framework.targets.simplest(task)})
            for framework in self.frameworks.values()
        ]
        return simplest, [simplest.index(framework) for framework in simplest]

    def errors(
        self, task: Task, memories: tuple[WarmStart, ...], archive: Archive, key: Key
    ) -> tuple[Float[Tensor, "runs frameworks folds"], tuple[WarmStart, ...]]:
        """Each framework's SEP on the same folds. A group that several of them model is fitted once.

        The rows are those that the first framework models. Kriging keeps the hyperparameters of them
        all in each fold, where the authors refit them.
        """
        rows = self._first.modelled_rows(archive)

        def modelled(values: Tensor) -> Tensor:
            return values if rows is None else take(values, rows)

        x, valid = modelled(archive.x), modelled(archive.valid)
        folds = random_folds(fork(key, "folds"), x.shape[1], self.folds)
        frameworks, same_as = self._distinct(task)
        held_out: dict[tuple[str, str], Tensor] = {}
        kept, errors = list(memories), {}
        for index in dict.fromkeys(same_as):
            framework = frameworks[index]
            view, surrogate = framework.targets.view(task, archive, None, key), framework.surrogate
            groups, outputs = {name: modelled(y) for name, y in view.groups.items()}, {}
            for name, y in groups.items():
                if (group := (name, repr(surrogate))) not in held_out:
                    slot = len(held_out) % _GROUPS
                    is_stale = rows is not None and surrogate.remembers_rows
                    memory = blank_memory(key) if is_stale else kept[slot]
                    held_out[group], kept[slot] = surrogate.held_out(
                        x, y, valid, folds, memory, fork(key, name)
                    )
                outputs[name] = held_out[group]
            true, predicted = (
                (framework.search.evolution.criteria(scored.f), scored.violation)
                for scored in (view.read(x, groups), view.read(x, outputs))
            )
            errors[index] = selection_error(true, predicted, valid, folds)
        return torch.stack([errors[index] for index in same_as], 1), tuple(kept)

    def ties(
        self, errors: Float[Tensor, "runs frameworks folds"]
    ) -> Bool[Tensor, "runs frameworks"]:
        """The framework with the least mean SEP, and those that a rank-sum test cannot tell from it."""
        leader = errors.take_along_dim(errors.mean(2).argmin(1)[:, None, None], 1)
        p = mannwhitneyu(
            errors.cpu().numpy(), leader.cpu().numpy(), axis=2, method="asymptotic"
        ).pvalue
        return ~(torch.from_numpy(p).to(errors) < per_run(self.significance, errors.device, 2))

    def plan(
        self,
        task: Task,
        state: SwitchingState,
        archive: Archive,
        count: int,
        key: Key,
        region: Region,
    ) -> tuple[Designs, Prediction, SwitchingState]:
        """A batch that crosses into the next epoch is planned in parts."""
        epoch = self.epoch(task)
        place = state.choices.shape[1] % epoch
        part = min(count, epoch - place)
        choice = state.choices[:, -1:]
        if place == 0:
            errors, memories = self.errors(task, state.memories, archive, key)
            ties = self.ties(errors)
            drawn = (uniform(fork(key, "choice"), 1) * ties.sum(1, keepdim=True)).long()
            choice, state = (
                cycle_through(ties, ties.shape[1]).gather(1, drawn),
                state._replace(memories=memories),
            )
        state = self._fill_queue(task, state, archive, choice, place, part, key, region)
        state = state._replace(choices=torch.cat([state.choices, choice.expand(-1, part)], 1))
        x, prediction = tree_map(lambda queued: queued[:, place : place + part], state.queue)
        if part == count:
            return x, prediction, state
        *more, state = self.plan(
            task, state, archive.with_pending(x), count - part, fork(key, "more"), region
        )
        x, prediction = tree_map(lambda *parts: torch.cat(parts, 1), (x, prediction), tuple(more))
        return x, prediction, state

    def _fill_queue(
        self,
        task: Task,
        state: SwitchingState,
        archive: Archive,
        choice: Int64[Tensor, "runs 1"],
        place: int,
        count: int,
        key: Key,
        region: Region,
    ) -> SwitchingState:
        """Group the runs by their choice, let each group plan, and scatter the plans back."""
        frameworks, same_as = self._distinct(task)
        states, queue = list(state.frameworks), tree_map(torch.clone, state.queue)
        chosen = torch.tensor(same_as, device=key.device)[choice[:, 0]]
        for index in chosen.unique().tolist():
            generative = frameworks[index].default_batch(task) == 1
            if place and not generative:
                continue
            runs = (chosen == index).nonzero().flatten()
            own_state, own_region = tree_map(
                lambda part, runs=runs: part[runs], (states[index], region or ())
            )
            size = count if generative else self.epoch(task)
            *planned, own_state = (
                frameworks[index]
                .for_runs(runs.tolist())
                .plan(task, own_state, archive.for_runs(runs), size, key[runs], own_region or None)
            )
            states[index] = put_runs(states[index], runs, own_state)
            for whole, values in zip(leaves(queue), leaves(planned), strict=True):
                whole[runs, place : place + size] = values
        return state._replace(frameworks=tuple(states), queue=queue)

    def dense_systems(self, task: Task) -> int:
        """The first framework's."""
        return self._first.dense_systems(task)

    def effort(self, task: Task, batch: int) -> Effort:
        """The frameworks' mean."""
        each = [framework.effort(task, batch) for framework in self.frameworks.values()]
        return sum(each[1:], each[0]) * (1 / len(each))

    def fusable_work(self, task: Task, batch: int) -> int:
        """The first framework's."""
        return self._first.fusable_work(task, batch)
