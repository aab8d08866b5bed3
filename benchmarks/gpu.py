"""Warm timings on a CUDA device: `python -m benchmarks.gpu`. Each row prints as it finishes."""

import argparse
from collections.abc import Iterator
from importlib.util import find_spec

import torch

import surrogpu
from benchmarks import kriging, nsga2
from benchmarks.timing import Row, seconds, show, show_header, timed


def rows(device: str, shrink: int) -> Iterator[Row]:
    zdt1 = surrogpu.problems.get("zdt1")

    def job(
        name: str, runs: int, budget: int, device: str = device, compiled: bool = False
    ) -> float:
        options = {"runs": runs, "device": device, "compile": compiled}
        surrogpu.optimize(zdt1, name, budget=min(budget, 200), **options)
        return timed(lambda: surrogpu.optimize(zdt1, name, budget=budget, **options))[0]

    runs = 1024 // shrink
    yield Row(f"tr_nsga2, {runs} runs of 500", "s", job("tr_nsga2", runs, 500))
    yield Row(
        "tr_nsga2, 1 run of 500",
        "s",
        job("tr_nsga2", 1, 500),
        "the CPU",
        job("tr_nsga2", 1, 500, "cpu"),
    )
    yield Row(
        "svr_nsga2, 11 runs of 1,000",
        "s",
        job("svr_nsga2", 11, 1000),
        "the CPU",
        job("svr_nsga2", 11, 1000, "cpu"),
    )

    x, y = (part.to(device) for part in kriging.sample("zdt1", runs // 2, 300, seed=0))
    ours = seconds(lambda: surrogpu.surrogates.Kriging().fit(x, y), 1) / runs
    theirs = seconds(lambda: kriging.botorch_fit(x[0], y[0]), 1) / 2
    yield Row(
        f"Kriging fit, {runs} models of 300 points, per model",
        "ms",
        1e3 * ours,
        "BoTorch",
        1e3 * theirs,
        10,
    )

    runs, generations, times = 4096 // shrink, 30, []
    for compiled in (False, True):
        times.append(1e3 * job("nsga2", runs, 100 * generations, compiled=compiled) / generations)
        yield Row(f"nsga2 generation, {runs} runs, compile={compiled}", "ms", times[-1])
    if find_spec("evomo"):
        for peer, time in nsga2.tensorised_times((runs,), generations, device).items():
            yield Row(
                f"nsga2 generation, {runs} runs",
                "ms",
                min(times),
                peer,
                1e3 * time * runs / generations,
                3,
            )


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
