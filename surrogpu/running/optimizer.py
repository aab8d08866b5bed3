"""Ask and tell: the one outer loop's two halves."""

__lazy_modules__ = ["surrogpu.study.compatibility"]

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from surrogpu.algorithms import Algorithm
from surrogpu.backend.isolation import one_thread
from surrogpu.data.as_told import echoed
from surrogpu.data.imports import starting_designs
from surrogpu.data.records import IMPORTED, Status
from surrogpu.data.sheets.statuses import bad_status
from surrogpu.data.trials import Trials, as_ids
from surrogpu.errors import UsageError, with_checked_names
from surrogpu.evaluation.outcome import one_line
from surrogpu.problems import Problem
from surrogpu.problems.returns import Outputs, read_outputs
from surrogpu.result import Result
from surrogpu.running.proposer import Proposer
from surrogpu.study.compatibility import algorithm_for
from surrogpu.study.corrections import designs_as_made, import_rows, unused_starts
from surrogpu.study.job import USUAL, Job, Options
from surrogpu.study.study import Study
from surrogpu.study.warm_starts import read_imports


class Optimizer:
    """Proposes designs and takes their results, in any number and order.

    Args:
        problem: The variables, objectives and constraints. It needs no function.
        algorithm: A name from `algorithms.names()`, or an object. By default `auto`, or the one that
            the directory was begun with.
        budget: Evaluations per run, the initial design included.
        runs: Independent runs, computed as one batch.
        seed: With a run's index, it decides the run's random numbers.
        batch_size: Designs per run and round. By default the algorithm's.
        directory: Where every evaluation is saved. The same arguments again resume from it.
        start: Designs to evaluate first: dicts, a DataFrame, an array or a file.
        warm_start: Evaluations made elsewhere: a result or its directory, a DataFrame or a file.
        correct: Let a mended `warm_start`, or a command's mended `parse`, replace what it gave before.
        same_function: Resume although the function or the command has changed.
        autosave: Without a directory, save to a fresh one once evaluations have taken a minute.
        device: "auto", "cpu", "cuda" or "cuda:N".
        cores: The most processes to spread the runs over. By default all that were granted.
        memory: A limit in GB. By default the device's.
        compile: Whether to use `torch.compile`. "auto" does for a large job.
        first_run: The index of the first run, for shards.
        streams: Runs that are this far apart draw the same numbers.
    """

    @with_checked_names
    def __init__(
        self,
        problem: Problem,
        algorithm: str | Algorithm | None = None,
        *,
        budget: int,
        runs: int = USUAL.runs,
        seed: int = USUAL.seed,
        batch_size: int | None = None,
        directory: str | os.PathLike[str] | None = None,
        start: Any = None,
        warm_start: Any = None,
        correct: bool = False,
        same_function: bool = False,
        autosave: bool = True,
        device: str | torch.device = USUAL.device,
        cores: int | None = None,
        memory: float | None = None,
        compile: bool | Literal["auto"] = USUAL.compile,
        first_run: int = USUAL.first_run,
        streams: int | None = None,
    ) -> None:
        given = locals()
        options = Options(**{name: given[name] for name in Options.model_fields})
        with one_thread():
            self.job = job = Job.plan(problem, algorithm_for(directory, algorithm), options)
            starts = starting_designs(job.problem, start)
            imports = None if warm_start is None else read_imports(job.problem, warm_start)
            if imports:
                job.check_size(len(imports.x))
            path = None if directory is None else Path(directory)
            self.study = study = Study(job, path, same_function, correct, autosave)
            try:
                if imports:
                    import_rows(study, imports, correct)
                self._proposer = Proposer(study, unused_starts(study, starts))
            except BaseException:
                study.close()
                raise
        self._idle_since = time.monotonic()

    @property
    def asked(self) -> int:
        """Designs handed out so far, per run."""
        return self.study.asked

    @property
    def finished(self) -> int:
        """Results that are in, per run."""
        return self.study.finished

    @property
    def done(self) -> bool:
        """Whether the budget is handed out, or the space used up, and every result is in."""
        return self.study.done

    @property
    def directory(self) -> Path | None:
        """Where the evaluations are being saved."""
        return self.study.directory

    def default_count(self) -> int:
        """Returns the rest of the starting designs and the initial design, or else one batch."""
        job = self.job
        return (
            self._proposer.opening()
            or job.options.batch_size
            or job.algorithm.batch_after(job.task, self.asked)
        )

    @one_thread()
    def ask(self, count: int | None = None) -> Trials:
        """Hand out new designs.

        Args:
            count: How many for each run. By default, `default_count()`.

        Returns:
            That many, or as many as are left, which may be none.
        """
        if count is None:
            count = self.default_count()
        elif isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise UsageError(f"ask takes a whole number of designs, at least 1, not {count!r}")
        start = self.study.ledger.size
        if self.study.left:
            self._proposer.extend(min(int(count), self.study.left))
            self._rest()
        return self.study.trials_from(start)

    def _rest(self) -> None:
        if self.done:
            self.close()
        self._idle_since = time.monotonic()

    @one_thread()
    def pending(self) -> Trials:
        """Returns the designs that were handed out and still await their result."""
        return self.study.pending()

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
        study, schema, x = self.study, self.job.problem.schema, None
        outputs = read_outputs(schema, len(ids), f, g)
        if outputs.echoes:
            asked = study.values(ids)[:, : len(schema.variables)].numpy()
            told = echoed(schema, asked, ids.tolist(), outputs.echoes)
            x = designs_as_made(study, ids, told, [f"id {i}" for i in ids.tolist()], correct)
        if any(causes := [bad_status(extras) for extras in outputs.extras]):
            outputs.f[[row for row, cause in enumerate(causes) if cause]] = torch.nan
        self.enter(ids, outputs, causes or "", x, correct)

    def fail(self, ids: Any, cause: object = "failed") -> None:
        """Record that designs could not be evaluated. They count towards the budget.

        Args:
            ids: From `ask`.
            cause: Why not.
        """
        if len(ids := as_ids(ids)):
            self.enter(ids, Outputs.blank(self.job.problem.schema, len(ids)), one_line(cause))

    @one_thread()
    def enter(
        self,
        ids: Tensor,
        outputs: Outputs,
        causes: str | Sequence[str],
        x: Tensor | None = None,
        correct: bool = False,
    ) -> None:
        """`tell`, for the package's own use.

        Args:
            ids: As a tensor.
            outputs: Checked already.
            causes: Why each has failed, if it has.
            x: The designs as they were made.
            correct: Whether they may have results already.
        """
        (self.study.replace if correct else self.study.enter)(ids, outputs, causes, x)
        self.study.count_time(time.monotonic() - self._idle_since)
        self._rest()

    @one_thread()
    def add(self, evaluations: Any, *, correct: bool = False) -> None:
        """Take in evaluations made elsewhere, at no cost to the budget.

        Args:
            evaluations: As for `warm_start`.
            correct: Let mended rows replace those that were imported before.
        """
        import_rows(self.study, read_imports(self.job.problem, evaluations), correct)
        self._rest()

    @one_thread()
    def retry(self, ids: Any = None) -> Trials:
        """Make finished designs pending again, at no cost to the budget.

        Args:
            ids: By default, all of the job's own that have failed.

        Returns:
            `pending()`.
        """
        study = self.study
        if ids is None:
            ids = study.ids_of(Status.FAILED)
            ids = ids[(study.ledger.records.origin[study.places(ids)] != IMPORTED).cpu()]
        study.withdraw(as_ids(ids))
        return study.pending()

    @one_thread()
    def result(self) -> Result:
        """Returns everything handed out so far. Later calls of `tell` leave it unchanged."""
        return self.study.result()

    def close(self) -> None:
        """Move all results to Parquet and free the directory. The last `tell` does this itself."""
        self._close(keep_processes=True)

    @one_thread()
    def _close(self, keep_processes: bool) -> None:
        try:
            self._proposer.save_states()
        finally:
            self._proposer.team.release(keep_processes)
            self.study.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._close(keep_processes=kind is None)
