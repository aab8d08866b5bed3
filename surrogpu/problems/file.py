"""A problem in a YAML file."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from surrogpu.errors import UsageError, unknown
from surrogpu.evaluation.command import Command
from surrogpu.problems.yaml_values import read_yaml

_OWN_KEYS = ["name", "variables", "objectives", "constraints", "require", "noisy", "vectorised"]
_OWN_KEYS += ["failure_value", "timeout"]
_COMMAND_KEYS = ["template", "output", "temporary_codes", "parse"]


def problem_arguments(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of `Problem`. Paths in the file are relative to it."""
    content = read_yaml(path := Path(path).expanduser().absolute())
    if not isinstance(content, dict) or not {"variables", "objectives"} <= content.keys():
        raise UsageError(f"{path} must have the keys variables and objectives")
    keys = [*_OWN_KEYS, "function", "command", *(_COMMAND_KEYS if "command" in content else [])]
    for key in content.keys() - keys:
        raise unknown(f"key in {path.name}", key, keys)
    if {"function", "command"} <= content.keys():
        raise UsageError(f"{path} has both a function and a command; keep one")

    content = {key: value for key, value in content.items() if value is not None}
    for key in content.keys() & {"function", "parse"}:
        content[key] = _imported(content[key], path.parent)
    if "command" in content:
        options = {key: content.pop(key) for key in _COMMAND_KEYS if key in content}
        content["function"] = Command(content.pop("command"), here=path.parent, **options)
    return {"name": path.stem, "variables": None, "objectives": None} | content


def _imported(reference: object, folder: Path) -> Callable[..., Any]:
    """The function at "model.py:simulate" or "package.module:simulate"."""
    place, _, name = str(reference).rpartition(":")
    if not place:
        raise UsageError(f"write a function as model.py:simulate, not {reference!r}")
    file = folder / place if place.endswith(".py") else None
    if file and not file.is_file():
        raise UsageError(f"there is no {file}; its path is relative to the problem file")
    if (home := str(file.parent if file else folder)) not in sys.path:
        sys.path.insert(0, home)
    module = importlib.import_module(file.stem if file else place)
    if file:
        if not file.samefile(module.__file__ or folder):
            raise UsageError(f"another module named {file.stem} is loaded already; rename {file}")
        # Another machine's worker would not find the file on its path.
        cloudpickle.register_pickle_by_value(module)
    if not callable(function := getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if callable(value)]
        raise unknown(f"function in {place}", name, own)
    return function
