"""Where evaluations run, if not in this process: in workers of ours, or in the user's executor."""

from collections.abc import Collection
from concurrent import futures
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from pickle import PicklingError
from typing import Any

import cloudpickle

from surrogpu.errors import OutageError, TemporaryError, UsageError
from surrogpu.evaluation.attempts import Portable, call_in_worker, read_receipt
from surrogpu.evaluation.command import Command, end_running
from surrogpu.evaluation.outcome import Outcome
from surrogpu.evaluation.processes import Processes, call_apart

# What executors raise when a worker dies: the standard library's, loky's, Dask's and submitit's.
_DEATHS = {"BrokenExecutor", "KilledWorker", "UncompletedJobError", "WorkerLostError"}


class Workers:
    """Starts single evaluations of a function or a command, up to `count` at once."""

    # Whether one evaluation's death takes the others with it.
    share_fate = False
    # Whether `close` may kill evaluations.
    ends_them = True

    def __init__(
        self, function: Any, count: int, executor: Executor | None, timeout: float | None
    ) -> None:
        self._function, self._given = function, executor
        self._work: Any = partial(call_in_worker, Portable(function))
        self._executor, self._processes = executor, None
        if isinstance(function, Command):
            self._work = partial(function.run, timeout=timeout)
            self._executor = executor or ThreadPoolExecutor(count)
        elif not executor:
            _check_portable(function)
            self._processes = Processes(Portable(function), timeout)
        elif timeout:
            _check_portable(function)
            self._work = partial(call_apart, Portable(function), timeout=timeout)

    def submit(self, argument: Any, place: Path | None) -> Future[Outcome]:
        """`place` is the evaluation's own path, if there is a directory."""
        if place and (earlier := self.left_behind(place)):
            future: Future[Outcome] = Future()
            future.set_result(earlier)
            return future
        return self._start(argument, place)

    def _start(self, argument: Any, place: Path | None) -> Future[Outcome]:
        if self._processes:
            return self._processes.submit(argument, place)
        assert self._executor
        if place and (submit_once := getattr(self._executor, "submit_once", None)):
            return submit_once(partial(self._work, argument, place), place.with_suffix(".job"))
        try:
            return self._executor.submit(self._work, argument, place)
        except BrokenExecutor as error:
            raise OutageError(f"the executor is broken ({error}); resume with a new one") from error

    def wait(self, running: Collection[Future[Outcome]], seconds: float | None) -> None:
        """Until one is done."""
        futures.wait(running, seconds, futures.FIRST_COMPLETED)

    def left_behind(self, place: Path) -> Outcome | None:
        """The outcome of an evaluation that ended here, whatever became of its worker."""
        if isinstance(self._function, Command):
            return self._function.collect(place)
        return read_receipt(place)

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """Of a future that is done. The function's own exceptions come back as outcomes."""
        try:
            if self._processes and future in self._processes:
                return self._processes.outcome(future)
            return future.result()
        except (CancelledError, KeyboardInterrupt, TemporaryError) as error:
            return Outcome.of(error)._replace(kind="temporary", value=None)
        except SystemExit as error:
            return Outcome.of(error)._replace(value=None)
        except Exception as error:
            is_death = _DEATHS.intersection(kind.__name__ for kind in type(error).__mro__)
            if not is_death or "un-serialize" in str(error):
                raise
            return Outcome("killed", cause="the worker died", detail=str(error))

    def close(self, running: list[Future[Outcome]], folder: Path | None) -> None:
        """End whatever still runs, as far as it is ours."""
        for future in running:
            future.cancel()
        if folder and running:
            end_running(folder)
        if self._processes:
            self._processes.close()
        elif self._executor and not self._given:
            self._executor.shutdown(wait=False)
        elif running and hasattr(self._executor, "submit_once"):
            self._executor.cancel(running)  # type: ignore[union-attr]


def _check_portable(function: Any) -> None:
    try:
        cloudpickle.dumps(function)
    except (PicklingError, TypeError) as error:
        raise UsageError(
            f"the function cannot be sent to another process ({error}); create that object inside "
            "it, or pass executor=ThreadPoolExecutor(n) and no timeout"
        ) from None
