"""Runs one external command, and records how it ended.

This is a process of its own, so the time limit holds and the ending is recorded even if the driver
dies. It reads its job as JSON on standard input, and is started by path, without the package.
"""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

_GRACE_SECONDS = 2.0


def sync(descriptor: int) -> None:
    """Wait until a file or a folder is on the disk, on a file system that offers that."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise


def lease(path: Path, seconds: float) -> filelock.SoftFileLease:
    """A lock to acquire. filelock would wait for ever behind an empty file, such as a power cut leaves."""
    with suppress(OSError):
        if not (before := path.stat()).st_size:
            # A live holder renews it within this time.
            time.sleep(min(max(before.st_mtime + seconds - time.time(), 0.1), seconds))
            if path.stat().st_ctime_ns == before.st_ctime_ns:
                path.unlink()
    return filelock.SoftFileLease(path, lease_duration=seconds, thread_local=False)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    with (folder / "stdout.txt").open("wb") as out, (folder / "stderr.txt").open("wb") as err:
        try:
            process = subprocess.Popen(
                job["arguments"],
                cwd=folder,
                env=os.environ | {"SURROGPU_ID": folder.name},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return {"error": f"cannot start {job['arguments'][0]}: {error}"}
    try:
        return {"code": process.wait(job["timeout"])}
    except subprocess.TimeoutExpired:
        return {"error": f"timed out after {job['timeout']:g} s"}
    finally:
        if process.poll() is None:
            _end_group(process)


def main() -> None:
    """If an earlier supervisor is running this evaluation, wait for it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    job = json.load(sys.stdin)
    folder = Path(job["folder"])
    with lease(folder.with_suffix(".lock"), job["lease"]):
        if (folder / "exit.json").exists():
            return
        if folder.exists():
            folder.rename(folder.with_suffix(f".interrupted{time.time_ns()}"))
        folder.mkdir()
        for name, content in job["files"].items():
            (folder / name).write_bytes(content.encode("latin-1"))
        began = time.monotonic()
        ending = _run(job, folder) | {"seconds": time.monotonic() - began}
        with (draft := folder / ".exit.draft").open("w") as file:
            json.dump(ending, file)
            file.flush()
            sync(file.fileno())
        draft.replace(folder / "exit.json")


if __name__ == "__main__":
    main()
