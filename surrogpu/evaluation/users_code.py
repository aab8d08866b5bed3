"""Telling the user's own code from the libraries that are installed."""

import io
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

import cloudpickle


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders] + [Path(__file__).resolve().parents[1]]


@cache
def is_users_file(file: str) -> bool:
    """Whether it is Python source that is neither installed nor ours."""
    path = Path(file).resolve()
    installed = {"site-packages", "dist-packages"}.intersection(path.parts)
    return (
        path.suffix == ".py"
        and not installed
        and not any(map(path.is_relative_to, _library_folders()))
    )


def is_users(module: str | None) -> bool:
    """Whether code of this module is the user's: a script, a notebook, or a file that is not installed."""
    if module == "__main__" or module not in sys.modules:
        return module is None or module.partition(".")[0] not in sys.builtin_module_names
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_users_file(file)


class _Pickler(cloudpickle.Pickler):
    """Registers each of the user's modules as it meets them."""

    def __init__(self, file: object) -> None:
        super().__init__(file)
        self.registered: list[str] = []

    def reducer_override(self, value: object) -> object:
        if isinstance(value, type | FunctionType | ModuleType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            known = cloudpickle.list_registry_pickle_by_value()
            if name in sys.modules and name not in known and is_users(name):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                self.registered.append(name)
        return super().reducer_override(value)


def pickled_as_it_is(value: object) -> bytes:
    """With the user's code by value: importing it elsewhere would lose what was changed since it loaded."""
    pickler = _Pickler(file := io.BytesIO())
    try:
        pickler.dump(value)
    finally:
        for name in pickler.registered:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
    return file.getvalue()
