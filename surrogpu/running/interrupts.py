"""Ctrl-C and SIGTERM, held back while a result is on its way to the disk."""

import signal
import threading
from collections.abc import Callable
from typing import Any, Self

_DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Interrupts:
    """They raise `KeyboardInterrupt` and `SystemExit` inside `allow`, or anywhere the second time.

    A handler of the program's own is left in place.
    """

    def __init__(self) -> None:
        self._allowed = False
        self._caught: int | None = None
        in_main = threading.current_thread() is threading.main_thread()
        self._ours = [
            n for n, usual in _DEFAULTS.items() if in_main and signal.getsignal(n) is usual
        ]

    def __enter__(self) -> Self:
        for number in self._ours:
            signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number in self._ours:
            signal.signal(number, _DEFAULTS[number])
        if kind is None:
            self._raise()

    def _handle(self, number: int, _: object) -> None:
        at_once, self._caught = self._allowed or self._caught is not None, number
        if at_once:
            self._raise()

    def _raise(self) -> None:
        if self._caught is not None:
            raise (
                KeyboardInterrupt
                if self._caught == signal.SIGINT
                else SystemExit(128 + self._caught)
            )

    def allow[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Call a function that may be cut short."""
        self._allowed = True
        try:
            self._raise()
            return function(*arguments)
        finally:
            self._allowed = False
