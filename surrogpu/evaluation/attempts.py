"""Calling a Python function. A worker leaves a receipt, which outlives a driver that dies."""

__lazy_modules__ = ["psutil"]

import faulthandler
import json
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import Outcome, plain
from surrogpu.evaluation.supervisor import lease

# A lock whose holder is on another machine counts as dead once it has not been renewed for this long.
LEASE_SECONDS = 20.0
# A design that has taken this many processes with it is the cause.
MOST_DEATHS = 3
# What a scheduler sends before it ends or requeues a job.
_WARNINGS = [getattr(signal, f"SIG{n}", None) for n in ("TERM", "HUP", "USR1", "USR2")]
_GRACE_SECONDS = 2.0

# Held while a worker of ours evaluates.
_busy: "threading.Lock | None" = None


def checked_timeout(timeout: object) -> float | None:
    """A time limit from the user."""
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not (isinstance(timeout, int | float) and 0 < timeout < 1e9):
        raise UsageError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    return float(timeout)


def timed_out(timeout: float) -> Outcome:
    """An attempt that was ended at its time limit."""
    return Outcome("failed", cause=f"timed out after {timeout:g} s", seconds=timeout)


def call(function: Callable[[Any], Any], argument: Any) -> Outcome:
    """In this process."""
    began = time.monotonic()
    try:
        return Outcome("returned", function(argument), seconds=time.monotonic() - began)
    except Exception as error:
        return Outcome.of(error, time.monotonic() - began)


def deaths(place: Path) -> int:
    """How many attempts were begun here and never came back."""
    with suppress(OSError):
        return place.with_suffix(".begun").stat().st_size
    return 0


def note_deaths(place: Path, number: int) -> None:
    """The count is the size of a file. A worker on another machine may not see the directory."""
    with suppress(OSError):
        path = place.with_suffix(".begun")
        path.write_bytes(b"x" * number) if number else path.unlink()


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Those of a scheduler that the program's own handlers take, such as submitit's."""
    taken: list[int] = []

    def handle(handler: Any, number: int, frame: object) -> None:
        taken.append(number)
        handler(number, frame)

    in_main = threading.current_thread() is threading.main_thread()
    handlers = {n: h for n in _WARNINGS if n and in_main and callable(h := signal.getsignal(n))}
    wrappers = {number: partial(handle, handler) for number, handler in handlers.items()}
    try:
        for number, wrapper in wrappers.items():
            signal.signal(number, wrapper)
        yield taken
    finally:
        for number, wrapper in wrappers.items():
            if signal.getsignal(number) is wrapper:
                signal.signal(number, handlers[number])


def attempt(function: Callable[[Any], Any], argument: Any, place: Path | None) -> Outcome:
    """`call`, which holds a design to account for the process's death, and not for a scheduler's doing."""
    if (before := deaths(place) if place else 0) >= MOST_DEATHS:
        return Outcome("failed", cause=f"its process crashed or was killed {before} times")
    note_deaths(place, before + 1) if place else None
    after = before
    with _noting_signals() as signals:
        try:
            outcome = call(function, argument)
        except SystemExit:
            after += not signals
            raise
        finally:
            note_deaths(place, after) if place else None
    if signals and outcome.kind == "failed":
        # That is what submitit raises when a job has run out of time.
        is_late = type(outcome.value).__name__ == "UncompletedJobError"
        return outcome._replace(kind="killed" if is_late else "temporary")
    return outcome._replace(disturbed=bool(signals))


class Portable:
    """A function that any executor can send, lambdas and closures included."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (cloudpickle.dumps(self.function),)


def _unpacked(pickled: bytes) -> Portable:
    return Portable(cloudpickle.loads(pickled))


def end_with_driver(driver: int) -> None:
    """Make this worker end when its driver has died, once it has left its last receipt."""
    global _busy
    _busy = busy = threading.Lock()

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.5)
        with busy:
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _ending_after(timeout: float, place: Path | None) -> Iterator[None]:
    """End this process with status 1, and all that it has started."""

    def end() -> None:
        _leave_receipt(place, timed_out(timeout))
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        os._exit(1)

    (timer := threading.Timer(timeout, end)).start()
    # Compiled code that holds the interpreter's lock keeps the timer from running.
    faulthandler.dump_traceback_later(timeout + _GRACE_SECONDS, exit=True)
    try:
        yield
    finally:
        timer.cancel()
        faulthandler.cancel_dump_traceback_later()


def call_in_worker(
    portable: Portable, argument: Any, place: Path | None, timeout: float | None = None
) -> Outcome:
    """An evaluation that an earlier driver's worker has begun is waited for, not repeated.

    A `timeout` ends the process, which must therefore be one of ours.
    """
    with _busy or nullcontext(), ExitStack() as held:
        if place:
            # A worker on another machine may not see the directory.
            with suppress(OSError):
                lock = place.with_suffix(".lock")
                if place.parent.is_dir():
                    held.enter_context(lease(lock, LEASE_SECONDS))
            if earlier := read_receipt(place):
                return earlier
        with _ending_after(timeout, place) if timeout else nullcontext():
            outcome = attempt(portable.function, argument, place)
        return _leave_receipt(place, outcome)


def _leave_receipt(place: Path | None, outcome: Outcome) -> Outcome:
    value: Any = outcome.value if outcome.kind == "returned" else None
    value = dict(value) if hasattr(value, "keys") else value
    sent = {**outcome._asdict(), "value": plain(value), "is_tuple": isinstance(value, tuple)}
    if place:
        with suppress(OSError):
            place.with_suffix(".json").write_text(json.dumps(sent))
    return _received(sent)


def _received(sent: dict[str, Any]) -> Outcome:
    if sent.pop("is_tuple"):
        sent["value"] = tuple(sent["value"])
    return Outcome(**sent)


def read_receipt(place: Path) -> Outcome | None:
    """The outcome that a worker left, if it is whole."""
    with suppress(OSError, ValueError):
        return _received(json.loads(place.with_suffix(".json").read_text()))
    return None


def drop_receipt(place: Path) -> None:
    """Once the outcome is in the journal, or is not to stand."""
    place.with_suffix(".json").unlink(missing_ok=True)


def set_aside(place: Path) -> None:
    """Make way for another attempt. A command's folder is kept under a new name."""
    drop_receipt(place)
    if place.exists():
        names = (place.with_suffix(f".attempt{number}") for number in count(1))
        place.rename(next(name for name in names if not name.exists()))


def mark_unread(place: Path) -> None:
    """For a command's folder whose outputs were of no use. The mark stays when that is set aside."""
    with suppress(OSError):
        (place / ".unread").touch()


def unread_marks(work: Path) -> list[Path]:
    """Those in all the evaluations' folders."""
    return sorted(work.glob("*/.unread"))
