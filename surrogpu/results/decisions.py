"""Choosing among a run's designs, by their measurements or by a model's estimates."""

__lazy_modules__ = ["pandas", "surrogpu.results.analysis"]

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import pandas
import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.backend.isolation import one_thread
from surrogpu.data.records import Status
from surrogpu.errors import UsageError
from surrogpu.ops.penalties import is_penalised
from surrogpu.results import trade_offs
from surrogpu.results.analysis import FEWEST_ROWS, SurrogateAnalysis
from surrogpu.results.evaluations import Evaluations


class _Estimates(NamedTuple):
    """One run's outputs as its surrogate has them, and each one's standard deviation."""

    f: Float[Tensor, "evaluations objectives"]
    g: Float[Tensor, "evaluations constraints"]
    frame: "pandas.DataFrame"


class Decisions(Evaluations):
    """Evaluations, and what follows from them for a choice."""

    @one_thread()
    def knee(self, run: int = 0) -> dict[str, Any]:
        """The design at which the front bulges most, or the most balanced one if it does not.

        Args:
            run: Its index in this result, from 0.

        Returns:
            Its variables and outputs, by name.
        """
        rows, f = self._some_candidates(run, {})
        return self._chosen(int(rows[trade_offs.knee(f)]), run)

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

        Args:
            weights, limits: See above.
            run: Its index in this result, from 0.

        Returns:
            Its variables and outputs, by name.
        """
        rows, f = self._some_candidates(run, limits or {})
        return self._chosen(int(rows[trade_offs.compromise(self.schema, f, weights)]), run)

    @one_thread()
    def shortlist(self, run: int = 0) -> dict[int, dict[str, Any]]:
        """The designs that `knee` and `best` choose among, by evaluation.

        On a noisy problem all three go by the surrogate's estimates. Beside each measured output, a
        design then has `<name>_estimate` and `<name>_estimate_std`.

        Args:
            run: Its index in this result, from 0.

        Returns:
            Each one's variables and outputs, by name.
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
        allowed &= trade_offs.within(schema, self.x[run], f, g, limits)
        of_interest = allowed & (schema.violations(f, g) <= 0).all(1)
        f = schema.minimised(f)
        rows = trade_offs.front_rows(f, of_interest if of_interest.any() else allowed)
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
        """The model of `auto` for every output, fitted to a run's evaluations.

        Args:
            run: Its index in this result, from 0.

        Returns:
            What answers `predict`, `accuracy` and `importance`.
        """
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

        Args:
            run: Its index in this result, from 0.

        Returns:
            A DataFrame, by evaluation.
        """
        schema, (f, g, estimates) = self.schema, self._estimates(run)
        feasible = (self.status[run] == Status.OK) & schema.within_limits(f, g)
        rows = trade_offs.front_rows(schema.minimised(f), feasible)
        frame = estimates.iloc[rows.numpy()].assign(**schema.columns(self.x[run, rows]))
        return frame.rename_axis("evaluation")[[*schema.variables, *estimates]]
