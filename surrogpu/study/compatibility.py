"""Whether a directory belongs to a job."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from surrogpu import algorithms
from surrogpu.algorithms import Algorithm
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.errors import OtherJob, UsageError
from surrogpu.storage.manifest import Manifest
from surrogpu.storage.store import Store

_MUST_MATCH = ("problem", "algorithm", "batch_size", "runs", "seed", "first_run", "streams")


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:120]


def differences(stored: Any, wanted: Any, path: str) -> Iterator[str]:
    """Where two JSON values differ. A setting that only one side has is from another release."""
    if not (isinstance(stored, dict) and isinstance(wanted, dict)):
        if stored != wanted:
            yield f"{path} is {_text(stored)} there and {_text(wanted)} here"
    elif path.startswith("problem.") and list(stored) != list(wanted):
        if path.count(".") > 1:
            yield f"{path} is {_text(stored)} there and {_text(wanted)} here"
        elif stored.keys() == wanted.keys():
            yield f"{path} are in the order {_text(list(stored))} there"
        for side, own, other in (("there", stored, wanted), ("here", wanted, stored)):
            if path.count(".") == 1 and (only := [key for key in own if key not in other]):
                yield f"{path} has {', '.join(only[:5])} only {side}"
    else:
        if not path.startswith("problem") and stored.get("kind") != wanted.get("kind"):
            stored, wanted = {"kind": stored.get("kind")}, {"kind": wanted.get("kind")}
        # A failure_value may be named later, and then holds for the stored rows too.
        for key in (key for key in wanted if key in stored and key != "failure_value"):
            yield from differences(stored[key], wanted[key], f"{path}.{key}")


def check_directory(directory: Path, manifest: Manifest) -> Manifest:
    """The manifest to go on with in this directory. Another job's directory is refused."""
    store = Store(directory)
    if any(folder.exists() and not folder.is_dir() for folder in (directory, *directory.parents)):
        raise UsageError(f"{directory} is a file, or lies in one; name a directory")
    if not store.manifest_path.exists():
        if any(path.exists() for path in (store.parts_path, store.journal_path, store.work_path)):
            raise UsageError(
                f"{directory} holds evaluations but no manifest.json; name another directory"
            )
        return manifest
    stored = store.read_manifest()
    found = [
        text for key in _MUST_MATCH for text in differences(stored.get(key), manifest.get(key), key)
    ]
    if found:
        raise OtherJob(
            f"{directory} holds another job ({'; '.join(found[:3])}); repeat its settings to resume "
            f"it, or name another directory and build on this one with warm_start={str(directory)!r}"
        )
    environments = stored["environments"]
    environments += [entry for entry in manifest["environments"] if entry not in environments]
    return manifest | {
        "chunk": min(stored["chunk"], manifest["chunk"]),
        "first_budget": stored["first_budget"],
        "budget": max(stored["budget"], manifest["budget"]),
        "function": stored["function"],
        "fingerprint": stored["fingerprint"],
        "environments": environments,
        "replaced": stored["replaced"],
    }


def _changes(stored: dict[str, Any], usual: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The settings that turn one described algorithm into another, or a step towards it."""
    for key in stored.keys() & usual.keys() - {"kind"}:
        if not (isinstance(stored[key], dict) and isinstance(usual[key], dict)):
            yield from [(key, stored[key])] if stored[key] != usual[key] else []
        elif stored[key].get("kind") != usual[key].get("kind"):
            yield key, stored[key].get("kind")
        else:
            yield from _changes(stored[key], usual[key])


def usual_algorithm(directory: str | os.PathLike[str]) -> Algorithm:
    """For a call that names none: the one that the directory was begun with, or else the default."""
    store = Store(Path(directory).expanduser())
    if not store.manifest_path.exists():
        return algorithms.get(DEFAULT)
    manifest = store.read_manifest()
    try:
        algorithm = algorithms.get(manifest["name"])
        # A part that is swapped has settings of its own.
        for _ in range(4):
            algorithm = algorithm.replace(
                **dict(_changes(manifest["algorithm"], algorithm.describe()))
            )
    except UsageError:
        raise UsageError(
            f"{directory} was begun with a {manifest['name']} of your own making; pass that algorithm again"
        ) from None
    return algorithm
