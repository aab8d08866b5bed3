"""Surrogate-assisted multi-objective optimisation, with many runs as one torch batch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surrogpu import algorithms, ops, problems, surrogates
    from surrogpu.problems.problem import Problem
    from surrogpu.results import indicators
    from surrogpu.results.result import Result, load
    from surrogpu.running.optimize import optimize
    from surrogpu.running.optimizer import Optimizer

__version__ = "0.1.0"

__all__ = [
    "Optimizer",
    "Problem",
    "Result",
    "algorithms",
    "indicators",
    "load",
    "ops",
    "optimize",
    "problems",
    "surrogates",
]

# Names load on first use, so that `python -m surrogpu --help` answers without importing torch.
_HOMES = {
    "Optimizer": "running.optimizer",
    "Problem": "problems.problem",
    "Result": "results.result",
    "indicators": "results",
    "load": "results.result",
    "optimize": "running.optimize",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"surrogpu.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"surrogpu.{name}")
    raise AttributeError(f"module 'surrogpu' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
