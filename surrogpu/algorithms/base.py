"""What an algorithm sees, and what it must do. Everything here is minimised in the unit cube."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import torch
from jaxtyping import Bool, Float, Int8, Int64
from torch import Tensor

from surrogpu.backend.effort import Effort
from surrogpu.backend.trees import padded
from surrogpu.data.records import Status
from surrogpu.errors import Unsuitable
from surrogpu.ops.dominance import total_violation
from surrogpu.ops.penalties import is_penalised
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.repeats import RESOLUTION, is_repeat
from surrogpu.ops.scaling import masked
from surrogpu.problems.space import Space
from surrogpu.settings import Settings
from surrogpu.surrogates.base import WarmStart

type Designs = Float[Tensor, "runs points variables"]
# Nested tuples of tensors, runs first.
type State = Any


@dataclass(frozen=True)
class Task:
    """All that an algorithm knows of the problem.

    Args:
        space: The unit cube, with its integers, choices and requirements.
        objectives: Their number.
        constraints: The inequalities on outputs.
        budget: Evaluations per run.
        noisy: Whether a design may be evaluated again.
    """

    space: Space
    objectives: int
    constraints: int
    budget: int
    noisy: bool = False

    @property
    def variables(self) -> int:
        """Axes of the cube."""
        return self.space.dimensions

    def repeats(
        self, x: Designs, known: Designs, resolution: float = RESOLUTION
    ) -> Bool[Tensor, "runs points"]:
        """Which designs would be paid for twice, to no purpose."""
        if self.noisy:
            return torch.zeros_like(x[..., 0], dtype=torch.bool)
        return is_repeat(x, known, resolution)


@dataclass(frozen=True)
class Archive:
    """Every design proposed so far, in that order. Only valid rows' outputs may be used.

    Args:
        x: The designs, in the unit cube.
        f: Their objectives, minimised.
        g: Their constraints, which hold at 0 or less.
        status: Values of `Status`.
        fresh: Which of the last `fresh.shape[1]` rows have finished since the previous proposal.
        earlier: Rows before these, which are left out for an algorithm of ours that reads only news.
    """

    x: Designs
    f: Float[Tensor, "runs points objectives"]
    g: Float[Tensor, "runs points constraints"]
    status: Int8[Tensor, "runs points"]
    fresh: Bool[Tensor, "runs recent"]
    earlier: int = 0

    @property
    def size(self) -> int:
        """Rows per run."""
        return self.earlier + self.x.shape[1]

    @cached_property
    def valid(self) -> Bool[Tensor, "runs points"]:
        """Which rows were evaluated with success."""
        return (self.status == Status.OK) | (self.status == Status.OUTSIDE)

    @cached_property
    def violation(self) -> Float[Tensor, "runs points"]:
        """Total constraint violation; infinity for invalid rows. A design outside is never feasible."""
        violation = total_violation(self.g).add_(self.status == Status.OUTSIDE)
        return violation.masked_fill_(~self.valid, torch.inf)

    @cached_property
    def objectives(self) -> Float[Tensor, "runs points objectives"]:
        """`f` with zeros in the invalid rows."""
        return masked(self.f, self.valid)

    def for_runs(self, runs: Int64[Tensor, " chosen"] | slice) -> "Archive":
        """Only these runs."""
        x, f, g, status, fresh = (
            part[runs] for part in (self.x, self.f, self.g, self.status, self.fresh)
        )
        return Archive(x, f, g, status, fresh, self.earlier)

    def without_penalties(self) -> "Archive":
        """With the rows that hold a penalty in place of a measurement marked as failed."""
        penalised = is_penalised(torch.cat([self.f, self.g], 2), self.valid)
        return replace(self, status=self.status.masked_fill(penalised, Status.FAILED))

    def with_pending(self, x: Designs) -> "Archive":
        """With these designs added as pending, and nothing fresh."""
        size = self.size + x.shape[1]
        f, g, status = (padded(part, size) for part in (self.f, self.g, self.status))
        return Archive(torch.cat([self.x, x], 1), f, g, status, self.fresh[:, :0])

    def news(self) -> "Archive":
        """The last rows, with those that are not fresh marked as pending."""
        recent = slice(self.x.shape[1] - self.fresh.shape[1], None)
        status = self.status[:, recent] * self.fresh
        return Archive(self.x[:, recent], self.f[:, recent], self.g[:, recent], status, self.fresh)


def blank_memory(key: Key) -> WarmStart:
    """A surrogate's memory before any fit."""
    return torch.zeros(len(key), 0, 0, dtype=torch.float64, device=key.device)


def explore_instead(
    x: Designs, repeats: Bool[Tensor, "runs points"], archive: Archive, key: Key
) -> Designs:
    """Random designs in place of repeats, and of all those of a run that has no data to go by."""
    explores = repeats | ~archive.valid.any(1, keepdim=True)
    return torch.where(explores.unsqueeze(2), uniform(fork(key, "explore"), *x.shape[1:]), x)


def initial_size(task: Task, wanted: int | None, published: int) -> int:
    """The published size of an initial design, but never more than half the budget."""
    return wanted or min(published, (task.budget + 1) // 2)


class Algorithm(Settings):
    """Proposes designs. It never evaluates, and all that it remembers is in its state."""

    # Whether it fits models, which a penalty value would ruin.
    uses_models: ClassVar[bool] = True
    handles_constraints: ClassVar[bool] = True
    fewest_objectives: ClassVar[int] = 1

    name: str = ""

    @abstractmethod
    def default_batch(self, task: Task) -> int:
        """Evaluations per run and round, unless the user says otherwise."""

    def batch_after(self, task: Task, evaluations: int) -> int:
        """The default batch, for an algorithm in which it grows."""
        return self.default_batch(task)

    @abstractmethod
    def initial_design(self, task: Task, key: Key) -> Designs:
        """The designs to evaluate before the first proposal."""

    def start(self, task: Task, key: Key) -> State:
        """The state before any evaluation. By default there is nothing to remember."""
        return ()

    @abstractmethod
    def propose(
        self, task: Task, state: State, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, State]:
        """Take in the archive's news, and give `count` more designs for each run."""

    def check(self, task: Task) -> None:
        """Refuse, with a `UsageError`, a task that this algorithm cannot handle."""
        if not self.handles_constraints:
            self.refuse_constraints(task)
        self.refuse_objectives(task, self.fewest_objectives)

    def models_failures(self) -> bool:
        """Whether it judges for itself how near a failure a design may be."""
        return False

    def origins(self) -> list[str]:
        """Names for the ways in which a design can come about."""
        return ["search"]

    def origin(self, state: State, count: int) -> Tensor | int:
        """Which of `origins` gave each of the `count` designs that were just proposed."""
        return 0

    def noted(self) -> list[str]:
        """Names for the numbers that are stored with each design that it proposes."""
        return []

    def notes(
        self, task: Task, state: State, archive: Archive, x: Designs
    ) -> Float[Tensor, "runs points notes"]:
        """Those numbers, for the designs that were just proposed."""
        return x.new_empty(*x.shape[:2], 0)

    def effort(self, task: Task, batch: int) -> Effort:
        """Of a round halfway through the budget. By default, that of a typical search on models."""
        if self.uses_models:
            return Effort(15_000, 1e7)
        return Effort(60, 5 * batch * task.variables)

    def fusable_work(self, task: Task, batch: int) -> int:
        """Variables bred in one run, which decides whether compiling pays."""
        return 0

    def working_numbers(self, task: Task, batch: int) -> int:
        """A generous estimate of the numbers that one run holds at once while it proposes."""
        outputs = task.objectives + task.constraints
        batch = max(batch, *(size or 0 for name, size in self.walk() if name == "population"), 0)
        if not self.uses_models:
            return 60 * max(batch, 100, task.variables) * (task.variables + outputs)
        candidates = (
            60 * max(batch, 100, 10 * task.variables) * (task.variables + 50 * task.objectives)
        )
        return candidates + 20 * task.budget * (task.variables + outputs) + self.dense_systems(task)

    def dense_systems(self, task: Task) -> int:
        """Entries of the square matrices that one run's models keep, with their temporaries."""
        return 4 * (task.objectives + task.constraints) * min(task.budget, 600) ** 2

    def refuse_constraints(self, task: Task) -> None:
        """For an algorithm that has no rule for them."""
        if task.constraints:
            raise Unsuitable(
                f"{self.name or self.kind} cannot handle constraints or thresholds; use auto or tr_nsga2"
            )

    def refuse_objectives(self, task: Task, fewest: int, most: int = 32) -> None:
        """For an algorithm that needs this many."""
        if not fewest <= task.objectives <= most:
            raise Unsuitable(
                f"{self.name or self.kind} handles {fewest} to {most} objectives, not "
                f"{task.objectives}; use auto or nsga2"
            )
