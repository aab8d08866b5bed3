"""Torch's process-wide settings: ours while we compute, and the user's again afterwards."""

__lazy_modules__ = ["threadpoolctl"]

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache

import threadpoolctl
import torch

# The count that each thread inside `one_thread` found.
_found: dict[int, int] = {}
_lock = threading.RLock()


def users_threads() -> int:
    """Torch's thread count as the user set it, also while we have lowered it."""
    with _lock:
        # A thread's first query fixes its count at the latest that any thread has set.
        count = torch.get_num_threads()
        return max([count, *_found.values()])


@contextmanager
def one_thread() -> Iterator[None]:
    """Torch's threads spin while they wait for each other, which on a busy machine is 20x slower."""
    if (thread := threading.get_ident()) in _found:
        yield
        return
    try:
        with _lock:
            _found[thread] = users_threads()
            torch.set_num_threads(1)
        yield
    finally:
        with _lock:
            torch.set_num_threads(users_threads())
            _found.pop(thread, None)


def one_thread_elsewhere() -> AbstractContextManager[object]:
    """The same for the BLAS and OpenMP libraries that outside code may call."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> "threadpoolctl.ThreadpoolController":
    """Finding the libraries takes milliseconds, and only an import brings a new one."""
    return threadpoolctl.ThreadpoolController()


@contextmanager
def exact_products() -> Iterator[None]:
    """Float32 products in full: the 10 bits of TF32, or bfloat16's 7, are too few for distances."""
    backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    found = [backend.fp32_precision for backend in backends]
    if {"none", "ieee"}.issuperset(found):
        yield
        return
    # Torch keeps this setting twice, and raises when asked for this one if they disagree.
    overall = "highest"
    with suppress(RuntimeError):
        overall = torch.get_float32_matmul_precision()
    try:
        torch.set_float32_matmul_precision("highest")
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for backend, precision in zip(backends, found, strict=True):
            backend.fp32_precision = precision
