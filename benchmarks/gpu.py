"""Warm timings on a CUDA device: `python -m benchmarks.gpu`. Each row prints as it finishes."""

import argparse
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import torch

import surrogpu
from benchmarks import kriging, nsga2
from benchmarks.timing import Row, seconds, show, show_header, timed

GENERATIONS = 40


def _job(name: str, budget: int, **options: Any) -> float:
    zdt1, options = surrogpu.problems.get("zdt1"), {"compile": False} | options
    surrogpu.optimize(zdt1, name, budget=min(budget, 40 if name == "auto" else 300), **options)
    return timed(lambda: surrogpu.optimize(zdt1, name, budget=budget, **options))[0]


def _generation(runs: int, device: str, compiled: bool) -> float:
    """Milliseconds of ask, evaluate and tell, without the start and the result's copy to the host."""
    zdt1, budget = surrogpu.problems.get("zdt1"), 100 * (2 * GENERATIONS + 1)
    optimizer = surrogpu.Optimizer(
        zdt1, "nsga2", budget=budget, runs=runs, device=device, compile=compiled
    )

    def generations() -> None:
        for _ in range(GENERATIONS):
            trials = optimizer.ask()
            optimizer.tell(trials.ids, *zdt1.evaluate(trials.x))

    return 1e3 * seconds(generations, 1) / GENERATIONS


def rows(device: str, shrink: int) -> Iterator[Row]:
    """The rows that compile come last, so that running out of time loses the least."""
    many = 1024 // shrink
    what, time = f"tr_nsga2, {many} runs of 500", _job("tr_nsga2", 500, runs=many, device=device)
    yield Row(what, "s", time, "the target", 10, 1)
    time = _job("auto", 500, runs=many // 4, batch_size=10, device=device)
    yield Row(f"auto, {many // 4} runs of 500, ten at a time", "s", time, "the target", 15, 1)

    x, y = (part.to(device) for part in kriging.sample("zdt1", many // 2, 300, seed=0))
    ours = seconds(lambda: surrogpu.surrogates.Kriging().fit(x, y), 1) / many
    # BoTorch gets the better of one run at a time and a batch.
    theirs = min(
        seconds(lambda: kriging.botorch_fit(x[0], y[0]), 1) / 2,
        timed(lambda: kriging.botorch_fit(x[:16], y[:16]))[0] / (2 * len(x[:16])),
    )
    label = f"Kriging fit, {many} models of 300 points, per model"
    yield Row(label, "ms", 1e3 * ours, "BoTorch", 1e3 * theirs, 10)

    for name, budget in (("nsga2", 10_000), ("svr_nsga2", 1000), ("tr_nsga2", 300), ("auto", 100)):
        chosen, other = (_job(name, budget, device=where) for where in ("auto", device))
        yield Row(f"{name}, one run of {budget:,}, device=auto", "s", chosen, device, other, 1)

    runs, times = 4 * many, []
    for compiled in (False, True):
        times.append(_generation(runs, device, compiled))
        label = f"nsga2 generation, {runs} runs, compile={compiled}"
        yield Row(label, "ms", times[-1], "the target", 1, 1)
    time = _job("tr_nsga2", 500, runs=many, device=device, compile=True)
    yield Row(f"{what}, compile=True", "s", time, "the target", 10, 1)
    if find_spec("evomo"):
        for peer, time in nsga2.tensorised_times((runs,), GENERATIONS, device).items():
            each = 1e3 * time * runs / GENERATIONS
            yield Row(f"nsga2 generation, {runs} runs", "ms", min(times), peer, each, 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse", action="store_true", help="try the script at small sizes on the CPU"
    )
    rehearse = parser.parse_args().rehearse
    print("A rehearsal on the CPU: not GPU figures" if rehearse else torch.cuda.get_device_name())
    show_header()
    for row in rows(*(("cpu", 256) if rehearse else ("cuda", 1))):
        show(row)
