"""Default Kriging against BoTorch's default SingleTaskGP: the fit, and the mean of 100 candidates."""

from collections.abc import Iterator

import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

import surrogpu
from benchmarks.timing import Row, seconds, timed

RUNS, HELD_OUT = 11, 1000
CASES = [("zdt1", 100), ("dtlz2", 200), ("zdt3", 300), ("welded_beam", 400), ("zdt1", 500)]


def sample(name: str, runs: int, points: int, seed: int) -> tuple[Tensor, Tensor]:
    problem = surrogpu.problems.get(name)
    x = surrogpu.ops.latin_hypercube(surrogpu.ops.run_keys(seed, runs), points, problem.variables)
    return x, problem.evaluate(problem.space.decode(x).flatten(0, 1))[0].unflatten(
        0, (runs, points)
    )


def botorch_fit(x: Tensor, y: Tensor) -> SingleTaskGP:
    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


@torch.no_grad()
def botorch_mean(models: list[SingleTaskGP], x: Tensor) -> Tensor:
    return torch.stack([model.posterior(rows).mean for model, rows in zip(models, x, strict=True)])


def error(predicted: Tensor, true: Tensor) -> float:
    """Root mean square error in standard deviations of each output, averaged over runs and outputs."""
    return float(((predicted - true).square().mean(1).sqrt() / true.std(1)).mean())


def case(name: str, points: int, seed: int = 0) -> Iterator[Row]:
    x, y = sample(name, RUNS, points, seed)
    unseen, truth = sample(name, RUNS, HELD_OUT, seed + 1)
    ours, model = timed(lambda: surrogpu.surrogates.Kriging().fit(x, y))
    # One model per run is BoTorch's faster way: a batch shares one slow line search.
    theirs, models = timed(lambda: [botorch_fit(*run) for run in zip(x, y, strict=True)])
    label = f"{name}, {points} points"
    yield Row(f"Kriging fit, {label}", "ms", 1e3 * ours / RUNS, "BoTorch", 1e3 * theirs / RUNS, 5)
    errors = error(model.predict(unseen), truth), error(botorch_mean(models, unseen), truth)
    yield Row(f"held-out error, {label}", "sd", errors[0], "BoTorch", errors[1], 1)
    few = unseen[:, :100].contiguous()
    ours, theirs = (
        seconds(lambda: model.predict(few), 15),
        seconds(lambda: botorch_mean(models, few), 5),
    )
    yield Row(f"Kriging mean, {label}", "ms", 1e3 * ours / RUNS, "BoTorch", 1e3 * theirs / RUNS, 10)


def rows() -> Iterator[Row]:
    list(case("zdt1", 20))  # Both sides load their code.
    for name, points in CASES:
        yield from case(name, points)
