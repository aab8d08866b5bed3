"""How many runs are worked on at once: as many as fit the memory and suit the caches."""

import os

import torch

from surrogpu.algorithms import Algorithm, Task
from surrogpu.errors import UsageError

GIGABYTE = 10**9
# Enough to spread torch's overhead, and few enough for the populations to stay near a CPU's caches.
_MOST_ON_HOST = 256
# Python, torch, and the blocks that the operations work in.
_OVERHEAD = {"cpu": 0.7 * GIGABYTE, "cuda": 1.0 * GIGABYTE}
# The records, their image in the unit cube, and a copy on its way to the disk.
_COPIES = 3


def device_memory(device: torch.device) -> float:
    """In bytes. Under Slurm, a CPU's is what the job was given."""
    if device.type == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory)
    import psutil

    granted = float(os.environ.get("SLURM_MEM_PER_NODE") or 0) * 2**20
    return granted or float(psutil.virtual_memory().total)


def chunk_size(
    algorithm: Algorithm,
    task: Task,
    batch: int,
    runs: int,
    device: torch.device,
    memory: float | None,
) -> int:
    """From estimates, never from what happens to be free, so that the same job gets the same split."""
    limit = memory * GIGABYTE if memory else device_memory(device)
    held = 8 * _COPIES * task.budget * (task.variables + task.objectives + task.constraints + 1)
    working = 8 * algorithm.working_numbers(task, batch)
    room = limit - _OVERHEAD[device.type]
    if (most := int((room - runs * held) // working)) >= 1:
        return min(runs, most, _MOST_ON_HOST if device.type == "cpu" else runs)
    one_fits = held + working <= room
    needed = (_OVERHEAD[device.type] + (runs if one_fits else 1) * held + working) / GIGABYTE
    raise UsageError(
        f"{f'holding {runs:,} runs' if one_fits else 'even one run'} needs about {needed:.3g} GB, and "
        f"the limit is {limit / GIGABYTE:.3g} GB; raise memory=, or "
        f"{'split the runs into shards' if one_fits else 'lower the budget, or use another algorithm'}"
    )
