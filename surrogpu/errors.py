"""The errors that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches

# Where a job of a sweep leaves its traceback.
ERROR_FILE = "error.txt"
# Where a sweep lists the folders of all its shards.
PLAN_FILE = "sweep.json"


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


class Unsuitable(UsageError):  # noqa: N818
    """The algorithm cannot handle this kind of problem."""


class OtherJob(UsageError):  # noqa: N818
    """A directory holds a job with other settings."""


class TemporaryError(Exception):
    """For a function to raise when the trouble is not the design's, such as a busy licence server."""


class OutageError(RuntimeError):
    """So many evaluations failed or were lost in a row that the job has stopped. It can be resumed."""


def unknown(what: str, name: object, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among the choices."""
    choices = list(choices)
    closest = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" (did you mean {closest[0]}?)" if closest else ""
    return UsageError(f"unknown {what} {name!r}{hint}; choose from: {', '.join(choices) or 'none'}")
