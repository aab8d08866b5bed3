"""The order of a job's rounds."""

from dataclasses import replace
from typing import Any

from jaxtyping import Float
from torch import Tensor

from surrogpu.ops.random import fork, run_keys
from surrogpu.results.records import INITIAL, PROPOSED, STARTING
from surrogpu.running.job import Job
from surrogpu.running.ledger import Ledger
from surrogpu.running.share import common
from surrogpu.running.team import Team


class Proposer:
    """Adds rounds to a ledger: the starting designs, then the initial design, then proposals.

    Starting designs and imported rows take the places of as many designs of the initial one.
    """

    def __init__(
        self, job: Job, manifest: dict[str, Any], starts: Float[Tensor, "designs variables"]
    ) -> None:
        """The initial design follows the first budget, so that a larger one later leaves it alone."""
        self._job, self._starts, options = job, starts.to(job.device), job.options
        key = run_keys(options.seed, options.runs, options.first_run, job.device, options.streams)
        first_task = replace(job.task, budget=manifest["first_budget"])
        self._design = job.algorithm.initial_design(first_task, fork(key, "design"))
        self.team = Team(job, key, manifest["chunk"])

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
            known = ledger.unit[:, : ledger.size]
            parts = [
                share.spread(wanted[share.runs], known[share.runs]) for share in self.team.shares
            ]
            x = common(parts)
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
