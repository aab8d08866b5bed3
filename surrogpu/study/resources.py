"""The cores and the memory that this process was given."""

__lazy_modules__ = ["loky", "psutil"]

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import loky
import psutil
import torch

from surrogpu.backend.isolation import users_threads

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def granted_cores() -> int:
    """The least of the CPU affinity, any cgroup's quota, Slurm's grant and torch's thread count."""
    limits = [loky.cpu_count(), users_threads(), _from_slurm("CPUS_PER_TASK"), _cgroup_cores()]
    return math.ceil(min(limits))


def granted_memory(device: torch.device) -> float:
    """In bytes: a card's own, or the least of the machine's, any cgroup's and Slurm's grant."""
    if device.type == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory)
    counts = _from_slurm("CPUS_PER_TASK"), _from_slurm("CPUS_ON_NODE"), 1
    cpus = next(filter(math.isfinite, counts))
    by_slurm = min(_from_slurm("MEM_PER_NODE"), _from_slurm("MEM_PER_CPU") * cpus) * 2**20
    return min(by_slurm, _machine_memory())


def _from_slurm(name: str) -> float:
    """Slurm says 0 for no limit."""
    return float(os.environ.get(f"SLURM_{name}") or 0) or math.inf


@cache
def _machine_memory() -> float:
    limits = [
        *_cgroup_limits("memory", "memory.max"),
        *_cgroup_limits("memory", "memory.limit_in_bytes"),
    ]
    return min([float(psutil.virtual_memory().total), *(size for (size,) in limits)])


@cache
def _cgroup_cores() -> float:
    """loky sees a container's own quota, but not that of a group further down, such as systemd's."""
    return min(
        (quota / period for quota, period in _cgroup_limits("cpu", "cpu.max")), default=math.inf
    )


def _cgroup_limits(controller: str, file: str) -> Iterator[list[float]]:
    """The numbers in this file of our control group and of those above it, unless it says "max"."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", controller):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):
                    yield [*map(float, (CGROUPS / controllers / folder / file).read_text().split())]
