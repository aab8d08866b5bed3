"""The manifest's `function`: two hashes, which are all that a directory of 0.3.0 or earlier has."""

import dis
import hashlib
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from surrogpu.evaluation.command import Command
from surrogpu.evaluation.users_code import is_users

_LENGTH = 64


def digest_of(function: Callable[..., Any] | Command, requirements: list[Any]) -> str:
    """Of the sources, and then of the settings."""
    callables = list(filter(callable, [function, *requirements]))
    text = (function.source() if isinstance(function, Command) else "") + "".join(
        map(_source_of, callables)
    )
    return _hashed(text) + _hashed("".join(map(_settings_of, callables)))


def may_be(stored: str, function: Callable[..., Any] | Command, requirements: list[Any]) -> bool:
    """Whether the stored digest fits, or cannot tell: a library's part in it differs by version."""
    digest = digest_of(function, requirements)
    # Before Python 3.13, code that was typed in had no source.
    if stored[:_LENGTH] == _hashed(""):
        stored = digest[:_LENGTH] + stored[_LENGTH:]
    # Format 1 has only the first hash.
    return digest.startswith(stored) or any(
        map(_has_library_part, filter(callable, [function, *requirements]))
    )


def _has_library_part(function: Any) -> bool:
    if isinstance(function, partial):
        bound = [*function.args, *function.keywords.values()]
        objects = [v for v in bound if hasattr(v, "__dict__") and not isinstance(v, Tensor)]
        return any(map(_has_library_part, [function.func, *objects]))
    return not is_users(getattr(function, "__module__", None))


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _source_of(function: Callable[..., Any]) -> str:
    """The source, if Python can find it, and the plain values bound to it."""
    bound: list[object] = []
    while isinstance(function, partial):
        bound += [*function.args, *function.keywords.values()]
        function = function.func
    try:
        text = inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):
        return ""
    return text + _plain_values(bound)


def _settings_of(function: Callable[..., Any]) -> str:
    """The numbers and texts in a closure, or in the attributes of the object that is called.

    Lists, dicts and names with an underscore are left out: they tend to be logs and caches.
    """
    if isinstance(function, partial):
        return _settings_of(function.func)
    owner = getattr(function, "__self__", None if inspect.isroutine(function) else function)
    values = dict(getattr(owner, "__dict__", {}))
    if inspect.isfunction(function) and function.__closure__:
        with suppress(ValueError):
            values |= inspect.getclosurevars(function).nonlocals
        counters = {
            op.argval for op in dis.get_instructions(function) if op.opname == "STORE_DEREF"
        }
    else:
        code = getattr(
            function if inspect.ismethod(function) else type(function).__call__, "__code__", None
        )
        counters = (
            {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_ATTR"}
            if code
            else set()
        )
    return json.dumps(
        {
            name: value
            for name, value in sorted(values.items())
            if isinstance(value, int | float | str) and name not in counters and name[0] != "_"
        }
    )


def _plain_values(value: object, depth: int = 3) -> str:
    """The numbers and text in a value, or in the public attributes of an object, to some depth."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return repr(value.tolist())
    if isinstance(value, int | float | str):
        return repr(value)
    if not isinstance(value, list | tuple):
        attributes = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        value = [item for name, item in attributes.items() if not str(name).startswith("_")]
    return " ".join(_plain_values(item, depth - 1) for item in value) if depth else ""
