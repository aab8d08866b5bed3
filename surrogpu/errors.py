"""The errors that users meet."""

import inspect
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import wraps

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


def with_checked_names[**Arguments, Value](
    function: Callable[Arguments, Value],
) -> Callable[Arguments, Value]:
    """A misspelt or missing argument is a `UsageError`, as any other bad one is."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        for name in keywords.keys() - signature.parameters.keys():
            raise unknown(
                "argument", name, [name for name in signature.parameters if name != "self"]
            )
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise UsageError(re.sub(r"missing .* '(.*)'", r"\1 is required", str(error))) from None
        return function(*arguments, **keywords)

    return checked


def unknown(what: str, name: object, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among the choices."""
    choices = list(choices)
    closest = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" (did you mean {closest[0]}?)" if closest else ""
    return UsageError(f"unknown {what} {name!r}{hint}; choose from: {', '.join(choices) or 'none'}")
