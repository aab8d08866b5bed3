import numpy as np
import pytest
import sklearn.svm
import torch

from surrogpu.surrogates import SVR, smo


def sample(rand, runs, points):
    x = rand(runs, points, 5)
    return x, torch.stack(
        [x[..., 0], 4 * (6 * x[..., 1]).sin() * x[..., 2] + 10, 300 * x[..., 3]], 2
    )


def assert_matches(model, x, y, query, run=0, **settings):
    for output in range(y.shape[-1]):
        exact = sklearn.svm.SVR(tol=1e-6, **settings).fit(x, y[:, output]).predict(query[run])
        np.testing.assert_allclose(model.predict(query)[run, :, output], exact, atol=3e-3)


@pytest.mark.parametrize(
    "settings", [{}, {"C": 20.0, "epsilon": 0.01}, {"C": 0.1, "epsilon": 0.0, "gamma": 7.0}]
)
def test_predictions_match_scikit_learn(either_path, rand, settings):
    (x, y), query = sample(rand, 2, 151), rand(2, 50, 5)
    assert_matches(SVR(**settings).fit(x, y), x[1], y[1], query, 1, **settings)


def test_more_points_than_a_working_set(rand):
    (x, y), query = sample(rand, 1, 2501), rand(1, 50, 5)
    assert_matches(SVR().fit(x, y), x[0], y[0], query)


def test_a_warm_start_gives_the_same_model_in_fewer_steps(rand, monkeypatch):
    (x, y), query, calls = sample(rand, 2, 601), rand(2, 50, 5), []
    earlier = SVR().fit(x[:, :591], y[:, :591])
    steps = smo._steps
    monkeypatch.setattr(smo, "_steps", lambda *parts: calls.append(steps(*parts)))
    assert_matches(SVR().fit(x, y, memory=earlier.memory), x[0], y[0], query)
    warm = len(calls)
    SVR().fit(x, y)
    assert warm < 0.7 * (len(calls) - warm)


@pytest.mark.parametrize("change", ["rows", "late", "lost", "targets"])
def test_kernel_sums_are_reused_only_where_they_still_hold(rand, change):
    (x, y), query, svr = sample(rand, 2, 200), rand(2, 50, 5), SVR(gamma=2.0)
    before, after = torch.ones(2, 2, 200, dtype=torch.bool)
    before[0, :50], after[0, :50] = change != "late", change != "lost"
    earlier = svr.fit(x[:, :150], y[:, :150] * (-1 if change == "targets" else 1), before[:, :150])
    model = svr.fit(x, y, after, earlier.memory)
    for run in range(2):
        assert_matches(model, x[run, after[run]], y[run, after[run]], query, run, gamma=2.0)


def test_invalid_rows_duplicates_and_settings_per_run(rand):
    (x, y), query, valid = sample(rand, 3, 120), rand(3, 50, 5), rand(3, 120) > 0.3
    x[:, 60:], valid[2] = x[:, :60], False
    y[..., 0] = 2.5
    model = SVR(C=[1, 5, 1]).fit(x, y[..., :2], valid)
    for run, c in enumerate([1, 5]):
        assert_matches(model, x[run, valid[run]], y[run, valid[run], :2], query, run, C=c)
    assert model.predict(query).isfinite().all()
