"""Two cores against one for every algorithm, the serial share, and a machine that is busy."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

import surrogpu
from benchmarks.timing import Row, timed
from surrogpu.algorithms import Assisted, BestPerDirection, FreshSearch
from surrogpu.parallel.hosts import ONE_THREAD
from surrogpu.parallel.share import Share
from surrogpu.surrogates import Surrogate

RUNS, MANY_CORES = 128, 64
# A few seconds on one core. The others make 42 evaluations after a first design of 100.
BUDGETS = dict.fromkeys(["random", "nsga2", "nsga3", "moead", "rvea"], 30_000)
BUDGETS |= dict.fromkeys(["svr_nsga2", "adaptive_svr_nsga2", "mono_svr_nsga2"], 800)
BUDGETS |= dict.fromkeys(["m1_1", "m2_1", "m3_1", "m4_1", "m5", "g_asm", "gs_asm", "parego"], 104)
BUDGETS |= {"auto": 45, "krvea": 120, "csea": 112, "moead_ego": 105}
BUSY_JOBS = [
    ("nsga2", 15_000, 128),
    ("svr_nsga2", 1000, 11),
    ("tr_nsga2", 300, 11),
    ("auto", 100, 1),
    ("auto", 60, 16),
]


class InverseDistance(Surrogate):
    """As a user would write one."""

    def train(self, data: Any, memory: Any, key: Any) -> Any:
        def predict(x: torch.Tensor) -> torch.Tensor:
            weights = (torch.cdist(x, data.x) + 1e-9) ** -4 * data.valid.unsqueeze(1)
            return torch.nn.functional.normalize(weights, p=1, dim=2) @ data.y

        return type("Model", (), {"predict": staticmethod(predict), "memory": memory})


def _jobs() -> Iterator[tuple[str, Any, Any, dict[str, int]]]:
    zdt1 = surrogpu.problems.get("zdt1")
    for name in surrogpu.algorithms.names():
        algorithm = surrogpu.algorithms.get(name)
        if name == "qlognehvi":
            yield name, zdt1, algorithm.replace(initial=22), {"budget": 23, "runs": 8}
            continue
        if name == "krvea":
            algorithm = algorithm.replace(training_points=100)
        elif name != "auto" and "initial" in dict(algorithm.walk()):
            algorithm = algorithm.replace(initial=100)
        yield name, zdt1, algorithm, {"budget": BUDGETS.get(name, 142), "runs": RUNS}
    own = surrogpu.Problem(
        zdt1.function, variables=[(0, 1)] * 10, objectives=2, require=lambda x: x[:, 1] < 0.9
    )
    search = Assisted(
        surrogate=InverseDistance(), search=FreshSearch(), infill=BestPerDirection(), initial=100
    )
    yield "a user's problem, require and surrogate", own, search, {"budget": 142, "runs": RUNS}


def _outside_the_shares(job: Any) -> tuple[float, float]:
    """Seconds on one core: in all, and those that no other process could take over."""
    inside, propose = [], Share.propose

    def clocked(*arguments: Any) -> Any:
        seconds, value = timed(lambda: propose(*arguments))
        inside.append(seconds)
        return value

    with patch.object(Share, "propose", clocked):
        whole = timed(partial(job, cores=1))[0]
    return whole, whole - sum(inside)


def _ceiling() -> Iterator[Row]:
    """What this machine gives two processes that share nothing."""

    def slowest(processes: int, *job: object) -> float:
        command = [sys.executable, "-m", __name__, *map(str, job), "1"]
        running = [
            subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD)
            for _ in range(processes)
        ]
        return max(float(process.communicate()[0]) for process in running)

    for name, budget in (("nsga2", 30_000), ("auto", 45)):
        two, one = (min(slowest(n, name, budget, RUNS // n) for _ in range(2)) for n in (2, 1))
        yield Row(f"{name}, as two separate programs of half the runs", "s", two, "one core", one)


def _two_cores() -> Iterator[Row]:
    surrogpu.optimize(surrogpu.problems.get("zdt1"), "gs_asm", budget=60, runs=32, cores=2)
    for name, problem, algorithm, options in _jobs():
        job = partial(
            surrogpu.optimize, problem, algorithm, device="cpu", autosave=False, **options
        )
        pairs = [(timed(partial(job, cores=2))[0], _outside_the_shares(job)) for _ in range(2)]
        two, (one, serial) = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
        what = f"{name}, {options['runs']} runs of {options['budget']:,}"
        yield Row(f"{what}, two cores", "s", two, "one core", one, 1.8)
        if name in ("nsga2", "svr_nsga2", "tr_nsga2", "auto"):
            yield Row(f"{what}, serial share", "%", 100 * serial / one)
            whole, outside = _outside_the_shares(partial(job, runs=RUNS // MANY_CORES))
            yield Row(
                f"{what}, ESTIMATE for {MANY_CORES} cores",
                "s",
                serial + whole - outside,
                "one core",
                one,
            )


def _busy() -> Iterator[Row]:
    """Each timing is a new process, so starting the others counts."""
    default = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}
    with ExitStack() as stack:
        for _ in range(os.process_cpu_count() or 1):
            stack.callback(
                stack.enter_context(
                    subprocess.Popen([sys.executable, "-c", "while True: pass"])
                ).kill
            )
        for job in BUSY_JOBS:
            command = [sys.executable, "-m", __name__, *map(str, job)]
            pairs = [
                [
                    float(subprocess.check_output([*command, cores], env=env))
                    for env, cores in ((default, "0"), (default | ONE_THREAD, "1"))
                ]
                for _ in range(3)
            ]
            ours, alone = map(statistics.median, zip(*pairs, strict=True))
            yield Row(
                "{}, budget {:,}, {} runs, every core busy".format(*job),
                "s",
                ours,
                "one thread",
                alone,
                1 / 1.2,
            )


def rows() -> Iterator[Row]:
    yield from _ceiling()
    yield from _two_cores()
    yield from _busy()


if __name__ == "__main__":
    name, budget, runs, cores = sys.argv[1:]
    job = partial(surrogpu.optimize, surrogpu.problems.get("zdt1"), name, cores=int(cores) or None)
    job(budget=4)
    began = time.perf_counter()
    job(budget=int(budget), runs=int(runs))
    print(time.perf_counter() - began)
