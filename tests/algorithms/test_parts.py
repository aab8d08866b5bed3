import math

import pytest
import torch

import surrogpu
from surrogpu import Real, algorithms, ops
from surrogpu.algorithms import (
    AdaptiveRadii,
    Archive,
    BestPerDirection,
    ClusterWinners,
    ShrinkingRadius,
    Task,
)
from surrogpu.algorithms.assisted.algorithm import Prediction
from surrogpu.algorithms.assisted.infill import Offer
from surrogpu.algorithms.assisted.local_rows import local_rows
from surrogpu.algorithms.assisted.reference_points import ReferencePoints
from surrogpu.algorithms.assisted.trust_region import Radii
from surrogpu.algorithms.evolutionary.evolution import Scored, Scorer
from surrogpu.errors import UsageError
from surrogpu.problems.space import Space
from surrogpu.reports.radii import radii_figures

KEY = ops.run_keys(0, 1)
TASK = Task(Space([Real(0, 1)]), objectives=2, constraints=1, budget=100)
AUTHORS = {
    "largest_radius": 1,
    "shrink": 0.75,
    "grow": 1.1,
    "shrink_below": 0.9,
    "grow_above": 1.05,
}


def rows(values):
    return torch.tensor([values], dtype=torch.float64)


def archive(x, f, g, fresh=0):
    ok = torch.ones(1, len(x), dtype=torch.int8)
    return Archive(
        rows(x).unsqueeze(2),
        rows(f),
        rows(g).unsqueeze(2),
        ok,
        torch.ones(1, fresh, dtype=torch.bool),
    )


def radii_after(rule, known, radius, predicted_f, predicted_violation):
    """The last design is fresh, and was proposed with this prediction."""
    size = known.size
    f = rows([predicted_f] * size)
    prediction = Prediction(
        f,
        rows([predicted_violation] * size),
        ReferencePoints(0 * f, 0 * f + 1),
        f.amax(2) + f.sum(2) / 1000,
    )
    return rule.update(TASK, Radii(rows(radius), prediction), known, 21)[1].radius[0].tolist()


@pytest.mark.parametrize(
    ("indicator", "g", "true", "predicted", "predicted_violation", "factor"),
    [
        ("asf", [0, 0], [0.5, 0.5], [0.0, 0.0], 0, 0.75),
        ("asf", [0, 0], [0.5, 0.5], [0.5, 0.5], 0, 1.0),
        ("asf", [0, 0], [0.0, 0.0], [0.5, 0.5], 0, 1.1),
        ("hv", [0, 0], [0.5, 0.5], [0.0, 0.0], 0, 0.75),
        ("hv", [0, 0], [0.5, 0.5], [1.5, 1.5], 0, 1.1),
        ("hv", [0, 0], [1.5, 1.5], [1.2, 1.2], 0, 1.0),
        ("hv", [1, 0], [9.0, 9.0], [0.0, 0.0], 0, 1.1),
        ("hv", [0, 1], [0.0, 0.0], [0.0, 0.0], 0, 0.75),
        ("hv", [4, 3], [0.0, 0.0], [0.0, 0.0], 1, 0.75),
        ("hv", [4, 1], [0.0, 0.0], [0.0, 0.0], 3, 1.1),
    ],
)
def test_the_slides_cases_for_a_radius(indicator, g, true, predicted, predicted_violation, factor):
    known = archive([0.2, 0.3], [[1.0, 1.0], true], g, fresh=1)
    radii = radii_after(
        AdaptiveRadii(indicator=indicator, **AUTHORS), known, [0.4], predicted, predicted_violation
    )
    assert radii == pytest.approx([0.4 * factor] * 2)


def test_only_balls_that_contain_the_new_design_change_and_it_inherits_the_largest():
    known = archive([0.1, 0.4, 0.9, 0.3], [[1.0, 1.0]] * 4, [0, 0, 0, 1], fresh=1)
    radii = radii_after(AdaptiveRadii(**AUTHORS), known, [0.4, 0.2, 0.1], [0.0, 0.0], 0)
    assert radii == pytest.approx([0.3, 0.15, 0.1, 0.3])


def test_the_region_is_the_union_of_the_balls():
    rule, known = AdaptiveRadii(initial_radius=0.1), archive([0.2, 0.7], [[0.0, 0.0]] * 2, [0, 0])
    region, _ = rule.update(TASK, rule.start(TASK, KEY), known, 21)
    assert (region.outside(rows([[0.11], [0.35], [0.79], [0.81]])) > 0).tolist() == [
        [False, True, False, True]
    ]


def test_the_schedule_keeps_proposals_between_its_two_radii():
    algorithm = algorithms.get(
        "tr_nsga2", region=ShrinkingRadius(initial_radius=0.3), initial=30, generations=25
    )
    x = surrogpu.optimize(
        surrogpu.problems.get("zdt1", variables=4), algorithm, budget=135, runs=2
    ).x
    for epoch, start in enumerate(range(30, 135, 21)):
        nearest = torch.cdist(x[:, start : start + 21], x[:, :start]).amin(2)
        trust = 0.3 * math.sqrt(4) * 0.75**epoch
        assert ((nearest >= 0.1 * trust) & (nearest <= trust)).all()


def test_directions_pick_evenly_and_ignore_a_point_that_is_best_by_a_hair():
    line = torch.linspace(0, 1, 41, dtype=torch.float64)
    f = torch.cat([torch.stack([line, 1 - line], 1), rows([-1e-9, 5.0])])[None]
    candidates = Scored(f, f, torch.zeros(1, 42, dtype=torch.float64))
    repeats = (torch.arange(42) == 20)[None]
    picks = BestPerDirection(directions=5).pick(
        Offer(candidates, repeats, None), archive([0.0], [[9.0, 9.0]], [0]), 5, KEY
    )
    assert sorted(picks.row[0].tolist()) in ([0, 10, 19, 30, 40], [0, 10, 21, 30, 40])


@pytest.mark.parametrize("objectives", [1, 2, 3])
def test_each_cluster_gives_one_of_its_non_dominated_members(rand, objectives):
    key, f, violation = ops.run_keys(0, 3), rand(3, 90, objectives), (rand(3, 90) - 0.5).relu()
    repeats = torch.zeros(3, 90, dtype=torch.bool)
    picks = ClusterWinners().pick(
        Offer(Scored(f, f, violation), repeats, None), Archive(f, f, f, repeats, repeats), 11, key
    )
    cluster, _ = ops.kmeans(ops.fork(key, "clusters"), f, 11)
    assert torch.equal(cluster.gather(1, picks.row), torch.arange(11).expand(3, 11))
    for label in range(11):
        assert (
            not ops.front_rank(f, cluster == label, violation)
            .gather(1, picks.row[:, label, None])
            .any()
        )


def test_a_setting_per_run_gives_each_run_what_it_would_get_alone():
    problem, etas = surrogpu.problems.get("zdt1"), [2.0, 30.0]
    swept = surrogpu.optimize(
        problem, algorithms.get("nsga2", crossover_eta=etas), budget=500, runs=2
    )
    for run, eta in enumerate(etas):
        alone = surrogpu.optimize(
            problem, algorithms.get("nsga2", crossover_eta=eta), budget=500, first_run=run
        )
        torch.testing.assert_close(swept.x[run], alone.x[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"generation": 3}, "did you mean generations"),
        ({"generations": 0}, "generations should be greater than or equal to 1, not 0"),
        ({"indicator": "igd"}, "indicator should be 'hv' or 'asf', not 'igd'"),
        ({"shrink": 1.5}, "at least 0 and at most 1"),
        ({"surrogate": "forest"}, "unknown surrogate 'forest'; choose from: .*kriging"),
    ],
)
def test_bad_settings_name_the_fix(settings, message):
    with pytest.raises(UsageError, match=message):
        algorithms.get("tr_nsga2", **settings)


def test_the_radii_are_stored_with_the_designs_and_drawn(quick):
    algorithm = quick("m1_2", region="schedule", initial_radius=0.4, shrink=0.5)
    problem = surrogpu.problems.get("zdt1", variables=3)
    for budget in (20, 29):
        surrogpu.optimize(problem, algorithm, budget=budget, runs=2, batch_size=5, directory="out")
    result = surrogpu.load("out")
    radii = result.to_frame().query("run == 1").trust_radius
    assert radii[:14].isna().all()
    assert radii[14:].tolist() == [0.4] * 5 + [0.2] * 6 + [0.1] * 4
    (figure,) = radii_figures("m1_2", result)
    assert figure["data"][2]["y"][:2] == [0.4, 0.2] and figure["data"][2]["x"][:2] == [14, 19]
    assert "Trust radii" in result.report().read_text()


def test_a_design_is_stored_with_the_radius_of_the_nearest_ball():
    known = archive([0.1, 0.4, 0.9], [[1.0, 1.0]] * 3, [0, 0, 0])
    state = Radii(rows([0.3, 0.2, 0.1]), None)
    assert AdaptiveRadii().radius(TASK, state, known, rows([[0.8], [0.2]])).tolist() == [[0.1, 0.3]]


def test_a_local_model_sees_the_latest_the_nearest_to_the_best_and_then_the_earliest():
    x = (torch.linspace(0, 1, 200) + 1e-3 * torch.arange(200).sin()).tolist()
    known = archive(x, [[abs(value - 0.6)] * 2 for value in x], [0] * 200)
    known.status[0, [1, 199]] = 2
    for count, first in ((40, set()), (150, {0, 2, 3, 4})):
        chosen = set(local_rows(known, count)[0].tolist())
        assert len(chosen) == count and not chosen & {1, 199}
        assert chosen >= {*first, *range(110, 130), *range(195, 199)}


def test_refinement_lands_on_each_directions_optimum_along_a_constraint(rand):
    def score(x):
        return Scored(x, x, (1 - x.norm(dim=2)).relu())

    infill = algorithms.RefinedPerDirection(directions=5, refinement_steps=300, shifted_epochs=0)
    corners = rows([[0.0, 1.0], [1.0, 0.0]])
    candidates = score(torch.cat([corners, rand(1, 30, 2)], 1))
    known = archive([0.0, 1.0], corners[0].tolist(), [0, 0])
    found = infill.refine(candidates, Scorer(score, False), known, 5, KEY).x[0, -5:]
    # The ASF's optimum is where the line from its anchor along (1, 1) meets the circle.
    gap = torch.linspace(-1, 1, 5, dtype=torch.float64)
    expected = (gap + (2 - gap**2).sqrt()) / 2
    torch.testing.assert_close(found[:, 0].sort().values, expected, atol=0.003, rtol=0)


def test_every_second_epoch_aims_between_the_directions():
    infill, aims = algorithms.RefinedPerDirection(directions=5), []
    for size in (10, 15, 20, 25):
        known = archive([0.0] * size, [[0.0, 0.0]] * size, [0] * size)
        aims.append(infill.aimed_at(known, 5)[:, 0].sort().values)
    assert aims[0].tolist() == aims[2].tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert len(torch.cat(aims).unique()) == 5 + 3 + 3


def test_the_default_region_binds():
    algorithm = algorithms.get("tr_nsga2", generations=10, refinement_steps=5, initial=30)
    held, free = (
        surrogpu.optimize(surrogpu.problems.get("zdt1"), each, budget=51).x[0]
        for each in (algorithm, algorithm.inner)
    )
    reach = [torch.cdist(x[30:], x[:30]).amin(1).max() / 10**0.5 for x in (held, free)]
    assert reach[0] <= 0.3 + 1e-9 < reach[1]
