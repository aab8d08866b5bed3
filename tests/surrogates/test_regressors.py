import numpy as np
import pytest
import torch
from scipy.interpolate import RBFInterpolator
from sklearn.linear_model import Ridge

from surrogpu import ops
from surrogpu.errors import UsageError
from surrogpu.surrogates import RBF, SVR, Kriging, Network, ScikitLearn
from surrogpu.surrogates.base import random_folds
from surrogpu.surrogates.local import LocalKriging, LocalWarmStart


def smooth(x):
    return torch.stack([(3 * x[..., 0]).sin() + x[..., 1], 1e4 * x[..., 2].square()], -1)


def test_rbf_matches_scipy_and_bears_repeats(rand):
    x, query, valid = rand(3, 50, 4), rand(3, 9, 4), rand(3, 50) > 0.2
    x[0, 25:], valid[2] = x[0, :25], False
    predicted = RBF().fit(x, smooth(x), valid).predict(query)
    expected = RBFInterpolator(x[1, valid[1]], smooth(x)[1, valid[1]], kernel="cubic")(query[1])
    np.testing.assert_allclose(predicted[1], expected, rtol=1e-4, atol=1e-5)
    assert (predicted[0] - smooth(query[0])).abs()[:, 0].max() < 0.3
    assert predicted.isfinite().all()


def test_the_network_learns_and_goes_on_from_its_memory(rand):
    x, query = rand(3, 200, 4), rand(3, 100, 4)

    def error(model):
        return ((model.predict(query) - smooth(query)).std(1) / smooth(query).std(1)).max()

    trained = Network().fit(x, smooth(x))
    assert error(trained) < 0.08
    brief = Network(training_steps=20, learning_rate=0.001)
    assert error(brief.fit(x, smooth(x), memory=trained.memory)) < 0.2 * error(
        brief.fit(x, smooth(x))
    )


def test_scikit_learn_regressors_predict_and_cross_validate_as_they_do_alone(rand):
    x, key = rand(2, 23, 4), ops.run_keys(0, 2)
    y, folds = smooth(x), random_folds(key, 23, 4)
    surrogate = ScikitLearn(regressor=Ridge(), parameters={"alpha": 0.3})
    held_out, _ = surrogate.held_out(x, y, torch.ones(2, 23, dtype=torch.bool), folds, None, key)
    left_out = torch.isin(torch.arange(23), folds[1, 3])
    alone = Ridge(0.3).fit(x[1, ~left_out], y[1, ~left_out])
    np.testing.assert_allclose(held_out[1, left_out], alone.predict(x[1, left_out]))


def test_each_point_is_put_to_its_nearest_centres_model(rand):
    x, query, key = rand(2, 70, 3), rand(2, 150, 3), ops.run_keys(0, 2)
    local = LocalKriging(model=Kriging(), local_points=30, points_per_centre=15)
    models = local.fit(
        x, smooth(x), torch.ones(2, 70, dtype=torch.bool), LocalWarmStart.blank(key, 3), key
    )
    assert models.memory.centres.shape == (2, 4, 3)
    nearest = torch.cdist(query, models.memory.centres).argmin(2)
    for ours, by_every_model in zip(
        models.moments(query), models.model.moments(query.repeat_interleave(4, 0)), strict=True
    ):
        expected = by_every_model.view(2, 4, 150, 2).take_along_dim(nearest[:, None, :, None], 1)[
            :, 0
        ]
        torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("surrogate", [Kriging(), SVR(), RBF(), Network(training_steps=2)])
def test_points_of_another_shape_are_refused(rand, surrogate):
    x = rand(2, 12, 4)
    model = surrogate.fit(x.numpy(), smooth(x).numpy())
    assert model.predict(x.float()).shape == (2, 12, 2)
    for wrong in (x[..., :1], x[0], x[:1]):
        with pytest.raises(UsageError, match=r"shape \(2, points, 4\)"):
            model.predict(wrong)
