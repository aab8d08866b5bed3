"""The blend's priors, and the search for its hyperparameters."""

import math
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.ops.bfgs import minimise
from surrogpu.ops.devices import in_blocks, per_run
from surrogpu.ops.scaling import Rows, masked, quantile
from surrogpu.surrogates.base import Memory
from surrogpu.surrogates.blend.evidence import Logs, Sample, negative_log_evidence
from surrogpu.surrogates.blend.model import BlendModel
from surrogpu.surrogates.blend.splines import Splines
from surrogpu.surrogates.blend.warp import Warp

type Flat = Float[Tensor, "models parameters"]


class Prior(NamedTuple):
    """A normal distribution, cut off at both ends."""

    low: float
    centre: float
    high: float
    deviation: float


# By the fields of `Logs`. The lengthscale's centre is for one variable, and grows with their root.
PRIORS = {
    "lengthscale": Prior(-4.5, -0.7, 7, 2),
    "curve": Prior(-20, -1, 12, 5),
    "line": Prior(-20, 1, 12, 4),
    "parabola": Prior(-20, 1, 12, 4),
    "smoothness": Prior(0, 0.5, 2, 0.7),
    "interaction": Prior(-16, 0, 12, 4),
    "nugget": Prior(-23, -19, 3, 5),
    "warp": Prior(-4, -3, 20, 1.2),
}
# Fine detail would pass noise off as a shape.
NOISY_PRIORS = {
    "lengthscale": Prior(-4.5, 0.3, 7, 2),
    "curve": Prior(-20, -4, 12, 5),
    "nugget": Prior(-10, -4, 5, 3),
}
# The evidence grows without bound as a warp singles out the least value, so the median stays
# within this many bends of it.
_STEEPEST_WARP = 5
_STEPS, _TOLERANCE = 15, 0.05


def _priors(variables: int, noisy: bool, device: torch.device) -> Float[Tensor, "4 parameters"]:
    each = PRIORS | (NOISY_PRIORS if noisy else {})
    length = each["lengthscale"]
    each["lengthscale"] = length._replace(centre=length.centre + math.log(variables) / 2)
    rows = [each[name] for name in Logs._fields[:2] for _ in range(variables)]
    rows += [each[name] for name in Logs._fields[2:]]
    return per_run(tuple(value for row in rows for value in row), device).view(-1, 4).T


def _search(
    priors: Tensor, start: Flat, high: Flat, due: Bool[Tensor, " models"], *parts: Tensor
) -> Flat:
    low, centre, _, deviation = priors

    def objective(flat: Flat) -> tuple[Tensor, Flat]:
        value, by_logs = negative_log_evidence(Logs.of(flat), Sample(*parts))
        offset = (flat - centre) / deviation
        gradient = torch.cat(by_logs, 1).addcdiv_(offset, deviation)
        return value.add_(offset.square().sum(1), alpha=0.5), gradient

    if not due.any():
        return start
    return minimise(objective, start, (low, high), due, _STEPS, _TOLERANCE)


def fit_blend(
    x: Float[Tensor, "runs points variables"],
    y: Rows,
    valid: Bool[Tensor, "runs points"],
    pending: Bool[Tensor, "runs points"],
    memory: Memory,
    seen: Float[Tensor, "runs 1"],
    objectives: int,
    noisy: bool,
) -> BlendModel:
    """Memory holds the hyperparameters, and how many results had been `seen` when they were fitted.

    They are fitted again after a tenth more results, or a quarter once there are a hundred.
    """
    runs, points, outputs = y.shape
    splines, mildest = Splines.through(x), Warp.mildest(y, valid, objectives)
    share = masked(mildest.share(y), valid)
    log_width = (splines.width.squeeze(1) * splines.width.shape[3]).log()
    centred, features, log_width, counted = (
        part.repeat_interleave(outputs, 0)
        for part in (masked(x - 0.5, valid), masked(splines(x), valid), log_width, valid)
    )
    sample = Sample(centred, features, log_width, share.mT.flatten(0, 1), counted)

    low, centre, high, _ = priors = _priors(x.shape[2], noisy, x.device)
    high, steepest = high.repeat(runs * outputs, 1), _STEEPEST_WARP / quantile(share, valid, 0.5)
    Logs.of(high).warp.clamp_(max=steepest.log().nan_to_num(posinf=0.0).view(-1, 1))
    start, fitted_on = centre.expand_as(high), torch.zeros_like(high[:, 0])
    if memory.shape[2]:
        fitted_on = memory[..., -1].flatten()
        start = torch.where(fitted_on.unsqueeze(1) > 0, memory[..., :-1].flatten(0, 1), start)
    count = seen.expand(-1, outputs).flatten()
    growth = 1.25 if points > 100 else 1.1
    due = count >= (fitted_on * growth).clamp(min=1)

    best = in_blocks(
        partial(_search, priors),
        start.clamp(low, high),
        high,
        due,
        *sample,
        entries=points**2,
    )
    memory = torch.cat([best, torch.where(due, count, fitted_on).unsqueeze(1)], 1)
    return BlendModel.of(
        x, splines, mildest, sample, pending, memory.view(runs, outputs, -1), objectives * noisy
    )
