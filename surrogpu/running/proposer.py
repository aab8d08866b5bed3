"""The order of a job's rounds."""

__lazy_modules__ = ["surrogpu.storage.checkpoint"]

import sys
import time
from contextlib import suppress
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.data.records import INITIAL, PROPOSED, STARTING
from surrogpu.errors import UsageError
from surrogpu.ops.random import fork, run_keys
from surrogpu.parallel.share import common
from surrogpu.parallel.team import Team
from surrogpu.storage.checkpoint import load_checkpoint, save_checkpoint
from surrogpu.study.study import Study
from surrogpu.version import __version__

# The most proposing that a resume should have to repeat.
REPLAY_SECONDS = 1.0
NO_ROOM = (
    "too few designs were found that meet require; loosen it, and for an equality between reals, "
    "allow a tolerance or work out one variable from the others"
)


class Proposer:
    """Adds rounds to a study: the starting designs, then the initial design, then proposals.

    Starting designs and imported rows take the places of as many designs of the initial one.
    """

    def __init__(self, study: Study, starts: Float[Tensor, "designs variables"]) -> None:
        job, options = study.job, study.job.options
        self._study, self._starts = study, starts.to(job.device)
        key = run_keys(options.seed, options.runs, options.first_run, job.device, options.streams)
        first_task = replace(job.task, budget=study.manifest["first_budget"])
        self._design = job.algorithm.initial_design(first_task, fork(key, "design"))
        self.team = team = Team(job, key, study.manifest["chunk"])
        self._label = f"{__version__}, in chunks of {team.chunk}"
        self._withdrawals, self._unsaved_seconds = study.ledger.withdrawals, 0.0
        if study.directory:
            start = [state for share in team.shares for state in share.states[0]]
            kept = load_checkpoint(study.directory, self._label, start, job.device)
            if kept and kept[0] <= study.ledger.rounds:
                team.restore(kept)

    def opening(self) -> int:
        """How many designs are still to come before the algorithm's own."""
        return max(len(self._starts), self._design.shape[1] - self._study.ledger.size)

    def extend(self, count: int) -> None:
        """Add `count` more designs for each run, or fewer if the space has no more."""
        study, began, stop = self._study, time.monotonic(), self._study.ledger.size + count
        study.reserve(study.job.options.runs * count)
        try:
            self._add_rounds(stop)
        except torch.OutOfMemoryError as error:
            # Going on with fewer runs at once would make the bits depend on what happened to be free.
            error.add_note(
                f"surrogpu: {self.team.chunk} runs at once did not fit. Pass memory= with the GB that "
                "are free; with a directory, that resumes in smaller chunks."
            )
            raise
        if not study.ledger.size:
            raise UsageError(NO_ROOM)
        if study.ledger.size < stop:
            study.note(used_up=True)
            print(
                f"surrogpu: the space is used up: no allowed design is left after {study.asked} of "
                f"the budget's {study.job.task.budget}",
                file=sys.stderr,
            )
        self._unsaved_seconds += (time.monotonic() - began) * (not study.job.problem.cheap)
        if study.tidy() or self._unsaved_seconds > REPLAY_SECONDS:
            self.save_states()

    def _add_rounds(self, stop: int) -> None:
        study, ledger, space = self._study, self._study.ledger, self._study.job.task.space
        if len(self._starts):
            x, self._starts = self._starts.tensor_split([stop - ledger.size])
            study.add_round(x[None], STARTING)
        if (wanted := self._design[:, ledger.size : stop]).shape[1]:
            known = ledger.unit[:, : ledger.size]
            x = common(
                [share.spread(wanted[share.runs], known[share.runs]) for share in self.team.shares]
            )
            is_short = x.shape[1] < wanted.shape[1]
            # Reals are never used up, unless `require` leaves only a surface, of which corners are found.
            if is_short and not all(space.discrete) and not ledger.counts[INITIAL]:
                raise UsageError(NO_ROOM)
            if x.shape[1]:
                study.add_round(space.decode(x), INITIAL)
            if is_short:
                return
        if ledger.size < stop:
            x, origin, notes = self._current_team().propose(ledger, stop - ledger.size)
            if x.shape[1]:
                study.add_round(x, PROPOSED, origin, notes)
                self.team.note_entered(ledger.rounds)

    def _current_team(self) -> Team:
        if self._withdrawals != self._study.ledger.withdrawals:
            self._withdrawals = self._study.ledger.withdrawals
            self.team.forget()
        return self.team

    def save_states(self) -> None:
        """If there is a directory. A full disk only costs a resume some time."""
        study, self._unsaved_seconds = self._study, 0.0
        if study.directory and study.is_writing and (progress := self._current_team().progress()):
            with suppress(OSError):
                save_checkpoint(study.directory, self._label, *progress)
