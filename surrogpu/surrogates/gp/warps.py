"""The rising maps from the outputs to the values that a Gaussian process models."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.devices import per_run
from surrogpu.ops.scaling import Columns, Rows, low_and_span, masked, mean_and_deviation, quantile
from surrogpu.settings import Positive, Settings
from surrogpu.surrogates.gp.kernels import Mask, Parameters
from surrogpu.surrogates.gp.priors import Prior

type Targets = Float[Tensor, "models columns points"]
# A logarithm that is bent this far away is straight for any purpose, and still loses few digits.
_STRAIGHT = 1e5


class Logarithm(NamedTuple):
    """z = stretch x log(1 + (y - end) / bend). Bend and stretch have one sign, so that it rises.

    A small positive `bend` compresses the upper tail, and a small negative one the lower.
    """

    end: Columns
    bend: Columns
    stretch: Columns

    def __call__(self, y: Rows) -> Rows:
        """Values beyond its reach land far out."""
        return ((y - self.end) / self.bend).clamp(min=-1 + 1e-15).log1p() * self.stretch

    def inverse(self, z: Rows) -> Rows:
        """Back in the outputs' units."""
        return self.end + self.bend * (z / self.stretch).clamp(max=100).expm1()

    def slope(self, y: Rows) -> Rows:
        """Of the inverse, where it gives y."""
        return (y - self.end + self.bend) / self.stretch

    def as_logarithm(self) -> "Logarithm":
        """Itself."""
        return self


class Affine(NamedTuple):
    """z = (y - shift) / scale."""

    shift: Columns
    scale: Columns

    def __call__(self, y: Rows) -> Rows:
        """Standardised."""
        return (y - self.shift) / self.scale

    def inverse(self, z: Rows) -> Rows:
        """Back in the outputs' units."""
        return torch.addcmul(self.shift, z, self.scale)

    def slope(self, y: Rows) -> Rows:
        """Of the inverse."""
        return self.scale

    def as_logarithm(self) -> Logarithm:
        """Nearly the same map, for formulas that are written for log-normal values."""
        return Logarithm(self.shift, self.scale * _STRAIGHT, torch.full_like(self.scale, _STRAIGHT))


class Warped(NamedTuple):
    """The values to model, and the log of the Jacobian, with which likelihoods compare across warps.

    `backward` takes a loss's gradient by the values, and gives that of loss - log_jacobian by the parameters.
    """

    values: Targets
    log_jacobian: Tensor | float = 0.0
    backward: Callable[[Targets], Parameters] | None = None


class Warp(Settings):
    """A family of such maps. Its `basis` is the member that the data alone give."""

    @classmethod
    def coerce(cls, role: str, value: object) -> Self:
        """None is no warp."""
        return super().coerce(role, value or "none")

    def priors(self) -> list[Prior]:
        """Of its parameters."""
        return []

    def upper_bounds(self, basis: Any, y: Rows, valid: Mask) -> Columns | None:
        """Any that the data set on its parameter."""
        return None

    @abstractmethod
    def basis(self, y: Rows, valid: Mask, objectives: int) -> Any:
        """The first `objectives` outputs are minimised, so their least values matter most."""

    @abstractmethod
    def inputs(self, basis: Any, y: Rows, valid: Mask) -> tuple[Rows, ...]:
        """The outputs in the form that `apply` takes."""

    def apply(self, inputs: tuple[Targets, ...], parameters: Parameters, valid: Mask) -> Warped:
        """For each model."""
        return Warped(inputs[0])

    def fitted(self, basis: Any, parameters: Parameters) -> Logarithm | Affine:
        """The parameters are by run and group."""
        return basis


class Standardise(Warp):
    """To a mean of 0 and a deviation of 1."""

    kind: ClassVar[str] = "none"

    def basis(self, y: Rows, valid: Mask, objectives: int) -> Affine:
        """See the class."""
        return Affine(*mean_and_deviation(y, valid))

    def inputs(self, basis: Affine, y: Rows, valid: Mask) -> tuple[Rows, ...]:
        """See the class."""
        return (masked(basis(y), valid),)


class LogWarp(Warp):
    """Anything from nearly none to a logarithm, by likelihood. The warped values span 1.

    Args:
        typical_warp: The outputs' range over the bend, at the centre of a log-normal prior.
        warp_spread: The deviation of its logarithm.
        steepest_warp: The median stays within this many bends of the end, since the likelihood
            grows without bound as a warp singles out the least value.
    """

    kind: ClassVar[str] = "log"

    typical_warp: Positive = 0.05
    warp_spread: Positive = 1.2
    steepest_warp: Positive = 5.0

    def priors(self) -> list[Prior]:
        """Of the log of the range over the bend."""
        centre = np.log(self.typical_warp)
        return [Prior(centre - 1, centre, centre + 23, self.warp_spread)]

    def basis(self, y: Rows, valid: Mask, objectives: int) -> Logarithm:
        """Bent by the range, from the end away from the longer tail."""
        low, span = low_and_span(y, valid)
        lower_tail = quantile(y, valid, 0.5) > low + span / 2
        lower_tail[..., :objectives] = False
        sign = 1 - 2 * lower_tail.to(y.dtype)
        return Logarithm(torch.where(lower_tail, low + span, low), span * sign, sign)

    def inputs(self, basis: Logarithm, y: Rows, valid: Mask) -> tuple[Rows, ...]:
        """The shares of the range from the end, and the sign."""
        return masked((y - basis.end) / basis.bend, valid), basis.stretch

    def upper_bounds(self, basis: Logarithm, y: Rows, valid: Mask) -> Columns:
        """See `steepest_warp`."""
        median = quantile(self.inputs(basis, y, valid)[0], valid, 0.5)
        return (per_run(self.steepest_warp, y.device, 3) / median).log().nan_to_num(posinf=0.0)

    def apply(self, inputs: tuple[Targets, ...], parameters: Parameters, valid: Mask) -> Warped:
        """log(1 + rate x share) / log(1 + rate)."""
        (share, sign), log_rate = inputs, parameters.unsqueeze(2)
        rate, count = log_rate.exp(), valid.sum(1, keepdim=True) * share.shape[1]
        logs, whole = (share * rate).clamp_(min=-1 + 1e-15).log1p_(), rate.log1p()
        values = logs * (sign / whole)
        log_jacobian = (log_rate - whole.log()).squeeze(2).mul_(count).squeeze(1) - logs.sum((1, 2))

        def backward(by_values: Targets) -> Parameters:
            slopes, growth = logs.neg().expm1_().neg_(), (rate / ((1 + rate) * whole)).squeeze(2)
            direct = slopes.mul_(by_values * (sign / whole) + 1).sum((1, 2)).unsqueeze(1)
            return direct - count + growth * (count - (by_values * values).sum((1, 2)).unsqueeze(1))

        return Warped(values, log_jacobian, backward)

    def fitted(self, basis: Logarithm, parameters: Parameters) -> Logarithm:
        """See `Warp`."""
        rate = parameters.mT.exp()
        return Logarithm(basis.end, basis.bend / rate, basis.stretch / rate.log1p())
