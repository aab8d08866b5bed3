"""What every surrogate offers: `fit(data)` gives a model, and the model predicts."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Protocol, Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.ops.random import Key
from surrogpu.ops.scaling import masked
from surrogpu.settings import Settings

# What one fit passes to the next, to start it warm. Its last axis is empty before the first fit.
Memory = Float[Tensor, "runs outputs remembered"]


class Data(NamedTuple):
    """Training data, in float64. Invalid rows hold zeros."""

    x: Float[Tensor, "runs points variables"]
    y: Float[Tensor, "runs points outputs"]
    valid: Bool[Tensor, "runs points"]

    def blank_memory(self) -> Memory:
        """The memory before any fit."""
        return self.y.new_zeros(len(self.y), self.y.shape[2], 0)


class Model(Protocol):
    """A fitted surrogate."""

    @property
    def memory(self) -> Memory:
        """What the next fit may start from."""

    def predict(self, x: Float[Tensor, "runs points variables"]) -> Tensor:
        """Predicted outputs: runs x points x outputs."""


class Surrogate(Settings):
    """The settings of a regression model that is fitted to each run's data separately."""

    # Whether `predict` keeps to the device, so that it can replay in a CUDA graph.
    capturable: ClassVar[bool] = True
    # The most points that it is offered for, if time or memory would run out beyond them.
    most_points: ClassVar[int | None] = None

    def fit(
        self,
        x: Tensor,
        y: Tensor,
        valid: Tensor | None = None,
        memory: Memory | None = None,
        key: Key | None = None,
    ) -> Model:
        """Fit y (runs x points x outputs) on x (runs x points x variables).

        Rows that are not valid, or not finite, are left out. `memory` is an earlier model's, fitted
        on the first of these rows. `key` drives any randomness.
        """
        if x.ndim != 3 or y.ndim != 3 or x.shape[:2] != y.shape[:2] or not x.numel() * y.numel():
            raise UsageError(
                "fit takes x of shape (runs, points, variables) and y of shape (runs, points, "
                f"outputs), not {tuple(x.shape)} and {tuple(y.shape)}"
            )
        x, y = x.detach().double(), y.detach().double()
        usable = (x.sum(2) + y.sum(2)).isfinite()
        usable = usable if valid is None else usable & valid
        data = Data(masked(x, usable), masked(y, usable), usable)
        key = torch.zeros(len(x), dtype=torch.int64, device=x.device) if key is None else key
        return self.train(data, data.blank_memory() if memory is None else memory, key)

    @abstractmethod
    def train(self, data: Data, memory: Memory, key: Key) -> Model:
        """Fit to clean data. This is what a new surrogate implements."""

    @classmethod
    def coerce(cls, role: str, value: object) -> Self:
        """Besides names, take a function that builds a user's own GPyTorch or BoTorch model."""
        if callable(value):
            return cls.kinds()["gpytorch"].model_validate({"build": value})
        return super().coerce(role, value)
