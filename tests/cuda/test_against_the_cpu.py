"""CUDA results against the CPU's: on a card if there is one, and otherwise on the stand-in."""

import pytest
import torch

import surrogpu
from surrogpu import algorithms, ops
from surrogpu.algorithms.evolutionary import evolution
from surrogpu.backend import replay
from surrogpu.backend.trees import leaves, tree_map
from surrogpu.results.statistics import rank_sum_test
from surrogpu.surrogates import SVR, Kriging

pytestmark = pytest.mark.usefixtures("card")
needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def assert_devices_agree(function, *inputs, atol=1e-9):
    on_gpu = function(*tree_map(torch.Tensor.cuda, inputs))
    for ours, expected in zip(leaves(on_gpu), leaves(function(*inputs)), strict=True):
        assert ours.is_cuda
        torch.testing.assert_close(ours.cpu(), expected, rtol=0, atol=atol)


def test_operations(rand):
    key, x, violation = ops.run_keys(0, 5), rand(5, 90, 7), (rand(5, 90) - 0.7).relu()
    assert_devices_agree(
        lambda key: (ops.uniform(key, 9), ops.latin_hypercube(key, 20, 3), ops.sobol(key, 20, 3)),
        key,
    )
    for f in (x[..., :2], (x[..., :3] * 9).round(), x[..., :1].repeat(1, 1, 2)):
        assert_devices_agree(
            lambda f, v: (
                ops.front_rank(f, violation=v),
                ops.crowding_distance(f, ops.front_rank(f)),
            ),
            f,
            violation,
        )
    assert_devices_agree(lambda f, v: ops.select_survivors(f, v, 40)[0], x[..., :2], violation)
    assert_devices_agree(
        lambda key, x: ops.breed(key, x, x[..., 0], 50, (0.9, 2.0), (0.2, 20.0)), key, x, atol=1e-4
    )
    assert_devices_agree(lambda key, x: ops.kmeans(key, x, 12), key, x)


@pytest.mark.parametrize(
    ("surrogate", "atol"), [(Kriging(nugget=1e-6), 1e-3), (Kriging.dace(), 1e-6), (SVR(), 5e-3)]
)
def test_surrogates(rand, surrogate, atol):
    x = rand(3, 80, 4)
    assert_devices_agree(
        lambda x, query: surrogate.fit(x, (4 * x[..., :2]).sin()).predict(query),
        x,
        rand(3, 9, 4),
        atol=atol,
    )


@pytest.mark.parametrize("name", algorithms.names())
def test_algorithms_repeat_on_the_card_and_match_the_cpu_in_distribution(quick, name):
    problem = surrogpu.problems.get("zdt1", variables=4)
    # Enough generations for a graph, and few of BoTorch's slow rounds.
    settings = {"generations": 9} if "generations" in dict(quick(name).walk()) else {}
    settings, runs = ({"initial": 23}, 2) if name == "qlognehvi" else (settings, 15)
    first, again, on_cpu = (
        surrogpu.optimize(
            problem, quick(name, **settings), budget=24, batch_size=5, runs=runs, device=device
        )
        for device in ("cuda", "cuda", "cpu")
    )
    assert first.x.is_cpu
    assert torch.equal(first.x, again.x)
    scores = [result.indicator("igd", problem.reference_targets()) for result in (first, on_cpu)]
    assert rank_sum_test(*scores) > 0.001


@pytest.mark.parametrize(
    ("name", "problem", "settings"),
    [
        ("tr_nsga2", "osy", {"initial_radius": 0.2}),
        ("tr_nsga2", "c2dtlz2", {"region": "schedule"}),
        ("tr_nsga2", "osy", {"surrogate": "svr"}),
        ("tr_nsga2", "c2dtlz2", {"surrogate": "kriging"}),
        ("m2_2", "osy", {"evolution": "rvea", "surrogate": "rbf"}),
        ("m2_2", "osy", {"evolution": "moead", "surrogate": "network"}),
        ("m1_1", "osy", {}),
        ("m4_2", "osy", {}),
        ("m6", "osy", {}),
        ("parego", "zdt1", {}),
    ],
)
def test_a_search_replays_as_a_graph_with_the_eager_bits(
    quick, monkeypatch, name, problem, settings
):
    def run():
        algorithm = quick(name, generations=10, **settings)
        return surrogpu.optimize(
            surrogpu.problems.get(problem),
            algorithm,
            budget=19,
            runs=3,
            batch_size=5,
            device="cuda",
        ).x

    replays, by_graph = [], replay._replay
    monkeypatch.setattr(replay, "_replay", lambda *args: replays.append(1) or by_graph(*args))
    graphed = run()
    monkeypatch.setattr(replay, "FEWEST_REPLAYS", 99)
    assert replays
    assert torch.equal(run(), graphed)


@pytest.mark.parametrize("name", ["auto", "nsga2", "svr_nsga2", "tr_nsga2", "gs_asm"])
def test_a_real_study_runs_on_the_card(quick, name):
    def simulate(design):
        return {"u": 1 / (design["n"] != 2), "v": design["a"] - design["n"], "w": design["a"]}

    variables = {
        "a": surrogpu.Real(1, 9, log=True),
        "n": surrogpu.Integer(0, 5),
        "c": surrogpu.Choice(["p", "q"]),
    }
    problem = surrogpu.Problem(
        simulate,
        variables=variables,
        objectives={"u": "max", "v": "min"},
        constraints={"w": ">= 2"},
        require="a > n",
    )
    options = {
        "runs": 2,
        "batch_size": 4,
        "device": "cuda",
        "directory": "out",
        "start": [{"a": 3, "n": 2, "c": "p"}],
    }
    options["warm_start"] = [{"a": 4, "n": 1, "c": "q", "u": 1, "v": 3, "w": 4}]
    surrogpu.optimize(problem, quick(name), budget=18, **options)
    with surrogpu.Optimizer(problem, quick(name), budget=26, **options) as optimizer:
        optimizer.ask(2), optimizer.ask(2), optimizer.retry()
    result = surrogpu.optimize(problem, quick(name), budget=26, **options)
    assert torch.equal(result.status == 2, result.x[..., 1] == 2)
    assert torch.equal(surrogpu.load("out").x, result.x)


@needs_a_card
@pytest.mark.usefixtures("without_shape_checks")
@pytest.mark.parametrize("compiled", [False, True])
def test_a_generation_makes_no_round_trip_and_its_graph_gives_the_eager_bits(
    quick, monkeypatch, compiled
):
    def eager_without_syncs(step, state, times, capturable, keep):
        state = step(state)
        torch.cuda.set_sync_debug_mode("error")
        try:
            return replay.iterate(step, state, times - 1, False, [done - 1 for done in keep])
        finally:
            torch.cuda.set_sync_debug_mode("default")

    def run():
        algorithm = quick("tr_nsga2", generations=20, initial_radius=0.2)
        return surrogpu.optimize(
            surrogpu.problems.get("osy"),
            algorithm,
            budget=30,
            runs=4,
            device="cuda",
            compile=compiled,
        ).x

    graphed = run()
    monkeypatch.setattr(evolution, "iterate", eager_without_syncs)
    assert torch.equal(run(), graphed)


def test_a_users_function_gets_cpu_tensors_and_the_result_resumes_on_a_cpu(quick):
    problem = surrogpu.Problem(lambda x: x.numpy()[:, :2], variables=[(0, 2)] * 3, objectives=2)
    on_gpu = surrogpu.optimize(
        problem, quick("tr_nsga2"), budget=20, device="cuda", directory="out"
    )
    resumed = surrogpu.optimize(
        problem, quick("tr_nsga2"), budget=30, device="cpu", directory="out"
    )
    assert torch.equal(resumed.x[:, :20], on_gpu.x)
