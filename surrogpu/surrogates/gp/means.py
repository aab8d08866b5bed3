"""The mean of a Gaussian process: terms whose coefficients are solved for, and perhaps a fitted offset."""

from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.ops.scaling import mean_and_deviation
from surrogpu.settings import Settings, Whole
from surrogpu.surrogates.gp.kernels import Mask, Parameters, Points
from surrogpu.surrogates.gp.priors import Prior

type Trend = Literal["constant", "linear", "quadratic"]
DEGREES = {"constant": 0, "linear": 1, "quadratic": 2}


def monomials(z: Float[Tensor, "*batch points variables"], degree: int) -> Tensor:
    """Up to a degree of 1 or 2, in rising order: batch x terms x points."""
    columns = z.mT.contiguous()
    terms = [torch.ones_like(columns[..., :1, :]), columns]
    if degree == 2:
        left, right = torch.triu_indices(z.shape[-1], z.shape[-1], device=z.device)
        terms.append(columns.index_select(-2, left) * columns.index_select(-2, right))
    return torch.cat(terms, -2)


class Terms(NamedTuple):
    """The monomials of the standardised variables, by rising degree, as far as each run uses them."""

    centre: Float[Tensor, "runs 1 1 variables"]
    deviation: Float[Tensor, "runs 1 1 variables"]
    used: Bool[Tensor, "runs 1 terms 1"]

    def __call__(self, x: Float[Tensor, "*batch runs #groups points variables"]) -> Tensor:
        """Ends in terms x points. A constant is given once for all the points."""
        count, variables = self.used.shape[2], x.shape[-1]
        if count == 1:
            return self.used.to(x.dtype)
        degree = 1 + (count > 1 + variables)
        return monomials((x - self.centre) / self.deviation, degree) * self.used


class Mean(Settings):
    """By default zero, in the standardised outputs."""

    @classmethod
    def coerce(cls, role: str, value: object) -> Self:
        """Besides a trend's name, take a GPyTorch mean, its class, or the name of that."""
        if isinstance(value, str) and value in DEGREES:
            return cls.kinds()["polynomial"].model_validate({"trend": value})
        if isinstance(value, str) and "." not in value:
            return super().coerce(role, value)
        return cls.kinds()["gpytorch"].model_validate({"gpytorch_mean": value})

    def terms(self, x: Points, valid: Mask) -> Terms:
        """For these designs."""
        nothing = x.new_zeros(len(x), 1, 1, 1)
        return Terms(nothing, nothing, nothing.bool())

    def priors(self, variables: int) -> list[Prior]:
        """Of the offset's parameters."""
        return []

    def offset(self, parameters: Parameters, x: Tensor) -> tuple[Tensor, Any]:
        """Its values at x, whose batch axes broadcast with the parameters', and its own priors' penalty."""
        raise NotImplementedError


class Polynomial(Mean):
    """A trend by generalised least squares, as in universal Kriging.

    Args:
        trend: "constant", "linear" or "quadratic". It is lowered while there are under 1.25 points
            per term, since it would then extrapolate wildly.
        most_quadratic_variables: With more variables, a quadratic trend becomes linear.
    """

    kind: ClassVar[str] = "polynomial"

    trend: Trend = "constant"
    most_quadratic_variables: Whole = 1000

    def terms(self, x: Points, valid: Mask) -> Terms:
        """Each run goes by its own count of valid points."""
        _, points, variables = x.shape
        degree = min(DEGREES[self.trend], 1 if variables > self.most_quadratic_variables else 2)
        counts = [1, 1 + variables, (1 + variables) * (2 + variables) // 2][: degree + 1]
        needs = [(count, (1 + count * 5 // 4) * (count > 1)) for count in counts]
        needs = [(count, needed) for count, needed in needs if needed <= points]
        needed = x.new_zeros(needs[-1][0], 1)
        for count, least in reversed(needs):
            needed[:count] = least
        centre, deviation = (part.unsqueeze(1) for part in mean_and_deviation(x, valid))
        return Terms(centre, deviation, valid.sum(1).view(-1, 1, 1, 1) >= needed)
