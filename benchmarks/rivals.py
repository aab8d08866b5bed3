"""Each further algorithm at 11 runs, per run, against its fastest Python peer; and gs_asm's overhead."""

from collections.abc import Callable, Iterator
from functools import partial
from unittest.mock import patch

import torch
from pymoo.algorithms.moo.moead import ParallelMOEAD
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import surrogpu
from benchmarks.kriging import botorch_fit
from benchmarks.timing import Row, seconds, timed
from surrogpu.algorithms import Assisted, Switching

RUNS, GENERATIONS, PAREGO_BUDGET = 11, 100, 60


def ours(name: str, problem: surrogpu.Problem, budget: int, **settings: int) -> float:
    algorithm = surrogpu.algorithms.get(name, **settings)
    return (
        timed(
            lambda: surrogpu.optimize(problem, algorithm, budget=budget, runs=RUNS, device="cpu")
        )[0]
        / RUNS
    )


def botorch_parego(problem: surrogpu.Problem, initial: int, budget: int) -> None:
    """The cheapest form: one model of the scalarised cost, and analytic expected improvement."""
    from botorch.acquisition import LogExpectedImprovement
    from botorch.optim import optimize_acqf
    from botorch.utils.multi_objective import get_chebyshev_scalarization
    from botorch.utils.sampling import sample_simplex

    x = torch.rand(initial, problem.variables, dtype=torch.float64)
    bounds = torch.stack([torch.zeros_like(x[0]), torch.ones_like(x[0])])
    while len(x) < budget:
        y = -problem.evaluate(x)[0]
        weights = sample_simplex(y.shape[1], dtype=x.dtype)[0]
        value = get_chebyshev_scalarization(weights, y)(y).unsqueeze(1)
        acquisition = LogExpectedImprovement(botorch_fit(x, value), value.max())
        x = torch.cat(
            [x, optimize_acqf(acquisition, bounds, 1, num_restarts=10, raw_samples=512)[0]]
        )


def switching_times() -> tuple[float, float]:
    spent = {"errors": 0.0, "plan": 0.0}

    def clocked(method: Callable) -> Callable:
        def call(*arguments: object) -> object:
            time, value = timed(lambda: method(*arguments))
            spent[method.__name__] += time
            return value

        return call

    with (
        patch.object(Switching, "errors", clocked(Switching.errors)),
        patch.object(Assisted, "plan", clocked(Assisted.plan)),
    ):
        ours("gs_asm", surrogpu.problems.get("zdt3"), 205)
    return spent["errors"] / RUNS, spent["plan"] / RUNS


def rows() -> Iterator[Row]:
    dtlz2, directions = surrogpu.problems.get("dtlz2"), surrogpu.ops.reference_directions(3).numpy()
    peers = {
        "nsga3": partial(NSGA3, directions, eliminate_duplicates=False),
        "moead": partial(ParallelMOEAD, directions),
        "rvea": partial(RVEA, directions, eliminate_duplicates=False),
    }
    for name, build in peers.items():
        theirs = seconds(
            lambda build=build: minimize(
                get_problem("dtlz2", n_var=7), build(), ("n_gen", GENERATIONS), seed=0
            )
        )
        time = sorted(ours(name, dtlz2, 91 * GENERATIONS) for _ in range(3))[1]
        yield Row(
            f"{name}, dtlz2, {GENERATIONS} generations", "ms", 1e3 * time, "pymoo", 1e3 * theirs, 10
        )

    zdt1 = surrogpu.problems.get("zdt1")
    theirs, _ = timed(lambda: botorch_parego(zdt1, 30, PAREGO_BUDGET))
    yield Row(
        "parego, zdt1, 30 + 30 evaluations",
        "s",
        ours("parego", zdt1, PAREGO_BUDGET, initial=30),
        "BoTorch",
        theirs,
        10,
    )
    validation, searches = switching_times()
    yield Row(
        "gs_asm's cross-validation, zdt3, 5 epochs", "s", validation, "its searches", searches, 1
    )
