"""Where evaluations run: in this process, in workers of ours, or in the user's executor."""

__lazy_modules__ = ["loky"]

import os
import re
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from pathlib import Path
from pickle import PicklingError
from typing import Any

import cloudpickle
import loky

from surrogpu.errors import OutageError, UsageError
from surrogpu.evaluation.attempts import Portable, call_in_worker, end_with_driver
from surrogpu.evaluation.command import Command, end_running
from surrogpu.evaluation.outcome import Outcome
from surrogpu.problems import Problem

# What executors raise when a worker dies: the standard library's, loky's, Dask's and submitit's.
_DEATHS = {"BrokenExecutor", "KilledWorker", "UncompletedJobError", "WorkerLostError"}
_CRASH = re.compile(r"SIG(?:SEGV|ABRT|BUS|FPE|ILL)|EXIT\(\d+\)")


class Workers:
    """Starts single evaluations. Each process of ours has an executor to itself, so that a crash
    takes only the design that caused it."""

    def __init__(self, problem: Problem, count: int, executor: Executor | None) -> None:
        function = problem.function
        assert function is not None
        self._task = function if isinstance(function, Command) else Portable(function)
        self._given = executor is not None
        self._executor = executor or (
            ThreadPoolExecutor(count) if isinstance(function, Command) else None
        )
        self._idle: list[Any] = []
        self._busy: dict[Future[Outcome], Any] = {}
        if self._executor is None:
            try:
                cloudpickle.dumps(function)
            except (PicklingError, TypeError) as error:
                raise UsageError(
                    f"the function cannot be sent to another process ({error}); create that object "
                    "inside it, or pass executor=ThreadPoolExecutor(n)"
                ) from None

    def submit(self, argument: Any, place: Path | None) -> Future[Outcome]:
        """`place` is the evaluation's own path, if there is a directory."""
        task = self._task
        work: tuple[Any, ...] = (task.run,) if isinstance(task, Command) else (call_in_worker, task)
        if self._executor is not None:
            try:
                return self._executor.submit(*work, argument, place)
            except BrokenExecutor as error:
                raise OutageError(
                    f"the executor is broken ({error}); resume with a new one"
                ) from error
        if not self._idle:
            watch = {"initializer": end_with_driver, "initargs": (os.getpid(),)}
            self._idle.append(loky.ProcessPoolExecutor(1, **watch))
        process = self._idle.pop()
        try:
            future: Future[Outcome] = process.submit(*work, argument, place)
        except BrokenExecutor:
            return self.submit(argument, place)
        self._busy[future] = process
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """Of a future that is done."""
        self._idle += [self._busy.pop(future)] if future in self._busy else []
        try:
            return future.result()
        except (CancelledError, KeyboardInterrupt) as error:
            return Outcome.of(error)._replace(kind="temporary", value=None)
        except SystemExit as error:
            return Outcome.of(error)._replace(value=None)
        except Exception as error:
            # The function's own exceptions come back as outcomes, so this is the executor's.
            if not _DEATHS & {
                kind.__name__ for kind in type(error).__mro__
            } or "un-serialize" in str(error):
                raise
            if not self._given and (crash := _CRASH.search(str(error))):
                return Outcome("failed", cause=f"the worker crashed: {crash[0]}")
            return Outcome("killed", cause="the worker died")

    def close(self, running: list[Future[Outcome]], folder: Path | None) -> None:
        """End whatever still runs, as far as it is ours."""
        for future in running:
            future.cancel()
        if folder and running:
            end_running(folder)
        for process in (*self._idle, *self._busy.values()):
            process.shutdown(kill_workers=True)
        if self._executor and not self._given:
            self._executor.shutdown(wait=False)
