"""Driving an algorithm: its initial design, its state, and replaying rounds after a resume."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.admission import admit, retreat_from_failures
from surrogpu.algorithms.base import Designs, State
from surrogpu.ops.fusion import compiling
from surrogpu.ops.random import fork, run_keys
from surrogpu.ops.trees import joined, tree_map
from surrogpu.results.records import INITIAL, PROPOSED, STARTING
from surrogpu.running.chunks import in_lanes
from surrogpu.running.job import Job
from surrogpu.running.ledger import Ledger


class Proposer:
    """Adds rounds to a ledger: the starting designs, then the initial design, then proposals.

    Starting designs and imported rows take the places of as many designs of the initial one.
    """

    def __init__(
        self, job: Job, manifest: dict[str, Any], starts: Float[Tensor, "designs variables"]
    ) -> None:
        """The initial design follows the first budget, so that a larger one later leaves it alone."""
        self._job, self._starts, options = job, starts.to(job.device), job.options
        self._key = run_keys(
            options.seed, options.runs, options.first_run, job.device, options.streams
        )
        self.chunk: int = manifest["chunk"]
        first_task = replace(job.task, budget=manifest["first_budget"])
        self._design = job.algorithm.initial_design(first_task, fork(self._key, "design"))
        costly = job.algorithm.uses_models and not job.problem.cheap
        self._screens = costly or not job.task.space.is_box
        # The rounds that the state has seen, and the state: one value, so that they always agree.
        self.progress: tuple[int, State] = (
            0,
            job.algorithm.start(job.task, fork(self._key, "start")),
        )

    def opening(self, ledger: Ledger) -> int:
        """How many designs are still to come before the algorithm's own."""
        return max(len(self._starts), self._design.shape[1] - ledger.size)

    def extend(self, ledger: Ledger, count: int) -> None:
        """Enter `count` more designs for each run, or fewer if the space has no more."""
        stop, space = ledger.size + count, self._job.task.space
        if len(self._starts):
            ledger.add(self._starts[None, :count], STARTING)
            self._starts = self._starts[count:]
        if (wanted := self._design[:, ledger.size : stop]).shape[1]:
            x = self._admitted(wanted, ledger, spread=True)
            if x.shape[1]:
                ledger.add(space.decode(x), INITIAL)
            if x.shape[1] < wanted.shape[1]:
                return
        if ledger.size == stop:
            return
        for past in range(self.progress[0], ledger.rounds):
            if ledger.kinds[past] == PROPOSED:
                # The stored designs stand. Only the state is wanted.
                self.progress = past + 1, self._propose(ledger, past, ledger.starts[past + 1])[1]
        x, state = self._propose(ledger, ledger.rounds, stop)
        if (x := self._admitted(x, ledger, spread=False)).shape[1]:
            ledger.add(space.decode(x), PROPOSED, self._job.algorithm.origin(state, x.shape[1]))
            self.progress = ledger.rounds, state

    def _by_chunks[Tree](self, work: Callable[[slice], Tree]) -> list[Tree]:
        """The work changes nothing, so after running out of memory it can begin again."""
        while True:
            try:
                starts = range(0, len(self._key), self.chunk)
                chunks = [slice(start, start + self.chunk) for start in starts]
                return in_lanes(work, chunks, self._job.lanes)
            except torch.OutOfMemoryError:
                if self.chunk == 1:
                    raise
                self.chunk //= 2

    def _admitted(self, x: Designs, ledger: Ledger, spread: bool) -> Designs:
        if not self._screens:
            return x
        task, known = self._job.task, ledger.unit[:, : ledger.size]
        key = fork(fork(self._key, "admission"), ledger.size)
        found = self._by_chunks(lambda runs: admit(task, x[runs], known[runs], key[runs], spread))
        return joined([part[:, : min(part.shape[1] for part in found)] for part in found])

    def _propose(self, ledger: Ledger, round_index: int, stop: int) -> tuple[Designs, State]:
        job, start, whole = self._job, ledger.starts[round_index], ledger.archive(round_index)
        everything = job.algorithm, whole, (self.progress[1], fork(self._key, start))

        def work(runs: slice) -> tuple[Designs, State]:
            algorithm, archive, (state, key) = everything
            if self.chunk < len(key):
                algorithm, archive = (
                    algorithm.for_runs(range(len(key))[runs]),
                    archive.for_runs(runs),
                )
                state, key = tree_map(lambda part: part[runs], (state, key))
            if algorithm.uses_models:
                archive = archive.without_penalties()
            with torch.inference_mode(), compiling(job.compiled):
                x, state = algorithm.propose(job.task, state, archive, stop - start, key)
            if algorithm.uses_models and not algorithm.models_failures:
                x = retreat_from_failures(x, archive)
            return x, state

        return joined(self._by_chunks(work))
