"""Evolutionary algorithms that spread their population along reference directions.

Each uses the finest lattice with no more directions than members: 91 for 100 members and three
objectives.
"""

from typing import ClassVar

import torch
from jaxtyping import Float, Int64
from torch import Tensor
from torch.nn.functional import normalize

from surrogpu.algorithms.base import Designs, Task
from surrogpu.algorithms.evolutionary.evolution import Evolution, Population, Progress, Scored
from surrogpu.backend.devices import per_run
from surrogpu.ops.directions import (
    directions_on,
    nearest_direction,
    neighbourhoods,
)
from surrogpu.ops.dominance import front_rank_of_dense
from surrogpu.ops.linear import solve_small
from surrogpu.ops.ordering import (
    best_per_group,
    cycle_through,
    dense_rank,
    place_in_group,
    stable_order,
    take,
)
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.scaling import low_and_span, masked
from surrogpu.ops.selection import feasibility_first
from surrogpu.ops.variation import mate
from surrogpu.settings import Count, NonNegative, Probability


class Decomposition(Evolution):
    """A population of one member per direction."""

    fewest_objectives: ClassVar[int] = 2

    def size(self, task: Task) -> int:
        """As many as the directions."""
        return len(directions_on(torch.device("cpu"), task.objectives, super().size(task)))


def _in_turn(candidates: Scored, size: int) -> Scored:
    """The valid candidates, or all if there are none, repeated or cut to this size."""
    return candidates.take(
        cycle_through(candidates.valid | ~candidates.valid.any(1, keepdim=True), size)
    )


def _lattice(f: Tensor, size: int) -> Float[Tensor, "directions objectives"]:
    return directions_on(f.device, f.shape[2], size)[:size]


class NSGA3(Decomposition):
    """Deb and Jain (2014), with their feasibility tournament.

    The ideal and extreme points are those of the current candidates, not of all generations.

    Args:
        population, crossover_probability, crossover_eta, mutation_probability, mutation_eta,
            crossover_bounds: As for `Evolution`.
    """

    kind: ClassVar[str] = "nsga3"

    crossover_eta: NonNegative = 30.0

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """Their one-at-a-time niching takes members in order of how full their niche is by then."""
        _, f, violation = candidates
        points, lattice = f.shape[1], _lattice(f, size)
        rank = front_rank_of_dense(dense_rank(f.mT), violation, size)
        last = rank.gather(1, stable_order(rank, points)[:, size - 1 : size])
        scaled = _by_intercepts(
            f, (rank <= last) & candidates.valid, (rank == 0) & candidates.valid
        )
        niche, cosine = nearest_direction(scaled, normalize(lattice, dim=1))
        distance = scaled.square().sum(2) * (1 - cosine.square())

        # Earlier fronts fill a niche first, then an empty niche's nearest member, then any.
        stage = (rank - last).sign()
        nearest = place_in_group(niche, len(lattice), stage + distance / (1 + distance)) == 0
        # A member's lot follows from its values, so that padding among the candidates moves nothing.
        lot = (
            masked(scaled, candidates.valid).sum(2) * 1e4 + uniform(fork(key, "niches"), 1)
        ).frac()
        place = place_in_group(niche, len(lattice), stage + 0.5 * ~nearest + 0.4 * lot)
        order = feasibility_first(stage * 1e6 + place + lot, violation)
        best = stable_order(dense_rank(order), points)[:, :size]
        survivors = candidates.take(best)
        return Population(survivors, survivors.violation)


def _by_intercepts(f: Tensor, considered: Tensor, best: Tensor) -> Tensor:
    """Objectives from the ideal point, in units of where the extreme points' plane meets each axis."""
    low, widest = low_and_span(f, considered)
    f = (f - low) / widest
    weights = torch.eye(f.shape[2], dtype=f.dtype, device=f.device).clamp(min=1e-6)
    # Values this close to zero count as zero, so that convergence still decides among them.
    off_axis = ((f * (f > 1e-3)).unsqueeze(2) / weights).amax(3)
    extremes = take(f, masked(off_axis, best, torch.inf).argmin(1))
    slopes = solve_small(extremes, torch.ones_like(extremes[..., :1])).mT
    sound = ((slopes > 0) & (slopes < 1e6)).all(2, keepdim=True)
    front = masked(f, best).amax(1, keepdim=True)
    return f * torch.where(sound, slopes.clamp(min=1), torch.where(front > 1e-6, 1 / front, 1.0))


class RVEA(Decomposition):
    """Cheng, Jin, Olhofer and Sendhoff (2016).

    Its population shrinks when vectors are empty. Here the survivors are repeated to fill it, which
    leaves mating as it was.

    Args:
        population, crossover_probability, crossover_eta, mutation_probability, mutation_eta,
            crossover_bounds: As for `Evolution`.
        penalty_rate: How fast the angle's penalty grows: the paper's alpha.
        adaptation_period: The share of the search between adaptations of the vectors.
    """

    kind: ClassVar[str] = "rvea"

    penalty_rate: NonNegative = 2.0
    adaptation_period: Probability = 0.1

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """All candidates that fit are the first population; the vectors start unscaled."""
        members = _in_turn(candidates, size)
        memory = torch.ones_like(members.f[:, :1]), torch.zeros_like(members.violation[:, :1])
        return Population(members, torch.zeros_like(members.violation), memory)

    def angle_penalised(
        self,
        f: Tensor,
        valid: Tensor,
        vectors: Float[Tensor, "runs directions objectives"],
        progress: Progress,
    ) -> tuple[Int64[Tensor, "runs points"], Float[Tensor, "runs points"]]:
        """Each point's vector, and its angle-penalised distance."""
        shifted = f - low_and_span(f, valid)[0]
        vector, cosine = nearest_direction(shifted, vectors)
        _, between = nearest_direction(vectors, vectors, second=True)
        spacing = between.clamp(max=1 - 1e-15).acos().gather(1, vector)
        weight = f.shape[2] * progress ** per_run(self.penalty_rate, f.device, 2)
        return vector, (1 + weight * cosine.acos() / spacing) * shifted.norm(dim=2)

    def vectors(self, population: Population) -> Float[Tensor, "runs directions objectives"]:
        """The lattice, stretched by the objectives' ranges at the last adaptation."""
        lattice = _lattice(population.members.f, population.survival_key.shape[1])
        return normalize(lattice * population.memory[0], dim=2, eps=1e-300)

    def survive(
        self, parents: Population, offspring: Scored, key: Key, progress: Progress
    ) -> Population:
        """The least angle-penalised distance along each vector, or the least violation."""
        candidates, size = parents.members.join(offspring), parents.survival_key.shape[1]
        vector, distance = self.angle_penalised(
            candidates.f, candidates.valid, self.vectors(parents), progress
        )
        # Invalid members go to one spare vector, and survive only if there are no others.
        vector = vector.masked_fill(~candidates.valid, size)
        winners = best_per_group(
            vector, size + 1, feasibility_first(distance, candidates.violation)
        )[:, :size]
        occupied = winners < vector.shape[1]
        rows = winners.gather(1, cycle_through(occupied, size))
        members = candidates.take(
            torch.where(occupied.any(1, keepdim=True), rows, torch.arange(size, device=rows.device))
        )

        scale, adapted = parents.memory
        stage = (
            (progress / per_run(self.adaptation_period, rows.device, 2) + 1e-9)
            .floor()
            .expand_as(adapted)
        )
        scale = torch.where(
            (stage > adapted).unsqueeze(2), low_and_span(members.f, members.valid)[1], scale
        )
        return Population(members, parents.survival_key, (scale, stage.clone()))


class MOEAD(Decomposition):
    """Zhang and Li (2007) with the Tchebycheff cost, on objectives scaled by the candidates' range.

    A whole brood is bred before any replacement, so that it can be evaluated as a batch. Results may
    come in any order, so an offspring competes around the subproblem that suits it best (global
    replacement: Wang et al., 2016).

    Args:
        population, crossover_probability, crossover_eta, mutation_probability, mutation_eta,
            crossover_bounds: As for `Evolution`.
        neighbourhood: The subproblems that are near each one.
        local_mating: The chance that parents come from those.
        replacements: The most members that one offspring replaces.
    """

    kind: ClassVar[str] = "moead"

    neighbourhood: Count = 20
    local_mating: Probability = 0.9
    replacements: Count = 2

    def select(self, candidates: Scored, size: int, key: Key) -> Population:
        """Subproblems start with the candidates in turn."""
        members = _in_turn(candidates, size)
        return Population(members, torch.zeros_like(members.violation))

    def neighbours(self, parents: Population) -> Int64[Tensor, "points neighbours"]:
        """Each subproblem's nearest, itself first."""
        f = parents.members.f
        return neighbourhoods(f.device, f.shape[2], f.shape[1], self.neighbourhood)

    def mates(self, parents: Population, home: Int64[Tensor, "runs count"], key: Key) -> Designs:
        """Two parents for each of these subproblems: all the first, then all the second."""
        neighbours, count = self.neighbours(parents), home.shape[1]
        gate, *draws = uniform(key, 3, count).unbind(1)
        local = gate < per_run(self.local_mating, home.device, 2)
        picks = [
            torch.where(
                local,
                neighbours[home, (draw * neighbours.shape[1]).long()],
                (draw * len(neighbours)).long(),
            )
            for draw in draws
        ]
        return take(parents.members.x, torch.cat(picks, 1))

    def offspring(self, parents: Population, count: int, key: Key) -> Designs:
        """One child for each of `count` evenly spaced subproblems."""
        size = parents.survival_key.shape[1]
        turns = torch.arange(count, device=key.device) + uniform(fork(key, "homes"), 1)
        pairs = self.mates(parents, (turns * (size / count)).long() % size, fork(key, "mates"))
        return mate(key, pairs, *self.operators(pairs))[:, :count]

    def survive(
        self, parents: Population, offspring: Scored, key: Key, progress: Progress
    ) -> Population:
        """See the class."""
        candidates, size = parents.members.join(offspring), parents.survival_key.shape[1]
        low, span = low_and_span(candidates.f, candidates.valid)
        scaled, lattice = (candidates.f - low) / span, _lattice(candidates.f, size)
        home, _ = nearest_direction(scaled[:, size:], normalize(lattice, dim=1))
        weights = 1 / lattice[torch.arange(size, device=home.device) % len(lattice)].clamp(min=1e-3)
        targets = self.neighbours(parents)[home]
        held = (scaled[:, :size] * weights).amax(2)
        return self.replace_neighbours(
            parents, offspring, held, targets, (scaled[:, size:, None] * weights[targets]).amax(3)
        )

    def replace_neighbours(
        self,
        parents: Population,
        offspring: Scored,
        held: Float[Tensor, "runs points"],
        targets: Int64[Tensor, "runs count neighbours"],
        offered: Float[Tensor, "runs count neighbours"],
    ) -> Population:
        """Each offspring claims the nearest subproblems that it improves, and the best claim wins."""
        size, per_child = held.shape[1], targets.shape[2]
        held = feasibility_first(held, parents.members.violation)
        offered = feasibility_first(offered, offspring.violation.unsqueeze(2))
        improves = offered < held.gather(1, targets.flatten(1)).view_as(offered)
        claims = improves & (improves.cumsum(2) <= self.replacements)
        claimed = (targets * claims + size * ~claims).flatten(1)
        child = best_per_group(claimed, size + 1, offered.flatten(1))[:, :size] // per_child
        rows = torch.where(
            child < targets.shape[1], size + child, torch.arange(size, device=child.device)
        )
        return parents._replace(members=parents.members.join(offspring).take(rows))
