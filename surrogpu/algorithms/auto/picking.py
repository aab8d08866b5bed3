"""The search for the batch that is worth most: breed, pick greedily, polish the picks, and again."""

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.auto.outlook import Outlook
from surrogpu.algorithms.auto.proposals import mutants
from surrogpu.algorithms.base import Designs
from surrogpu.ops.bfgs import minimise
from surrogpu.ops.devices import per_run
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork

# The picks take turns at getting credit for this much of the models' uncertainty.
BOLDNESS = (0.4, 1.0, 1.7)
POLISHING_STEPS = 10
_FEWEST_CLIMBS = 8
# The length in the cube of a climb's first step.
_STRIDE = 0.05
_FORBIDDEN = -1e30

Picks = Float[Tensor, "runs picks objectives"]


def _greedy(
    outlook: Outlook, pool: Designs, known: Designs, boldness: list[float], groups: int
) -> tuple[Designs, Picks]:
    """For each pick in turn, the best of each group of the pool, and what the best of all should give.

    Each pick joins the front as predicted, and lowers the others' variance as if it were measured.
    """
    model, task, frontier = outlook.model, outlook.task, outlook.frontier
    belief, excess = model.belief(pool), task.space.excess(pool)
    barred = (excess > 0) | task.repeats(pool, known)
    base = torch.where(barred, _FORBIDDEN * (1 + excess), outlook.log_chance(pool))
    expected, variance, group = (
        outlook.expected(belief.mean),
        belief.variance,
        torch.arange(groups, device=pool.device),
    )
    picks, rows = expected[:, :0], []
    explained = variance.unsqueeze(3)[..., :0]
    for bold in boldness:
        worth = outlook.worth(frontier.region(picks.unsqueeze(1)), belief.mean, variance, bold)
        worth = worth.nan_to_num(_FORBIDDEN) + base
        rows.append(worth.view(len(pool), -1, groups).argmax(1) * groups + group)
        best = worth.argmax(1, keepdim=True)
        picks = torch.cat([picks, take(expected, best)], 1)
        if len(rows) < len(boldness):
            base = base.scatter(1, best, -torch.inf)
            covariance = model.covariance(belief, best.squeeze(1)) - (
                explained * take(explained, best)
            ).sum(3)
            share = covariance / (take(variance, best) + model.noise + 1e-12 * model.scale).sqrt()
            explained = torch.cat([explained, share.unsqueeze(3)], 3)
            variance = (variance - share.square()).clamp(min=0)
    return take(pool, torch.cat(rows, 1)), picks


def _polished(outlook: Outlook, starts: Designs, picks: Picks, boldness: list[float]) -> Designs:
    """Each start after a quasi-Newton climb in its reals, against the front with the other picks on it."""
    space, frontier, count = outlook.task.space, outlook.frontier, picks.shape[1]
    own = torch.eye(count, dtype=torch.bool, device=picks.device).unsqueeze(2)
    region = frontier.region(torch.where(own, frontier.reference.unsqueeze(1), picks.unsqueeze(1)))
    bold = per_run(tuple(boldness), starts.device, 2).repeat_interleave(starts.shape[1] // count, 0)

    def objective(flat: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            x = (flat * _STRIDE).view_as(starts).requires_grad_()
            loss = -outlook.worth(region, *outlook.model.belief(x)[:2], bold) - outlook.log_chance(
                x
            )
            (gradient,) = torch.autograd.grad(loss.sum(), x)
        loss = loss.detach().masked_fill(space.excess(x.detach()) > 0, torch.inf)
        return loss.flatten(), (gradient.nan_to_num(0, 0, 0) * _STRIDE).flatten(0, 1)

    flat = starts.flatten(0, 1) / _STRIDE
    fixed = per_run(space.discrete, flat.device, 1, torch.bool)
    bounds = torch.where(fixed, flat, 0), torch.where(fixed, flat, 1 / _STRIDE)
    active = torch.ones_like(flat[:, 0], dtype=torch.bool)
    ends, _ = minimise(objective, flat, bounds, active, POLISHING_STEPS, 1e-3)
    return space.snap((ends * _STRIDE).view_as(starts).clamp(0, 1))


def search(
    outlook: Outlook, known: Designs, carried: Designs, count: int, key: Key
) -> tuple[Designs, Designs]:
    """The batch, and the climbs' ends, from which the next round goes on.

    So a single pick needs only one stage. A batch needs more, because its first climbs all lead to
    the same few places.
    """
    boldness = [BOLDNESS[(known.shape[1] + index) % len(BOLDNESS)] for index in range(count)]
    stages, least = (1, 256) if count == 1 else (3 if known.shape[1] < 100 else 2, 128)
    groups = -(-_FEWEST_CLIMBS // count)
    ends, parents = carried, torch.cat([outlook.best, carried], 1)
    for stage in range(stages):
        size = -(-max(least, 4 * count, 2 * ends.shape[1]) // groups) * groups
        bred = mutants(outlook.task.space, parents, size - ends.shape[1], fork(key, stage))
        pool = torch.cat([ends, bred], 1)
        starts, picks = _greedy(outlook, pool, known, boldness, groups)
        ends = _polished(outlook, starts, picks, boldness)
        parents = torch.cat([ends, ends, outlook.best[:, : ends.shape[1]]], 1)
    finalists = torch.cat([ends, starts if count == 1 else pool], 1)
    return _greedy(outlook, finalists, known, boldness, 1)[0], ends
