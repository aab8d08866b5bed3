"""The built-in problems by name."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from surrogpu.errors import unknown
from surrogpu.problems.suites import constrained, dtlz, lz09, zdt
from surrogpu.problems.suites.benchmark import Benchmark

BUILDERS: dict[str, Callable[..., Benchmark]] = {
    **{name: partial(zdt.zdt, parts) for name, parts in zdt.PARTS.items()},
    **{
        f"{name}_shifted": partial(zdt.moved_zdt, parts, False) for name, parts in zdt.PARTS.items()
    },
    **{f"{name}_rotated": partial(zdt.moved_zdt, parts, True) for name, parts in zdt.PARTS.items()},
    **{f"lz09_f{number}": partial(lz09.lz09, number) for number in lz09.NUMBERS},
    **{name: partial(dtlz.dtlz, name) for name in dtlz.FORMULAS},
    "c2dtlz2": dtlz.c2dtlz2,
    "bnh": constrained.bnh,
    "srn": constrained.srn,
    "tnk": constrained.tnk,
    "osy": constrained.osy,
    "welded_beam": constrained.welded_beam,
}


def names() -> list[str]:
    """The built-in problems.

    Returns:
        Their names.
    """
    return list(BUILDERS)


def get(name: str, **options: Any) -> Benchmark:
    """A built-in problem, such as `get("dtlz2", variables=7, objectives=3)`.

    Args:
        name: One of `names()`.
        **options: Those that it has, such as `variables`.

    Returns:
        The problem, with its true front.
    """
    if not isinstance(name, str) or name not in BUILDERS:
        raise unknown("problem", name, BUILDERS)
    parameters = inspect.signature(BUILDERS[name]).parameters
    for option in options.keys() - parameters.keys():
        raise unknown(f"option of {name}", option, parameters)
    problem = BUILDERS[name](**options)
    problem.name = name
    problem.options = {
        option: getattr(problem, option, options.get(option, parameter.default))
        for option, parameter in parameters.items()
    }
    return problem
