"""What has become of Slurm jobs. It needs submitit.

submitit's own watcher asks only the accounting, which a cluster may lack, and takes a job that is
suspended or configuring for one that has ended.
"""

import getpass
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

# For a job that Slurm has forgotten.
_GONE = "GONE"
# The endings that say nothing about what the job ran, and the others.
BLAMELESS = {"COMPLETED", "CANCELLED", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED"}
_ENDED = BLAMELESS | {"FAILED", "TIMEOUT", "OUT_OF_MEMORY", _GONE}


class QueueWatcher(SlurmInfoWatcher):
    """Asks the queue, and the accounting only about jobs that have left it."""

    def __init__(self) -> None:
        super().__init__(delay_s=30)
        self._asking = threading.Lock()

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        """Whether the job has ended for good."""
        return self.get_state(job_id, mode) in _ENDED

    def unfinished(self) -> list[str]:
        """The jobs that had not ended at the latest look."""
        return [job for job in self._registered.copy() if not self.is_done(job, "cache")]

    def update(self) -> None:
        """While the controller is away, what is known stays as it is."""
        if not self._asking.acquire(blocking=False):
            return
        try:
            if jobs := self.unfinished():
                self._info_dict |= {job: {"State": s} for job, s in self._states(jobs).items()}
        finally:
            self._last_status_check = time.time()
            self._asking.release()

    def _states(self, jobs: list[str]) -> dict[str, str]:
        options = ["--all", "--array", "--states=all", "--format=%i|%T", "--noheader"]
        queued = self._ask(
            "squeue", f"--user={getpass.getuser()}", *options, header="JobID|State\n"
        )
        # In the queue, a job that was pre-empted may be on its way back.
        states = {
            job: state.replace("PREEMPTED", "REQUEUED") for job, state in (queued or {}).items()
        }
        if absent := [job for job in jobs if job not in states]:
            arrays = ",".join({job.partition("_")[0] for job in absent})
            past = self._ask("sacct", "-o", "JobID,State", "--parsable2", "-j", arrays) or {}
            states |= {
                job: past.get(job, _GONE) for job in absent if queued is not None or job in past
            }
        return states

    def _ask(self, *command: str, header: str = "") -> dict[str, str] | None:
        with suppress(OSError, subprocess.SubprocessError):
            text = subprocess.check_output(
                command, text=True, stderr=subprocess.DEVNULL, timeout=120
            )
            found = self.read_info(header + text)
            return {job: info.get("State", "").partition(" ")[0] for job, info in found.items()}
        return None


@contextmanager
def watching_queue() -> Iterator[None]:
    """For Hydra's launcher. No job outlives this: Ctrl-C cancels them, and an error waits for them."""
    usual, SlurmJob.watcher = SlurmJob.watcher, (watcher := QueueWatcher())
    try:
        try:
            yield
        except Exception:
            while not all(map(watcher.is_done, watcher.unfinished())):
                time.sleep(1)
            raise
    except (KeyboardInterrupt, SystemExit):
        if jobs := watcher.unfinished():
            subprocess.call(["scancel", *jobs])
        raise
    finally:
        SlurmJob.watcher = usual
