"""auto on hard and large cases. Each runs in a process of its own, so that its peak memory is its own."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

import surrogpu
from benchmarks.quality import cases
from surrogpu import Optimizer, Result, problems


def _run(
    name: str, algorithm: str = "auto", shape: dict[str, int] | None = None, **options: Any
) -> Result:
    return surrogpu.optimize(problems.get(name, **shape or {}), algorithm, device="cpu", **options)


def _gap(result: Result) -> float:
    """On ZDT1 of any size, whose front is the same."""
    best = float(cases.reference("zdt1")["hypervolume"])
    return 1 - result.indicator("hypervolume", [cases.REFERENCE] * 2).item() / best


def segments() -> str:
    front, result = problems.get("zdt3").dense_front, _run("zdt3", budget=200, runs=11)
    pieces = front.tensor_split((front[:, 0].diff() > 0.02).nonzero().flatten() + 1)
    # A segment is found by a design within 0.01 of it.
    found = torch.stack(
        [torch.cdist(result.f, piece[::20]).amin((1, 2)) < 0.01 for piece in pieces]
    )
    return f"ZDT3 after 200: all {len(pieces)} segments in {int(found.all(0).sum())} runs of 11"


def zdt4() -> str:
    igd = _run("zdt4", budget=500, runs=11).indicator("igd", problems.get("zdt4").reference_front())
    return f"ZDT4 after 500: median dense IGD {igd.median():.3g}, from {igd.min():.3g} to {igd.max():.3g}"


def variables() -> str:
    results = [
        _run("zdt1", name, {"variables": 100}, budget=2000, batch_size=50)
        for name in ("auto", "nsga2")
    ]
    igd = [r.indicator("igd_plus", problems.get("zdt1").reference_front()).item() for r in results]
    return "ZDT1 in 100 variables, auto and NSGA-II: gaps {:.3g} and {:.3g}, IGD+ {:.3g} and {:.3g}".format(
        *map(_gap, results), *igd
    )


def objectives() -> str:
    shape, front = {"objectives": 10}, problems.get("dtlz2", objectives=10).reference_front()
    results = (_run("dtlz2", name, shape, budget=500, batch_size=100) for name in ("auto", "nsga3"))
    igd = [result.indicator("igd_plus", front).item() for result in results]
    return "DTLZ2 in 10 objectives after 500, auto and NSGA-III: IGD+ {:.3g} and {:.3g}".format(
        *igd
    )


def evaluations() -> str:
    problem, seconds = problems.get("zdt1"), []
    optimizer = Optimizer(problem, "auto", budget=10_000, batch_size=100, device="cpu")
    while not optimizer.done:
        began, trials = time.process_time(), optimizer.ask()
        seconds.append((optimizer.asked, time.process_time() - began))
        optimizer.tell(trials.ids, *problem.evaluate(trials.x))
    early, late = (
        statistics.mean(s for n, s in seconds if 0.7 * size <= n <= 1.3 * size)
        for size in (1000, 10_000)
    )
    gaps = _gap(optimizer.result()), _gap(_run("zdt1", "nsga2", budget=10_000))
    return (
        f"ZDT1: a round takes {early:.2f} s at 1,000 and {late:.2f} s at 10,000; gaps of auto and "
        f"NSGA-II {gaps[0]:.2g} and {gaps[1]:.2g}"
    )


def speed() -> str:
    from benchmarks.quality.peers import gp_sampler

    def cost(work: Callable[[], Any]) -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    _run("zdt1", budget=20)
    ours = [
        cost(lambda b=b, r=r: _run("zdt1", budget=100, batch_size=b, runs=r)) / r
        for b, r in ((1, 1), (1, 11), (10, 1))
    ]
    theirs = cost(lambda: gp_sampler("zdt1", cases.problem("zdt1"), 100, 0))
    return "ZDT1, s per run: {:.2f} alone, {:.2f} among 11, {:.2f} ten at a time; Optuna {:.1f}".format(
        *ours, theirs
    )


TARGETS = {
    target.__name__: target
    for target in (segments, zdt4, variables, objectives, evaluations, speed)
}


def _measured(name: str) -> str:
    text, usage = TARGETS[name](), resource.getrusage(resource.RUSAGE_SELF)
    return f"{text} ({usage.ru_utime:.0f} s, {usage.ru_maxrss / 2**20:.2f} GiB)"


def show(*names: str) -> None:
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for line in pool.map(_measured, names or TARGETS):
            print(line, flush=True)
