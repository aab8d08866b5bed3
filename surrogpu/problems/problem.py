"""A problem: its variables and outputs, and how it is evaluated."""

__lazy_modules__ = ["surrogpu.problems.file"]

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surrogpu.backend.devices import resolve_device
from surrogpu.errors import UsageError
from surrogpu.evaluation.attempts import checked_timeout
from surrogpu.evaluation.command import Command
from surrogpu.problems.file import problem_arguments
from surrogpu.problems.fingerprint import Fingerprint, fingerprint_of
from surrogpu.problems.requirements import Convention, Requirement, Requirements
from surrogpu.problems.returns import Rows, returned_outputs
from surrogpu.problems.schema import Schema
from surrogpu.problems.space import Space


def _check_signature(function: Callable[[Any], Any]) -> None:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        raise UsageError(
            "the function gets one argument: the design as a dict by name, or for a list of bounds "
            "a tensor of designs; for keywords, pass lambda design: function(**design)"
        ) from None


class Problem:
    """Variables, objectives and constraints, with the function or command that evaluates them.

    Args:
        function: With named variables, it takes one design as a dict and returns a dict of outputs.
            With a list of bounds, it takes an (n, variables) float64 tensor and returns f, or
            (f, g). It may be a `Command`. A problem for ask and tell needs none.
        variables: `Real`, `Integer` and `Choice` by name, or a (lower, upper) pair each.
        objectives: "minimise", "maximise" or an `Objective` by name, or a count to minimise.
        constraints: Limits such as "<= 200" by name, or a count of outputs that must be <= 0.
        require: Cheap constraints on the variables, as texts or as functions that take what
            `function` takes and return whether it is allowed. No other design is ever proposed.
        vectorised: Whether the function takes many designs at once. By default, unless named.
        noisy: Whether a design may be evaluated again.
        failure_value: An output that equals this number, or one of these, marks a failure.
        timeout: Seconds after which an evaluation is ended, and has failed. A function then runs
            in a process of its own.
        device: Of the tensors that the function takes.
        name: For the results.
    """

    # Whether repeating an evaluation costs nothing, so that results may be saved in bulk.
    cheap = False

    def __init__(
        self,
        function: Callable[[Any], Any] | Command | None = None,
        *,
        variables: Mapping[str, Any] | Sequence[Any] | Tensor | np.ndarray,
        objectives: Mapping[str, Any] | int,
        constraints: Mapping[str, Any] | int | None = None,
        require: Requirement | Sequence[Requirement] | None = None,
        vectorised: bool | None = None,
        noisy: bool = False,
        failure_value: float | Sequence[float] | None = None,
        timeout: float | None = None,
        device: str | torch.device = "cpu",
        name: str = "problem",
    ) -> None:
        is_command = isinstance(function, Command)
        if not (function is None or is_command or callable(function)):
            raise UsageError(
                f"function must be callable or a Command, not {type(function).__name__}"
            )
        if not isinstance(noisy, bool) or not isinstance(vectorised, bool | None):
            raise UsageError("noisy and vectorised must each be true or false")
        if is_command and vectorised:
            raise UsageError("a command takes one design at a time; leave out vectorised")
        self.function, self.name, self.noisy = function, str(name), noisy
        self.timeout = checked_timeout(timeout)
        self.schema = Schema(variables, objectives, constraints, failure_value)
        self.variables, self.objectives, self.constraints = self.schema.widths
        self.named = isinstance(variables, Mapping) or is_command
        self.vectorised = not self.named if vectorised is None else vectorised
        # None means wherever the optimiser is.
        self.device: torch.device | None = resolve_device(device)
        if isinstance(function, Command):
            function.check(self.schema.variables)
        elif inspect.isfunction(function):
            _check_signature(function)

        require = () if require is None else require
        self.require: list[Any] = list(require) if isinstance(require, list | tuple) else [require]
        self.excess = Requirements(self.require, self._convention)
        self.space = Space(list(self.schema.variables.values()), self.excess if require else None)
        self.lower, self.upper = self.space.lower, self.space.upper

    @staticmethod
    def from_yaml(path: str | os.PathLike[str]) -> "Problem":
        """The problem in a file. One that names a function imports it.

        Args:
            path: Of a YAML file.

        Returns:
            The problem.
        """
        return Problem(**problem_arguments(path))

    def __repr__(self) -> str:
        return (
            f"Problem({self.name!r}, variables={self.variables}, objectives={self.objectives}, "
            f"constraints={self.constraints})"
        )

    @property
    def _convention(self) -> Convention:
        return Convention(self.schema, self.named, self.vectorised, self.device)

    def arguments(self, x: Rows) -> list[Any]:
        """What the function takes for these designs: one argument for all, or one for each."""
        return self._convention.arguments(x)

    def evaluate(self, x: Rows) -> tuple[Rows, Rows]:
        """Call the function: f and g as float64 tensors, with their shapes checked.

        Args:
            x: A design per row, in the user's units.

        Returns:
            f and g, with a row per design.
        """
        if not callable(self.function):
            raise UsageError("this problem has no Python function; use optimize, or ask and tell")
        each = len(x) if self.vectorised else 1
        parts = [returned_outputs(self.schema, each, self.function(a)) for a in self.arguments(x)]
        return torch.cat([part.f for part in parts]), torch.cat([part.g for part in parts])

    def describe(self) -> dict[str, Any]:
        """What makes stored evaluations belong to this problem, as JSON values."""
        require = [rule if isinstance(rule, str) else None for rule in self.require]
        return {
            "name": self.name,
            **self.schema.describe(),
            "require": require,
            "noisy": self.noisy,
        }

    def fingerprint(self) -> Fingerprint:
        """Of the function or command, and of the functions in `require`."""
        tests = {f"require[{i}]": test for i, test in enumerate(self.require) if callable(test)}
        return (
            fingerprint_of({"function": self.function} | tests, self.schema.variables)
            if self.function is not None
            else {}
        )
