"""Evaluations as Slurm jobs, through submitit."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class SubmititExecutor(ThreadPoolExecutor):
    """A submitit executor as a standard one, which keeps up to `jobs` jobs queued or running."""

    def __init__(self, executor: Any, jobs: int) -> None:
        super().__init__(jobs)
        self._executor = executor
        self._waited_for: set[Any] = set()

    def submit(
        self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Future[Any]:
        """A thread waits for each job."""

        def run() -> Any:
            self._waited_for.add(job := self._executor.submit(function, *arguments, **keywords))
            try:
                return job.result()
            finally:
                self._waited_for.discard(job)

        return super().submit(run)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, the jobs are cancelled too."""
        for job in self._waited_for.copy() if cancel_futures else ():
            job.cancel(check=False)
        super().shutdown(wait, cancel_futures=cancel_futures)
