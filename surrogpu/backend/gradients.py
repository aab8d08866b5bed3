"""Autograd in the form that closed-form gradients have, so that either can take the other's place."""

from collections.abc import Callable

import torch
from torch import Tensor

from surrogpu.backend.trees import leaves, tree_map

# Turns a loss's gradients by a function's outputs into those by its inputs.
type Backward = Callable[..., tuple[Tensor, ...]]


def with_backward[Tree](function: Callable[..., Tree], *inputs: Tensor) -> tuple[Tree, Backward]:
    """The function's value, and its backward pass. Any other tensor in it must not be an inference tensor."""
    with torch.inference_mode(False), torch.enable_grad():
        inputs = tuple(each.detach().clone().requires_grad_() for each in inputs)
        outputs = function(*inputs)

    @torch.inference_mode(False)
    def backward(*gradients: Tensor) -> tuple[Tensor, ...]:
        pairs = [
            pair for pair in zip(leaves(outputs), gradients, strict=True) if pair[0].requires_grad
        ]
        if not pairs:
            return tuple(map(torch.zeros_like, inputs))
        values, weights = zip(*((value, by.clone()) for value, by in pairs), strict=True)
        return torch.autograd.grad(values, inputs, weights, materialize_grads=True)

    return tree_map(Tensor.detach, outputs), backward
