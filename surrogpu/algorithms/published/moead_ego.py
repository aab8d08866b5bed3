"""MOEA/D-EGO (Zhang, Liu, Tsang and Virginas, 2010), with PlatEMO's settings."""

import math
from typing import ClassVar, Literal

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.assisted.search import FreshSearch
from surrogpu.algorithms.base import (
    Algorithm,
    Archive,
    Designs,
    Task,
    explore_instead,
    initial_size,
)
from surrogpu.algorithms.evolutionary.decomposition import MOEAD
from surrogpu.algorithms.evolutionary.evolution import NSGA2, Population, Progress, Scored, Scorer
from surrogpu.ops.designs import latin_hypercube, maximin_latin_hypercube
from surrogpu.ops.directions import directions_on, neighbourhoods
from surrogpu.ops.kmeans import kmeans
from surrogpu.ops.ordering import best_per_group, cycle_through, take
from surrogpu.ops.random import Key, coarse_uniform, fork
from surrogpu.ops.scaling import low_and_span, masked
from surrogpu.ops.variation import polynomial_mutation
from surrogpu.settings import Count
from surrogpu.surrogates import Kriging
from surrogpu.surrogates.local import LocalKriging, LocalModels, LocalWarmStart


def _normal_density(u: Tensor) -> Tensor:
    return (u.square() * (-0.5 / math.log(2))).clamp(min=-1000).exp2() / math.sqrt(2 * math.pi)


def tchebycheff_improvement(moments: Tensor, weights: Tensor, best: Tensor) -> Tensor:
    """Expected improvement of max_i w_i f_i, taken as normal by folding pairs of terms (Clark, 1961).

    The last axis of `moments` holds the means, measured from the ideal point, then the variances.
    """
    means, variances = moments.chunk(2, -1)
    (mean, *other_means), (variance, *other_variances) = (
        (means * weights).unbind(-1),
        (variances * weights.square()).unbind(-1),
    )
    for other, other_variance in zip(other_means, other_variances, strict=True):
        spread = (variance + other_variance).clamp(min=1e-300).sqrt()
        lead = mean - other
        share, bump = torch.special.ndtr(lead / spread), spread * _normal_density(lead / spread)
        excess = lead * share + bump
        second = (lead.square() + variance) * share + other_variance * (1 - share) + lead * bump
        mean, variance = other + excess, (second - excess.square()).relu()
    deviation = variance.clamp(min=1e-300).sqrt()
    u = (best - mean) / deviation
    return ((best - mean) * torch.special.ndtr(u) + deviation * _normal_density(u)).relu()


class ImprovementSearch(MOEAD):
    """MOEA/D-DE on each subproblem's expected improvement. The memory holds each one's best cost."""

    population: Count | None = 210
    neighbourhood: Count = 21
    # It has no SBX, so these are no settings of it.
    crossover_probability: ClassVar[float] = 0.0  # type: ignore[misc]
    crossover_eta: ClassVar[float] = 0.0  # type: ignore[misc]
    crossover_bounds: ClassVar[Literal["clip"]] = "clip"  # type: ignore[misc]

    def neighbours(self, parents: Population) -> Tensor:
        """The scores have two columns per objective."""
        _, size, columns = parents.members.f.shape
        return neighbourhoods(parents.survival_key.device, columns // 2, size, self.neighbourhood)

    def offspring(self, parents: Population, count: int, key: Key) -> Designs:
        """Each member plus half the difference of two mates, then polynomial mutation."""
        x = parents.members.x
        home = torch.arange(count, device=key.device).expand(len(key), -1)
        first, second = self.mates(parents, home, fork(key, "mates")).chunk(2, 1)
        draws = coarse_uniform(key, x[0].numel()).view(x.shape)
        return polynomial_mutation(
            (x + 0.5 * (first - second)).clamp(0, 1), draws, *self.operators(x)[1]
        )

    def survive(
        self, parents: Population, offspring: Scored, key: Key, progress: Progress
    ) -> Population:
        """Each offspring competes around its own subproblem."""
        weights, targets = subproblem_weights(offspring.f), self.neighbours(parents)
        offered = tchebycheff_improvement(
            offspring.f.unsqueeze(2), weights[targets], parents.memory[:, targets]
        )
        held = tchebycheff_improvement(parents.members.f, weights, parents.memory)
        return self.replace_neighbours(
            parents, offspring, -held, targets.expand_as(offered), -offered
        )


def subproblem_weights(moments: Tensor) -> Float[Tensor, "points objectives"]:
    """The lattice, with no weight quite zero."""
    return directions_on(moments.device, moments.shape[2] // 2, moments.shape[1]).clamp(min=1e-6)


class MOEADEGO(Algorithm):
    """Local Kriging models, MOEA/D on expected improvement, and the best of each K-means cluster.

    PlatEMO finds the ideal point with 100 generations of MOEA/D on the predicted means. We use 25 of
    NSGA-II, which keeps each objective's best, at a sixteenth of the predictions.
    """

    kind: ClassVar[str] = "moead_ego"
    handles_constraints: ClassVar[bool] = False
    fewest_objectives: ClassVar[int] = 2

    models: LocalKriging = LocalKriging(
        model=Kriging.platemo("constant", largest_theta=20).replace(fit_steps=4)
    )
    moead: ImprovementSearch = ImprovementSearch()
    ideal_search: FreshSearch = FreshSearch(
        evolution=NSGA2(population=50, crossover_eta=2), generations=25, elites=10
    )
    generations: Count = 50
    initial: Count | None = None

    def default_batch(self, task: Task) -> int:
        """The paper's K_E."""
        return 5

    def initial_design(self, task: Task, key: Key) -> Designs:
        """A maximin Latin hypercube."""
        return maximin_latin_hypercube(
            key, initial_size(task, self.initial, 11 * task.variables - 1), task.variables
        )

    def start(self, task: Task, key: Key) -> LocalWarmStart:
        """The state is the models' warm start."""
        return LocalWarmStart.blank(key, task.variables)

    def _ideal(self, task: Task, archive: Archive, models: LocalModels, key: Key) -> Tensor:
        """The least measured or predicted value of each objective."""
        means = Scorer(lambda x: Scored(x, models.moments(x)[0], x.new_zeros(x.shape[:2])), False)
        found, _ = self.ideal_search.run(task, (), archive, means, 1, key)
        return torch.minimum(
            low_and_span(archive.f, archive.valid)[0], found.f.amin(1, keepdim=True)
        )

    def propose(
        self, task: Task, state: LocalWarmStart, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, LocalWarmStart]:
        """Each search starts from a new Latin hypercube."""
        models, size = (
            self.models.fit(archive.x, archive.f, archive.valid, state, key),
            self.moead.size(task),
        )
        ideal = self._ideal(task, archive, models, fork(key, "ideal"))

        def score(x: Designs) -> Scored:
            mean, variance = models.moments(x)
            return Scored(x, torch.cat([mean - ideal, variance], 2), x.new_zeros(x.shape[:2]))

        scorer = Scorer(score, False).within(task, archive)
        first = scorer.score(latin_hypercube(fork(key, "start"), size, task.variables))
        weights = subproblem_weights(first.f)
        costs = ((archive.objectives - ideal).unsqueeze(2) * weights).amax(3)
        best = masked(costs, archive.valid, torch.inf).amin(1).nan_to_num(posinf=0.0)
        population = Population(first, first.violation, best)
        found = self.moead.evolve(population, scorer, self.generations, fork(key, "search"))[
            0
        ].members

        gain = tchebycheff_improvement(found.f, weights, best)
        rows = cycle_through(
            (gain > 0) & (found.violation == 0) & ~task.repeats(found.x, archive.x),
            max(size, count),
        )
        cluster, _ = kmeans(fork(key, "clusters"), take(found.x, rows), count)
        x = take(found.x, rows.gather(1, best_per_group(cluster, count, -gain.gather(1, rows))))
        return explore_instead(x, task.repeats(x, archive.x), archive, key), models.memory
