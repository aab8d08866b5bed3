"""Epsilon-support vector regression with an RBF kernel, batched over runs and outputs.

The dual (Smola and Schoelkopf, 2004) is solved for beta = alpha - alpha*, on one working set after
another, to LIBSVM's stopping rule. The full kernel matrix is never formed. As in LIBSVM, training
takes kernel values in float32. Each model's shapes follow from its own data alone, so no run's
result depends on the others.
"""

import math
import warnings
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.backend.devices import block_size, empty, per_run
from surrogpu.backend.effort import Effort
from surrogpu.backend.trees import padded
from surrogpu.ops.distances import lift_anchors, lift_points
from surrogpu.ops.ordering import argsort, stable_order, take
from surrogpu.ops.random import Key
from surrogpu.ops.scaling import masked
from surrogpu.settings import NonNegative, Positive
from surrogpu.surrogates import smo
from surrogpu.surrogates.base import Data, Surrogate, WarmStart, as_query
from surrogpu.surrogates.correlations import ARGUMENT_SCALE, correlate, kernel_sum

_WORKING_SETS = (192, 448, 768, 1152, 1536, 2048)
# Kernel entries of the working sets that are solved together: 256 MiB.
_ENTRIES_AT_ONCE = 2**26
_SUPPORT_BLOCK = 64
_MOST_SWEEPS = 1000
# Solving a working set far beyond the error outside it is wasted.
_SWEEP_REDUCTION = 0.05

type Coefficients = Float[Tensor, "runs outputs points"]
# Blocks of lifted support vectors, each with its coefficients.
type Expansion = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class SVRModel:
    """A fitted SVR. `fitted` is K beta at the training rows, or NaN at the invalid ones."""

    beta: Coefficients
    fitted: Coefficients
    bias: Float[Tensor, "runs outputs 1"]
    centre: Float[Tensor, "runs 1 variables"]
    scale: Float[Tensor, "runs 1 1"]
    expansion: Expansion

    @property
    def memory(self) -> WarmStart:
        """The kernel's scale and the rows' count, then each row's coefficient and fitted value."""
        head = torch.stack([self.scale, torch.full_like(self.scale, self.beta.shape[2])], 3)
        rows = torch.stack([self.beta, self.fitted], 3)
        return torch.cat([head.expand(-1, self.beta.shape[1], -1, -1), rows], 2).flatten(2)

    def predict(
        self, x: Float[Tensor, "runs points variables"]
    ) -> Float[Tensor, "runs points outputs"]:
        """The regression function at x."""
        lifted = lift_points((as_query(x, *self.centre.shape[::2]) - self.centre) * self.scale)
        return _add_expansion(self.bias.repeat(1, 1, x.shape[1]), lifted, self.expansion).mT


class SVR(Surrogate):
    """scikit-learn's `SVR` with its defaults; `gamma=None` is its "scale". Outputs are not scaled.

    `round_gamma` takes "scale" to the nearest eighth of an octave, within 4.5%. It then stays put
    from most fits to the next, and the old rows' kernel sums need not be made again.

    Args:
        C: The weight of errors.
        epsilon: The error that is free, in the outputs' units.
        gamma: Of the RBF kernel.
        round_gamma: Take "scale" to an eighth of an octave, so that most refits reuse their kernel sums.
        tolerance: Of the optimality conditions.
    """

    kind: ClassVar[str] = "svr"

    C: Positive = 1.0
    epsilon: NonNegative = 0.1
    gamma: Positive | None = None
    round_gamma: bool = False
    tolerance: Positive = 1e-3

    def fit_effort(self, points: int, outputs: int) -> Effort:
        """Thousands of SMO steps, one after the other."""
        return Effort(5000 + 10 * points, 2000 * outputs * points)

    def train(self, data: Data, memory: WarmStart, key: Key) -> SVRModel:
        """Start from the dual coefficients in `memory`, which stay feasible as rows are added."""
        runs, points, outputs = data.y.shape
        count = data.valid.sum(1).clamp(min=1)[:, None, None]
        centre = data.x.sum(1, keepdim=True) / count
        if self.gamma is None:
            offsets = masked(data.x - centre.mean(2, keepdim=True), data.valid)
            spread = offsets.square_().sum((1, 2), keepdim=True) / count
            gamma = 1 / torch.where(spread > 0, spread, 1.0)
            gamma = ((gamma.log2() * 8).round() / 8).exp2() if self.round_gamma else gamma
        else:
            gamma = per_run(self.gamma, data.x.device, 3).expand(runs, 1, 1)
        scale = (2 * gamma).sqrt()
        z = (data.x - centre).mul_(scale)

        c, epsilon, tolerance = (
            per_run(setting, z.device, 3).expand(runs, outputs, 1).flatten(0, 1)
            for setting in (self.C, self.epsilon, self.tolerance)
        )
        bound = c * data.valid.repeat_interleave(outputs, 0)
        narrow = z.float()
        beta, fitted = _warm_start(memory, narrow, scale, bound.view(runs, outputs, points))
        y = data.y.mT.flatten(0, 1)
        dual = _Dual(
            beta.flatten(0, 1), (y - fitted.flatten(0, 1)).contiguous(), bound, epsilon, tolerance
        )
        bias = _optimise(dual, narrow).view(runs, outputs, 1)
        fitted = (y - dual.residual).view_as(beta).masked_fill_(~data.valid.unsqueeze(1), torch.nan)
        return SVRModel(beta, fitted, bias, centre, scale, _expansion(z, beta))


def _warm_start(
    memory: WarmStart, z: Float[Tensor, "runs points variables"], scale: Tensor, bound: Coefficients
) -> tuple[Coefficients, Coefficients]:
    """The last fit's coefficients, and K beta at every row."""
    _, outputs, points = bound.shape
    known = max(0, memory.shape[2] // 2 - 1) if memory.shape[2] <= 2 * points + 2 else 0
    entries = padded(memory[..., : 2 * known + 2], outputs, 2 * points + 2).unflatten(2, (-1, 2))
    (old_scale, old_count), (beta, fitted) = (
        entries[:, :1, :1].unbind(3),
        entries[:, :, 1:].unbind(3),
    )
    # Coefficients of other rows, or of a larger C, are no place to start from.
    feasible = (beta.abs() <= bound).all((1, 2), keepdim=True)
    still_holds = feasible & (old_scale == scale) & (old_count == known)
    still_holds &= ~(fitted.isnan() & (bound > 0)).any((1, 2), keepdim=True)
    beta, fitted, lifted = beta * feasible, fitted.nan_to_num() * still_holds, lift_points(z)
    _subtract_fit(fitted[..., known:], z, lifted[:, known:], -beta * still_holds)
    _subtract_fit(fitted, z, lifted, -beta * ~still_holds)
    return beta.contiguous(), fitted


class _Dual(NamedTuple):
    """One row per run and output. `residual` is y - K beta; `bound` is C, or 0 for invalid points."""

    beta: Float[Tensor, "models points"]
    residual: Float[Tensor, "models points"]
    bound: Float[Tensor, "models points"]
    epsilon: Float[Tensor, "models 1"]
    tolerance: Float[Tensor, "models 1"]


def _optimise(dual: _Dual, z: Float[Tensor, "runs points variables"]) -> Float[Tensor, "models 1"]:
    """Bring `dual` to its optimum in place. Gives the bias."""
    runs, points, _ = z.shape
    lifted, bias = lift_points(z), torch.zeros_like(dual.epsilon)
    models = torch.arange(len(bias), device=z.device)
    for _ in range(_MOST_SWEEPS):
        bias[models], gap, need, sizes = _assess(_Dual(*(part[models] for part in dual)))
        unsolved = (gap > dual.tolerance[models]).flatten()
        models, gap, need, sizes = (part[unsolved] for part in (models, gap, need, sizes))
        if not len(models):
            return bias
        change = torch.zeros_like(dual.beta)
        for size in sizes.unique().tolist():
            for group in (
                (sizes == size).nonzero().flatten().split(max(1, _ENTRIES_AT_ONCE // size**2))
            ):
                where = models[group].unsqueeze(1), argsort(-need[group])[:, :size]
                chosen = z[where[0] // (len(bias) // runs), where[1]]
                improved = _improve(dual, where, chosen, bias[models[group]], gap[group])
                change[where] = improved - dual.beta[where]
                dual.beta[where] = improved
        _subtract_fit(
            dual.residual.view(runs, -1, points), z, lifted, change.view(runs, -1, points)
        )
    warnings.warn("the SVR stopped short of its tolerance; lower C, or scale y", stacklevel=4)
    return bias


def _assess(dual: _Dual) -> tuple[Tensor, Tensor, Tensor, Int64[Tensor, " models"]]:
    """Each model's bias, LIBSVM's distance from optimality, each row's need and the set's size."""
    sign = dual.beta.sign()
    middle = torch.addcmul(dual.residual, sign, dual.epsilon, value=-1)
    at_zero = 1 - sign.abs_()
    # What raising a coefficient would gain, and lowering it cost. The bias belongs between the two.
    no_room_up, no_room_down = dual.beta.clone().ge_(dual.bound), dual.beta.neg().ge_(dual.bound)
    rise = torch.addcmul(middle, at_zero, dual.epsilon, value=-1).add_(no_room_up, alpha=-1e300)
    fall = torch.addcmul(middle, at_zero, dual.epsilon).add_(no_room_down, alpha=1e300)
    (highest, top), (lowest, bottom) = rise.max(1, keepdim=True), fall.min(1, keepdim=True)

    free = sign.sub_(no_room_up).sub_(no_room_down).relu_()
    free_count = free.sum(1, keepdim=True)
    # As in LIBSVM: the free rows' mean, or else the middle of the allowed range.
    bias = torch.where(
        free_count > 0, middle.mul_(free).sum(1, keepdim=True) / free_count, (highest + lowest) / 2
    )

    tiers = torch.tensor(_WORKING_SETS, device=bias.device)
    tier = torch.searchsorted(tiers, (free_count.flatten() * 1.2).long() + 32)
    sizes = tiers[tier.clamp(max=len(tiers) - 1)].clamp(max=free.shape[1])
    need = rise.sub_(bias).clamp_(min=fall.neg_().add_(bias))
    # Free rows all move together, so they all join if they fit. The worst pair always does.
    need.addcmul_(free, (tier < len(tiers)).unsqueeze(1) * need.amax(1, keepdim=True).abs())
    need.scatter_(1, torch.cat([top, bottom], 1), torch.inf)
    return bias, highest - lowest, need, sizes


def _improve(
    dual: _Dual,
    where: tuple[Int64[Tensor, "models 1"], Int64[Tensor, "models chosen"]],
    z: Float[Tensor, "models chosen variables"],
    bias: Float[Tensor, "models 1"],
    gap: Float[Tensor, "models 1"],
) -> Float[Tensor, "models chosen"]:
    """Better coefficients for the chosen rows. Each keeps to one side of zero during a sweep."""
    beta, bound, error = dual.beta[where], dual.bound[where], dual.residual[where] - bias
    epsilon, tolerance = dual.epsilon[where[0][:, 0]], dual.tolerance[where[0][:, 0]]
    side = torch.where(beta != 0, beta, error).sign()
    low, high = (side * bound).clamp(max=0), (side * bound).clamp(min=0)

    kernel = empty((*beta.shape, beta.shape[1]), "float32", z.device)
    parts = (kernel, lift_points(z), _anchors(z))
    for block, points, anchors in zip(
        *(part.split(block_size(z, beta.shape[1] ** 2)) for part in parts), strict=True
    ):
        correlate("gaussian", torch.bmm(points, anchors, out=block))
    goal = torch.maximum(0.7 * tolerance, _SWEEP_REDUCTION * gap)
    start = (error - side * epsilon, high - beta, beta - low, goal)
    up, down = smo.solve(kernel, *(part.float() for part in start))
    # Rounding leaves specks beside a bound. Taken as free, one of them would set the bias.
    speck = 0.02 * tolerance
    moved = (beta + (down - start[2].float())).clamp_(low, high)
    return torch.where(up <= speck, high, torch.where(down <= speck, low, moved))


def _anchors(z: Tensor) -> Tensor:
    return lift_anchors(z) * ARGUMENT_SCALE["gaussian"]


def _subtract_fit(residual: Coefficients, z: Tensor, lifted: Tensor, beta: Coefficients) -> None:
    busy = beta.flatten(1).any(1).nonzero().flatten()
    if len(busy) and lifted.shape[1]:
        expansion = _expansion(z[busy], -beta[busy].float())
        residual[busy] = _add_expansion(residual[busy], lifted[busy], expansion)


def _expansion(z: Float[Tensor, "runs points variables"], beta: Coefficients) -> Expansion:
    """Support vectors in blocks of one size: a block of zeros adds nothing, not even rounding."""
    unused = 1 - beta.abs().amax(1).sign_().long()
    blocks = math.ceil((z.shape[1] - int(unused.sum(1).min())) / _SUPPORT_BLOCK)
    rows = stable_order(unused, 2)[:, : blocks * _SUPPORT_BLOCK]
    coefficients = beta.gather(2, rows.unsqueeze(1).expand(-1, beta.shape[1], -1))
    parts = (part.split(_SUPPORT_BLOCK, 2) for part in (_anchors(take(z, rows)), coefficients))
    return [(a.contiguous(), c.contiguous()) for a, c in zip(*parts, strict=True)][:blocks]


def _add_expansion(total: Tensor, lifted: Tensor, expansion: Expansion) -> Tensor:
    for anchors, coefficients in expansion:
        total += kernel_sum("gaussian", lifted, anchors, coefficients)
    return total
