"""Whether a directory belongs to a job."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from surrogpu import algorithms
from surrogpu.algorithms import Algorithm, TrustRegion
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.errors import OtherJob, UsageError
from surrogpu.settings import Settings
from surrogpu.storage.manifest import Manifest
from surrogpu.storage.store import Store
from surrogpu.version import __version__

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
        "notes": stored["notes"],
    }


def _as_stored(own: Any, usual: Any, stored: Any) -> Any:
    """A setting or a part, with the stored values wherever it has the usual ones."""
    if isinstance(own, dict) and isinstance(usual, dict) and isinstance(stored, dict):
        return {key: _as_stored(own[key], usual.get(key), stored.get(key)) for key in own}
    if not (isinstance(own, Settings) and isinstance(stored, dict)):
        return stored if own == usual else own
    values = dict(own)
    for name, value in own:
        if name not in stored or type(own) is not type(usual):
            continue
        default, kept = getattr(usual, name), stored[name]
        if isinstance(kept, dict) and "kind" in kept and kept["kind"] != _kind(value):
            if value != default:
                continue
            value = default = getattr(type(own)(**values | {name: kept["kind"]}), name)
        values[name] = _as_stored(value, default, kept)
    return type(own)(**values)


def _kind(part: Any) -> str | None:
    return part.describe()["kind"] if isinstance(part, Settings) else None


def algorithm_for(
    directory: str | os.PathLike[str] | None, wanted: str | Algorithm | None
) -> Algorithm:
    """The algorithm that a call means, given what the directory was begun with.

    A call that names none goes on with that. If another release began it, the settings that the call
    leaves at their defaults are the stored ones too, since the defaults may have changed.
    """
    named = (
        wanted
        if isinstance(wanted, Algorithm)
        else algorithms.get(DEFAULT if wanted is None else wanted)
    )
    if (
        directory is None
        or not (store := Store(Path(directory).expanduser())).manifest_path.exists()
    ):
        return named
    manifest = store.read_manifest()
    name, stored = manifest["name"], manifest["algorithm"]
    is_older = manifest["environments"][0]["versions"]["surrogpu"] != __version__
    if wanted is not None and not (is_older and named.name == name):
        return named
    try:
        usual = algorithms.get(name)
        if stored["kind"] == TrustRegion.kind != usual.kind:
            usual = algorithms.get(name, region="adaptive")
        return _as_stored(usual if wanted is None else named, usual, stored)
    except UsageError:
        if wanted is not None:
            return named
        raise UsageError(
            f"{directory} was begun with a {name} of your own making; pass that algorithm again"
        ) from None
