"""Searches on the surrogates, which give the candidates for evaluation."""

from abc import abstractmethod
from functools import reduce
from typing import ClassVar

from surrogpu.algorithms.base import Archive, State, Task
from surrogpu.algorithms.evolution import NSGA2, Evolution, Population, Scored, Scorer
from surrogpu.ops.designs import latin_hypercube
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork
from surrogpu.ops.selection import select_survivors
from surrogpu.settings import Count, Settings, Whole


class Search(Settings):
    """Some generations of an evolutionary algorithm on predictions."""

    evolution: Evolution = NSGA2()
    generations: Count

    def start(self, task: Task, key: Key) -> State:
        """What the search carries from round to round."""
        return ()

    @abstractmethod
    def run(
        self, task: Task, state: State, archive: Archive, scorer: Scorer, count: int, key: Key
    ) -> tuple[Scored, State]:
        """At least `count` candidates."""


class FreshSearch(Search):
    """Starts from a new Latin hypercube each round, and offers its last population.

    The best evaluated designs, up to `elites` of them, take the first places in it.
    """

    kind: ClassVar[str] = "fresh"

    generations: Count = 100
    elites: Whole = 0

    def run(
        self, task: Task, state: State, archive: Archive, scorer: Scorer, count: int, key: Key
    ) -> tuple[Scored, State]:
        """The population grows to the batch if that is larger."""
        size = max(self.evolution.size(task), count)
        x = latin_hypercube(fork(key, "start"), size, task.variables)
        if elites := min(self.elites, size, archive.size):
            best, _ = select_survivors(archive.objectives, archive.violation, elites)
            x[:, :elites] = take(archive.x, best)
        population = self.evolution.select(scorer.score(x), size, fork(key, "first"))
        return self.evolution.evolve(population, scorer, self.generations, key).members, state


class ParentSearch(Search):
    """Starts from a population kept on true values, and offers the offspring of all generations.

    Lines 7 to 16 of Algorithm 1 in Yagoubi and Bederina (2023); `generations` is their N_iter.
    """

    kind: ClassVar[str] = "parents"

    generations: Count = 6

    def start(self, task: Task, key: Key) -> Population:
        """The state is the true population."""
        return self.evolution.unevaluated(task, key)

    def run(
        self, task: Task, state: Population, archive: Archive, scorer: Scorer, count: int, key: Key
    ) -> tuple[Scored, Population]:
        """The parents keep their true values among the predicted offspring."""
        population = parents = self.evolution.absorb(state, archive, key)
        brood = max(self.evolution.size(task), count)
        broods = []
        for generation in range(self.generations):
            population, offspring = self.evolution.generation(
                population, scorer, brood, fork(key, generation)
            )
            broods.append(offspring)
        return reduce(Scored.join, broods), parents
