"""What is modelled, and how predictions become objectives and a violation."""

from abc import abstractmethod
from typing import ClassVar

from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.base import Archive, Task
from surrogpu.ops.dominance import total_violation
from surrogpu.settings import Settings

Outputs = Float[Tensor, "runs points _"]


class Targets(Settings):
    """Groups of outputs. Each group is one fit, so its outputs can share a correlation."""

    @abstractmethod
    def widths(self, task: Task) -> list[int]:
        """Outputs in each group."""

    @abstractmethod
    def groups(self, archive: Archive) -> list[Outputs]:
        """The values to fit."""

    @abstractmethod
    def read(self, predictions: list[Outputs]) -> tuple[Outputs, Float[Tensor, "runs points"]]:
        """What the search minimises, and the violation."""


class EachOutput(Targets):
    """Every objective and every constraint."""

    kind: ClassVar[str] = "each_output"

    def widths(self, task: Task) -> list[int]:
        """The objectives, then any constraints."""
        return [width for width in (task.objectives, task.constraints) if width]

    def groups(self, archive: Archive) -> list[Outputs]:
        """The objectives, then any constraints."""
        return [outputs for outputs in (archive.f, archive.g) if outputs.shape[2]]

    def read(self, predictions: list[Outputs]) -> tuple[Outputs, Float[Tensor, "runs points"]]:
        """Predicted objectives, and the violation of predicted constraints."""
        f, *constraints = predictions
        return f, total_violation(constraints[0]) if constraints else f.new_zeros(f.shape[:2])
