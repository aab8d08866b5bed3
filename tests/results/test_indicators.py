import numpy as np
import pytest
import scipy.stats
import torch
from pymoo.indicators.gd import GD
from pymoo.indicators.igd import IGD
from pymoo.indicators.igd_plus import IGDPlus

from surrogpu import indicators, ops
from surrogpu.errors import UsageError
from surrogpu.reports.comparison import marked_medians
from surrogpu.results.statistics import rank_sum_test, signed_rank_test


@pytest.mark.parametrize("objectives", [2, 3])
def test_distances_match_pymoo_at_any_count(rand, objectives):
    f, valid, front, at = (
        rand(4, 50, objectives),
        rand(4, 50) > 0.3,
        rand(9, objectives) / 3,
        [50, 7, 21],
    )
    oracles = {
        "igd": IGD(front.numpy()),
        "igd_plus": IGDPlus(front.numpy()),
        "gd": GD(front.numpy()),
    }
    oracles["epsilon"] = lambda points: (points[:, None] - front.numpy()).max(2).min(0).max()
    for name, oracle in oracles.items():
        scores = getattr(indicators, name)(f, front, valid, at)
        for column, count in enumerate(at):
            best = (ops.front_rank(f[:, :count], valid[:, :count]) == 0)[2]
            assert scores[2, column] == pytest.approx(oracle(f[2, :count][best].numpy()))


def test_hypervolume_by_hand():
    f = torch.tensor([[[1.0, 3.0], [torch.nan, 0.0], [2.0, 1.0], [0.0, 5.0]]])
    assert indicators.hypervolume(f, [4, 4], at=[0, 1, 2, 3, 4]).tolist() == [[0, 3, 3, 7, 7]]
    assert indicators.hypervolume(f, [4, 4]).tolist() == [7]
    assert indicators.igd(f, [[0, 0]], at=0).tolist() == [np.inf]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("hv", [1, 1]), "choose from"),
        (("igd", [1, 1]), "a front"),
        (("hypervolume", [1]), "a point"),
        (("hypervolume", [1, 1], None, 9), "from 0 to the 5"),
    ],
)
def test_bad_arguments(rand, arguments, message):
    with pytest.raises(UsageError, match=message):
        indicators.indicator(arguments[0], rand(1, 5, 2), *arguments[1:])


def test_wilcoxon_tests():
    low = np.arange(11.0)
    assert rank_sum_test(low, low + 20) == pytest.approx(8.1e-5, rel=0.01)  # As on the slides.
    assert signed_rank_test(low, low**2 - 9) == scipy.stats.wilcoxon(low, low**2 - 9).pvalue
    assert rank_sum_test([np.inf] * 3, [np.inf] * 3) == signed_rank_test(low, low) == 1


def test_marks():
    low = np.arange(11.0)
    samples = {"a": low + 20, "b": low, "c": low + 1}
    assert marked_medians(samples) == {"a": "25 -", "b": "5 *", "c": "6 ="}
    assert marked_medians(samples, higher_is_better=True)["a"] == "25 *"
