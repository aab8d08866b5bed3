"""Problems: the user's own, and the built-in benchmarks."""

from surrogpu.problems.adapters import as_problem
from surrogpu.problems.benchmark import Benchmark
from surrogpu.problems.problem import Problem
from surrogpu.problems.registry import get, names

__all__ = ["Benchmark", "Problem", "as_problem", "get", "names"]
