"""A result's directory. docs/results.md describes the format.

Costly evaluations are appended to a journal and synced; cheap ones go straight to Parquet. Every
other file is written under a temporary name and renamed, so a crash at any moment leaves a whole
state, and nothing relies on the file system's locks.
"""

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surrogpu.errors import UsageError
from surrogpu.evaluation.supervisor import sync
from surrogpu.storage.manifest import FORMAT, Manifest
from surrogpu.storage.migrations import migrated

# A journal frame is a marker, a length and a CRC-32, then an Arrow IPC stream.
_MARKER = b"\xffsurrogpu frame\xff"
_HEADER = struct.Struct("<16sQI")


def _sync_folder(folder: Path) -> None:
    # Windows and some mounts do not open a folder.
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all."""
    # Parquet readers skip names that start with a dot.
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            sync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _frame(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    payload: bytes = sink.getvalue().to_pybytes()
    return _HEADER.pack(_MARKER, len(payload), zlib.crc32(payload)) + payload


class Store:
    """Reads and writes the files of one result. Any number may read while one writes."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest_path = directory / "manifest.json"
        self.journal_path = directory / "journal.bin"
        self.parts_path = directory / "evaluations.parquet"
        # The commands' folders, and the workers' receipts.
        self.work_path = directory / "evaluations"
        # Where the journal's last whole frame ends.
        self.journal_size = 0
        # The manifest lists the files that hold evaluations, so that a lost one is noticed.
        self._written: Any = None
        self._files: list[str] = []

    def read_manifest(self) -> Manifest:
        """The settings and versions that the result was made with."""
        if not self.manifest_path.is_file():
            inside = sorted(str(path.parent) for path in self.directory.glob("*/*/manifest.json"))
            hint = f"; it holds several, such as {inside[0]}" if inside else ""
            raise UsageError(f"{self.directory} is not a surrogpu result (no manifest.json){hint}")
        try:
            manifest: dict[str, Any] = json.loads(self.manifest_path.read_bytes())
            version = int(manifest["format"])
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{self.manifest_path} is not surrogpu's, or is damaged") from None
        if version > FORMAT:
            raise UsageError(
                f"{self.directory} has format {version}, and this surrogpu reads up to {FORMAT}; "
                "upgrade surrogpu"
            )
        self._files = manifest.pop("files", [])
        return migrated(manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        """Replace the manifest."""
        with replacing(self.manifest_path) as file:
            file.write(json.dumps({**manifest, "files": self._files}, indent=2).encode())
        self._written = manifest

    def _list(self, path: Path, listed: bool = True) -> None:
        """A file is listed after it is written, and unlisted before it is removed."""
        if ((name := path.relative_to(self.directory).as_posix()) in self._files) != listed:
            self._files = sorted({*self._files} ^ {name})
            self.write_manifest(self._written)

    def check_files(self) -> None:
        """Refuse a directory that has lost a file of evaluations."""

        def is_lost(name: str) -> bool:
            with suppress(FileNotFoundError):
                return not (self.directory / name).stat().st_size
            return True

        self.read_manifest()
        if lost := list(filter(is_lost, self._files)):
            # A writer may have removed its journal meanwhile.
            self.read_manifest()
            for name in (name for name in lost if name in self._files and is_lost(name)):
                raise UsageError(
                    f"{self.directory / name} held evaluations, and is missing or empty; restore it, "
                    'or to go on without them, take it out of "files" in manifest.json'
                )

    def read_tables(self) -> tuple[list[pa.Table], list[pa.Table]]:
        """The journal's frames, and the Parquet parts."""
        if self.manifest_path.exists():
            self.check_files()
        # In this order, rows that a writer moves between the two reads are seen twice, not never.
        frames = list(self._read_journal())
        try:
            return frames, [pq.ParquetFile(path).read() for path in self._parts()]
        except pa.ArrowInvalid as error:
            raise UsageError(f"a file in {self.parts_path} is damaged: {error}") from None

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """These columns of every stored row, a few rows at a time."""
        self.check_files()
        try:
            for frame in self._read_journal():
                yield from frame.select(columns).to_batches()
            for path in self._parts():
                yield from pq.ParquetFile(path).iter_batches(columns=columns)
        except pa.ArrowInvalid as error:
            raise UsageError(f"a file in {self.parts_path} is damaged: {error}") from None

    def _parts(self) -> list[Path]:
        return sorted(self.parts_path.glob("part-*.parquet"))

    def _read_journal(self) -> Iterator[pa.Table]:
        try:
            journal = self.journal_path.read_bytes()
        except FileNotFoundError:
            journal = b""
        self.journal_size = 0
        while (start := self.journal_size + _HEADER.size) <= len(journal):
            _, length, checksum = _HEADER.unpack_from(journal, self.journal_size)
            payload = journal[start : start + length]
            if not length or zlib.crc32(payload) != checksum:
                # A crash tears only the last frame. Dropping an earlier one would lose the rest.
                if journal.find(_MARKER, start) >= 0:
                    raise UsageError(f"{self.journal_path} is damaged at byte {start}; restore it")
                return
            yield pa.ipc.open_stream(payload).read_all()
            self.journal_size = start + length

    def append(self, table: pa.Table) -> None:
        """Add rows to the journal, durably, over any torn frame that an earlier failure left."""
        frame = _frame(table)
        with self.journal_path.open("ab") as file:
            file.truncate(self.journal_size)
            file.write(frame)
            file.flush()
            sync(file.fileno())
        if not self.journal_size:
            _sync_folder(self.directory)
        self.journal_size += len(frame)
        self._list(self.journal_path)

    def add_part(self, tables: Iterator[pa.Table]) -> None:
        """Add finished rows as a Parquet file."""
        self.parts_path.mkdir(exist_ok=True)
        number = max((int(path.stem[5:]) for path in self._parts()), default=0) + 1
        self._write_part(path := self.parts_path / f"part-{number:06}.parquet", tables)
        self._list(path)

    def filter_parts(self, keep: Callable[[pa.Table], np.ndarray]) -> None:
        """Rewrite the Parquet files that hold any other rows than these."""
        for path in self._parts():
            table = pq.ParquetFile(path).read()
            if not (kept := keep(table)).all():
                self._write_part(path, iter([table.filter(kept)]))

    def _write_part(self, path: Path, tables: Iterator[pa.Table]) -> None:
        first = next(tables)
        # Random doubles neither repeat nor compress, and trying costs most of the time.
        labels = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        options = {"use_dictionary": labels, "compression": "none", "write_statistics": labels}
        with replacing(path) as file, pq.ParquetWriter(file, first.schema, **options) as writer:
            for table in chain([first], tables):
                writer.write_table(table)

    def reset_journal(self, pending: pa.Table) -> None:
        """Leave only the pending rows in the journal, once the finished ones are in Parquet."""
        frame = _frame(pending) if pending.num_rows else b""
        if frame:
            with replacing(self.journal_path) as file:
                file.write(frame)
        self._list(self.journal_path, bool(frame))
        if not frame:
            self.journal_path.unlink(missing_ok=True)
        self.journal_size = len(frame)
