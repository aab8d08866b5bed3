"""Any GPyTorch kernel or mean as a part, fitted through autograd."""

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.backend.gradients import with_backward
from surrogpu.ops.scaling import masked
from surrogpu.surrogates.gp.kernels import Cross, Gram, Kernel, Mask, Parameters, Points
from surrogpu.surrogates.gp.means import Mean
from surrogpu.surrogates.gp.priors import Prior

if TYPE_CHECKING:
    from surrogpu.surrogates.gp.batching import Batched


def _batched(given: Any, role: str, variables: int) -> "Batched":
    # GPyTorch makes a tensor as it loads, which must stay usable with autograd.
    with torch.inference_mode(False):
        from surrogpu.surrogates.gp.batching import batched
    return batched(given, role, variables)


class _State(NamedTuple):
    parameters: Float[Tensor, "runs groups parameters"]
    x: Float[Tensor, "runs 1 known variables"]
    valid: Bool[Tensor, "runs 1 1 known"]


class GPyTorchKernel(Kernel):
    """Each run and output fits the raw parameters of its own copy, under the kernel's priors and constraints.

    Args:
        gpytorch_kernel: A kernel without a batch shape. Its class, or a name such as
            "gpytorch.kernels.RQKernel", gets a lengthscale for each variable.
    """

    kind: ClassVar[str] = "gpytorch"
    capturable: ClassVar[bool] = False
    # A raw parameter may be stiff, as a period is: a long step would leave its basin.
    first_step: ClassVar[float] = 0.01

    gpytorch_kernel: Any

    def _for(self, variables: int) -> "Batched":
        return _batched(self.gpytorch_kernel, "kernel", variables)

    def priors(self, variables: int, noisy: bool) -> list[Prior]:
        """Only bounds: its own priors come with `gram`."""
        return self._for(variables).priors()

    def inputs(self, basis: Any, x: Points, valid: Mask) -> tuple[Tensor, ...]:
        """The points as they are."""
        return (masked(x, valid),)

    def gram(self, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask) -> Gram:
        """See `Kernel`."""
        (x,), pairs = inputs, valid.unsqueeze(1) & valid.unsqueeze(2)
        kernel = self._for(x.shape[2])
        (matrix, penalty), backward = with_backward(lambda p: kernel(p, x.clone()), parameters)
        matrix = torch.where(pairs, matrix, 0)
        matrix.diagonal(0, 1, 2).masked_fill_(~valid, 1)
        return Gram(
            matrix, lambda pull: backward(pull * pairs / 2, torch.ones_like(penalty))[0], penalty
        )

    def state(
        self, basis: Any, inputs: tuple[Tensor, ...], parameters: Parameters, valid: Mask
    ) -> _State:
        """See `Kernel`."""
        return _State(parameters, inputs[0].unsqueeze(1), valid[:, None, None])

    def _values(self, state: _State, x: Points) -> Tensor:
        return self._for(x.shape[2])(state.parameters, x.unsqueeze(1), state.x)[0] * state.valid

    def cross(self, state: _State, x: Points) -> Cross:
        """See `Kernel`."""
        variance, _ = self._for(x.shape[2])(state.parameters, x.unsqueeze(1), diag=True)
        return Cross(self._values(state, x), variance, (x.unsqueeze(1),))

    def weighted_sum(self, state: _State, x: Points, weights: Tensor) -> Tensor:
        """See `Kernel`."""
        return weights @ self._values(state, x).mT

    def between(self, state: _State, points: tuple[Tensor, ...], one: tuple[Tensor, ...]) -> Tensor:
        """See `Kernel`."""
        return self._for(state.x.shape[3])(state.parameters, *points, *one)[0].squeeze(3)

    def module(self, state: _State) -> Any:
        """The user's own, with the fitted parameters."""
        return self._for(state.x.shape[3]).kernel(state.parameters)


class GPyTorchMean(Mean):
    """A mean of the standardised or warped outputs, fitted as for `GPyTorchKernel`.

    Args:
        gpytorch_mean: A mean without a batch shape, its class, or a name such as "gpytorch.means.LinearMean".
    """

    kind: ClassVar[str] = "gpytorch"

    gpytorch_mean: Any

    def priors(self, variables: int) -> list[Prior]:
        """A mean without parameters gets an idle one, which marks that there is an offset."""
        return [*_batched(self.gpytorch_mean, "mean", variables).priors(), Prior(0, 0, 0)]

    def offset(self, parameters: Parameters, x: Tensor) -> tuple[Tensor, Tensor]:
        """See `Mean`."""
        return _batched(self.gpytorch_mean, "mean", x.shape[-1])(parameters[..., :-1], x)
