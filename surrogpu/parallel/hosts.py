"""Processes that each keep one object and call its methods. They stay a while for the next job.

A round may take two milliseconds, so each has a socket of its own, without an executor's threads and
queues. This module loads no torch, so that a new process has its signals in hand at once.
"""

import os
import pickle
import signal
import socket
import sys
import time
import warnings
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from multiprocessing.util import Finalize
from typing import Any

from loky.backend.process import LokyProcess

from surrogpu.evaluation.attempts import end_with_driver
from surrogpu.parallel.channel import Channel

IDLE_SECONDS = 60.0
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
# A new process would otherwise load these in its first round, while the driver waits.
_LOADED_ON_USE = ("surrogpu.surrogates.", "botorch.", "gpytorch.", "moocore")


class HostError(Exception):
    """The process has died, or the call raised there."""


class Host:
    """One such process. Every `call` is followed by its `answer`."""

    def __init__(self, module: str) -> None:
        """It is ready once it has imported that module."""
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = theirs, os.getpid(), module
            process = LokyProcess(target=_serve, args=arguments, daemon=True, env=ONE_THREAD)
            process.start()
        self._channel = Channel(ours)
        self.end = Finalize(self, _end, (process, self._channel), exitpriority=10)
        self._loaded: set[str] = set()
        self._is_keeping = False
        self._ready, self._owner, self._idle_since = False, os.getpid(), time.monotonic()

    def is_ready(self) -> bool:
        """Whether it has started, with the libraries that this process has loaded. This never waits."""
        if not self._ready and self._channel.has_message():
            self._ready = self.answer()
        if self._ready and not self._is_keeping:
            wanted = {name for name in sys.modules.copy() if name.startswith(_LOADED_ON_USE)}
            if lacking := wanted - self._loaded:
                self._send(("import", sorted(lacking)))
                self._ready, self._loaded = False, wanted
        return self._ready

    def call(self, method: str, *arguments: Any) -> None:
        """Start a method of the kept object."""
        self._send((method, arguments))

    def keep(self, pickled: bytes) -> None:
        """Hand over the object to keep. Whether it could be loaded shows at the first call."""
        self._is_keeping = True
        self._send(("", (pickled, sys.path, os.getcwd())))  # noqa: PTH109

    def answer(self) -> Any:
        """Wait for what the call returns. Its warnings are raised here."""
        try:
            trouble, value, warned = self._channel.receive()
        except OSError:
            raise HostError("a process has died") from None
        if trouble:
            raise HostError(trouble)
        for message, category, file, line in warned:
            warnings.warn_explicit(message, category, file, line, registry=_shown)
        return value

    def _send(self, message: object) -> None:
        try:
            if self._owner != os.getpid():
                raise HostError("this process was forked")
            self._channel.send(message)
        except OSError:
            raise HostError("a process has died") from None

    def give_back(self) -> None:
        """Drop the kept object, and wait for another job."""
        with suppress(HostError):
            self._send(None) if self._ready else None
            self._idle_since, self._is_keeping = time.monotonic(), False
            _idle.append(self)

    def is_fresh(self) -> bool:
        """Whether it is ours, and in no danger of ending for lack of work."""
        return self._owner == os.getpid() and time.monotonic() - self._idle_since < IDLE_SECONDS / 2


_idle: list[Host] = []
_shown: dict[Any, Any] = {}


def take_idle() -> Host | None:
    """A process that an earlier job has left."""
    with suppress(IndexError):
        while not (host := _idle.pop()).is_fresh():
            host.end()
        return host
    return None


def end_idle() -> None:
    """End the processes that wait for a job."""
    while host := take_idle():
        host.end()


def _end(process: LokyProcess, channel: Channel) -> None:
    channel.close()
    if process.is_alive():
        os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    process.join()


def _serve(end: socket.socket, driver: int, module: str) -> None:
    # A terminal or a scheduler signals every process, but the driver still needs the states to save.
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):
        signal.signal(getattr(signal, name, signal.SIGINT), signal.SIG_IGN)
    end_with_driver(driver)
    import_module(module)
    channel, load = Channel(end), None
    with suppress(OSError):
        channel.send(("", True, []))
        while load or channel.has_message(IDLE_SECONDS):
            match channel.receive():
                case None:
                    load = None
                case "", (pickled, path, folder):
                    sys.path[:] = path
                    os.chdir(folder)
                    load = cache(partial(pickle.loads, pickled))
                case "import", names:
                    for name in names:
                        with suppress(ImportError):
                            import_module(name)
                    channel.send(("", True, []))
                case method, arguments:
                    channel.send(_outcome(load, method, arguments))
    os._exit(0)


def _outcome(load: Any, method: str, arguments: tuple[Any, ...]) -> tuple[str, Any, list[Any]]:
    """Any trouble, the value, and the warnings."""
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            value = getattr(load(), method)(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}", None, []
    return "", value, [(str(w.message), w.category, w.filename, w.lineno) for w in caught]
