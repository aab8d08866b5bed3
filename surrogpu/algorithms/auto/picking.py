"""The search for the batch that is worth most: breed, pick greedily, polish the picks, and again."""

from functools import partial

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
BOLDNESS = (0.3, 0.8, 1.4)
POLISHING_STEPS = 10
# Under accurate models the worth is flat behind the front, and falls off a cliff at each constraint.
# So each stage's climbs see it through these shares of the outlook's blur, one after the other.
BLURS = {
    "free": ((0.5,), (0.15,), (0.0,)),
    "constrained": ((1.0,), (0.5, 0.1), (0.05, 0.0)),
    "constrained, one stage": ((0.7, 0.1, 0.0),),
}
_FEWEST_CLIMBS = 8
# The length in the cube of a climb's first step.
_STRIDE = 0.05
_FORBIDDEN = -1e30

type Picks = Float[Tensor, "runs picks objectives"]


def _greedy(
    outlook: Outlook, pool: Designs, known: Designs, boldness: list[float], groups: int
) -> tuple[Designs, Picks]:
    """For each pick in turn, the best of each group of the pool, and what the best of all should give.

    Each pick joins the front as predicted, and lowers the others' variance as if it were measured.
    """
    model, task, frontier = outlook.model, outlook.task, outlook.frontier
    belief, excess = model.belief(pool), task.space.excess(pool)
    barred = (excess > 0) | task.repeats(pool, known)
    base = torch.where(barred, _FORBIDDEN * (1 + excess), outlook.log_chance(pool)[0])
    expected, variance, group = (
        outlook.expected(belief.mean),
        belief.variance,
        torch.arange(groups, device=pool.device),
    )
    picks, rows = expected[:, :0], []
    explained = variance.unsqueeze(3)[..., :0]
    for bold in boldness:
        worth, _ = outlook.worth(frontier.region(picks.unsqueeze(1)), belief.mean, variance, bold)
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


def _polished(
    outlook: Outlook, starts: Designs, picks: Picks, boldness: list[float], blurs: tuple[float, ...]
) -> Designs:
    """Each start after a quasi-Newton climb in its reals, against the front with the other picks on it."""
    space, frontier, count = outlook.task.space, outlook.frontier, picks.shape[1]
    own = torch.eye(count, dtype=torch.bool, device=picks.device).unsqueeze(2)
    region = frontier.region(torch.where(own, frontier.reference.unsqueeze(1), picks.unsqueeze(1)))
    bold = per_run(tuple(boldness), starts.device, 2).repeat_interleave(starts.shape[1] // count, 0)

    def objective(blur: Tensor, flat: Tensor) -> tuple[Tensor, Tensor]:
        x = (flat * _STRIDE).view_as(starts)
        belief, (chance, of_chance) = outlook.model.belief(x), outlook.log_chance(x)
        worth, slopes = outlook.worth(region, belief.mean, belief.variance + blur, bold)
        gradient = (belief.chain(*slopes()) + of_chance()).nan_to_num_(0, 0, 0)
        loss = (-chance - worth).masked_fill_(space.excess(x) > 0, torch.inf)
        return loss.flatten(), gradient.mul_(-_STRIDE).flatten(0, 1)

    flat = starts.flatten(0, 1) / _STRIDE
    fixed = per_run(space.discrete, flat.device, 1, torch.bool)
    bounds = torch.where(fixed, flat, 0), torch.where(fixed, flat, 1 / _STRIDE)
    active = torch.ones_like(flat[:, 0], dtype=torch.bool)
    steps = POLISHING_STEPS * (2 if outlook.task.constraints else 1)
    for share in blurs:
        blurred = partial(objective, (outlook.blur * share).square())
        flat = minimise(blurred, flat, bounds, active, steps, 1e-3)
    return space.snap((flat * _STRIDE).view_as(starts).clamp(0, 1))


def search(
    outlook: Outlook, known: Designs, carried: Designs, count: int, key: Key
) -> tuple[Designs, Designs]:
    """The batch, and the climbs' ends, from which the next round goes on.

    So a single pick needs only one stage. A batch needs more, because its first climbs all lead to
    the same few places.
    """
    boldness = [BOLDNESS[(known.shape[1] + index) % len(BOLDNESS)] for index in range(count)]
    stages, least = (1, 256) if count == 1 else (3 if known.shape[1] < 100 else 2, 128)
    kind = "constrained" + ", one stage" * (stages == 1) if outlook.task.constraints else "free"
    groups = -(-_FEWEST_CLIMBS // count)
    ends, parents = carried, torch.cat([outlook.best, carried], 1)
    for stage, blurs in enumerate(BLURS[kind][-stages:]):
        size = -(-max(least, 4 * count, 2 * ends.shape[1]) // groups) * groups
        bred = mutants(outlook.task.space, parents, size - ends.shape[1], fork(key, stage))
        pool = torch.cat([ends, bred], 1)
        starts, picks = _greedy(outlook, pool, known, boldness, groups)
        ends = _polished(outlook, starts, picks, boldness, blurs)
        parents = torch.cat([ends, ends, outlook.best[:, : ends.shape[1]]], 1)
    finalists = torch.cat([ends, starts if count == 1 else pool], 1)
    return _greedy(outlook, finalists, known, boldness, 1)[0], ends
