"""What an optimisation evaluated."""

__lazy_modules__ = [
    "pandas",
    "surrogpu.storage.store",
    "surrogpu.storage.tables",
    "surrogpu.results.analysis",
]

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas
import torch
from jaxtyping import Bool, Float, Int8, Int64
from torch import Tensor

from surrogpu.backend.isolation import one_thread
from surrogpu.data.records import Causes, Extras, Records, Status, Stored
from surrogpu.errors import UsageError
from surrogpu.ops.penalties import is_penalised
from surrogpu.problems.schema import Schema
from surrogpu.results import decisions, indicators
from surrogpu.results.analysis import FEWEST_ROWS, SurrogateAnalysis
from surrogpu.storage.store import Store
from surrogpu.storage.tables import Layout


class _FrontTensors(NamedTuple):
    x: Float[Tensor, "points variables"]
    f: Float[Tensor, "points objectives"]
    g: Float[Tensor, "points constraints"]
    evaluation: Int64[Tensor, " points"]


class _Estimates(NamedTuple):
    """One run's outputs as its surrogate has them, and each one's standard deviation."""

    f: Float[Tensor, "evaluations objectives"]
    g: Float[Tensor, "evaluations constraints"]
    frame: "pandas.DataFrame"


class Front(_FrontTensors):
    """One run's measured, feasible, non-dominated designs, from the best in the first objective."""

    source: tuple["Result", int]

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
class Result:
    """Every evaluation of every run, on the CPU, in the user's units and signs, in the order proposed.

    `causes` says why each failed evaluation failed, and `extras` holds the further outputs, both by
    (run, evaluation). `manifest` holds the problem, the settings and the versions.
    """

    records: Records
    causes: Causes
    extras: Extras
    manifest: dict[str, Any]
    directory: Path | None = None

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

    def of_runs(self, start: int, stop: int, entries: Mapping[str, Any]) -> "Result":
        """Only these runs, with other entries in the manifest."""

        def own(notes: dict[tuple[int, int], Any]) -> dict[tuple[int, int], Any]:
            return {
                (run - start, row): note
                for (run, row), note in notes.items()
                if start <= run < stop
            }

        causes, extras = own(self.causes), own(self.extras)
        manifest = self.manifest | {"runs": stop - start, **entries}
        return Result(
            Records(*(part[start:stop] for part in self.records)), causes, extras, manifest
        )

    @one_thread()
    def front(self, run: int = 0, at: int | None = None) -> Front:
        """The best designs among a run's first `at` evaluations, or among all."""
        self._check_run(run)
        if at is not None and at < 0:
            raise UsageError(f"at must be a count of evaluations, not {at}")
        f, g = self.f[run, :at], self.g[run, :at]
        feasible = (self.status[run, :at] == Status.OK) & self.schema.within_limits(f, g)
        rows = decisions.front_rows(self.schema.minimised(f), feasible)
        front = Front(self.x[run, rows], f[rows], g[rows], rows)
        front.source = self, run
        return front

    def design(self, evaluation: int, run: int = 0) -> dict[str, Any]:
        """One evaluation's variables, outputs and extras, by name."""
        schema, place = self.schema, (run, evaluation)
        return (
            schema.designs(self.x[place].unsqueeze(0))[0]
            | dict(zip(schema.objectives, self.f[place].tolist(), strict=True))
            | dict(zip(schema.constraints, self.g[place].tolist(), strict=True))
            | self.extras.get(place, {})
        )

    @one_thread()
    def knee(self, run: int = 0) -> dict[str, Any]:
        """The design at which the front bulges most, or the most balanced one if it does not."""
        rows, f = self._some_candidates(run, {})
        return self._chosen(int(rows[decisions.knee(f)]), run)

    @one_thread()
    def best(
        self,
        weights: Mapping[str, float] | None = None,
        limits: Mapping[str, Any] | None = None,
        run: int = 0,
    ) -> dict[str, Any]:
        """The feasible design that suits these weights best, among those within further limits.

        Weights are by objective, each scaled to its range on the front; left out, they are equal.
        Limits, such as {"mass": "<= 3"}, may be on any numeric variable or output.
        """
        rows, f = self._some_candidates(run, limits or {})
        return self._chosen(int(rows[decisions.compromise(self.schema, f, weights)]), run)

    @one_thread()
    def shortlist(self, run: int = 0) -> dict[int, dict[str, Any]]:
        """The designs that `knee` and `best` choose among, by evaluation.

        On a noisy problem all three go by the surrogate's estimates. Beside each measured output, a
        design then has `<name>_estimate` and `<name>_estimate_std`.
        """
        return {row: self._chosen(row, run) for row in self._candidates(run, {})[0].tolist()}

    def goes_by_estimates(self, run: int = 0) -> bool:
        """Whether the problem is noisy, and the run has enough results for a surrogate."""
        return bool(self.manifest["problem"]["noisy"] and self.measured(run).sum() >= FEWEST_ROWS)

    def _chosen(self, evaluation: int, run: int) -> dict[str, Any]:
        design = self.design(evaluation, run)
        if self.goes_by_estimates(run):
            estimate = self._estimates(run).frame.iloc[evaluation]
            for name in self.schema.outputs:
                design[f"{name}_estimate"] = float(estimate[name])
                design[f"{name}_estimate_std"] = float(estimate[f"{name}_std"])
        return design

    def _candidates(
        self, run: int, limits: Mapping[str, Any]
    ) -> tuple[Int64[Tensor, " points"], Float[Tensor, "points objectives"]]:
        """Their rows, and their minimised objectives."""
        schema, by_estimates = self.schema, self.goes_by_estimates(run)
        f, g = self._estimates(run)[:2] if by_estimates else (self.f[run], self.g[run])
        allowed = (self.status[run] == Status.OK) & schema.within_limits(f, g)
        allowed &= decisions.within(schema, self.x[run], f, g, limits)
        of_interest = allowed & (schema.violations(f, g) <= 0).all(1)
        f = schema.minimised(f)
        rows = decisions.front_rows(f, of_interest if of_interest.any() else allowed)
        return rows, f[rows]

    def _some_candidates(self, run: int, limits: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
        if not len((found := self._candidates(run, limits))[0]):
            wanted = f"keeps to {dict(limits)}; loosen them" if limits else "has been measured yet"
            by = ", going by the estimates" * self.goes_by_estimates(run)
            raise UsageError(f"no feasible design {wanted}{by}")
        return found

    def _modelled(self, run: int) -> Bool[Tensor, " evaluations"]:
        """The measured rows, less those with a value so far out that it would ruin a model."""
        measured, f, g = self.measured(run), self.f[run], self.g[run]
        values = torch.cat([self.schema.minimised(f), self.schema.violations(f, g)], 1)
        rows = measured & ~is_penalised(values[None], measured[None])[0]
        return rows if rows.sum() >= FEWEST_ROWS else measured

    @cached_property
    def _by_run(self) -> dict[tuple[str, int], Any]:
        return {}

    @one_thread()
    def surrogate(self, run: int = 0) -> SurrogateAnalysis:
        """Kriging models of every output, fitted to a run's evaluations."""
        if ("models", run) not in self._by_run:
            rows = self._modelled(run)
            x, f, g = (part[run, rows] for part in (self.x, self.f, self.g))
            self._by_run["models", run] = SurrogateAnalysis(
                self.schema, x, f, g, self.manifest["problem"]["noisy"]
            )
        return self._by_run["models", run]

    def _estimates(self, run: int) -> _Estimates:
        """A row that the models have left out keeps its measurement."""
        if ("estimates", run) not in self._by_run:
            rows, groups = (
                self._modelled(run),
                ([*self.schema.objectives], [*self.schema.constraints]),
            )
            frame = self.surrogate(run).predict(self.x[run, rows])
            frame = frame.set_axis(rows.nonzero()[:, 0].numpy()).reindex(range(len(rows)))
            for names, measured in zip(groups, (self.f[run], self.g[run]), strict=True):
                frame = frame.fillna(pandas.DataFrame(measured.numpy(), columns=names))
            f, g = (torch.tensor(frame[names].to_numpy(float)) for names in groups)
            self._by_run["estimates", run] = _Estimates(f, g, frame)
        return self._by_run["estimates", run]

    @one_thread()
    def estimated_front(self, run: int = 0) -> pandas.DataFrame:
        """For a noisy problem: the evaluated designs that the surrogate puts on the front.

        The outputs are its estimates, each with a `<name>_std`, and not measurements.
        """
        schema, (f, g, estimates) = self.schema, self._estimates(run)
        feasible = (self.status[run] == Status.OK) & schema.within_limits(f, g)
        rows = decisions.front_rows(schema.minimised(f), feasible)
        frame = estimates.iloc[rows.numpy()].assign(**schema.columns(self.x[run, rows]))
        return frame.rename_axis("evaluation")[[*schema.variables, *estimates]]

    @one_thread()
    def report(self, path: str | os.PathLike[str] | None = None, run: int = 0) -> Path:
        """Write a self-contained page, by default as report.html in the result's directory."""
        from surrogpu.reports.study import write_study

        self._check_run(run)
        path = Path(path or (self.directory or Path()) / "report.html").expanduser()
        if path.is_dir() or not path.parent.is_dir():
            raise UsageError(f"cannot write {path}; name a file in a folder that exists")
        write_study(path, self, run)
        return path

    @one_thread()
    def indicator(self, name: str, reference: Any, at: indicators.Counts = None) -> Tensor:
        """An indicator of each run's front, at the end or after each count of evaluations in `at`.

        `reference` is a point for "hypervolume", and a front for "igd", "igd_plus", "gd" and
        "epsilon", in the objectives' own signs.
        """
        reference = torch.as_tensor(reference, dtype=torch.float64)
        if reference.shape[-1:] == self.f.shape[-1:]:
            reference = self.schema.minimised(reference)
        return indicators.indicator(
            name, self.schema.minimised(self.f), reference, self.feasible, at
        )

    @one_thread()
    def to_frame(self) -> pandas.DataFrame:
        """A row per evaluation, with the columns of the stored files and a column per extra."""
        layout, places = Layout(self.manifest), torch.ones_like(self.status).nonzero(as_tuple=True)
        table = layout.table(Stored(self.records, self.causes, {}), *places)
        frame: pandas.DataFrame = table.drop_columns(layout.own("extras")).to_pandas()
        if not self.extras:
            return frame
        rows = [run * self.status.shape[1] + evaluation for run, evaluation in self.extras]
        return frame.join(
            pandas.DataFrame(list(self.extras.values()), rows), suffixes=("", "_extra")
        )


@one_thread()
def load(directory: str | os.PathLike[str]) -> Result:
    """The result in a directory, finished or still being written. No stored code is run."""
    store = Store(Path(directory).expanduser().absolute())
    manifest = store.read_manifest()
    frames, parts = store.read_tables()
    return Result(*Layout(manifest).read(frames + parts), manifest, store.directory)
