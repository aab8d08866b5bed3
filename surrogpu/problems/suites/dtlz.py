"""DTLZ1-7 (Deb, Thiele, Laumanns and Zitzler, 2002) and C2-DTLZ2 (Jain and Deb, 2014)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from surrogpu.ops.designs import sobol
from surrogpu.ops.directions import reference_directions
from surrogpu.ops.random import run_keys
from surrogpu.problems.suites.benchmark import Benchmark, Front, at_least, sweep

_DENSE = 20_000


def _sphere_distance(tail: Tensor) -> Tensor:
    return (tail - 0.5).square().sum(1, keepdim=True)


def _rugged_distance(tail: Tensor) -> Tensor:
    offset = tail - 0.5
    return 100 * (1 + offset.square() - (20 * math.pi * offset).cos()).sum(1, keepdim=True)


def _products(keep: Tensor, turn: Tensor) -> Tensor:
    """Objective i is the product of the first m - 1 - i `keep` terms and the next `turn` term."""
    one = torch.ones_like(keep[:, :1])
    return (torch.cat([one, keep.cumprod(1)], 1) * torch.cat([turn, one], 1)).flip(1)


def _on_sphere(position: Tensor, g: Tensor) -> Tensor:
    angle = position * (math.pi / 2)
    return (1 + g) * _products(angle.cos(), angle.sin())


def _on_curve(position: Tensor, g: Tensor) -> Tensor:
    squeezed = (1 + 2 * g * position[:, 1:]) / (2 * (1 + g))
    return _on_sphere(torch.cat([position[:, :1], squeezed], 1), g)


def _dtlz1(position: Tensor, tail: Tensor) -> Tensor:
    return 0.5 * (1 + _rugged_distance(tail)) * _products(position, 1 - position)


def _dtlz7(position: Tensor, tail: Tensor) -> Tensor:
    g = 1 + 9 * tail.mean(1, keepdim=True)
    dips = (position * (1 + (3 * math.pi * position).sin())).sum(1, keepdim=True)
    return torch.cat([position, (1 + g) * (position.shape[1] + 1) - dips], 1)


FORMULAS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "dtlz1": _dtlz1,
    "dtlz2": lambda position, tail: _on_sphere(position, _sphere_distance(tail)),
    "dtlz3": lambda position, tail: _on_sphere(position, _rugged_distance(tail)),
    "dtlz4": lambda position, tail: _on_sphere(position**100, _sphere_distance(tail)),
    "dtlz5": lambda position, tail: _on_curve(position, _sphere_distance(tail)),
    "dtlz6": lambda position, tail: _on_curve(position, (tail**0.1).sum(1, keepdim=True)),
    "dtlz7": _dtlz7,
}


def unit_sphere(objectives: int, most: int | None = _DENSE) -> Front:
    """Lattice directions scaled to length 1."""
    return torch.nn.functional.normalize(reference_directions(objectives, most), dim=1)


def _front(name: str, objectives: int, most: int | None) -> Front:
    if name == "dtlz1":
        return reference_directions(objectives, most) / 2
    if name in ("dtlz5", "dtlz6"):
        # Beyond three objectives these fronts also have parts off this curve, which have no formula.
        count = len(reference_directions(objectives, most))
        position = sweep(0, 1, count).unsqueeze(1).expand(-1, objectives - 1)
        return _on_curve(position, torch.zeros_like(position[:, :1]))
    return unit_sphere(objectives, most)


def _dtlz7_front(objectives: int) -> Front:
    line = sweep(0, 1)
    dip = line * (1 + (3 * math.pi * line).sin())
    efficient = line[dip == dip.cummax(0).values]
    corners = torch.cat([torch.zeros(1, objectives - 1), torch.ones(1, objectives - 1)]).double()
    spread = torch.cat([sobol(run_keys(0, 1), _DENSE, objectives - 1)[0], corners.cpu()])
    position = efficient[(spread * (len(efficient) - 1)).long()]
    return _dtlz7(position, torch.zeros_like(position))


def dtlz(name: str, variables: int | None = None, objectives: int = 3) -> Benchmark:
    """By default five variables set the distance to the front: 7 in all for 3 objectives."""
    split = at_least("objectives", objectives, 2) - 1
    variables = at_least("variables", split + 5 if variables is None else variables, objectives)

    def function(x: Tensor) -> Tensor:
        return FORMULAS[name](x[:, :split], x[:, split:])

    bounds = [(0.0, 1.0)] * variables
    if name == "dtlz7":
        return Benchmark(function, bounds, lambda: _dtlz7_front(objectives), objectives)
    return Benchmark(
        function,
        bounds,
        lambda: _front(name, objectives, _DENSE),
        objectives,
        targets=lambda: _front(name, objectives, None),
    )


def c2dtlz2(variables: int | None = None, objectives: int = 3) -> Benchmark:
    """DTLZ2, feasible only inside small spheres at the front's corners and centre."""
    plain = dtlz("dtlz2", variables, objectives)
    radius = {2: 0.2, 3: 0.4}.get(objectives, 0.5)

    def constraint(f: Tensor) -> Tensor:
        to_corner = f.square().sum(1) - 2 * f.amax(1) + 1
        to_centre = (f - objectives**-0.5).square().sum(1)
        return to_corner.minimum(to_centre) - radius**2

    def function(x: Tensor) -> tuple[Tensor, Tensor]:
        f, _ = plain.evaluate(x)
        return f, constraint(f).unsqueeze(1)

    def feasible(most: int | None) -> Front:
        sphere = unit_sphere(objectives, most)
        return sphere[constraint(sphere) <= 0]

    bounds = [(0.0, 1.0)] * plain.variables
    return Benchmark(
        function, bounds, lambda: feasible(_DENSE), objectives, 1, lambda: feasible(None)
    )
