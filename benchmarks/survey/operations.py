"""The public operations."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import moocore
import numpy as np
import torch
from botorch.utils.sampling import draw_sobol_samples
from evox.operators.crossover import simulated_binary
from evox.operators.mutation import polynomial_mutation
from evox.operators.selection import tournament_selection
from pymoo.core.population import Population
from pymoo.decomposition.asf import ASF
from pymoo.operators.sampling.lhs import sampling_lhs_unit
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions
from sklearn.cluster import KMeans

from benchmarks import apart
from benchmarks.survey.sizes import NO_OVERHEAD, Size, Work, against, sizes
from benchmarks.timing import Row
from surrogpu import ops

type Comparison = tuple[Work, dict[str, Work | float]]


def front_rank(size: Size) -> Comparison:
    _, f, g = size.sample()
    violation = ops.total_violation(g)
    # On one set over and over, a CPU would learn the sort's branches.
    each = cycle(zip(f.numpy(), violation.numpy(), strict=True))

    def by_moocore() -> np.ndarray:
        one, excess = next(each)
        if not size.constraints:
            return moocore.pareto_rank(one)
        rank = np.unique(excess, return_inverse=True)[1] + len(one)
        rank[excess == 0] = moocore.pareto_rank(one[excess == 0])
        return rank

    ours = partial(ops.front_rank, f, violation=violation if size.constraints else None)
    return ours, {"moocore": by_moocore}


def crowding_distance(size: Size) -> Comparison:
    f = size.sample()[1]
    one, rank = f[0].numpy(), ops.front_rank(f)

    fronts = [
        front for index in rank[0].unique() if len(front := one[(rank[0] == index).numpy()]) > 2
    ]
    peers = {
        "pygmo": apart.pygmo("call", "crowding_distance", [front.tolist() for front in fronts]),
        "pymoo": lambda: [calc_crowding_distance(front) for front in fronts],
    }
    return partial(ops.crowding_distance, f, rank), peers


def select_survivors(size: Size) -> Comparison:
    (_, f, g), count = size.sample(), size.points // 2
    population = Population.new(F=f[0].numpy(), G=g[0].numpy())
    problem, random = get_problem("bnh" if size.constraints else "zdt1"), np.random.default_rng(0)
    peers = {
        "pymoo": lambda: RankAndCrowding().do(
            problem, population, n_survive=count, random_state=random
        )
    }
    if not size.constraints and size.points < 10_000:
        peers["pygmo"] = apart.pygmo("call", "select_best_N_mo", [f[0].tolist()], count)
    return partial(ops.select_survivors, f, ops.total_violation(g), count), peers


def breed(size: Size) -> Comparison:
    """Also the row of `tournament`, `simulated_binary_crossover` and `polynomial_mutation`."""
    (x, f, _), key = size.sample(), ops.run_keys(0, size.runs)
    survival_key, low, high = f[..., 0].contiguous(), x[0, 0] * 0, x[0, 0] * 0 + 1

    def by_evox() -> torch.Tensor:
        parents = x[0, tournament_selection(size.points, survival_key[0])]
        return polynomial_mutation(simulated_binary(parents), low, high)

    operators = (1.0, 20.0), (1 / size.variables, 20.0)
    return partial(ops.breed, key, x, survival_key, size.points, *operators), {"EvoX": by_evox}


def kmeans(size: Size) -> Comparison:
    x, clusters = size.sample()[0], min(size.points // 5, 100)
    peer = KMeans(clusters, n_init=1, random_state=0)
    ours = partial(ops.kmeans, ops.run_keys(0, size.runs), x, clusters)
    return ours, {"scikit-learn": partial(peer.fit, x[0].numpy())}


def latin_hypercube(size: Size) -> Comparison:
    shape, random = (size.points, size.variables), np.random.default_rng(0)
    peer = partial(sampling_lhs_unit, *shape, random_state=random)
    return partial(ops.latin_hypercube, ops.run_keys(0, size.runs), *shape), {"pymoo": peer}


def sobol(size: Size) -> Comparison:
    bounds = torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, size.variables)
    ours = partial(ops.sobol, ops.run_keys(0, size.runs), size.points, size.variables)
    return ours, {"BoTorch": partial(draw_sobol_samples, bounds, size.points, 1, seed=0)}


def uniform(size: Size) -> Comparison:
    return partial(ops.uniform, ops.run_keys(0, size.runs), size.points, size.variables), {}


def normal(size: Size) -> Comparison:
    return partial(ops.normal, ops.run_keys(0, size.runs), size.points, size.variables), {}


def total_violation(size: Size) -> Comparison:
    return partial(ops.total_violation, size.sample()[0] - 0.5), {}


def asf(size: Size) -> Comparison:
    f, directions = size.sample()[1], ops.reference_directions(size.objectives)
    peer = partial(ASF().do, f[0].numpy(), directions.numpy(), _type="many_to_many")
    return partial(ops.asf, f, directions), {"pymoo": peer}


def reference_directions(size: Size) -> Comparison:
    """Also the row of `simplex_lattice`."""
    count = len(ops.reference_directions(size.objectives, size.points))
    peer = partial(get_reference_directions, "das-dennis", size.objectives, n_points=count)
    return lambda: [
        ops.reference_directions(size.objectives, size.points) for _ in range(size.runs)
    ], {"pymoo": peer}


def hypervolume_gain(size: Size) -> Comparison:
    f, candidates = size.sample()[1], size._replace(points=20).sample(1)[1] * 0.8
    corner, valid = f.amax(1, keepdim=True), torch.ones(f.shape[:2], dtype=torch.bool)

    def by_moocore() -> list[float]:
        front, reference = moocore.filter_dominated(f[0].numpy()), corner[0, 0].numpy()
        volume = moocore.Hypervolume(reference)
        before = volume(front)
        return [volume(np.vstack([front, point])) - before for point in candidates[0].numpy()]

    return partial(ops.hypervolume_gain, candidates, f, valid, corner), {"moocore": by_moocore}


_OF_OBJECTIVES, _OF_DESIGNS = ("runs", "objectives", "points"), ("runs", "variables", "points")
OPERATIONS = {
    front_rank: (*_OF_OBJECTIVES, "constraints"),
    crowding_distance: _OF_OBJECTIVES,
    select_survivors: (*_OF_OBJECTIVES, "constraints"),
    asf: _OF_OBJECTIVES,
    reference_directions: ("objectives", "points"),
    hypervolume_gain: _OF_OBJECTIVES,
    **dict.fromkeys([breed, kmeans, latin_hypercube, sobol], _OF_DESIGNS),
    **dict.fromkeys([uniform, normal, total_violation], ("runs",)),
}


def rows(quick: bool) -> Iterator[Row]:
    for operation, factors in OPERATIONS.items():
        for size in sizes(*factors, most_points=1236 if quick else 10_000):
            calls_peer = operation is front_rank or (
                operation is hypervolume_gain and size.objectives > 2
            )
            yield against(
                operation.__name__, size, *operation(size), NO_OVERHEAD if calls_peer else 2
            )
