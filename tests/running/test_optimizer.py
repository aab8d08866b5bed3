import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from pymoo.problems import get_problem

import surrogpu
from surrogpu import Optimizer, Problem, optimize
from surrogpu.errors import UsageError
from surrogpu.study import saving

BOX = {"variables": [(-1.0, 1.0), (0.0, 4.0), (2.0, 2.0)], "objectives": 2}


def two_bowls(x):
    return torch.stack([x.square().sum(1), (x - 1).square().sum(1)], 1)


def test_the_front_holds_only_measured_feasible_non_dominated_designs():
    optimizer = Optimizer(Problem(**BOX, constraints=1), "random", budget=7)
    ids = optimizer.ask(7).ids
    optimizer.tell(
        ids[:5], [[3, 1], [0, 0], [1, 3], [3, 3], [-9, float("inf")]], [0, 0.1, -1, -1, -1]
    )
    optimizer.fail(ids[5], RuntimeError("no licence"))
    result = optimizer.result()
    assert result.front().evaluation.tolist() == [2, 0]
    assert result.status.tolist() == [[1, 1, 1, 1, 2, 2, 0]]
    assert result.f[0, 4:].isnan().all()
    assert result.causes == {(0, 4): "an output was NaN or infinite", (0, 5): "no licence"}
    assert not optimizer.done
    assert not optimizer.ask()
    optimizer.tell(ids[6], [-1, -1], [0])
    assert optimizer.done
    assert result.status[0, 6] == 0


def test_bad_tells_change_nothing():
    optimizer = Optimizer(Problem(**BOX), budget=9, runs=2)
    trials = optimizer.ask(2)
    optimizer.tell(trials.ids[:1], [[1, 1]])
    for ids, message in [
        ([0], "its result already"),
        ([4], "never handed out"),
        ([1, 1], "twice"),
        ([1.0], "whole number"),
        ([1, 2, 3], "shape"),
    ]:
        with pytest.raises(UsageError, match=message):
            optimizer.tell(ids, torch.ones(min(2, len(ids)), 2))
    assert sorted(optimizer.pending().ids.tolist()) == [1, 2, 3]


def test_a_function_may_overwrite_its_argument():
    result = optimize(
        Problem(lambda x: x.mul_(0)[:, :2], variables=[(0, 1)] * 3, objectives=2),
        "random",
        budget=5,
    )
    assert result.x.min() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget should be greater"),
        ({"budget": 2.5}, "budget should be a valid integer"),
        ({"run": 3}, "did you mean runs"),
        ({"algorithm": "nsga"}, "choose from: .*nsga2"),
        (
            {"algorithm": surrogpu.algorithms.get("nsga2", mutation_eta=[1, 2, 3])},
            "mutation_eta has 3 values",
        ),
        ({"device": "cuda:99"}, "use device=auto or device=cpu"),
        ({"budget": 20_000, "algorithm": "tr_nsga2"}, "limited to 10,000"),
        ({"budget": 10**12}, "over the limit"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(options, message):
    with pytest.raises(UsageError, match=message):
        optimize(Problem(two_bowls, **BOX), **{"budget": 10, "directory": "out"} | options)
    assert not Path("out").exists()


def test_a_larger_budget_continues_without_paying_again(quick):
    calls = []
    problem = Problem(lambda x: calls.append(len(x)) or two_bowls(x), **BOX)
    algorithm = quick("tr_nsga2", initial=None)
    results = [
        optimize(problem, algorithm, budget=budget, directory="out") for budget in (12, 30, 30, 5)
    ]
    assert sum(calls) == 30
    assert torch.equal(results[1].x[:, :12], results[0].x)
    assert torch.equal(results[3].x, results[1].x)


def test_another_job_or_function_is_refused_and_the_directory_left_alone():
    optimize(Problem(two_bowls, **BOX), "nsga2", budget=10, directory="out")
    before = Path("out/manifest.json").read_text()
    with pytest.raises(UsageError, match="seed is 0 there and 1 here"):
        optimize(Problem(two_bowls, **BOX), "nsga2", budget=10, seed=1, directory="out")
    changed = Problem(lambda x: two_bowls(x), **BOX)
    with pytest.raises(UsageError, match="same_function=True"):
        optimize(changed, "nsga2", budget=20, directory="out")
    assert Path("out/manifest.json").read_text() == before
    assert (
        optimize(changed, "nsga2", budget=20, directory="out", same_function=True).x.shape[1] == 20
    )


def test_an_exception_never_takes_finished_evaluations_with_it(capsys):
    calls = []

    def fragile(x):
        calls.append(len(x))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return two_bowls(x)

    with pytest.raises(KeyboardInterrupt):
        optimize(Problem(fragile, **BOX), "nsga2", budget=400)
    (saved,) = Path("surrogpu-results").iterdir()
    assert saved.name in capsys.readouterr().err
    resumed = optimize(Problem(fragile, **BOX), "nsga2", budget=400, directory=saved)
    assert calls == [100] * 5
    assert torch.equal(resumed.x, optimize(Problem(two_bowls, **BOX), "nsga2", budget=400).x)


def test_slow_evaluations_are_saved_unless_the_user_opts_out(monkeypatch):
    assert optimize(Problem(two_bowls, **BOX), "nsga2", budget=300).directory is None
    monkeypatch.setattr(saving, "AUTOSAVE_SECONDS", 0)
    assert (
        optimize(Problem(two_bowls, **BOX), "nsga2", budget=300, autosave=False).directory is None
    )
    result = optimize(Problem(two_bowls, **BOX), "nsga2", budget=300)
    assert torch.equal(surrogpu.load(result.directory).f, result.f)


def test_benchmarks_are_saved_at_intervals(monkeypatch):
    monkeypatch.setattr(saving, "BULK_SECONDS", 0)
    problem = surrogpu.problems.get("bnh")
    optimizer = Optimizer(problem, "nsga2", budget=500, runs=2, directory="out")
    for _ in range(3):
        trials = optimizer.ask()
        optimizer.tell(trials.ids, *problem.evaluate(trials.x))
    assert (surrogpu.load("out").status[:, :200] == 1).all()
    resumed = optimize(problem, "nsga2", budget=500, runs=2, directory="out")
    assert torch.equal(resumed.x, optimize(problem, "nsga2", budget=500, runs=2).x)
    assert torch.equal(surrogpu.load("out").f, resumed.f)


WRITER = f"""
import sys, surrogpu
optimizer = surrogpu.Optimizer(surrogpu.Problem(**{BOX}), "nsga2", budget=9, directory="out")
trials = optimizer.ask(5)
optimizer.tell(trials.ids[:3], trials.x[:3, :2])
print(flush=True)
sys.stdin.read()
"""


def test_a_live_writer_is_refused_and_a_killed_one_loses_nothing():
    with subprocess.Popen(
        [sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        with pytest.raises(UsageError, match="another process is writing"):
            Optimizer(Problem(**BOX), "nsga2", budget=9, directory="out")
        writer.send_signal(signal.SIGKILL)
    optimizer = Optimizer(Problem(**BOX), "nsga2", budget=9, directory="out")
    assert optimizer.result().status.tolist() == [[1, 1, 1, 0, 0]]


def test_the_search_leaves_a_region_that_fails(quick):
    problem = Problem(lambda x: torch.where(x[:, 1:2] < 1.5, torch.nan, two_bowls(x)), **BOX)
    result = optimize(problem, quick("tr_nsga2", generations=15), budget=64, runs=3)
    assert (result.status[:, 14:] == 2).double().mean() < 0.6
    assert all(result.front(run).x[:, 1].median() < 1.7 for run in range(3))


def test_fixed_variables_make_no_design_count_as_new(quick):
    problem = Problem(
        lambda x: (x[:, 1] - 1) ** 2, variables=[(2, 2), (0, 1), (3, 3)], objectives=1
    )
    result = optimize(problem, quick("tr_nsga2", generations=30), budget=40, batch_size=4)
    assert len(result.x[0].unique(dim=0)) == 40


def test_masked_outputs_have_failed_and_an_empty_tell_is_nothing():
    optimizer = Optimizer(Problem(**BOX), budget=2)
    ids = optimizer.ask(2).ids
    optimizer.tell([], [])
    optimizer.tell(ids, np.ma.log([[1.0, 2.0], [1.0, -2.0]]))
    assert optimizer.result().status.tolist() == [[1, 2]]


def test_values_bound_to_the_function_are_part_of_it():
    pairs = [
        [Problem(partial(lambda x, k: k * two_bowls(x), k=k), **BOX) for k in (1, 9)],
        [get_problem("dtlz4", alpha=alpha) for alpha in (100, 1)],
    ]
    for index, (first, other) in enumerate(pairs):
        for budget in (4, 6):
            optimize(first, "nsga2", budget=budget, directory=f"out{index}")
        with pytest.raises(UsageError, match=r"changed: function\.(k|args\[0\]\.alpha);"):
            optimize(other, "nsga2", budget=8, directory=f"out{index}")


def test_a_function_that_never_worked_may_be_mended():
    with pytest.raises(UsageError, match="shape"):
        optimize(Problem(lambda x: two_bowls(x).T, **BOX), "nsga2", budget=5, directory="out")
    assert (
        optimize(Problem(two_bowls, **BOX), "nsga2", budget=5, directory="out").f.isfinite().all()
    )


def test_a_directory_keeps_its_algorithm_unless_one_is_named(quick):
    problem, algorithm = Problem(two_bowls, **BOX), quick("tr_nsga2", region="schedule", shrink=0.5)
    optimize(problem, algorithm, budget=5, directory="out")
    assert (
        optimize(problem, budget=6, directory="out").manifest["algorithm"] == algorithm.describe()
    )
    assert optimize(problem, budget=2, directory="new").manifest["name"] == "auto"
