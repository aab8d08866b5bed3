"""Where the runs are worked on: the device, the processes, and how many runs at once.

All of it follows from estimates and from what the job was given, never from a stopwatch or from what
happens to be free, so the same job always gets the same chunks.
"""

import math
from typing import NamedTuple

import torch

from surrogpu.backend.devices import resolve_device
from surrogpu.backend.effort import Effort
from surrogpu.errors import UsageError
from surrogpu.study.resources import granted_cores, granted_memory

GIGABYTE = 10**9
# On a CPU: enough runs to spread torch's overhead, in few enough bytes for the allocator to reuse them.
_FEWEST_ON_HOST, _MOST_ON_HOST, _HOST_ROOM = 16, 256, 0.6 * GIGABYTE
# Python, torch, and the blocks that the operations work in. Processes share torch's code.
OVERHEAD = {"cpu": 0.7 * GIGABYTE, "cuda": 1.0 * GIGABYTE}
_FURTHER_PROCESS = 0.5 * GIGABYTE
# The records, their image in the unit cube, and a copy on its way to the disk or in another process.
_COPIES = 3

# Seconds on a CPU: a tensor operation, a round's exchange with one process, each number that goes
# there and back, and starting a process.
_CALL, _EXCHANGE, _MOVE, PROCESS_START = 2e-6, 1.5e-4, 6e-9, 2.0
# A smaller saving, in seconds, is not worth another process.
_WORTH_SHARING = 0.05
# Seconds on a GPU: a launch with its share of the round trips, a kernel of a graph, and loading CUDA.
# These, and the cores that a card matches once it is full, are estimates for an H100.
_LAUNCH, _REPLAY, _CUDA_START, _CORES_PER_CARD = 1e-5, 3e-6, 3.0, 25


class Workload(NamedTuple):
    """A job's estimated size. `working` and `held` are one run's numbers, while it proposes and for good."""

    each_round: Effort
    rounds: float
    runs: int
    working: int
    held: int

    def seconds(self, processes: int = 1, at_once: bool = True) -> float:
        """On a CPU, with the runs in this many shares, which work at once or in turn."""
        effort = self.each_round
        fixed, each = (effort.calls + effort.replayed) * _CALL, effort.work * 1e-9
        if not at_once:
            return self.rounds * (processes * fixed + self.runs * each)
        slowest = fixed + math.ceil(self.runs / processes) * each
        moving = self.runs * (1 - 1 / processes) * self.held * _MOVE
        return self.rounds * (slowest + (processes - 1) * _EXCHANGE) + moving

    def seconds_from_cold(self, processes: int) -> float:
        """Until the other processes have started, this one does their shares in turn."""
        in_turn = self.seconds(processes, at_once=False)
        if in_turn <= PROCESS_START:
            return in_turn
        return PROCESS_START + (1 - PROCESS_START / in_turn) * self.seconds(processes)

    def seconds_on_a_card(self) -> float:
        """A launch costs the same however little it does, so a card needs much work for each."""
        effort = self.each_round
        launching = effort.calls * _LAUNCH + effort.replayed * _REPLAY
        return _CUDA_START + self.rounds * (
            launching + self.runs * effort.work * 1e-9 / _CORES_PER_CARD
        )

    def useful_processes(self, cores: int | None) -> int:
        """The fewest that are about the fastest.

        They must cost next to nothing if they start too late, or gain enough for a busy machine too.
        """
        alone = self.seconds()
        if self.runs == 1 or alone - self.seconds(2) < _WORTH_SHARING:
            return 1
        times = {
            n: self.seconds(n)
            for n in range(1, min(self.runs, cores or granted_cores()) + 1)
            if self.seconds(n, at_once=False) <= 1.15 * alone
            or self.seconds_from_cold(n) <= 0.7 * alone
        }
        return next(n for n, time in times.items() if time <= 1.02 * min(times.values()))


def choose_device(wanted: str | torch.device, load: Workload, cores: int | None) -> torch.device:
    """For "auto", whichever is estimated to finish first."""
    if wanted == "auto" and load.seconds_on_a_card() >= load.seconds_from_cold(
        load.useful_processes(cores)
    ):
        return resolve_device("cpu")
    return resolve_device(wanted)


class Split(NamedTuple):
    """Runs in a chunk, the processes that share the chunks, and the bytes that they need in all."""

    chunk: int
    processes: int
    memory: float


def split_runs(
    load: Workload, device: torch.device, memory: float | None, cores: int | None
) -> Split:
    """As many runs at once as fit `memory`, in GB, and on a CPU suit its caches."""
    limit = memory * GIGABYTE if memory else granted_memory(device)
    runs, held, working = load.runs, 8 * _COPIES * load.held, 8 * load.working
    room = limit - OVERHEAD[device.type]
    if (spare := room - runs * held) < working:
        one_fits = held + working <= room
        needed = (OVERHEAD[device.type] + (runs if one_fits else 1) * held + working) / GIGABYTE
        raise UsageError(
            f"{f'holding {runs:,} runs' if one_fits else 'even one run'} needs about {needed:.3g} GB, and "
            f"the limit is {limit / GIGABYTE:.3g} GB; raise memory=, or "
            f"{'split the runs into shards' if one_fits else 'lower the budget, or use another algorithm'}"
        )
    processes, most = 1, runs
    if device.type == "cpu":
        fitting = 1 + int((spare - working) // (_FURTHER_PROCESS + working))
        processes = min(load.useful_processes(cores), fitting)
        most = min(max(int(_HOST_ROOM // working), _FEWEST_ON_HOST), _MOST_ON_HOST)
    spare -= (processes - 1) * _FURTHER_PROCESS
    most = min(most, int(spare // (processes * working)))
    chunk = math.ceil(runs / (processes * math.ceil(runs / (processes * most))))
    return Split(chunk, processes, limit - spare + processes * chunk * working)
