import moocore
import numpy as np
import pytest
import torch
from sklearn.gaussian_process.kernels import Matern

import surrogpu
from surrogpu import ops
from surrogpu.algorithms.assisted import blank_memory
from surrogpu.algorithms.auto.gain import Frontier
from surrogpu.algorithms.auto.outlook import Outlook
from surrogpu.algorithms.base import Archive, Status, Task
from surrogpu.surrogates.blend.evidence import Logs, Sample, negative_log_evidence
from surrogpu.surrogates.blend.fitting import fit_blend
from surrogpu.surrogates.blend.warp import Warp


def open_region(front, *bounds):
    return Frontier.of(front[:, 3:], *bounds).region(front[:, None, :3])


def gains(candidates, front, reference):
    before = moocore.hypervolume(front, ref=reference)
    return np.array(
        [moocore.hypervolume(np.vstack([front, c]), ref=reference) - before for c in candidates]
    )


@pytest.mark.parametrize("objectives", [1, 2, 3])
def test_the_expected_gain_agrees_with_sampling_moocore(rand, objectives):
    front, mean = (rand(2, 17, objectives) * 9).round() / 8 + 0.2, rand(2, 4, objectives) * 0.3
    one = torch.ones(2, 1, objectives, dtype=torch.float64)
    warp, deviation = Warp(0 * one, one), 0.02 + 0.1 * rand(2, 4, objectives)
    ours = (
        open_region(front, -one, 1.1 * one, warp, ops.run_keys(0, 2))
        .log_gain(mean, deviation)[0]
        .exp()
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
    candidates, warp = candidates * (0.6 + 0.5 * rand(1, 60, 1)), Warp(0 * one, one)
    ours = open_region(front, -one, 1.1 * one, warp, ops.run_keys(0, 1)).log_gain(
        warp(candidates), 0 * candidates
    )[0]
    assert (
        np.corrcoef(ours[0].exp(), gains(candidates[0].numpy(), front[0].numpy(), 1.1))[0, 1] > 0.95
    )


def test_the_evidences_gradient_agrees_with_differences(rand):
    valid = rand(1, 15) > 0.2
    x, features, share = (rand(1, 15, n) * valid.unsqueeze(2) for n in (3, 19, 1))
    sample, flat = Sample(x, features, rand(1, 3, 4), share[..., 0], valid), rand(1, 12) - 1

    def value(flat):
        return negative_log_evidence(Logs.of(flat), sample)[0].item()

    expected = [
        (value(flat + step) - value(flat - step)) / 2e-6 for step in 1e-6 * torch.eye(12).double()
    ]
    assert torch.cat(negative_log_evidence(Logs.of(flat), sample)[1], 1)[
        0
    ].tolist() == pytest.approx(expected, abs=1e-5)


def test_the_blend_is_the_gaussian_process_of_its_kernel(rand):
    x, query = rand(1, 25, 3), rand(1, 6, 3)
    y = (3 * x[..., :1] * x[..., 1:2]).exp() + 0.3 * rand(1, 25, 1)
    valid = torch.ones(1, 25, dtype=torch.bool)
    model = fit_blend(
        x, y, valid, ~valid, torch.zeros(1, 0, 0), torch.full((1, 1), 25.0).double(), 0, True
    )
    both = torch.cat([x, query], 1)
    features = model.splines(both)[0]
    kernel = (
        torch.from_numpy(Matern(1 / model.rates.flatten().numpy(), nu=2.5)(both[0]))
        * model.interaction.item()
    )
    kernel = (
        kernel + features * model.feature_variances.flatten() @ features.T
    ) * model.scale.item()
    weights = torch.linalg.solve(
        kernel[:25, :25] + model.noise.item() * torch.eye(25), kernel[:25, 25:]
    )
    covariance, belief = kernel[25:, 25:] - kernel[25:, :25] @ weights, model.belief(query)
    torch.testing.assert_close(
        belief.mean[0], weights.T @ (model.warp(y) - model.constant)[0] + model.constant[0]
    )
    torch.testing.assert_close(belief.variance.flatten(), covariance.diagonal())
    torch.testing.assert_close(model.covariance(belief, torch.tensor([2])).flatten(), covariance[2])


@pytest.mark.parametrize("objectives", [1, 2, 3, 5])
def test_a_climbs_gradient_agrees_with_differences(rand, objectives):
    x, query, key = rand(2, 20, 3), rand(2, 6, 3), ops.run_keys(0, 2)
    y = (x @ (4 * rand(3, objectives + 2) - 2)).sin() + 0.1 * rand(2, 20, objectives + 2)
    status = torch.where(x[..., 0] > 0.8, Status.FAILED, Status.OK).to(torch.int8)
    archive = Archive(x, y[..., 2:], y[..., :2] - 0.2, status, status[:, :0].bool())
    task = Task(surrogpu.problems.get("zdt1", variables=3).space, objectives, 2, 40)
    outlook = Outlook.of(task, archive, (blank_memory(key),) * 2, key)
    region = outlook.frontier.region(y[:, None, :0, 2:])

    def worth(x):
        belief, (chance, of_chance) = outlook.model.belief(x), outlook.log_chance(x)
        value, slopes = outlook.worth(region, belief.mean, belief.variance + 0.01, 1.7)
        return value + chance, belief.chain(*slopes()) + of_chance()

    steps = 1e-5 * torch.eye(3).double()
    expected = torch.stack([worth(query + s)[0] - worth(query - s)[0] for s in steps], 2) / 2e-5
    torch.testing.assert_close(worth(query)[1], expected, rtol=1e-3, atol=1e-3)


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
