"""Li and Zhang's problems with complicated Pareto sets (2009).

jMetalPy's definitions differ: the groups of variables go to the other objectives, every variable is
given in [0, 1] and stretched (which widens F1, F7 and F8's boxes to [-1, 1]), and F8 divides by the
place in the group rather than by the variable's index.
"""

import math

import torch
from torch import Tensor

from surrogpu.errors import unknown
from surrogpu.problems.suites.benchmark import Benchmark, at_least, columns, sweep
from surrogpu.problems.suites.dtlz import unit_sphere

DEFINITIONS = ("original", "jmetalpy")
NUMBERS = range(1, 10)


def _pareto_set(number: int, x: Tensor, index: Tensor, leans_on_cosine: Tensor) -> Tensor:
    """The optimal value of each variable `index` (from 1), given the position variables."""
    first, variables = x[:, :1], x.shape[1]
    phase = index * (math.pi / variables)
    if number in (1, 7, 8):
        return first ** (0.5 + 1.5 * (index - 2) / (variables - 2))
    if number == 6:
        return 2 * x[:, 1:2] * (2 * math.pi * first + phase).sin()
    angle = 6 * math.pi * first + phase
    if number in (2, 9):
        return angle.sin()
    size = 0.3 * first * (first * (4 * angle).cos() + 2) if number == 5 else 0.8 * first
    return size * torch.where(
        leans_on_cosine, (angle / (3 if number == 4 else 1)).cos(), angle.sin()
    )


def _distance(number: int, y: Tensor, index: Tensor) -> Tensor:
    if number == 7:
        return 2 * (4 * y.square() - (8 * math.pi * y).cos() + 1).mean(1)
    if number == 8:
        ripple = (20 * math.pi * y / index.sqrt()).cos().prod(1)
        return 2 * (4 * y.square().sum(1) - 2 * ripple + 2) / y.shape[1]
    return 2 * y.square().mean(1)


def _shape(number: int, x: Tensor) -> Tensor:
    if number == 6:
        a, b = (x[:, :2] * (math.pi / 2)).unbind(1)
        return columns(a.cos() * b.cos(), a.cos() * b.sin(), a.sin())
    return columns(x[:, 0], 1 - (x[:, 0].square() if number == 9 else x[:, 0].sqrt()))


def lz09(number: int, variables: int | None = None, definition: str = "original") -> Benchmark:
    """F6 to F8 have 10 variables by default, and the others 30."""
    if definition not in DEFINITIONS:
        raise unknown("definition", definition, DEFINITIONS)
    objectives, original = 3 if number == 6 else 2, definition == "original"
    default = 10 if number in (6, 7, 8) else 30
    size = at_least("variables", default if variables is None else variables, 2 * objectives - 1)
    reach = 2.0 if number == 6 else 1.0
    # Which remainder of the index, modulo the objectives, each objective takes.
    remainders = [(1, 0), (1, 2, 0)][number == 6] if original else [(0, 1), (2, 1, 0)][number == 6]

    def function(x: Tensor) -> Tensor:
        index = torch.arange(objectives, size + 1, dtype=x.dtype, device=x.device)
        tail = x[:, objectives - 1 :]
        y = tail if original else (2 * tail - 1) * reach
        y = y - _pareto_set(number, x, index, index % 2 == 1)
        distances = []
        for remainder in remainders:
            group = y[:, remainder::objectives]
            divisors = index[remainder::objectives] if original else index[: group.shape[1]] - 1
            distances.append(_distance(number, group, divisors))
        return _shape(number, x) + torch.stack(distances, 1)

    tail_bounds = (-reach, reach) if original and number not in (1, 7, 8) else (0.0, 1.0)
    bounds = [(0.0, 1.0)] * (objectives - 1) + [tail_bounds] * (size - objectives + 1)
    if number == 6:
        return Benchmark(
            function, bounds, lambda: unit_sphere(3), 3, targets=lambda: unit_sphere(3, None)
        )
    return Benchmark(function, bounds, lambda: _shape(number, sweep(0, 1).square().unsqueeze(1)))
