"""Each algorithm does what its source reports. Bounds are loose enough for any seed."""

import numpy as np
import pytest
import torch
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.operators.crossover.sbx import SBX
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import surrogpu
from surrogpu import algorithms, indicators, problems


def test_nsga2_converges_as_pymoos_does():
    front = problems.get("zdt1").reference_front()
    result = surrogpu.optimize(problems.get("zdt1"), "nsga2", budget=4000, runs=21)
    oracle = NSGA2(crossover=SBX(prob=1.0, eta=20))
    theirs = [
        minimize(get_problem("zdt1", n_var=10), oracle, ("n_gen", 40), seed=seed).F
        for seed in range(5)
    ]
    expected = np.median([indicators.igd(torch.from_numpy(f)[None], front) for f in theirs])
    assert 0.6 < result.indicator("igd", front).median() / expected < 1.4


@pytest.mark.parametrize("iterations", [3, 10])
def test_svr_generations_beat_plain_nsga2_early(iterations):
    problem = problems.get("zdt3")
    plain, assisted = (
        surrogpu.optimize(problem, algorithm, budget=600, runs=15)
        .indicator("igd", problem.reference_front())
        .median()
        for algorithm in ("nsga2", algorithms.get("svr_nsga2", generations=iterations))
    )
    assert assisted < 0.9 * plain


@pytest.mark.parametrize(
    ("name", "most"), [("zdt1", 0.01), ("zdt3", 0.02), ("bnh", 0.3), ("osy", 3.0)]
)
def test_tr_nsga2_finds_the_front_without_repeating_a_design(name, most):
    problem = problems.get(name)
    result = surrogpu.optimize(problem, "tr_nsga2", budget=289, runs=3)
    assert result.indicator("igd", problem.reference_targets()).median() < most
    assert all(len(run.unique(dim=0)) == 289 for run in result.x)


@pytest.mark.parametrize("objectives", [1, 3, 6])
def test_the_default_handles_any_number_of_objectives(objectives):
    centres = torch.linspace(0.3, 0.5, objectives)
    problem = surrogpu.Problem(
        lambda x: (x.unsqueeze(2) - centres).square().sum(1),
        variables=[(0, 1)] * 3,
        objectives=objectives,
    )
    result = surrogpu.optimize(problem, budget=60, batch_size=10)
    assert result.f[0, 30:].mean(1).min() < 0.005 + 3 * centres.var(correction=0)


@pytest.mark.parametrize("name", ["nsga3", "moead", "rvea"])
@pytest.mark.parametrize("problem_name", ["dtlz2", "c2dtlz2"])
def test_decomposition_converges_onto_its_directions(name, problem_name):
    problem = problems.get(problem_name)
    result = surrogpu.optimize(problem, name, budget=91 * 120, runs=3)
    plain = surrogpu.optimize(problem, "nsga2", budget=91 * 120, runs=3)
    ours, without_directions = (
        r.indicator("igd", problem.reference_targets()).median() for r in (result, plain)
    )
    assert ours < 0.7 * without_directions


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in algorithms.names()
        if name[0] in "mgskp" and "svr" not in name and name != "moead"
    ],
)
def test_surrogates_beat_random_designs(name):
    problem = problems.get("zdt1", variables=4)
    settings = {} if name == "krvea" else {"generations": 15}
    ours, random = (
        surrogpu.optimize(problem, algorithm, budget=70, runs=3)
        .indicator("igd_plus", problem.reference_front())
        .median()
        for algorithm in (algorithms.get(name, **settings), "random")
    )
    assert ours < 0.5 * random
