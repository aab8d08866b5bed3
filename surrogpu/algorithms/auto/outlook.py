"""What `auto` knows in one round, and what it makes a design worth."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from surrogpu.algorithms.auto.gain import Boxes, Corner, Frontier, Rays
from surrogpu.algorithms.base import Archive, Designs, Status, Task
from surrogpu.ops.dominance import is_leading
from surrogpu.ops.ordering import levels, stable_order, take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.scaling import Columns, Rows, low_and_span, masked, quantile
from surrogpu.ops.selection import select_survivors
from surrogpu.surrogates.base import Memory
from surrogpu.surrogates.blend.fitting import fit_blend
from surrogpu.surrogates.blend.model import BlendModel
from surrogpu.surrogates.blend.warp import Warp

# How far the reference point starts beyond the front, in spreads of the first results.
WIDTH = 2.0
# And how many times further under a steep warp, at most.
FARTHEST = 30
# The power of the chance of success. A failure teaches the outputs' models nothing, so at a power
# of 1 their promise keeps drawing designs over the edge.
_CAUTION = 12
_MARGIN = 0.2
_FIRST_RESULTS = 8
# A gain in one objective sets no extreme if it costs this many times more in another.
_STEEPEST_TRADE_OFF = 100.0
_MOST_ON_FRONT = {1: 1, 2: 512, 3: 256}
# Shares of the best designs' range, and of all designs'.
_OBJECTIVE_BLUR, _CONSTRAINT_BLUR = 0.02, 0.006
_PARENTS, _FEWEST_PARENTS = 32, 4

type Worth = Float[Tensor, "runs candidates"]
type Slopes = Callable[[], tuple[Rows, Rows]]
type Mask = Bool[Tensor, "runs points"]


def most_modelled(task: Task) -> int:
    """The rows that the models see, which bounds the cost of a round."""
    return min(max(512, 5 * task.variables), 1024)


class Outlook(NamedTuple):
    """`success` models whether a design fails. `best` are the designs that a search starts from."""

    task: Task
    model: BlendModel
    success: BlendModel | None
    frontier: Frontier
    best: Designs
    # A deviation for each warped output that smooths the worth's cliffs, and the warped limits.
    blur: Columns
    limit: Columns

    @classmethod
    def of(
        cls, task: Task, archive: Archive, memories: tuple[Memory, Memory], key: Key
    ) -> "Outlook":
        """Pending designs are taken to turn out as predicted, and noisy ones to be as estimated."""
        model, success = _models(task, archive, memories, fork(key, "rows"))
        y, pending = torch.cat([archive.f, archive.g], 2), archive.status == Status.PENDING
        counts = (archive.status == Status.OK) | (pending & archive.valid.any(1, keepdim=True))
        believed = counts if task.noisy else pending
        if len(rows := believed.any(0).nonzero().flatten()):
            estimates = [model.belief(x).mean for x in archive.x[:, rows].split(256, 1)]
            y[:, rows] = torch.where(
                believed[:, rows, None], model.warp.inverse(torch.cat(estimates, 1)), y[:, rows]
            )
        f, g = masked(y, counts).tensor_split([task.objectives], 2)
        spans = low_and_span(g, counts)[1]
        violation = (g.relu() / spans).sum(2).masked_fill(~counts, torch.inf)

        slots = _MOST_ON_FRONT.get(task.objectives, 512)
        rows, standing = select_survivors(f, violation, min(archive.size, max(slots, _PARENTS)))
        leading = (standing < 2**31) & (take(violation, rows) == 0)
        warp = Warp(*(part[..., : task.objectives] for part in model.warp))
        remaining = max(0, 1 - archive.size / task.budget)
        floor, reference = _bounds(f, counts, take(f, rows), leading, warp, remaining)
        front = torch.where(leading.unsqueeze(2), take(f, rows), reference)[:, :slots]
        kept = leading.sum(1, keepdim=True).clamp(_FEWEST_PARENTS, None).clamp(max=rows.shape[1])
        parents = rows.gather(1, torch.arange(_PARENTS, device=key.device) % kept)
        frontier = Frontier.of(front, floor, reference, warp, fork(key, "rays"))
        z = model.warp(y).nan_to_num()
        of_best = low_and_span(take(z[..., : task.objectives], parents), take(counts, parents))[1]
        of_all = low_and_span(z[..., task.objectives :], counts)[1]
        blur = torch.cat([of_best * _OBJECTIVE_BLUR, of_all * _CONSTRAINT_BLUR], 2)
        limit = model.warp(torch.zeros_like(model.noise))[..., task.objectives :]
        return cls(
            task, model, success, frontier, take(archive.x, parents).clamp(0, 1), blur, limit
        )

    def log_chance(self, x: Designs) -> tuple[Worth | float, Callable[[], Designs | float]]:
        """That an evaluation succeeds, to a power, and its gradient. It is 0 if nothing has failed."""
        if (success := self.success) is None:
            return 0.0, lambda: 0.0
        belief, power = success.belief(x), _CAUTION * (success.memory[..., -1:] > 0)
        deviation = (belief.variance + success.noise).sqrt()
        chance, slopes = _log_below(
            success.warp(torch.zeros_like(success.noise)), belief.mean, deviation
        )

        def gradient() -> Designs:
            by_mean, by_deviation = slopes()
            return belief.chain(by_mean, by_deviation / (2 * deviation)) * power

        return chance * power.squeeze(2), gradient

    def worth(
        self, region: Boxes | Rays, mean: Rows, variance: Rows, boldness: Tensor | float
    ) -> tuple[Worth, Slopes]:
        """The log of the expected gain in hypervolume, times the chance of being feasible.

        Its slopes are by the mean and the variance.
        """
        objectives, by_sets = self.task.objectives, (len(region[0]), -1, self.task.objectives)
        # Without noise, the nugget stands for detail that the model misses, and which may be a gain.
        missed = 1e-14 * self.model.scale + (0 if self.task.noisy else self.model.noise)
        deviation = (variance + missed).sqrt_()
        f, f_deviation = mean[..., :objectives], deviation[..., :objectives] * boldness
        worth, of_gain = region.log_gain(f.reshape(by_sets), f_deviation.reshape(by_sets))
        worth = worth.view(f.shape[:2])
        if self.task.constraints:
            chance, of_chance = _log_below(
                self.limit, mean[..., objectives:], deviation[..., objectives:]
            )
            worth = worth + chance

        def slopes() -> tuple[Rows, Rows]:
            by_mean, by_deviation = (part.reshape(f.shape) for part in of_gain())
            by_deviation = by_deviation * boldness
            if self.task.constraints:
                pairs = zip((by_mean, by_deviation), of_chance(), strict=True)
                by_mean, by_deviation = (torch.cat(pair, 2) for pair in pairs)
            return by_mean, by_deviation / (2 * deviation)

        return worth, slopes

    def expected(self, mean: Rows) -> Float[Tensor, "runs points objectives"]:
        """The predicted objectives, or the reference for a design that is predicted infeasible."""
        f, g = self.model.warp.inverse(mean).tensor_split([self.task.objectives], 2)
        return torch.where((g <= 0).all(2, keepdim=True), f, self.frontier.reference)


def _log_below(limit: Columns, mean: Rows, deviation: Rows) -> tuple[Worth, Slopes]:
    """The log of the chance that all columns are below their limits, and its slopes."""
    score = (limit - mean) / deviation

    def slopes() -> tuple[Rows, Rows]:
        by_mean = -math.sqrt(2 / math.pi) / (torch.special.erfcx(score / -math.sqrt(2)) * deviation)
        return by_mean, by_mean * score

    return torch.special.log_ndtr(score).sum(2), slopes


def _models(
    task: Task, archive: Archive, memories: tuple[Memory, Memory], key: Key
) -> tuple[BlendModel, BlendModel | None]:
    seen = (archive.status != Status.PENDING).sum(1, keepdim=True).double()
    archive = _most_telling(archive, most_modelled(task), key)
    pending, failed = archive.status == Status.PENDING, archive.status == Status.FAILED
    x, y, valid = archive.x, torch.cat([archive.f, archive.g], 2), archive.valid
    model = fit_blend(x, y, valid, pending | failed, memories[0], seen, task.objectives, task.noisy)
    if not failed.any():
        return model, None
    labels, seen = failed.double().unsqueeze(2) - 0.5, seen * failed.any(1, keepdim=True)
    return model, fit_blend(x, labels, valid | failed, pending, memories[1], seen, 0, noisy=True)


def _most_telling(archive: Archive, most: int, key: Key) -> Archive:
    """The latest rows, the best, the pending, and a random sample of the others."""
    if archive.size <= most:
        return archive
    best, _ = select_survivors(archive.objectives, archive.violation, most // 2)
    priority = uniform(key, archive.size).masked_fill_(archive.status == Status.PENDING, -1)
    priority.scatter_(1, best, -2.0)[:, -most // 8 :] = -3
    rows = stable_order(levels(priority), archive.size)[:, :most]
    parts = archive.x, archive.f, archive.g, archive.status
    x, f, g, status = (take(part, rows) for part in parts)
    return Archive(x, f, g, status, archive.fresh[:, :0])


def _bounds(
    f: Rows, valid: Mask, best: Rows, leading: Mask, warp: Warp, remaining: float
) -> tuple[Corner, Corner]:
    """The box in which hypervolume counts.

    Its far corner closes in on the front as the budget is spent, so that the extremes are found early.
    Its near corner is as far below the least values as those are apart. Where several agree, that is
    a natural limit such as zero, and a prediction beyond it earns nothing.
    """
    least, whole = low_and_span(f, valid)
    ideal, span = low_and_span(best, leading)
    proper = leading & is_leading((best - ideal) / span, (~leading).double(), _STEEPEST_TRADE_OFF)
    nadir = masked(best, proper, -torch.inf).amax(1, keepdim=True)
    spread = quantile(f, valid & (valid.cumsum(1) <= _FIRST_RESULTS), 0.75) - least
    spread = torch.where(spread > 0, spread, whole)
    reference = nadir + _MARGIN * (nadir - ideal) + spread * (0.01 + WIDTH * remaining)
    # An objective that spans orders of magnitude may have its extreme orders further out.
    further = ((warp(reference) - 1).relu() * remaining).exp().clamp(max=FARTHEST)
    reference = reference + (further - 1) * (reference - warp.end + warp.bend)
    # With nothing feasible yet, whatever is feasible must count.
    reference = torch.where(leading.any(1)[:, None, None], reference, least + 2 * whole)
    fourth = masked(f, valid, torch.inf).topk(min(4, f.shape[1]), 1, largest=False).values[:, -1:]
    return least - 10 * (fourth - least).minimum(whole) - 3e-4 * (reference - least), reference
