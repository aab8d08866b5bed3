"""Graph capture and compilation, as far as a CPU can show them."""

import jaxtyping
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import surrogpu
from surrogpu import algorithms, ops
from surrogpu.algorithms import evolution
from surrogpu.ops import devices, fusion
from surrogpu.ops.replay import step_in_place
from surrogpu.ops.trees import leaves, tree_map, with_leaves
from surrogpu.running.job import Job, Options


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
def test_a_generation_never_reads_the_device_and_replays_as_a_graph(
    quick, monkeypatch, name, problem, settings
):
    def by_graph(step, state, times, capturable, keep):
        assert capturable
        state = tree_map(torch.clone, state)
        step(state)
        # Tracing raises on any read of a tensor's value, and on any shape that depends on one.
        graph = make_fx(
            lambda *tensors: step_in_place(step, with_leaves(state, tensors)),
            tracing_mode="fake",
            _allow_non_fake_inputs=True,
        )(*leaves(state))
        assert not [
            node
            for node in graph.graph.nodes
            if any(
                name in str(node.target)
                for name in ("scalar_dense", "nonzero", "lift_fresh", "item")
            )
            and "getitem" not in str(node.target)
        ]
        kept = []
        for done in range(1, times + 1):
            graph(*leaves(state))
            kept += [tree_map(torch.clone, state)] if done in keep or done == times else []
        return kept

    def run():
        return surrogpu.optimize(
            surrogpu.problems.get(problem),
            quick(name, **settings),
            budget=19,
            runs=3,
            batch_size=5,
        ).x

    monkeypatch.setattr(devices, "on_host", lambda tensor: False)
    eager = run()
    monkeypatch.setattr(evolution, "iterate", by_graph)
    torch.testing.assert_close(run(), eager)


def test_both_ways_of_sorting_give_the_same_run(monkeypatch):
    def run():
        return surrogpu.optimize(
            surrogpu.problems.get("c2dtlz2"),
            algorithms.get("nsga2", population=30),
            budget=600,
            runs=3,
        ).x

    on_host = run()
    monkeypatch.setattr(devices, "on_host", lambda tensor: False)
    assert torch.equal(run(), on_host)


@pytest.fixture
def compilations(monkeypatch):
    graphs, compile_ = [], torch.compile
    torch.compiler.reset()
    fusion._compiled.cache_clear()
    monkeypatch.setattr(
        torch,
        "compile",
        lambda kernel, **options: compile_(
            kernel,
            fullgraph=True,
            backend=lambda graph, _: graphs.append(graph) or graph,
            **options,
        ),
    )
    yield graphs
    fusion._compiled.cache_clear()


def test_a_small_job_never_compiles_and_a_large_one_would(compilations):
    problem = surrogpu.problems.get("zdt1")
    surrogpu.optimize(problem, "nsga2", budget=500, runs=11)
    assert not compilations
    small, large = (
        Job.plan(problem, "tr_nsga2", Options(budget=500, runs=runs, device="cpu"))
        for runs in (256, 16384)
    )
    assert not small.compiled
    assert large.compiled == fusion.can_compile(large.device)


@pytest.mark.skipif(not fusion.can_compile(torch.device("cpu")), reason="no C++ compiler")
class TestWithCompiler:
    @pytest.fixture(autouse=True)
    def without_shape_checks(self):
        """The compiler cannot trace them."""
        jaxtyping.config.update("jaxtyping_disable", True)
        yield
        jaxtyping.config.update("jaxtyping_disable", False)

    def test_more_rounds_compile_nothing_more(self, quick, compilations):
        optimizer = surrogpu.Optimizer(
            surrogpu.problems.get("osy"), quick("tr_nsga2"), budget=74, runs=3, compile=True
        )
        counts = []
        while not optimizer.done:
            trials = optimizer.ask()
            optimizer.tell(trials.ids, *optimizer.job.problem.evaluate(trials.x))
            counts.append(len(compilations))
        assert 0 < counts[1] == counts[-1]

    def test_a_devices_survival_compiles_whole(self, compilations, monkeypatch):
        def run(compiled):
            problem = surrogpu.problems.get("tnk")
            return surrogpu.optimize(problem, "nsga2", budget=400, runs=2, compile=compiled).x

        monkeypatch.setattr(devices, "on_host", lambda tensor: False)
        monkeypatch.setattr(devices, "block_size", lambda like, entries: 2**20)
        assert torch.equal(run(True), run(False))
        assert any("sort" in graph.code for graph in compilations)

    def test_compiled_variation_matches_eager(self, rand):
        arguments = (
            ops.run_keys(0, 3),
            rand(3, 20, 7),
            torch.zeros(3, 20),
            16,
            (0.9, 2.0),
            (0.3, 20.0),
        )
        with fusion.compiling(True):
            compiled = ops.breed(*arguments)
        torch.testing.assert_close(compiled, ops.breed(*arguments), rtol=0, atol=1e-5)


def test_everything_runs_without_a_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    result = surrogpu.optimize(
        surrogpu.problems.get("zdt1"), "nsga2", budget=300, compile=True, device="cpu"
    )
    assert result.f.isfinite().all()
    assert result.manifest["environments"][0]["compiled"] is False
