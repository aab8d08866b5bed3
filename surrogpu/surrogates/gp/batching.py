"""One GPyTorch kernel or mean, with parameters of its own for each model of a batch."""

import copy
import math
import pydoc
from functools import lru_cache
from itertools import product
from typing import Any, cast

import gpytorch
import torch
from jaxtyping import Float
from linear_operator import to_dense
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.surrogates.gp.modules import FunctionKernel
from surrogpu.surrogates.gp.priors import Prior

# How far a raw parameter may go from its start.
_REACH = 30.0


class _Evaluated(torch.nn.Module):
    """A module's dense values and its priors' penalty, while other parameters stand in for its own."""

    def __init__(self, module: gpytorch.Module, batch: torch.Size) -> None:
        super().__init__()
        self.module, self.batch = module, batch

    def forward(self, *inputs: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
        with gpytorch.settings.lazily_evaluate_kernels(False):
            values = to_dense(self.module(*inputs, **options))
        penalty = values.new_zeros(self.batch)
        for _, owner, prior, closure, _ in self.module.named_priors():
            penalty = penalty - prior.log_prob(closure(owner)).reshape(*self.batch, -1).sum(-1)
        return values, penalty


class Batched:
    """A module that keeps to GPyTorch's rules for batches takes all models at once; another, in turn."""

    def __init__(self, given: Any, family: type, variables: int) -> None:
        module: Any = pydoc.locate(given) if str(given).startswith("gpytorch.") else given
        if isinstance(module, type) and issubclass(module, family):
            takes = gpytorch.means.LinearMean, gpytorch.kernels.Kernel
            sizes = dict(zip(takes, ("input_size", "ard_num_dims"), strict=True))
            module = module(
                **{key: variables for kind, key in sizes.items() if issubclass(module, kind)}
            )
        if not isinstance(module, family):
            raise UsageError(
                f"{given!r:.80} is not a GPyTorch {family.__name__}, or the name of one"
            )
        if len(getattr(module, "batch_shape", ())):
            raise UsageError(
                "give the kernel or mean no batch_shape; each run and output gets a copy"
            )
        self._module = cast("gpytorch.Module", copy.deepcopy(module)).double().cpu()
        self._shapes = {name: value.shape for name, value in self._module.named_parameters()}
        self._inputs = 2 if family is gpytorch.kernels.Kernel else 1
        self._template = lru_cache(16)(self._copy)
        self._is_batched = self._agrees_in_a_batch(variables)

    def priors(self) -> list[Prior]:
        """Each raw parameter starts where the module has it. One that is frozen stays there."""
        priors = []
        for _, value, constraint in self._module.named_parameters_and_constraints():
            is_boxed = constraint is not None and not constraint.enforced
            box = (
                (constraint.lower_bound, constraint.upper_bound)
                if is_boxed
                else (-math.inf, math.inf)
            )
            reach = _REACH * value.requires_grad
            columns = (
                torch.as_tensor(part, device="cpu").expand_as(value).flatten().tolist()
                for part in (value, *box)
            )
            for start, low, high in zip(*columns, strict=True):
                priors.append(Prior(max(low, start - reach), start, min(high, start + reach)))
        return priors

    def _agrees_in_a_batch(self, variables: int) -> bool:
        start = torch.tensor(
            [prior.centre for prior in self.priors()], dtype=torch.float64, device="cpu"
        )
        flat = start + torch.linspace(0, 0.1, 6).to(start).view(2, 3, 1)
        x = torch.linspace(0, 99, 10 * variables).to(start).cos().abs().view(2, 1, 5, variables)
        points = [x, x[..., :4, :]][: self._inputs]
        try:
            expected = self._in_turn(flat, *points)
        except RuntimeError as error:
            raise UsageError(
                f"the kernel or mean fails on {variables} variables: {error}"
            ) from None
        try:
            return all(map(torch.allclose, self._at_once(flat, *points), expected))
        except (RuntimeError, IndexError, ValueError):
            return False

    def _copy(self, batch: torch.Size, device: torch.device) -> _Evaluated:
        with torch.inference_mode(False):
            module = copy.deepcopy(self._module).to(device)
        for part in module.modules():
            if "batch_shape" in vars(part) or isinstance(part, gpytorch.kernels.Kernel):
                part.batch_shape = batch
        return _Evaluated(module, batch)

    def _named(self, flat: Tensor) -> dict[str, Tensor]:
        parts = (
            flat.split([shape.numel() for shape in self._shapes.values()], -1)
            if self._shapes
            else ()
        )
        pairs = zip(self._shapes.items(), parts, strict=True)
        return {name: part.reshape((*flat.shape[:-1], *shape)) for (name, shape), part in pairs}

    def _at_once(self, flat: Tensor, *points: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
        batch = torch.broadcast_shapes(flat.shape[:-1], *(x.shape[:-2] for x in points))
        points = tuple(x.expand(*batch, *x.shape[-2:]) for x in points)
        named = {f"module.{name}": value for name, value in self._named(flat).items()}
        return torch.func.functional_call(
            self._template(flat.shape[:-1], flat.device), named, points, options
        )

    def _in_turn(self, flat: Tensor, *points: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
        batch = torch.broadcast_shapes(
            flat.shape[:-1], *(x.shape[-1 - flat.ndim : -2] for x in points)
        )
        flat, found = flat.expand(*batch, -1), []
        points = tuple(
            x.expand(*torch.broadcast_shapes(batch, x.shape[:-2]), -1, -1) for x in points
        )
        for index in product(*map(range, batch)):
            own = (
                x[(..., *index, slice(None), slice(None))]  # type: ignore[index]
                for x in points
            )
            found.append(self._at_once(flat[index], *own, **options))
        values, penalties = zip(*found, strict=True)
        axis = points[0].ndim - 2 - len(batch)
        return torch.stack(values, axis).unflatten(axis, batch), torch.stack(penalties).view(batch)

    def __call__(
        self, flat: Float[Tensor, "*models parameters"], *points: Tensor, **options: Any
    ) -> tuple[Tensor, Tensor]:
        """Its values at the points, whose batch axes broadcast with the models, and its priors' penalty."""
        return (self._at_once if self._is_batched else self._in_turn)(flat, *points, **options)

    def kernel(self, flat: Float[Tensor, "runs groups parameters"]) -> gpytorch.kernels.Kernel:
        """With these parameters for good."""
        if not self._is_batched:
            return FunctionKernel(lambda *points: self(flat, *points)[0], flat.shape[:-1])
        kernel = self._copy(flat.shape[:-1], flat.device).module
        for name, value in self._named(flat).items():
            owner, _, leaf = name.rpartition(".")
            setattr(kernel.get_submodule(owner), leaf, torch.nn.Parameter(value.clone(), False))
        return kernel


@lru_cache(16)
@torch.inference_mode(False)
def batched(given: Any, role: str, variables: int) -> Batched:
    """For a "kernel" or a "mean": a module, its class, or the name of that."""
    return Batched(
        given, gpytorch.kernels.Kernel if role == "kernel" else gpytorch.means.Mean, variables
    )
