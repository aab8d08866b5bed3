"""What came of one attempt at an evaluation."""

import traceback
from typing import Any, Literal, NamedTuple

from surrogpu.errors import TemporaryError

_LONGEST_CAUSE = 1000


class Outcome(NamedTuple):
    """`killed` and `temporary` say nothing about the design. `detail` is a traceback or a log."""

    kind: Literal["returned", "failed", "temporary", "killed"]
    value: Any = None
    cause: str = ""
    detail: str = ""
    seconds: float = 0.0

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


def plain(value: Any) -> Any:
    """As JSON values. Anything else becomes its text."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if hasattr(value, "keys") and getattr(value, "ndim", 0) != 1:
        return {str(key): plain(value[key]) for key in value.keys()}  # noqa: SIM118
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return float(value) if hasattr(value, "__float__") else str(value)
