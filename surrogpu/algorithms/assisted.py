"""Surrogate-assisted algorithms: fit, search the predictions, choose what to evaluate."""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.base import Algorithm, Archive, Designs, State, Task
from surrogpu.algorithms.evolution import Scored, Scorer
from surrogpu.algorithms.infill import Infill
from surrogpu.algorithms.search import FreshSearch, Search
from surrogpu.algorithms.targets import EachOutput, Targets
from surrogpu.errors import UsageError
from surrogpu.ops.designs import DESIGNS
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.repeats import is_repeat
from surrogpu.settings import Count
from surrogpu.surrogates import Surrogate
from surrogpu.surrogates.base import Memory

# How far each design lies outside the region that the search may use: 0 inside.
Region = Callable[[Designs], Float[Tensor, "runs points"]]


class Forecast(NamedTuple):
    """What the surrogates expected of each proposal, and the ASF that it aimed at (see `Picks`)."""

    f: Float[Tensor, "runs picks objectives"]
    violation: Float[Tensor, "runs picks"]
    anchor: Float[Tensor, "runs picks objectives"]
    span: Float[Tensor, "runs picks objectives"]


class AssistedState(NamedTuple):
    """Each group's warm start, and the search's own state."""

    memories: tuple[Memory, ...]
    search: State


class Assisted(Algorithm):
    """A composition of what is modelled, the surrogate, the search and the infill rule.

    Without `initial`, the first design is a population for a search from the parents. For a fresh
    search it is 100 points, as in Roy et al. (2019), or half the budget if that is less.
    """

    kind: ClassVar[str] = "assisted"

    targets: Targets = EachOutput()
    surrogate: Surrogate
    search: Search
    infill: Infill
    initial: Count | None = None
    design: Literal["latin", "sobol", "uniform"] = "latin"

    def check(self, task: Task) -> None:
        """The surrogate is fitted to every evaluation."""
        if (most := self.surrogate.most_points) and task.budget > most:
            raise UsageError(
                f"{self.surrogate.kind} is limited to {most:,} evaluations per run; "
                "lower the budget, or use svr_nsga2 or nsga2"
            )

    def default_batch(self, task: Task) -> int:
        """The infill rule's natural batch, or else the search's population."""
        return self.infill.default_batch(task) or self.search.evolution.size(task)

    def initial_design(self, task: Task, key: Key) -> Designs:
        """See the class."""
        fresh = isinstance(self.search, FreshSearch)
        default = min(100, (task.budget + 1) // 2) if fresh else self.search.evolution.size(task)
        return DESIGNS[self.design](key, self.initial or default, task.variables)

    def start(self, task: Task, key: Key) -> AssistedState:
        """Nothing is fitted yet."""
        blank = tuple(
            torch.zeros(len(key), width, 0, dtype=torch.float64, device=key.device)
            for width in self.targets.widths(task)
        )
        return AssistedState(blank, self.search.start(task, key))

    def propose(
        self, task: Task, state: AssistedState, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, AssistedState]:
        """Search the whole cube."""
        x, _, state = self.plan(task, state, archive, count, key, None)
        return x, state

    def plan(
        self,
        task: Task,
        state: AssistedState,
        archive: Archive,
        count: int,
        key: Key,
        region: Region | None,
    ) -> tuple[Designs, Forecast, AssistedState]:
        """`propose` within a region, with the forecast that a trust region is judged by."""
        groups = zip(self.targets.groups(archive), state.memories, strict=True)
        models = [
            self.surrogate.fit(archive.x, y, archive.valid, memory, fork(fork(key, "fit"), group))
            for group, (y, memory) in enumerate(groups)
        ]

        def predict(x: Designs) -> Scored:
            return Scored(x, *self.targets.read([model.predict(x) for model in models]))

        def predict_within_region(x: Designs) -> Scored:
            assert region is not None
            _, f, violation = predict(x)
            outside = region(x)
            # Being outside ranks behind any predicted violation, which is squeezed below 1.
            return Scored(
                x, f, torch.maximum(violation / (1 + violation), outside + outside.sign())
            )

        scorer = Scorer(
            predict if region is None else predict_within_region, self.surrogate.capturable
        )
        candidates, search_state = self.search.run(
            task, state.search, archive, scorer, count, fork(key, "search")
        )
        repeats = is_repeat(candidates.x, archive.x)
        picks = self.infill.pick(task, candidates, repeats, archive, count, fork(key, "infill"))

        # A search that has nothing new to offer, or no data to go by, explores instead.
        explores = repeats.gather(1, picks.row) | ~archive.valid.any(1, keepdim=True)
        random = uniform(fork(key, "explore"), count, task.variables)
        x, f, violation = predict(
            torch.where(explores.unsqueeze(2), random, candidates.take(picks.row).x)
        )
        state = AssistedState(tuple(model.memory for model in models), search_state)
        return x, Forecast(f, violation, picks.anchor, picks.span), state

    def fusable_work(self, task: Task, batch: int) -> int:
        """Each round breeds a population in every generation."""
        bred = self.search.generations * self.search.evolution.size(task) * task.variables
        return task.budget // batch * bred
