"""tr_nsga2's median IGD by the rule of Roy et al.'s slides: 21 targets, 11 runs, 500 evaluations."""

from collections.abc import Iterator

import surrogpu
from benchmarks.timing import Row

PUBLISHED = {"zdt1": 0.00121, "zdt2": 0.00057, "zdt3": 0.00870, "zdt6": 0.31070}


def rows() -> Iterator[Row]:
    for name, published in PUBLISHED.items():
        problem = surrogpu.problems.get(name)
        result = surrogpu.optimize(problem, "tr_nsga2", budget=500, runs=11, device="cpu")
        median = float(result.indicator("igd", problem.reference_targets()).median())
        yield Row(f"tr_nsga2's IGD, {name}", "", median, "the slides", published, 1 / 1.5)
