import numpy as np
import pytest
import torch

from surrogpu import Problem, problems
from surrogpu.errors import UsageError

BOX = [(0, 1), (2, 5)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": 3}, "one .lower, upper. pair per variable"),
        ({"variables": (0, 1)}, "pair per variable"),
        ({"variables": [(2, 2)]}, "every variable is fixed"),
        ({"variables": []}, "number of variables"),
        ({"variables": [(0, 1), (3, 2)]}, "variable x2: bounds"),
        ({"variables": [(0, np.inf)]}, "must be finite"),
        ({"variables": [(np.nan, 1)]}, "must be finite"),
        ({"objectives": 0}, "objectives must be"),
        ({"constraints": 1.5}, "constraints must be"),
        ({"device": "gpu"}, "choose from: auto, cpu, cuda"),
    ],
)
def test_bad_descriptions_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        Problem(**{"variables": BOX, "objectives": 2} | arguments)


@pytest.mark.parametrize(
    ("function", "constraints", "message"),
    [
        (lambda x: x.T, 0, r"f has shape \(2, 5\), but should have shape \(5, 2\)"),
        (lambda x: x, 1, "g is missing"),
        (lambda x: (x, x), 1, "g has shape"),
        (lambda x: (x[:, 0], x[:, 1]), 0, "returned a tuple"),
        (lambda x: "oops", 0, "must be numbers"),
        (lambda x: x.numpy() * 1j, 0, "is complex"),
    ],
)
def test_wrong_outputs_are_named(rand, function, constraints, message):
    with pytest.raises(UsageError, match=message):
        Problem(function, variables=BOX, objectives=2, constraints=constraints).evaluate(rand(5, 2))


def test_arrays_lists_and_flat_columns_are_taken(rand):
    x = rand(5, 2)
    problem = Problem(
        lambda x: (x.numpy()[::-1], x[:, 0].tolist()), variables=BOX, objectives=2, constraints=1
    )
    f, g = problem.evaluate(x)
    assert torch.equal(f, x.flip(0))
    assert torch.equal(g, x[:, :1])


def test_decoding_meets_the_bounds_exactly_and_keeps_a_fixed_variable():
    problem = Problem(variables=[(0.1, 0.7), (-3e-9, 1e12), (4, 4)], objectives=1)
    x = problem.space.decode(torch.tensor([[0.0] * 2, [1.0] * 2], dtype=torch.float64))
    assert x.tolist() == [list(problem.lower), list(problem.upper)]
    assert problem.space.encode(x).tolist() == [[0, 0], [1, 1]]


def test_unknown_names_and_options_list_the_choices():
    with pytest.raises(UsageError, match=r"did you mean zdt1\?.*osy"):
        problems.get("ZDT1")
    with pytest.raises(UsageError, match="choose from: variables"):
        problems.get("zdt1", objectives=3)
