"""Conclusions that chance alone must not lead to."""

from pathlib import Path

import moocore
import numpy as np
import pandas as pd
import pytest
import torch

from surrogpu import Integer, Optimizer, Problem, optimize
from surrogpu.reports.comparison import marked_medians
from surrogpu.reports.ranking import findings
from surrogpu.reports.study import _growing_volume
from surrogpu.results.merging import Merged


def merged(scores):
    settings, runs = scores.shape
    frame = pd.DataFrame(
        {
            "problem": "p",
            "algorithm": "a",
            "eta": np.arange(settings).repeat(runs),
            "seed": 0,
            "run": np.tile(np.arange(runs), settings),
            "finished": True,
            "igd_plus": scores.ravel(),
        }
    )
    return findings(Merged(frame, [])).tables


def p_values(scores):
    return [row[-1] for row in merged(scores)["ranks"].rows[1:]]


@pytest.mark.parametrize(("settings", "runs"), [(2, 11), (5, 15), (20, 11), (128, 11)])
def test_equal_settings_rarely_differ_and_a_worse_one_does(settings, runs):
    draws = np.random.default_rng(0).uniform(1, 2, (40, settings, runs))
    assert sum(min(map(float, p_values(scores))) < 0.05 for scores in draws) <= 4
    draws[0, 0] -= 1
    draws[0, 1] += 1
    assert float(p_values(draws[0])[-1]) < 0.05


def test_equal_algorithms_are_rarely_marked_worse():
    draws = np.random.default_rng(0).normal(size=(60, 12, 11))
    cells = [marked_medians(dict(enumerate(scores))).values() for scores in draws]
    assert sum(any(cell.endswith("-") for cell in row) for row in cells) <= 4


def test_too_few_runs_are_no_tie():
    apart = np.array([[1.0, 2, 3], [7, 8, 9]])
    assert marked_medians({"a": apart[0], "b": apart[1]}) == {"a": "2 *", "b": "8 ?"}
    assert marked_medians({"a": np.arange(6), "b": np.arange(6) + 9})["b"].endswith("-")
    assert p_values(apart) == ["too few runs"]


def test_a_setting_without_effect_explains_nothing():
    scores = np.random.default_rng(1).uniform(1, 2, (30, 8, 2))
    assert np.median([float(merged(each)["effects"].rows[0][2]) for each in scores]) < 0.15


def test_on_a_noisy_problem_the_choice_is_not_the_luckiest_draw():
    x = np.linspace(0, 1, 81)
    y = 4 * (x - 0.3) ** 2 + np.random.default_rng(0).normal(0, 0.1, len(x))
    y[52] = y.min() - 0.05
    problem = Problem(variables={"x": (0, 1)}, objectives={"y": "min"}, noisy=True)
    result = Optimizer(problem, budget=1, warm_start={"x": x, "y": y}).result()
    assert result.front().evaluation.tolist() == [52]
    for choice in (result.best(), result.knee()):
        assert choice["x"] == pytest.approx(0.3, abs=0.08)
        assert choice["y"] == y[x == choice["x"]]
        assert choice["y_estimate"] == pytest.approx(0, abs=3 * choice["y_estimate_std"])
    assert "y_estimate" in result.report().read_text()


@pytest.mark.parametrize("noisy", [False, True])
def test_one_vast_design_is_shown_everywhere(noisy):
    sizes = [900, 1500, 2100, 2600, 3900, 5000, 7 * 10**9]
    rows = [{"n": n, "size": size, "loss": 1 / (n + 1)} for n, size in enumerate(sizes)]
    goals = {"size": "min", "loss": "min"}
    problem = Problem(variables={"n": Integer(0, 9)}, objectives=goals, noisy=noisy)
    result = Optimizer(problem, budget=1, warm_start=rows).result()
    assert len(result.front().f) == 7
    assert result.best(weights={"loss": 1})["size"] == sizes[-1]
    assert result.estimated_front()["size"].max() == sizes[-1]
    assert "7e+09" in result.report().read_text()


def test_the_reports_estimate_follows_the_exact_hypervolume(rand):
    room = rand(40, 6)
    exact = torch.tensor([moocore.hypervolume(-room[:n].numpy(), ref=0) for n in (5, 15, 40)])
    estimate = _growing_volume(room)[[4, 14, 39]]
    assert (estimate / estimate[-1]).tolist() == pytest.approx(
        (exact / exact[-1]).tolist(), abs=0.06
    )


@pytest.mark.parametrize("noisy", [False, True])
def test_a_whole_job_with_the_most_objectives(noisy):
    centres = torch.linspace(0, 1, 32)
    problem = Problem(
        lambda x: (x[:, :1] - centres).abs() + x[:, 1:],
        variables=[(0, 1)] * 2,
        objectives=32,
        noisy=noisy,
    )
    result = optimize(problem, budget=12, batch_size=4)
    assert result.knee()["f32"] >= 0
    assert "Hypervolume" in Path(result.report()).read_text()
