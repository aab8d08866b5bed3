"""The default algorithm. docs/auto.md describes it."""

from typing import ClassVar, NamedTuple

import torch

from surrogpu.algorithms.assisted import blank_memory, explore_instead, initial_size
from surrogpu.algorithms.auto.outlook import Outlook, most_modelled
from surrogpu.algorithms.auto.picking import search
from surrogpu.algorithms.auto.proposals import probes
from surrogpu.algorithms.base import Algorithm, Archive, Designs, Task
from surrogpu.ops.designs import maximin_latin_hypercube
from surrogpu.ops.effort import Effort
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.settings import Count
from surrogpu.surrogates.base import Memory

# From this many evaluations on, one more hardly changes the models.
_SETTLED = 100
_PROBE_EVERY = 5
# A larger batch is searched in parts, each with the earlier ones pending.
_MOST_PICKS = 100
_POOL_NUMBERS = 2**20


class AutoState(NamedTuple):
    """The hyperparameters of the outputs' and the failures' models, and the last search's ends."""

    memories: tuple[Memory, Memory]
    carried: Designs


class Auto(Algorithm):
    """Expected gain in hypervolume, on models whose form the data choose."""

    kind: ClassVar[str] = "auto"
    models_failures: ClassVar[bool] = True

    initial: Count | None = None

    def default_batch(self, task: Task) -> int:
        """Each result improves the next choice."""
        return 1

    def batch_after(self, task: Task, evaluations: int) -> int:
        """A sixteenth of the evaluations so far, once the models have settled."""
        return 1 if evaluations < _SETTLED else min(evaluations // 16, 50)

    def initial_design(self, task: Task, key: Key) -> Designs:
        """Enough for a parabola in each variable, or a twentieth of the budget."""
        usual = max(12, 5 * task.variables // 2 + 2, min(task.budget // 20, 250))
        return maximin_latin_hypercube(key, initial_size(task, self.initial, usual), task.variables)

    def start(self, task: Task, key: Key) -> AutoState:
        """Nothing is fitted yet."""
        return AutoState((blank_memory(key), blank_memory(key)), uniform(key, 0, task.variables))

    def propose(
        self, task: Task, state: AutoState, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, AutoState]:
        """Fit, then search for the batch that is worth most."""
        known = archive
        for done in range(0, count, _MOST_PICKS):
            x, state = _round(task, state, known, min(_MOST_PICKS, count - done), fork(key, done))
            known = known.with_pending(x)
        x = known.x[:, archive.size :]
        return explore_instead(x, task.repeats(x, archive.x), archive, key), state

    def effort(self, task: Task, batch: int) -> Effort:
        """Most of it is predictions during the climbs."""
        rows, outputs = (
            min(task.budget // 2, most_modelled(task)),
            task.objectives + task.constraints,
        )
        return Effort(
            2500 + 600 * batch, 2500 * outputs * rows * (10 + task.variables) * batch**0.5
        )

    def dense_systems(self, task: Task) -> int:
        """Each output keeps a factor and the splines' values. The pool has splines too."""
        rows = min(task.budget, most_modelled(task))
        each = rows * (8 * rows + 4 * min(1200, rows * task.variables))
        return (task.objectives + task.constraints) * each + _POOL_NUMBERS


def _round(
    task: Task, state: AutoState, archive: Archive, count: int, key: Key
) -> tuple[Designs, AutoState]:
    outlook = Outlook.of(task, archive, state.memories, fork(key, "outlook"))
    turns = range(max(archive.size, _SETTLED), archive.size + count)
    blind = sum(turn % _PROBE_EVERY == 0 for turn in turns)
    parts, ends = [], state.carried
    if count > blind:
        picks, ends = search(outlook, archive.x, ends, count - blind, fork(key, "search"))
        parts.append(picks)
    if blind:
        parts.append(probes(task.space, outlook.best, blind, fork(key, "probes")))
    of_failures = state.memories[1] if outlook.success is None else outlook.success.memory
    return torch.cat(parts, 1), AutoState((outlook.model.memory, of_failures), ends)
