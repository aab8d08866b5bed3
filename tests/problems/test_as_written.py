"""The problem that is solved is the one that was written."""

from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from botorch.test_functions.multi_objective import BNH
from pymoo.core.problem import Problem as PymooProblem

from surrogpu import Choice, Integer, Optimizer, Problem, optimize
from surrogpu.errors import UsageError
from surrogpu.problems import as_problem


def from_text(text):
    Path("own.yaml").write_text(f"objectives: {{y: min}}\n{text}")
    return Problem.from_yaml("own.yaml")


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ("007, 12, 0x1F", ["007", "12", "0x1F"]),
        ("3.9, 3.10, 3.11", ["3.9", "3.10", "3.11"]),
        ("3.9, 3.10", ["3.9", "3.10"]),
        ("0.5, 0.10", [0.5, 0.1]),
        ("0.05, 0.10, 1e-3", [0.05, 0.1, 0.001]),
        ("2024-01-02, no, 16", ["2024-01-02", "no", 16]),
    ],
)
def test_options_keep_their_spelling(typed, options):
    found = from_text(f"variables: {{x: {{choice: [{typed}]}}}}").schema.variables["x"].options
    assert found == options
    assert ", ".join(map(str, found)) == typed


def test_words_and_names_stay_text():
    problem = from_text(
        "name: 1.10\ncommand: [echo, 007, 1.10, 1e3, true, null]\nvariables: {010: [0, 1]}"
    )
    assert problem.function.arguments == ["echo", "007", "1.10", "1e3", "true", "null"]
    assert [problem.name, *problem.schema.variables] == ["1.10", "010"]


def test_aliases_work_and_cannot_exhaust_memory():
    shared = from_text("variables: {a: &r {real: [0, 1]}, b: *r, c: {<<: *r, unit: m}}")
    assert shared.schema.label("c") == "c [m]"
    nested = ", ".join(f"&a{i + 1} [{f'*a{i}, ' * 20}]" for i in range(12))
    for name in (f"[&a0 x, {nested}]", "&a [*a]"):
        with pytest.raises(UsageError, match="aliases"):
            from_text(f"variables: {{x: [0, 1]}}\nname: {name}")


@pytest.mark.parametrize(
    ("rule", "exact"),
    [
        ("a + b + c == 1", lambda a, b, c: a + b + c == 1),
        ("a + b <= 0.3", lambda a, b, c: a + b <= Fraction(3, 10)),
        (
            "a + b < 0.8 or 3 * c != 0.9",
            lambda a, b, c: a + b < Fraction(4, 5) or c != Fraction(3, 10),
        ),
        ("a + b == 2 * c +- 0.1", lambda a, b, c: abs(a + b - 2 * c) <= Fraction(1, 10)),
        ("a % 0.2 == 0", lambda a, b, c: a % Fraction(1, 5) == 0),
        ("max(a, b, c) - min(a, b, c) >= 0.7", lambda *x: max(x) - min(x) >= Fraction(7, 10)),
    ],
)
def test_a_rule_holds_where_exact_arithmetic_says_so(rule, exact):
    tenths = Choice([i / 10 for i in range(11)])
    problem = Problem(variables=dict.fromkeys("abc", tenths), objectives=1, require=rule)
    grid = list(product(range(11), repeat=3))
    allowed = problem.excess(torch.tensor(grid, dtype=torch.float64)) == 0
    assert allowed.tolist() == [exact(*(Fraction(i, 10) for i in row)) for row in grid]


@pytest.mark.parametrize(
    "rule", ["a + b == 1", "a == n / 7", "1 <= a + b <= 1", lambda d: d["a"] + d["b"] == 1]
)
def test_an_equality_between_reals_is_refused_before_any_evaluation(rule):
    with pytest.raises(UsageError, match="tolerance"):
        variables = {"a": (0, 1), "b": (0, 1), "n": Integer(1, 1)}
        Optimizer(Problem(variables=variables, objectives=1, require=rule), budget=30).ask()


@pytest.mark.parametrize("vtype", [bool, np.bool_, int, np.int32, np.uint8])
def test_a_pymoo_problem_gets_its_own_type(vtype):
    class Own(PymooProblem):
        def _evaluate(self, x, out):
            assert x.dtype == vtype
            out["F"] = x.sum(1)

    result = optimize(Own(n_var=5, xl=0, xu=1, vtype=vtype), "random", budget=4)
    assert torch.equal(result.f[..., 0], result.x.sum(2))


def test_botorchs_noise_and_absent_parts():
    assert [as_problem(BNH(noise_std=std)).noisy for std in (None, 0.0, [0.0, 0.1])] == [
        False,
        False,
        True,
    ]
    assert (
        Problem(variables=[(0, 1)], objectives=1, constraints=None, require=None).constraints == 0
    )


def test_a_rule_takes_names_that_python_does_not():
    variables = {"lambda": (0, 1), "flow rate": (0, 1), "mode": Choice(["flow rate", "b"])}
    problem = Problem(
        variables=variables, objectives=1, require="lambda + flow rate <= 1 and mode == 'flow rate'"
    )
    x = torch.tensor([[0.5, 0.4, 0], [0.5, 0.6, 0], [0.5, 0.4, 1]], dtype=torch.float64)
    assert (problem.excess(x) == 0).tolist() == [True, False, False]
