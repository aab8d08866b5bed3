"""Compilation, and the two ways of sorting."""

import operator
from types import SimpleNamespace

import pytest
import torch

import surrogpu
from surrogpu import algorithms, ops
from surrogpu.backend import devices, fusion
from surrogpu.ops.random import words
from surrogpu.study.job import Job, Options
from surrogpu.surrogates import correlations as kernels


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
    # A GPU mutates in single precision.
    monkeypatch.setattr("surrogpu.ops.variation.devices", SimpleNamespace(on_host=lambda _: True))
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
        for runs in (256, 32768)
    )
    assert not small.compiled
    assert large.compiled == fusion.can_compile(large.device)


@pytest.mark.skipif(not fusion.can_compile(torch.device("cpu")), reason="no C++ compiler")
@pytest.mark.usefixtures("without_shape_checks")
class TestWithCompiler:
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

    def test_a_devices_survival_compiles_to_the_same_run(self, compilations, monkeypatch):
        def run(compiled):
            problem = surrogpu.problems.get("tnk")
            return surrogpu.optimize(problem, "nsga2", budget=400, runs=2, compile=compiled).x

        monkeypatch.setattr(devices, "on_host", lambda tensor: False)
        assert torch.equal(run(True), run(False))
        assert any("sort" in graph.code for graph in compilations)

    def test_a_devices_survival_compiles_once_for_all_sizes(self, compilations, monkeypatch, rand):
        monkeypatch.setattr(devices, "on_host", lambda tensor: False)
        monkeypatch.setattr(devices, "HOST_BLOCK", devices.DEVICE_BLOCK)
        counts = []
        for runs, points, count in [(5, 24, 11), (7, 200, 100), (4, 61, 9), (9, 900, 333)]:
            with fusion.compiling(True):
                ops.select_survivors(rand(runs, points, 3), rand(runs, points).round(), count)
            counts.append(len(compilations))
        assert 0 < counts[0] == counts[-1]

    @pytest.mark.parametrize("kind", ["gaussian", "matern52", "matern32"])
    def test_each_correlation_compiles_whole(self, compilations, rand, kind):
        argument = rand(3, 5, 7) * kernels.ARGUMENT_SCALE[kind]
        with fusion.compiling(True):
            assert torch.equal(
                kernels._fused_correlate(kind, argument.clone()), kernels.correlate(kind, argument)
            )
        assert compilations

    def test_no_stride_of_a_random_stream_becomes_an_index(self, compilations):
        """Inductor folds arithmetic on a bare counter into a 32-bit index, which Triton then refuses."""
        key = ops.run_keys(0, 1)
        assert torch.equal(torch.compile(words)(key, 9), words(key, 9))
        (counter,) = [node for node in compilations[0].graph.nodes if node.target is torch.arange]
        assert [(user.target, user.kwargs) for user in counter.users] == [(operator.add, {})]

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
