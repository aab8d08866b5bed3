"""Writing a running study to its directory."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import torch
from jaxtyping import Bool, Int64
from torch import Tensor

from surrogpu.data.records import Status, Stored
from surrogpu.errors import UsageError
from surrogpu.storage.lock import claim
from surrogpu.storage.manifest import Manifest
from surrogpu.storage.store import Store
from surrogpu.storage.tables import Layout

AUTOSAVE_FOLDER = "surrogpu-results"
LARGEST_JOURNAL = 16 * 2**20
# Results that can still be written, one by one, after the disk has filled up.
_FRAMES_IN_RESERVE = 64
_NUMBERS_AT_ONCE = 2**22

type Index = Int64[Tensor, " rows"]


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

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        """The manifest gives the columns."""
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
        self.store, self.directory, self._layout = Store(directory), directory, Layout(manifest)
        self._reserve, self._reserved = directory / ".reserve", 0
        self.compacted_at = time.monotonic()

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

    def read(self) -> Stored:
        """What the directory holds already. This comes before any write."""
        frames, parts = self.store.read_tables()
        stored = self._layout.read(frames + parts)
        self._in_parquet = torch.zeros_like(stored.records.status, dtype=torch.bool)
        for part in parts:
            self._in_parquet.numpy()[self._layout.places(part)] = True
        return stored

    def _tables(
        self, stored: Stored, wanted: Bool[Tensor, "runs evaluations"]
    ) -> Iterator[pa.Table]:
        """In slices, so that saving needs little memory of its own."""
        for places in wanted.nonzero().split(_NUMBERS_AT_ONCE // sum(stored.records.widths)):
            yield self._layout.table(stored, *places.T)

    def keep_reserve(self, designs: int) -> None:
        """Hold disk space for the results of this many designs, before they are paid for."""
        size = (sum(self._layout.schema.widths) + 10) * (256 * _FRAMES_IN_RESERVE + 8 * designs)
        if self._reserved < size:
            try:
                # Zeros would take no room on a file system that compresses.
                self._reserve.write_bytes(os.urandom(size))
            except OSError as error:
                self.free_reserve()
                error.add_note(
                    f"Every finished evaluation is in {self.directory}. Make room, and resume."
                )
                raise
            self._reserved = size

    def free_reserve(self) -> None:
        """Give that space back."""
        self._reserve.unlink(missing_ok=True)
        self._reserved = 0

    def journal(self, stored: Stored, run: Index, evaluation: Index) -> None:
        """Put these rows on disk now, in the reserve's place if the disk is full."""
        table = self._layout.table(stored, run, evaluation)
        try:
            self.store.append(table)
        except OSError:
            self.free_reserve()
            self.store.append(table)

    def reopen(self, stored: Stored, run: Index, evaluation: Index) -> None:
        """Store that these rows are pending again. A crash midway leaves them as they were."""
        self.journal(stored, run, evaluation)
        gone = np.zeros(stored.records.status.shape, bool)
        gone[run.numpy(), evaluation.numpy()] = True
        self.store.filter_parts(lambda part: ~gone[self._layout.places(part)])
        self._in_parquet &= ~torch.from_numpy(gone[:, : self._in_parquet.shape[1]])

    def compact(self, stored: Stored) -> None:
        """Move every finished row to Parquet, and leave the pending ones in the journal."""
        pending = stored.records.status == Status.PENDING
        saved = torch.nn.functional.pad(
            self._in_parquet, (0, pending.shape[1] - self._in_parquet.shape[1])
        )
        finished, waiting = (
            ~pending.cpu(),
            self._layout.table(stored, *pending.nonzero(as_tuple=True)),
        )
        if (new := finished & ~saved).any():
            if waiting.num_rows:
                # Without this, a crash between the next two writes could leave holes in a round.
                self.store.append(waiting)
            self.store.add_part(self._tables(stored, new.to(pending.device)))
        self._in_parquet = finished
        self.store.reset_journal(waiting)
        self.compacted_at = time.monotonic()
