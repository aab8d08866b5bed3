"""Driving an algorithm: its initial design, its state, and replaying rounds after a resume."""

from dataclasses import replace

import torch

from surrogpu.algorithms.base import Designs, State
from surrogpu.ops.fusion import compiling
from surrogpu.ops.random import fork, run_keys
from surrogpu.running.job import Job
from surrogpu.running.ledger import Ledger


class Proposer:
    """Adds rounds to a ledger. A round is all initial design, or all proposals."""

    def __init__(self, job: Job, first_budget: int) -> None:
        """The initial design follows the first budget, so that a larger one later leaves it alone."""
        self._job = job
        self._key = run_keys(job.options.seed, job.options.runs, job.options.first_run, job.device)
        first_task = replace(job.task, budget=first_budget)
        self.design = job.algorithm.initial_design(first_task, fork(self._key, "design"))
        # The rounds that the state has seen, and the state: one value, so that they always agree.
        self.progress: tuple[int, State] = (
            0,
            job.algorithm.start(job.task, fork(self._key, "start")),
        )

    def extend(self, ledger: Ledger, count: int) -> None:
        """Enter `count` more designs for each run."""
        stop = ledger.size + count
        if ledger.size < self.design.shape[1]:
            ledger.add(self.design[:, ledger.size : stop], origin=0)
        if ledger.size == stop:
            return
        for past in range(self.progress[0], ledger.rounds):
            if ledger.starts[past] >= self.design.shape[1]:
                # The stored designs stand. Only the state is wanted.
                self.progress = past + 1, self._propose(ledger, past, ledger.starts[past + 1])[1]
        x, state = self._propose(ledger, ledger.rounds, stop)
        ledger.add(x, 1 + self._job.algorithm.origin(state, x.shape[1]))
        self.progress = ledger.rounds, state

    def _propose(self, ledger: Ledger, round_index: int, stop: int) -> tuple[Designs, State]:
        job, start = self._job, ledger.starts[round_index]
        archive = ledger.archive(round_index, all_fresh=start == self.design.shape[1])
        with torch.inference_mode(), compiling(job.compiled):
            return job.algorithm.propose(
                job.task, self.progress[1], archive, stop - start, fork(self._key, start)
            )
