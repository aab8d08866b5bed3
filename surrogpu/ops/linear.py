"""Linear algebra in the forms that suit each device."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.linalg import solve_triangular

from surrogpu.backend import devices

type Square = Float[Tensor, "systems size size"]
type Columns = Float[Tensor, "systems size columns"]


def inverse_factor(lower: Square) -> Square:
    """For many right-hand sides, a product with it is faster than a triangular solve."""
    identity = torch.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    return solve_triangular(lower, identity, upper=False).contiguous()


def cholesky_solve(right: Columns, lower: Square) -> Columns:
    """On a GPU, torch's own waits for the device. Triangular solves go to cuBLAS, which does not."""
    if devices.on_host(lower):
        return torch.cholesky_solve(right, lower)
    return solve_triangular(lower.mT, solve_triangular(lower, right, upper=False), upper=True)


def cholesky_inverse(lower: Square) -> Square:
    """As for `cholesky_solve`."""
    if devices.on_host(lower):
        # The transpose is the same matrix, in row order.
        return torch.cholesky_inverse(lower).mT
    whitening = inverse_factor(lower)
    return whitening.mT @ whitening


def solve_small(matrix: Square, right: Columns) -> Columns:
    """A singular system gives infinities or NaN.

    A library's LU may not be capturable in a CUDA graph, so a GPU does Gauss-Jordan elimination.
    """
    if devices.on_host(matrix):
        return torch.linalg.solve_ex(matrix, right).result
    size = matrix.shape[1]
    rows, places = (
        torch.cat([matrix, right], 2),
        torch.arange(size, device=matrix.device).view(-1, 1),
    )
    for column in range(size):
        largest = rows[:, column:, column, None].abs().argmax(1, keepdim=True) + column
        pivot = rows.take_along_dim(largest, 1)
        pivot = pivot / pivot[..., column, None]
        rows = torch.where(places == largest, rows[:, column, None], rows)
        rows = torch.where(places == column, pivot, rows - rows[..., column, None] * pivot)
    return rows[..., size:]
