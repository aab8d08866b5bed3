"""Following a function to the code, the values and the files that it uses."""

import inspect
import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from functools import cache, cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from numbers import Number
from pathlib import Path, PurePath
from re import Pattern
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

from surrogpu.evaluation.command import Command
from surrogpu.evaluation.users_code import is_users, is_users_file
from surrogpu.problems.fingerprint import bytecode
from surrogpu.problems.fingerprint.files import add_files, module_files
from surrogpu.problems.fingerprint.parts import SOURCE, VALUE, Fingerprint, hashed

_PYTHON = "python {}.{}".format(*sys.version_info)
_PLAIN = (
    type(None),
    str,
    bytes,
    Number,
    np.generic,
    range,
    date,
    timedelta,
    Enum,
    Pattern,
    np.dtype,
)
_CONTAINERS = (list, tuple, set, frozenset, deque, Mapping)
_MUTATORS = {
    "add",
    "append",
    "appendleft",
    "clear",
    "extend",
    "insert",
    "pop",
    "setdefault",
    "update",
}
# A larger container is one part. Objects are followed this deep, and a library's for fewer steps.
_MOST_ITEMS, _DEEPEST, _DEEPEST_IN_LIBRARY = 200, 60, 6
_LONGEST_FILE_NAME = 1000
_ABSENT = object()


def fingerprint_of(roots: Mapping[str, object], variables: Collection[str] = ()) -> Fingerprint:
    """Of these functions or commands by name, without what they can be seen to change by themselves."""
    walk = _Walk()
    for name, root in roots.items():
        walk.value(name, root, own=True)
    # A dict of settings is often updated with the design, and its other entries still count.
    walk.state.update(f"{name}[{variable!r}]" for name in walk.updated for variable in variables)
    within = tuple(name + mark for name in walk.state for mark in ".[")
    state = walk.state | walk.updated
    return {
        name: hashes
        for name, hashes in walk.parts.items()
        if name not in state and not name.startswith(within)
    }


@cache
def _release(module: str | None) -> str:
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names:
        return sys.version.split()[0]
    with suppress(PackageNotFoundError, ValueError):
        return f"{package} {getattr(sys.modules.get(package), '__version__', None) or version(package)}"
    return package


def _attributes(value: object) -> dict[str, Any]:
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    own: dict[str, Any] = {}
    with suppress(AttributeError, TypeError):
        own |= object.__getattribute__(value, "__dict__")
    for name in slots if is_users(type(value).__module__) else ():
        with suppress(AttributeError):
            own[name] = object.__getattribute__(value, name)
    return {name: item for name, item in own.items() if not str(name).startswith("__")}


class _Walk:
    def __init__(self) -> None:
        self.parts: Fingerprint = {}
        # The names of the values that the code writes to.
        self.state: set[str] = set()
        self.updated: set[str] = set()
        # By identity. Holding the objects keeps their ids from being reused.
        self._seen: dict[tuple[int, int], object] = {}
        self._folders, self._depth = [Path()], 0

    def value(self, name: str, value: Any, own: bool = False) -> None:
        """`own` is for the function itself, and for the objects that it is bound to."""
        if isinstance(value, (*_PLAIN, PurePath)):
            self._plain(name, value)
            return
        if not self._is_new(value) or self._depth > _DEEPEST:
            return
        self._depth += 1
        match value:
            case np.ndarray() | Tensor():
                self._array(name, value, VALUE)
            case FunctionType():
                self._function(name, value)
            case MethodType():
                self._method(name, value.__func__, value.__self__, f"{name}.self")
            case partial():
                self.value(name, value.func, own)
                for key, bound in (*enumerate(value.args), *value.keywords.items()):
                    self.value(
                        f"{name}.{key}" if isinstance(key, str) else f"{name}.args[{key}]",
                        bound,
                        own,
                    )
            case Command():
                self._command(name, value)
            case ModuleType():
                self._module(value.__name__)
            case type():
                self._class(name, value)
            case property():
                self.value(name, value.fget)
            case cached_property():
                self.value(name, value.func)
            case _ if isinstance(value, _CONTAINERS):
                self._container(name, value)
            case _:
                self._object(name, value, own)
        self._depth -= 1

    def _is_new(self, value: object, owner: object = None) -> bool:
        is_new = (id(value), id(owner)) not in self._seen
        self._seen[id(value), id(owner)] = value, owner
        return is_new

    def _plain(self, name: str, value: object) -> None:
        """Moving a project changes its absolute paths, and each run may have a new scratch folder."""
        if isinstance(value, str | PurePath):
            self._file(value := os.fspath(value))
            if os.path.isabs(value):  # noqa: PTH117
                value = "" if os.path.isdir(value) else PurePath(value).name  # noqa: PTH112
        self.parts[name] = {VALUE: hashed(value.item() if isinstance(value, np.generic) else value)}

    def _file(self, name: str) -> None:
        if len(name) < _LONGEST_FILE_NAME:
            add_files(self.parts, name, self._folders)

    def _array(self, name: str, value: np.ndarray | Tensor, basis: str) -> None:
        with suppress(TypeError, RuntimeError):
            array = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
            if array.dtype.hasobject:
                self._container(name, array.ravel().tolist())
            else:
                self.parts[name] = {
                    basis: hashed((array.shape, hashed(array.ravel().view(np.uint8).data)))
                }

    def _container(self, name: str, value: Any) -> None:
        """Its own part is its keys or its length. A list of plain values is a single part."""
        if value is os.environ or value is sys.modules:
            return
        items: list[tuple[Any, Any]]
        if isinstance(value, Mapping):
            items = [(key, value[key]) for key in value if isinstance(key, (*_PLAIN, tuple))]
        else:
            items = list(
                enumerate(sorted(value, key=repr) if isinstance(value, set | frozenset) else value)
            )
        if len(items) > _MOST_ITEMS or not isinstance(value, Mapping):
            numbers = [(key, item) for key, item in items if isinstance(item, Number)]
            items = [(key, item) for key, item in items if not isinstance(item, Number)]
        else:
            numbers = []
        self.parts[name] = {VALUE: hashed((numbers, sorted(repr(key) for key, _ in items)))}
        outer, self.parts = self.parts, {} if len(items) > _MOST_ITEMS else self.parts
        for key, item in items:
            self.value(f"{name}[{key!r}]", item)
        if self.parts is not outer:
            outer[name] = {
                VALUE: hashed([outer[name], [part.get(VALUE) for part in self.parts.values()]])
            }
        self.parts = outer

    def _object(self, name: str, value: Any, own: bool) -> None:
        kind, attributes = type(value), _attributes(value)
        if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            self.value(name, value.__wrapped__ if inspect.ismemberdescriptor(wrapped) else wrapped)
        elif is_users(kind.__module__) or isinstance(value, Namespace | SimpleNamespace):
            self._class(f"the class of {name}", kind)
            for key, item in attributes.items():
                self.value(f"{name}.{key}", item)
            if isinstance(call := inspect.getattr_static(kind, "__call__", None), FunctionType):
                self._method(f"{name}.__call__", call, value, name)
        elif kind.__module__.partition(".")[0] == "pandas" and hasattr(kind, "to_numpy"):
            self._array(name, value.to_numpy(), VALUE)
        else:
            self.parts[name] = {
                VALUE: hashed(value.__name__ if inspect.isroutine(value) else kind.__name__)
            }
            if kind.__module__.partition(".")[0] not in sys.stdlib_module_names:
                self._library_data(
                    name, attributes, f"{VALUE}, {_release(kind.__module__)}", own, 0
                )

    def _library_data(
        self, name: str, items: Mapping[Any, Any], basis: str, own: bool, depth: int
    ) -> None:
        """Arrays, such as a fitted model's. Anything else may be a handle or a time, unless it is `own`."""
        for key, item in list(items.items())[:_MOST_ITEMS] if depth < _DEEPEST_IN_LIBRARY else ():
            inner = f"{name}.{key}"
            if isinstance(item, Number | str):
                if own and not depth and not str(key).startswith("_"):
                    self.parts[inner] = {basis: hashed(item)}
            elif isinstance(item, np.ndarray | Tensor):
                self._array(inner, item, basis)
            elif isinstance(item, FunctionType) and is_users(item.__globals__.get("__name__")):
                self.value(inner, item)
            elif not isinstance(item, ModuleType | type | FunctionType) and self._is_new(item):
                listed = dict(enumerate(item)) if isinstance(item, list | tuple) else item
                self._library_data(
                    inner,
                    listed if isinstance(listed, dict) else _attributes(item),
                    basis,
                    False,
                    depth + 1,
                )

    def _class(self, name: str, kind: type) -> None:
        self.parts[name] = {SOURCE: hashed(kind.__name__)}
        for base in kind.__mro__:
            if is_users(base.__module__) and self._is_new(base, type):
                for key, item in vars(base).items():
                    is_code = isinstance(item, FunctionType) and "annotate" not in key
                    if is_code or not key.startswith("__"):
                        self.value(f"{base.__name__}.{key}", item)

    def _module(self, module: str) -> None:
        """One that is used as a whole, or that the function imports as it runs."""
        for file in module_files(module):
            add_files(
                self.parts, file, [*self._folders, *filter(_is_users_folder, map(Path, sys.path))]
            )

    def _method(self, name: str, function: Any, owner: object, owners_name: str) -> None:
        if isinstance(function, FunctionType) and is_users(function.__globals__.get("__name__")):
            self._function(name, function, (owners_name, owner))
        else:
            self.value(name, function)
            self.value(owners_name, owner, own=True)

    def _function(
        self, name: str, function: FunctionType, owner: tuple[str, object] | None = None
    ) -> None:
        code, module = function.__code__, function.__globals__.get("__name__")
        if not is_users(module):
            self.parts[name] = {
                f"{_PYTHON}, {_release(module)}": hashed(bytecode.essence(code)),
                "name": hashed(function.__name__),
            }
            if wrapped := vars(function).get("__wrapped__"):
                self.value(f"{name}.__wrapped__", wrapped)
            return
        if owner and not self._is_new(function, owner[1]):
            return
        self.parts[name] = {_PYTHON: hashed(bytecode.essence(code))}
        with suppress(OSError, TypeError, SyntaxError):
            self.parts[name][SOURCE] = hashed(inspect.getsource(code))
        if (folder := Path(code.co_filename).parent) not in self._folders:
            self._folders.append(folder)

        arguments = code.co_varnames[: code.co_argcount]
        bound = dict(zip(arguments[::-1], (function.__defaults__ or ())[::-1], strict=False))
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                bound[key] = cell.cell_contents
        scope = {
            key: (f"{name}.{key}", item)
            for key, item in (bound | (function.__kwdefaults__ or {})).items()
        }
        scope |= {arguments[0]: owner} if owner and arguments else {}
        for piece in bytecode.with_nested(code):
            for imported in bytecode.imports(piece):
                self._module(imported)
            for constant in piece.co_consts:
                for text in constant if isinstance(constant, tuple) else [constant]:
                    self._file(text) if isinstance(text, str) else None
            for use in bytecode.uses(piece):
                if use.is_global and use.name in function.__globals__ and use.name != "__file__":
                    self._follow(_qualified(module, use.name), function.__globals__[use.name], use)
                elif not use.is_global and use.name in scope:
                    self._follow(*scope[use.name], use)

    def _follow(self, name: str, value: Any, use: bytecode.Use) -> None:
        """Only the attribute or the item that is used counts, so that `arguments.budget` may grow."""
        for step in use.steps:
            if isinstance(value, ModuleType) and not is_users(value.__name__):
                return
            if isinstance(value, dict) and step == "update":
                self.updated.add(name)
                return
            if isinstance(value, list | set | deque | dict) and step in _MUTATORS:
                self.state.add(name)
                return
            if isinstance(value, ModuleType):
                name, value = _qualified(value.__name__, step), vars(value).get(step)
            elif isinstance(value, Mapping) and (step in value or not hasattr(type(value), step)):
                name, value = f"{name}[{step!r}]", value.get(step)
            elif is_users(type(value).__module__) or isinstance(value, Namespace | SimpleNamespace):
                found = inspect.getattr_static(value, step, _ABSENT)
                if isinstance(found, FunctionType) and step not in _attributes(value):
                    self._method(f"{name}.{step}", found, value, name)
                    return
                if (
                    (found is _ABSENT and not use.is_written)
                    or inspect.isdatadescriptor(found)
                    or isinstance(found, cached_property)
                ):
                    break
                name, value = f"{name}.{step}", found
            else:
                break
        self.state.add(name) if use.is_written else self.value(name, value)

    def _command(self, name: str, command: Command) -> None:
        self.parts[name] = {SOURCE: hashed([command.arguments, command.output])}
        for file, text in command.templates.items():
            self.parts[f"the template {file}"] = {SOURCE: hashed(text)}
        for word in command.arguments:
            add_files(
                self.parts, word.rpartition("{{here}}/")[2].rpartition("=")[2], [command.here]
            )
        self.state.update(f"the file {file}" for file in command.own_files)
        if command.parse:
            self.value("parse", command.parse.function, own=True)


def _qualified(module: str | None, name: str) -> str:
    return name if module == "__main__" else f"{module}.{name}"


def _is_users_folder(folder: Path) -> bool:
    return is_users_file(str(folder / "any.py"))
