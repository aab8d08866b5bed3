"""Ask and tell: the one outer loop's two halves."""

__lazy_modules__ = [
    "surrogpu.parallel.checkpoint",
    "surrogpu.study.compatibility",
    "surrogpu.study.recorder",
]

import math
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms import Algorithm
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.backend.isolation import one_thread
from surrogpu.backend.trees import tree_map
from surrogpu.data.as_told import as_made, echoed
from surrogpu.data.imports import Imports, allowed, read_imports, starting_designs, unseen
from surrogpu.data.records import IMPORTED, STARTING, Status
from surrogpu.data.trials import Trials, as_ids, places
from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import one_line
from surrogpu.parallel.checkpoint import drop_states, load_states
from surrogpu.problems import Problem
from surrogpu.problems.returns import Outputs, read_outputs
from surrogpu.results.result import Result
from surrogpu.running.proposer import NO_ROOM, Proposer
from surrogpu.study.compatibility import usual_algorithm
from surrogpu.study.corrections import Sorted, as_replaced, old_values, sort_imports
from surrogpu.study.job import Job, Options
from surrogpu.study.ledger import Ledger, Where
from surrogpu.study.recorder import Recorder
from surrogpu.study.saving import Saving


class Optimizer:
    """Proposes designs and takes their results, in any number and order.

    Args:
        problem: The variables, objectives and constraints. It needs no function.
        algorithm: A name from `algorithms.names()`, or an object from `algorithms.get`. By default
            `auto`, or the one that the directory was begun with.
        directory: Where every evaluation is saved. The same arguments again resume from it.
        start: Designs to evaluate first: dicts, a DataFrame, an array or a file.
        warm_start: Evaluations made elsewhere: a result or its directory, a DataFrame or a file.
        correct: Let rows of `warm_start` replace those that an earlier version of it gave.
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
        correct: bool = False,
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
        try:
            self._proposer = Proposer(job, self.saving.manifest)
            if recorder:
                del recorder.stored
                load_states(recorder.directory, self._proposer.team, ledger.rounds, job.device)
            if imports:
                self.import_rows(imports, correct)
        except BaseException:
            recorder.release() if recorder else None
            raise
        moved = [old_values(entry) for entry in self.replaced if entry["status"] == "pending"]
        known = ledger.records.x[0, : ledger.size].cpu()
        known = torch.cat(
            [
                known,
                known.new_tensor(moved).view(-1, sum(problem.schema.widths))[
                    :, : problem.variables
                ],
            ]
        )
        self._proposer.starts = starts[unseen(starts, known, problem.noisy)].to(job.device)

    @property
    def replaced(self) -> list[dict[str, Any]]:
        """What rows held before they were corrected, and starting designs before they were made otherwise."""
        return self.saving.manifest["replaced"]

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
            raise UsageError(NO_ROOM)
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
    def tell(self, ids: Any, f: Any, g: Any = None, *, correct: bool = False) -> None:
        """Enter the results of any pending designs. One with a NaN or an infinity has failed.

        Args:
            ids: From `ask`.
            f: The objectives as an array; or a dict of outputs per design, or one dict or DataFrame.
                Variables among those say how the design was really made, and are stored.
            g: The constrained outputs, beside an array `f`.
            correct: Replace results that were told before, and take designs far from those asked for.
        """
        if not len(ids := as_ids(ids)) and not len(f):
            return
        schema, x = self.job.problem.schema, None
        outputs = read_outputs(schema, len(ids), f, g)
        if outputs.echoes:
            asked = self.designs_of(ids).numpy()
            told = echoed(schema, asked, ids.tolist(), outputs.echoes)
            x = self.as_made(ids, told, [f"id {i}" for i in ids.tolist()], correct)
        (self.replace if correct else self.enter)(ids, outputs, x=x)

    def designs_of(self, ids: Tensor) -> Float[Tensor, "designs variables"]:
        """As they are stored, on the CPU."""
        return self.ledger.records.x[places(ids, self.job.options.runs, self.ledger.size)].cpu()

    def as_made(self, ids: Tensor, told: np.ndarray, names: list[str], vouched: bool) -> Tensor:
        """The designs to store for these ids. A mix-up is refused, under the row's name."""
        asked = self.designs_of(ids).numpy()
        if np.array_equal(asked, told):
            return torch.from_numpy(asked)
        others = np.vstack([asked, self.pending().x.cpu().numpy()])
        return torch.from_numpy(
            as_made(self.job.problem.schema, asked, told, names, others, vouched)
        )

    def fail(self, ids: Any, cause: object = "failed") -> None:
        """Record that these designs could not be evaluated. They count towards the budget."""
        if len(ids := as_ids(ids)):
            self.enter(ids, Outputs.blank(self.job.problem.schema, len(ids)), one_line(cause))

    @one_thread()
    def enter(
        self,
        ids: Tensor,
        outputs: Outputs,
        causes: str | Sequence[str] = "",
        x: Tensor | None = None,
    ) -> None:
        """`tell` for outputs that are checked already, as are the designs `x` that they really had."""
        where, shape = self._locate(ids, pending=True)
        ledger, runs = self.ledger, self.job.options.runs
        f, g = (part.to(self.job.device).unflatten(0, shape) for part in outputs[:2])
        status: Tensor | int = Status.OK
        if self.saving.recorder and not self.saving.recorder.was_taken:
            self.saving.writer()
        if x is not None or self.replaced:
            status = self._place_designs(ids, x).unflatten(0, shape)
        # One sum finds out whether there is anything to look for.
        if not math.isfinite(f.sum() + g.sum()):
            failed = ~(f.isfinite().all(-1) & g.isfinite().all(-1))
            for row in failed.flatten().nonzero().flatten().tolist():
                identity, cause = int(ids[row]), causes if isinstance(causes, str) else causes[row]
                ledger.causes[identity % runs, identity // runs] = (
                    cause or self.job.problem.schema.no_result
                )
            f, g = (part.masked_fill(failed.unsqueeze(-1), torch.nan) for part in (f, g))
            status = torch.where(failed, Status.FAILED, status).to(torch.int8)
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

    def _place_designs(self, ids: Tensor, x: Tensor | None) -> Tensor:
        """Store these as the rows' designs. It gives the status of each one's result."""
        ledger, runs, asked = self.ledger, self.job.options.runs, self.designs_of(ids)
        x = asked if x is None else x
        if (moved := (x != asked).any(1)).any():
            where = ids[moved] % runs, ids[moved] // runs
            # Without this, the same `start` would ask for them again.
            self._note_replaced(ids[moved][(ledger.records.origin[where] == STARTING).cpu()])
            ledger.move(where, x[moved].to(self.job.device))
        is_doubtful = moved | torch.isin(ids, ids.new_tensor([e["id"] for e in self.replaced]))
        status = torch.full_like(ids, Status.OK, dtype=torch.int8)
        if is_doubtful.any():
            outside = is_doubtful.index_put(
                (is_doubtful,), ~allowed(self.job.problem, x[is_doubtful])
            )
            status[outside] = Status.OUTSIDE
        return status.to(self.job.device)

    def _note_replaced(self, ids: Tensor) -> None:
        self.saving.note(replaced=self.replaced + as_replaced(self.ledger, ids))

    @one_thread()
    def replace(
        self,
        ids: Tensor,
        outputs: Outputs,
        causes: str | Sequence[str] = "",
        x: Tensor | None = None,
    ) -> None:
        """`enter`, for rows that may have a result already."""
        status = self.ledger.records.status[
            places(ids, self.job.options.runs, self.ledger.size)
        ].cpu()
        self._withdraw(ids[status != Status.PENDING], keep_failures=True)
        self.enter(ids, outputs, causes, x)

    def add(self, evaluations: Any, *, correct: bool = False) -> None:
        """Take in evaluations made elsewhere, as `warm_start` and `correct` do, at no cost to the budget."""
        self.import_rows(read_imports(self.job.problem, evaluations), correct)

    @one_thread()
    def import_rows(self, imports: Imports, correct: bool) -> Sorted:
        """Enter those that are not here already, in every run."""
        found = sort_imports(self.ledger, imports, self.replaced, correct)
        if found.new:
            self.job.check_size(self.ledger.counts[IMPORTED] + len(found.new))
            self._append(imports.take(found.new))
        if found.mended:
            runs = self.job.options.runs
            ids = torch.tensor(
                [e * runs + run for e in found.mended.values() for run in range(runs)]
            )
            x, outputs, _, causes, _ = imports.take(
                [row for row in found.mended for _ in range(runs)]
            )
            self.replace(ids, outputs, causes, x)
        return found

    def _append(self, imports: Imports) -> None:
        self._reopen()
        ledger, first = self.ledger, self.ledger.size
        x, (f, g, extras, _), status, causes, _ = imports
        where = ledger.add(x[None], IMPORTED)
        for run in range(self.job.options.runs):
            failed = (status == Status.FAILED).nonzero().flatten().tolist()
            ledger.causes |= {(run, first + row): causes[row] for row in failed}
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
        self._withdraw(as_ids(ids), keep_failures=False)
        return self.pending()

    def _reopen(self) -> "Recorder | None":
        """The last `tell` has freed the directory, which a correction needs again."""
        if (finished := self.saving.recorder) and self.done and not finished.is_open:
            self.saving.open(finished.directory, same_function=True)
        return self.saving.writer()

    def _withdraw(self, ids: Tensor, keep_failures: bool) -> None:
        """What was measured stays in `replaced`, and leaves the algorithm's state."""
        self._latest = None
        where, _ = self._locate(ids, pending=False)
        if not len(ids):
            return
        ledger, runs, recorder = self.ledger, self.job.options.runs, self._reopen()
        measured = ledger.records.status[where] != Status.FAILED
        self._note_replaced(ids[measured.cpu() | keep_failures])
        if (measured & (ledger.records.known_from[where] < ledger.rounds)).any():
            self._proposer.team.forget()
            drop_states(recorder.directory) if recorder else None
        ledger.reopen(ids % runs, ids // runs)
        self._waiting += len(ids)
        if recorder:
            recorder.reopen(ledger, ids % runs, ids // runs)

    def _locate(self, ids: Tensor, pending: bool) -> tuple[Where, tuple[int, ...]]:
        """The rows of these ids, which must all be pending or all finished, and the shape that they make."""
        runs = self.job.options.runs
        if self._latest and torch.equal(ids, self._latest[0]):
            return self._latest[1], (runs, len(ids) // runs)
        where = places(ids, runs, self.ledger.size)
        records = self.ledger.records
        wrong = (records.status[where] == Status.PENDING) != pending
        if len(other := ids[wrong.cpu()]):
            again = "has its result already; leave it out, or pass correct=True to replace that"
            state = again if pending else "is pending; leave it out"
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
