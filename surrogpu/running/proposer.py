"""The order of a job's rounds."""

from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.data.records import INITIAL, PROPOSED, STARTING
from surrogpu.errors import UsageError
from surrogpu.ops.random import fork, run_keys
from surrogpu.parallel.share import common
from surrogpu.parallel.team import Team
from surrogpu.study.job import Job
from surrogpu.study.ledger import Ledger

NO_ROOM = (
    "too few designs were found that meet require; loosen it, and for an equality between reals, "
    "allow a tolerance or work out one variable from the others"
)


class Proposer:
    """Adds rounds to a ledger: the starting designs, then the initial design, then proposals.

    Starting designs and imported rows take the places of as many designs of the initial one.
    """

    def __init__(self, job: Job, manifest: dict[str, Any]) -> None:
        """The initial design follows the first budget, so that a larger one later leaves it alone."""
        self._job, options = job, job.options
        self.starts: Float[Tensor, "designs variables"] = torch.zeros(
            0, job.problem.variables, device=job.device
        )
        key = run_keys(options.seed, options.runs, options.first_run, job.device, options.streams)
        first_task = replace(job.task, budget=manifest["first_budget"])
        self._design = job.algorithm.initial_design(first_task, fork(key, "design"))
        self.team = Team(job, key, manifest["chunk"])

    def opening(self, ledger: Ledger) -> int:
        """How many designs are still to come before the algorithm's own."""
        return max(len(self.starts), self._design.shape[1] - ledger.size)

    @staticmethod
    def _refuse_without_room(ledger: Ledger) -> None:
        """Reals are never used up, unless `require` leaves only a surface, of which corners are found."""
        if not ledger.counts[INITIAL]:
            raise UsageError(NO_ROOM)

    def extend(self, ledger: Ledger, count: int) -> None:
        """Enter `count` more designs for each run, or fewer if the space has no more."""
        stop, space = ledger.size + count, self._job.task.space
        if len(self.starts):
            ledger.add(self.starts[None, :count], STARTING)
            self.starts = self.starts[count:]
        if (wanted := self._design[:, ledger.size : stop]).shape[1]:
            known = ledger.unit[:, : ledger.size]
            parts = [
                share.spread(wanted[share.runs], known[share.runs]) for share in self.team.shares
            ]
            x = common(parts)
            if x.shape[1] < wanted.shape[1] and not all(space.discrete):
                self._refuse_without_room(ledger)
            if x.shape[1]:
                ledger.add(space.decode(x), INITIAL)
            if x.shape[1] < wanted.shape[1]:
                return
        if ledger.size == stop:
            return
        x, origin = self.team.propose(ledger, stop - ledger.size)
        if x.shape[1]:
            ledger.add(x, PROPOSED, origin)
            self.team.note_entered(ledger.rounds)
