"""Evolutionary algorithms as two steps, and the one inner loop that alternates them."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs, Task
from surrogpu.ops.devices import per_run
from surrogpu.ops.dominance import LARGEST_MATRIX
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.replay import iterate
from surrogpu.ops.selection import select_survivors
from surrogpu.ops.trees import tree_map
from surrogpu.ops.variation import breed
from surrogpu.settings import Count, NonNegative, Probability, Settings


class Scored(NamedTuple):
    """Designs with their true or predicted quality. An infinite violation marks an invalid one."""

    x: Designs
    f: Float[Tensor, "runs points objectives"]
    violation: Float[Tensor, "runs points"]

    def join(self, other: "Scored") -> "Scored":
        """These designs, then the other's."""
        return tree_map(lambda own, more: torch.cat([own, more], 1), self, other)

    def take(self, index: Int64[Tensor, "runs picks"]) -> "Scored":
        """Each run's rows `index`."""
        return tree_map(lambda values: take(values, index), self)


class Population(NamedTuple):
    """Survivors, with their standing in tournaments: lower is better."""

    members: Scored
    standing: Int64[Tensor, "runs points"]


class Scorer(NamedTuple):
    """A cheap stand-in for evaluation."""

    score: Callable[[Designs], Scored]
    capturable: bool


class Evolution(Settings):
    """Variation and survival. Without a `population`, it is max(100, 10 x variables)."""

    population: Count | None = 100
    crossover_probability: Probability = 1.0
    crossover_eta: NonNegative = 20.0
    mutation_probability: Probability | None = None
    mutation_eta: NonNegative = 20.0

    def size(self, task: Task) -> int:
        """Members of the population."""
        return self.population or max(100, 10 * task.variables)

    @abstractmethod
    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """The `size` survivors."""

    def survive(self, parents: Population, offspring: Scored, key: Key) -> Population:
        """The next population."""
        return self.select(parents.members.join(offspring), parents.standing.shape[1], key)

    def offspring(self, parents: Population, count: int, key: Key) -> Designs:
        """Tournament, SBX and polynomial mutation, by default of one variable on average."""
        x = parents.members.x
        rate = 1 / x.shape[2] if self.mutation_probability is None else self.mutation_probability
        settings = (self.crossover_probability, self.crossover_eta, rate, self.mutation_eta)
        a, b, c, d = (per_run(setting, x.device, 3, torch.float32) for setting in settings)
        return breed(key, x, parents.standing, count, (a, b), (c, d))

    def unevaluated(self, task: Task, key: Key) -> Population:
        """Random invalid members, which breed only while there are too few evaluated ones."""
        x = uniform(key, self.size(task), task.variables)
        violation = x.new_full(x.shape[:2], torch.inf)
        members = Scored(x, x.new_zeros(*x.shape[:2], task.objectives), violation)
        return Population(members, torch.zeros_like(violation, dtype=torch.int64))

    def absorb(self, parents: Population, archive: Archive, key: Key) -> Population:
        """The population after the archive's fresh evaluations have competed for it."""
        news = archive.news()
        return self.survive(parents, Scored(news.x, news.objectives, news.violation), key)

    def generation(
        self, parents: Population, scorer: Scorer, count: int, key: Key
    ) -> tuple[Population, Scored]:
        """Vary, score, survive: the next population, and the offspring."""
        offspring = scorer.score(self.offspring(parents, count, key))
        return self.survive(parents, offspring, key), offspring

    def evolve(self, parents: Population, scorer: Scorer, generations: int, key: Key) -> Population:
        """The population after some generations on predictions."""

        def step(state: tuple[Population, Key]) -> tuple[Population, Key]:
            population, key = state
            size = population.standing.shape[1]
            return self.generation(population, scorer, size, key)[0], fork(key, "next")

        on_device = 2 * parents.standing.shape[1] <= LARGEST_MATRIX
        return iterate(step, (parents, key), generations, scorer.capturable and on_device)[0]


class NSGA2(Evolution):
    """Deb, Pratap, Agarwal and Meyarivan (2002), with jMetalPy's standard settings."""

    kind: ClassVar[str] = "nsga2"

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """By constrained front, then crowding distance."""
        best, standing = select_survivors(candidates.f, candidates.violation, size)
        return Population(candidates.take(best), standing)
