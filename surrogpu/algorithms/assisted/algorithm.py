"""Surrogate-assisted algorithms: fit, search the predictions, choose what to evaluate."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, NamedTuple

import torch
from jaxtyping import Float, Int64
from pydantic import Field
from torch import Tensor

from surrogpu.algorithms.assisted.infill import ClusterWinners, Infill, Offer
from surrogpu.algorithms.assisted.local_rows import local_rows
from surrogpu.algorithms.assisted.reference_points import ReferencePoints
from surrogpu.algorithms.assisted.search import AdaptiveSearch, ParentSearch, Search
from surrogpu.algorithms.assisted.targets import EachObjective, FrontDistance, Groups, Targets, View
from surrogpu.algorithms.base import (
    Algorithm,
    Archive,
    Designs,
    State,
    Task,
    blank_memory,
    explore_instead,
    initial_size,
)
from surrogpu.algorithms.evolutionary.evolution import NSGA2, Evolution, Scored, Scorer
from surrogpu.algorithms.evolutionary.genetic import RealCodedGA
from surrogpu.algorithms.regions import Region
from surrogpu.backend.effort import Effort
from surrogpu.errors import UsageError
from surrogpu.ops.designs import DESIGNS
from surrogpu.ops.directions import reference_directions
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key, fork
from surrogpu.ops.repeats import EXACT, RESOLUTION
from surrogpu.settings import Count, Whole
from surrogpu.surrogates import Model, Surrogate
from surrogpu.surrogates.base import WarmStart


class Prediction(NamedTuple):
    """What the surrogates expected of each proposal, and the ASF that it aimed at. NaN if nothing."""

    f: Float[Tensor, "runs picks objectives"]
    violation: Float[Tensor, "runs picks"]
    references: ReferencePoints
    asf: Float[Tensor, "runs picks"]

    @classmethod
    def blank(cls, task: Task, key: Key, picks: int) -> "Prediction":
        """No expectations."""
        f = torch.full(
            (len(key), picks, task.objectives), torch.nan, dtype=torch.float64, device=key.device
        )
        return cls(f, f[..., 0], ReferencePoints(f, f), f[..., 0])


class Planner(Algorithm):
    """An algorithm that a trust region can hold."""

    @abstractmethod
    def plan(
        self, task: Task, state: State, archive: Archive, count: int, key: Key, region: Region
    ) -> tuple[Designs, Prediction, State]:
        """`propose` within a region, with the prediction that the region is judged by."""

    def epoch(self, task: Task) -> int:
        """Evaluations in which every direction has its turn."""
        return len(reference_directions(task.objectives, dict(self.walk()).get("directions")))

    def propose(
        self, task: Task, state: State, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, State]:
        """Search the whole cube."""
        x, _, state = self.plan(task, state, archive, count, key, None)
        return x, state


class AssistedState(NamedTuple):
    """The warm starts of the objectives' and the constraints' models, and the search's own state."""

    memories: tuple[WarmStart, WarmStart]
    search: State


class Assisted(Planner):
    """A composition of what is modelled, the surrogate, the search and the infill rule.

    Without `initial`, the first design is a population for a search from the parents. Otherwise it
    is 100 points as in Roy et al. (2019). Designs
    that differ by less than `resolution` of every range count as one.

    Args:
        targets: What is modelled.
        surrogate: Any `Surrogate`.
        search: How the predictions are searched.
        infill: Which candidates are evaluated.
        initial: The size of the first design.
        design: Its kind: "latin", "sobol" or "uniform".
        resolution: See above.
        modelled_points: The most evaluations that a model sees, mostly those near the front. By default all.
        modelled_per_variable: Or this many for each variable, if that is more.
    """

    kind: ClassVar[str] = "assisted"

    targets: Targets = EachObjective()
    surrogate: Surrogate
    search: Search
    infill: Infill
    initial: Count | None = None
    design: Literal["latin", "sobol", "uniform"] = "latin"
    resolution: Annotated[float, Field(ge=EXACT, le=1)] = RESOLUTION
    modelled_points: Count | None = None
    modelled_per_variable: Whole = 16

    def _most_modelled(self, variables: int) -> int | None:
        return self.modelled_points and max(
            self.modelled_points, self.modelled_per_variable * variables
        )

    def check(self, task: Task) -> None:
        """The parts must fit each other, and the surrogate is fitted to every evaluation."""
        self._check_parts()
        if not self.targets.handles_constraints:
            self.refuse_constraints(task)
        self.refuse_objectives(task, self.search.evolution.fewest_objectives)
        if (most := self.surrogate.most_points) and task.budget > most:
            raise UsageError(
                f"{self.surrogate.kind} is limited to {most:,} evaluations per run; "
                "lower the budget, or use auto, svr_nsga2 or nsga2"
            )

    def _check_parts(self) -> None:
        targets, search, evolution = self.targets, self.search, self.search.evolution
        evolutions = [
            name for name, kind in Evolution.kinds().items() if kind.columns == targets.columns
        ]
        infills = [name for name, kind in Infill.kinds().items() if kind.columns == targets.columns]
        if isinstance(targets, FrontDistance):
            evolutions, infills = [NSGA2.kind], [ClusterWinners.kind]
        needs = {
            f"evolution={' or '.join(evolutions)}": not evolution.kind
            or evolution.kind in evolutions,
            f"infill={' or '.join(infills)}": not self.infill.kind or self.infill.kind in infills,
            "search=fresh": targets.columns == "objectives" or not isinstance(search, ParentSearch),
            "search=parents": isinstance(targets, EachObjective)
            or not isinstance(search, AdaptiveSearch),
        }
        if missing := [need for need, met in needs.items() if not met]:
            raise UsageError(f"targets={targets.kind} needs {missing[0]}")

    def epoch(self, task: Task) -> int:
        """The directions, or for clusters the search's population."""
        if isinstance(self.infill, ClusterWinners):
            return self.search.evolution.size(task)
        return super().epoch(task)

    def default_batch(self, task: Task) -> int:
        """An epoch, but one design for the generative frameworks, which refit after each."""
        return 1 if isinstance(self.search.evolution, RealCodedGA) else self.epoch(task)

    def initial_design(self, task: Task, key: Key) -> Designs:
        """See the class."""
        size = initial_size(task, self.initial, 100)
        if isinstance(self.search, ParentSearch):
            size = self.initial or self.search.evolution.size(task)
        return DESIGNS[self.design](key, size, task.variables)

    def start(self, task: Task, key: Key) -> AssistedState:
        """Nothing is fitted yet."""
        return AssistedState((blank_memory(key), blank_memory(key)), self.search.start(task, key))

    def modelled_rows(self, archive: Archive) -> Int64[Tensor, "runs rows"] | None:
        """The rows that its models see, unless they see all."""
        most = self._most_modelled(archive.x.shape[2])
        return local_rows(archive, most) if most and archive.size > most else None

    def _fit(
        self, view: View, archive: Archive, valid: Tensor, memories: tuple[WarmStart, ...], key: Key
    ) -> dict[str, Model]:
        x, groups = archive.x, view.groups
        if (rows := self.modelled_rows(archive)) is not None:
            x, valid = take(x, rows), take(valid, rows)
            groups = {name: take(y, rows) for name, y in groups.items()}
            if self.surrogate.remembers_rows:
                memories = (blank_memory(key),) * len(memories)
        return {
            name: self.surrogate.fit(x, y, valid, memory, fork(key, name))
            for (name, y), memory in zip(groups.items(), memories, strict=False)
        }

    def plan(
        self,
        task: Task,
        state: AssistedState,
        archive: Archive,
        count: int,
        key: Key,
        region: Region,
    ) -> tuple[Designs, Prediction, AssistedState]:
        """See `Planner`."""
        if region is None and self.search.unguided(task, count):
            idle = Scorer(
                lambda x: Scored(x, x.new_zeros(*x.shape[:2], task.objectives), x[..., 0] * 0),
                False,
            ).within(task, archive)
            brood, search_state = self.search.run(
                task, state.search, archive, idle, count, fork(key, "search")
            )
            x = explore_instead(
                brood.x, task.repeats(brood.x, archive.x, self.resolution), archive, key
            )
            return x, Prediction.blank(task, key, count), state._replace(search=search_state)
        view = self.targets.view(task, archive, count, fork(key, "view"))
        valid, search_state = self.search.training_rows(state.search, archive, count)
        models = self._fit(view, archive, valid, state.memories, fork(key, "fit"))

        def predict(x: Designs) -> Groups:
            return {name: model.predict(x) for name, model in models.items()}

        like_truth = isinstance(self.targets, EachObjective)
        scorer = Scorer(
            lambda x: view.read(x, predict(x)), self.surrogate.is_capturable(), like_truth
        )
        scorer = scorer.within(task, archive, region)
        candidates, search_state = self.search.run(
            task, search_state, archive, scorer, count, fork(key, "search")
        )
        candidates = self.infill.refine(candidates, scorer, archive, count, fork(key, "refine"))
        repeats = task.repeats(candidates.x, archive.x, self.resolution)
        picks = self.infill.pick(
            Offer(candidates, repeats, view.references), archive, count, fork(key, "infill")
        )
        x = explore_instead(
            take(candidates.x, picks.row), repeats.gather(1, picks.row), archive, key
        )

        outputs = predict(x)
        proposed = view.read(x, outputs)
        f = outputs.get("objectives", Prediction.blank(task, key, count).f)
        asf = picks.asf.masked_fill(repeats.gather(1, picks.row), torch.nan)
        first, second, *_ = *(model.memory for model in models.values()), state.memories[1]
        state = AssistedState((first, second), self.search.remember(search_state, proposed))
        return x, Prediction(f, proposed.violation, picks.references, asf), state

    def dense_systems(self, task: Task) -> int:
        """A surrogate with a limit on its points factorises them all."""
        if not self.surrogate.most_points:
            return super().dense_systems(task)
        points = min(task.budget, self._most_modelled(task.variables) or task.budget)
        is_shared = dict(self.surrogate).get("shared", True)
        return 3 * points**2 * (1 if is_shared else task.objectives + task.constraints)

    def effort(self, task: Task, batch: int) -> Effort:
        """A fit, and the generations of each search."""
        surrogate, search, evolution = self.surrogate, self.search, self.search.evolution
        sizes = (
            min(task.budget // 2, self._most_modelled(task.variables) or task.budget),
            task.objectives + task.constraints,
        )
        members = max(evolution.size(task), batch)
        generation = evolution.effort(task, members) + surrogate.prediction_effort(*sizes, members)
        if surrogate.is_capturable() and not isinstance(search, ParentSearch):
            generation = generation.as_graph()
        searches = batch if isinstance(evolution, RealCodedGA) else 1
        return surrogate.fit_effort(*sizes) + generation * (
            searches * (search.length(task) + self.infill.steps())
        )

    def fusable_work(self, task: Task, batch: int) -> int:
        """Each round breeds a population in every generation."""
        return (
            task.budget
            // batch
            * self.search.length(task)
            * self.search.evolution.size(task)
            * task.variables
        )
