"""Ask and tell: the one outer loop's two halves."""

import math
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.algorithms import Algorithm
from surrogpu.algorithms.base import Status
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.errors import UsageError
from surrogpu.ops.trees import tree_map
from surrogpu.problems import Problem
from surrogpu.results.records import Causes, Records
from surrogpu.results.result import Result
from surrogpu.running.job import Job, Options
from surrogpu.running.ledger import Ledger, Where
from surrogpu.running.proposer import Proposer

if TYPE_CHECKING:
    from surrogpu.running.recorder import Recorder

AUTOSAVE_SECONDS = 60.0
AUTOSAVE_FOLDER = "surrogpu-results"


@dataclass(frozen=True)
class Trials:
    """Designs to evaluate, one per row in the user's units, run after run."""

    ids: Int64[Tensor, " designs"]
    x: Float[Tensor, "designs variables"]
    run: Int64[Tensor, " designs"]

    def __len__(self) -> int:
        return len(self.ids)


class Optimizer:
    """Proposes designs and takes their results, in any number and order.

    Args:
        problem: The variables, objectives and constraints. It needs no function.
        algorithm: A name from `algorithms.names()`, or an object from `algorithms.get`.
        directory: Where every evaluation is saved. The same arguments again resume from it.
        same_function: Resume although the function's source has changed.
        autosave: Without a directory, save to a fresh one once evaluations have taken a minute.
        **options: `budget` (evaluations per run; required), `runs=1`, `seed=0`, `first_run=0` (the
            index of the first run, for shards), `batch_size` (per run and round; by default the
            algorithm's), `device="auto"`, and `compile="auto"` (or True or False).
    """

    def __init__(
        self,
        problem: Problem,
        algorithm: str | Algorithm = DEFAULT,
        *,
        directory: str | os.PathLike[str] | None = None,
        same_function: bool = False,
        autosave: bool = True,
        **options: Any,
    ) -> None:
        self.job = job = Job.plan(problem, algorithm, Options(**options))
        problem, self._manifest = job.problem, job.manifest()
        self._recorder: Recorder | None = None
        self._autosave = autosave and not problem.cheap
        # The latest ids and their rows: told whole, they need no checks and no scatter.
        self._latest: tuple[Tensor, Where] | None = None
        self._waited, self._idle_since = 0.0, time.monotonic()

        stored = self._open(Path(directory), same_function) if directory is not None else None
        capacity = max(job.task.budget, stored[0].x.shape[1] if stored else 0)
        self._ledger = Ledger(problem, job.options.runs, capacity, job.device)
        self._proposer = Proposer(job, self._manifest["first_budget"])
        if self._recorder and stored:
            self._ledger.restore(*stored)
            start = self._proposer.progress[1]
            self._proposer.progress = self._recorder.load_state(
                start, self._ledger.rounds, job.device
            )
        self._waiting = int(self._ledger.pending().sum())

    def _open(self, directory: Path, same_function: bool) -> tuple[Records, Causes]:
        from surrogpu.running.recorder import Recorder

        manifest = self._manifest | {"function": self.job.problem.fingerprint()}
        self._recorder = Recorder(directory.expanduser().resolve(), manifest)
        self._manifest = self._recorder.manifest
        try:
            return self._recorder.open(same_function)
        except BaseException:
            self._recorder.release()
            raise

    @property
    def asked(self) -> int:
        """Designs handed out so far, per run."""
        return self._ledger.size

    @property
    def done(self) -> bool:
        """Whether the budget is handed out and every result is in."""
        return self.asked >= self.job.task.budget and not self._waiting

    @property
    def directory(self) -> Path | None:
        """Where the evaluations are being saved."""
        return self._recorder.store.directory if self._recorder else None

    def ask(self, count: int | None = None) -> Trials:
        """`count` new designs for each run, or as many as the budget has left, which may be none.

        By default, the rest of the initial design or else one batch.
        """
        job, ledger, start, runs = self.job, self._ledger, self.asked, self.job.options.runs
        if count is None:
            count = max(0, self._proposer.design.shape[1] - start) or job.batch_size
        elif isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise UsageError(f"ask takes a whole number of designs, at least 1, not {count!r}")
        count = max(0, min(int(count), job.task.budget - start))
        where = slice(None), slice(start, start + count)
        if count:
            recorder, began = self._writer(), time.monotonic()
            try:
                self._proposer.extend(ledger, count)
            finally:
                self._waiting += runs * (ledger.size - start)
            if recorder:
                if not job.problem.cheap:
                    recorder.journal(ledger, where)
                recorder.tidy(ledger, self._proposer.progress, time.monotonic() - began)
            self._idle_since = time.monotonic()

        run = np.arange(runs)[:, None]
        ids = torch.from_numpy((np.arange(start, start + count) * runs + run).ravel())
        self._latest = (ids.clone(), where) if count else None
        x = ledger.records.x[where].clone(memory_format=torch.contiguous_format).flatten(0, 1)
        return Trials(
            ids, x.to(job.problem.device or job.device), torch.from_numpy(run.repeat(count))
        )

    def pending(self) -> Trials:
        """The designs that were handed out and still await their result."""
        run, evaluation = self._ledger.pending().cpu().nonzero(as_tuple=True)
        x = self._ledger.records.x[run, evaluation].to(self.job.problem.device or self.job.device)
        return Trials(evaluation * self.job.options.runs + run, x, run)

    def tell(self, ids: Any, f: Any, g: Any = None) -> None:
        """Enter the results of any pending designs. One with a NaN or an infinity has failed."""
        where, shape = self._locate(ids)
        if not math.prod(shape) and not len(f):
            return
        f, g = self.job.problem.outputs(math.prod(shape), f, g)
        f, g = (part.to(self.job.device).unflatten(0, shape) for part in (f, g))
        # One sum finds out whether there is anything to look for.
        if math.isfinite(f.sum() + g.sum()):
            self._finish(where, f, g, Status.OK)
            return
        failed = ~(f.isfinite().all(-1) & g.isfinite().all(-1))
        self._blame(_as_ids(ids)[failed.flatten().cpu()], "an output was NaN or infinite")
        f, g = (part.masked_fill(failed.unsqueeze(-1), torch.nan) for part in (f, g))
        self._finish(where, f, g, torch.where(failed, Status.FAILED, Status.OK).to(torch.int8))

    def fail(self, ids: Any, cause: object = "failed") -> None:
        """Record that these designs could not be evaluated. They count towards the budget."""
        where, shape = self._locate(ids)
        self._blame(_as_ids(ids), str(cause))
        f, g = (
            part.new_full((*shape, part.shape[2]), torch.nan) for part in self._ledger.records[1:3]
        )
        self._finish(where, f, g, Status.FAILED)

    def _blame(self, ids: Tensor, cause: str) -> None:
        runs = self.job.options.runs
        self._ledger.causes |= {(i % runs, i // runs): cause for i in ids.tolist()}

    def _locate(self, ids: Any) -> tuple[Where, tuple[int, ...]]:
        """The rows of these ids, which must all be pending, and the shape that the rows make."""
        ids, runs = _as_ids(ids), self.job.options.runs
        if self._latest and torch.equal(ids, self._latest[0]):
            return self._latest[1], (runs, len(ids) // runs)
        if len(strange := ids[(ids < 0) | (ids >= runs * self.asked)]):
            raise UsageError(f"id {int(strange[0])} was never handed out; use the ids from ask")
        distinct, times = ids.unique(return_counts=True)
        if len(distinct) < len(ids):
            raise UsageError(f"id {int(distinct[times > 1][0])} is given twice; give each id once")
        where = ids % runs, ids // runs
        if len(told := ids[self._ledger.records.status[where].cpu() != Status.PENDING]):
            raise UsageError(f"id {int(told[0])} has its result already; leave it out")
        return where, (len(ids),)

    def _finish(self, where: Where, f: Tensor, g: Tensor, status: Tensor | int) -> None:
        if not f.numel():
            return
        recorder = self._writer()
        self._latest = None
        self._ledger.finish(where, f, g, status)
        self._waiting -= f.shape[:-1].numel()
        self._waited += time.monotonic() - self._idle_since
        if recorder and not self.job.problem.cheap:
            recorder.journal(self._ledger, where)
        elif self._waited > AUTOSAVE_SECONDS:
            self.rescue()
        if self.done:
            self.close()
        self._idle_since = time.monotonic()

    def _writer(self) -> "Recorder | None":
        if self._recorder and not self._recorder.is_open:
            raise UsageError(
                f"this optimiser is closed, or a newer one has taken over {self.directory}; "
                "build an Optimizer with the same arguments to go on"
            )
        return self._recorder

    def rescue(self) -> None:
        """If autosave is on and results are in memory only, save them to a fresh directory."""
        if self._recorder or not self._autosave or self._ledger.pending().all():
            return
        self._autosave = False
        try:
            Path(AUTOSAVE_FOLDER).mkdir(exist_ok=True)
            fresh = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=AUTOSAVE_FOLDER)
        except OSError:
            fresh = tempfile.mkdtemp(prefix="surrogpu-")
        self._open(Path(fresh), same_function=False)
        assert self._recorder is not None
        self._recorder.compact(self._ledger)
        print(
            f"surrogpu: saving to {self.directory} (pass it as directory= to resume)",
            file=sys.stderr,
        )

    def result(self) -> Result:
        """Everything handed out so far. Later calls of `tell` leave it unchanged."""
        records = tree_map(lambda part: part.to("cpu", copy=not self.done), self._ledger.filled())
        return Result(records, dict(self._ledger.causes), self._manifest, self.directory)

    def close(self) -> None:
        """Move all results to Parquet and free the directory. The last `tell` does this itself."""
        if self._recorder and self._recorder.is_open:
            try:
                self._recorder.compact(self._ledger)
                self._recorder.save_state(*self._proposer.progress)
            finally:
                self._recorder.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _as_ids(ids: Any) -> Int64[Tensor, " designs"]:
    array = np.asarray(ids.cpu() if isinstance(ids, Tensor) else ids)
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise UsageError("ids must be one whole number, or a flat sequence of them, from ask")
    return torch.from_numpy(array.astype(np.int64).reshape(-1))
