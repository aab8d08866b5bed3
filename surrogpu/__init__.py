"""Surrogate-assisted multi-objective optimisation, with many runs as one torch batch."""

# Nothing loads before its first use, so that `surrogpu --help` answers without importing torch.
__lazy_modules__ = [
    "surrogpu",
    "surrogpu.errors",
    "surrogpu.evaluation.command",
    "surrogpu.evaluation.slurm",
    "surrogpu.problems",
    "surrogpu.results",
    "surrogpu.results.merging",
    "surrogpu.result",
    "surrogpu.running.optimize",
    "surrogpu.running.optimizer",
    "surrogpu.running.sweeps",
]

from surrogpu import algorithms, ops, problems, surrogates
from surrogpu.errors import TemporaryError
from surrogpu.evaluation.command import Command
from surrogpu.evaluation.slurm import SubmititExecutor
from surrogpu.problems import Choice, Integer, Limit, Objective, Problem, Real
from surrogpu.result import Result, load
from surrogpu.results import indicators
from surrogpu.results.merging import merge
from surrogpu.running.optimize import optimize
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.sweeps import sweep
from surrogpu.version import __version__ as __version__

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
