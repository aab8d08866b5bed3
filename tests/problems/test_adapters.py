import numpy as np
import pytest
import torch
from botorch.test_functions import Branin, ConstrainedBraninCurrin, VehicleSafety
from botorch.test_functions.multi_objective import DiscBrake
from pymoo.core.problem import ElementwiseProblem
from pymoo.problems import get_problem

import surrogpu


@pytest.mark.parametrize("name", ["carside", "kursawe", "g1"])
def test_pymoo_problems_pass_straight_in(name):
    theirs = get_problem(name)
    result = surrogpu.optimize(theirs, "nsga2", budget=150)
    f, g = theirs.evaluate(result.x[0].numpy(), return_values_of=["F", "G"])
    np.testing.assert_allclose(result.f[0], f)
    np.testing.assert_allclose(result.g[0], g)


def test_a_pymoo_equality_holds_within_its_tolerance():
    class OnLine(ElementwiseProblem):
        def _evaluate(self, x, out):
            out["F"], out["H"] = x[0], x[0] - x[1]

    problem = surrogpu.problems.as_problem(OnLine(n_var=2, n_obj=1, n_eq_constr=1, xl=0, xu=1))
    _, g = problem.evaluate(torch.tensor([[0.5, 0.50001], [0.5, 0.6]]).double())
    assert (g <= 0).flatten().tolist() == [True, False]


@pytest.mark.parametrize("kind", [Branin, VehicleSafety, ConstrainedBraninCurrin, DiscBrake])
@pytest.mark.parametrize("negate", [False, True])
def test_botorch_problems_are_minimised_either_way(kind, negate):
    theirs = kind(negate=negate)
    result = surrogpu.optimize(theirs, "random", budget=50)
    x = result.x[0].clone()
    x[:, theirs.discrete_inds] = x[:, theirs.discrete_inds].round()
    torch.testing.assert_close(result.f[0], theirs.evaluate_true(x).view(50, -1))
    if hasattr(theirs, "is_feasible"):
        assert torch.equal(result.feasible[0], theirs.is_feasible(x))
