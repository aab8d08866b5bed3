"""Noticing that a function has changed since its values were stored."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor


def source_of(function: Callable[..., Any]) -> str:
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
