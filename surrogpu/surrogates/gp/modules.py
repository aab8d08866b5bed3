"""Our kernels and means as GPyTorch modules."""

from collections.abc import Callable
from typing import Any

import torch
from gpytorch.constraints import Positive
from gpytorch.kernels import Kernel, MaternKernel, RBFKernel, ScaleKernel
from gpytorch.means import Mean
from jaxtyping import Float
from torch import Tensor

from surrogpu.surrogates.correlations import Correlation


class FunctionKernel(Kernel):
    """A kernel without parameters of its own."""

    def __init__(self, matrix: Callable[[Tensor, Tensor], Tensor], batch_shape: torch.Size) -> None:
        super().__init__(batch_shape=batch_shape)
        self._matrix = matrix

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **_: Any) -> Tensor:
        """The matrix, or its diagonal."""
        matrix = self._matrix(x1, x2)
        return matrix.diagonal(0, -2, -1) if diag else matrix


class FunctionMean(Mean):
    """A mean without parameters of its own."""

    def __init__(self, values: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._values = values

    def forward(self, x: Tensor) -> Tensor:
        """At x, whose batch axes end in (runs, outputs) or broadcast to them."""
        return self._values(x)


def _by_logarithm() -> Positive:
    """That keeps its precision in any units; GPyTorch's softplus would not."""
    return Positive(torch.exp, torch.log)


def stationary_module(
    kind: Correlation, lengthscale: Float[Tensor, "runs groups 1 variables"]
) -> Kernel:
    """With these lengthscales."""
    options = {"ard_num_dims": lengthscale.shape[3], "batch_shape": lengthscale.shape[:2]}
    # GPyTorch reads its constraints' bounds as it builds them.
    with torch.device("cpu"):
        options["lengthscale_constraint"] = _by_logarithm()
        nu = {"matern52": 2.5, "matern32": 1.5}.get(kind)
        kernel = MaternKernel(nu, **options) if nu else RBFKernel(**options)
    kernel.to(lengthscale).raw_lengthscale.data = lengthscale.log()
    return kernel


def scaled_module(kernel: Kernel, variance: Float[Tensor, "runs outputs"]) -> Kernel:
    """That kernel times a variance."""
    with torch.device("cpu"):
        scaled = ScaleKernel(
            kernel, batch_shape=variance.shape, outputscale_constraint=_by_logarithm()
        )
    scaled.to(variance).raw_outputscale.data = variance.log()
    return scaled
