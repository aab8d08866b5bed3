"""Cubic radial basis functions with a linear tail (Regis and Shoemaker, 2007)."""

from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.devices import in_blocks, per_run
from surrogpu.ops.distances import lift_anchors, lift_points
from surrogpu.ops.random import Key
from surrogpu.settings import Positive
from surrogpu.surrogates.base import Data, Surrogate, WarmStart, as_query
from surrogpu.surrogates.gp.means import monomials


def _cubes(x: Tensor, anchors: Tensor) -> Tensor:
    squared = (lift_points(x) @ anchors).clamp_(min=1e-100)
    return squared.rsqrt().mul_(squared).mul_(squared)


class RBFModel(NamedTuple):
    """A fitted interpolant."""

    anchors: Float[Tensor, "runs lifted points"]
    weights: Float[Tensor, "runs points outputs"]
    tail: Float[Tensor, "runs terms outputs"]
    memory: WarmStart

    def predict(
        self, x: Float[Tensor, "runs points variables"]
    ) -> Float[Tensor, "runs points outputs"]:
        """The interpolant at x."""
        x = as_query(x, len(self.tail), self.tail.shape[1] - 1)
        entries = x.shape[1] * self.anchors.shape[2]
        local = in_blocks(
            lambda x, a, w: _cubes(x, a) @ w, x, self.anchors, self.weights, entries=entries
        )
        return local + monomials(x, 1).mT @ self.tail


class RBF(Surrogate):
    """SciPy's `RBFInterpolator(kernel="cubic")`, batched. `smoothing` lets it bear repeated rows.

    Args:
        smoothing: Added to the kernel's diagonal.
    """

    kind: ClassVar[str] = "rbf"
    most_points: ClassVar[int | None] = 10_000

    smoothing: Positive = 1e-8

    def train(self, data: Data, memory: WarmStart, key: Key) -> RBFModel:
        """One linear system per run; there is nothing to tune."""
        runs, points, _ = data.x.shape

        def solve(x: Tensor, y: Tensor, valid: Tensor, smoothing: Tensor) -> Tensor:
            keep = valid.unsqueeze(1)
            terms = monomials(x, 1) * keep
            cubes = _cubes(x, lift_anchors(x)).mul_(keep).mul_(keep.mT)
            cubes.diagonal(0, 1, 2).add_(torch.where(valid, smoothing, 1.0))
            # The corner's ridge covers a tail that the points cannot determine.
            corner = torch.diag_embed(torch.full_like(terms[..., 0], -1e-12))
            system = torch.cat([torch.cat([cubes, terms.mT], 2), torch.cat([terms, corner], 2)], 1)
            right = torch.nn.functional.pad(y, (0, 0, 0, terms.shape[1]))
            return torch.linalg.solve_ex(system, right).result.nan_to_num(0.0, 0.0, 0.0)

        smoothing = per_run(self.smoothing, data.x.device, 2).expand(runs, 1)
        solution = in_blocks(solve, *data, smoothing, entries=points**2)
        return RBFModel(lift_anchors(data.x), solution[:, :points], solution[:, points:], memory)
