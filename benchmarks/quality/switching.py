"""Adaptive switching against a framework drawn at random each epoch, and against the fixed ones."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy.stats import gmean, wilcoxon
from tabulate import tabulate

from benchmarks.quality.trust_region import missing_hypervolume
from surrogpu import algorithms, problems

BUDGET = 300
PROBLEMS = ["zdt2_shifted", "zdt3_rotated", "zdt6", "lz09_f4", "tnk", "welded_beam"]
# Without constraints, each of these is another framework.
SAME_AS = {"m2_1": "m1_1", "m2_2": "m1_2", "m4_1": "m3_1", "m5": "m3_1", "m4_2": "m3_2"}
HEADER = ["problem", "adaptive", "at random", "average fixed", "best fixed"]


def _missing(name: str, choice: str) -> np.ndarray:
    """At a significance of 0, every framework ties with the best."""
    algorithm = algorithms.get("gs_asm", **{"significance": 0} if choice == "random" else {})
    if framework := algorithm.inner.frameworks.get(choice):
        algorithm = algorithm.replace(inner=framework)
    return missing_hypervolume(name, algorithm, BUDGET)


def _row(label: str, adaptive: np.ndarray, *others: np.ndarray) -> list[str]:
    """Runs of one seed share their first design, so the test is paired."""
    cells = [
        f"{gmean(other / adaptive):.2f}x, p={wilcoxon(np.log(other / adaptive)).pvalue:.1g}"
        for other in others
    ]
    return [label, f"{gmean(adaptive):.3g}", *cells]


def show(*names: str) -> None:
    frameworks, rows, columns = algorithms.get("gs_asm").inner.frameworks, [], []
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for name in names or PROBLEMS:
            same_as = {} if problems.get(name).constraints else SAME_AS
            choices = ["adaptive", "random", *(each for each in frameworks if each not in same_as)]
            found = dict(zip(choices, pool.map(partial(_missing, name), choices), strict=True))
            fixed = [found[same_as.get(each, each)] for each in frameworks]
            best = min(choices[2:], key=lambda each: gmean(found[each]))
            columns.append([found["adaptive"], found["random"], gmean(fixed), found[best]])
            rows.append(_row(name, *columns[-1]))
            rows[-1][-1] += f" ({best})"
    print(tabulate([*rows, _row("all", *np.concatenate(columns, 1))], HEADER, "github"))
