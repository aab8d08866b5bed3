"""K-RVEA (Chugh, Jin, Miettinen, Hakanen and Sindhya, 2018), with PlatEMO's settings."""

from typing import Annotated, ClassVar, NamedTuple

import torch
from jaxtyping import Int64
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from surrogpu.algorithms.base import (
    Algorithm,
    Archive,
    Designs,
    Task,
    blank_memory,
    explore_instead,
    initial_size,
)
from surrogpu.algorithms.evolutionary.decomposition import RVEA
from surrogpu.algorithms.evolutionary.evolution import Scored, Scorer
from surrogpu.backend.devices import per_run
from surrogpu.ops.designs import latin_hypercube
from surrogpu.ops.directions import directions_on, nearest_direction
from surrogpu.ops.kmeans import kmeans
from surrogpu.ops.ordering import best_per_group, cycle_through, dense_rank, take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.scaling import low_and_span
from surrogpu.settings import Count, Probability
from surrogpu.surrogates import GaussianProcess, Kriging
from surrogpu.surrogates.base import WarmStart


class KRVEAState(NamedTuple):
    """The archive's rows that the models are trained on, the last proposals' rows, and the warm start."""

    training: Int64[Tensor, "runs rows"]
    newest: Int64[Tensor, "runs picks"]
    memory: WarmStart


class KRVEA(Algorithm):
    """RVEA on Kriging models of a training set of fixed size: 11 x variables - 1 by default.

    It always evaluates a full batch, where the original takes fewer if fewer vectors are active. So
    the last offspring stand by as runners-up. The training set is thinned by clustering objectives;
    the original clusters vectors instead once enough are occupied.

    With the paper's `penalty_rate` of 2, a search on two objectives spends most of its generations on
    the angles, which are a degree apart, and never converges.
    """

    kind: ClassVar[str] = "krvea"
    handles_constraints: ClassVar[bool] = False
    fewest_objectives: ClassVar[int] = 2

    model: GaussianProcess = Kriging.platemo("constant", largest_theta=100)
    rvea: RVEA = RVEA(penalty_rate=20, crossover_bounds="clip")
    generations: Count = 20
    diversity_threshold: Probability = 0.05
    training_points: Annotated[Count, Field(ge=2)] | None = None

    def default_batch(self, task: Task) -> int:
        """The paper's mu."""
        return 5

    def _capacity(self, task: Task) -> int:
        return self.training_points or 11 * task.variables - 1

    def initial_design(self, task: Task, key: Key) -> Designs:
        """A Latin hypercube that fills the training set."""
        return latin_hypercube(
            key, initial_size(task, self.training_points, self._capacity(task)), task.variables
        )

    def start(self, task: Task, key: Key) -> KRVEAState:
        """No rows yet."""
        return KRVEAState(key.new_zeros(len(key), 0), key.new_zeros(len(key), 0), blank_memory(key))

    def _training_rows(self, task: Task, state: KRVEAState, archive: Archive, key: Key) -> Tensor:
        """The newest rows, and one random older row from each of as many clusters as there is room for."""
        if not state.training.shape[1]:
            return torch.arange(archive.size, device=key.device).expand(len(key), -1)
        old = state.training
        room = max(self._capacity(task) - state.newest.shape[1], self._capacity(task) // 2)
        if old.shape[1] > room:
            usable = old.gather(1, cycle_through(archive.valid.gather(1, old), old.shape[1]))
            cluster, _ = kmeans(fork(key, "thin"), take(archive.objectives, usable), room)
            old = usable.gather(
                1, best_per_group(cluster, room, uniform(fork(key, "keep"), old.shape[1]))
            )
        return torch.cat([old, state.newest], 1)

    def propose(
        self, task: Task, state: KRVEAState, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, KRVEAState]:
        """Fit, search from the training set, and pick for convergence or for uncertainty."""
        rows = self._training_rows(task, state, archive, key)
        training = Scored.of(archive).take(rows)
        model = self.model.fit(training.x, training.f, training.valid, state.memory)
        scorer = Scorer(
            lambda x: Scored(x, model.predict(x), x.new_zeros(x.shape[:2])),
            self.model.is_capturable(),
        )
        scorer = scorer.within(task, archive)
        size = self.rvea.size(task)
        (population,) = self.rvea.evolve(
            self.rvea.select(training, size, key), scorer, self.generations, fork(key, "search")
        )
        spare = scorer.score(self.rvea.offspring(population, max(size, count), fork(key, "spare")))
        candidates = population.members.join(spare)

        vectors = self.rvea.vectors(population)
        vector, distance = self.rvea.angle_penalised(candidates.f, candidates.valid, vectors, 1.0)
        lost = _occupied(training, size) - _occupied(population.members, size)
        explores = lost > per_run(self.diversity_threshold, key.device, 2) * size
        score = torch.where(explores, -model.variance(candidates.x).mean(2), distance)
        # Runners-up take no part in the clustering: each stands at the member with its place.
        cluster, _ = kmeans(
            fork(key, "vectors"),
            take(vectors, vector[:, torch.arange(vector.shape[1], device=key.device) % size]),
            count,
        )
        repeats = task.repeats(candidates.x, archive.x)
        tier = 2 * (repeats | (candidates.violation > 0)) + (
            torch.arange(vector.shape[1], device=key.device) >= size
        )
        picks = best_per_group(cluster, count, tier * vector.shape[1] + dense_rank(score))
        x = explore_instead(take(candidates.x, picks), repeats.gather(1, picks), archive, key)
        newest = torch.arange(archive.size, archive.size + count, device=key.device).expand(
            len(key), -1
        )
        return x, KRVEAState(rows, newest, model.memory)


def _occupied(points: Scored, size: int) -> Int64[Tensor, "runs 1"]:
    """How many of the unadapted vectors have a point."""
    lattice = normalize(directions_on(points.f.device, points.f.shape[2], size), dim=1)
    vector, _ = nearest_direction(points.f - low_and_span(points.f, points.valid)[0], lattice)
    return (
        vector.new_zeros(len(vector), size)
        .scatter_add_(1, vector, points.valid.long())
        .sign()
        .sum(1, keepdim=True)
    )
