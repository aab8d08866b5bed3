"""Small neural networks, one per run, trained together by Adam."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.devices import per_run
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork, normal, uniform
from surrogpu.ops.scaling import mean_and_deviation
from surrogpu.settings import Count, Positive
from surrogpu.surrogates.base import Data, Surrogate, WarmStart, as_query

type Weights = Float[Tensor, "runs parameters"]


def initial_weights(key: Key, widths: list[int]) -> Weights:
    """Each layer's matrix, with its bias as the last row, flattened: LeCun's normal start."""
    layers = [
        normal(fork(key, depth), (inputs + 1) * outputs) / math.sqrt(inputs + 1)
        for depth, (inputs, outputs) in enumerate(pairwise(widths))
    ]
    return torch.cat(layers, 1)


def layers_of(weights: Weights, widths: list[int]) -> list[tuple[Tensor, Tensor]]:
    """Views of each layer's matrix and bias."""
    sizes = [(inputs + 1) * outputs for inputs, outputs in pairwise(widths)]
    blocks = (
        flat.unflatten(1, (-1, n))
        for flat, n in zip(weights.split(sizes, 1), widths[1:], strict=True)
    )
    return [(block[:, :-1], block[:, -1:]) for block in blocks]


def train_by_adam(
    weights: Weights, loss: Callable[[Weights, int], Tensor], steps: int, rate: Tensor | float
) -> Weights:
    """Minimise `loss(weights, step)`, the sum of the runs' losses. Adam couples no two weights."""
    with torch.inference_mode(False), torch.enable_grad():
        weights = weights.clone().requires_grad_()
        mean, power = torch.zeros_like(weights), torch.zeros_like(weights)
        for step in range(steps):
            (gradient,) = torch.autograd.grad(loss(weights, step), weights)
            mean.lerp_(gradient, 0.1)
            power.lerp_(gradient.square(), 0.001)
            unbias = math.sqrt(1 - 0.999 ** (step + 1)) / (1 - 0.9 ** (step + 1))
            weights.data.addcdiv_(mean * rate, power.sqrt() + 1e-8, value=-unbias)
    return weights.detach()


def _forward(weights: Weights, widths: list[int], x: Tensor) -> Tensor:
    for depth, (matrix, bias) in enumerate(layers_of(weights, widths)):
        x = torch.baddbmm(bias, torch.nn.functional.silu(x) if depth else x, matrix)
    return x


class NetworkModel(NamedTuple):
    """A trained network, with the scaling of its inputs and outputs."""

    weights: Weights
    widths: list[int]
    x_scaling: tuple[Tensor, Tensor]
    y_scaling: tuple[Tensor, Tensor]

    @property
    def memory(self) -> WarmStart:
        """The weights, shared by the outputs."""
        return self.weights.unsqueeze(1).expand(-1, self.widths[-1], -1)

    def predict(
        self, x: Float[Tensor, "runs points variables"]
    ) -> Float[Tensor, "runs points outputs"]:
        """The network's outputs at x."""
        z = (as_query(x, len(self.weights), self.widths[0]) - self.x_scaling[0]) / self.x_scaling[1]
        return _forward(self.weights, self.widths, z) * self.y_scaling[1] + self.y_scaling[0]


class Network(Surrogate):
    """Two SiLU layers of `hidden` units for all outputs, trained on from the last fit's weights.

    Args:
        hidden: Units in each layer.
        training_steps: Of Adam, in each fit.
        minibatch: Rows in a step.
        learning_rate: For all but the last fifth of the steps.
    """

    kind: ClassVar[str] = "network"

    hidden: Count = 32
    training_steps: Count = 300
    minibatch: Count = 128
    learning_rate: Positive = 0.01

    def train(self, data: Data, memory: WarmStart, key: Key) -> NetworkModel:
        """Squared error on standardised data, on rows drawn with replacement."""
        widths = [data.x.shape[2], self.hidden, self.hidden, data.y.shape[2]]
        weights = initial_weights(fork(key, "weights"), widths)
        if memory.shape[2] == weights.shape[1]:
            weights = torch.where(memory[:, 0].any(1, keepdim=True), memory[:, 0], weights)
        scalings = [mean_and_deviation(values, data.valid) for values in (data.x, data.y)]
        z, y = (
            (values - mean) / deviation
            for values, (mean, deviation) in zip(data[:2], scalings, strict=True)
        )
        rows = torch.cat([z, y, data.valid.unsqueeze(2)], 2)

        def loss(weights: Weights, step: int) -> Tensor:
            if rows.shape[1] > self.minibatch:
                drawn = uniform(fork(key, step), self.minibatch) * rows.shape[1]
                batch = take(rows, drawn.long())
            else:
                batch = rows.clone()
            z, y, counts = batch.split([widths[0], widths[-1], 1], 2)
            return ((_forward(weights, widths, z) - y).square() * counts).sum()

        rate = per_run(self.learning_rate, z.device, 2)
        # A last stretch at a tenth of the rate settles the noise of the minibatches.
        for share, scale in ((0.8, 1.0), (0.2, 0.1)):
            weights = train_by_adam(
                weights, loss, math.ceil(share * self.training_steps), rate * scale
            )
        return NetworkModel(weights, widths, *scalings)
