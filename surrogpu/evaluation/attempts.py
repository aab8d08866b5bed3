"""Calling a Python function. A worker leaves a receipt, which outlives a driver that dies."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

import cloudpickle
import filelock

from surrogpu.evaluation.outcome import Outcome, plain

# A lock whose holder is on another machine counts as dead once it has not been renewed for this long.
LEASE_SECONDS = 20.0

# Held while a worker of ours evaluates.
_busy: "threading.Lock | None" = None


def call(function: Callable[[Any], Any], argument: Any) -> Outcome:
    """In this process."""
    began = time.monotonic()
    try:
        return Outcome("returned", function(argument), seconds=time.monotonic() - began)
    except Exception as error:
        return Outcome.of(error, time.monotonic() - began)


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


def call_in_worker(portable: Portable, argument: Any, place: Path | None) -> Outcome:
    """An evaluation that an earlier driver's worker has begun is waited for, not repeated."""
    with _busy or nullcontext(), ExitStack() as held:
        if place:
            # A worker on another machine may not see the directory.
            with suppress(OSError):
                lock = place.with_suffix(".lock")
                if place.parent.is_dir():
                    held.enter_context(filelock.SoftFileLease(lock, lease_duration=LEASE_SECONDS))
            if earlier := read_receipt(place):
                return earlier
        outcome = call(portable.function, argument)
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
