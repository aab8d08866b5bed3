"""Kriging's polynomial trend."""

from typing import Literal

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

type Trend = Literal["constant", "linear", "quadratic"]
DEGREES = {"constant": 0, "linear": 1, "quadratic": 2}


def term_count(degree: int, variables: int) -> int:
    """Number of monomials up to this degree."""
    return (1, 1 + variables, (1 + variables) * (2 + variables) // 2)[degree]


def points_needed(degree: int, variables: int) -> int:
    """A trend with nearly as many terms as points would extrapolate wildly."""
    return 0 if degree == 0 else 1 + term_count(degree, variables) * 5 // 4


def supported_degree(trend: Trend, points: int, variables: int) -> int:
    """The degree asked for, or the highest below it that this many points can carry."""
    return max(d for d in range(DEGREES[trend] + 1) if points >= points_needed(d, variables))


def supported_terms(
    degree: int, valid_points: Int64[Tensor, " runs"], variables: int
) -> Bool[Tensor, "runs terms"]:
    """`supported_degree` for each run's own count of valid points, as a mask on the terms."""
    needed = valid_points.new_zeros(term_count(degree, variables))
    for higher in range(1, degree + 1):
        needed[term_count(higher - 1, variables) :] = points_needed(higher, variables)
    return valid_points.unsqueeze(1) >= needed


def basis(z: Float[Tensor, "*batch points variables"], degree: int) -> Tensor:
    """The monomials at each point, by rising degree: batch x terms x points."""
    columns = z.mT
    terms = [torch.ones_like(columns[..., :1, :])]
    if degree >= 1:
        terms.append(columns := columns.contiguous())
    if degree == 2:
        left, right = torch.triu_indices(z.shape[-1], z.shape[-1], device=z.device)
        terms.append(columns.index_select(-2, left) * columns.index_select(-2, right))
    return torch.cat(terms, -2)
