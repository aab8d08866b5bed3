"""The error for input that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


class Unsuitable(UsageError):  # noqa: N818
    """The algorithm cannot handle this kind of problem."""


def unknown(what: str, name: object, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among the choices."""
    choices = list(choices)
    closest = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" (did you mean {closest[0]}?)" if closest else ""
    return UsageError(f"unknown {what} {name!r}{hint}; choose from: {', '.join(choices) or 'none'}")
