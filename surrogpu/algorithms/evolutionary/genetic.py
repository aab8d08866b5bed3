"""The genetic algorithms of the taxonomy, which work on scalarised problems.

Settings and survival rules are from Roy et al.'s code.
"""

from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.base import Designs
from surrogpu.algorithms.evolutionary.evolution import (
    Columns,
    Evolution,
    Population,
    Progress,
    Scored,
)
from surrogpu.ops.ordering import argsort, dense_rank, place_in_group, stable_order, take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.selection import feasibility_first
from surrogpu.ops.variation import mate
from surrogpu.settings import NonNegative, Probability

type Criteria = Float[Tensor, "runs points problems 1"]


class Genetic(Evolution):
    """The settings that the three share."""

    columns: ClassVar[Columns] = "scalars"

    crossover_probability: Probability = 0.95
    crossover_eta: NonNegative = 15.0


class RealCodedGA(Genetic):
    """Minimises one column. Each child meets one parent, and the better of the two survives.

    Args:
        population, crossover_probability, crossover_eta, mutation_probability, mutation_eta,
            crossover_bounds: As for `Evolution`.
    """

    kind: ClassVar[str] = "rga"

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """The best by Deb's feasibility rule."""
        fitness = feasibility_first(candidates.f[..., 0], candidates.violation)
        best = stable_order(dense_rank(fitness), fitness.shape[1])[:, :size]
        return Population(candidates.take(best), fitness.gather(1, best))

    def survive(
        self, parents: Population, offspring: Scored, key: Key, progress: Progress
    ) -> Population:
        """Children come in random order, so pairing by place is pairing at random."""
        size = parents.survival_key.shape[1]
        if offspring.x.shape[1] != size:
            return super().survive(parents, offspring, key, progress)
        fitness = feasibility_first(offspring.f[..., 0], offspring.violation)
        rows = torch.add(
            torch.arange(size, device=key.device), fitness < parents.survival_key, alpha=size
        )
        return Population(
            parents.members.join(offspring).take(rows), fitness.minimum(parents.survival_key)
        )

    def criteria(self, f: Float[Tensor, "runs points columns"]) -> Criteria:
        """Each column is a problem of its own."""
        return f.unsqueeze(3)


class MultiModalGA(Genetic):
    """Minimises all columns at once: every column's best survives, then every second best, and so on.

    Args:
        population, crossover_probability, crossover_eta, mutation_probability, mutation_eta,
            crossover_bounds: As for `Evolution`.
    """

    kind: ClassVar[str] = "mm_rga"

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """Tournaments go by violation, then by the least column."""
        runs, points, columns = candidates.f.shape
        table = feasibility_first(candidates.f.mT, candidates.violation.unsqueeze(1))
        # Reading `size` ranks of any one column fills the population, so no later rank matters.
        reading = argsort(table)[..., :size].mT.flatten(1)
        turn = torch.arange(size * columns, device=key.device).expand(runs, -1)
        first_read = turn.new_full((runs, points), size * columns).scatter_reduce_(
            1, reading, turn, "amin"
        )
        survivors = candidates.take(stable_order(first_read, size * columns + 1)[:, :size])
        return Population(survivors, feasibility_first(survivors.f.amin(2), survivors.violation))

    def criteria(self, f: Float[Tensor, "runs points columns"]) -> Criteria:
        """The least column."""
        return f.amin(2, keepdim=True).unsqueeze(3)


def niche_order(candidates: Scored) -> Tensor:
    """Keys that put every niche's best first, then every second best. Columns are (value, niche)."""
    fitness = dense_rank(feasibility_first(candidates.f[..., 0], candidates.violation))
    points = fitness.shape[1]
    place = place_in_group(dense_rank(candidates.f[..., 1]), points, fitness)
    return (place + points * (candidates.violation > 0)) * points + fitness


class NichedGA(Genetic):
    """Minimises one value within each of many niches. Survival cycles over the niches.

    Args:
        population, crossover_probability, crossover_eta, mutation_probability, mutation_eta,
            crossover_bounds: As for `Evolution`.
    """

    kind: ClassVar[str] = "niched_rga"
    columns: ClassVar[Columns] = "niched"

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """Survivors are kept sorted by niche, best first, and their survival key is their niche."""
        points = candidates.f.shape[1]
        best = stable_order(niche_order(candidates), 2 * points**2)[:, :size]
        niche = dense_rank(candidates.f[..., 1].gather(1, best))
        by_niche = stable_order(niche, points)
        return Population(candidates.take(best.gather(1, by_niche)), niche.gather(1, by_niche))

    def offspring(self, parents: Population, count: int, key: Key) -> Designs:
        """Each parent wins a tournament inside a niche of its own."""
        niche = parents.survival_key
        entry, rival = uniform(fork(key, "mates"), 2, 2 * ((count + 1) // 2)).unbind(1)
        first = (entry * niche.shape[1]).long()
        start, stop = (
            torch.searchsorted(niche, niche.gather(1, first), right=right)
            for right in (False, True)
        )
        pairs = take(parents.members.x, first.minimum(start + (rival * (stop - start)).long()))
        return mate(key, pairs, *self.operators(pairs))[:, :count]

    def criteria(self, f: Float[Tensor, "runs points columns"]) -> Criteria:
        """The value alone."""
        return f[..., :1, None]
