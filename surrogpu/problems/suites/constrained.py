"""Constrained two-objective problems, with their constraints scaled as pymoo scales them.

Each front comes from evaluating the pieces of the Pareto set and keeping the feasible points.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from surrogpu.problems.suites.benchmark import Benchmark, columns, sweep

type Formula = Callable[[Tensor], tuple[Tensor, Tensor]]


def _benchmark(
    formula: Formula,
    bounds: Sequence[Sequence[float]],
    constraints: int,
    pieces: Callable[[], list[Tensor]],
) -> Benchmark:
    def optimal() -> Tensor:
        f, g = formula(torch.cat(pieces()))
        return f[g.amax(1) <= 1e-9]

    return Benchmark(formula, bounds, optimal, constraints=constraints)


def bnh() -> Benchmark:
    """Binh and Korn (1997)."""

    def formula(x: Tensor) -> tuple[Tensor, Tensor]:
        a, b = x.unbind(1)
        f = columns(4 * (a**2 + b**2), (a - 5) ** 2 + (b - 5) ** 2)
        return f, columns(((a - 5) ** 2 + b**2) / 25 - 1, 1 - ((a - 8) ** 2 + (b + 3) ** 2) / 7.7)

    return _benchmark(
        formula, [(0, 5), (0, 3)], 2, lambda: [columns(sweep(0, 5), sweep(0, 5).clamp(max=3))]
    )


def srn() -> Benchmark:
    """Srinivas and Deb (1994). The front goes on along both constraints, past the line x1 = -2.5."""

    def formula(x: Tensor) -> tuple[Tensor, Tensor]:
        a, b = x.unbind(1)
        f = columns(2 + (a - 2) ** 2 + (b - 1) ** 2, 9 * a - (b - 1) ** 2)
        return f, columns(a**2 + b**2 - 225, a - 3 * b + 10)

    def pieces() -> list[Tensor]:
        on_line, on_circle = sweep(-2.5, 1.1), sweep(-6, -2.5)
        return [
            columns(-2.5, sweep(2.5, 15)),
            columns(on_line, (on_line + 10) / 3),
            columns(on_circle, (225 - on_circle**2).sqrt()),
        ]

    return _benchmark(formula, [(-20, 20)] * 2, 2, pieces)


def tnk() -> Benchmark:
    """Tanaka et al. (1995)."""

    def formula(x: Tensor) -> tuple[Tensor, Tensor]:
        a, b = x.unbind(1)
        wavy = 1 + 0.1 * (16 * a.atan2(b)).cos() - a**2 - b**2
        return x.clone(), columns(wavy, 2 * ((a - 0.5) ** 2 + (b - 0.5) ** 2) - 1)

    def pieces() -> list[Tensor]:
        angle = sweep(0, math.pi / 2)
        radius = (1 + 0.1 * (16 * angle).cos()).sqrt()
        return [columns(radius * angle.sin(), radius * angle.cos())]

    return _benchmark(formula, [(0, math.pi)] * 2, 2, pieces)


def osy() -> Benchmark:
    """Osyczka and Kundu (1995). The five pieces of the Pareto set are from Deb (2001)."""

    def formula(x: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c, d, e, h = x.unbind(1)
        reward = 25 * (a - 2) ** 2 + (b - 2) ** 2 + (c - 1) ** 2 + (d - 4) ** 2 + (e - 1) ** 2
        g = columns(
            (2 - a - b) / 2,
            (a + b - 6) / 6,
            (b - a - 2) / 2,
            (a - 3 * b - 2) / 2,
            ((c - 3) ** 2 + d - 4) / 4,
            (4 - (e - 3) ** 2 - h) / 4,
        )
        return columns(-reward, x.square().sum(1)), g

    def pieces() -> list[Tensor]:
        third, high, low = sweep(1, 5), sweep(4, 5), sweep(0, 1)
        return [
            columns(5, 1, third, 0, 5, 0),
            columns(5, 1, third, 0, 1, 0),
            columns(high, (high - 2) / 3, 1, 0, 1, 0),
            columns(0, 2, third, 0, 1, 0),
            columns(low, 2 - low, 1, 0, 1, 0),
        ]

    return _benchmark(formula, [(0, 10), (0, 10), (1, 5), (0, 6), (1, 5), (0, 10)], 6, pieces)


_LOAD, _OVERHANG, _SHEAR_LIMIT, _STRESS_LIMIT = 6000, 14, 13600, 30000


def _shear(weld: Tensor, length: Tensor, height: Tensor) -> Tensor:
    reach = (weld + height) ** 2 / 4
    radius = (length**2 / 4 + reach).sqrt()
    direct = _LOAD / (math.sqrt(2) * weld * length)
    twisting = direct * (_OVERHANG + length / 2) * radius / (length**2 / 12 + reach)
    return (direct**2 + twisting**2 + direct * twisting * length / radius).sqrt()


def _beam(x: Tensor) -> tuple[Tensor, Tensor]:
    weld, length, height, width = x.unbind(1)
    cost = 1.10471 * weld**2 * length + 0.04811 * height * width * (_OVERHANG + length)
    buckling_load = 64746.022 * (1 - 0.0282346 * height) * height * width**3
    g = columns(
        _shear(weld, length, height) / _SHEAR_LIMIT - 1,
        6 * _LOAD * _OVERHANG / (width * height**2 * _STRESS_LIMIT) - 1,
        (weld - width) / 4.875,
        1 - buckling_load / _LOAD,
    )
    return columns(cost, 2.1952 / (width * height**3)), g


def _shortest_weld(weld: Tensor, height: Tensor) -> Tensor:
    short, long = torch.full_like(weld, 0.1), torch.full_like(weld, 10)
    for _ in range(30):
        middle = (short + long) / 2
        holds = _shear(weld, middle, height) <= _SHEAR_LIMIT
        short, long = torch.where(holds, short, middle), torch.where(holds, middle, long)
    return long


def _beam_pieces() -> list[Tensor]:
    """The weld is as short as shear allows. The beam has its full height, or the weld its full width."""
    width, height = torch.cartesian_prod(sweep(0.22, 0.5, 400), sweep(8, 10, 200)).unbind(1)
    full_weld = columns(width, _shortest_weld(width, height), height, width)

    weld, width = sweep(0.22, 2, 600), sweep(math.log(0.22), math.log(5), 4000).exp().clamp(max=5)
    length = _shortest_weld(weld, torch.full_like(weld, 10))
    cost = (1.10471 * weld**2 + 0.4811 * width.unsqueeze(1)) * length
    best = cost.masked_fill(weld > width.unsqueeze(1), torch.inf).argmin(1)
    return [full_weld, columns(weld[best], length[best], 10, width)]


def welded_beam() -> Benchmark:
    """Cost against deflection (Deb and Sundar, 2006)."""
    return _benchmark(_beam, [(0.125, 5), (0.1, 10), (0.1, 10), (0.125, 5)], 4, _beam_pieces)
