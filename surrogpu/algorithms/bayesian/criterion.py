"""The infill criterion: the acquisition value, plus the log chances of feasibility and of success."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs
from surrogpu.algorithms.bayesian.acquisition import AcquisitionFunction, Context, Picks, Values
from surrogpu.algorithms.regions import Region
from surrogpu.errors import UsageError
from surrogpu.ops.scaling import Columns, Rows
from surrogpu.surrogates.gp.posterior import Posterior


def _log_below(
    limit: Columns, mean: Rows, deviation: Rows
) -> tuple[Values, Callable[[], tuple[Rows, Rows]]]:
    """The log of the chance that all columns are below their limits, and its gradients."""
    score = (limit - mean) / deviation

    def gradients() -> tuple[Rows, Rows]:
        by_mean = -math.sqrt(2 / math.pi) / (torch.special.erfcx(score / -math.sqrt(2)) * deviation)
        return by_mean, by_mean * score

    return torch.special.log_ndtr(score).sum(2), gradients


@dataclass(frozen=True)
class Criterion:
    """One round's. `failures` models whether a design fails, and its chance counts to that `power`."""

    acquisition: AcquisitionFunction
    context: Context
    # As the problem has it, whatever is modelled.
    archive: Archive
    region: Region
    # Whether it can replay in a CUDA graph.
    is_capturable: bool
    failures: Posterior | None
    power: Float[Tensor, "runs 1"]

    @cached_property
    def _prepared(self) -> Any:
        return self.acquisition.prepare(self.context)

    @cached_property
    def _limit(self) -> Columns:
        posterior = self.context.posterior
        return posterior.warp(torch.zeros_like(posterior.scale))[..., self.context.objectives :]

    @cached_property
    def _missed(self) -> Columns:
        """Without noise, the nugget stands for detail that the model misses, and which may be a gain."""
        posterior = self.context.posterior
        return 1e-14 * posterior.scale + (0 if self.context.task.noisy else posterior.noise)

    def excess(self, x: Designs) -> Values:
        """Above 0 where a design breaks a requirement, or leaves the trust region."""
        excess = self.context.task.space.excess(x)
        return excess if self.region is None else excess + self.region.outside(x)

    def with_picks(self, picks: Picks, turns: list[int]) -> Any:
        """The acquisition function's context once these designs are in the batch."""
        return self.acquisition.with_picks(self._prepared, picks, turns)

    @cached_property
    def without_picks(self) -> Any:
        """That context for the first design of a batch."""
        return self.with_picks(self.context.y[:, None, :0, : self.context.objectives], [0])

    def as_picks(self, mean: Rows) -> Float[Tensor, "runs points objectives"]:
        """The predicted objectives, or NaN for a design that is predicted infeasible."""
        f, g = self.context.posterior.warp.inverse(mean).tensor_split([self.context.objectives], 2)
        return torch.where((g <= 0).all(2, keepdim=True), f, torch.nan)

    def of_outputs(self, mean: Rows, variance: Rows, given: Any) -> Values:
        """The acquisition value and the log chance of being feasible."""
        deviation, objectives = (variance + self._missed).sqrt_(), self.context.objectives
        values = self.acquisition.forward(
            mean[..., :objectives], deviation[..., :objectives], given
        )
        if values.shape != mean.shape[:2]:
            raise UsageError(
                f"{type(self.acquisition).__name__}.forward gave the shape {tuple(values.shape)}; it "
                f"must give one value per run and point, {tuple(mean.shape[:2])}"
            )
        if not self.context.task.constraints:
            return values
        return (
            values + _log_below(self._limit, mean[..., objectives:], deviation[..., objectives:])[0]
        )

    def of_success(self, x: Designs) -> Values | float:
        """The log chance of not failing, to its power."""
        return 0.0 if self.failures is None else self._success(*self.failures.at(x)[:2])[0]

    def _success(
        self, mean: Rows, variance: Rows
    ) -> tuple[Values, Callable[[], tuple[Rows, Rows]]]:
        assert self.failures
        deviation, power = (variance + self.failures.noise).sqrt(), self.power.unsqueeze(2)
        limit = self.failures.warp(torch.zeros_like(self.failures.scale))
        chance, of_chance = _log_below(limit, mean, deviation)

        def gradients() -> tuple[Rows, Rows]:
            by_mean, by_deviation = of_chance()
            return by_mean * power, by_deviation / (2 * deviation) * power

        return chance * self.power, gradients

    def __call__(self, x: Designs, given: Any) -> Values:
        """All of it."""
        return self.of_outputs(*self.context.posterior.at(x)[:2], given) + self.of_success(x)

    def with_gradient(self, x: Designs, given: Any, blur: Columns) -> tuple[Values, Designs]:
        """All of it, with `blur` added to each output's variance, and its gradient by x."""
        mean, variance, through_model = self.context.posterior.with_backward(x)
        deviation, objectives = (variance + (blur + self._missed)).sqrt_(), self.context.objectives
        values, backward = self.acquisition.with_backward(
            mean[..., :objectives], deviation[..., :objectives], given
        )
        by_mean, by_deviation = backward(torch.ones_like(values))
        if self.context.task.constraints:
            chance, of_chance = _log_below(
                self._limit, mean[..., objectives:], deviation[..., objectives:]
            )
            pairs = zip((by_mean, by_deviation), of_chance(), strict=True)
            values, (by_mean, by_deviation) = (
                values + chance,
                (torch.cat(pair, 2) for pair in pairs),
            )
        (gradient,) = through_model(by_mean, by_deviation / (2 * deviation))
        if self.failures is None:
            return values, gradient
        mean, variance, through_model = self.failures.with_backward(x)
        chance, of_chance = self._success(mean, variance)
        return values + chance, gradient + through_model(*of_chance())[0]
