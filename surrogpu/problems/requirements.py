"""The cheap constraints of a problem, which the search itself checks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.problems.returns import Rows
from surrogpu.problems.rules import Rule
from surrogpu.problems.schema import Schema

type Requirement = str | Callable[[Any], Any]


class Convention(NamedTuple):
    """The form in which the user's functions take designs. Without a device, they stay where they are."""

    schema: Schema
    named: bool
    vectorised: bool
    device: torch.device | None

    def arguments(self, x: Rows) -> list[Any]:
        """One argument for all the designs, or one for each."""
        if self.named:
            return [self.schema.columns(x)] if self.vectorised else self.schema.designs(x)
        x = x if self.device is None else x.to(self.device, copy=True)
        return [x] if self.vectorised else [row.clone() for row in x]


class Requirements:
    """Apart from the problem, so that a search in another process does not need its function."""

    def __init__(self, given: Sequence[Requirement], convention: Convention) -> None:
        if not all(isinstance(rule, str) or callable(rule) for rule in given):
            raise UsageError('require takes texts such as "width <= height", or functions')
        self._rules = [Rule(r, convention.schema.variables) for r in given if isinstance(r, str)]
        self._tests, self._convention = list(filter(callable, given)), convention

    def __call__(self, x: Rows) -> Float[Tensor, " designs"]:
        """0 for the designs that are allowed, and otherwise how far off they are."""
        total, columns = np.zeros(len(x)), self._convention.schema.columns(x) if self._rules else {}
        for rule in self._rules:
            total += rule(columns)
        for test in self._tests if len(x) else ():
            allowed = np.array([np.asarray(test(a)) for a in self._convention.arguments(x)]).ravel()
            if allowed.dtype != bool or len(allowed) != len(x):
                raise UsageError("a function in require must return True or False for each design")
            total += ~allowed
        return torch.from_numpy(total)
