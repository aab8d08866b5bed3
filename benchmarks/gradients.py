"""What whole jobs would cost if autograd took the place of each gradient that is in closed form."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

import surrogpu
from benchmarks.timing import Row, timed
from surrogpu.algorithms.bayesian import criterion
from surrogpu.algorithms.bayesian.ehvi import ExpectedHypervolumeImprovement
from surrogpu.backend.gradients import with_backward
from surrogpu.backend.trees import tree_map
from surrogpu.surrogates import GaussianProcess, Kriging
from surrogpu.surrogates.gp.likelihood import Likelihood
from surrogpu.surrogates.gp.posterior import Posterior

_improvement = ExpectedHypervolumeImprovement.with_backward
_negative_log = Likelihood.negative_log
_log_below = criterion._log_below


def _acquisition(self: Any, mean: Any, deviation: Any, context: Any) -> Any:
    return with_backward(lambda *both: _improvement(self, *both, context)[0], mean, deviation)


def _likelihood(self: Any, flat: Any, data: Any, with_gradient: bool = True) -> Any:
    if not with_gradient:
        return _negative_log(self, flat, data, False)
    with torch.inference_mode(False):
        data = tree_map(lambda part: part.clone() if part.is_inference() else part, data)
    value, backward = with_backward(lambda flat: _negative_log(self, flat, data, False)[0], flat)
    return value.clone(), backward(torch.ones_like(value))[0]


def _feasibility(limit: Any, mean: Any, deviation: Any) -> Any:
    value, backward = with_backward(lambda *both: _log_below(limit, *both)[0], mean, deviation)
    return value, lambda: backward(torch.ones_like(value))


def _auto(problem: str, budget: int, **sizes: int) -> Any:
    return partial(surrogpu.optimize, surrogpu.problems.get(problem, **sizes), budget=budget)


def _kriging(seed: int) -> None:
    x = torch.rand(11, 100, 10, dtype=torch.float64, generator=torch.manual_seed(seed))
    Kriging().fit(x, surrogpu.problems.get("zdt1").function(x.flatten(0, 1)).view(11, 100, 2))


def rows() -> Iterator[Row]:
    improvement = patch.multiple(
        ExpectedHypervolumeImprovement,
        with_backward=_acquisition,
        forward=lambda *arguments: _improvement(*arguments)[0],
    )
    likelihood = patch.object(Likelihood, "negative_log", _likelihood)
    for what, job, swap in (
        ("boxes, auto on ZDT1", _auto("zdt1", 70), improvement),
        ("rays, auto on DTLZ2 in 5 objectives", _auto("dtlz2", 50, objectives=5), improvement),
        (
            "chance of feasibility, auto on TNK",
            _auto("tnk", 40),
            patch.object(criterion, "_log_below", _feasibility),
        ),
        (
            "posterior, auto on ZDT1",
            _auto("zdt1", 70),
            patch.object(Posterior, "has_backward", False),
        ),
        ("likelihood, auto on ZDT1", _auto("zdt1", 70), likelihood),
        ("likelihood, Kriging's fit", _kriging, likelihood),
    ):
        pairs = []
        for seed in range(6):
            ours = timed(partial(job, seed=seed))[0]
            with ExitStack() as stack:
                stack.enter_context(patch.object(GaussianProcess, "has_backward", lambda _: False))
                stack.enter_context(swap)
                pairs.append((ours, timed(partial(job, seed=seed))[0]))
        ours, general = map(statistics.fmean, zip(*pairs[1:], strict=True))
        yield Row(what, "s", ours, "autograd", general, 1.2)
