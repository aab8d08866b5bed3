"""Problems: the user's own, and the built-in benchmarks."""

from surrogpu.problems.adapters import as_problem
from surrogpu.problems.outputs import Limit, Objective
from surrogpu.problems.problem import Problem
from surrogpu.problems.suites.benchmark import Benchmark
from surrogpu.problems.suites.registry import get, names
from surrogpu.problems.variables import Choice, Integer, Real

__all__ = [
    "Benchmark",
    "Choice",
    "Integer",
    "Limit",
    "Objective",
    "Problem",
    "Real",
    "as_problem",
    "get",
    "names",
]
