"""What a Gaussian process needs of a kernel, and the stationary ones.

A "model" is one covariance matrix: that of a run's output, or of a group of outputs that share it.
"""

__lazy_modules__ = ["surrogpu.surrogates.gp.modules"]

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.ops.distances import FAR, lift_anchors, lift_points
from surrogpu.ops.scaling import masked, mean_and_deviation
from surrogpu.settings import Positive, Settings
from surrogpu.surrogates.correlations import (
    ARGUMENT_SCALE,
    Correlation,
    correlate,
    correlate_with_slope,
    kernel_sum,
)
from surrogpu.surrogates.gp.modules import stationary_module
from surrogpu.surrogates.gp.priors import Prior

type Points = Float[Tensor, "runs points variables"]
type Mask = Bool[Tensor, "runs points"]
type Parameters = Float[Tensor, "*models parameters"]
type Square = Float[Tensor, "models points points"]


class Gram(NamedTuple):
    """The covariance of the training points, in which an invalid one is independent, with variance 1.

    `penalty` is of any priors that the kernel holds itself. `backward` takes twice the likelihood's
    gradient by the matrix, which it may overwrite, and gives that by the parameters.
    """

    matrix: Square
    backward: Callable[[Square], Parameters]
    penalty: Tensor | float = 0.0


class Cross(NamedTuple):
    """New points' covariance with the training points, their variance, and their form for `between`.

    `backward` takes a loss's gradients by the first two, and gives that by the points.
    """

    values: Float[Tensor, "runs groups points known"]
    variance: Float[Tensor, "runs groups points"] | float
    encoded: tuple[Float[Tensor, "runs #groups points _"], ...]
    backward: Callable[[Tensor, Tensor], Points] | None = None


class Kernel(Settings):
    """A covariance function, up to a common factor that the fit solves for.

    Its `basis` and its fitted `state` are trees of tensors, runs first.
    """

    # Whether `cross` has a backward pass in closed form.
    has_backward: ClassVar[bool] = False
    # Whether it keeps to the device, so that it can replay in a CUDA graph.
    capturable: ClassVar[bool] = True
    # The length of a fit's first step, whose square also scales its tolerance.
    first_step: ClassVar[float] = 1.0

    @classmethod
    def coerce(cls, role: str, value: object) -> Self:
        """Besides names, take a GPyTorch kernel, its class, or the name of that."""
        if isinstance(value, str) and "." not in value:
            return super().coerce(role, value)
        return cls.kinds()["gpytorch"].model_validate({"gpytorch_kernel": value})

    @abstractmethod
    def priors(self, variables: int, noisy: bool) -> list[Prior]:
        """Of its parameters, in order."""

    def first_tries(self) -> tuple[float, ...]:
        """Shares of the first parameter's range to try before a fit."""
        return ()

    def basis(self, x: Points, valid: Mask, known: Mask) -> Any:
        """What it takes from the designs alone. Those that are `known` include the pending ones."""
        return ()

    @abstractmethod
    def inputs(self, basis: Any, x: Points, valid: Mask) -> tuple[Tensor, ...]:
        """The training points in the form that `gram` takes, runs first."""

    @abstractmethod
    def gram(self, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask) -> Gram:
        """For each model."""

    @abstractmethod
    def state(
        self, basis: Any, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask
    ) -> Any:
        """All that predictions need. The parameters are by run and group."""

    @abstractmethod
    def cross(self, state: Any, x: Points) -> Cross:
        """At new points."""

    @abstractmethod
    def between(self, state: Any, points: tuple[Tensor, ...], one: tuple[Tensor, ...]) -> Tensor:
        """The covariance of encoded points with one such point of each run: runs x groups x points."""

    def weighted_sum(self, state: Any, x: Points, weights: Tensor) -> Tensor:
        """Weights of runs x groups x columns x known, on the covariances with x."""
        return weights @ self.cross(state, x).values.mT

    @abstractmethod
    def module(self, state: Any) -> Any:
        """As a GPyTorch kernel with batch shape (runs, groups)."""


class Scaled(NamedTuple):
    """A fitted stationary kernel, in the units of x."""

    centre: Float[Tensor, "runs 1 1 variables"]
    lengthscale: Float[Tensor, "runs groups 1 variables"]
    anchors: Float[Tensor, "runs groups lifted known"]

    @classmethod
    def of(
        cls, kind: Correlation, centre: Tensor, lengthscale: Tensor, scaled: Tensor, valid: Mask
    ) -> Self:
        """`scaled` are the training points of each run and group."""
        anchors = lift_anchors(scaled, valid.unsqueeze(1)) * ARGUMENT_SCALE[kind]
        return cls(centre, lengthscale, anchors)

    def __call__(self, x: Points) -> Float[Tensor, "runs groups points variables"]:
        """In lengthscales from the centre."""
        return (x.unsqueeze(1) - self.centre) / self.lengthscale


class Stationary(Kernel):
    """A correlation that falls with the distance. Lengthscales are in standard deviations of each variable.

    Args:
        correlation: "matern52", "matern32" or "gaussian".
        ard: Whether each variable has a lengthscale of its own.
        shortest_lengthscale: The least that one may be.
        longest_lengthscale: The most that one may be.
        lengthscale_prior: Whether they have a log-normal prior, which grows with the root of the variables.
    """

    kind: ClassVar[str] = "stationary"

    correlation: Correlation = "matern52"
    ard: bool = True
    shortest_lengthscale: Positive = 0.02
    longest_lengthscale: Positive = 3000.0
    lengthscale_prior: bool = True

    def priors(self, variables: int, noisy: bool) -> list[Prior]:
        """BoTorch's (Hvarfner et al., 2024), at its mode in our units."""
        low = np.log(self.shortest_lengthscale)
        high = np.maximum(low, np.log(self.longest_lengthscale))
        centre = math.sqrt(2) - 3 + 0.5 * math.log(12 * variables)
        deviation = math.sqrt(3) if self.lengthscale_prior else math.inf
        return [
            Prior(
                low, centre, high, deviation, math.log(variables) / 2, variables if self.ard else 1
            )
        ]

    def first_tries(self) -> tuple[float, ...]:
        """One lengthscale for a trend with ripples has two optima, and the smooth one ignores them."""
        return () if self.ard else (0.1, 0.35, 0.6)

    def basis(self, x: Points, valid: Mask, known: Mask) -> tuple[Tensor, Tensor]:
        """The mean and the deviation."""
        return mean_and_deviation(x, valid)

    def inputs(self, basis: tuple[Tensor, Tensor], x: Points, valid: Mask) -> tuple[Tensor, ...]:
        """Standardised."""
        return (masked((x - basis[0]) / basis[1], valid),)

    def gram(self, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask) -> Gram:
        """With its gradient in closed form."""
        scaled = inputs[0] / parameters.exp().unsqueeze(1)
        matrix, backward = correlations(self.correlation, scaled, valid)
        return Gram(matrix, lambda pull: backward(pull).sum_to_size(parameters.shape))

    def state(
        self, basis: Any, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask
    ) -> Scaled:
        """See `Kernel`."""
        centre, deviation, z = (part.unsqueeze(1) for part in (*basis, *inputs))
        lengthscale = parameters.exp().unsqueeze(2)
        return Scaled.of(self.correlation, centre, lengthscale * deviation, z / lengthscale, valid)

    def cross(self, state: Scaled, x: Points) -> Cross:
        """See `Kernel`."""
        scaled = state(x)
        return Cross(
            correlate(self.correlation, lift_points(scaled) @ state.anchors), 1.0, (scaled,)
        )

    def between(self, state: Scaled, points: tuple[Tensor, ...], one: tuple[Tensor, ...]) -> Tensor:
        """See `Kernel`."""
        return correlation_at(self.correlation, points[0] - one[0])

    def weighted_sum(self, state: Scaled, x: Points, weights: Tensor) -> Tensor:
        """In blocks that stay in the cache, since this is the inner loop's path."""
        parts = (part.flatten(0, 1) for part in (lift_points(state(x)), state.anchors, weights))
        return kernel_sum(self.correlation, *parts).unflatten(0, weights.shape[:2])

    def module(self, state: Scaled) -> Any:
        """GPyTorch's own Matérn or RBF kernel."""
        return stationary_module(self.correlation, state.lengthscale)


def correlation_at(kind: Correlation, offset: Float[Tensor, "*batch variables"]) -> Tensor:
    """At these differences, in lengthscales."""
    return correlate(kind, offset.square().sum(-1) * ARGUMENT_SCALE[kind])


def correlations(
    kind: Correlation, scaled: Points, valid: Mask
) -> tuple[Square, Callable[[Square], Float[Tensor, "models variables"]]]:
    """As for `Gram`: the matrix, and its backward pass to the log lengthscales."""
    points = lift_points(scaled)
    points[..., -2].masked_fill_(~valid, FAR)
    argument = points @ (lift_anchors(scaled, valid) * ARGUMENT_SCALE[kind])
    matrix, slope, factor = correlate_with_slope(kind, argument)
    matrix.diagonal(0, 1, 2).fill_(1)

    def backward(pull: Square) -> Tensor:
        pull.mul_(slope).diagonal(0, 1, 2).zero_()
        return factor * (scaled * (pull.sum(2, keepdim=True) * scaled - pull @ scaled)).sum(1)

    return matrix, backward
