"""What ends or misleads a run in other optimisers."""

import math

import pytest
import torch

from surrogpu import Choice, Integer, Limit, Objective, Optimizer, Problem, Real, optimize
from surrogpu.errors import UsageError

SQUARE = {"variables": [(0, 1)] * 2, "objectives": 2}


def plain(x):
    return torch.stack([x[:, 0], 1 - x[:, 0] + (x[:, 1] - 0.4) ** 2], 1)


def quality(result):
    """Hypervolume of the front's designs on `plain`, whose most is 0.71."""
    result = optimize(
        Problem(plain, **SQUARE), "random", budget=len(x := result.front().x), start=x
    )
    return result.indicator("hypervolume", [1.1, 1.1]).item()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (
            plain(x) * torch.tensor([1e-14, 1e15], dtype=torch.float64) + torch.tensor([0, 1e18])
        ),
        lambda x: torch.where(x[:, 1:] > 0.7, 1e10, plain(x)),
        lambda x: torch.where(x[:, 1:] > 0.7, 1e300, plain(x)),
        lambda x: torch.where(x[:, 1:] > 0.7, math.inf, plain(x)),
    ],
    ids=["scales", "penalty", "largest penalty", "infinity"],
)
def test_any_scale_or_penalty_gives_a_good_front(function):
    assert quality(optimize(Problem(function, **SQUARE), budget=40)) > 0.66


@pytest.mark.parametrize("marker", [1e9, 1e30, -999])
def test_a_huge_value_is_a_measurement_until_it_is_named_a_failure(marker):
    def problem(**named):
        return Problem(
            lambda x: x.float().masked_fill(x[:, :1] > 0.7, marker),
            variables=[(0, 1)] * 2,
            objectives={"f1": "minimise", "f2": "maximise"},
            **named,
        )

    options = {"budget": 20, "directory": "out"}
    result = optimize(problem(), "random", **options)
    assert result.front().f.abs().max() == pytest.approx(abs(marker))
    assert result.measured().all()
    for directory in ("out", "new"):
        result = optimize(problem(failure_value=marker), "random", budget=20, directory=directory)
        assert torch.equal(result.status == 2, result.x[..., 0] > 0.7)
        assert result.front().f.abs().max() < 1


def test_a_costly_option_is_not_taken_for_a_penalty():
    problem = Problem(
        lambda d: {"cost": d["price"], "error": d["x"] + 1 / d["price"]},
        variables={"price": Choice([1, 2, 3, 900]), "x": (0, 1)},
        objectives={"cost": "min", "error": "min"},
    )
    assert optimize(problem, budget=24, batch_size=4).front().f[-1, 0] == 900


def test_constant_outputs_give_a_good_front():
    def function(x):
        return torch.cat([plain(x), x[:, :1] * 0 + 7], 1), x[:, :1] * 0

    problem = Problem(function, variables=[(0, 1)] * 2, objectives=3, constraints=1)
    assert quality(optimize(problem, budget=40)) > 0.66


def test_a_start_with_nothing_feasible_gives_a_good_front():
    problem = Problem(
        lambda d: (
            dict(zip("ab", plain(torch.tensor([[d["x"], d["y"]]]))[0], strict=True)) | {"c": d["y"]}
        ),
        variables={"x": (0, 1), "y": (0, 1)},
        objectives={"a": "min", "b": "min"},
        constraints={"c": "== 0.4 +- 0.001"},
    )
    result = optimize(problem, budget=40)
    assert not result.feasible[0, :5].any()
    assert quality(result) > 0.65


@pytest.mark.parametrize(
    "name", ["tr_nsga2", "svr_nsga2", "krvea", "moead_ego", "csea", "m5", "nsga2"]
)
def test_a_small_space_is_used_up_and_no_design_is_paid_for_twice(quick, capsys, name):
    variables = {"n": Integer(1, 9), "kind": Choice(["a", None, 3]), "fixed": Real(2, 2)}
    optimizer = Optimizer(
        Problem(variables=variables, objectives=2, require="n != 4"), quick(name), budget=60
    )
    while trials := optimizer.ask(5):
        optimizer.fail(trials.ids[:1])
        optimizer.tell(trials.ids[2:], trials.x[2:, :2])
    x = optimizer.result().x[0]
    assert len(x) == len(x.unique(dim=0)) == 24
    assert "used up" in capsys.readouterr().err


def test_a_noisy_problem_may_repeat_designs(quick):
    draws = iter(torch.randn(30, generator=torch.Generator().manual_seed(0)))
    problem = Problem(
        lambda d: {"y": d["n"] + next(draws)},
        variables={"n": Integer(1, 4)},
        objectives={"y": "min"},
        noisy=True,
    )
    assert (optimize(problem, quick("tr_nsga2"), budget=30).status == 1).sum() == 30


def test_names_kinds_signs_and_cheap_constraints():
    def function(design):
        assert list(map(type, design.values())) == [float, int, str]
        assert design["rate"] * design["n"] <= 0.5 and (design["n"] > 2 or design["kind"] != "b")
        score = (
            -((math.log10(design["rate"]) + 4) ** 2)
            - (design["n"] - 7) ** 2 / 9
            - (design["kind"] != "b")
        )
        return {"score": score, "load": design["n"], "note": design["kind"] * 2}

    problem = Problem(
        function,
        variables={
            "rate": Real(1e-6, 1, log=True),
            "n": Integer(1, 20),
            "kind": Choice(list("abc")),
        },
        objectives={"score": Objective("maximise", unit="dB")},
        constraints={"load": Limit(at_least=2, at_most=6)},
        require=["rate * n <= 0.5", lambda design: design["n"] > 2 or design["kind"] != "b"],
    )
    result = optimize(problem, budget=45, batch_size=5, start=[{"rate": 0.1, "n": 1, "kind": "c"}])
    assert not result.causes
    assert result.design(0)["rate"] == 0.1
    best = result.best()
    assert (best["n"], best["note"]) == (6, "bb")
    assert best["rate"] == pytest.approx(1e-4, rel=0.5)


def test_thresholds_steer_the_search():
    objectives = {"f1": Objective(threshold=0.3), "f2": "minimise"}
    problem = Problem(plain, variables=[(0, 1)] * 2, objectives=objectives)
    assert (optimize(problem, budget=40).f[0, 20:, 0] < 0.31).double().mean() > 0.8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variables": [(0, 1)] * 1001}, "1 to 1000"),
        ({"objectives": 33}, "1 to 32"),
        ({"constraints": 1001}, "0 to 1000"),
        ({"constraints": {"c": "== 5"}}, "takes a tolerance"),
        ({"objectives": {"y": "maximal"}}, "did you mean maximise"),
        ({"require": "__import__('os').getpid() > 0"}, "is not arithmetic"),
        ({"require": "x3 > 0"}, "unknown variable"),
    ],
)
def test_bad_problems_are_refused_at_once(changes, message):
    with pytest.raises(UsageError, match=message):
        Problem(**SQUARE | changes)
