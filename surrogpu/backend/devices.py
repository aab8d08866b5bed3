"""What differs between devices: whether values may be read, and how much work fits at once."""

import re
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.trees import tree_map
from surrogpu.errors import UsageError, unknown

# Entries in the largest temporary of one block: cache-sized on a CPU, 1 GiB on a GPU.
HOST_BLOCK = 2**18
DEVICE_BLOCK = 2**27

# glibc hands freed memory back to the system above a threshold that follows the largest block freed
# so far. Freeing a large, untouched one now keeps our temporaries from faulting in afresh on every
# generation, which costs up to five times the arithmetic.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def resolve_device(device: str | torch.device) -> torch.device:
    """The device for "auto", "cpu", "cuda" or "cuda:N". Only "auto" falls back to the CPU."""
    name = str(device)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    if not re.fullmatch(r"cuda(:\d+)?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])
    index, found = int(name[5:] or 0), torch.cuda.device_count()
    if index >= found:
        raise UsageError(
            f"device={name} was asked for, but torch {torch.__version__} sees {found} CUDA devices; "
            "use device=auto or device=cpu"
        )
    return torch.device("cuda", index if name[5:] else torch.cuda.current_device())


def on_host(tensor: Tensor) -> bool:
    """Whether reading the tensor is free, so that a loop may stop early on its values."""
    return tensor.is_cpu


def empty(shape: tuple[int, ...], dtype: str, device: torch.device | str) -> Tensor:
    """`torch.empty` for large tensors. NumPy asks for huge pages, which fault in several times faster."""
    if torch.device(device).type == "cpu":
        return torch.from_numpy(np.empty(shape, dtype))
    return torch.empty(shape, dtype=getattr(torch, dtype), device=device)


def block_size(like: Tensor, entries: int) -> int:
    """How many items, each with temporaries of `entries` numbers, to work on at once."""
    room = HOST_BLOCK * torch.get_num_threads() if like.is_cpu else DEVICE_BLOCK
    return max(1, room // max(1, entries))


def in_blocks[Tree](
    function: Callable[..., Tree], first: Tensor, *others: Any, entries: int
) -> Tree:
    """`function(first, *others)`, over slices of the first axis that suit the device. It may be on trees."""
    size = block_size(first, entries)
    if size >= len(first):
        return function(first, *others)
    found = [
        function(*tree_map(itemgetter(slice(start, start + size)), (first, *others)))
        for start in range(0, len(first), size)
    ]
    return tree_map(lambda *parts: torch.cat(parts), *found)


@lru_cache(maxsize=1024)
@torch.inference_mode(False)
def per_run(
    value: float | tuple[float, ...],
    device: torch.device,
    axes: int = 1,
    dtype: torch.dtype = torch.float64,
) -> Float[Tensor, "..."]:
    """A setting, shared or one per run, shaped to broadcast against `axes` axes, runs first.

    Cached, because a copy to the device inside a generation would break graph capture.
    """
    return torch.tensor(value, dtype=dtype, device=device).view(-1, *[1] * (axes - 1))
