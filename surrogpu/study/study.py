"""The one owner of a study: nothing else changes its manifest, its table or its directory."""

__lazy_modules__ = ["surrogpu.storage.checkpoint"]

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from surrogpu.backend.trees import tree_map
from surrogpu.data.imports import Imports, allowed
from surrogpu.data.records import IMPORTED, STARTING, Status
from surrogpu.data.trials import Trials, places
from surrogpu.errors import UsageError
from surrogpu.problems.returns import Outputs
from surrogpu.result import Result
from surrogpu.storage.checkpoint import drop_checkpoint
from surrogpu.storage.manifest import Replaced
from surrogpu.study.job import Job
from surrogpu.study.ledger import Where
from surrogpu.study.saving import Saved

type Ids = Int64[Tensor, " designs"]
type Designs = Float[Tensor, "designs variables"]


class Study(Saved):
    """What was proposed and what came back. An algorithm's state follows from it, and is only a cache."""

    def __init__(
        self, job: Job, directory: Path | None, same_function: bool, correct: bool, autosave: bool
    ) -> None:
        super().__init__(job, directory, same_function, correct, autosave)
        self._runs, self._waiting = job.options.runs, int(self.ledger.pending().sum())
        # The latest ids and their rows: told whole, they need no checks and no scatter.
        self._latest: tuple[Ids, Where] | None = None

    @property
    def asked(self) -> int:
        """Designs handed out so far, per run."""
        return self.ledger.size - self.ledger.counts[IMPORTED]

    @property
    def finished(self) -> int:
        """Results that are in, per run."""
        return self.asked - self._waiting // self._runs

    @property
    def left(self) -> int:
        """Designs that may still be handed out, per run."""
        return 0 if self.manifest["used_up"] else max(0, self.job.task.budget - self.asked)

    @property
    def done(self) -> bool:
        """Whether nothing is left, and every result is in."""
        return not self.left and not self._waiting

    def places(self, ids: Ids) -> tuple[Tensor, Tensor]:
        """Each id's run and evaluation. One that was never handed out is refused."""
        return places(ids, self._runs, self.ledger.size)

    def values(self, ids: Ids) -> Float[Tensor, "designs values"]:
        """Their variables, objectives and constrained outputs, on the CPU."""
        where = self.places(ids)
        return torch.cat([part[where] for part in self.ledger.records[:3]], 1).cpu()

    def statuses(self, ids: Ids) -> Tensor:
        """On the CPU."""
        return self.ledger.records.status[self.places(ids)].cpu()

    def ids_of(self, status: Status) -> Ids:
        """Run after run."""
        run, evaluation = (
            (self.ledger.filled().records.status == status).cpu().nonzero(as_tuple=True)
        )
        return evaluation * self._runs + run

    def pending(self) -> Trials:
        """The designs that await their result."""
        ids, problem = self.ids_of(Status.PENDING), self.job.problem
        x = self.ledger.records.x[ids % self._runs, ids // self._runs]
        return Trials(
            ids, x.to(problem.device or self.job.device), ids % self._runs, problem.schema
        )

    def result(self) -> Result:
        """Everything so far. Later changes leave it as it is."""
        records, causes, extras = self.ledger.filled()
        # Only a correction changes a finished job's rows, and it leaves these tensors behind first.
        records = tree_map(lambda part: part.to("cpu", copy=not self.done), records)
        return Result(records, dict(causes), dict(extras), self.manifest, self.directory)

    def add_round(
        self,
        x: Float[Tensor, "#runs designs variables"],
        kind: int,
        origin: Tensor | int = 0,
        notes: Float[Tensor, "runs designs notes"] | None = None,
    ) -> None:
        """Designs that are to be evaluated."""
        where = self.ledger.add(x, kind, origin, notes)
        self._waiting += self._runs * x.shape[1]
        self._journal(where)

    def trials_from(self, start: int) -> Trials:
        """The designs that were just added, from this row on."""
        where, problem = (slice(None), slice(start, self.ledger.size)), self.job.problem
        run = np.arange(self._runs)[:, None]
        ids = torch.from_numpy((np.arange(start, self.ledger.size) * self._runs + run).ravel())
        self._latest = (ids.clone(), where) if len(ids) else None
        x = self.ledger.records.x[where].clone(memory_format=torch.contiguous_format).flatten(0, 1)
        owner = torch.from_numpy(run.repeat(self.ledger.size - start))
        return Trials(ids, x.to(problem.device or self.job.device), owner, problem.schema)

    def _locate(self, ids: Ids, pending: bool) -> tuple[Where, tuple[int, ...]]:
        """The rows of these ids, which must all be pending or all finished, and the shape that they make."""
        if pending and self._latest and torch.equal(ids, self._latest[0]):
            return self._latest[1], (self._runs, len(ids) // self._runs)
        where = self.places(ids)
        if len(
            other := ids[(self.ledger.records.status[where] == Status.PENDING).cpu() != pending]
        ):
            again = "has its result already; leave it out, or pass correct=True to replace that"
            raise UsageError(
                f"id {int(other[0])} {again if pending else 'is pending; leave it out'}"
            )
        return where, (len(ids),)

    def enter(
        self, ids: Ids, outputs: Outputs, causes: str | Sequence[str] = "", x: Designs | None = None
    ) -> None:
        """The results of pending designs. `x` is how those were really made, if that is known."""
        (where, shape), ledger, runs = self._locate(ids, pending=True), self.ledger, self._runs
        f, g = (part.to(self.job.device).unflatten(0, shape) for part in outputs[:2])
        status: Tensor | int = Status.OK
        if self._recorder and not self._recorder.was_taken:
            self._writer()
        if x is not None or self.manifest["replaced"]:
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
        self._journal(where)
        self.note_function_state(at_once=self.done)

    def _place_designs(self, ids: Ids, x: Designs | None) -> Tensor:
        """Store these as the rows' designs. It gives the status of each one's result."""
        asked = self.values(ids)[:, : self.job.problem.variables]
        x = asked if x is None else x
        if (moved := (x != asked).any(1)).any():
            where = self.places(ids[moved])
            # Without this, the same `start` would ask for them again.
            self._note_replaced(ids[moved][(self.ledger.records.origin[where] == STARTING).cpu()])
            self.ledger.move(where, x[moved].to(self.job.device))
        doubtful = moved | torch.isin(
            ids, ids.new_tensor([e["id"] for e in self.manifest["replaced"]])
        )
        status = torch.full_like(ids, Status.OK, dtype=torch.int8)
        if doubtful.any():
            status[doubtful.index_put((doubtful,), ~allowed(self.job.problem, x[doubtful]))] = (
                Status.OUTSIDE
            )
        return status.to(self.job.device)

    def _note_replaced(self, ids: Ids) -> None:
        rows = zip(
            ids.tolist(), self.statuses(ids).tolist(), self.values(ids).tolist(), strict=True
        )
        entries = [
            Replaced(
                id=identity,
                time=time.time(),
                status=Status(status).name.lower(),
                values=[value if math.isfinite(value) else None for value in values],
            )
            for identity, status, values in rows
        ]
        self.note(replaced=self.manifest["replaced"] + entries)

    def _reopen(self) -> None:
        """The last result has freed the directory, which a correction needs again."""
        if self.directory and self.done and not self.is_writing:
            self._open(self.directory, same_function=True)
        self._writer()

    def withdraw(self, ids: Ids, keep_failures: bool = False, keep_folders: bool = False) -> None:
        """Make finished rows pending again. What was measured stays in the manifest's `replaced`."""
        self._locate(ids, pending=False)
        if not len(ids):
            return
        self._reopen()
        self._note_replaced(ids[(self.statuses(ids) != Status.FAILED) | keep_failures])
        before, where = self.ledger.withdrawals, self.places(ids)
        self.ledger.reopen(*where)
        self._waiting, self._latest = self._waiting + len(ids), None
        if self._recorder:
            if self.ledger.withdrawals > before:
                drop_checkpoint(self._recorder.directory)
            self._set_aside([] if keep_folders else ids.tolist())
            self._recorder.reopen(self.ledger.filled(), *where)

    def replace(
        self, ids: Ids, outputs: Outputs, causes: str | Sequence[str] = "", x: Designs | None = None
    ) -> None:
        """`enter`, for rows that may have a result already."""
        self.withdraw(
            ids[self.statuses(ids) != Status.PENDING], keep_failures=True, keep_folders=True
        )
        self.enter(ids, outputs, causes, x)

    def add_imports(self, imports: Imports) -> None:
        """As further rows of every run."""
        self.job.check_size(self.ledger.counts[IMPORTED] + len(imports.x))
        self._reopen()
        (x, (f, g, extras, _), status, causes, _), ledger = imports, self.ledger
        first, where = ledger.size, ledger.add(x[None], IMPORTED)
        failed = (status == Status.FAILED).nonzero().flatten().tolist()
        for run in range(self._runs):
            ledger.causes |= {(run, first + row): causes[row] for row in failed}
            ledger.extras |= {
                (run, first + row): noted for row, noted in enumerate(extras) if noted
            }
        ledger.finish(
            where, f.to(self.job.device), g.to(self.job.device), status.to(self.job.device)
        )
        self._journal(where)
