"""The ZDT problems (Zitzler, Deb and Thiele, 2000), with 10 variables as in both papers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from surrogpu.ops.random import fork, normal, run_keys, uniform
from surrogpu.problems.suites.benchmark import Benchmark, at_least, sweep


class Parts(NamedTuple):
    """f1 = position(x1), and f2 = g * shape(f1, g) with g = distance(the other variables)."""

    position: Callable[[Tensor], Tensor]
    distance: Callable[[Tensor], Tensor]
    shape: Callable[[Tensor, Tensor], Tensor]
    tail_bounds: tuple[float, float] = (0.0, 1.0)

    def objectives(self, f1: Tensor, g: Tensor) -> Tensor:
        """Both objectives, from f1 and g."""
        return torch.stack([f1, g * self.shape(f1, g)], 1)


def _plain(first: Tensor) -> Tensor:
    return first


def _skewed(first: Tensor) -> Tensor:
    return 1 - (-4 * first).exp() * (6 * math.pi * first).sin() ** 6


def _linear(tail: Tensor) -> Tensor:
    return 1 + 9 * tail.mean(1)


def _rastrigin(tail: Tensor) -> Tensor:
    return 1 + (10 + tail.square() - 10 * (4 * math.pi * tail).cos()).sum(1)


def _fourth_root(tail: Tensor) -> Tensor:
    return 1 + 9 * tail.mean(1) ** 0.25


def _convex(f1: Tensor, g: Tensor) -> Tensor:
    return 1 - (f1 / g).sqrt()


def _concave(f1: Tensor, g: Tensor) -> Tensor:
    return 1 - (f1 / g).square()


def _disconnected(f1: Tensor, g: Tensor) -> Tensor:
    return _convex(f1, g) - f1 / g * (10 * math.pi * f1).sin()


PARTS = {
    "zdt1": Parts(_plain, _linear, _convex),
    "zdt2": Parts(_plain, _linear, _concave),
    "zdt3": Parts(_plain, _linear, _disconnected),
    "zdt4": Parts(_plain, _rastrigin, _convex, (-5.0, 5.0)),
    "zdt6": Parts(_skewed, _fourth_root, _concave),
}


def _front(parts: Parts) -> Tensor:
    least = float(parts.position(sweep(0, 1, 1_000_001)).min())
    # Squared steps follow the square root's steep start.
    f1 = least + (1 - least) * sweep(0, 1).square()
    return parts.objectives(f1, torch.ones_like(f1))


def zdt(parts: Parts, variables: int = 10) -> Benchmark:
    """A ZDT problem as published."""
    tail = at_least("variables", variables, 2) - 1

    def function(x: Tensor) -> Tensor:
        return parts.objectives(parts.position(x[:, 0]), parts.distance(x[:, 1:]))

    return Benchmark(function, [(0.0, 1.0)] + [parts.tail_bounds] * tail, lambda: _front(parts))


def moved_zdt(parts: Parts, rotated: bool, variables: int = 10) -> Benchmark:
    """A ZDT problem whose Pareto set is a segment inside the unit cube, with the same front.

    The segment's middle is off the cube's centre. Its direction is the first axis or, rotated, a
    fixed mix of all. Distances from it replace the other variables; going past an end adds to g.
    """
    size = at_least("variables", variables, 2)
    key = run_keys(0, 1)
    middle = 0.35 + 0.3 * uniform(fork(key, "middle"), size)[0]
    axes = torch.eye(size, dtype=torch.float64, device="cpu")
    if rotated:
        axes, triangle = torch.linalg.qr(normal(fork(key, "axes"), size, size)[0])
        axes = axes * triangle.diagonal().sign()
    length = 0.6 / float(axes[:, 0].abs().max())
    stretch = parts.tail_bounds[1] - parts.tail_bounds[0]

    def function(x: Tensor) -> Tensor:
        z = (x - middle.to(x.device)) @ axes.to(x.device)
        along = 0.5 + z[:, 0] / length
        g = parts.distance(z[:, 1:].abs() * stretch) + 9 * ((along - 0.5).abs() - 0.5).relu()
        return parts.objectives(parts.position(along.clamp(0, 1)), g)

    return Benchmark(function, [(0.0, 1.0)] * size, lambda: _front(parts))
