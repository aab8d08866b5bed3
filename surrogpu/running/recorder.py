"""Saving a running optimisation to its directory, and picking it up again."""

import json
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import filelock
import numpy as np
import pyarrow as pa
import torch
from jaxtyping import Bool
from torch import Tensor

import surrogpu
from surrogpu.algorithms.base import State, Status
from surrogpu.errors import UsageError
from surrogpu.ops.trees import leaves, with_leaves
from surrogpu.results.records import Causes, Records
from surrogpu.results.store import Store, replacing
from surrogpu.results.tables import from_tables, to_table
from surrogpu.running.ledger import Ledger, Where

# These only decide when files are written, never what a run proposes.
BULK_SECONDS = 30.0
REPLAY_SECONDS = 1.0
LARGEST_JOURNAL = 16 * 2**20

_MUST_MATCH = ("problem", "algorithm", "batch_size", "runs", "seed", "first_run")


def differences(stored: Any, wanted: Any, path: str = "") -> Iterator[str]:
    """Where two JSON values differ. A setting that only one side has is from another release."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        if stored.get("kind") != wanted.get("kind"):
            stored, wanted = {"kind": stored.get("kind")}, {"kind": wanted.get("kind")}
        for key in (key for key in wanted if key in stored):
            yield from differences(stored[key], wanted[key], f"{path}.{key}".lstrip("."))
    elif stored != wanted:
        yield f"{path} is {json.dumps(stored)[:80]} there and {json.dumps(wanted)[:80]} here"


def check_directory(directory: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """The manifest to go on with in this directory. Another job's directory is refused."""
    store = Store(directory)
    if any(folder.exists() and not folder.is_dir() for folder in (directory, *directory.parents)):
        raise UsageError(f"{directory} is a file, or lies in one; name a directory")
    if not store.manifest_path.exists():
        if store.parts_path.exists() or store.journal_path.exists():
            raise UsageError(
                f"{directory} holds evaluations but no manifest.json; name another directory"
            )
        return manifest
    stored = store.read_manifest()
    found = [text for key in _MUST_MATCH for text in differences(stored[key], manifest[key], key)]
    if found:
        raise UsageError(
            f"{directory} holds another job ({'; '.join(found[:3])}); "
            "repeat its settings to resume it, or name another directory"
        )
    environments = stored["environments"]
    environments += [entry for entry in manifest["environments"] if entry not in environments]
    return manifest | {
        "first_budget": stored["first_budget"],
        "budget": max(stored["budget"], manifest["budget"]),
        "function": manifest["function"] or stored["function"],
        "environments": environments,
    }


class Recorder:
    """The one writer of a directory."""

    # A later optimiser in this process takes a directory over, as when a notebook cell is rerun.
    _writers: ClassVar["WeakValueDictionary[Path, Recorder]"] = WeakValueDictionary()

    def __init__(self, directory: Path, manifest: dict[str, Any]) -> None:
        check_directory(directory, manifest)
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"cannot create {directory} ({error.strerror}); name another directory"
            ) from None
        if (earlier := self._writers.get(directory)) is not None:
            earlier.release()
        self._lock = filelock.SoftFileLock(directory / "writer.lock", thread_local=False)
        try:
            self._lock.acquire(timeout=1)
        except filelock.Timeout:
            raise UsageError(
                f"another process is writing {directory}; wait for it, or, if it died on another "
                f"machine, delete {self._lock.lock_file}"
            ) from None
        self._writers[directory] = self
        self.store = Store(directory)
        self.manifest = check_directory(directory, manifest)
        self._checkpoint = directory / "checkpoint.npz"
        self._compacted_at = time.monotonic()
        self._unsaved_work = 0.0
        self._in_parquet = torch.zeros(manifest["runs"], 0, dtype=torch.bool, device="cpu")

    @property
    def is_open(self) -> bool:
        """Whether this is still the directory's writer."""
        return self._lock.is_locked

    def release(self) -> None:
        """Stop being the writer."""
        self._lock.release()

    def open(self, same_function: bool) -> tuple[Records, Causes]:
        """Write the manifest, and give what the directory holds already."""
        frames, parts = self.store.read_tables()
        records, causes = from_tables(self.manifest, frames + parts)
        if (
            not same_function
            and (records.status != Status.PENDING).any()
            and self._function_changed()
        ):
            raise UsageError(
                f"the function, or a value bound to it, has changed since {self.store.directory} was "
                "written; pass same_function=True if the stored values still hold, or name another directory"
            )
        self._in_parquet = torch.zeros_like(records.status, dtype=torch.bool)
        for part in parts:
            run = part["run"].to_numpy() - self.manifest["first_run"]
            self._in_parquet.numpy()[run, part["evaluation"].to_numpy()] = True
        self.store.write_manifest(self.manifest)
        return records, causes

    def _function_changed(self) -> bool:
        return self.store.read_manifest()["function"] not in (None, self.manifest["function"])

    def _table(self, ledger: Ledger, wanted: Bool[Tensor, "runs evaluations"]) -> pa.Table:
        return to_table(self.manifest, ledger.records, ledger.causes, wanted)

    def journal(self, ledger: Ledger, where: Where) -> None:
        """Put these rows on disk now."""
        wanted = torch.zeros_like(ledger.records.status[:, : ledger.size], dtype=torch.bool)
        wanted[where] = True
        self.store.append(self._table(ledger, wanted))

    def tidy(self, ledger: Ledger, progress: tuple[int, State], work: float) -> None:
        """After a round that took `work` seconds to propose, write whatever is due."""
        self._unsaved_work += work
        overdue = ledger.problem.cheap and time.monotonic() - self._compacted_at > BULK_SECONDS
        if overdue or self.store.journal_size > LARGEST_JOURNAL:
            self.compact(ledger)
        if overdue or (self._unsaved_work > REPLAY_SECONDS and not ledger.problem.cheap):
            self.save_state(*progress)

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
            self.store.add_part(self._table(ledger, new.to(pending.device)))
        self._in_parquet = finished
        self.store.reset_journal(waiting)
        self._compacted_at = time.monotonic()

    def save_state(self, rounds: int, state: State) -> None:
        """Keep the algorithm's state after that many rounds. It only spares a resume the replay."""
        arrays = {f"leaf{i}": leaf.cpu().numpy() for i, leaf in enumerate(leaves(state))}
        with replacing(self._checkpoint) as file:
            np.savez(
                file, allow_pickle=False, rounds=rounds, version=surrogpu.__version__, **arrays
            )
        self._unsaved_work = 0.0

    def load_state(self, start: State, most_rounds: int, device: torch.device) -> tuple[int, State]:
        """The kept state and its round count, or (0, start) if there is none that fits."""
        try:
            with np.load(self._checkpoint, allow_pickle=False) as saved:
                names = [f"leaf{i}" for i in range(len(leaves(start)))]
                fits = saved["version"] == surrogpu.__version__ and len(saved) == len(names) + 2
                if fits and saved["rounds"] <= most_rounds:
                    tensors = [torch.from_numpy(saved[name]).to(device) for name in names]
                    return int(saved["rounds"]), with_leaves(start, tensors)
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            pass
        return 0, start
