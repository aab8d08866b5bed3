"""A study's manifest and table, kept in step with its directory."""

__lazy_modules__ = ["surrogpu.storage.recorder", "surrogpu.study.compatibility"]

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import torch

from surrogpu.data.records import IMPORTED, Status, Stored
from surrogpu.errors import UsageError
from surrogpu.evaluation.attempts import note_deaths, set_aside, unread_marks
from surrogpu.storage.manifest import Manifest
from surrogpu.storage.recorder import LARGEST_JOURNAL, Recorder, fresh_directory
from surrogpu.study.compatibility import check_directory
from surrogpu.study.job import Job
from surrogpu.study.ledger import Ledger, Where
from surrogpu.study.same_function import FunctionWatch

# These only decide when files are written, never what a run proposes.
AUTOSAVE_SECONDS, BULK_SECONDS = 60.0, 30.0


class Saved:
    """The part of `Study` that faces the disk. Until it has a directory, Arrow and Parquet are not loaded."""

    def __init__(
        self, job: Job, directory: Path | None, same_function: bool, correct: bool, autosave: bool
    ) -> None:
        self.job, self.manifest = job, job.manifest()
        self.autosave = autosave and not job.problem.cheap
        self._recorder: Recorder | None = None
        self._watch = FunctionWatch(job.problem) if self.autosave or directory else None
        self._waited = 0.0
        # Whether the command is as it was, but for how its folders are read.
        self.is_parse_mended = False
        self.ledger = Ledger(
            job, self._open(directory, same_function, correct) if directory else None
        )

    @property
    def directory(self) -> Path | None:
        """Where the evaluations are being saved."""
        return self._recorder.directory if self._recorder else None

    @property
    def work(self) -> Path | None:
        """The folder for commands' folders and workers' receipts, if evaluations are costly and saved."""
        return (
            self._recorder.store.work_path
            if self._recorder and not self.job.problem.cheap
            else None
        )

    @property
    def is_writing(self) -> bool:
        """Whether it holds a directory now."""
        return bool(self._recorder and self._recorder.is_open)

    def _open(self, directory: Path, same_function: bool, correct: bool = False) -> Stored:
        directory = directory.expanduser().resolve()
        check_directory(directory, self.manifest)
        self._recorder = recorder = Recorder(directory, self.manifest)
        try:
            self.manifest, stored = check_directory(directory, self.manifest), recorder.read()
            self._check_function(stored, same_function, correct)
            recorder.store.write_manifest(self.manifest)
        except BaseException:
            recorder.release()
            raise
        return stored

    def _check_function(self, stored: Stored, vouched_for: bool, correct: bool) -> None:
        watch = self._watch = self._watch or FunctionWatch(self.job.problem)
        changed, (_, _, _, status, *_) = watch.changes_since(self.manifest), stored.records
        self.is_parse_mended = watch.only_parse(changed)
        if changed and not vouched_for:
            has_results = ((status != Status.PENDING) & (stored.records.origin != IMPORTED)).any()
            if has_results and not (correct and self.is_parse_mended):
                names = ", ".join(changed[:5]) + f" and {len(changed) - 5} more" * (
                    len(changed) > 5
                )
                again = "pass correct=True to read every simulation again, " * self.is_parse_mended
                raise UsageError(
                    f"since {self.directory} was written, this has changed: {names}; undo that, name "
                    f"another directory, {again}or pass same_function=True if the stored values still hold"
                )
            if not self.is_parse_mended and self.work:
                # Nothing was recorded yet, so whatever the old function left behind need not stand.
                for mark in unread_marks(self.work):
                    mark.unlink()
                pending = (status == Status.PENDING).T.flatten().nonzero().flatten().tolist()
                self._set_aside(pending)
                # A function that dies at once may still have written to a file that it names.
                for identity in pending * any(not name.startswith("the file ") for name in changed):
                    note_deaths(self.work / str(identity), 0)
        entries = watch.entries(None if changed else self.manifest["fingerprint"])
        self.manifest = cast("Manifest", {**self.manifest, **entries})

    def _set_aside(self, ids: Iterable[int]) -> None:
        for identity in ids if self.work and self.work.exists() else ():
            assert self.work
            set_aside(self.work / str(identity))

    def _writer(self) -> "Recorder | None":
        if self._recorder and not self._recorder.is_open:
            raise UsageError(
                f"this optimiser is closed, or a newer one has taken over {self.directory}; "
                "build an Optimizer with the same arguments to go on"
            )
        return self._recorder

    def note(self, **entries: Any) -> None:
        """Keep these in the manifest."""
        if any(self.manifest.get(key) != value for key, value in entries.items()):
            self.manifest = cast("Manifest", {**self.manifest, **entries})
            if recorder := self._writer():
                recorder.store.write_manifest(self.manifest)

    def note_function_state(self, at_once: bool = False) -> None:
        """After evaluations: what the function changes by itself must not block a resume."""
        if self._watch and self.is_writing and self._watch.has_new_state(at_once):
            # On a full disk, the results' own write says so.
            with suppress(OSError):
                self.note(**self._watch.entries(self.manifest["fingerprint"]))

    def reserve(self, designs: int) -> None:
        """Make sure that this many results can be saved, before they are paid for."""
        if (recorder := self._writer()) and not self.job.problem.cheap:
            recorder.keep_reserve(designs)

    def _journal(self, where: Where) -> None:
        """Put these rows on disk. If that fails, everything is saved elsewhere before the error."""
        if not self._recorder or self.job.problem.cheap:
            return
        run, evaluation = where
        if isinstance(run, slice) or isinstance(evaluation, slice):
            run, offset = torch.ones_like(self.ledger.records.status[where]).nonzero(as_tuple=True)
            evaluation = offset + where[1].start  # type: ignore[union-attr]
        try:
            if self._recorder.was_taken:
                raise OSError(f"another process has taken over {self.directory}")
            self._recorder.journal(self.ledger.filled(), run, evaluation)
        except OSError as error:
            self._recorder.release()
            self.save_afresh(temporary=True)
            error.add_note(f"Every finished evaluation is in {self.directory}; resume from there.")
            raise

    def tidy(self) -> bool:
        """Move results to Parquet if that is due. It gives whether cheap ones have just been saved."""
        if not self._recorder:
            return False
        is_late = (
            self.job.problem.cheap and time.monotonic() - self._recorder.compacted_at > BULK_SECONDS
        )
        if is_late or self._recorder.store.journal_size > LARGEST_JOURNAL:
            self._recorder.compact(self.ledger.filled())
        return is_late

    def count_time(self, seconds: float) -> None:
        """Note that evaluations have taken this much longer."""
        self._waited += seconds
        if self._waited > AUTOSAVE_SECONDS:
            self.rescue()

    def rescue(self) -> None:
        """If autosave is on and results are in memory only, save them to a fresh directory."""
        if self.autosave and not self._recorder:
            records = self.ledger.filled().records
            if (records.status * (records.origin != IMPORTED)).any():
                self.save_afresh()

    def save_afresh(self, temporary: bool = False) -> None:
        """Save everything to a new directory, say where, and go on there."""
        self._open(fresh_directory(temporary), same_function=False)
        assert self._recorder
        self._recorder.compact(self.ledger.filled())
        self.note_function_state(at_once=True)
        print(
            f"surrogpu: saving to {self.directory} (pass it as directory= to resume)",
            file=sys.stderr,
        )

    def close(self) -> None:
        """Move all results to Parquet, and free the directory."""
        if (recorder := self._recorder) and recorder.is_open:
            # The journal of a costly problem is whole as it is, so a full disk may leave it there.
            with suppress(*([] if self.job.problem.cheap else [OSError])):
                try:
                    recorder.free_reserve()
                    recorder.compact(self.ledger.filled())
                finally:
                    recorder.release()
