"""Evaluations made elsewhere, wherever they come from."""

import os
from pathlib import Path
from typing import Any

from surrogpu.data.imports import Imports, imports_of, read_results
from surrogpu.data.sheets import statuses
from surrogpu.problems import Problem
from surrogpu.result import Result, load


def read_imports(problem: Problem, source: Any) -> Imports:
    """The evaluations in a result, its directory, a table or a file."""
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        source = load(source)
    if isinstance(source, Result):
        shared = problem.schema.variables.keys() | problem.schema.outputs
        labels = {name: source.schema.label(name) for name in shared}
        # A further output of such a name says nothing against a result that is stored as ok.
        labels |= {name: f"{name}_extra" for name in statuses.COLUMNS[2:] if name not in shared}
        source = source.to_frame().rename(columns=labels)
    needed = [*problem.schema.variables, *problem.schema.outputs]
    return imports_of(problem, read_results(problem.schema, source, needed))
