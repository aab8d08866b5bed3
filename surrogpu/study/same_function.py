"""Keeping the results of different functions out of one directory."""

import time
from copy import copy
from typing import Any

from surrogpu.evaluation.command import Command
from surrogpu.problems import Problem
from surrogpu.problems.fingerprint import Fingerprint, changes, fingerprint_of, without_state
from surrogpu.problems.fingerprint.digest import digest_of, may_be
from surrogpu.storage.manifest import Manifest

# Looking at the function again may take this share of the time.
_SHARE_OF_TIME = 0.01


class FunctionWatch:
    """A function as it was before the job's first evaluation."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._at_start, self._next_look = problem, problem.fingerprint(), 0.0
        self._digest = ""
        self._state: set[str] = set()

    def entries(self, stored: Fingerprint | None = None) -> dict[str, Any]:
        """For the manifest. Only the parts that a `stored` fingerprint has kept are not state."""
        function, require = self._problem.function, self._problem.require
        if function is None or not self._at_start:
            return {}
        kept = {name: part for name, part in self._at_start.items() if not stored or name in stored}
        self._digest = self._digest or digest_of(function, require)
        return {"function": self._digest, "fingerprint": without_state(kept, self._state)}

    def changes_since(self, manifest: Manifest) -> list[str]:
        """What differs from the function that wrote this manifest."""
        problem = self._problem
        if manifest["fingerprint"] or not manifest["function"] or problem.function is None:
            return changes(manifest["fingerprint"], self._at_start)
        return (
            []
            if may_be(manifest["function"], problem.function, problem.require)
            else ["the function or a value that it holds"]
        )

    def only_parse(self, changed: list[str]) -> bool:
        """Whether these changes are all in how a command's folder is read."""
        if not changed or not isinstance(command := copy(self._problem.function), Command):
            return False
        command.parse = None
        return fingerprint_of({"function": command}).keys().isdisjoint(changed)

    def has_new_state(self, at_once: bool) -> bool:
        """After some evaluations, whether the function has changed any further value by itself."""
        if not self._at_start or (not at_once and time.monotonic() < self._next_look):
            return False
        began, known, now = time.monotonic(), len(self._state), self._problem.fingerprint()
        self._state.update(changes(self._at_start, now), self._at_start.keys() - now.keys())
        self._next_look = began + (time.monotonic() - began) / _SHARE_OF_TIME
        return len(self._state) > known
