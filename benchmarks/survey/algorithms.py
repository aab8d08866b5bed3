"""Every algorithm through `optimize`: 20 generations, or the first design and two rounds."""

from collections.abc import Iterator
from functools import cache, partial

from pymoo.algorithms.moo.moead import ParallelMOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.algorithms.soo.nonconvex.random_search import RandomSearch
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import surrogpu
from benchmarks import apart
from benchmarks.quality.peers import gp_sampler
from benchmarks.rivals import botorch_parego
from benchmarks.ssa_nsga2 import SSANSGA2
from benchmarks.survey.sizes import FACTORS, ODD, Size, Work, against, cost, sizes
from benchmarks.svr_nsga2 import with_pymoo
from benchmarks.timing import Row
from surrogpu.algorithms import Algorithm
from surrogpu.errors import UsageError

GENERATIONS, ROUNDS = 20, 2
# These stand for their families in the quick mode.
MAIN = ["nsga2", "svr_nsga2", "tr_nsga2", "auto"]


def job(name: str, size: Size) -> tuple[Algorithm, int]:
    """The algorithm and its budget. For one with a model, `points` is the search's population."""
    algorithm = surrogpu.algorithms.get(name)
    if size.points != Size().points and "population" in dict(algorithm.walk()):
        algorithm = algorithm.replace(population=size.points)
    if "initial" in dict(algorithm.walk()) and "svr" not in name:
        algorithm = algorithm.replace(initial=30 if name in ("auto", "qlognehvi") else 100)
    if name == "krvea":
        algorithm = algorithm.replace(training_points=100)
    optimizer = surrogpu.Optimizer(size.problem(), algorithm, budget=10_000)
    first, batch = optimizer.default_count(), optimizer.job.batch_size
    return algorithm, first + batch * (ROUNDS if algorithm.uses_models else GENERATIONS - 1)


def _by_pygmo(kind: str, size: Size, **settings: object) -> float:
    return apart.pygmo(
        "evolve", kind, size.variables, size.objectives, size.points, GENERATIONS, settings
    )


def _peers(name: str, size: Size, budget: int) -> dict[str, Work]:
    shape = {} if size.problem_name == "zdt1" else {"n_obj": size.objectives}
    problem = get_problem(size.problem_name, n_var=size.variables, **shape)
    directions = surrogpu.ops.reference_directions(size.objectives, size.points).numpy()

    def by_pymoo(kind: type, *arguments: object, **settings: object) -> Work:
        stop = ("n_evals", budget - 1) if kind is not RVEA else ("n_gen", GENERATIONS)
        return lambda: minimize(problem, kind(*arguments, **settings), stop, seed=0)

    # At 10,000 points the quadratic peers take minutes. On 8 objectives Optuna asks for 120 GB.
    plain, small = not size.constraints, size.points < 10_000
    modelled = size.variables <= 13 and size.objectives <= 3 and size.points < 1000
    offered = {
        "random": [("pymoo", by_pymoo(RandomSearch, 100), True)],
        "nsga2": [
            ("pymoo", by_pymoo(NSGA2, size.points, eliminate_duplicates=False), True),
            ("pygmo", partial(_by_pygmo, "nsga2", size, m=1 / size.variables), plain and small),
        ],
        "nsga3": [("pymoo", by_pymoo(NSGA3, directions, eliminate_duplicates=False), small)],
        "rvea": [("pymoo", by_pymoo(RVEA, directions, eliminate_duplicates=False), small)],
        "moead": [
            ("pymoo", by_pymoo(ParallelMOEAD, directions), plain and small),
            (
                "pygmo",
                partial(_by_pygmo, "moead", size._replace(points=len(directions)), neighbours=19),
                plain and small,
            ),
        ],
        "svr_nsga2": [
            (
                "pymoo + scikit-learn",
                partial(with_pymoo, problem, 0, budget, size.points),
                plain and small,
            )
        ],
        "tr_nsga2": [
            (
                "pysamoo",
                by_pymoo(SSANSGA2, n_initial_doe=100, n_infills=(budget - 100) // ROUNDS),
                modelled,
            )
        ],
        "parego": [("BoTorch", partial(botorch_parego, size.problem(), 100, budget), modelled)],
        "auto": [
            (
                "Optuna",
                partial(gp_sampler, name, size.problem(), budget, 0, 30),
                size.objectives <= 3,
            )
        ],
    }
    return {peer: work for peer, work, runs in offered.get(name, []) if runs}


@cache
def _peer_seconds(name: str, size: Size, budget: int) -> dict[str, float]:
    return {
        peer: work() if peer == "pygmo" else cost(work)[0]
        for peer, work in _peers(name, size, budget).items()
    }


def _sizes(name: str, quick: bool) -> Iterator[Size]:
    if name == "qlognehvi":
        # It is BoTorch's code, run by run.
        return iter([Size(runs=1)])
    algorithm = surrogpu.algorithms.get(name)
    factors = [f for f in FACTORS if f != "points" or "population" in dict(algorithm.walk())]
    most = 1236 if quick or algorithm.uses_models else 10_000
    chosen = sizes(*factors * (name in MAIN or not quick), most_points=most)
    return (size for size in chosen if size != ODD or (name in MAIN and not quick))


def rows(quick: bool) -> Iterator[Row]:
    for name in surrogpu.algorithms.names():
        for size in _sizes(name, quick):
            try:
                algorithm, budget = job(name, size)
            except UsageError:
                continue
            options = {"budget": budget, "runs": size.runs, "device": "cpu", "autosave": False}
            ours = partial(surrogpu.optimize, size.problem(), algorithm, **options)
            # The peers that fit models are most of the time.
            skip = quick and algorithm.uses_models and size._replace(runs=1) != Size(runs=1)
            peers = {} if skip else _peer_seconds(name, size._replace(runs=1), budget)
            yield against(name, size, ours, peers)
