"""What an optimisation gives its user."""

__lazy_modules__ = ["surrogpu.reports.study"]

import os
from pathlib import Path

from surrogpu.backend.isolation import one_thread
from surrogpu.errors import UsageError
from surrogpu.reports.study import write_study
from surrogpu.results.decisions import Decisions


class Result(Decisions):
    """Every evaluation of every run, with the fronts, the choices and the report that follow from them.

    `optimize`, `Optimizer.result` and `load` give one.

    Args:
        records: The tensors behind `x`, `f`, `g` and `status`.
        causes: Why each failed evaluation failed, by (run, evaluation).
        extras: The further outputs, likewise.
        manifest: The problem, the settings and the versions.
        directory: Where it is saved, if anywhere.
    """

    @one_thread()
    def report(self, path: str | os.PathLike[str] | None = None, run: int = 0) -> Path:
        """Write a self-contained page, by default as report.html in the result's directory.

        Args:
            path: Of the page.
            run: Its index in this result, from 0.

        Returns:
            That path.
        """
        self._check_run(run)
        path = Path(path or (self.directory or Path()) / "report.html").expanduser()
        if path.is_dir() or not path.parent.is_dir():
            raise UsageError(f"cannot write {path}; name a file in a folder that exists")
        write_study(path, self, run)
        return path


def load(directory: str | os.PathLike[str]) -> Result:
    """Read a result, finished or still being written. No stored code is run.

    Args:
        directory: Where it is saved.

    Returns:
        All that is there so far.
    """
    return Result.read(directory)
