import inspect
import sys
from functools import cache

import jaxtyping
import pytest
import torch
from beartype import beartype
from hydra.core.global_hydra import GlobalHydra

from surrogpu import algorithms
from surrogpu.backend import devices
from surrogpu.cli.main import main

# Small searches keep the suite quick. Each algorithm takes the settings that it has.
QUICK = {
    "population": 12,
    "generations": 4,
    "initial": 14,
    "elites": 4,
    "directions": 5,
    "training_points": 14,
}
QUICK |= {
    "epochs": 3,
    "predictions": 36,
    "training_steps": 10,
    "local_points": 12,
    "points_per_centre": 8,
}
QUICK |= {"samples": 8, "restarts": 1, "raw_samples": 8, "iterations": 2, "folds": 3}

SHAPES_ENFORCED = {
    f"surrogpu.ops.{name}"
    for name in [
        "crowding",
        "designs",
        "directions",
        "dominance",
        "hypervolume",
        "kmeans",
        "ordering",
        "repeats",
        "scaling",
        "selection",
    ]
}


def pytest_sessionstart():
    """Check these operations' annotations at every call. jaxtyping's import hook fails on Python 3.15."""
    for name, module in list(sys.modules.items()):
        if name.startswith("surrogpu."):
            for key, value in vars(module).items():
                if inspect.isfunction(value) and value.__module__ in SHAPES_ENFORCED:
                    setattr(module, key, _checked(value))


@cache
def _checked(function):
    return jaxtyping.jaxtyped(function, typechecker=beartype)


@pytest.fixture
def without_shape_checks():
    """The compiler cannot trace them."""
    jaxtyping.config.update("jaxtyping_disable", True)
    yield
    jaxtyping.config.update("jaxtyping_disable", False)


@pytest.fixture
def quick():
    def build(name, **settings):
        known = dict(algorithms.get(name, **settings).walk())
        small = {key: value for key, value in QUICK.items() if key in known}
        return algorithms.get(name, **small | settings)

    return build


@pytest.fixture(params=["host", "device"])
def either_path(request, monkeypatch):
    """Run a test on the CPU's code path, and on the one that a GPU takes."""
    if request.param == "device":
        monkeypatch.setattr(devices, "on_host", lambda tensor: False)


@pytest.fixture
def rand():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.rand(*shape, generator=generator, dtype=torch.float64)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """The modules that a test writes there are forgotten after it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(
            str(tmp_path)
        ):
            del sys.modules[name]


@pytest.fixture
def command_line(monkeypatch, capsys):
    def command(line):
        GlobalHydra.instance().clear()
        monkeypatch.setattr(sys, "argv", ["surrogpu", *line.split()])
        main()
        return capsys.readouterr().out

    return command
