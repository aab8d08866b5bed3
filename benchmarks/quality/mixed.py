"""Problems on real, integer and categorical variables."""

import numpy as np

from surrogpu import Choice, Integer, Problem, Real

type Columns = dict[str, np.ndarray]


def _looked_up(table: dict[str, tuple[float, ...]], options: np.ndarray) -> np.ndarray:
    return np.array([table[option] for option in options]).T


def vessel() -> Problem:
    """Sandgren's (1990) pressure vessel, with its volume as a second objective."""

    def function(x: Columns) -> Columns:
        shell, head, radius, length = x["shell"] / 16, x["head"] / 16, x["radius"], x["length"]
        material = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
        return {
            "cost": material + 3.1661 * shell**2 * length + 19.84 * shell**2 * radius,
            "less_volume": -np.pi * radius**2 * (length + 4 / 3 * radius),
            "shell_gap": 0.0193 * radius - shell,
            "head_gap": 0.00954 * radius - head,
        }

    plates = dict.fromkeys(["shell", "head"], Integer(1, 99))
    return Problem(
        function,
        variables=plates | {"radius": Real(10, 200), "length": Real(10, 240)},
        objectives=dict.fromkeys(["cost", "less_volume"], "minimise"),
        constraints=dict.fromkeys(["shell_gap", "head_gap"], "<= 0"),
        vectorised=True,
    )


# Young's modulus in GPa, density in t/m^3, and price per kilogram.
_MATERIALS = {
    "steel": (210, 7.8, 1),
    "aluminium": (70, 2.7, 3),
    "titanium": (115, 4.5, 20),
    "spruce": (11, 0.45, 4),
}
# Area and second moment, as shares of the full rectangle's.
_SECTIONS = {"solid": (1, 1), "box": (0.45, 0.62), "tee": (0.35, 0.3)}


def beam() -> Problem:
    """Parallel cantilevers of 1 m that share a load of 5 kN: their price against their deflection."""

    def function(x: Columns) -> Columns:
        modulus, density, price = _looked_up(_MATERIALS, x["material"])
        area, moment = _looked_up(_SECTIONS, x["section"])
        mass = x["count"] * density * area * x["width"] * x["height"] / 1000
        stiffness = x["count"] * modulus * moment * x["width"] * x["height"] ** 3 / 4e6
        return {
            "price": mass * price + 2 * x["count"],
            "deflection": 5 / stiffness,
            "slenderness": x["height"] / x["width"],
        }

    return Problem(
        function,
        variables={
            "material": Choice(list(_MATERIALS)),
            "section": Choice(list(_SECTIONS)),
            "count": Integer(1, 6),
            "width": Real(10, 60),
            "height": Real(40, 120),
        },
        objectives=dict.fromkeys(["price", "deflection"], "minimise"),
        constraints={"slenderness": "<= 4"},
        vectorised=True,
    )


# Where the best values lie, and the shape of the front: each kind is best on a part of it.
_KINDS = {"a": (0.2, 0.5, 0.1), "b": (0.7, 1.0, -0.1), "c": (0.45, 2.0, -0.3), "d": (0.9, 1.0, 0.3)}
_FINISHES = {"p": (0.3,), "q": (0.0,), "r": (0.6,)}


def shelves() -> Problem:
    """A ZDT-like problem in which a choice moves the optimum of three reals and two integers."""

    def function(x: Columns) -> Columns:
        centre, power, offset = _looked_up(_KINDS, x["kind"])
        shares = [x["u"], x["v"], x["w"], x["i"] / 20, x["j"] / 20]
        g = sum((share - centre) ** 2 for share in shares) + _looked_up(_FINISHES, x["finish"])[0]
        return {"first": x["t"], "second": 1 - x["t"] ** power + offset * x["t"] + g}

    return Problem(
        function,
        variables=dict.fromkeys("tuvw", Real(0, 1))
        | dict.fromkeys("ij", Integer(0, 20))
        | {"kind": Choice(list(_KINDS)), "finish": Choice(list(_FINISHES))},
        objectives=dict.fromkeys(["first", "second"], "minimise"),
        vectorised=True,
    )
