"""Ask and tell: the one outer loop's two halves."""

__lazy_modules__ = ["surrogpu.running.checkpoint", "surrogpu.running.compatibility"]

import math
import os
import sys
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from surrogpu.algorithms import Algorithm
from surrogpu.algorithms.base import Status
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import one_line
from surrogpu.ops.isolation import one_thread
from surrogpu.ops.trees import tree_map
from surrogpu.problems import Problem
from surrogpu.problems.returns import Outputs, read_outputs
from surrogpu.results.records import IMPORTED
from surrogpu.results.result import Result
from surrogpu.running.checkpoint import load_states
from surrogpu.running.compatibility import usual_algorithm
from surrogpu.running.given import Imports, read_imports, starting_designs, unseen
from surrogpu.running.job import Job, Options
from surrogpu.running.ledger import Ledger, Where
from surrogpu.running.proposer import Proposer
from surrogpu.running.saving import Saving
from surrogpu.running.trials import Trials, as_ids, check_echoes, places

NOT_FINITE = "an output was NaN or infinite"


class Optimizer:
    """Proposes designs and takes their results, in any number and order.

    Args:
        problem: The variables, objectives and constraints. It needs no function.
        algorithm: A name from `algorithms.names()`, or an object from `algorithms.get`. By default
            `auto`, or the one that the directory was begun with.
        directory: Where every evaluation is saved. The same arguments again resume from it.
        start: Designs to evaluate first: dicts, a DataFrame, an array or a file.
        warm_start: Evaluations made elsewhere: a result or its directory, a DataFrame or a file.
        same_function: Resume although the function's source or the command has changed.
        autosave: Without a directory, save to a fresh one once evaluations have taken a minute.
        **options: `budget` (evaluations per run; required), `runs=1`, `seed=0`, `first_run=0` (the
            index of the first run, for shards), `batch_size` (per run and round; by default the
            algorithm's), `device="auto"`, `memory` (a limit in GB; by default the device's),
            `cores` (the most processes to spread the runs over; by default all that were granted),
            `streams` (runs that are this far apart draw the same numbers), and
            `compile="auto"` (or True or False).
    """

    @one_thread()
    def __init__(
        self,
        problem: Problem,
        algorithm: str | Algorithm | None = None,
        *,
        directory: str | os.PathLike[str] | None = None,
        start: Any = None,
        warm_start: Any = None,
        same_function: bool = False,
        autosave: bool = True,
        **options: Any,
    ) -> None:
        if algorithm is None and directory is not None:
            algorithm = usual_algorithm(directory)
        self.job = job = Job.plan(
            problem, DEFAULT if algorithm is None else algorithm, Options(**options)
        )
        problem = job.problem
        starts = starting_designs(problem, start)
        imports = None if warm_start is None else read_imports(problem, warm_start)
        if imports:
            job.check_size(len(imports.x))
        self.saving = Saving(job, autosave)
        # The latest ids and their rows: told whole, they need no checks and no scatter.
        self._latest: tuple[Tensor, Where] | None = None
        self._idle_since = time.monotonic()
        self._used_up = False

        recorder = None if directory is None else self.saving.open(Path(directory), same_function)
        self.ledger = ledger = Ledger(job, recorder.stored if recorder else None)
        self._waiting = int(ledger.pending().sum())
        if imports:
            self.import_rows(imports)
        starts = starts[unseen(starts, ledger.records.x[0, : ledger.size], problem.noisy)]
        self._proposer = Proposer(job, self.saving.manifest, starts)
        if recorder:
            del recorder.stored
            load_states(recorder.directory, self._proposer.team, ledger.rounds, job.device)

    @property
    def asked(self) -> int:
        """Designs handed out so far, per run."""
        return self.ledger.size - self.ledger.counts[IMPORTED]

    @property
    def finished(self) -> int:
        """Results that are in, per run."""
        return self.asked - self._waiting // self.job.options.runs

    @property
    def done(self) -> bool:
        """Whether the budget is handed out, or the space used up, and every result is in."""
        return (self._used_up or self.asked >= self.job.task.budget) and not self._waiting

    @property
    def directory(self) -> Path | None:
        """Where the evaluations are being saved."""
        return self.saving.directory

    def default_count(self) -> int:
        """The rest of the starting designs and the initial design, or else one batch."""
        job = self.job
        batch = job.options.batch_size or job.algorithm.batch_after(job.task, self.asked)
        return self._proposer.opening(self.ledger) or batch

    @one_thread()
    def ask(self, count: int | None = None) -> Trials:
        """`count` new designs for each run, or as many as are left, which may be none."""
        job, ledger, start, runs = self.job, self.ledger, self.ledger.size, self.job.options.runs
        if count is None:
            count = self.default_count()
        elif isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise UsageError(f"ask takes a whole number of designs, at least 1, not {count!r}")
        if (count := min(int(count), job.task.budget - self.asked)) > 0 and not self._used_up:
            self._extend(count)
        where = slice(None), slice(start, ledger.size)
        run = np.arange(runs)[:, None]
        ids = torch.from_numpy((np.arange(start, ledger.size) * runs + run).ravel())
        self._latest = (ids.clone(), where) if len(ids) else None
        x = ledger.records.x[where].clone(memory_format=torch.contiguous_format).flatten(0, 1)
        owner = torch.from_numpy(run.repeat(ledger.size - start))
        return Trials(ids, x.to(job.problem.device or job.device), owner, job.problem.schema)

    def _extend(self, count: int) -> None:
        ledger, start, runs = self.ledger, self.ledger.size, self.job.options.runs
        recorder, began, costly = self.saving.writer(), time.monotonic(), not self.job.problem.cheap
        if recorder and costly:
            recorder.keep_reserve(ledger, runs * count)
        try:
            self._proposer.extend(ledger, count)
        except torch.OutOfMemoryError as error:
            # Going on with fewer runs at once would make the bits depend on what happened to be free.
            error.add_note(
                f"surrogpu: {self._proposer.team.chunk} runs at once did not fit. Pass memory= with the "
                "GB that are free; with a directory, that resumes in smaller chunks."
            )
            raise
        finally:
            self._waiting += runs * (ledger.size - start)
            if recorder and costly and ledger.size > start:
                recorder.journal(ledger, (slice(None), slice(start, ledger.size)))
        if not ledger.size:
            raise UsageError(
                "no design was found that meets require; loosen it, and for an equality between "
                "reals, work out one variable from the others in the function"
            )
        if ledger.size < start + count:
            self._used_up = True
            print(
                f"surrogpu: the space is used up: no allowed design is left after {self.asked} of "
                f"the budget's {self.job.task.budget}",
                file=sys.stderr,
            )
        self.saving.note(used_up=self._used_up)
        if recorder:
            recorder.tidy(ledger, self._proposer.team, time.monotonic() - began)
        if self.done:
            self.close()
        self._idle_since = time.monotonic()

    @one_thread()
    def pending(self) -> Trials:
        """The designs that were handed out and still await their result."""
        run, evaluation = self.ledger.pending().cpu().nonzero(as_tuple=True)
        x = self.ledger.records.x[run, evaluation].to(self.job.problem.device or self.job.device)
        return Trials(evaluation * self.job.options.runs + run, x, run, self.job.problem.schema)

    @one_thread()
    def tell(self, ids: Any, f: Any, g: Any = None) -> None:
        """Enter the results of any pending designs. One with a NaN or an infinity has failed.

        In place of the arrays f and g, give a dict of outputs per design, or one dict or DataFrame.
        """
        if not len(ids := as_ids(ids)) and not len(f):
            return
        schema = self.job.problem.schema
        outputs = read_outputs(schema, len(ids), f, g)
        if outputs.echoes:
            asked = self.ledger.records.x[places(ids, self.job.options.runs, self.ledger.size)]
            check_echoes(Trials(ids, asked, ids % self.job.options.runs, schema), outputs.echoes)
        self.enter(ids, outputs)

    def fail(self, ids: Any, cause: object = "failed") -> None:
        """Record that these designs could not be evaluated. They count towards the budget."""
        if len(ids := as_ids(ids)):
            self.enter(ids, Outputs.blank(self.job.problem.schema, len(ids)), one_line(cause))

    @one_thread()
    def enter(self, ids: Tensor, outputs: Outputs, cause: str = NOT_FINITE) -> None:
        """`tell` for outputs whose shapes are checked already."""
        where, shape = self._locate(ids, pending=True)
        ledger, runs = self.ledger, self.job.options.runs
        f, g = (part.to(self.job.device).unflatten(0, shape) for part in outputs[:2])
        status: Tensor | int = Status.OK
        if self.saving.recorder and not self.saving.recorder.was_taken:
            self.saving.writer()
        # One sum finds out whether there is anything to look for.
        if not math.isfinite(f.sum() + g.sum()):
            failed = ~(f.isfinite().all(-1) & g.isfinite().all(-1))
            ledger.causes |= {
                (i % runs, i // runs): cause for i in ids[failed.flatten().cpu()].tolist()
            }
            f, g = (part.masked_fill(failed.unsqueeze(-1), torch.nan) for part in (f, g))
            status = torch.where(failed, Status.FAILED, Status.OK).to(torch.int8)
        if outputs.extras:
            noted = zip(ids.tolist(), outputs.extras, strict=True)
            ledger.extras |= {(i % runs, i // runs): extras for i, extras in noted if extras}
        self._latest = None
        ledger.finish(where, f, g, status)
        self._waiting -= len(ids)
        self.saving.journal(ledger, where)
        self.saving.count_time(ledger, time.monotonic() - self._idle_since)
        self.saving.note_state(at_once=self.done)
        if self.done:
            self.close()
        self._idle_since = time.monotonic()

    def add(self, evaluations: Any) -> None:
        """Take in evaluations made elsewhere, as `warm_start` does. They cost none of the budget."""
        self.import_rows(read_imports(self.job.problem, evaluations))

    @one_thread()
    def import_rows(self, imports: Imports) -> None:
        """Enter those that are not here already, in every run."""
        ledger = self.ledger
        given = torch.cat([imports.x, *imports.outputs[:2]], 1)
        seen = torch.cat([part[0, : ledger.size] for part in ledger.records[:3]], 1)
        if not (rows := unseen(given, seen, self.job.problem.noisy)):
            return
        self.job.check_size(ledger.counts[IMPORTED] + len(rows))
        self.saving.writer()
        (x, (f, g, extras, _), status, causes), first = imports.take(rows), ledger.size
        where = ledger.add(x[None], IMPORTED)
        for run in range(self.job.options.runs):
            failed = (status == Status.FAILED).nonzero().flatten().tolist()
            ledger.causes |= {(run, first + row): one_line(causes[row]) for row in failed}
            ledger.extras |= {
                (run, first + row): noted for row, noted in enumerate(extras) if noted
            }
        device = self.job.device
        ledger.finish(where, f.to(device), g.to(device), status.to(device))
        self.saving.journal(ledger, where)

    @one_thread()
    def retry(self, ids: Any = None) -> Trials:
        """Make these finished designs, or all failed ones, pending again. Gives `pending()`.

        That costs none of the budget, and is also how a result that was told wrongly is withdrawn.
        """
        records, runs = self.ledger.filled().records, self.job.options.runs
        if ids is None:
            failed = (records.status == Status.FAILED) & (records.origin != IMPORTED)
            run, evaluation = failed.cpu().nonzero(as_tuple=True)
            ids = evaluation * runs + run
        self._latest = None
        self._locate(ids := as_ids(ids), pending=False)
        if len(ids):
            if (finished := self.saving.recorder) and self.done and not finished.is_open:
                self.saving.open(finished.directory, same_function=True)
            recorder = self.saving.writer()
            self.ledger.reopen(ids % runs, ids // runs)
            self._waiting += len(ids)
            if recorder:
                recorder.reopen(self.ledger, ids % runs, ids // runs)
        return self.pending()

    def _locate(self, ids: Tensor, pending: bool) -> tuple[Where, tuple[int, ...]]:
        """The rows of these ids, which must all be pending or all finished, and the shape that they make."""
        runs = self.job.options.runs
        if self._latest and torch.equal(ids, self._latest[0]):
            return self._latest[1], (runs, len(ids) // runs)
        where = places(ids, runs, self.ledger.size)
        records = self.ledger.records
        wrong = (records.status[where] == Status.PENDING) != pending
        if len(other := ids[(wrong | (records.origin[where] == IMPORTED)).cpu()]):
            again = "has its result already; leave it out, or withdraw that with retry"
            state = again if pending else "is pending or imported; leave it out"
            raise UsageError(f"id {int(other[0])} {state}")
        return where, (len(ids),)

    @one_thread()
    def result(self) -> Result:
        """Everything handed out so far. Later calls of `tell` leave it unchanged."""
        records, causes, extras = self.ledger.filled()
        # Only `retry` changes a finished job's rows, and it leaves these tensors behind first.
        records = tree_map(lambda part: part.to("cpu", copy=not self.done), records)
        return Result(records, dict(causes), dict(extras), self.saving.manifest, self.directory)

    def close(self) -> None:
        """Move all results to Parquet and free the directory. The last `tell` does this itself."""
        self._close(keep_processes=True)

    @one_thread()
    def _close(self, keep_processes: bool) -> None:
        try:
            if (recorder := self.saving.recorder) and recorder.is_open:
                recorder.close(self.ledger, self._proposer.team)
        finally:
            self._proposer.team.release(keep_processes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._close(keep_processes=kind is None)
