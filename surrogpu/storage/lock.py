"""One writer per directory, without the file system's locks, which clusters get wrong."""

import socket
import sys
from pathlib import Path

import filelock

from surrogpu.errors import UsageError
from surrogpu.evaluation import attempts, supervisor


def claim(directory: Path) -> filelock.SoftFileLease:
    """The held lock. A dead writer's is taken over: at once here, or once it has gone unrenewed."""
    lease = attempts.LEASE_SECONDS
    lock = supervisor.lease(directory / "writer.lock", lease)
    try:
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            if lock.owner and lock.owner.hostname == socket.gethostname():
                raise
            print(f"surrogpu: waiting {lease:g} s to see if {directory} is in use", file=sys.stderr)
            lock.acquire(timeout=1.5 * lease)
    except filelock.Timeout:
        raise UsageError(
            f"another process is writing {directory}; wait for it, or name another directory"
        ) from None
    return lock
