import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from statsmodels.stats.multitest import multipletests

import surrogpu
from surrogpu import Optimizer, Problem, Real, algorithms, merge, optimize, problems, sweep
from surrogpu.errors import UsageError
from surrogpu.reports.ranking import findings
from surrogpu.results.statistics import holm
from surrogpu.study import placement

ZDT1 = problems.get("zdt1", variables=4)
GRID = {"population": [8, 12], "mutation_eta": [1, 20, 5000]}


def test_each_setting_gets_the_runs_that_it_would_have_alone():
    found = sweep(ZDT1, "nsga2", GRID, runs=3, budget=50, seed=7, directory="out")
    assert [setting["mutation_eta"] for setting, _ in found] == [1, 20, 5000] * 2
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "group-0",
        "group-1",
        "sweep.json",
    ]
    for setting, result in found:
        alone = optimize(ZDT1, algorithms.get("nsga2", **setting), runs=3, budget=50, seed=7)
        torch.testing.assert_close(result.x, alone.x, rtol=0, atol=1e-5)
        assert result.manifest["algorithm"] == alone.manifest["algorithm"]


def test_a_sobol_sample_is_one_batch(quick):
    ranges = {"shrink": Real(0.5, 0.9), "crossover_eta": Real(1, 100, log=True)}
    found = sweep(ZDT1, quick("tr_nsga2"), ranges, samples=8, runs=2, budget=19, directory="out")
    assert sorted(int((setting["shrink"] - 0.5) / 0.05) for setting, _ in found) == list(range(8))
    assert surrogpu.load("out/group-0").x.shape == (16, 19, 4)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"mutation_et": [1]}, {}, "did you mean mutation_eta"),
        ({"population": [4, 0]}, {}, "population should be"),
        ({"mutation_eta": Real(1, 2)}, {}, "samples=N"),
        (GRID, {"shards": 2, "shard": 2}, "from 0 to 1"),
        (GRID, {"memory": 0.1}, r"even one run needs about 0\.7"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_of_it_runs(settings, options, message):
    with pytest.raises(UsageError, match=message):
        sweep(ZDT1, "nsga2", settings, budget=9, directory="out", **options)
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["nsga2", "tr_nsga2", "s_asm", "auto"])
def test_chunks_change_nothing_and_are_recorded(quick, monkeypatch, name):
    options = {"budget": 24, "runs": 5, "batch_size": 5}
    whole = optimize(ZDT1, quick(name), **options)
    with monkeypatch.context() as patch:
        patch.setattr(placement, "_MOST_ON_HOST", 2)
        split = optimize(ZDT1, quick(name), directory="out", **options)
    torch.testing.assert_close(split.x[:, :11], whole.x[:, :11], rtol=0, atol=1e-3)
    assert split.f.isfinite().all()
    assert optimize(ZDT1, quick(name), directory="out", **options).manifest["chunk"] == 2


def test_shards_merge_into_the_whole_and_no_run_counts_twice():
    options = {"runs": 7, "budget": 200}
    found = sweep(ZDT1, "nsga2", GRID, directory="all/whole", **options)
    for shard in range(4):
        sweep(ZDT1, "nsga2", GRID, directory="all/parts", shards=4, shard=shard, **options)
    whole, parts, both = (
        merge(*paths).runs for paths in (["all/whole"], ["all/parts"], ["all", "all/parts"])
    )
    assert len(whole) == len(parts) == len(both) == 42
    np.testing.assert_allclose(parts.igd_plus, whole.igd_plus, atol=1e-4)
    np.testing.assert_allclose(
        whole.igd_plus[:7], found[0][1].indicator("igd_plus", ZDT1.reference_front())
    )

    tables = findings(merge("all")).tables
    assert "mutation_eta=5000" in tables["ranks"].rows[-1][0]
    assert tables["effects"].rows[0][1] == "mutation_eta"
    assert not tables["missing"].rows
    shutil.rmtree("all/parts/group-0-shard-0-of-4")
    assert [what for _, what in findings(merge("all/parts")).tables["missing"].rows] == [
        "has not started",
        "3 runs are missing",
    ]


def test_a_users_problem_merges_and_unfinished_runs_are_listed():
    problem = surrogpu.Problem(
        lambda x: x, variables=[(0, 1)] * 2, objectives={"f1": "min", "f2": "max"}
    )
    optimize(problem, "nsga2", budget=400, runs=2, directory="all/a")
    optimize(problem, "random", budget=400, runs=2, directory="all/b", callback=lambda _: True)
    merged = merge("all")
    assert merged.runs.evaluations.tolist() == [400, 400, 100, 100]
    assert merged.runs.igd_plus.min() < merged.runs.igd_plus[2:].min()
    assert [what for _, what in merged.troubles] == ["2 runs are unfinished"]


def test_a_sweep_is_not_mixed_with_another_nor_a_warm_run_with_a_cold_one():
    grid, options = {"mutation_eta": np.linspace(1, 3, 2)}, {"budget": 9, "runs": 2}
    ((_, first), _) = sweep(ZDT1, "nsga2", grid, directory="all/cold", **options)
    with pytest.raises(UsageError, match=r"another sweep.*merge"):
        sweep(ZDT1, "nsga2", {"mutation_eta": [1, 3, 5]}, directory="all/cold", **options)
    sweep(ZDT1, "nsga2", grid, directory="all/warm", warm_start=first, **options)
    assert merge(["all"]).runs.given.tolist() == [0] * 4 + [18] * 4


def test_holm_agrees_with_statsmodels(rand):
    p = (rand(9) ** 3).numpy()
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])


def test_a_merge_scores_a_failure_value_as_a_failure():
    def scores(marker, directory):
        def function(x):
            second = (1 - x[:, 0] + x[:, 1]).masked_fill(x[:, 0] < 0.2, marker)
            return torch.stack([x[:, 0], second], 1)

        problem = Problem(function, variables=[(0, 1)] * 2, objectives=2, failure_value=1e9)
        optimize(problem, "random", budget=40, runs=3, directory=directory)
        return surrogpu.merge(directory).runs.igd_plus.tolist()

    assert scores(1e9, "penalty") == scores(torch.nan, "failure")


def test_the_memory_limit_counts_a_large_population_and_a_held_algorithms_systems():
    with pytest.raises(UsageError, match="even one run"):
        Optimizer(ZDT1, surrogpu.algorithms.get("m1_2", population=50_000), budget=200, memory=2)
    with pytest.raises(UsageError, match="even one run"):
        Optimizer(ZDT1, "gs_asm_as_published", budget=10_000, memory=2)
