"""Saving a running optimisation to its directory, and picking it up again."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import torch
from jaxtyping import Bool, Int64
from torch import Tensor

from surrogpu.data.records import IMPORTED, Status, Stored
from surrogpu.errors import UsageError
from surrogpu.evaluation.attempts import note_deaths, set_aside
from surrogpu.parallel.checkpoint import save_states
from surrogpu.parallel.team import Team
from surrogpu.running.unread import forget_unread
from surrogpu.storage.lock import claim
from surrogpu.storage.store import Store
from surrogpu.storage.tables import Layout
from surrogpu.study.compatibility import check_directory
from surrogpu.study.ledger import Ledger, Where
from surrogpu.study.same_function import FunctionWatch

AUTOSAVE_FOLDER = "surrogpu-results"
# These only decide when files are written, never what a run proposes.
BULK_SECONDS = 30.0
REPLAY_SECONDS = 1.0
LARGEST_JOURNAL = 16 * 2**20
# Results that can still be written, one by one, after the disk has filled up.
_FRAMES_IN_RESERVE = 64
_NUMBERS_AT_ONCE = 2**22


def fresh_directory(temporary: bool = False) -> Path:
    """A new folder under the working one or, failing that, among the system's temporary files."""
    with suppress(OSError):
        if not temporary:
            Path(AUTOSAVE_FOLDER).mkdir(exist_ok=True)
            stamp = time.strftime("%Y-%m-%d-%H%M%S-")
            return Path(tempfile.mkdtemp(prefix=stamp, dir=AUTOSAVE_FOLDER))
    return Path(tempfile.mkdtemp(prefix="surrogpu-"))


class Recorder:
    """The one writer of a directory."""

    # A later optimiser in this process takes a directory over, as when a notebook cell is rerun.
    _writers: ClassVar["WeakValueDictionary[Path, Recorder]"] = WeakValueDictionary()

    def __init__(
        self, directory: Path, manifest: dict[str, Any], watch: FunctionWatch, same_function: bool
    ) -> None:
        """`stored` is what the directory holds already."""
        check_directory(directory, manifest)
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"cannot create {directory} ({error.strerror}); name another directory"
            ) from None
        if (earlier := self._writers.get(directory)) is not None:
            earlier.release()
        self._lock = claim(directory)
        self._writers[directory] = self
        self.store, self.directory = Store(directory), directory
        self._reserve, self._reserved = directory / ".reserve", 0
        self._compacted_at, self._unsaved_work = time.monotonic(), 0.0
        try:
            self.manifest = check_directory(directory, manifest)
            self._layout = Layout(self.manifest)
            self.stored = self._read()
            self._check_function(watch, same_function)
            self.store.write_manifest(self.manifest)
        except BaseException:
            self.release()
            raise

    @property
    def is_open(self) -> bool:
        """Whether this is still the directory's writer."""
        return self._lock.is_locked and not self.was_taken

    @property
    def was_taken(self) -> bool:
        """Whether another process took this one for dead, as it may after a long suspension."""
        return self._lock.is_locked and self._lock.compromise is not None

    def release(self) -> None:
        """Stop being the writer."""
        if self.is_open:
            self._reserve.unlink(missing_ok=True)
        self._lock.release()

    def _read(self) -> Stored:
        frames, parts = self.store.read_tables()
        stored = self._layout.read(frames + parts)
        self._in_parquet = torch.zeros_like(stored.records.status, dtype=torch.bool)
        for part in parts:
            self._in_parquet.numpy()[self._layout.places(part)] = True
        return stored

    def _check_function(self, watch: FunctionWatch, vouched_for: bool) -> None:
        records, changed = self.stored.records, watch.changes_since(self.manifest)
        self.is_parse_mended = watch.only_parse(changed)
        if changed and not vouched_for:
            if ((records.status != Status.PENDING) & (records.origin != IMPORTED)).any():
                names = ", ".join(changed[:5]) + f" and {len(changed) - 5} more" * (
                    len(changed) > 5
                )
                raise UsageError(
                    f"since {self.directory} was written, this has changed: {names}; undo that, name "
                    "another directory, or pass same_function=True if the stored values still hold"
                )
            # Nothing was recorded yet, so whatever the old function left behind need not stand.
            if not self.is_parse_mended:
                forget_unread(self.store.work_path)
            self._set_aside(*(records.status == Status.PENDING).nonzero(as_tuple=True))
        self.manifest |= watch.entries(None if changed else self.manifest["fingerprint"])

    def _set_aside(self, run: Int64[Tensor, " rows"], evaluation: Int64[Tensor, " rows"]) -> None:
        if self.store.work_path.exists():
            for identity in (evaluation * self.manifest["runs"] + run).tolist():
                set_aside(place := self.store.work_path / str(identity))
                note_deaths(place, 0)

    def _table(self, ledger: Ledger, wanted: Bool[Tensor, "runs evaluations"]) -> pa.Table:
        return self._layout.table(ledger.filled(), *wanted.nonzero(as_tuple=True))

    def _tables(
        self, ledger: Ledger, wanted: Bool[Tensor, "runs evaluations"]
    ) -> Iterator[pa.Table]:
        """In slices, so that saving needs little memory of its own."""
        size = _NUMBERS_AT_ONCE // sum(ledger.problem.schema.widths)
        for places in wanted.nonzero().split(size):
            yield self._layout.table(ledger.filled(), *places.T)

    def keep_reserve(self, ledger: Ledger, designs: int) -> None:
        """Hold disk space for the results of this many designs, before they are paid for."""
        columns = sum(ledger.problem.schema.widths) + 10
        size = columns * (256 * _FRAMES_IN_RESERVE + 8 * designs)
        if self._reserved < size:
            try:
                # Zeros would take no room on a file system that compresses.
                self._reserve.write_bytes(os.urandom(size))
            except OSError as error:
                self._reserve.unlink(missing_ok=True)
                error.add_note(
                    f"Every finished evaluation is in {self.directory}. Make room, and resume."
                )
                raise
            self._reserved = size

    def journal(self, ledger: Ledger, where: Where) -> None:
        """Put these rows on disk now, in the reserve's place if the disk is full."""
        run, evaluation = where
        if isinstance(run, slice) or isinstance(evaluation, slice):
            every = torch.ones_like(ledger.records.status[where])
            run, offset = every.nonzero(as_tuple=True)
            evaluation = offset + where[1].start  # type: ignore[union-attr]
        table = self._layout.table(ledger.filled(), run, evaluation)
        try:
            self.store.append(table)
        except OSError:
            self._reserve.unlink(missing_ok=True)
            self._reserved = 0
            self.store.append(table)

    def reopen(
        self, ledger: Ledger, run: Int64[Tensor, " rows"], evaluation: Int64[Tensor, " rows"]
    ) -> None:
        """Store that these rows are pending again. A crash midway leaves them as they were."""
        self._set_aside(run, evaluation)
        self.journal(ledger, (run, evaluation))
        gone = np.zeros((self.manifest["runs"], ledger.size), bool)
        gone[run.numpy(), evaluation.numpy()] = True
        self.store.filter_parts(lambda part: ~gone[self._layout.places(part)])
        self._in_parquet &= ~torch.from_numpy(gone[:, : self._in_parquet.shape[1]])

    def tidy(self, ledger: Ledger, team: Team, work: float) -> None:
        """After a round that took `work` seconds to propose, write whatever is due."""
        self._unsaved_work += work
        overdue = ledger.problem.cheap and time.monotonic() - self._compacted_at > BULK_SECONDS
        if overdue or self.store.journal_size > LARGEST_JOURNAL:
            self.compact(ledger)
        if overdue or (self._unsaved_work > REPLAY_SECONDS and not ledger.problem.cheap):
            save_states(self.directory, team)
            self._unsaved_work = 0.0

    def compact(self, ledger: Ledger) -> None:
        """Move every finished row to Parquet, and leave the pending ones in the journal."""
        pending = ledger.pending()
        saved = torch.nn.functional.pad(
            self._in_parquet, (0, ledger.size - self._in_parquet.shape[1])
        )
        finished = ~pending.cpu()
        waiting = self._table(ledger, pending)
        if (new := finished & ~saved).any():
            if waiting.num_rows:
                # Without this, a crash between the next two writes could leave holes in a round.
                self.store.append(waiting)
            self.store.add_part(self._tables(ledger, new.to(pending.device)))
        self._in_parquet = finished
        self.store.reset_journal(waiting)
        self._compacted_at = time.monotonic()

    def close(self, ledger: Ledger, team: Team) -> None:
        """Compact, keep the states, and free the directory."""
        # The journal of a costly problem is whole as it is, so a full disk may leave it there.
        with suppress(*([] if ledger.problem.cheap else [OSError])):
            try:
                self._reserve.unlink(missing_ok=True)
                self.compact(ledger)
                save_states(self.directory, team)
            finally:
                self.release()
