"""What every surrogate offers: `fit(data)` gives a model, and the model predicts."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Protocol, Self

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.backend.effort import Effort
from surrogpu.backend.isolation import exact_products
from surrogpu.backend.trees import padded
from surrogpu.errors import UsageError
from surrogpu.ops.ordering import dense_rank, take
from surrogpu.ops.random import Key, uniform
from surrogpu.ops.scaling import masked
from surrogpu.settings import Settings

# What one fit passes to the next, to start it warm. Its last axis is empty before the first fit.
type WarmStart = Float[Tensor, "runs outputs remembered"]


# A partition of the rows. Indices past the last row fill the folds up to one size.
type Folds = Int64[Tensor, "runs folds rows"]


def random_folds(key: Key, points: int, folds: int) -> Folds:
    """A random partition of the rows into folds whose sizes differ by at most one."""
    size = -(-points // folds)
    filler = torch.arange(points, size * folds, device=key.device).expand(len(key), -1)
    return (
        torch.cat([dense_rank(uniform(key, points)), filler], 1)
        .view(len(key), size, folds)
        .mT.contiguous()
    )


class Data(NamedTuple):
    """Training data, in float64. Invalid rows hold zeros.

    Args:
        x: The designs.
        y: Their outputs.
        valid: Which rows count.
    """

    x: Float[Tensor, "runs points variables"]
    y: Float[Tensor, "runs points outputs"]
    valid: Bool[Tensor, "runs points"]

    def blank_memory(self) -> WarmStart:
        """The memory before any fit."""
        return self.y.new_zeros(len(self.y), self.y.shape[2], 0)


def as_query(x: Tensor, runs: int, variables: int) -> Float[Tensor, "runs points variables"]:
    """Points to predict at, in float64. Any other shape would broadcast into plausible nonsense."""
    if not isinstance(x, Tensor) or x.ndim != 3 or (len(x), x.shape[2]) != (runs, variables):
        raise UsageError(
            f"x must be a tensor of shape ({runs}, points, {variables}), not {tuple(x.shape)}"
        )
    return x.double()


class Model(Protocol):
    """A fitted surrogate."""

    @property
    def memory(self) -> WarmStart:
        """What the next fit may start from."""

    def predict(self, x: Float[Tensor, "runs points variables"]) -> Tensor:
        """Predicted outputs: runs x points x outputs."""


class Surrogate(Settings):
    """The settings of a regression model that is fitted to each run's data separately."""

    # The most points that it is offered for, if time or memory would run out beyond them.
    most_points: ClassVar[int | None] = None
    # Whether its memory holds only for the same rows and more.
    remembers_rows: ClassVar[bool] = True

    def fit(
        self,
        x: Tensor,
        y: Tensor,
        valid: Tensor | None = None,
        memory: WarmStart | None = None,
        key: Key | None = None,
    ) -> Model:
        """Fit y (runs x points x outputs) on x (runs x points x variables).

        Rows that are not valid, or not finite, are left out. `memory` is an earlier model's, fitted
        on the first of these rows. `key` drives any randomness.

        Args:
            x: The designs.
            y: Their outputs.
            valid: Which rows count. By default all.
            memory: See above.
            key: A key per run.

        Returns:
            The fitted model.
        """
        x, y = (v if isinstance(v, Tensor) else torch.as_tensor(v) for v in (x, y))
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
        memory = data.blank_memory() if memory is None else padded(memory, y.shape[2])
        with exact_products():
            return self.train(data, memory, key)

    def held_out(
        self, x: Tensor, y: Tensor, valid: Tensor, folds: Folds, memory: WarmStart, key: Key
    ) -> tuple[Float[Tensor, "runs points outputs"], WarmStart]:
        """Each row's prediction by a model that was fitted without its fold."""
        predicted = y.new_zeros(len(y), folds[0].numel(), y.shape[2])
        for rows in folds.unbind(1):
            left_out = torch.zeros_like(predicted[..., 0], dtype=torch.bool).scatter_(1, rows, True)
            model = self.fit(x, y, valid & ~left_out[:, : x.shape[1]], memory, key)
            values = model.predict(take(x, rows.clamp(max=x.shape[1] - 1)))
            predicted.scatter_(1, rows.unsqueeze(2).expand_as(values), values)
        return predicted[:, : x.shape[1]], model.memory

    def is_capturable(self) -> bool:
        """Whether `predict` keeps to the device, so that it can replay in a CUDA graph."""
        return self.is_ours()

    def fit_effort(self, points: int, outputs: int) -> Effort:
        """By default that of a few dense factorisations."""
        return Effort(1500, outputs * points**2 * (20 + points / 10))

    def prediction_effort(self, points: int, outputs: int, candidates: int) -> Effort:
        """By default that of a kernel between each candidate and each point."""
        return Effort(30, 1.5 * outputs * points * candidates)

    @abstractmethod
    def train(self, data: Data, memory: WarmStart, key: Key) -> Model:
        """Fit to clean data. This is what a new surrogate implements."""

    @classmethod
    def coerce(cls, role: str, value: object) -> Self:
        """Besides names, take a scikit-learn regressor, or a function that builds a GPyTorch model."""
        if isinstance(value, type) and issubclass(value, cls):
            return value()
        if hasattr(value, "get_params") or str(value).startswith("sklearn."):
            return cls.kinds()["sklearn"].model_validate({"regressor": value})
        if callable(value):
            return cls.kinds()["gpytorch"].model_validate({"build": value})
        return super().coerce(role, value)
