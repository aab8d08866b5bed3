"""The peers, each with its best settings. Each gives the designs of one run, in order."""

from typing import Any

import numpy as np
import optuna
import torch
from pymoo.core.problem import Problem as PymooProblem
from pymoo.optimize import minimize
from torch import Tensor

import surrogpu
from benchmarks.quality import cases
from benchmarks.ssa_nsga2 import SSANSGA2
from surrogpu import Choice, Integer, Problem
from surrogpu.algorithms.published.qlognehvi import QLogNEHVI

optuna.logging.set_verbosity(optuna.logging.ERROR)


def _suggested(trial: optuna.Trial, name: str, variable: Any) -> float:
    if isinstance(variable, Choice):
        return trial.suggest_categorical(name, range(len(variable.options)))
    if isinstance(variable, Integer):
        return trial.suggest_int(name, int(variable.lower), int(variable.upper))
    return trial.suggest_float(name, variable.lower, variable.upper)


def _optuna(problem: Problem, budget: int, sampler: optuna.samplers.BaseSampler) -> Tensor:
    designs = []

    def objective(trial: optuna.Trial) -> list[float]:
        designs.append([_suggested(trial, *item) for item in problem.schema.variables.items()])
        f, g = problem.evaluate(torch.tensor(designs[-1:], dtype=torch.float64))
        for index, value in enumerate(problem.schema.violations(f, g)[0].tolist()):
            trial.set_constraint(str(index), value)
        return f[0].tolist()

    study = optuna.create_study(directions=["minimize"] * problem.objectives, sampler=sampler)
    study.optimize(objective, n_trials=budget)
    return torch.tensor(designs, dtype=torch.float64)


def gp_sampler(name: str, problem: Problem, budget: int, seed: int, initial: int = 10) -> Tensor:
    sampler = optuna.samplers.GPSampler(
        seed=seed, n_startup_trials=initial, deterministic_objective=not problem.noisy
    )
    return _optuna(problem, budget, sampler)


def tpe(name: str, problem: Problem, budget: int, seed: int) -> Tensor:
    return _optuna(problem, budget, optuna.samplers.TPESampler(seed=seed))


def qlognehvi(name: str, problem: Problem, budget: int, seed: int) -> Tensor:
    """BoTorch's tutorial set-up, told the reference point that it is scored by."""
    known = cases.reference(name)
    point = known["ideal"] + cases.REFERENCE * (known["nadir"] - known["ideal"])

    class Told(QLogNEHVI):
        def reference_point(self, measured: Tensor) -> Tensor:
            return -measured.new_tensor(point)

    options = {"budget": budget, "seed": seed, "batch_size": 10, "autosave": False}
    return surrogpu.optimize(problem, Told(), **options).x[0]


def ssa_nsga2(name: str, problem: Problem, budget: int, seed: int) -> Tensor:
    """Its default initial design would take the whole budget, so it gets qLogNEHVI's size."""
    designs = []

    class Wrapped(PymooProblem):
        def _evaluate(self, x: np.ndarray, out: dict[str, Any], *_: Any, **__: Any) -> None:
            designs.append(torch.tensor(x))
            f, g = problem.evaluate(designs[-1])
            out |= {"F": f.numpy()} | ({"G": g.numpy()} if problem.constraints else {})

    bounds = {"xl": np.array(problem.lower), "xu": np.array(problem.upper)}
    wrapped = Wrapped(problem.variables, problem.objectives, problem.constraints, **bounds)
    search = SSANSGA2(n_initial_doe=2 * problem.variables + 2, n_infills=10)
    minimize(wrapped, search, ("n_evals", budget), seed=seed)
    return torch.cat(designs)[:budget]


# Each peer's function, its batch size, and the package whose version is kept with its scores.
PEERS = {
    "gp_sampler": (gp_sampler, 1, "optuna"),
    "tpe": (tpe, 1, "optuna"),
    "qlognehvi": (qlognehvi, 10, "botorch"),
    "ssa_nsga2": (ssa_nsga2, 10, "pysamoo"),
}
