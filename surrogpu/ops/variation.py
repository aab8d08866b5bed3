"""Bounded simulated binary crossover and polynomial mutation in the unit cube.

Both are as in Deb's NSGA-II code, written without branches, which a CPU mispredicts. A crossover's
random step is worked out in float32 and added to the float64 design.
"""

import numpy as np
import torch
from jaxtyping import Float, Real
from torch import Tensor

from surrogpu.backend import devices
from surrogpu.backend.fusion import fusable
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, coarse_uniform
from surrogpu.ops.selection import tournament

# From this many variables on, a CPU saves time by working only on the few that mutate.
_WORTH_PICKING_OUT = 20_000

type Setting = Float[Tensor, "#runs 1 1"] | float
type Crossover = tuple[Setting, Setting] | tuple[Setting, Setting, bool]


def _room(x: Tensor, direction: Tensor) -> Tensor:
    """Distance from x to the upper bound where direction is 1, to the lower where it is -1."""
    return torch.addcmul(direction.relu(), direction, x, value=-1)


def simulated_binary_crossover(
    first: Float[Tensor, "runs pairs variables"],
    second: Float[Tensor, "runs pairs variables"],
    mating: Float[Tensor, "runs pairs 1"],
    draws: Float[Tensor, "runs pairs variables"],
    eta: Setting,
    clipped: bool = False,
) -> Float[Tensor, "runs children variables"]:
    """The first parents' children, then the second parents'. `mating` is 1 for pairs that cross.

    One uniform draw per variable says whether it crosses (half do), which child takes which side,
    and how far they spread.

    Args:
        first: Each pair's first parent, in the unit cube.
        second: Its second.
        mating: For each pair, 1 or 0.
        draws: A uniform number for each pair and variable.
        eta: The distribution index.
        clipped: Whether a child that would leave the cube lands on its face. If not, the
            distribution is cut off there.

    Returns:
        Twice as many children as there are pairs.
    """
    signed = draws * 4 - 2
    magnitude = signed.abs()
    crosses = magnitude.floor() * mating
    side = signed.sign()
    to_middle = (second - first).float() * 0.5
    half_gap = to_middle.abs()
    middle = first.float() + to_middle

    # From here on, axis 0 is the child. Powers are in base 2, a CPU's fastest.
    sides = torch.stack([side, -side])
    slack = _room(middle, sides).div_(half_gap.clamp(min=1e-30)).clamp_(min=1)
    mass_outside = slack.log2_().mul_(-1 - eta).clamp_(min=-60).exp2_()
    mass_outside = mass_outside.zero_() if clipped else mass_outside
    quantile = mass_outside.neg_().add_(2).mul_(magnitude.frac()).sub_(1)
    spread = quantile.abs().neg_().add_(1).log2_().mul_(quantile.sign()).div_(-1 - eta).exp2_()
    from_middle = spread.mul_(sides).mul_(half_gap)
    steps = torch.cat([from_middle[0] + to_middle, from_middle[1] - to_middle], 1)
    steps = steps.unflatten(1, (2, -1)).mul_(crosses.unsqueeze(1)).flatten(1, 2)
    return torch.cat([first, second], 1).add_(steps).clamp_(0, 1)


def polynomial_mutation(
    x: Float[Tensor, "runs points variables"],
    draws: Float[Tensor, "runs points variables"],
    probability: Setting,
    eta: Setting,
) -> Float[Tensor, "runs points variables"]:
    """Mutate the variables whose uniform draw is under `probability`; the draw also sets the step.

    Args:
        x: Designs in the unit cube.
        draws: A uniform number for each value.
        probability: Shared, or for each run.
        eta: The distribution index.

    Returns:
        The mutated designs.
    """
    if torch.compiler.is_compiling() or not devices.on_host(x) or x.numel() < _WORTH_PICKING_OUT:
        return _mutated(x, draws, probability, eta)
    chosen = torch.from_numpy(np.flatnonzero((draws < probability).numpy()))
    run, x = chosen // x[0].numel(), x.clone(memory_format=torch.contiguous_format)
    probability, eta = (
        setting.expand(len(x), 1, 1).take(run) if isinstance(setting, Tensor) else setting
        for setting in (probability, eta)
    )
    return x.put_(chosen, _mutated(x.take(chosen), draws.take(chosen), probability, eta))


def _mutated(x: Tensor, draws: Tensor, probability: Tensor | float, eta: Tensor | float) -> Tensor:
    signed = (draws / probability).mul_(2).sub_(1).clamp_(max=1)
    direction = signed.sign()
    magnitude = signed.abs_().frac_()
    # log1p and expm1 keep the tiny steps beside a bound. On a CPU, torch's float32 kernels of these two
    # can take eight times as long as its float64 ones.
    room = _room(x if devices.on_host(x) else x.float(), direction)
    reach = room.neg_().log1p_().mul_(eta + 1).expm1_()
    step = reach.mul_(magnitude).log1p_().div_(eta + 1).expm1_().mul_(direction)
    return (x - step).clamp_(0, 1)


@fusable
def breed(
    key: Key,
    x: Float[Tensor, "runs points variables"],
    survival_key: Real[Tensor, "runs points"],
    count: int,
    crossover: Crossover,
    mutation: tuple[Setting, Setting],
) -> Float[Tensor, "runs count variables"]:
    """Offspring by tournament, crossover and mutation, each set by (probability, eta).

    Args:
        key: Each run's key, from `run_keys` or `fork`.
        x: The parents, in the unit cube.
        survival_key: Each parent's. Lower is better.
        count: Offspring per run.
        crossover: The chance that a pair crosses, the distribution index and, optionally, `clipped`.
        mutation: The chance that a variable mutates, and the distribution index.

    Returns:
        Designs: runs x count x variables.
    """
    pairs, variables = (count + 1) // 2, x.shape[2]
    draws = coarse_uniform(key, pairs * (5 + 3 * variables))
    entrants, rest = draws.tensor_split([4 * pairs], 1)
    parents = take(x, tournament(survival_key, entrants.unflatten(1, (2, -1))))
    return vary(parents, rest, crossover, mutation)[:, :count]


@fusable
def mate(
    key: Key,
    parents: Float[Tensor, "runs children variables"],
    crossover: Crossover,
    mutation: tuple[Setting, Setting],
) -> Float[Tensor, "runs children variables"]:
    """`breed` for parents that are already chosen: the first half with the second."""
    _, children, variables = parents.shape
    return vary(
        parents, coarse_uniform(key, children // 2 * (1 + 3 * variables)), crossover, mutation
    )


def vary(
    parents: Float[Tensor, "runs children variables"],
    draws: Float[Tensor, "runs draws"],
    crossover: Crossover,
    mutation: tuple[Setting, Setting],
) -> Float[Tensor, "runs children variables"]:
    """Cross the first half of `parents` with the second, and mutate. A pair uses 1 + 3d draws."""
    first, second = parents.chunk(2, 1)
    _, pairs, variables = first.shape
    gate, crossing, mutating = draws.tensor_split([pairs, pairs * (1 + variables)], 1)
    mating = (gate.unsqueeze(2) < crossover[0]).float()
    children = simulated_binary_crossover(
        first, second, mating, crossing.view(first.shape), *crossover[1:]
    )
    return polynomial_mutation(children, mutating.view(parents.shape), *mutation)
