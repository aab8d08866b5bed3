"""tr_nsga2 against pysamoo's SSA-NSGA-II on ZDT1, 500 evaluations. Times are per run."""

from collections.abc import Iterator

from pymoo.optimize import minimize
from pymoo.problems import get_problem

import surrogpu
from benchmarks.ssa_nsga2 import SSANSGA2
from benchmarks.timing import Row, seconds, timed

RUNS, BUDGET = 11, 500


def rows() -> Iterator[Row]:
    problem = surrogpu.problems.get("zdt1")
    ours = seconds(
        lambda: surrogpu.optimize(problem, "tr_nsga2", budget=BUDGET, runs=RUNS, device="cpu")
    )
    # With tr_nsga2's own initial design and batch, pysamoo is over twice as fast as with its defaults.
    peer = SSANSGA2(n_initial_doe=100, n_infills=21)
    theirs, _ = timed(
        lambda: minimize(get_problem("zdt1", n_var=10), peer, ("n_evals", BUDGET - 1), seed=0)
    )
    yield Row(f"tr_nsga2, zdt1, {RUNS} runs", "s", ours / RUNS, "pysamoo", theirs, 400)
