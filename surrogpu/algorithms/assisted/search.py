"""Searches on the surrogates, which give the candidates for evaluation."""

from abc import abstractmethod
from functools import partial, reduce
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs, State, Task
from surrogpu.algorithms.evolutionary.evolution import NSGA2, Evolution, Population, Scored, Scorer
from surrogpu.algorithms.evolutionary.genetic import RealCodedGA
from surrogpu.backend.devices import per_run
from surrogpu.backend.trees import tree_map
from surrogpu.ops.designs import latin_hypercube
from surrogpu.ops.directions import asf
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork
from surrogpu.ops.scaling import low_and_span, masked
from surrogpu.ops.selection import select_survivors
from surrogpu.settings import Count, Probability, Settings, Whole

_IDLE_ROUNDS = 10


class Search(Settings):
    """Some generations of an evolutionary algorithm on predictions."""

    evolution: Evolution = NSGA2()
    generations: Count

    def length(self, task: Task) -> int:
        """The most generations of one search."""
        return self.generations

    def start(self, task: Task, key: Key) -> State:
        """What the search carries from round to round."""
        return ()

    @abstractmethod
    def run(
        self, task: Task, state: State, archive: Archive, scorer: Scorer, count: int, key: Key
    ) -> tuple[Scored, State]:
        """At least `count` candidates."""

    def training_rows(self, state: State, archive: Archive, count: int) -> tuple[Tensor, State]:
        """Which of the archive's rows the surrogates should be fitted on."""
        return archive.valid, state

    def unguided(self, task: Task, count: int) -> bool:
        """Whether all its candidates would be evaluated, and none of them depends on a prediction."""
        return False

    def remember(self, state: State, proposed: Scored) -> State:
        """Note the scores of the candidates that were chosen."""
        return state


class FreshSearch(Search):
    """Starts from a new Latin hypercube each round, and offers its last `snapshots` populations.

    The best evaluated designs, up to `elites` of them, take the first places in it. From three
    objectives on, `many_objective_evolution` takes over from NSGA-II, if there is one. The real-coded
    GA solves one problem at a time, so it searches once per column.

    Args:
        evolution: Such as `NSGA2()`, or its name.
        generations: Of each search.
        elites, snapshots, many_objective_evolution: See above.
        constrained_factor: A problem with constraints, along which a search creeps, gets this many
            times the generations.
    """

    kind: ClassVar[str] = "fresh"

    generations: Count = 100
    elites: Whole = 0
    snapshots: Count = 1
    many_objective_evolution: Evolution | None = None
    constrained_factor: Count = 1

    def length(self, task: Task) -> int:
        """See `constrained_factor`."""
        return self.generations * (self.constrained_factor if task.constraints else 1)

    def run(
        self, task: Task, state: State, archive: Archive, scorer: Scorer, count: int, key: Key
    ) -> tuple[Scored, State]:
        """The population grows to the batch if that is larger."""
        is_replaced = task.objectives > 2 and isinstance(self.evolution, NSGA2)
        evolution = (self.many_objective_evolution if is_replaced else None) or self.evolution
        size = max(evolution.size(task), count)
        x = latin_hypercube(fork(key, "start"), size, task.variables)
        if elites := min(self.elites, size, archive.size):
            best, _ = select_survivors(archive.objectives, archive.violation, elites)
            x[:, :elites] = take(archive.x, best).clamp(0, 1)

        def evolve(scorer: Scorer, key: Key) -> Scored:
            population = evolution.select(scorer.score(x), size, fork(key, "first"))
            seen = evolution.evolve(population, scorer, self.length(task), key, self.snapshots)
            return tree_map(lambda *parts: torch.cat(parts, 1), *(each.members for each in seen))

        if not isinstance(evolution, RealCodedGA) or count == 1:
            return evolve(scorer, key), state

        def one_column(column: int, x: Designs) -> Scored:
            scored = scorer.score(x)
            return scored._replace(f=scored.f[..., column : column + 1].contiguous())

        found = [
            evolve(scorer._replace(score=partial(one_column, c)), fork(key, c)).x
            for c in range(count)
        ]
        return scorer.score(torch.cat(found, 1)), state


class ParentSearch(Search):
    """Starts from a population kept on true values, and offers the offspring of all generations.

    Lines 7 to 16 of Algorithm 1 in Yagoubi and Bederina (2023); `generations` is their N_iter.

    Args:
        evolution: Such as `NSGA2()`, or its name.
        generations: On the surrogates, in each round.
    """

    kind: ClassVar[str] = "parents"

    generations: Count = 6

    def start(self, task: Task, key: Key) -> State:
        """The state is the true population."""
        return self.evolution.unevaluated(task, key)

    def run(
        self, task: Task, state: State, archive: Archive, scorer: Scorer, count: int, key: Key
    ) -> tuple[Scored, State]:
        """See the class."""
        parents = self.evolution.absorb(task, state, archive, key)
        return self.broods(task, parents, archive, scorer, count, self.generations, key), parents

    def unguided(self, task: Task, count: int) -> bool:
        """N_iter = 1 is the plain evolutionary algorithm."""
        return self.generations == 1 and count >= self.evolution.size(task)

    def broods(
        self,
        task: Task,
        population: Population,
        archive: Archive,
        scorer: Scorer,
        count: int,
        generations: int,
        key: Key,
    ) -> Scored:
        """The parents keep their true values among the predicted offspring, if the two compare."""
        size = self.evolution.size(task)
        if not scorer.like_truth:
            population = population._replace(members=scorer.score(population.members.x))
        broods = []
        for generation in range(generations):
            population, offspring = self.evolution.generation(
                population,
                scorer,
                max(size, count),
                fork(key, generation),
                archive.size / task.budget,
            )
            broods.append(offspring)
        return reduce(Scored.join, broods)


class AdaptiveState(NamedTuple):
    """The true population, the running record of the surrogate, and the scores of the last proposals."""

    parents: Population
    trust: Float[Tensor, "runs 1"]
    predicted: Float[Tensor, "runs picks columns"]
    rows_fitted: Int64[Tensor, "runs 1"]


class AdaptiveSearch(ParentSearch):
    """N_iter follows, per run, how well the surrogate has ranked the last offspring.

    The test is whether those that it ranked ahead of their parents really were, weighted by the
    margin. (A rank correlation stays high long after the surrogate has stopped helping, because bad
    mutants are easy to rank.) The record starts at 1 and is smoothed by `memory`. N_iter rises from 1
    at `useless_below` to `generations` at `trusted_above`.

    Args:
        evolution: As for `ParentSearch`.
        generations: The most that N_iter becomes.
        useless_below: The share of the predicted lead that came true, at which N_iter is 1.
        trusted_above: That at which it is `generations`.
        memory: The weight of earlier rounds in that share.
    """

    kind: ClassVar[str] = "adaptive_parents"

    generations: Count = 6
    useless_below: Probability = 0.25
    trusted_above: Probability = 0.5
    memory: Probability = 0.8

    def start(self, task: Task, key: Key) -> AdaptiveState:
        """The surrogate starts out trusted."""
        parents = super().start(task, key)
        return AdaptiveState(
            parents,
            torch.ones_like(parents.members.violation[:, :1]),
            parents.members.f[:, :0],
            key.new_zeros(len(key), 1),
        )

    def training_rows(
        self, state: AdaptiveState, archive: Archive, count: int
    ) -> tuple[Tensor, AdaptiveState]:
        """A surrogate that is not in use gets new rows only now and then, which is most of its cost."""
        in_use = state.trust > per_run(self.useless_below, archive.x.device, 2)
        stale = archive.size - state.rows_fitted >= _IDLE_ROUNDS * count
        rows = state.rows_fitted.masked_fill(in_use | stale, archive.size)
        fitted = torch.arange(archive.size, device=rows.device) < rows
        return archive.valid & fitted, state._replace(rows_fitted=rows)

    def remember(self, state: AdaptiveState, proposed: Scored) -> AdaptiveState:
        """Keep the predictions until their evaluations arrive."""
        return state._replace(predicted=proposed.f)

    def run(
        self,
        task: Task,
        state: AdaptiveState,
        archive: Archive,
        scorer: Scorer,
        count: int,
        key: Key,
    ) -> tuple[Scored, AdaptiveState]:
        """A run that stops early repeats its broods, so that every run offers as many candidates."""
        low, high, memory = (
            per_run(s, key.device, 2) for s in (self.useless_below, self.trusted_above, self.memory)
        )
        trust = state.trust
        if state.predicted.shape[1]:
            agreement = _lead_delivered(state, archive)
            trust = torch.where(agreement.isfinite(), torch.lerp(agreement, trust, memory), trust)
        generations = (
            (1 + (self.generations - 1) * ((trust - low) / (high - low)).nan_to_num().clamp(0, 1))
            .round()
            .long()
        )

        parents = self.evolution.absorb(task, state.parents, archive, key)
        most = int(generations.max())
        candidates = self.broods(task, parents, archive, scorer, count, most, key)
        brood = candidates.x.shape[1] // most
        rows = torch.arange(self.generations * brood, device=key.device) % (generations * brood)
        return candidates.take(rows), state._replace(parents=parents, trust=trust)


def _lead_delivered(state: AdaptiveState, archive: Archive) -> Float[Tensor, "runs 1"]:
    """Of the lead over their parents that the last offspring were predicted, the share that came true.

    A design's lead is the least margin by which it escapes each parent's dominance. The share is NaN
    while none of them is evaluated.
    """
    last = slice(archive.size - state.predicted.shape[1], None)
    parents, valid = state.parents.members, archive.valid[:, last]
    low, span = low_and_span(parents.f, parents.valid)
    front = masked((parents.f - low) / span, parents.valid, torch.inf)
    true, promised = (
        asf(front, (f - low) / span).amin(1).clamp(0, 1) * valid
        for f in (archive.objectives[:, last], state.predicted)
    )
    share = (true * promised.sign()).sum(1, keepdim=True) / promised.sum(1, keepdim=True)
    return share.nan_to_num(0.0).clamp(max=1).masked_fill(~valid.any(1, keepdim=True), torch.nan)
