"""Space-filling designs in the unit cube."""

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.devices import in_blocks
from surrogpu.ops.distances import squared_distances
from surrogpu.ops.ordering import argsort, take
from surrogpu.ops.random import Key, fork, uniform, words


def latin_hypercube(
    key: Key, points: int, variables: int
) -> Float[Tensor, "runs points variables"]:
    """One point in each of `points` equal slices of every axis, at a random place in the slice.

    Args:
        key: Each run's key, from `run_keys` or `fork`.
        points: How many for each run.
        variables: The cube's axes.

    Returns:
        Designs in the unit cube.
    """
    slices = argsort(uniform(fork(key, "slices"), variables, points))
    return (uniform(fork(key, "places"), points, variables) + slices.mT) / points


def maximin_latin_hypercube(
    key: Key, points: int, variables: int
) -> Float[Tensor, "runs points variables"]:
    """Of five Latin hypercubes, the one whose closest two points are farthest apart, as in MATLAB."""

    def closest(x: Tensor) -> Tensor:
        distances = squared_distances(x, x)
        distances.diagonal(0, 1, 2).fill_(torch.inf)
        return distances.amin((1, 2))

    tries = torch.stack(
        [latin_hypercube(fork(key, index), points, variables) for index in range(5)], 1
    )
    spacing = in_blocks(closest, tries.flatten(0, 1), entries=points**2).view(len(key), 5)
    return take(tries, spacing.argmax(1, keepdim=True)).squeeze(1)


def sobol(key: Key, points: int, variables: int) -> Float[Tensor, "runs points variables"]:
    """The Sobol sequence under each run's own digital shift, which keeps its stratification.

    Args:
        key: Each run's key, from `run_keys` or `fork`.
        points: How many for each run.
        variables: The cube's axes.

    Returns:
        Designs in the unit cube.
    """
    bits = 52
    # The seed only keeps the engine away from the global generator: nothing is scrambled.
    plain = torch.quasirandom.SobolEngine(variables, seed=0).draw(points, dtype=torch.float64)
    digits = (plain * 2**bits).long().to(key.device)
    shift = words(key, variables) & (2**bits - 1)
    return (digits ^ shift.unsqueeze(1)).double() / 2**bits


def uniform_design(key: Key, points: int, variables: int) -> Float[Tensor, "runs points variables"]:
    """Independent uniform points."""
    return uniform(key, points, variables)


DESIGNS = {
    "maximin": maximin_latin_hypercube,
    "latin": latin_hypercube,
    "sobol": sobol,
    "uniform": uniform_design,
}
