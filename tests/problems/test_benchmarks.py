import moocore
import numpy as np
import pytest
import torch
from jmetal.problem.multiobjective import lz09
from pymoo.problems import get_problem
from scipy.optimize import minimize

import surrogpu
from surrogpu import problems

IN_PYMOO = [
    name for name in problems.names() if name.startswith(("zdt", "dtlz", "c2")) and "_" not in name
]
IN_PYMOO += ["bnh", "srn", "tnk", "osy", "welded_beam"]
SIZES = [(name, {}) for name in IN_PYMOO] + [("zdt4", {"variables": 3})]
SIZES += [
    (name, {"variables": 9, "objectives": m}) for name in IN_PYMOO if "dtlz" in name for m in (2, 5)
]


@pytest.mark.parametrize(("name", "options"), SIZES)
def test_values_match_pymoo(rand, name, options):
    problem = problems.get(name, **options)
    sizes = {"n_var": problem.variables} if "variables" in problem.options else {}
    theirs = get_problem(name, **sizes, **({"n_obj": problem.objectives} if "dtlz" in name else {}))
    np.testing.assert_allclose([problem.lower, problem.upper], [theirs.xl, theirs.xu], atol=1e-20)
    x = problem.space.decode(rand(500, problem.variables))
    for ours, expected in zip(
        problem.evaluate(x), theirs.evaluate(x.numpy(), return_values_of=["F", "G"]), strict=True
    ):
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", ["zdt1", "zdt2", "zdt3", "zdt4", "zdt6", "bnh", "srn"])
def test_fronts_hold_pymoos(name):
    theirs = get_problem(name).pareto_front()
    span = np.ptp(theirs, axis=0)
    assert moocore.igd(problems.get(name).dense_front.numpy() / span, ref=theirs / span) < 1e-3


@pytest.mark.parametrize(
    "name", ["zdt3", "zdt6", "bnh", "srn", "tnk", "osy", "welded_beam", "c2dtlz2", "dtlz5", "dtlz7"]
)
def test_a_long_search_reaches_the_front_and_never_passes_it(name):
    problem = problems.get(name)
    result = surrogpu.optimize(problem, "nsga2", budget=30000, runs=6)
    ideal, nadir = problem.dense_front.aminmax(dim=0)
    found = moocore.filter_dominated(
        ((result.f[result.feasible] - ideal) / (nadir - ideal)).numpy()
    )
    dense, spread = (
        ((front - ideal) / (nadir - ideal)).numpy()
        for front in (problem.dense_front, problem.reference_front())
    )
    assert moocore.igd_plus(found, ref=spread) < 0.01
    assert moocore.epsilon_additive(dense, ref=found[::7]) < (
        0.002 if problem.objectives == 2 else 0.02
    )


@pytest.mark.parametrize("deflection", [0.0156, 0.012, 0.008, 0.003, 0.0006])
def test_the_welded_beams_front_matches_a_local_solver(deflection):
    beam = get_problem("welded_beam")

    def slack(x):
        f, g = beam.evaluate(x)
        return np.append(-g, 1 - f[1] / deflection)

    bounds = list(zip(beam.xl, beam.xu, strict=True))
    start = [0.25, 5, 9, 2.2 / deflection / 729]
    best = minimize(
        lambda x: beam.evaluate(x)[0][0],
        start,
        bounds=bounds,
        constraints={"type": "ineq", "fun": slack},
    )
    front = problems.get("welded_beam").dense_front
    assert front[front[:, 1] <= deflection, 0].min() == pytest.approx(best.fun, rel=2e-3)


@pytest.mark.parametrize("number", range(1, 10))
def test_lz09_matches_jmetalpy(rand, number):
    theirs = getattr(lz09, f"LZ09_F{number}")(number_of_variables=11)
    x = rand(30, 11)
    f, _ = problems.get(f"lz09_f{number}", variables=11, definition="jmetalpy").evaluate(x)
    for design, ours in zip(x.tolist(), f, strict=True):
        solution = theirs.create_solution()
        solution.variables = design
        np.testing.assert_allclose(ours, theirs.evaluate(solution).objectives, rtol=1e-9)


@pytest.mark.parametrize("number", range(1, 10))
def test_the_original_lz09_has_li_and_zhangs_pareto_set_and_groups(number):
    problem, j, a, b = problems.get(f"lz09_f{number}", variables=9), np.arange(1, 10), 0.3, 0.6
    t, odd = 6 * np.pi * a + j * np.pi / 9, j % 2 == 1
    x = {
        2: np.sin(t),
        3: 0.8 * a * np.where(odd, np.cos(t), np.sin(t)),
        4: 0.8 * a * np.where(odd, np.cos(t / 3), np.sin(t)),
        5: (0.3 * a**2 * np.cos(4 * t) + 0.6 * a) * np.where(odd, np.cos(t), np.sin(t)),
        6: np.where(j == 2, b, 2 * b * np.sin(2 * np.pi * a + j * np.pi / 9)),
        9: np.sin(t),
    }.get(number, a ** (0.5 * (1 + 3 * (j - 2) / 7)))
    x[0] = a
    f, _ = problem.evaluate(torch.from_numpy(np.stack([x, x + 0.01 * (j == 7)])))
    assert (problem.dense_front - f[0]).norm(dim=1).min() < (0.01 if number == 6 else 1e-4)
    # The seventh variable belongs to the first objective, of two or of three.
    assert (f[1] - f[0] > 1e-9).tolist() == [True] + [False] * (problem.objectives - 1)


@pytest.mark.parametrize("name", ["zdt1_shifted", "zdt2_rotated", "zdt3_rotated"])
def test_moved_zdt_has_the_same_front_well_inside_the_box(name):
    problem = problems.get(name, variables=3)
    assert torch.equal(problem.dense_front, problems.get(name[:4]).dense_front)
    result = surrogpu.optimize(problem, "nsga2", budget=20000)
    assert result.indicator("igd_plus", problem.reference_front()) < 0.03
    assert (result.front().x - 0.5).abs().quantile(0.95) < 0.47


def test_targets_are_where_the_diagonal_lines_meet_the_front():
    targets = problems.get("zdt1").reference_targets()
    np.testing.assert_allclose(targets[:, 0] - targets[:, 1], np.linspace(-1, 1, 21), atol=1e-4)
    assert len(problems.get("dtlz2").reference_targets()) == 91
    assert len(problems.get("c2dtlz2").reference_targets()) == 58


@pytest.mark.parametrize("name", problems.names())
def test_every_reference_front_is_non_dominated(name):
    front = problems.get(name).reference_front(200)
    assert 150 < len(front) <= 200
    assert torch.equal(
        surrogpu.ops.front_rank(front[None]), torch.zeros(1, len(front), dtype=torch.int64)
    )
