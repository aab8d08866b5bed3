import moocore
import numpy as np
import pytest
import torch

import surrogpu
from surrogpu import algorithms, ops
from surrogpu.algorithms import AcquisitionFunction, Archive, Bayesian, Task
from surrogpu.algorithms.bayesian.hypervolume import BoxDecomposition, Rays
from surrogpu.data.records import Status
from surrogpu.errors import UsageError
from surrogpu.surrogates import Kriging
from surrogpu.surrogates.gp.warps import Logarithm


class LowerBound(AcquisitionFunction):
    def forward(self, mean, deviation, context):
        lead = context.front.unsqueeze(1) - (mean - 0.5 * deviation).unsqueeze(2)
        return lead.amax(3).amin(2)


def gains(candidates, front, reference):
    before = moocore.hypervolume(front, ref=reference)
    return np.array(
        [moocore.hypervolume(np.vstack([front, c]), ref=reference) - before for c in candidates]
    )


@pytest.mark.parametrize("objectives", [1, 2, 3])
def test_the_expected_gain_agrees_with_sampling_moocore(rand, objectives):
    front, mean = (rand(2, 17, objectives) * 9).round() / 8 + 0.2, rand(2, 4, objectives) * 0.3
    one = torch.ones(2, 1, objectives, dtype=torch.float64)
    warp, deviation = Logarithm(0 * one, one, one), 0.02 + 0.1 * rand(2, 4, objectives)
    ours = (
        BoxDecomposition.of(front, -one, 1.1 * one, warp).log_improvement(mean, deviation)[0].exp()
        / 2**objectives
    )
    draws = torch.special.ndtri(ops.sobol(ops.run_keys(0, 1), 512, objectives))
    for run in range(2):
        samples = warp.inverse(
            mean[run].unsqueeze(1)[:, None] + deviation[run][:, None, None] * draws
        )[:, 0]
        expected = [gains(s.numpy(), front[run].numpy(), 1.1).mean() for s in samples]
        assert ours[run].tolist() == pytest.approx(expected, rel=0.02, abs=2e-4)


def test_beyond_three_objectives_the_gain_ranks_as_moocore_does(rand):
    front, candidates = (torch.nn.functional.normalize(rand(1, n, 5), dim=2) for n in (30, 60))
    one = torch.ones(1, 1, 5, dtype=torch.float64)
    candidates, warp = candidates * (0.6 + 0.5 * rand(1, 60, 1)), Logarithm(0 * one, one, one)
    ours = (
        Rays.of(front[:, 3:], -one, 1.1 * one, warp, ops.run_keys(0, 1), 512)
        .joined(front[:, :3])
        .log_improvement(warp(candidates), 0 * candidates)[0]
    )
    assert (
        np.corrcoef(ours[0].exp(), gains(candidates[0].numpy(), front[0].numpy(), 1.1))[0, 1] > 0.95
    )


@pytest.mark.parametrize(
    ("objectives", "parts"),
    [
        (1, {}),
        (2, {}),
        (3, {}),
        (5, {}),
        (2, {"acquisition": LowerBound()}),
        (2, {"model": Kriging(nugget=1e-3)}),
        (2, {"acquisition": "random_scalarisation"}),
    ],
)
def test_a_climbs_gradient_agrees_with_differences(rand, objectives, parts):
    x, query, key = rand(2, 20, 3), rand(2, 6, 3), ops.run_keys(0, 2)
    y = (x @ (4 * rand(3, objectives + 2) - 2)).sin() + 0.1 * rand(2, 20, objectives + 2)
    status = torch.where(x[..., 0] > 0.8, Status.FAILED, Status.OK).to(torch.int8)
    archive = Archive(x, y[..., 2:], y[..., :2] - 0.2, status, status[:, :0].bool())
    task = Task(surrogpu.problems.get("zdt1", variables=3).space, objectives, 2, 40)
    algorithm = Bayesian(**parts)
    criterion, _ = algorithm._criterion(task, algorithm.start(task, key), archive, None, key)
    given = criterion.with_picks(y[:, None, :0, 2:], [2])

    def at(x, blur=0.05):
        return criterion.with_gradient(x, given, blur)

    torch.testing.assert_close(at(query, 0)[0], criterion(query, given))
    steps = 1e-4 * torch.eye(3).double()
    expected = torch.stack([at(query + s)[0] - at(query - s)[0] for s in steps], 2) / 2e-4
    torch.testing.assert_close(at(query)[1], expected, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize(
    "parts",
    [
        {"acquisition": LowerBound()},
        {"acquisition": LowerBound(), "maximiser": "genetic", "generations": 15},
        {"maximiser": "genetic", "generations": 15},
        {"acquisition": "random_scalarisation", "most_picks": 1},
        {"model": "kriging"},
        {"region": "schedule"},
    ],
    ids=str,
)
def test_any_parts_together_beat_random_search_under_constraints(parts):
    problem = surrogpu.problems.get("tnk")
    ours, blind = (
        surrogpu.optimize(problem, algorithm, budget=32, runs=3, batch_size=4)
        .indicator("igd_plus", problem.reference_front())
        .mean()
        for algorithm in (algorithms.get("auto", **parts), "random")
    )
    assert ours < 0.6 * blind


def test_a_value_of_the_wrong_shape_is_explained():
    class Careless(AcquisitionFunction):
        def forward(self, mean, deviation, context):
            return -mean

    with pytest.raises(UsageError, match=r"Careless\.forward gave the shape"):
        surrogpu.optimize(surrogpu.problems.get("zdt1"), Bayesian(acquisition=Careless()), budget=4)


def test_every_real_setting_folds_into_the_runs():
    problem = surrogpu.problems.get("tnk")
    usual = {name: value for name, value in algorithms.get("auto").walk() if type(value) is float}
    del usual["initial_per_variable"]
    halved = {name: value / 2 for name, value in usual.items()}

    def designs(settings):
        algorithm = algorithms.get("auto", **settings)
        return surrogpu.optimize(problem, algorithm, budget=16, runs=2, batch_size=4).x

    folded = designs({name: [usual[name], halved[name]] for name in usual})
    assert len(usual) > 25
    assert torch.equal(folded[0], designs(usual)[0])
    assert torch.equal(folded[1], designs(halved)[1])
    assert not torch.equal(folded[1], designs(usual)[1])


@pytest.mark.parametrize(("name", "most"), [("zdt1", 0.02), ("tnk", 0.02)])
def test_sixty_evaluations_come_near_the_front(name, most):
    problem = surrogpu.problems.get(name)
    result = surrogpu.optimize(problem, budget=60, runs=3, batch_size=6)
    assert result.indicator("igd_plus", problem.reference_front()).median() < most


def test_it_follows_the_edge_where_three_constraints_meet():
    def function(x):
        g = torch.stack(
            [0.2 + 0.3 * x[:, 0] - x[:, 1], x[:, 1] - x[:, 2], x[:, 2] / 2 - x[:, 3]], 1
        )
        return torch.stack([x[:, 0], x[:, 1:].sum(1) - 2 * x[:, 0]], 1), g

    problem = surrogpu.Problem(function, variables=[(0, 1)] * 4, objectives=2, constraints=3)
    f = surrogpu.optimize(problem, budget=42, batch_size=6, runs=8).f[:, -12:]
    # One run's median lies anywhere up to 0.003, and that of eight from 0.0021 to 0.0024.
    assert (f[..., 1] - (0.5 - 1.25 * f[..., 0])).abs().median() < 0.003


def test_under_noise_it_does_not_keep_returning_to_the_extremes():
    generator = torch.Generator().manual_seed(0)

    def function(x):
        f = torch.stack([x[:, 0], 1 - x[:, 0] + x[:, 1]], 1)
        return f + 0.1 * torch.randn(f.shape, generator=generator)

    problem = surrogpu.Problem(function, variables=[(0, 1)] * 2, objectives=2, noisy=True)
    late = surrogpu.optimize(problem, budget=60, runs=3, batch_size=6).x[:, 30:, 0]
    assert ((late - 0.5).abs() > 0.49).double().mean() < 0.25


def test_it_learns_where_designs_fail_and_spreads_pending_ones():
    def function(x):
        f = torch.stack([x[:, 0], 1 - x[:, 0] + x[:, 1]], 1)
        return f.masked_fill(x[:, 1:2] < 0.3, torch.nan)

    optimizer = surrogpu.Optimizer(
        surrogpu.Problem(variables=[(0, 1)] * 4, objectives=2), budget=52
    )
    while asked := [trials for _ in range(4) if (trials := optimizer.ask(1))]:
        for trials in asked:
            optimizer.tell(trials.ids, function(trials.x))
    result = optimizer.result()
    assert (result.status[0, 28:] == 2).double().mean() < 0.5
    assert result.indicator("hypervolume", [1.1, 1.4]) > 0.6


def test_many_objectives_and_more_rows_than_the_models_take():
    problem = surrogpu.problems.get("dtlz2", variables=6, objectives=5)
    old = surrogpu.optimize(problem, "random", budget=530)
    result = surrogpu.optimize(problem, budget=10, batch_size=10, warm_start=old)
    assert result.f[0, 530:].norm(dim=1).median() < 1.05 < old.f[0].norm(dim=1).median()
