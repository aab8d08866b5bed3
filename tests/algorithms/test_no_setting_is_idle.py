"""Each setting of each registered algorithm can change a result."""

import typing
from functools import reduce

import pytest
import torch

import surrogpu
from surrogpu import algorithms
from surrogpu.errors import UsageError
from surrogpu.settings import Settings


def settings_of(part, path=()):
    """Every plain setting's path, and its part's class. A switcher's frameworks have their own turn."""
    for name, value in part:
        if isinstance(value, Settings):
            yield from settings_of(value, (*path, name))
        elif name not in ("name", "many_objective_evolution", "frameworks"):
            yield (*path, name), type(part)


def with_value(part, path, value):
    name, *rest = path
    own = with_value(getattr(part, name), rest, value) if rest else value
    return type(part)(**dict(part) | {name: own})


def other_values(value, annotation):
    options = [annotation, *typing.get_args(annotation)]
    options = [getattr(option, "__value__", option) for option in options]
    words = [
        w for o in options if typing.get_origin(o) is typing.Literal for w in typing.get_args(o)
    ]
    if words or isinstance(value, bool):
        return [word for word in words or [False, True] if word != value]
    if value is None:
        return [3, 0.5, 13]
    if isinstance(value, int):
        return [value // 2 + 1, 2 * value + 3, 1, 40]
    return [value / 4 + 0.01 * (not value), 3 * value, 1.0, 0.0, 1e-7, 50.0]


def rugged(x, objectives, constrained, failing):
    """With ripples, a flat stretch and a steep tail, so that models are often wrong."""
    ripples = (9 * x[:, 1:]).sin().square().sum(1, keepdim=True) / 4
    f = (x[:, :1] - torch.linspace(0, 1, objectives)).abs() + ripples + x[:, 2:3] ** 2
    f[:, 0] = (4 * f[:, 0]).exp()
    f[failing & (x[:, 1] + x[:, 2] < 0.45)] = torch.nan
    g = torch.stack([0.5 - x[:, 0] - x[:, 2], (7 * x[:, 1]).cos() - 0.5], 1)
    return (f, g) if constrained else f


def designs(algorithm, objectives=2, constrained=False, failing=False, noisy=False, **options):
    problem = surrogpu.Problem(
        lambda x: rugged(x, objectives, constrained, failing),
        variables=[(0, 1)] * 3,
        objectives=objectives,
        constraints=2 * constrained,
        noisy=noisy,
    )
    options = {"budget": 29, "batch_size": 5} | options
    return surrogpu.optimize(problem, algorithm, autosave=False, **options).x


LATE = {"budget": 124, "batch_size": 6}
BY_RULE = {"initial": None, "fewest_initial": 4}
SOME_ROWS = {"modelled_points": 12, "modelled_per_variable": 0}
# What a setting needs before it has anything to do: other settings, and a kind of job.
NEEDS = {
    "indicator largest_radius shrink grow shrink_below grow_above neighbours": (
        {"initial_radius": 0.1},
        {"budget": 44},
    ),
    "smallest_radius": ({"initial_radius": 0.05}, {}),
    "snapshots": ({"generations": 12}, {}),
    "constraint_models constrained_factor constraint_blur": ({}, {"constrained": True}),
    "failure_power": ({}, {"failing": True}),
    "largest_nugget": ({"typical_nugget": 0.01}, {}),
    "noisy_lengthscale noisy_curve noisy_nugget noise_share": ({}, {"noisy": True}),
    "reference_reach": ({"typical_warp": 100, "steepest_warp": 100}, {}),
    "rays": ({}, {"objectives": 4}),
    "most_quadratic_variables": ({"trend": "quadratic"}, {}),
    "late_refit_growth": ({"initial": 106}, LATE),
    "initial_per_variable initial_extra fewest_initial budget_per_initial": (BY_RULE, {}),
    "modelled_points modelled_rows": (SOME_ROWS, {}),
    "modelled_per_variable modelled_extra": (SOME_ROWS | {"modelled_per_variable": 5}, {}),
    "settled mutation_every mutation_step": ({"settled": 16}, {}),
    "largest_batch": ({"settled": 16, "initial": 50}, {"budget": 58, "batch_size": None}),
    "folds significance": ({"initial": 60, "folds": 10}, {"budget": 75, "constrained": True}),
}


def cases():
    """Each setting of each class of part, in the first algorithm that has it."""
    first = {}
    for name in algorithms.names():
        for path, owner in settings_of(algorithms.get(name)):
            first.setdefault(
                (owner, path[-1]), pytest.param(name, path, id=f"{name}-{'.'.join(path)}")
            )
    return list(first.values())


@pytest.mark.parametrize(("name", "path"), cases())
def test_each_setting_can_change_a_result(quick, name, path):
    settings, job = next((need for key, need in NEEDS.items() if path[-1] in key.split()), ({}, {}))
    known = dict(algorithms.get(name).walk())
    algorithm = quick(name, **{key: value for key, value in settings.items() if key in known})
    owner = reduce(getattr, path[:-1], algorithm)
    usual = designs(algorithm, **job)

    def changes(value):
        try:
            changed = with_value(algorithm, path, value)
        except UsageError:
            return False
        return not torch.equal(designs(changed, **job), usual)

    annotation = type(owner).model_fields[path[-1]].annotation
    assert any(map(changes, other_values(getattr(owner, path[-1]), annotation)))
