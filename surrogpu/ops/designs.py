"""Space-filling designs in the unit cube."""

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.ops.ordering import argsort
from surrogpu.ops.random import Key, fork, uniform, words


def latin_hypercube(
    key: Key, points: int, variables: int
) -> Float[Tensor, "runs points variables"]:
    """One point in each of `points` equal slices of every axis, at a random place in the slice."""
    slices = argsort(uniform(fork(key, "slices"), variables, points))
    return (uniform(fork(key, "places"), points, variables) + slices.mT) / points


def sobol(key: Key, points: int, variables: int) -> Float[Tensor, "runs points variables"]:
    """The Sobol sequence under each run's own digital shift, which keeps its stratification."""
    bits = 52
    # The seed only keeps the engine away from the global generator: nothing is scrambled.
    plain = torch.quasirandom.SobolEngine(variables, seed=0).draw(points, dtype=torch.float64)
    digits = (plain * 2**bits).long().to(key.device)
    shift = words(key, variables) & (2**bits - 1)
    return (digits ^ shift.unsqueeze(1)).double() / 2**bits


def uniform_design(key: Key, points: int, variables: int) -> Float[Tensor, "runs points variables"]:
    """Independent uniform points."""
    return uniform(key, points, variables)


DESIGNS = {"latin": latin_hypercube, "sobol": sobol, "uniform": uniform_design}
