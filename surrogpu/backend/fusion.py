"""Optional `torch.compile` for the few kernels that gain from fusion."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib.util import find_spec
from pathlib import Path

import torch

from surrogpu.backend import devices
from surrogpu.backend.trees import leaves

_compiling = ContextVar("compiling", default=False)
# Every kernel that may be compiled.
REGIONS: list[Callable[..., object]] = []


def can_compile(device: torch.device) -> bool:
    """Whether the tools that `torch.compile` needs for this device are installed."""
    has_compiler = shutil.which(os.environ.get("CXX", "g++")) is not None
    has_headers = Path(sysconfig.get_path("include"), "Python.h").is_file()
    return (
        has_compiler and has_headers and (device.type == "cpu" or find_spec("triton") is not None)
    )


@contextmanager
def compiling(enabled: bool) -> Iterator[None]:
    """Run the `fusable` kernels compiled, or eagerly, inside this block."""
    token = _compiling.set(enabled)
    try:
        yield
    finally:
        _compiling.reset(token)


@cache
def _compiled[**Arguments, Returned](
    kernel: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    return torch.compile(kernel, dynamic=True)


def fusable[**Arguments, Returned](
    kernel: Callable[Arguments, Returned], on_host: bool = True
) -> Callable[Arguments, Returned]:
    """Mark a kernel as worth compiling. Shapes are symbolic, so a growing archive compiles once."""

    @wraps(kernel)
    def dispatch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        gains = _compiling.get() and (on_host or not any(map(devices.on_host, leaves(args[:1]))))
        return (_compiled(kernel) if gains else kernel)(*args, **kwargs)

    REGIONS.append(kernel)
    return dispatch


def fusable_on_a_card[**Arguments, Returned](
    kernel: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """For a kernel that a CPU does in NumPy. Its first argument tells the device."""
    return fusable(kernel, on_host=False)
