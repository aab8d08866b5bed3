"""Where a job's evaluations go: to the user's directory, or to a fresh one when the need arises."""

__lazy_modules__ = ["surrogpu.study.recorder"]

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from surrogpu.data.records import IMPORTED
from surrogpu.errors import UsageError
from surrogpu.study.job import Job
from surrogpu.study.ledger import Ledger, Where
from surrogpu.study.recorder import Recorder, fresh_directory
from surrogpu.study.same_function import FunctionWatch

AUTOSAVE_SECONDS = 60.0


class Saving:
    """Holds the recorder, if there is one yet. Until then, Arrow and Parquet are not even loaded."""

    def __init__(self, job: Job, autosave: bool) -> None:
        self._problem, self.manifest = job.problem, job.manifest()
        self.autosave = autosave and not job.problem.cheap
        self.recorder: Recorder | None = None
        self._watch = FunctionWatch(job.problem) if self.autosave else None
        self._waited = 0.0

    @property
    def directory(self) -> Path | None:
        """Where the evaluations are being saved."""
        return self.recorder.directory if self.recorder else None

    def open(self, directory: Path, same_function: bool) -> "Recorder":
        """Become the writer of this directory."""
        self._watch = self._watch or FunctionWatch(self._problem)
        self.recorder = Recorder(
            directory.expanduser().resolve(), self.manifest, self._watch, same_function
        )
        self.manifest = self.recorder.manifest
        return self.recorder

    def note(self, **entries: Any) -> None:
        """Keep these in the manifest."""
        if any(self.manifest[key] != value for key, value in entries.items()):
            self.manifest = self.manifest | entries
            if recorder := self.writer():
                recorder.store.write_manifest(self.manifest)

    def note_state(self, at_once: bool = False) -> None:
        """After evaluations: what the function changes by itself must not block a resume."""
        if (
            self._watch
            and self.recorder
            and self.recorder.is_open
            and self._watch.has_new_state(at_once)
        ):
            # On a full disk, the results' own write says so.
            with suppress(OSError):
                self.note(**self._watch.entries(self.manifest["fingerprint"]))

    def writer(self) -> "Recorder | None":
        """The recorder, which must still be open."""
        if self.recorder and not self.recorder.is_open:
            raise UsageError(
                f"this optimiser is closed, or a newer one has taken over {self.directory}; "
                "build an Optimizer with the same arguments to go on"
            )
        return self.recorder

    def journal(self, ledger: Ledger, where: Where) -> None:
        """Put these results on disk. If that fails, everything is saved elsewhere before the error."""
        if not self.recorder or self._problem.cheap:
            return
        try:
            if self.recorder.was_taken:
                raise OSError(f"another process has taken over {self.directory}")
            self.recorder.journal(ledger, where)
        except OSError as error:
            self.recorder.release()
            self.afresh(ledger, temporary=True)
            error.add_note(f"Every finished evaluation is in {self.directory}; resume from there.")
            raise

    def count_time(self, ledger: Ledger, seconds: float) -> None:
        """Note that evaluations have taken this much longer."""
        self._waited += seconds
        if self._waited > AUTOSAVE_SECONDS:
            self.rescue(ledger)

    def rescue(self, ledger: Ledger) -> None:
        """If autosave is on and results are in memory only, save them to a fresh directory."""
        if self.autosave and not self.recorder:
            records = ledger.filled().records
            if (records.status * (records.origin != IMPORTED)).any():
                self.afresh(ledger)

    def afresh(self, ledger: Ledger, temporary: bool = False) -> None:
        """Save everything to a new directory, say where, and go on there."""
        self.open(fresh_directory(temporary), same_function=False).compact(ledger)
        self.note_state(at_once=True)
        print(
            f"surrogpu: saving to {self.directory} (pass it as directory= to resume)",
            file=sys.stderr,
        )
