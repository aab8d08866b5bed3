"""What came of one attempt at an evaluation."""

import reprlib
import traceback
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from surrogpu.errors import TemporaryError

_LONGEST_CAUSE = 1000
_DEEPEST = 40


class Outcome(NamedTuple):
    """`killed` and `temporary` say nothing about the design. `detail` is a traceback or a log.

    It is `disturbed` if a scheduler signalled meanwhile, which may be what spoilt its outputs.
    """

    kind: Literal["returned", "failed", "temporary", "killed"]
    value: Any = None
    cause: str = ""
    detail: str = ""
    seconds: float = 0.0
    disturbed: bool = False

    @classmethod
    def of(cls, error: BaseException, seconds: float = 0.0) -> "Outcome":
        """An attempt that raised. The value is the exception."""
        kind: Literal["failed", "temporary"] = (
            "temporary" if isinstance(error, TemporaryError) else "failed"
        )
        detail = "".join(traceback.format_exception(error))
        return cls(kind, error, one_line(f"{type(error).__name__}: {error}"), detail, seconds)


def one_line(cause: object) -> str:
    """A cause as it is stored."""
    return " ".join(str(cause).split())[:_LONGEST_CAUSE].encode(errors="replace").decode()


def plain(value: Any, depth: int = 0) -> Any:
    """As JSON values. Anything else, and a value that holds itself, becomes its text."""
    if type(value) is str:
        # A file's name may hold bytes that are no text.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if value is None or type(value) in (float, bool):
        return value
    try:
        if depth > _DEEPEST:
            raise RecursionError
        return _converted(value, depth + 1)
    except Exception:
        # Giving up on a whole output at once keeps a web of objects from being walked for ever.
        if depth > 2:
            raise
        return reprlib.repr(value) if type(value) is not int else hex(value)


def _converted(value: Any, depth: int) -> Any:
    if isinstance(value, int):
        return int(str(int(value)))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "keys") and getattr(value, "ndim", 0) != 1:
        return {str(key): plain(value[key], depth) for key in value.keys()}  # noqa: SIM118
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return plain(listed, depth)
    if isinstance(value, list | tuple):
        return [plain(item, depth) for item in value]
    with suppress(TypeError):
        return float(value) if hasattr(value, "__float__") else str(value)
    return str(value)
