"""Where the runs are worked on, and how many at once: as many as fit the memory and suit the caches."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from surrogpu.algorithms import Task
from surrogpu.errors import UsageError
from surrogpu.ops.devices import resolve_device

GIGABYTE = 10**9
# On a CPU: enough runs to spread torch's overhead, in few enough bytes for the allocator to reuse them.
_FEWEST_ON_HOST, _MOST_ON_HOST, _HOST_ROOM = 16, 256, 0.6 * GIGABYTE
# Threads with fewer runs each, or more threads, mostly wait for Python's lock.
_FEWEST_PER_LANE, _MOST_LANES = 32, 4
# Working numbers over all runs. Below this, launching a kernel is estimated to cost more than it saves.
WORTH_A_GPU = 2**24
# Python, torch, and the blocks that the operations work in.
_OVERHEAD = {"cpu": 0.7 * GIGABYTE, "cuda": 1.0 * GIGABYTE}
# Each further thread has blocks of its own.
_LANE_BLOCKS = 0.35 * GIGABYTE
# The records, their image in the unit cube, and a copy on its way to the disk.
_COPIES = 3


def device_memory(device: torch.device) -> float:
    """In bytes. Under Slurm, a CPU's is what the job was given."""
    if device.type == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory)
    import psutil

    granted = float(os.environ.get("SLURM_MEM_PER_NODE") or 0) * 2**20
    return granted or float(psutil.virtual_memory().total)


def choose_device(wanted: str | torch.device, numbers: int) -> torch.device:
    """Unless a device is named, a small job stays on the CPU."""
    return resolve_device("cpu" if wanted == "auto" and numbers < WORTH_A_GPU else wanted)


class Split(NamedTuple):
    """Runs in a chunk, and the threads that each work on a chunk of their own."""

    chunk: int
    lanes: int


def split_runs(
    task: Task,
    numbers: int,
    runs: int,
    device: torch.device,
    memory: float | None,
    threads: int,
) -> Split:
    """From estimates, never from what happens to be free, so that the same job gets the same split."""
    limit = memory * GIGABYTE if memory else device_memory(device)
    held = 8 * _COPIES * task.budget * (task.variables + task.objectives + task.constraints + 1)
    working = 8 * numbers
    room = limit - _OVERHEAD[device.type]
    if (spare := room - runs * held) >= working:
        if device.type != "cpu":
            return Split(min(runs, int(spare // working)), 1)
        cached = min(max(int(_HOST_ROOM // working), _FEWEST_ON_HOST), _MOST_ON_HOST)
        useful = max(runs // _FEWEST_PER_LANE, -(-runs // cached))
        lanes = max(1, min(threads, _MOST_LANES, useful, int(spare // (_LANE_BLOCKS + working))))
        each = int((spare - (lanes - 1) * _LANE_BLOCKS) // (lanes * working))
        chunks = lanes * -(-runs // (lanes * min(cached, each)))
        return Split(-(-runs // chunks), lanes)
    one_fits = held + working <= room
    needed = (_OVERHEAD[device.type] + (runs if one_fits else 1) * held + working) / GIGABYTE
    raise UsageError(
        f"{f'holding {runs:,} runs' if one_fits else 'even one run'} needs about {needed:.3g} GB, and "
        f"the limit is {limit / GIGABYTE:.3g} GB; raise memory=, or "
        f"{'split the runs into shards' if one_fits else 'lower the budget, or use another algorithm'}"
    )


def in_lanes[Tree](work: Callable[[slice], Tree], chunks: list[slice], lanes: int) -> list[Tree]:
    """Sorts and small operations use one thread each, so whole chunks share out better than they do."""
    if lanes == 1:
        return list(map(work, chunks))
    threads = torch.get_num_threads()

    def begin() -> None:
        # A thread's first query would otherwise overwrite its count with the process's.
        torch.get_num_threads()
        torch.set_num_threads(max(1, threads // lanes))

    pool = ThreadPoolExecutor(lanes, initializer=begin)
    try:
        return list(pool.map(work, chunks))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
