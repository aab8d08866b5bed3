"""What the trust region does round by round, and the hypervolume that `tr_nsga2` misses beside `m1_2`."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any
from unittest.mock import patch

import moocore
import numpy as np
import torch
from scipy.stats import gmean
from tabulate import tabulate

import surrogpu
from benchmarks.quality import cases
from surrogpu import algorithms, problems
from surrogpu.algorithms import AdaptiveRadii
from surrogpu.algorithms.regions import Balls
from surrogpu.reports.comparison import Comparison

RUNS, BUDGET = 21, 500
TUNING = "zdt1_shifted zdt3_shifted zdt1_rotated zdt2_rotated lz09_f1 lz09_f3 lz09_f9 tnk osy welded_beam"
# No choice in tr_nsga2's design may rest on these.
HELD_OUT = "zdt2_shifted zdt3_rotated lz09_f2 lz09_f4 lz09_f5 lz09_f6 lz09_f7 lz09_f8"
FROM_BOTORCH = ["disc_brake", "vehicle_safety"]
AUTHORS = {"initial_radius": 1, "largest_radius": 1, "neighbours": 5, "shrink": 0.75, "grow": 1.1}
AUTHORS |= {"shrink_below": 0.9, "grow_above": 1.05}
COLUMNS = {
    "m1_2": lambda: algorithms.get("m1_2"),
    "tr_nsga2": lambda: algorithms.get("tr_nsga2"),
    "without its region": lambda: algorithms.get("tr_nsga2").inner,
}


def _run(name: str, algorithm: Any, runs: int, budget: int = BUDGET) -> Comparison:
    problem = problems.get(name, **{"variables": 10} if name.startswith("lz09") else {})
    result = surrogpu.optimize(problem, algorithm, budget=budget, runs=runs, cores=1, device="cpu")
    return Comparison(name, problem, {"it": result})


def missing_hypervolume(name: str, algorithm: Any, budget: int = BUDGET) -> np.ndarray:
    """Each run's, as a share of the true front's."""
    if name in FROM_BOTORCH:
        options = {"budget": budget, "runs": RUNS, "cores": 1, "autosave": False}
        result = surrogpu.optimize(cases.problem(name), algorithm, **options)
        return np.array([cases.missing(name, x) for x in result.x])
    found = _run(name, algorithm, RUNS, budget)
    ideal, nadir = (front := found.problem.dense_front).aminmax(dim=0)
    best = moocore.hypervolume(((front - ideal) / (nadir - ideal)).numpy(), ref=cases.REFERENCE)
    return 1 - found.score("hypervolume", "it").numpy() / best


def _missing(name: str, column: str) -> float:
    return float(gmean(missing_hypervolume(name, COLUMNS[column]())))


def _rounds(name: str, algorithm: Any) -> Iterator[list[Any]]:
    """Every third round's median radius, the share of candidates rejected, and the median PI_HV."""
    rejected: list[list[float]] = []
    ratios, update, outside, ratio = (
        [],
        AdaptiveRadii.update,
        Balls.outside,
        AdaptiveRadii._feasible_ratio,
    )

    def updating(*arguments: Any) -> Any:
        rejected.append([])
        return update(*arguments)

    def rejecting(*arguments: Any) -> torch.Tensor:
        rejected[-1].append(float(((by := outside(*arguments)) > 0).double().mean()))
        return by

    def judging(*arguments: Any) -> torch.Tensor:
        ratios.append(float((values := ratio(*arguments)).nanmedian()))
        return values

    with (
        patch.multiple(AdaptiveRadii, update=updating, _feasible_ratio=judging),
        patch.object(Balls, "outside", rejecting),
    ):
        frame = _run(name, algorithm, 5).results["it"].to_frame()
    radii = frame.dropna(subset="trust_radius").groupby("round").trust_radius.median()
    for turn in range(0, len(radii) - 1, 3):
        yield [turn + 1, radii.iloc[turn], np.mean(rejected[turn] or 0), ratios[turn + 1]]


def show(*parts: str) -> None:
    if "rounds" in parts or not parts:
        for label, algorithm in {
            "The authors' model and constants": algorithms.get(
                "m1_2", region="adaptive", **AUTHORS
            ),
            "tr_nsga2": algorithms.get("tr_nsga2"),
        }.items():
            header = ["round", "radius", "rejected", "PI_HV"]
            print(
                f"\n{label}\n",
                tabulate(_rounds("zdt1_rotated", algorithm), header, "github", ".2g"),
            )
    for half, names in {
        "held_out": HELD_OUT.split() + FROM_BOTORCH,
        "tuning": TUNING.split(),
    }.items():
        if half in parts or not parts:
            with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
                cells = pool.map(_missing, *zip(*product(names, COLUMNS), strict=True))
                table = np.reshape(list(cells), (len(names), -1))
            rows = [[name, *row] for name, row in zip(names, table, strict=True)]
            rows.append(["over m1_2", *gmean(table / table[:, :1])])
            print(f"\n{tabulate(rows, [half, *COLUMNS], 'github', '.3g')}", flush=True)
