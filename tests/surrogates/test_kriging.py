import gpytorch
import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.optim import optimize_acqf
from scipy.spatial.distance import cdist
from sklearn.preprocessing import PolynomialFeatures

from surrogpu import ops
from surrogpu.algorithms.selection_error import random_folds
from surrogpu.ops.scaling import mean_and_deviation
from surrogpu.surrogates import Data, Kriging, KrigingModel
from surrogpu.surrogates.kriging.likelihood import negative_log_likelihood, standardise
from surrogpu.surrogates.kriging.trend import DEGREES

CORRELATIONS = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}


def wavy(x):
    return torch.stack(
        [(5 * x[..., 0]).sin() + x[..., 1] * x[..., 2], 100 + (4 * x[..., 1]).cos() * 30], -1
    )


@pytest.fixture
def data(rand):
    x = rand(3, 40, 4)
    return x, wavy(x), rand(3, 7, 4)


@pytest.mark.parametrize("correlation", CORRELATIONS)
@pytest.mark.parametrize("trend", DEGREES)
@pytest.mark.parametrize(("ard", "shared"), [(True, False), (False, True)])
def test_mean_and_covariance_match_the_closed_form(data, correlation, trend, ard, shared):
    x, y, query = data
    model = Kriging(
        correlation=correlation, trend=trend, ard=ard, shared=shared, nugget=1e-5, fit_nugget=False
    ).fit(x, y)
    joint, terms = model(query.unsqueeze(1)), PolynomialFeatures(DEGREES[trend]).fit_transform
    for run, output in [(0, 1), (2, 0)]:
        lengthscale = model.covar_module.base_kernel.lengthscale[run, 0 if shared else output]
        a, b, values = x[run] / lengthscale, query[run] / lengthscale, y[run, :, output].numpy()
        big, r, prior = (
            CORRELATIONS[correlation](cdist(*pair)) for pair in [(a, a), (a, b), (b, b)]
        )
        inverse, known, asked = (
            np.linalg.inv(big + 1e-5 * np.eye(40)),
            terms(x[run]),
            terms(query[run]),
        )
        gram = known.T @ inverse @ known
        beta = np.linalg.solve(gram, known.T @ inverse @ values)
        residual, u = values - known @ beta, known.T @ inverse @ r - asked.T
        mean = asked @ beta + r.T @ inverse @ residual
        covariance = (
            residual
            @ inverse
            @ residual
            / 40
            * (prior - r.T @ inverse @ r + u.T @ np.linalg.solve(gram, u))
        )

        for ours in (model.predict(query)[run, :, output], joint.mean[run, output]):
            np.testing.assert_allclose(ours, mean, rtol=1e-6, atol=1e-6)
        slack = 1e-3 * covariance.max()
        np.testing.assert_allclose(
            model.variance(query)[run, :, output], covariance.diagonal(), atol=slack
        )
        np.testing.assert_allclose(joint.covariance_matrix[run, output], covariance, atol=slack)


@pytest.mark.parametrize("correlation", CORRELATIONS)
@pytest.mark.parametrize("shared", [False, True])
def test_cached_weights_match_gpytorchs_exact_posterior(data, rand, correlation, shared):
    x, y, query = data
    model = Kriging(correlation=correlation, trend="linear", shared=shared, nugget=1e-5).fit(
        x, y, rand(3, 40) > 0.2
    )
    with (
        gpytorch.settings.fast_computations(False, False, False),
        gpytorch.settings.fast_pred_var(False),
    ):
        exact = gpytorch.models.ExactGP.__call__(model, query.unsqueeze(1).expand(3, 2, 7, 4))
    torch.testing.assert_close(model.predict(query), exact.mean.mT, rtol=1e-6, atol=1e-6)
    # GPyTorch takes the trend as known, so its variance lacks just that term.
    trend_term = model._project(query.unsqueeze(1))[2].square().sum(
        2
    ) * model.process_variance.unsqueeze(2)
    expected = exact.covariance_matrix.diagonal(0, 2, 3) + trend_term
    torch.testing.assert_close(model.variance(query).mT, expected, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("correlation", CORRELATIONS)
@pytest.mark.parametrize("groups", [1, 2])
def test_the_gradient_matches_finite_differences(data, rand, correlation, groups):
    x, y, _ = data
    systems = standardise(Data(x, y, rand(3, 40) > 0.2), 1, groups)
    logs = torch.cat([rand(3 * groups, 4), rand(3 * groups, 1) - 6], 1)

    def at(logs):
        return negative_log_likelihood(correlation, systems, logs[:, :4].exp(), logs[:, 4].exp())

    numeric = torch.stack(
        [(at(logs + step)[0] - at(logs - step)[0]) / 2e-5 for step in 1e-5 * torch.eye(5).double()],
        1,
    )
    torch.testing.assert_close(torch.column_stack(at(logs)[1:]), numeric, rtol=1e-4, atol=1e-5)


def test_the_fit_is_accurate_finds_idle_variables_and_learns_noise(rand):
    x, query = rand(2, 80, 4), rand(2, 200, 4)
    model = Kriging().fit(x, wavy(x))
    assert ((model.predict(query) - wavy(query)).std(1) < 0.02 * wavy(query).std(1)).all()
    assert (model.lengthscale[..., 3] > 10 * model.lengthscale.amin(3)).all()
    noisy = Kriging().fit(x, wavy(x) + (rand(2, 80, 2) - 0.5) * 12**0.5 * 0.2)
    np.testing.assert_allclose(noisy.likelihood.noise[..., 0].sqrt(), 0.2, rtol=0.35)


@pytest.mark.parametrize(
    "kriging",
    [
        Kriging(),
        Kriging.dace("quadratic"),
        Kriging(correlation="gaussian", nugget=1e-300, fit_nugget=False),
    ],
)
def test_duplicates_constants_and_odd_scales_do_not_break_it(rand, kriging):
    x = rand(2, 15, 4).repeat(1, 3, 1)
    x[..., 3] = 0.5
    y = torch.stack(
        [torch.full_like(x[..., 0], 7.3), x[..., 0].sin() * 1e-15, x[..., 1].exp() * 1e15], 2
    )
    model = kriging.fit(x, y)
    assert ((model.predict(x) - y).abs() <= 0.02 * y.abs().amax(1, keepdim=True)).all()
    variance = model.variance(rand(2, 5, 4))
    assert (variance.isfinite() & (variance >= 0)).all()


def test_invalid_rows_are_as_if_absent_and_an_empty_run_harms_nobody(data):
    x, y, query = data
    spoiled = y.clone()
    spoiled[0, 30:], spoiled[1] = torch.nan, torch.inf
    kriging = Kriging(trend="linear", nugget=1e-6)
    model = kriging.fit(x, spoiled)
    assert model.predict(query).isfinite().all()
    assert torch.equal(model.predict(query)[2], kriging.fit(x, y).predict(query)[2])
    alone = kriging.fit(x[:1, :30], y[:1, :30])
    torch.testing.assert_close(
        model.predict(query)[:1], alone.predict(query[:1]), rtol=1e-5, atol=1e-5
    )
    torch.testing.assert_close(
        model.variance(query)[:1], alone.variance(query[:1]), rtol=1e-2, atol=1e-8
    )


def test_hyperparameters_wait_until_the_data_have_grown(data):
    x, y, _ = data
    kriging = Kriging(refit_growth=0.2)
    first = kriging.fit(x[:, :30], y[:, :30]).memory
    assert torch.equal(kriging.fit(x[:, :35], y[:, :35], memory=first).memory, first)
    assert not torch.equal(kriging.fit(x, y, memory=first).memory, first)


def test_it_drives_botorchs_acquisition_functions(data):
    x, y, query = data
    both, first = Kriging().fit(x[:1], y[:1]), Kriging().fit(x[:1], y[:1, :, :1])
    scalarised = ScalarizedPosteriorTransform(torch.tensor([1.0, 0]).double())
    functions = [
        (LogExpectedImprovement(first, y[0, :, 0].max()), 1),
        (LogExpectedImprovement(both, y[0, :, 0].max(), posterior_transform=scalarised), 1),
        (qLogNoisyExpectedImprovement(first, x[0]), 2),
        (qLogNoisyExpectedHypervolumeImprovement(both, [-2, 60], x[0], prune_baseline=True), 2),
    ]
    for function, q in functions:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            found, _ = optimize_acqf(
                function, torch.tensor([[0.0] * 4, [1] * 4]).double(), q, 2, 32, {"maxiter": 20}
            )
        assert wavy(found)[:, 0].max() > y[0, :, 0].quantile(0.7)

    batched = Kriging().fit(x, y)
    posterior = batched.posterior(query.expand(5, 3, 7, 4))
    torch.testing.assert_close(posterior.mean[4], batched.predict(query))
    torch.testing.assert_close(posterior.variance[4], batched.variance(query), rtol=1e-2, atol=1e-5)


def test_conditioning_on_a_point_removes_its_uncertainty(data):
    x, y, query = data
    model = Kriging(fit_nugget=False).fit(x[:, :15], y[:, :15])
    more = model.condition_on_observations(query, wavy(query))
    torch.testing.assert_close(more.predict(query), wavy(query), rtol=1e-4, atol=1e-3)
    assert more.variance(query).sum() < 0.01 * model.variance(query).sum()


@pytest.mark.parametrize("shared", [False, True])
def test_all_folds_from_one_inverse_match_refitting_without_each(data, rand, shared):
    x, y, _ = data
    valid, folds = rand(3, 40) > 0.1, random_folds(ops.run_keys(0, 3), 40, 7)
    model = Kriging(trend="linear", shared=shared, nugget=1e-5, fit_nugget=False).fit(x, y, valid)
    predicted = model.held_out(folds)
    for rows in folds[1]:
        rest = valid & ~torch.isin(torch.arange(40), rows)
        lengthscale = model.lengthscale.squeeze(2) / mean_and_deviation(x, rest)[1]
        refit = KrigingModel(
            Data(x, y, rest), "matern52", 1, lengthscale, model.nugget.view(3, -1), model.memory
        )
        left_out = valid[1] & ~rest[1]
        torch.testing.assert_close(
            predicted[1, left_out], refit.predict(x)[1, left_out], rtol=1e-5, atol=1e-5
        )
