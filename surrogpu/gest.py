"""surrogpu as a gest-api generator, for Xopt, libEnsemble and optimas. It needs that package."""

import math
import os
from typing import Any

import gest_api
import torch
from gest_api import vocs as gest

from surrogpu.errors import UsageError
from surrogpu.evaluation.outcome import plain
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
        self._problem, self._arguments, self._options = problem, arguments, options
        self._optimizer: Optimizer | None = None
        self._process = os.getpid()
        # What a driver is working on. Nobody is on what an earlier process left pending.
        self._sent: set[int] = set()
        if options.get("directory"):
            # A driver may work on a copy or in a fork, and whichever does must find the directory free.
            self.optimizer.close()
            self._optimizer = None
        else:
            self._optimizer = self.optimizer

    @property
    def optimizer(self) -> Optimizer:
        """The one behind this generator. It opens the directory when it is first needed."""
        if not self._optimizer or (self._optimizer.directory and self._process != os.getpid()):
            self._optimizer = Optimizer(self._problem, *self._arguments, **self._options)
            self._process = os.getpid()
        return self._optimizer

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on from the directory, if there is one."""
        if self._optimizer and (directory := self._optimizer.directory):
            return self.__dict__ | {
                "_optimizer": None,
                "_options": self._options | {"directory": directory},
            }
        return self.__dict__

    def _validate_vocs(self, vocs: gest.VOCS) -> None:
        if vocs.has_contextual_variables:
            raise UsageError("contextual variables are not supported; make them observables")
        if not all(type(part) in _DIRECTIONS for part in vocs.objectives.values()):
            raise UsageError("each objective must be MINIMIZE or MAXIMIZE")

    def suggest(self, num_points: int | None = None) -> list[dict[str, Any]]:
        """Exactly that many designs, or a `ValueError` if the budget or the space has fewer left."""
        optimizer, constants = self.optimizer, self.vocs.constants
        unsent = optimizer.pending()
        unsent = unsent.take(~torch.isin(unsent.ids, unsent.ids.new_tensor([*self._sent])))
        wanted = (len(unsent) or optimizer.default_count()) if num_points is None else num_points
        if wanted > len(unsent):
            unsent = unsent.join(optimizer.ask(wanted - len(unsent)))
        if num_points is not None and not 0 <= wanted <= len(unsent):
            raise UsageError(f"{len(unsent)} designs are left, not {wanted}; ask for fewer")
        trials = unsent.take(slice(wanted))
        self._sent.update(trials.ids.tolist())
        return [
            design | {name: part.value for name, part in constants.items()} | {"_id": identity}
            for identity, design in zip(trials.ids.tolist(), trials.designs, strict=True)
        ]

    def ingest(self, results: list[dict[str, Any]]) -> None:
        """Those without an `_id` are imported, and cost none of the budget."""
        optimizer, own, imported = self.optimizer, {}, []
        blank = dict.fromkeys(optimizer.job.problem.schema.outputs, math.nan)
        for result in map(dict, results):
            # Xopt's rows come from a DataFrame, where NaN stands for a missing cell.
            identity, error = (plain(result.pop(key, None)) for key in ("_id", "xopt_error"))
            cause = str(result.pop("xopt_error_str", "")).strip().rpartition("\n")[2]
            result |= blank if error is True or error == 1 else {}
            if identity is None or identity != identity:
                imported.append(result | {"cause": cause} if error == 1 else result)
            elif int(identity) in own:
                raise UsageError(f"id {int(identity)} is given twice; give each id once")
            else:
                own[int(identity)] = result, cause if error == 1 else None
        if imported:
            optimizer.add(imported)
        told = {identity: result for identity, (result, cause) in own.items() if cause is None}
        optimizer.tell(list(told), list(told.values()))
        for identity in own.keys() - told.keys():
            optimizer.fail(identity, own[identity][1] or "failed")
        self._sent -= own.keys()

    def finalize(self) -> None:
        """Free the directory. `optimizer.result()` has the result."""
        self.optimizer.close()
