"""BoTorch's qLogNEHVI (Daulton, Balandat and Bakshy, 2021; Ament et al., 2023), one run at a time."""

__lazy_modules__ = [
    "botorch.acquisition.multi_objective.logei",
    "botorch.acquisition.multi_objective.objective",
    "botorch.fit",
    "botorch.models",
    "botorch.optim",
    "botorch.sampling",
    "botorch.utils.multi_objective",
    "gpytorch.mlls",
]

import warnings
from collections.abc import Callable
from typing import ClassVar

import torch
from botorch.acquisition.multi_objective.logei import (
    qLogNoisyExpectedHypervolumeImprovement,
)
from botorch.acquisition.multi_objective.objective import IdentityMCMultiOutputObjective
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from botorch.utils.multi_objective import infer_reference_point, is_non_dominated
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from surrogpu.algorithms.base import (
    Algorithm,
    Archive,
    Designs,
    State,
    Task,
    explore_instead,
    initial_size,
)
from surrogpu.backend.effort import Effort
from surrogpu.data.records import Status
from surrogpu.ops.designs import sobol
from surrogpu.ops.random import Key, uniform
from surrogpu.settings import Count
from surrogpu.surrogates.adapters import seeded_globals, seeds_of


class QLogNEHVI(Algorithm):
    """BoTorch's default `SingleTaskGP`, with the reference point inferred from the measured front."""

    kind: ClassVar[str] = "qlognehvi"
    calls_outside: ClassVar[bool] = True

    initial: Count | None = None
    samples: Count = 128
    restarts: Count = 10
    raw_samples: Count = 512
    iterations: Count = 200

    def check(self, task: Task) -> None:
        """Its box decomposition's memory explodes with more objectives."""
        self.refuse_objectives(task, 2, 4)

    def default_batch(self, task: Task) -> int:
        """As in BoTorch's tutorials."""
        return 4

    def effort(self, task: Task, batch: int) -> Effort:
        """Seconds for each design, which no other run shares."""
        return Effort(0, 1e9 * batch)

    def initial_design(self, task: Task, key: Key) -> Designs:
        """2 x (variables + 1) Sobol points."""
        return sobol(key, initial_size(task, self.initial, 2 * task.variables + 2), task.variables)

    def propose(
        self, task: Task, state: State, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, State]:
        """A run with fewer than two results gets random designs."""
        x = uniform(key, count, task.variables)
        outputs = torch.cat([-archive.f, archive.g], 2)
        for run, seed in enumerate(seeds_of(key)):
            valid, pending = archive.valid[run], archive.status[run] == Status.PENDING
            if valid.sum() < 2:
                continue
            with seeded_globals(seed, key.device), torch.inference_mode(False), torch.enable_grad():
                known = archive.x[run, valid], outputs[run, valid], archive.x[run, pending]
                found = self._maximise(task, count, *(part.clone() for part in known))
            x[run] = found
        return explore_instead(x, task.repeats(x, archive.x), archive, key), state

    def reference_point(self, measured: Tensor) -> Tensor:
        """From the measured objectives, negated as BoTorch maximises."""
        return infer_reference_point(measured[is_non_dominated(measured)])

    def _maximise(self, task: Task, count: int, x: Tensor, y: Tensor, pending: Tensor) -> Tensor:
        objectives = task.objectives
        feasible = (y[:, objectives:] <= 0).all(1)
        measured = (y[feasible] if feasible.any() else y)[:, :objectives]
        constraints: list[Callable[..., Tensor]] = [
            lambda samples, column=column: samples[..., column]
            for column in range(objectives, y.shape[1])
        ]
        with warnings.catch_warnings(action="ignore"):
            model = SingleTaskGP(x, y)
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            acquisition = qLogNoisyExpectedHypervolumeImprovement(
                model,
                self.reference_point(measured),
                x,
                SobolQMCNormalSampler(torch.Size([self.samples])),
                IdentityMCMultiOutputObjective(list(range(objectives))),
                constraints or None,
                pending if len(pending) else None,
                prune_baseline=True,
            )
            bounds = torch.stack([torch.zeros_like(x[0]), torch.ones_like(x[0])])
            options: dict[str, bool | float | int | str] = {
                "maxiter": self.iterations,
                "init_batch_limit": 64,
            }
            found, _ = optimize_acqf(
                acquisition,
                bounds,
                count,
                self.restarts,
                self.raw_samples,
                options,
                sequential=True,
            )
        return found.detach()
