import itertools

import numpy as np
import pytest
import torch

import surrogpu
from surrogpu import Real, algorithms, ops
from surrogpu.algorithms import Archive, MultiModalGA, NichedGA, Task
from surrogpu.algorithms.assisted.selection_error import selection_error
from surrogpu.algorithms.evolutionary.evolution import Scored
from surrogpu.algorithms.published.moead_ego import tchebycheff_improvement
from surrogpu.errors import UsageError
from surrogpu.problems.space import Space
from surrogpu.surrogates.base import random_folds

KEY = ops.run_keys(0, 1)


def archive_of(x, f, g):
    ok = torch.ones(x.shape[:2], dtype=torch.int8)
    return Archive(x, f, g, ok, ok.bool())


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("m1_1", 5),
        ("m1_2", 5),
        ("m2_1", 3),
        ("m2_2", 3),
        ("m3_1", 4),
        ("m3_2", 24),
        ("m4_1", 2),
        ("m4_2", 22),
        ("m5", 1),
        ("m6", 1),
    ],
)
def test_each_framework_fits_as_many_models_as_the_taxonomy_says(rand, name, models):
    framework, task = algorithms.get(name), Task(Space([Real(0, 1)] * 4), 2, 3, 500)
    archive = archive_of(rand(1, 30, 4), rand(1, 30, 2), rand(1, 30, 3) - 0.7)
    view = framework.targets.view(task, archive, framework.default_batch(task), KEY)
    assert sum(group.shape[2] for group in view.groups.values()) == models
    assert framework.default_batch(task) == (1 if name.endswith(("_1", "5")) else 21)
    if name not in ("m5", "m6"):
        assert torch.equal(view.read(archive.x, view.groups).violation > 0, archive.violation > 0)


def test_the_multi_modal_ga_reads_the_table_rank_by_rank(rand):
    f = rand(1, 30, 4)
    kept = MultiModalGA().select(Scored(f, f, 0 * f[..., 0]), 11, KEY).members.f
    expected = list(dict.fromkeys(f[0].argsort(0).flatten().tolist()))[:11]
    assert torch.equal(kept[0], f[0, expected])


def test_the_niched_ga_keeps_every_niches_best_before_any_second_best():
    f = torch.tensor([[[1, 7], [2, 7], [3, 7], [9, 4], [8, 4], [50, 0]]]).double()
    kept = NichedGA().select(Scored(f, f, 0 * f[..., 0]), 4, KEY).members.f
    assert kept[0].tolist() == [[50, 0], [8, 4], [1, 7], [2, 7]]


def test_selection_error_by_its_definition(rand):
    sides = [
        ((rand(2, 19, 3, 2) * 3).round(), (rand(2, 19) - 0.6).relu().round(decimals=1))
        for _ in range(2)
    ]
    valid, folds = rand(2, 19) > 0.15, random_folds(ops.run_keys(0, 2), 19, 3)
    assert sorted(folds[1].flatten().tolist()) == list(range(21))

    def outcome(side, pair, problem):
        rank = ops.front_rank(side[0][1:, pair, problem], violation=side[1][1:, pair])
        return int(rank[0, 0] - rank[0, 1])

    for fold, ours in zip(folds[1].tolist(), selection_error(*sides, valid, folds)[1], strict=True):
        pairs = [
            list(pair)
            for pair in itertools.combinations(
                [row for row in fold if row < 19 and valid[1, row]], 2
            )
        ]
        wrong = [
            outcome(sides[0], pair, k) != outcome(sides[1], pair, k)
            for pair in pairs
            for k in range(3)
        ]
        assert ours == pytest.approx(np.mean(wrong))


def test_ties_with_the_leader_are_those_that_the_rank_sum_test_cannot_tell_apart():
    base = torch.linspace(0.1, 0.2, 10)
    errors = torch.stack([base + 0.2, base, base + 0.01, base])[None].double()
    assert algorithms.get("gs_asm").inner.ties(errors).tolist() == [[False, True, True, True]]


def test_each_run_switches_for_itself_and_keeps_its_choice_for_an_epoch(quick):
    result = surrogpu.optimize(
        surrogpu.problems.get("bnh"),
        quick("gs_asm", folds=10, initial=60),
        budget=80,
        runs=6,
        directory="out",
    )
    epochs = result.records.origin[:, 60:].view(6, 4, 5)
    assert (epochs == epochs[..., :1]).all()
    assert len(epochs[:, 0, 0].unique()) > 1
    # BNH's objectives are smooth and its ASFs are not, so models of the objectives rank best.
    origins = surrogpu.load("out").to_frame().query("evaluation >= 60").origin
    assert origins.isin(["m1_1", "m1_2", "m2_1", "m2_2"]).mean() > 0.7


def test_expected_improvement_of_two_tchebycheff_terms_matches_sampling():
    mean, variance, weights = torch.tensor([[0.5, 0.3], [0.04, 0.09], [0.4, 0.6]]).double()
    cost = ((mean + variance.sqrt() * ops.normal(KEY, 200_000, 2)[0]) * weights).amax(1)
    as_normal = cost.mean() + cost.std() * ops.normal(ops.fork(KEY, 1), 200_000)[0]
    ours = tchebycheff_improvement(torch.cat([mean, variance]), weights, torch.tensor(0.25))
    assert float(ours) == pytest.approx(float((0.25 - as_normal).relu().mean()), rel=0.02)


@pytest.mark.parametrize("name", ["krvea", "moead_ego", "csea"])
def test_those_without_a_rule_for_constraints_refuse_them(name):
    with pytest.raises(
        UsageError, match=f"{name} cannot handle constraints or thresholds; use auto"
    ):
        surrogpu.Optimizer(surrogpu.problems.get("tnk"), name, budget=50)


@pytest.mark.parametrize("objectives", [1, 3, 8])
@pytest.mark.parametrize("name", algorithms.names())
def test_every_algorithm_runs_on_this_many_objectives_or_names_one_that_does(
    quick, name, objectives
):
    problem = surrogpu.Problem(
        lambda x: (x[:, :1] - torch.linspace(0, 1, objectives)).square() + x[:, 1:],
        variables=[(0, 1)] * 2,
        objectives=objectives,
    )
    try:
        optimizer = surrogpu.Optimizer(problem, quick(name), budget=20, batch_size=3)
    except UsageError as error:
        assert "use auto" in str(error)
        return
    while trials := optimizer.ask():
        optimizer.tell(trials.ids, *problem.evaluate(trials.x))
    assert optimizer.result().f.isfinite().all()


def test_a_named_evolution_also_searches_three_objectives(quick):
    problem = surrogpu.problems.get("dtlz2", variables=4)
    usual, moead, rvea = (
        surrogpu.optimize(problem, quick("tr_nsga2", **named), budget=20).x
        for named in ({}, {"evolution": "moead"}, {"evolution": "rvea"})
    )
    assert not any(torch.equal(*pair) for pair in itertools.combinations((usual, moead, rvea), 2))


def test_a_ball_that_starts_beyond_the_largest_is_not_cut_back_by_a_success(quick):
    algorithm = quick("tr_nsga2", initial_radius=0.5, largest_radius=0.1, shrink=1)
    frame = surrogpu.optimize(
        surrogpu.problems.get("zdt1", variables=3), algorithm, budget=40
    ).to_frame()
    np.testing.assert_allclose(frame.trust_radius[14:], 0.5)


@pytest.mark.parametrize(("name", "setting"), [("krvea", "training_points"), ("gs_asm", "folds")])
def test_a_count_that_cannot_work_is_refused_at_once(name, setting):
    with pytest.raises(UsageError, match=f"{setting} should be greater than or equal to 2"):
        algorithms.get(name, **{setting: 1})


def test_an_error_in_one_framework_names_it():
    with pytest.raises(UsageError, match="in the framework m1_1"):
        surrogpu.optimize(
            surrogpu.problems.get("zdt1"), algorithms.get("gs_asm", evolution="nsga2"), budget=9
        )
