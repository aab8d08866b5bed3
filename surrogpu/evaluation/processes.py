"""Processes of ours that evaluate a Python function."""

__lazy_modules__ = ["loky"]

import multiprocessing
import os
import re
import time
from concurrent.futures import BrokenExecutor, Future
from pathlib import Path
from typing import Any

import loky

from surrogpu.evaluation.attempts import Portable, call_in_worker, end_with_driver, timed_out
from surrogpu.evaluation.outcome import Outcome

_CRASH = re.compile(r"SIG(?:SEGV|ABRT|BUS|FPE|ILL)|EXIT\(\d+\)")


class Processes:
    """Each has an executor to itself, so that a crash takes only the design that caused it."""

    def __init__(self, function: Portable, timeout: float | None) -> None:
        self._function, self._timeout = function, timeout
        self._idle: list[Any] = []
        self._busy: dict[Future[Outcome], tuple[Any, float]] = {}

    def __contains__(self, future: Future[Outcome]) -> bool:
        return future in self._busy

    def submit(self, argument: Any, place: Path | None) -> Future[Outcome]:
        """Start an evaluation in an idle process, or in a new one."""
        if not self._idle:
            watch = {"initializer": end_with_driver, "initargs": (os.getpid(),)}
            self._idle.append(loky.ProcessPoolExecutor(1, **watch))
        process, work = self._idle.pop(), (self._function, argument, place, self._timeout)
        try:
            future: Future[Outcome] = process.submit(call_in_worker, *work)
        except BrokenExecutor:
            return self.submit(argument, place)
        self._busy[future] = process, time.monotonic()
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """Wait for it."""
        try:
            return future.result()
        except BrokenExecutor as error:
            if "un-serialize" in str(error):
                raise
            crash, seconds = _CRASH.search(str(error)), time.monotonic() - self._busy[future][1]
            if not crash:
                return Outcome("killed", cause="the worker died")
            if self._timeout and seconds >= self._timeout and crash[0] == "EXIT(1)":
                return timed_out(self._timeout)
            return Outcome("failed", cause=f"the worker crashed: {crash[0]}")
        finally:
            self._idle.append(self._busy.pop(future)[0])

    def close(self) -> None:
        """End them all."""
        for process in (*self._idle, *(process for process, _ in self._busy.values())):
            process.shutdown(kill_workers=True)


def call_apart(function: Portable, argument: Any, place: Path | None, timeout: float) -> Outcome:
    """From a worker that is not ours to end: in a process of its own."""
    # Dask's workers are daemons, which may have no children. Ours end with their parent anyway.
    multiprocessing.current_process().daemon = False
    processes = Processes(function, timeout)
    try:
        return processes.outcome(processes.submit(argument, place))
    finally:
        processes.close()
