"""Several jobs on cheap problems, side by side on one machine."""

__lazy_modules__ = ["loky", "surrogpu.parallel.hosts"]

import os
from collections.abc import Iterator
from concurrent.futures import as_completed
from pathlib import Path
from typing import NamedTuple

import loky
import torch
from tqdm import tqdm

from surrogpu.evaluation.attempts import end_with_driver
from surrogpu.parallel.hosts import ONE_THREAD
from surrogpu.running.optimize import optimize
from surrogpu.study.job import Job
from surrogpu.study.placement import GIGABYTE, PROCESS_START
from surrogpu.study.resources import granted_cores, granted_memory


class Order(NamedTuple):
    """A job, where it is saved, and its name in the progress bar."""

    job: Job
    directory: Path
    label: str

    def run(self, progress: bool = False) -> None:
        """Or resume."""
        job, bar = self.job, progress and self.label
        optimize(
            job.problem, job.algorithm, directory=self.directory, progress=bar, **dict(job.options)
        )


class Schedule(NamedTuple):
    """The jobs that this process runs in turn, and those that a pool of `processes` runs meanwhile."""

    here: list[Order]
    pooled: list[Order]
    processes: int
    cores: int

    @classmethod
    def of(cls, orders: list[Order], most: int | None) -> "Schedule":
        """Whole jobs share out better than their runs do, so each core takes one, the longest first.

        Cores beyond that go to the long jobs' runs. Jobs on a card take turns, as each may fill it.
        """
        options = orders[0].job.options
        cores = options.cores or granted_cores()
        on_host = [order for order in orders if order.job.device.type == "cpu"]
        total = sum(order.job.load.seconds() for order in on_host)
        if min(cores, most or cores, len(on_host)) < 2 or total < 4 * PROCESS_START:
            return cls(orders, [], 0, cores)
        limit = options.memory * GIGABYTE if options.memory else granted_memory(torch.device("cpu"))
        processes = min(cores, most or cores, len(on_host))
        longest_first = sorted(on_host, key=lambda order: -order.job.load.seconds())
        pooled = list(_with_cores(longest_first, processes, cores))
        needs = sorted((order.job.split.memory for order in pooled), reverse=True)
        while processes > 1 and sum(needs[:processes]) > limit:
            processes -= 1
        if processes == 1:
            return cls(orders, [], 0, cores)
        return cls(
            [order for order in orders if order.job.device.type != "cpu"], pooled, processes, cores
        )

    def run(self) -> None:
        """An error or Ctrl-C ends every process."""
        if not self.pooled:
            self._run_here()
            return
        watch = {"initializer": end_with_driver, "initargs": (os.getpid(),)}
        pool = loky.ProcessPoolExecutor(self.processes, env=ONE_THREAD, **watch)
        try:
            futures = [pool.submit(order.run) for order in self.pooled]
            self._run_here()
            for future in tqdm(as_completed(futures), "jobs", len(futures), unit="job"):
                future.result()
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        # A killed process would leave its semaphores behind, with a warning.
        pool.shutdown()

    def _run_here(self) -> None:
        for order in self.here:
            order.run(progress=True)


def _with_cores(longest_first: list[Order], processes: int, cores: int) -> Iterator[Order]:
    """Each spare core goes to the job that would otherwise finish last."""
    loads, counts = [order.job.load for order in longest_first], [1] * len(longest_first)
    for _ in range(cores - processes):
        counts[max(range(processes), key=lambda i: loads[i].seconds() / counts[i])] += 1
    for order, count in zip(longest_first, counts, strict=True):
        job = order.job
        options = job.options.replace(cores=count, device="cpu")
        yield order._replace(job=Job.plan(job.problem, job.algorithm, options))
