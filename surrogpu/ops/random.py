"""Per-run random streams.

A key is one int64 per run. A draw is a pure function of the key (SplitMix64: Steele, Lea and
Flood, 2014), so it is the same on every device and in every batch. Use each key for one draw, and
`fork` it for the next.
"""

import math
from functools import lru_cache
from hashlib import blake2b

import torch
from jaxtyping import Float, Int64
from torch import Tensor

type Key = Int64[Tensor, " runs"]

# SplitMix64's constants as signed integers, which is what torch's wrapping arithmetic takes.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_GOLDEN_INVERSE = pow(_GOLDEN, -1, 2**64) - 2**64
_MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)


def _fold(word: Tensor, shift: int) -> Tensor:
    # The mask turns torch's arithmetic shift into a logical one.
    return (word >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(word)


def scramble(word: Int64[Tensor, "*shape"]) -> Int64[Tensor, "*shape"]:
    """A one-to-one hash of each integer."""
    word = _fold(word, 30).mul_(_MULTIPLIERS[0])
    return _fold(_fold(word, 27).mul_(_MULTIPLIERS[1]), 31)


@lru_cache(maxsize=4096)
def _salt(label: str | int) -> int:
    return int.from_bytes(blake2b(repr(label).encode(), digest_size=8).digest(), signed=True)


def run_keys(
    seed: int,
    runs: int,
    first_run: int = 0,
    device: torch.device | str = "cpu",
    streams: int | None = None,
) -> Key:
    """The keys of runs `first_run`, `first_run + 1`, ... of a seed, repeating after `streams`.

    Args:
        seed: Of the whole job.
        runs: How many.
        first_run: The first one's index.
        device: Of the keys, and so of all that is drawn with them.
        streams: Runs that are this far apart get the same key.

    Returns:
        A key per run.
    """
    index = torch.arange(first_run, first_run + runs, device=device)
    return scramble(scramble(index % streams if streams else index) + _salt(seed))


def fork(key: Key, label: str | int) -> Key:
    """An unrelated key for each label.

    Args:
        key: Each run's key.
        label: A text or a whole number.

    Returns:
        A key per run.
    """
    return (key * _MULTIPLIERS[0]).add_(_salt(label))


def words(key: Key, count: int) -> Int64[Tensor, "runs count"]:
    """The first `count` outputs of each run's generator."""
    counter = torch.arange(1, count + 1, device=key.device)
    # This is key + counter x stride. Written so, Inductor would fold the product into a 32-bit index.
    return scramble(((key * _GOLDEN_INVERSE).unsqueeze(1) + counter).mul_(_GOLDEN))


def uniform(key: Key, *shape: int) -> Float[Tensor, "runs ..."]:
    """Float64 numbers strictly between 0 and 1.

    Args:
        key: Each run's key, from `run_keys` or `fork`.
        *shape: Of each run's numbers.

    Returns:
        A tensor with the runs first.
    """
    bits = words(key, math.prod(shape)) >> 12
    return bits.double().mul_(2.0**-52).add_(0.5 + 2.0**-53).view(len(key), *shape)


def coarse_uniform(key: Key, count: int) -> Float[Tensor, "runs count"]:
    """Float32 numbers strictly between 0 and 1, two to a word, for the hot loop."""
    bits = words(key, (count + 1) // 2).view(torch.int32) >> 9
    return bits.float().mul_(2.0**-23).add_(0.5 + 2.0**-24)[:, :count]


def normal(key: Key, *shape: int) -> Float[Tensor, "runs ..."]:
    """Standard normal float64 numbers.

    Args:
        key: Each run's key, from `run_keys` or `fork`.
        *shape: Of each run's numbers.

    Returns:
        A tensor with the runs first.
    """
    return torch.special.ndtri(uniform(key, *shape))
