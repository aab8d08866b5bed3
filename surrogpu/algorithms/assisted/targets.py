"""What is modelled, and how predictions become the scores that a search minimises.

The taxonomy is that of Deb, Hussein, Roy and Toscano-Pulido (2019).
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.assisted.reference_points import (
    ReferencePoints,
    directions_in_turn,
    front_frame,
    measured_aims,
)
from surrogpu.algorithms.base import Archive, Designs, Task
from surrogpu.algorithms.evolutionary.evolution import Columns, Scored
from surrogpu.backend.devices import in_blocks
from surrogpu.ops.directions import asf, penalise_infeasible
from surrogpu.ops.distances import lift_anchors, lift_points, nearest_anchor
from surrogpu.ops.dominance import is_non_dominated, total_violation
from surrogpu.ops.ordering import cycle_through, take
from surrogpu.ops.random import Key
from surrogpu.ops.scaling import masked
from surrogpu.settings import Count, Settings, Whole

type Outputs = Float[Tensor, "runs points _"]
type Groups = dict[str, Outputs]
_FRONT_SAMPLE = 200


class View(NamedTuple):
    """One round's modelling task. Each group is one fit, so its outputs can share a correlation.

    `read` turns the groups' values at some designs into scores. `references` are the scores' ASFs.
    """

    groups: Groups
    read: Callable[[Designs, Groups], Scored]
    references: ReferencePoints | None = None


class Targets(Settings):
    """A way to pose the problem to the surrogates."""

    columns: ClassVar[Columns] = "scalars"
    handles_constraints: ClassVar[bool] = True

    @abstractmethod
    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """The task for the next `count` proposals, or for one per direction."""

    def simplest(self, task: Task) -> "Targets":
        """The plainest targets that come to the same on this task."""
        return self


class Constrained(Targets):
    """Targets that model each constraint, or one aggregate of them."""

    constraint_models: Literal["each", "aggregate"] = "each"

    def simplest(self, task: Task) -> Targets:
        """Without constraints the two ways are one."""
        return self if task.constraints else self.model_copy(update={"constraint_models": "each"})

    def with_constraints(
        self,
        archive: Archive,
        name: str,
        values: Outputs,
        scores: Callable[[Outputs], Outputs],
        references: ReferencePoints | None = None,
    ) -> View:
        """A view of `values`, and of the constraints if there are any."""
        groups, constraints = {name: values}, f"{self.constraint_models} constraint"
        if archive.g.shape[2]:
            groups[constraints] = (
                archive.g if self.constraint_models == "each" else _aggregate(archive)
            )

        def read(x: Designs, outputs: Groups) -> Scored:
            violation = (
                total_violation(outputs[constraints])
                if len(groups) > 1
                else x.new_zeros(x.shape[:2])
            )
            return Scored(x, scores(outputs[name]), violation)

        return View(groups, read, references)


def _aggregate(archive: Archive) -> Outputs:
    """ACV: the violation or, where there is none, the sum of the (negative) constraints.

    Each value is first divided by the mean magnitude of that constraint's values of the same sign.
    """
    g = masked(archive.g, archive.valid)
    over, under = (
        (part / (part.sum(1, keepdim=True) / part.sign().sum(1, keepdim=True)))
        .nan_to_num()
        .sum(2, keepdim=True)
        for part in (g.relu(), (-g).relu())
    )
    return torch.where(over > 0, over, -under)


class EachObjective(Constrained):
    """M1-2 and M2-2: the search trades off the predicted objectives."""

    kind: ClassVar[str] = "objectives"
    columns: ClassVar[Columns] = "objectives"

    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """The objectives as they are."""
        return self.with_constraints(archive, "objectives", archive.objectives, lambda f: f)


class FrontDistance(Constrained):
    """One model for all objectives: how far a design lies behind the measured front.

    That is the largest margin by which a front member beats it in every scaled objective. It is
    taken on a log scale, so that the designs near the front differ by more than the SVR's epsilon.
    """

    kind: ClassVar[str] = "front_distance"
    columns: ClassVar[Columns] = "objectives"

    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """A single column, however many objectives there are."""
        low, span = front_frame(Scored.of(archive))
        f = (archive.objectives - low) / span
        on_front = is_non_dominated(f, archive.violation)
        turns = (
            torch.arange(_FRONT_SAMPLE, device=f.device)
            * on_front.sum(1, keepdim=True)
            // _FRONT_SAMPLE
        )
        front = take(f, cycle_through(on_front, archive.size).gather(1, turns))

        def behind(f: Tensor, front: Tensor) -> Tensor:
            return -asf(front, f).amin(1).unsqueeze(2)

        distance = in_blocks(behind, f, front, entries=f[0].numel() * front.shape[1])
        return self.with_constraints(
            archive, "front distance", (distance.relu() * 10).log1p(), lambda f: f
        )


class Directed(Targets):
    """Targets with an ASF per reference direction.

    Args:
        directions: The most reference directions.
        shifted_epochs: After each epoch on the directions, this many aim between them.
    """

    directions: Count | None = None
    shifted_epochs: Whole = 0

    def references(self, archive: Archive, count: int | None) -> ReferencePoints:
        """The next directions in turn."""
        return measured_aims(
            archive, directions_in_turn(archive, self.directions, count, self.shifted_epochs)
        )


class PredictedASF(Directed, Constrained):
    """M1-1 and M2-1: ASFs of the predicted objectives. Roy et al.'s code leaves these unscaled."""

    kind: ClassVar[str] = "predicted_asf"

    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """A column per direction."""
        references = self.references(archive, count)
        return self.with_constraints(
            archive, "objectives", archive.objectives, references.asf, references
        )


class ModelledASF(Directed, Constrained):
    """M3 and M4: a model of each ASF."""

    kind: ClassVar[str] = "modelled_asf"

    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """A column per direction."""
        references = self.references(archive, count)
        return self.with_constraints(
            archive, "asf", references.asf(archive.objectives), lambda f: f, references
        )


def _selection_function(archive: Archive, references: ReferencePoints) -> Outputs:
    return masked(
        penalise_infeasible(references.asf(archive.objectives), archive.violation), archive.valid
    )


class SelectionFunction(Directed):
    """M5: a model of each ASF with the violation folded in."""

    kind: ClassVar[str] = "selection_function"

    def simplest(self, task: Task) -> Targets:
        """Without constraints this is M3."""
        return self if task.constraints else ModelledASF(**dict(self))

    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """A column per direction."""
        references = self.references(archive, count)
        groups = {"selection": _selection_function(archive, references)}
        return View(
            groups,
            lambda x, outputs: Scored(x, outputs["selection"], x.new_zeros(x.shape[:2])),
            references,
        )


class LeastSelectionFunction(Directed):
    """M6: one model of the least selection function over all directions.

    The slides count one model here, where the authors' code fits one per direction. A design's niche
    is the best direction of the evaluated design nearest to it.
    """

    kind: ClassVar[str] = "least_selection_function"
    columns: ClassVar[Columns] = "niched"

    def view(self, task: Task, archive: Archive, count: int | None, key: Key) -> View:
        """The columns are the value and the niche."""
        references = self.references(archive, None)
        least, niche = _selection_function(archive, references).min(2, keepdim=True)
        anchors = lift_anchors(archive.x, archive.valid)

        def read(x: Designs, outputs: Groups) -> Scored:
            nearest = nearest_anchor(lift_points(x), anchors)
            return Scored(
                x,
                torch.cat([outputs["least selection"], take(niche, nearest)], 2),
                x.new_zeros(x.shape[:2]),
            )

        return View({"least selection": least}, read, references)
