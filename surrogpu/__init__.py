"""Surrogate-assisted multi-objective optimisation, with many runs as one torch batch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surrogpu import algorithms, ops, problems, surrogates
    from surrogpu.errors import TemporaryError
    from surrogpu.evaluation.command import Command
    from surrogpu.evaluation.slurm import SubmititExecutor
    from surrogpu.problems import Choice, Integer, Limit, Objective, Problem, Real
    from surrogpu.results import indicators
    from surrogpu.results.merging import merge
    from surrogpu.results.result import Result, load
    from surrogpu.running.optimize import optimize
    from surrogpu.running.optimizer import Optimizer
    from surrogpu.running.sweeps import sweep

__version__ = "0.3.0"

__all__ = [
    "Choice",
    "Command",
    "Integer",
    "Limit",
    "Objective",
    "Optimizer",
    "Problem",
    "Real",
    "Result",
    "SubmititExecutor",
    "TemporaryError",
    "algorithms",
    "indicators",
    "load",
    "merge",
    "ops",
    "optimize",
    "problems",
    "surrogates",
    "sweep",
]

# Names load on first use, so that `python -m surrogpu --help` answers without importing torch.
_HOMES = {
    "Optimizer": "running.optimizer",
    **dict.fromkeys(["Choice", "Integer", "Limit", "Objective", "Problem", "Real"], "problems"),
    "Command": "evaluation.command",
    "TemporaryError": "errors",
    "Result": "results.result",
    "indicators": "results",
    "SubmititExecutor": "evaluation.slurm",
    "merge": "results.merging",
    "sweep": "running.sweeps",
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
