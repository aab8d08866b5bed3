import gpytorch
import numpy as np
import pytest
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP

import surrogpu


def botorch_model(x, y):
    model = SingleTaskGP(x, y)
    mll = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    fit_gpytorch_mll(mll, optimizer_kwargs={"options": {"maxiter": 10}})
    return model


class PlainGP(gpytorch.models.ExactGP):
    def __init__(self, x, y):
        super().__init__(x, y[:, 0], gpytorch.likelihoods.GaussianLikelihood())
        self.kernel = gpytorch.kernels.RBFKernel()
        self.likelihood.noise = 1e-3 + 1e-4 * torch.rand(1)
        self.double()

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))


@pytest.mark.parametrize("build", [botorch_model, PlainGP])
def test_a_users_model_guides_the_search_repeatably(quick, build):
    problem = surrogpu.problems.get("zdt2", variables=3)
    algorithm = quick("tr_nsga2", surrogate=build, generations=12)
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (surrogpu.optimize(problem, algorithm, budget=24, runs=2) for _ in range(2))
    assert torch.equal(first.x, second.x)
    assert first.x[:, 14:, 1:].mean() < 0.2
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()  # noqa: NPY002
