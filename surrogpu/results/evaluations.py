"""What an optimisation evaluated."""

__lazy_modules__ = [
    "pandas",
    "surrogpu.storage.store",
    "surrogpu.storage.tables",
]

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import pandas
import torch
from jaxtyping import Bool, Float, Int8, Int64
from torch import Tensor

from surrogpu.backend.isolation import one_thread
from surrogpu.data.records import Causes, Extras, Records, Status, Stored
from surrogpu.errors import UsageError
from surrogpu.problems.schema import Schema
from surrogpu.results import indicators, trade_offs
from surrogpu.storage.manifest import Manifest
from surrogpu.storage.store import Store
from surrogpu.storage.tables import Layout


class _FrontTensors(NamedTuple):
    x: Float[Tensor, "points variables"]
    f: Float[Tensor, "points objectives"]
    g: Float[Tensor, "points constraints"]
    evaluation: Int64[Tensor, " points"]


class Front(_FrontTensors):
    """One run's measured, feasible, non-dominated designs, from the best in the first objective."""

    source: tuple["Evaluations", int]

    def to_frame(self) -> pandas.DataFrame:
        """The designs, their outputs and their extras, indexed by evaluation."""
        result, run = self.source
        rows = [result.design(evaluation, run) for evaluation in self.evaluation.tolist()]
        frame = pandas.DataFrame(rows, pandas.Index(self.evaluation.numpy(), name="evaluation"))
        return (
            frame
            if rows
            else frame.reindex(columns=[*result.schema.variables, *result.schema.outputs])
        )


@dataclass(frozen=True, eq=False, repr=False)
class Evaluations:
    """Every evaluation of every run, on the CPU, in the user's units and signs, in the order proposed.

    `causes` says why each failed evaluation failed, and `extras` holds the further outputs, both by
    (run, evaluation). `manifest` holds the problem, the settings and the versions.
    """

    records: Records
    causes: Causes
    extras: Extras
    manifest: Manifest
    directory: Path | None = None

    @classmethod
    @one_thread()
    def read(cls, directory: str | os.PathLike[str]) -> Self:
        """As `surrogpu.load`."""
        store = Store(Path(directory).expanduser().absolute())
        manifest = store.read_manifest()
        frames, parts = store.read_tables()
        return cls(*Layout(manifest).read(frames + parts), manifest, store.directory)

    @cached_property
    def schema(self) -> Schema:
        """The names, units and signs."""
        return Schema.of(self.manifest["problem"])

    @property
    def x(self) -> Float[Tensor, "runs evaluations variables"]:
        """The designs. A choice is the index of its option."""
        return self.records.x

    @property
    def f(self) -> Float[Tensor, "runs evaluations objectives"]:
        """The objectives: NaN where an evaluation failed or is pending."""
        return self.records.f

    @property
    def g(self) -> Float[Tensor, "runs evaluations constraints"]:
        """The constrained outputs. Unnamed ones hold where g <= 0."""
        return self.records.g

    @property
    def status(self) -> Int8[Tensor, "runs evaluations"]:
        """Values of `Status`: 0 pending, 1 ok, 2 failed, 3 measured outside the problem."""
        return self.records.status

    @property
    def feasible(self) -> Bool[Tensor, "runs evaluations"]:
        """Which evaluations succeeded and meet every constraint."""
        return (self.status == Status.OK) & self.schema.within_limits(self.f, self.g)

    def measured(self, run: int = 0) -> Bool[Tensor, " evaluations"]:
        """Which of a run's rows have outputs."""
        self._check_run(run)
        return (self.status[run] == Status.OK) | (self.status[run] == Status.OUTSIDE)

    def __repr__(self) -> str:
        runs, evaluations = self.status.shape
        return (
            f"Result({self.manifest['name']} on {self.manifest['problem']['name']}, {runs=}, "
            f"{evaluations=}, failed={len(self.causes)})"
        )

    def _check_run(self, run: int) -> None:
        if not 0 <= run < len(self.x):
            raise UsageError(f"run must be from 0 to {len(self.x) - 1}, not {run}")

    def of_runs(self, start: int, stop: int, entries: Mapping[str, Any]) -> Self:
        """Only these runs, with other entries in the manifest."""

        def own(notes: dict[tuple[int, int], Any]) -> dict[tuple[int, int], Any]:
            return {
                (run - start, row): note
                for (run, row), note in notes.items()
                if start <= run < stop
            }

        causes, extras = own(self.causes), own(self.extras)
        manifest = cast("Manifest", {**self.manifest, "runs": stop - start, **entries})
        return type(self)(
            Records(*(part[start:stop] for part in self.records)), causes, extras, manifest
        )

    @one_thread()
    def front(self, run: int = 0, at: int | None = None) -> Front:
        """The best designs among a run's first `at` evaluations, or among all.

        Args:
            run: Its index in this result, from 0.
            at: A count of evaluations.

        Returns:
            Their `x`, `f`, `g` and `evaluation`.
        """
        self._check_run(run)
        if at is not None and at < 0:
            raise UsageError(f"at must be a count of evaluations, not {at}")
        f, g = self.f[run, :at], self.g[run, :at]
        feasible = (self.status[run, :at] == Status.OK) & self.schema.within_limits(f, g)
        rows = trade_offs.front_rows(self.schema.minimised(f), feasible)
        front = Front(self.x[run, rows], f[rows], g[rows], rows)
        front.source = self, run
        return front

    def design(self, evaluation: int, run: int = 0) -> dict[str, Any]:
        """One evaluation's variables, outputs and extras, by name.

        Args:
            evaluation: Its place in the run.
            run: Its index in this result, from 0.

        Returns:
            A dict.
        """
        schema, place = self.schema, (run, evaluation)
        return (
            schema.designs(self.x[place].unsqueeze(0))[0]
            | dict(zip(schema.objectives, self.f[place].tolist(), strict=True))
            | dict(zip(schema.constraints, self.g[place].tolist(), strict=True))
            | self.extras.get(place, {})
        )

    @one_thread()
    def indicator(self, name: str, reference: Any, at: indicators.Counts = None) -> Tensor:
        """An indicator of each run's front, at the end or after each count of evaluations in `at`.

        `reference` is a point for "hypervolume", and a front for "igd", "igd_plus", "gd" and
        "epsilon", in the objectives' own signs.

        Args:
            name, reference, at: See above.

        Returns:
            A value per run, or per run and count.
        """
        reference = torch.as_tensor(reference, dtype=torch.float64)
        if reference.shape[-1:] == self.f.shape[-1:]:
            reference = self.schema.minimised(reference)
        return indicators.indicator(
            name, self.schema.minimised(self.f), reference, self.feasible, at
        )

    @one_thread()
    def to_frame(self) -> pandas.DataFrame:
        """A row per evaluation, with the columns of the stored files and a column per extra.

        Returns:
            A pandas DataFrame.
        """
        layout, places = Layout(self.manifest), torch.ones_like(self.status).nonzero(as_tuple=True)
        table = layout.table(Stored(self.records, self.causes, {}), *places)
        frame: pandas.DataFrame = table.drop_columns(layout.own("extras")).to_pandas()
        if not self.extras:
            return frame
        rows = [run * self.status.shape[1] + evaluation for run, evaluation in self.extras]
        return frame.join(
            pandas.DataFrame(list(self.extras.values()), rows), suffixes=("", "_extra")
        )
