"""Evaluations as Slurm jobs, through submitit."""

__lazy_modules__ = ["submitit", "submitit.core.utils", "surrogpu.evaluation.slurm_queue"]

import re
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from submitit import SlurmJob
from submitit.core.utils import FailedJobError, UncompletedJobError

from surrogpu.errors import TemporaryError
from surrogpu.evaluation.slurm_queue import BLAMELESS, QueueWatcher


class SubmititExecutor(ThreadPoolExecutor):
    """A submitit executor as a standard one. A job that the cluster loses raises `TemporaryError`.

    Args:
        executor: A `submitit.SlurmExecutor` or `AutoExecutor`.
        jobs: The most that are queued or running at once.
    """

    def __init__(self, executor: Any, jobs: int) -> None:
        super().__init__(jobs)
        self._executor, self._watcher = executor, QueueWatcher()
        self._give_up: dict[Future[Any], Event] = {}

    def submit(
        self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Future[Any]:
        """A thread waits for each job."""
        return self.submit_once(partial(function, *arguments, **keywords), None)

    def submit_once(self, work: Callable[[], Any], note: Path | None) -> Future[Any]:
        """The job's id is kept in `note`, so that a later driver waits for it and submits no other."""
        future = super().submit(self._run, work, note, give_up := Event())
        self._give_up[future] = give_up
        future.add_done_callback(self._give_up.pop)
        return future

    def _job(self, work: Callable[[], Any], note: Path | None) -> Any:
        if note and note.exists() and re.fullmatch(r"\d+", earlier := note.read_text()):
            return SlurmJob(self._executor.folder, earlier)
        try:
            job = self._executor.submit(work)
        except FailedJobError as error:
            raise TemporaryError(f"the job was not accepted: {error}") from None
        with suppress(OSError):
            note.write_text(job.job_id) if note and isinstance(job, SlurmJob) else None
        return job

    def _run(self, work: Callable[[], Any], note: Path | None, give_up: Event) -> Any:
        if isinstance(job := self._job(work, note), SlurmJob):
            job.watcher = self._watcher
        try:
            while not job.done():
                if give_up.wait(0.5):
                    job.cancel(check=False)
                    raise CancelledError
            return job.result()
        except UncompletedJobError as error:
            # The function's own exceptions come back as values, so this is from around it.
            is_around = isinstance(error, FailedJobError) and "timed-out" not in str(error)
            if is_around or (job.state in BLAMELESS and not isinstance(error, FailedJobError)):
                last_words = str(error).partition("\n-----")[2].partition("\n-----")[0].strip()
                cause = last_words.rpartition("\n")[2] if is_around else job.state
                raise TemporaryError(f"job {job.job_id} gave no result: {cause}") from error
            raise
        finally:
            note.unlink(missing_ok=True) if note else None

    def cancel(self, futures: Collection[Future[Any]]) -> None:
        """Take these futures' jobs off the cluster."""
        begun = [future for future in futures if not future.cancel()]
        for give_up in filter(None, map(self._give_up.get, begun)):
            give_up.set()
        wait(begun)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, the jobs are cancelled too."""
        if cancel_futures:
            self.cancel(list(self._give_up.copy()))
        super().shutdown(wait, cancel_futures=cancel_futures)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(cancel_futures=kind is not None)
