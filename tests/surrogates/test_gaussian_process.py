import gpytorch
import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.optim import optimize_acqf
from gpytorch import kernels, means, priors
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.preprocessing import PolynomialFeatures

import surrogpu
from surrogpu import ops
from surrogpu.errors import UsageError
from surrogpu.surrogates import AdditiveGP, Data, GaussianProcess, GaussianProcessModel, Kriging
from surrogpu.surrogates.base import random_folds
from surrogpu.surrogates.gp.adapters import GPyTorchKernel
from surrogpu.surrogates.gp.batching import batched
from surrogpu.surrogates.gp.means import DEGREES
from surrogpu.surrogates.gp.posterior import Posterior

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


class Unbatched(kernels.Kernel):
    """Written without a thought for batches."""

    def __init__(self):
        super().__init__()
        self.log_rate = torch.nn.Parameter(torch.tensor(0.0))

    def forward(self, x1, x2, diag=False, **_):
        return 1 / (1 + self.log_rate.exp() * self.covar_dist(x1, x2, diag=diag, square_dist=True))


PROCESSES = {
    **{kind: Kriging(correlation=kind, trend="linear") for kind in CORRELATIONS},
    "shared": Kriging(ard=False, shared=True),
    "auto's": AdditiveGP(),
    "shared warp": AdditiveGP(shared=True, mean="linear"),
    "by name": GaussianProcess("gpytorch.kernels.RQKernel", means.LinearMean, "log"),
    "sum with priors": GaussianProcess(
        kernels.ScaleKernel(
            kernels.RBFKernel(
                ard_num_dims=2, active_dims=[0, 1], lengthscale_prior=priors.GammaPrior(3, 6)
            )
        )
        + kernels.LinearKernel() * kernels.PeriodicKernel(),
        means.ConstantMean(constant_prior=priors.NormalPrior(0, 1)),
    ),
    "unbatched": GaussianProcess(Unbatched(), means.ZeroMean(), shared=True),
}
each_process = pytest.mark.parametrize("process", PROCESSES.values(), ids=PROCESSES)


@each_process
def test_the_posterior_is_gpytorchs_exact_one(data, rand, process):
    x, y, query = data
    model = process.replace(nugget=1e-4, fit_steps=4).fit(x, y, rand(3, 40) > 0.2)
    own_points = torch.stack([query, query.flip(1)], 1)
    with (
        gpytorch.settings.fast_computations(False, False, False),
        gpytorch.settings.fast_pred_var(False),
    ):
        exact = gpytorch.models.ExactGP.__call__(model, own_points)
    ours, posterior = model(own_points), model._posterior
    torch.testing.assert_close(ours.mean, exact.mean, rtol=1e-6, atol=1e-6)
    # GPyTorch takes the trend as known, so its covariance lacks just that term.
    prediction = posterior.at(query)
    error = prediction.projected[:, 0][..., posterior.signs < 0]
    expected = (
        exact.covariance_matrix[:, 0]
        + error @ error.mT * model.covar_module.outputscale[:, :1, None]
    )
    torch.testing.assert_close(ours.covariance_matrix[:, 0], expected, rtol=1e-3, atol=1e-8)

    torch.testing.assert_close(model.predict(query), posterior.warp.inverse(prediction.mean))
    column = (
        posterior.covariance(prediction, torch.tensor([2, 2, 2]))[..., 0] * model._scale[:, 0] ** 2
    )
    torch.testing.assert_close(column, expected[:, 2], rtol=1e-3, atol=1e-8)
    torch.testing.assert_close(
        column[:, 2], prediction.variance[:, 2, 0] * model._scale[:, 0, 0] ** 2
    )


def likelihood_at(process, data, rand):
    x, y, _ = data
    likelihood = process.likelihood(data := Data(x, y, rand(3, 40) > 0.2))
    flat = rand(3 * likelihood.groups, sum(likelihood.counts))
    flat[:, -1] -= 6
    return likelihood, likelihood.training_data(data), flat


@each_process
def test_the_gradient_matches_finite_differences(data, rand, process):
    likelihood, training, flat = likelihood_at(process, data, rand)
    steps = 1e-5 * torch.eye(flat.shape[1]).double()
    ahead, behind = (
        torch.stack([likelihood.negative_log(flat + s * step, training)[0] for step in steps], 1)
        for s in (1, -1)
    )
    torch.testing.assert_close(
        likelihood.negative_log(flat, training)[1], (ahead - behind) / 2e-5, rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("correlation", CORRELATIONS)
def test_our_kernels_fit_as_gpytorchs_do_through_autograd(data, monkeypatch, correlation):
    monkeypatch.setattr(GPyTorchKernel, "first_step", 1.0)
    x, y, query = data
    x = (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True)
    options = {
        "ard_num_dims": 4,
        "lengthscale_constraint": gpytorch.constraints.Positive(torch.exp, torch.log),
    }
    nu = {"matern52": 2.5, "matern32": 1.5}.get(correlation)
    kernel = (kernels.MaternKernel(nu, **options) if nu else kernels.RBFKernel(**options)).double()
    kernel.lengthscale = 2
    common = {"nugget": 1e-4, "fit_steps": 5}
    general = GaussianProcess(kernel, **common).fit(x, y)
    ours = Kriging(correlation=correlation, lengthscale_prior=False, **common).fit(x, y)
    torch.testing.assert_close(general.memory, ours.memory, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(general.predict(query), ours.predict(query), rtol=1e-5, atol=1e-5)
    assert type(general.covar_module.base_kernel) is type(kernel)
    assert kernel.lengthscale.eq(2).all()


def test_the_additive_kernels_closed_forms_are_autograds(data, rand):
    likelihood, training, flat = likelihood_at(AdditiveGP(), data, rand)
    parameters, valid = likelihood.split(flat).kernel.clone().requires_grad_(), training.valid
    inputs = [part[::2] for part in training.kernel]
    state = likelihood.kernel.state(
        likelihood.kernel_basis, inputs, parameters.view(3, 2, -1), valid[::2]
    )
    pairs, pull = valid[:, None] & valid[..., None], rand(6, 40, 40)
    pull = (pull + pull.mT) * pairs
    matrix = likelihood.kernel.cross(state, data[0]).values.flatten(0, 1)
    (expected,) = torch.autograd.grad(matrix, parameters, pull / 2)
    gram = likelihood.kernel.gram(training.kernel, parameters.detach(), valid)
    torch.testing.assert_close(gram.matrix * pairs, matrix * pairs)
    torch.testing.assert_close(gram.backward(pull), expected, rtol=1e-5, atol=1e-5)

    scaled = (data[0][0] / state.matern.lengthscale[0, 0]).detach()
    features = state.splines(data[0])[0][0]
    by_sklearn = (
        torch.from_numpy(Matern(nu=2.5)(scaled)) * state.interaction[0, 0]
        + features * state.feature_variances[0, 0] @ features.T
    )
    torch.testing.assert_close(gram.matrix[0] * pairs[0], by_sklearn * pairs[0])


def test_a_gpytorch_kernel_is_batched_and_learns_a_period_for_each_run(rand):
    kernel = kernels.PeriodicKernel()
    kernel.period_length = 0.5
    x, query, period = rand(2, 30, 1), 3 + rand(2, 9, 1), torch.tensor([0.47, 0.52]).view(2, 1, 1)
    model = GaussianProcess(kernel, nugget=1e-6).fit(x, (2 * torch.pi * x / period).sin())
    torch.testing.assert_close(
        model.predict(query), (2 * torch.pi * query / period).sin(), atol=0.02, rtol=0
    )
    assert batched(kernel, "kernel", 1)._is_batched
    for wrong in (kernels.RBFKernel(ard_num_dims=3), "gpytorch.kernels.Nothing", 7):
        with pytest.raises(UsageError, match=r"[Kk]ernel"):
            GaussianProcess(wrong).fit(x, x)


@pytest.mark.parametrize("name", ["auto", "tr_nsga2", "parego"])
@pytest.mark.parametrize("process", ["auto's", "by name", "unbatched", "matern32"])
def test_any_process_works_in_any_algorithm(quick, name, process):
    role = "surrogate" if name == "tr_nsga2" else "model"
    algorithm = quick(name, **{role: PROCESSES[process]}, fit_steps=6)
    problem = surrogpu.Problem(
        lambda x: (x - 0.3).square().sum(1), variables=[(0, 1)] * 2, objectives=1
    )
    result = surrogpu.optimize(problem, algorithm, budget=23, runs=2, batch_size=3)
    assert result.f[:, 14:].amin(1).max() < 0.01


def test_the_fit_is_accurate_finds_idle_variables_and_learns_noise(rand):
    x, query = rand(2, 80, 4), rand(2, 200, 4)
    model = Kriging().fit(x, wavy(x))
    assert ((model.predict(query) - wavy(query)).std(1) < 0.02 * wavy(query).std(1)).all()
    lengthscale = model.covar_module.base_kernel.lengthscale
    assert (lengthscale[..., 3] > 10 * lengthscale.amin(3)).all()
    noisy = Kriging().fit(x, wavy(x) + (rand(2, 80, 2) - 0.5) * 12**0.5 * 0.2)
    np.testing.assert_allclose(noisy.likelihood.noise[..., 0].sqrt(), 0.2, rtol=0.35)


@pytest.mark.parametrize(
    "kriging",
    [
        Kriging(),
        AdditiveGP(),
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


@pytest.mark.parametrize(
    "process", [Kriging(), AdditiveGP(), PROCESSES["by name"].replace(warp=None)]
)
def test_it_drives_botorchs_acquisition_functions(data, process):
    x, y, query = data
    both, first = process.fit(x[:1], y[:1]), process.fit(x[:1], y[:1, :, :1])
    scalarised = ScalarizedPosteriorTransform(torch.tensor([1.0, 0]).double())
    functions = [
        (LogExpectedImprovement(first, y[0, :, 0].max()), 1),
        (LogExpectedImprovement(both, y[0, :, 0].max(), posterior_transform=scalarised), 1),
        (qLogNoisyExpectedImprovement(first, x[0]), 2),
        (qLogNoisyExpectedHypervolumeImprovement(both, [-2, 60], x[0], prune_baseline=True), 2),
    ]
    # That transform is for normal posteriors.
    for function, q in functions[:1] + functions[1 + isinstance(process, AdditiveGP) :]:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            found, _ = optimize_acqf(
                function, torch.tensor([[0.0] * 4, [1] * 4]).double(), q, 2, 32, {"maxiter": 20}
            )
        assert function(found[None]) >= function(query[0, : 3 * q].view(3, q, 4)).max()

    many = process.fit(x, y)
    posterior = many.posterior(query.expand(5, 3, 7, 4))
    torch.testing.assert_close(posterior.mean[4], many.predict(query), rtol=1e-3, atol=1e-2)
    torch.testing.assert_close(posterior.variance[4], many.variance(query), rtol=1e-2, atol=1e-5)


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
        refit = GaussianProcessModel(
            Posterior(model._posterior.likelihood, Data(x, y, rest), model.memory)
        )
        left_out = valid[1] & ~rest[1]
        torch.testing.assert_close(
            predicted[1, left_out], refit.predict(x)[1, left_out], rtol=1e-5, atol=1e-5
        )
