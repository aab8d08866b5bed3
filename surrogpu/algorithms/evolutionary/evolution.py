"""Evolutionary algorithms as two steps, and the one inner loop that alternates them."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import torch
from jaxtyping import Float, Int64, Real
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs, State, Task
from surrogpu.algorithms.regions import AwayFromFailures, Region, away_from_pending
from surrogpu.backend.devices import per_run
from surrogpu.backend.effort import Effort
from surrogpu.backend.replay import iterate
from surrogpu.ops.dominance import LARGEST_MATRIX
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.selection import select_survivors
from surrogpu.ops.variation import Crossover, Setting, breed
from surrogpu.problems.space import Space
from surrogpu.settings import Count, NonNegative, Probability, Settings

# What the columns of a score are: objectives to trade off, a scalar problem each, or (value, niche).
type Columns = Literal["objectives", "scalars", "niched"]
# The share of the search that is over.
type Progress = Float[Tensor, "runs 1"] | float
# Generations in which most of a converged population is replaced.
_SNAPSHOT_GAP = 4
_BEHIND_ANY_VIOLATION = 1e100
_BEHIND_ANY_REGION = 1e120


class Scored(NamedTuple):
    """Designs with their true or predicted quality. An infinite violation marks an invalid one."""

    x: Designs
    f: Float[Tensor, "runs points columns"]
    violation: Float[Tensor, "runs points"]

    @classmethod
    def of(cls, archive: Archive) -> "Scored":
        """The archive's true values."""
        return cls(archive.x, archive.objectives, archive.violation)

    @property
    def valid(self) -> Tensor:
        """Which designs count."""
        return self.violation < torch.inf

    def join(self, other: "Scored") -> "Scored":
        """These designs, then the other's."""
        return Scored(*(torch.cat(pair, 1) for pair in zip(self, other, strict=True)))

    def take(self, index: Int64[Tensor, "runs picks"]) -> "Scored":
        """Each run's rows `index`."""
        return Scored(*(take(values, index) for values in self))


class Population(NamedTuple):
    """Survivors, their keys in tournaments (lower is better), and what else survival remembers."""

    members: Scored
    survival_key: Real[Tensor, "runs points"]
    memory: State = ()


class Scorer(NamedTuple):
    """A cheap stand-in for evaluation. Its scores are comparable with true ones if `like_truth`."""

    score: Callable[[Designs], Scored]
    capturable: bool
    like_truth: bool = True
    # Offspring have its integers and choices mutated.
    space: Space | None = None

    def within(self, task: Task, archive: Archive, region: Region = None) -> "Scorer":
        """Designs are snapped first, and rank last where they may not or need not be evaluated."""
        space = task.space
        limits = (region, AwayFromFailures.of(archive), away_from_pending(archive))
        measures: list[tuple[Callable[[Designs], Tensor], float]] = [
            (limit.outside, _BEHIND_ANY_VIOLATION) for limit in limits if limit is not None
        ]
        measures += [(space.excess, _BEHIND_ANY_REGION)] if space.rules else []

        def score(x: Designs) -> Scored:
            scored = self.score(x := space.snap(x))
            for measure, weight in measures:
                outside = measure(x)
                penalty = (outside + outside.sign()) * weight
                scored = scored._replace(violation=scored.violation.maximum(penalty))
            return scored

        return Scorer(score, self.capturable and not space.rules, self.like_truth, space)


class Evolution(Settings):
    """Variation and survival. Without a `population`, it is max(100, 10 x variables).

    Args:
        population: Its members.
        crossover_probability: The chance that a pair crosses, by SBX.
        crossover_eta: Its distribution index.
        mutation_probability: The chance that a variable mutates. By default 1 / variables.
        mutation_eta: The distribution index of that polynomial mutation.
        crossover_bounds: "truncate" is Deb's bounded SBX, which never quite reaches a bound. With
            "clip", as in PlatEMO, a child beyond a bound lands on it.
    """

    columns: ClassVar[Columns] = "objectives"
    fewest_objectives: ClassVar[int] = 1

    population: Count | None = 100
    crossover_probability: Probability = 1.0
    crossover_eta: NonNegative = 20.0
    mutation_probability: Probability | None = None
    mutation_eta: NonNegative = 20.0
    crossover_bounds: Literal["truncate", "clip"] = "truncate"

    def size(self, task: Task) -> int:
        """Members of the population."""
        return self.population or max(100, 10 * task.variables)

    def effort(self, task: Task, count: int) -> Effort:
        """Of a generation with this many offspring, without scoring them."""
        return Effort(270, count * (30 * task.variables + 100 * task.objectives))

    @abstractmethod
    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """A population of `size` from these candidates."""

    def survive(
        self, parents: Population, offspring: Scored, key: Key, progress: Progress
    ) -> Population:
        """The next population."""
        return self.select(parents.members.join(offspring), parents.survival_key.shape[1], key)

    def criteria(
        self, f: Float[Tensor, "runs points columns"]
    ) -> Float[Tensor, "runs points problems objectives"]:
        """What this evolution compares designs by."""
        return f.unsqueeze(2)

    def operators(self, x: Designs) -> tuple[Crossover, tuple[Setting, Setting]]:
        """As `breed` takes them. By default one variable mutates on average."""
        rate = 1 / x.shape[2] if self.mutation_probability is None else self.mutation_probability
        settings = (self.crossover_probability, self.crossover_eta, rate, self.mutation_eta)
        a, b, c, d = (per_run(setting, x.device, 3, torch.float32) for setting in settings)
        return (a, b, self.crossover_bounds == "clip"), (c, d)

    def offspring(self, parents: Population, count: int, key: Key) -> Designs:
        """Tournament, SBX and polynomial mutation."""
        x = parents.members.x
        return breed(key, x, parents.survival_key, count, *self.operators(x))

    def unevaluated(self, task: Task, key: Key) -> Population:
        """Random invalid members, which breed only while there are too few evaluated ones."""
        x = uniform(key, self.size(task), task.variables)
        members = Scored(
            x, x.new_zeros(*x.shape[:2], task.objectives), x.new_full(x.shape[:2], torch.inf)
        )
        return self.select(members, x.shape[1], fork(key, "first"))

    def absorb(self, task: Task, parents: Population, archive: Archive, key: Key) -> Population:
        """The population after the archive's fresh evaluations have competed for it."""
        return self.survive(parents, Scored.of(archive.news()), key, archive.size / task.budget)

    def generation(
        self, parents: Population, scorer: Scorer, count: int, key: Key, progress: Progress
    ) -> tuple[Population, Scored]:
        """Vary, score, survive: the next population, and the offspring."""
        x = self.offspring(parents, count, key)
        offspring = scorer.score(scorer.space.mutate(x, key) if scorer.space else x)
        return self.survive(parents, offspring, key, progress), offspring

    def evolve(
        self, parents: Population, scorer: Scorer, generations: int, key: Key, snapshots: int = 1
    ) -> list[Population]:
        """Some generations on predictions: the last population, after earlier ones if asked."""
        size = parents.survival_key.shape[1]
        stride = torch.full_like(parents.members.violation[:, :1], 1 / generations)

        def step(state: tuple[Population, Key, Tensor]) -> tuple[Population, Key, Tensor]:
            population, key, progress = state
            population, _ = self.generation(population, scorer, size, key, progress)
            return population, fork(key, "next"), progress + stride

        capturable = scorer.capturable and 2 * size <= LARGEST_MATRIX
        keep = range(generations, 0, -_SNAPSHOT_GAP)[:snapshots]
        states = iterate(step, (parents, key, stride), generations, capturable, keep)
        return [population for population, _, _ in states]


class NSGA2(Evolution):
    """Deb, Pratap, Agarwal and Meyarivan (2002), with jMetalPy's standard settings.

    Args:
        population, crossover_probability, crossover_eta, mutation_probability, mutation_eta,
            crossover_bounds: As for `Evolution`.
    """

    kind: ClassVar[str] = "nsga2"

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """By constrained front, then crowding distance."""
        best, survival_key = select_survivors(candidates.f, candidates.violation, size)
        return Population(candidates.take(best), survival_key)
