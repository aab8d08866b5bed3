"""What an optimisation evaluated."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int8, Int64
from torch import Tensor

from surrogpu.algorithms.base import Status
from surrogpu.errors import UsageError
from surrogpu.results import indicators
from surrogpu.results.records import Causes, Records

if TYPE_CHECKING:
    import pandas


class Front(NamedTuple):
    """One run's measured, feasible, non-dominated designs, in order of the first objective."""

    x: Float[Tensor, "points variables"]
    f: Float[Tensor, "points objectives"]
    g: Float[Tensor, "points constraints"]
    evaluation: Int64[Tensor, " points"]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Every evaluation of every run, on the CPU, in the user's units and in the order proposed.

    `causes` says why each failed evaluation failed, by (run, evaluation). `manifest` holds the
    problem, the settings and the versions.
    """

    records: Records
    causes: Causes
    manifest: dict[str, Any]
    directory: Path | None = None

    @property
    def x(self) -> Float[Tensor, "runs evaluations variables"]:
        """The designs."""
        return self.records.x

    @property
    def f(self) -> Float[Tensor, "runs evaluations objectives"]:
        """The objectives: NaN where an evaluation failed or is pending."""
        return self.records.f

    @property
    def g(self) -> Float[Tensor, "runs evaluations constraints"]:
        """The constraints, which hold where g <= 0."""
        return self.records.g

    @property
    def status(self) -> Int8[Tensor, "runs evaluations"]:
        """Values of `Status`: 0 pending, 1 ok, 2 failed."""
        return self.records.status

    @property
    def feasible(self) -> Bool[Tensor, "runs evaluations"]:
        """Which evaluations succeeded and meet every constraint."""
        return (self.status == Status.OK) & (self.g <= 0).all(2)

    def __repr__(self) -> str:
        runs, evaluations = self.status.shape
        return (
            f"Result({self.manifest['name']} on {self.manifest['problem']['name']}, {runs=}, "
            f"{evaluations=}, failed={len(self.causes)})"
        )

    def front(self, run: int = 0, at: int | None = None) -> Front:
        """The best designs among a run's first `at` evaluations, or among all."""
        if not 0 <= run < len(self.x):
            raise UsageError(f"run must be from 0 to {len(self.x) - 1}, not {run}")
        if at is not None and at < 0:
            raise UsageError(f"at must be a count of evaluations, not {at}")
        f, g = self.f[run, :at], self.g[run, :at]
        rows = ((self.status[run, :at] == Status.OK) & (g <= 0).all(1)).nonzero().flatten()
        rows = rows[torch.from_numpy(indicators.non_dominated(f[rows].numpy(), keep_ties=True))]
        rows = rows[f[rows, 0].argsort(stable=True)]
        return Front(self.x[run, rows], f[rows], g[rows], rows)

    def indicator(self, name: str, reference: Any, at: indicators.Counts = None) -> Tensor:
        """An indicator of each run's front, at the end or after each count of evaluations in `at`.

        `reference` is a point for "hypervolume", and a front for "igd", "igd_plus", "gd" and
        "epsilon".
        """
        return indicators.indicator(name, self.f, reference, self.feasible, at)

    def to_frame(self) -> "pandas.DataFrame":
        """A row per evaluation, with the columns of the stored files."""
        from surrogpu.results.tables import to_table

        everything = torch.ones_like(self.status, dtype=torch.bool)
        frame: pandas.DataFrame = to_table(
            self.manifest, self.records, self.causes, everything
        ).to_pandas()
        return frame


def load(directory: str | os.PathLike[str]) -> Result:
    """The result in a directory, finished or still being written. No stored code is run."""
    from surrogpu.results.store import Store
    from surrogpu.results.tables import from_tables

    store = Store(Path(directory).expanduser().absolute())
    manifest = store.read_manifest()
    frames, parts = store.read_tables()
    return Result(*from_tables(manifest, frames + parts), manifest, store.directory)
