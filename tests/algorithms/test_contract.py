"""What every registered algorithm promises."""

import numpy as np
import pytest
import torch

import surrogpu
from surrogpu import algorithms
from surrogpu.backend.trees import leaves
from surrogpu.errors import UsageError

BOUNDS = [(-2.0, 3.0), (10.0, 10.5), (0.0, 1e-3), (-1.0, 0.0)]
VARIANTS = [(name, {}) for name in algorithms.names()]
VARIANTS += [
    ("tr_nsga2", {"indicator": "asf"}),
    ("tr_nsga2", {"region": "schedule"}),
    ("m1_2", {"surrogate": "kriging"}),
    ("m4_1", {"region": "adaptive"}),
    ("m6", {"region": "schedule"}),
    ("s_asm", {"region": "adaptive", "surrogate": "rbf"}),
    ("svr_nsga2", {"evolution": "nsga3", "surrogate": "rbf"}),
    ("svr_nsga2", {"evolution": "moead", "surrogate": "network"}),
    ("svr_nsga2", {"evolution": "rvea", "surrogate": "sklearn.tree.DecisionTreeRegressor"}),
]


def function(x):
    a, b, c, d = x.unbind(1)
    return torch.stack([a**2 + b + d.cos(), (a - 2) ** 2 + 3000 * c], 1), (a + d - 1).unsqueeze(1)


@pytest.fixture(params=VARIANTS, ids=lambda variant: "-".join([variant[0], *variant[1].values()]))
def algorithm(request, quick):
    # BoTorch's rounds are slow, so it gets few of them.
    fewer = {"initial": 28} if request.param[0] == "qlognehvi" else {}
    return quick(request.param[0], **request.param[1] | fewer)


@pytest.fixture
def problem(algorithm):
    try:
        algorithm.check(algorithms.Task(surrogpu.problems.get("zdt1").space, 2, 1, 40))
    except UsageError:
        return surrogpu.Problem(lambda x: function(x)[0], variables=BOUNDS, objectives=2)
    return surrogpu.Problem(function, variables=BOUNDS, objectives=2, constraints=1)


@pytest.mark.parametrize(("budget", "batch_size"), [(1, None), (37, None), (31, 7)])
def test_exact_budget_within_bounds(algorithm, problem, budget, batch_size):
    calls, plain = [], problem.function
    problem.function = lambda x: calls.append(len(x)) or plain(x)
    result = surrogpu.optimize(problem, algorithm, budget=budget, runs=3, batch_size=batch_size)
    assert sum(calls) == 3 * budget
    assert result.x.shape == (3, budget, 4)
    lower, upper = torch.tensor(BOUNDS, dtype=torch.float64).T
    assert ((result.x >= lower) & (result.x <= upper)).all()
    torch.testing.assert_close(result.f.flatten(0, 1), problem.evaluate(result.x.flatten(0, 1))[0])


def test_same_seed_same_bits_whatever_the_global_generators_hold(algorithm, problem):
    def run(seed, global_seed):
        torch.manual_seed(global_seed)
        np.random.seed(global_seed)  # noqa: NPY002
        before = torch.get_rng_state(), np.random.get_state()[1:3]  # noqa: NPY002
        x = surrogpu.optimize(problem, algorithm, budget=33, runs=2, seed=seed, batch_size=6).x
        assert torch.equal(before[0], torch.get_rng_state())
        np.testing.assert_equal(before[1], np.random.get_state()[1:3])  # noqa: NPY002
        return x

    first = run(5, 1)
    assert torch.equal(first, run(5, 2))
    assert not torch.isin(first[:, :5, 0].flatten(), run(6, 1)[:, :5, 0].flatten()).any()


@pytest.mark.parametrize("spoil", ["scaled", "failed"])
def test_batch_mates_data_change_nothing(algorithm, problem, spoil):
    def run(spoiled):
        optimizer = surrogpu.Optimizer(problem, algorithm, budget=38, runs=3, batch_size=6)
        while not optimizer.done:
            trials = optimizer.ask()
            f, g = problem.evaluate(trials.x)
            mates = (trials.run != 1) & spoiled
            if spoil == "scaled":
                f[mates], g[mates] = 1e3 * f[mates].sin(), -g[mates]
            else:
                f[mates & ((trials.run == 0) | (trials.ids % 2 == 0))] = torch.nan
            optimizer.tell(trials.ids, f, g)
        return optimizer.result().x

    clean, spoiled = run(False), run(True)
    torch.testing.assert_close(spoiled[1], clean[1], rtol=0, atol=1e-9)
    assert spoiled.isfinite().all()


def test_a_resumed_run_is_the_undisturbed_one(algorithm, problem, tmp_path):
    options = {"budget": 40, "runs": 2, "batch_size": 6}
    for rounds in range(1, 8):
        with surrogpu.Optimizer(problem, algorithm, directory="out", **options) as optimizer:
            trials = optimizer.pending()
            optimizer.tell(trials.ids, *problem.evaluate(trials.x)) if trials else None
            optimizer.ask()
        if rounds % 3 == 0:
            (tmp_path / "out" / "checkpoint.npz").unlink()
    resumed = surrogpu.optimize(problem, algorithm, directory="out", **options)
    assert torch.equal(resumed.x, surrogpu.optimize(problem, algorithm, **options).x)


def test_any_number_may_be_asked_for_before_any_result(algorithm, problem):
    optimizer = surrogpu.Optimizer(problem, algorithm, budget=45, runs=2)
    asked = [optimizer.ask(count) for count in (3, 17, 1)]
    for trials in (asked[1], optimizer.ask(4), asked[0], optimizer.ask(30), asked[2]):
        optimizer.tell(trials.ids.flip(0), *problem.evaluate(trials.x.flip(0)))
    assert optimizer.done
    assert optimizer.result().f.isfinite().all()


def test_state_is_tensors_with_runs_first_and_nothing_lands_on_a_default_device(
    algorithm, problem, either_path
):
    # A tensor made without naming its device would be on "meta", and fail to mix with the others.
    with torch.device("meta"):
        optimizer = surrogpu.Optimizer(
            problem, algorithm, budget=30, runs=3, batch_size=6, device="cpu"
        )
        while not optimizer.done:
            trials = optimizer.ask()
            optimizer.tell(trials.ids, *problem.evaluate(trials.x))
    _, states = optimizer._proposer.team.progress()
    assert all(leaf.is_cpu and len(leaf) == 3 for leaf in leaves(states))
