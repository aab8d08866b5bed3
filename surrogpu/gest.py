"""surrogpu as a gest-api generator, for Xopt, libEnsemble and optimas. It needs that package."""

from typing import Any

import gest_api
import torch
from gest_api import vocs as gest

from surrogpu.errors import UsageError
from surrogpu.problems import Choice, Integer, Limit, Problem, Real
from surrogpu.running.optimizer import Optimizer

_DIRECTIONS = {gest.MinimizeObjective: "minimise", gest.MaximizeObjective: "maximise"}


def _variable(variable: gest.BaseVariable) -> Real | Choice:
    if isinstance(variable, gest.ContinuousVariable):
        return (Integer if variable.dtype in (int, "int") else Real)(*variable.domain)
    values = variable.values
    if all(type(value) is int for value in values) and max(values) - min(values) < len(values):
        return Integer(min(values), max(values))
    return Choice(sorted(values, key=str))


def _limit(constraint: Any) -> Limit:
    if isinstance(constraint, gest.BoundsConstraint):
        return Limit(at_least=constraint.range[0], at_most=constraint.range[1])
    if isinstance(constraint, gest.LessThanConstraint):
        return Limit(at_most=constraint.value)
    return Limit(at_least=constraint.value)


class Generator(gest_api.Generator):
    """Takes the arguments of `Optimizer`, with a `VOCS` in the problem's place."""

    returns_id = True

    def __init__(self, vocs: gest.VOCS, *arguments: Any, noisy: bool = False, **options: Any):
        self._validate_vocs(vocs)
        self.vocs = vocs
        problem = Problem(
            variables={name: _variable(part) for name, part in vocs.variables.items()},
            objectives={name: _DIRECTIONS[type(part)] for name, part in vocs.objectives.items()},
            constraints={name: _limit(part) for name, part in vocs.constraints.items()},
            noisy=noisy,
        )
        if options.get("runs", 1) != 1:
            raise UsageError("a generator makes one run; leave out runs")
        self.optimizer = Optimizer(problem, *arguments, **options)
        # No driver is working on what an earlier process left pending.
        self._unsent = self.optimizer.pending()

    def _validate_vocs(self, vocs: gest.VOCS) -> None:
        if vocs.has_contextual_variables:
            raise UsageError("contextual variables are not supported; make them observables")
        if not all(type(part) in _DIRECTIONS for part in vocs.objectives.values()):
            raise UsageError("each objective must be MINIMIZE or MAXIMIZE")

    def suggest(self, num_points: int | None = None) -> list[dict[str, Any]]:
        """Exactly that many designs, or a `ValueError` if the budget or the space has fewer left."""
        optimizer, constants = self.optimizer, self.vocs.constants
        wanted = (
            (len(self._unsent) or optimizer.default_count()) if num_points is None else num_points
        )
        if wanted > len(self._unsent):
            self._unsent = self._unsent.join(optimizer.ask(wanted - len(self._unsent)))
        if num_points is not None and not 0 <= wanted <= len(self._unsent):
            raise UsageError(f"{len(self._unsent)} designs are left, not {wanted}; ask for fewer")
        trials, self._unsent = (self._unsent.take(s) for s in (slice(wanted), slice(wanted, None)))
        return [
            design | {name: part.value for name, part in constants.items()} | {"_id": identity}
            for identity, design in zip(trials.ids.tolist(), trials.designs, strict=True)
        ]

    def ingest(self, results: list[dict[str, Any]]) -> None:
        """Those without an `_id` are imported, and cost none of the budget."""
        if imported := [result for result in results if "_id" not in result]:
            self.optimizer.add(imported)
        own = [dict(result) for result in results if "_id" in result]
        self.optimizer.tell([result.pop("_id") for result in own], own)
        self._unsent = self._unsent.take(torch.isin(self._unsent.ids, self.optimizer.pending().ids))

    def finalize(self) -> None:
        """Free the directory. `optimizer.result()` has the result."""
        self.optimizer.close()
