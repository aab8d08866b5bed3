import json
import re
import shutil

import pytest
import torch
from playwright.sync_api import sync_playwright

import surrogpu
from surrogpu import Choice, Objective, Optimizer, Problem, Real
from surrogpu.errors import UsageError
from surrogpu.results.analysis import SurrogateAnalysis
from surrogpu.surrogates.gp.posterior import Posterior

MARKUP = "</script><img src=x onerror=window.hacked=1><b>&amp;"


def running(objectives):
    """A job with failures, infeasible and pending designs, and markup wherever text can be."""
    names = [f"{MARKUP}{index}" for index in range(objectives)]
    problem = Problem(
        name=MARKUP,
        variables={MARKUP: Real(1, 9, log=True, unit="<i>"), "kind": Choice([MARKUP, "plain"])},
        objectives=dict.fromkeys(names, "maximise"),
        constraints={"c": ">= 1.5"},
    )
    optimizer = Optimizer(problem, "random", budget=40, directory="out")
    trials = optimizer.ask(30)
    x = trials.x[:25, :1]
    optimizer.tell(trials.ids[:25], -(x - torch.linspace(2, 8, objectives)).square(), x)
    optimizer.fail(trials.ids[25:27], MARKUP)
    return optimizer


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.mark.parametrize("objectives", [1, 2, 3, 7])
def test_the_report_of_a_running_job_draws_and_keeps_markup_as_text(browser, objectives):
    writer = running(objectives)
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on(
        "request", lambda request: request.url.endswith("report.html") or trouble.append(request)
    )
    page.goto(surrogpu.load("out").report().as_uri())
    assert page.inner_text("h1") == MARKUP
    assert "25 ok, 2 failed, 3 pending" in page.inner_text("body")
    assert page.locator(".figure").count() == page.locator(".js-plotly-plot").count() >= 7
    point = page.locator(".figure:has(.gtitle:text-is('Evaluations')) .scatterlayer .point").last
    point.scroll_into_view_if_needed()
    point.hover(force=True)
    assert f"{MARKUP} [<i>]: " in page.locator(".hovertext").text_content()
    assert not trouble and not page.evaluate("window.hacked") and not page.locator("img, b").count()
    page.close()
    writer.close()


def test_a_report_needs_no_result_yet():
    assert (
        "No feasible design"
        in Optimizer(Problem(variables=[(0, 1)], objectives=2), budget=1)
        .result()
        .report()
        .read_text()
    )


@pytest.fixture
def result():
    problem = Problem(
        lambda d: {"cost": d["x"] ** 2, "gain": 10 * d["x"]},
        variables={"x": (0, 1), "idle": (0, 1)},
        objectives={"cost": "minimise", "gain": Objective("maximise")},
    )
    return surrogpu.optimize(
        problem, "random", budget=21, start=[[i / 20, i * 0.37 % 1] for i in range(21)]
    )


def test_choosing_a_design(result):
    assert result.knee()["x"] == 0.5
    assert result.best({"gain": 1})["gain"] == 10
    assert result.best({"gain": 1, "cost": 1})["x"] == 0.6
    assert result.best({"gain": 1}, {"cost": "<= 0.1"})["x"] == 0.3
    with pytest.raises(UsageError, match="loosen"):
        result.best(limits={"gain": ">= 11"})


def test_what_if(result):
    models = result.surrogate()
    estimate = models.predict({"x": 0.33, "idle": 0.5}).iloc[0]
    assert [estimate.cost, estimate.gain] == pytest.approx([0.33**2, 3.3], rel=0.01)
    assert (models.accuracy().r2 > 0.99).all()
    assert models.importance().gain.tolist() == pytest.approx([1, 0], abs=0.1)


def test_importances_of_many_variables_cost_no_more_predictions_than_of_few(rand, monkeypatch):
    x = rand(60, 200)
    schema = Problem(variables=[(0, 1)] * 200, objectives=1).schema
    models = SurrogateAnalysis(schema, x, 3 * x[:, 7:8] + x[:, 90:91], x[:, :0], noisy=False)
    sizes, median = [], Posterior.median
    monkeypatch.setattr(Posterior, "median", lambda *a: sizes.append(a[1].shape[1]) or median(*a))
    shares = models.importance().iloc[:, 0]
    assert shares.iloc[[7, 90]].tolist() == pytest.approx([0.9, 0.1], rel=0.3)
    assert sum(sizes) <= 65 * 1024


def test_the_hypervolume_over_time_rises_to_one(result):
    first = re.search(r'application/json">(.*?)</script>', result.report().read_text())[1]
    curve = json.loads(first)["data"][0]["y"]
    assert curve == sorted(curve) and curve[0] < 0.5 and curve[-1] == 1


def test_a_noisy_problem_has_an_estimated_front_beside_the_measured_one(rand):
    problem = Problem(variables=[(0, 1)] * 2, objectives=2, noisy=True)
    optimizer = Optimizer(problem, "random", budget=80)
    trials = optimizer.ask()
    true = torch.stack([trials.x[:, 0], 1 - trials.x[:, 0] + trials.x[:, 1]], 1)
    optimizer.tell(trials.ids, true + 0.4 * (rand(80, 2) - 0.5))
    result = optimizer.result()
    estimated, measured = result.estimated_front(), result.front()
    error = abs(estimated[["f1", "f2"]].to_numpy() - true[estimated.index.tolist()].numpy())
    assert error.mean() < (measured.f - true[measured.evaluation]).abs().mean() / 2
    assert (error < 4 * estimated[["f1_std", "f2_std"]]).all(axis=None)
    assert all(
        text in result.report().read_text()
        for text in ("beside its estimate", '"error_y": {"array')
    )
