"""Which jobs of a multirun have nothing left to do, so that they need not queue again."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from surrogpu.data.records import IMPORTED, Status
from surrogpu.problems import Problem
from surrogpu.problems.fingerprint.parts import hashed
from surrogpu.result import load
from surrogpu.storage.store import Store
from surrogpu.study.same_function import FunctionWatch

_NAME = ".finished.json"


def _digest(settings: dict[str, Any]) -> str:
    named = [(settings.get("problem") or {}).get("file"), settings["start"], settings["warm_start"]]
    paths = [Path(name).expanduser() for name in named if isinstance(name, str)]
    return hashed(
        [
            json.dumps(settings, sort_keys=True),
            [hashed(path.read_bytes()) for path in paths if path.is_file()],
        ]
    )


def _has_spent_its_budget(folder: Path) -> bool:
    result = load(folder)
    asked = int((result.records.origin[0] != IMPORTED).sum())
    is_handed_out = result.manifest["used_up"] or asked >= result.manifest["budget"]
    return is_handed_out and not (result.status == Status.PENDING).any()


def note_finished(folder: Path, settings: dict[str, Any]) -> None:
    """After a job that ended without an error."""
    results = [
        path.parent
        for path in folder.rglob("manifest.json")
        if "evaluations" not in path.relative_to(folder).parts
    ]
    if settings["action"] != "run" or settings["retry_failed"] or not results:
        return
    if not settings["time_limit"] or all(map(_has_spent_its_budget, results)):
        names = [str(result.relative_to(folder)) for result in results]
        (folder / _NAME).write_text(json.dumps({"digest": _digest(settings), "results": names}))


@cache
def _watch(file: Path) -> FunctionWatch:
    return FunctionWatch(Problem.from_yaml(file))


def is_finished(folder: Path, settings: dict[str, Any]) -> bool:
    """With these very settings, files and function. In any doubt the job runs, and says what is amiss."""
    with suppress(Exception):
        noted = json.loads((folder / _NAME).read_text())
        file = (settings.get("problem") or {}).get("file")
        for store in (Store(folder / name) for name in noted["results"]):
            store.check_files()
            if file and _watch(Path(file).expanduser().absolute()).changes_since(
                store.read_manifest()
            ):
                return False
        return bool(noted["digest"] == _digest(settings))
    return False
