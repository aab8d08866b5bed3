"""What an acquisition function is, and what it is told."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.algorithms.base import Archive, Task
from surrogpu.backend.gradients import Backward, with_backward
from surrogpu.backend.trees import tree_map
from surrogpu.data.records import Status
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key
from surrogpu.ops.scaling import Columns, Rows, low_and_span, masked
from surrogpu.ops.selection import select_survivors
from surrogpu.settings import Settings
from surrogpu.surrogates.gp.posterior import Posterior

type Moments = Float[Tensor, "runs points objectives"]
type Values = Float[Tensor, "runs points"]
# The predicted objectives of the designs in a batch so far, for each of several sets. NaN is no design.
type Picks = Float[Tensor, "runs sets picks objectives"]


@dataclass(frozen=True)
class Context:
    """What is known in one round. Pending designs count as predicted, and noisy ones as estimated.

    Attributes:
        task: The problem's sizes and the budget.
        evaluations: Designs proposed so far, per run.
        posterior: Of the modelled objectives, then the constraints.
        y: The archive's rows of those, in their own units.
        counted: Which rows have a value.
        ranked: The best rows, by front and then crowding.
        on_front: Which of those are feasible and non-dominated.
        key: For this round's random numbers.
    """

    task: Task
    evaluations: int
    posterior: Posterior
    y: Rows
    counted: Bool[Tensor, "runs rows"]
    ranked: Int64[Tensor, "runs best"]
    on_front: Bool[Tensor, "runs best"]
    key: Key

    @classmethod
    def of(
        cls, task: Task, archive: Archive, posterior: Posterior, best: int, key: Key
    ) -> "Context":
        """With this many of the best rows, at most."""
        y, pending = torch.cat([archive.f, archive.g], 2), archive.status == Status.PENDING
        counted = (archive.status == Status.OK) | (pending & archive.valid.any(1, keepdim=True))
        believed = counted if task.noisy else pending
        if len(rows := believed.any(0).nonzero().flatten()):
            estimates = torch.cat(
                [posterior.median(x) for x in archive.x[:, rows].split(256, 1)], 1
            )
            y[:, rows] = torch.where(believed[:, rows, None], estimates, y[:, rows])
        f, g = (y := masked(y, counted)).tensor_split([archive.f.shape[2]], 2)
        violation = (g.relu() / low_and_span(g, counted)[1]).sum(2).masked_fill(~counted, torch.inf)
        ranked, survival_key = select_survivors(f, violation, min(archive.size, best))
        on_front = (survival_key < 2**31) & (take(violation, ranked) == 0)
        return cls(task, archive.size, posterior, y, counted, ranked, on_front, key)

    @property
    def objectives(self) -> int:
        """How many are modelled."""
        return self.y.shape[2] - self.task.constraints

    @cached_property
    def warp(self) -> Any:
        """From the objectives to the units of the predictions, and with `inverse` back."""
        return tree_map(lambda part: part[..., : self.objectives], self.posterior.warp)

    @cached_property
    def front(self) -> Float[Tensor, "runs best objectives"]:
        """In the units of the predictions. Spare places hold each objective's worst value."""
        z = self.warp(self.y[..., : self.objectives])
        worst = torch.add(*low_and_span(z, self.counted))
        return torch.where(self.on_front.unsqueeze(2), take(z, self.ranked), worst)

    @cached_property
    def best(self) -> Columns:
        """Each objective's least value on that front: runs x 1 x objectives."""
        return self.front.amin(1, keepdim=True)


class AcquisitionFunction(Settings):
    """The value of evaluating a design, to be maximised. A new one needs only `forward`.

    The logs of the chances of being feasible and of not failing are added to it.
    """

    @abstractmethod
    def forward(self, mean: Moments, deviation: Moments, context: Any) -> Values:
        """The value of each point.

        Args:
            mean: The predicted objectives, minimised, in units in which the results span about 1.
            deviation: Their standard deviations.
            context: A `Context`, or what `prepare` and `with_picks` have made of it.
        """

    def with_backward(
        self, mean: Moments, deviation: Moments, context: Any
    ) -> tuple[Values, Backward]:
        """`forward`, and its backward pass to the mean and the deviation. By default, autograd's."""
        return with_backward(
            lambda mean, deviation: self.forward(mean, deviation, context), mean, deviation
        )

    def has_backward(self) -> bool:
        """Whether that is in closed form."""
        return type(self).with_backward is not AcquisitionFunction.with_backward and self.is_ours()

    def modelled(self, task: Task, archive: Archive, key: Key) -> Archive:
        """The archive with the objectives that are to be modelled. By default, the problem's."""
        return archive

    def front_points(self, task: Task) -> int:
        """The most points of the front that it takes."""
        return 512

    def prepare(self, context: Context) -> Any:
        """Once in a round, whatever `forward` needs."""
        return context

    def with_picks(self, context: Any, picks: Picks, turns: list[int]) -> Any:
        """What `forward` needs once these designs are in the batch.

        The points will come in as many equal parts as there are sets, each for that turn in the batch.
        """
        return context
