"""The timings on a CUDA device: `python -m benchmarks.gpu.jobs NAME FOLDER [--rehearse]` does one."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.profiler import profile

import surrogpu
from benchmarks import kriging, nsga2
from benchmarks.timing import Row, seconds, show, timed

GENERATIONS = 40


class Visit(NamedTuple):
    """A rehearsal is on the CPU, with a 256th of the runs."""

    name: str
    folder: Path
    device: str
    shrink: int

    def profile(self, work: Callable[[], Any]) -> None:
        """After the figure is out, since profiling is slow."""
        with profile() as trace:
            timed(work)
        by = "self_cpu_time_total" if self.device == "cpu" else "self_device_time_total"
        table = trace.key_averages().table(sort_by=by, row_limit=60, max_name_column_width=90)
        (self.folder / f"profile-{self.name}.txt").write_text(table)

    def job(self, name: str, **options: Any) -> Callable[..., Any]:
        options = {"device": self.device, "compile": False} | options
        return partial(surrogpu.optimize, surrogpu.problems.get("zdt1"), name, **options)


def tr_nsga2(visit: Visit, compiled: bool = False) -> Iterator[Row]:
    job = visit.job("tr_nsga2", runs=(runs := 1024 // visit.shrink), compile=compiled)
    job(budget=42)
    what = f"tr_nsga2, {runs} runs of 500, compile={compiled}"
    yield Row(what, "s", timed(partial(job, budget=500))[0], "the target", 10, 1)
    if not compiled:
        visit.profile(partial(job, budget=242, batch_size=71))


def auto(visit: Visit) -> Iterator[Row]:
    job = visit.job("auto", runs=(runs := 256 // visit.shrink), batch_size=10)
    job(budget=30)
    what = f"auto, {runs} runs of 100, ten at a time"
    yield Row(what, "s", timed(partial(job, budget=100))[0], "the target", 15, 1)
    visit.profile(partial(job, budget=47))


def generation(visit: Visit) -> Iterator[Row]:
    """Ask, evaluate and tell, without the start and the result's copy to the host."""
    zdt1, runs, times = surrogpu.problems.get("zdt1"), 4096 // visit.shrink, []

    def generations(optimizer: surrogpu.Optimizer, count: int) -> None:
        for _ in range(count):
            trials = optimizer.ask()
            optimizer.tell(trials.ids, *zdt1.evaluate(trials.x))

    for compiled in (False, True):
        options = {"budget": 100 * (2 * GENERATIONS + 5), "runs": runs, "compile": compiled}
        with surrogpu.Optimizer(zdt1, "nsga2", device=visit.device, **options) as optimizer:
            times.append(
                1e3 * seconds(partial(generations, optimizer, GENERATIONS), 1) / GENERATIONS
            )
            yield Row(
                f"nsga2 generation, {runs} runs, compile={compiled}",
                "ms",
                times[-1],
                "the target",
                1,
                1,
            )
            visit.profile(partial(generations, optimizer, 4))
    for peer, time in nsga2.tensorised_times((runs,), GENERATIONS, visit.device):
        yield Row(
            f"nsga2 generation, {runs} runs",
            "ms",
            min(times),
            peer,
            1e3 * time * runs / GENERATIONS,
            3,
        )


def kriging_fit(visit: Visit) -> Iterator[Row]:
    runs = 256 // visit.shrink
    x, y = (part.to(visit.device) for part in kriging.sample("zdt1", runs, 300, seed=0))
    fit, what = (
        partial(surrogpu.surrogates.Kriging().fit, x, y),
        f"Kriging fit, {runs} runs of 300 points, per run",
    )
    ours = 1e3 * seconds(fit, 1) / runs
    yield Row(what, "ms", ours)
    visit.profile(fit)
    # BoTorch gets the better of one run at a time and a batch.
    theirs = min(
        seconds(lambda: kriging.botorch_fit(x[0], y[0]), 1),
        timed(lambda: kriging.botorch_fit(x[:16], y[:16]))[0] / len(x[:16]),
    )
    yield Row(what, "ms", ours, "BoTorch", 1e3 * theirs, 10)


def device_choice(visit: Visit) -> Iterator[Row]:
    """Both devices on jobs near the line, for the estimates in surrogpu/study/placement.py."""
    for name, budget in (("nsga2", 5000), ("svr_nsga2", 500), ("tr_nsga2", 200), ("auto", 50)):
        for runs in (1, max(2, 64 // visit.shrink)):
            visit.job(name, runs=runs)(budget=budget // 5)
            times = {
                d: timed(visit.job(name, budget=budget, runs=runs, device=d))[0]
                for d in ("cpu", visit.device)
            }
            plan = surrogpu.Optimizer(
                surrogpu.problems.get("zdt1"), name, budget=budget, runs=runs
            ).job
            card, host = plan.load.seconds_on_a_card(), plan.load.seconds(plan.split.processes)
            estimates = f"{card:.2g} s from cold, and {host:.2g} s"
            what = f"{name}, {runs} runs of {budget}: auto takes {plan.device.type}, estimating {estimates}"
            yield Row(what, "s", times[visit.device], "the CPU", times["cpu"])


def main_job(visit: Visit) -> Iterator[Row]:
    smaller = ["runs=2", "budget=30"] * (visit.shrink > 1)
    with tempfile.TemporaryDirectory() as folder:
        words = ["+experiment=zdt", f"device={visit.device}", f"directory={folder}", *smaller]
        run = partial(
            subprocess.run,
            [sys.executable, "-m", "surrogpu", *words],
            stdout=sys.stderr,
            check=True,
        )
        yield Row("+experiment=zdt, with its report", "s", timed(run)[0])


def tests(visit: Visit) -> Iterator[Row]:
    """Their output is in the log."""
    words = [
        "-m",
        "pytest",
        "-v",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        "tests/cuda/test_against_the_cpu.py",
    ]
    run = partial(subprocess.run, [sys.executable, *words], stdout=sys.stderr, check=True)
    yield Row("the CUDA tests, which all pass", "s", timed(run)[0])


def tr_nsga2_compiled(visit: Visit) -> Iterator[Row]:
    return tr_nsga2(visit, compiled=True)


if __name__ == "__main__":
    name, folder, *rehearse = sys.argv[1:]
    if not rehearse and not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device")
    place = "the CPU, in a rehearsal" if rehearse else torch.cuda.get_device_name()
    for row in globals()[name](
        Visit(name, Path(folder), *(("cpu", 256) if rehearse else ("cuda", 1)))
    ):
        show(row._replace(what=f"{row.what}; on {place}"))
