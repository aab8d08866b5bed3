"""Trust regions around the evaluated designs (Roy, Hussein, Blank and Deb, EMO 2019)."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal, NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.algorithms.assisted.algorithm import Planner, Prediction
from surrogpu.algorithms.base import Algorithm, Archive, Designs, State, Task
from surrogpu.algorithms.regions import Balls, Region, Shell
from surrogpu.backend.devices import per_run
from surrogpu.backend.effort import Effort
from surrogpu.backend.trees import padded, tree_map
from surrogpu.ops.distances import lift_anchors, lift_points, nearest_anchor, squared_distances
from surrogpu.ops.hypervolume import hypervolume_gain
from surrogpu.ops.ordering import take
from surrogpu.ops.random import Key
from surrogpu.ops.scaling import low_and_span
from surrogpu.settings import Count, NonNegative, Positive, Probability, Settings

# Exact hypervolume costs exponentially more with each objective.
MOST_OBJECTIVES_FOR_HYPERVOLUME = 4
RADIUS = "trust_radius"


class RegionRule(Settings):
    """Where the search may look, and how that changes. Radii are in diagonals of the cube."""

    @abstractmethod
    def start(self, task: Task, key: Key) -> State:
        """The state before any evaluation."""

    @abstractmethod
    def update(
        self, task: Task, state: State, archive: Archive, epoch: int
    ) -> tuple[Region, State]:
        """Take in the archive's news, and give the region for the next search."""

    @abstractmethod
    def remember(self, state: State, prediction: Prediction) -> State:
        """Note what was just proposed."""

    @abstractmethod
    def radius(
        self, task: Task, state: State, archive: Archive, x: Designs
    ) -> Float[Tensor, "#runs #points"]:
        """The radius under which each of these designs was just proposed."""


class Progress(NamedTuple):
    """The proposals so far, and R_trust."""

    proposed: Int64[Tensor, "runs 1"]
    radius: Float[Tensor, "runs 1"]


class ShrinkingRadius(RegionRule):
    """The slides' fixed schedule: R_prox <= distance to the nearest evaluated design <= R_trust.

    The factors are the slides'; the floor on R_trust is from the authors' code.

    Args:
        initial_radius: R_trust at first, in diagonals of the cube.
        shrink: Its factor after each epoch.
        proximity: R_prox, as a share of it.
        smallest_radius: Its floor.
    """

    kind: ClassVar[str] = "schedule"

    initial_radius: Positive = 1.0
    shrink: Probability = 0.75
    proximity: Probability = 0.1
    smallest_radius: NonNegative = 0.01

    def start(self, task: Task, key: Key) -> Progress:
        """Nothing is proposed yet."""
        proposed = key.new_zeros(len(key), 1)
        return Progress(proposed, proposed.double())

    def update(
        self, task: Task, state: Progress, archive: Archive, epoch: int
    ) -> tuple[Region, Progress]:
        """The radius shrinks after each epoch."""
        initial, shrink, smallest, proximity = (
            per_run(setting, archive.x.device, 2)
            for setting in (self.initial_radius, self.shrink, self.smallest_radius, self.proximity)
        )
        radius = (initial * shrink ** (state.proposed // epoch)).maximum(smallest)
        trust = radius * math.sqrt(task.variables)
        shell = Shell(lift_anchors(archive.x, archive.valid), trust * proximity, trust)
        return shell, state._replace(radius=radius)

    def remember(self, state: Progress, prediction: Prediction) -> Progress:
        """Count them."""
        return state._replace(proposed=state.proposed + prediction.asf.shape[1])

    def radius(self, task: Task, state: Progress, archive: Archive, x: Designs) -> Tensor:
        """R_trust."""
        return state.radius


class Radii(NamedTuple):
    """For each row of the archive, its radius and the prediction that it was proposed with."""

    radius: Float[Tensor, "runs points"]
    prediction: Prediction


class AdaptiveRadii(RegionRule):
    """A ball around each evaluated design, which grows or shrinks with the surrogate's record.

    The ratio of true to predicted improvement is PI_HV (`indicator="hv"`) or PI_ASF (`"asf"`)
    between feasible designs, and PI_CV between infeasible ones. Left out, the indicator is PI_HV
    up to four objectives. A framework that predicts no objectives always gets PI_ASF.

    The two factors and the two ratios are the slides' c1, c2, r1 and r2. With the values of the authors'
    code the region never binds: every ball starts as large as the cube, and a design shrinks only five.

    Args:
        indicator: See above.
        initial_radius: Of a new ball, in diagonals of the cube.
        largest_radius: The most that one grows to. One that starts larger does not grow.
        shrink: The factor for a ratio under `shrink_below`.
        grow: The factor for a ratio over `grow_above`.
        shrink_below, grow_above: Those two ratios.
        neighbours: The nearest balls that a new design updates.
    """

    kind: ClassVar[str] = "adaptive"

    indicator: Literal["hv", "asf"] | None = None
    initial_radius: Positive = 0.3
    largest_radius: Positive = 0.3
    shrink: Probability = 0.6
    grow: Positive = 1.2
    shrink_below: NonNegative = 0.1
    grow_above: NonNegative = 0.5
    neighbours: Count = 100

    def start(self, task: Task, key: Key) -> Radii:
        """No rows yet."""
        prediction = Prediction.blank(task, key, 0)
        return Radii(prediction.asf, prediction)

    def remember(self, state: Radii, prediction: Prediction) -> Radii:
        """Keep the prediction until the evaluation arrives."""
        return Radii(
            state.radius, tree_map(lambda a, b: torch.cat([a, b], 1), state.prediction, prediction)
        )

    def update(
        self, task: Task, state: Radii, archive: Archive, epoch: int
    ) -> tuple[Region, Radii]:
        """The region is the union of the balls."""
        runs, size = archive.valid.shape
        diagonal = math.sqrt(task.variables)
        initial = per_run(self.initial_radius, archive.x.device, 2) * diagonal
        radius = torch.cat([state.radius, initial.expand(runs, size - state.radius.shape[1])], 1)
        # The initial design has no prediction. NaN ratios leave every radius as it is.
        prediction = tree_map(lambda kept: padded(kept, size, fill=torch.nan), state.prediction)
        if archive.fresh.shape[1]:
            radius = self._adapt(task, radius, prediction, archive)

        to_farthest_corner = torch.maximum(archive.x, 1 - archive.x).norm(dim=2)
        if (archive.valid & (radius > to_farthest_corner)).any(1).all():
            return None, Radii(radius, prediction)
        anchors = lift_anchors(archive.x, archive.valid)
        anchors[:, -1] -= radius.square()
        return Balls(anchors), Radii(radius, prediction)

    def radius(self, task: Task, state: Radii, archive: Archive, x: Designs) -> Tensor:
        """That of the nearest evaluated design."""
        nearest = nearest_anchor(lift_points(x), lift_anchors(archive.x, archive.valid))
        return state.radius.gather(1, nearest) / math.sqrt(task.variables)

    def _adapt(
        self,
        task: Task,
        radius: Float[Tensor, "runs points"],
        prediction: Prediction,
        archive: Archive,
    ) -> Float[Tensor, "runs points"]:
        """Each fresh design q makes a proposal for every near ball p that contains it.

        q inherits the largest of its proposals, and each p takes the smallest made for it.
        """
        news, fresh, device = archive.news(), archive.fresh, radius.device
        first = archive.size - news.size
        prediction = tree_map(lambda kept: kept[:, first:], prediction)
        earlier = archive.valid & ~torch.nn.functional.pad(fresh, (first, 0))

        distance = squared_distances(news.x, archive.x, earlier)
        distance.masked_fill_(distance > radius.square().unsqueeze(1), torch.inf)
        nearest, balls = distance.topk(min(self.neighbours, archive.size), largest=False)
        pairs = nearest.isfinite() & fresh.unsqueeze(2)

        def of_balls(values: Tensor) -> Tensor:
            return take(values, balls.flatten(1)).unflatten(1, balls.shape[1:])

        ratio = self._feasible_ratio(
            task, prediction, archive, earlier, of_balls(archive.objectives)
        )
        before, after = of_balls(archive.violation), news.violation.unsqueeze(2)
        by_violation = (before - after) / (before - prediction.violation.unsqueeze(2))
        ratio = torch.where(after > 0, by_violation, ratio)
        ratio.masked_fill_((before > 0) & (after == 0), torch.inf)
        # A failed evaluation counts against the ball, as one that turned out infeasible does.
        ratio.masked_fill_(((before == 0) & (after > 0)) | after.isinf(), -torch.inf)

        shrink, grow, shrink_below, grow_above, largest = (
            per_run(setting, device, 3)
            for setting in (
                self.shrink,
                self.grow,
                self.shrink_below,
                self.grow_above,
                self.largest_radius,
            )
        )
        old = of_balls(radius)
        grown = torch.minimum(old * grow, old.maximum(largest * math.sqrt(task.variables)))
        proposal = torch.where(
            ratio < shrink_below, old * shrink, torch.where(ratio > grow_above, grown, old)
        )

        smallest = torch.full_like(radius, torch.inf).scatter_reduce_(
            1, balls.flatten(1), proposal.masked_fill(~pairs, torch.inf).flatten(1), "amin"
        )
        radius = torch.where(smallest.isfinite(), smallest, radius)
        inherited = proposal.masked_fill(~pairs, 0).amax(2)
        radius[:, first:] = torch.where(pairs.any(2), inherited, radius[:, first:])
        return radius

    def _feasible_ratio(
        self,
        task: Task,
        prediction: Prediction,
        archive: Archive,
        earlier: Bool[Tensor, "runs points"],
        f_of_balls: Float[Tensor, "runs recent neighbours objectives"],
    ) -> Float[Tensor, "runs recent neighbours"]:
        true = archive.news().objectives
        before, after = (prediction.references.own_asf(f) for f in (f_of_balls, true.unsqueeze(2)))
        by_asf = (before - after) / (before - prediction.asf.unsqueeze(2))
        by_default = "hv" if task.objectives <= MOST_OBJECTIVES_FOR_HYPERVOLUME else "asf"
        if (self.indicator or by_default) == "asf":
            return by_asf
        # The authors' reference point is the archive's maximum, which gives the extremes no volume.
        feasible = earlier & (archive.violation == 0)
        low, span = low_and_span(archive.f, feasible)
        both = torch.cat([true, prediction.f.nan_to_num(torch.inf)], 1)
        gain, expected = hypervolume_gain(both, archive.f, feasible, low + 1.1 * span).chunk(2, 1)
        return torch.where(prediction.f[..., :1].isnan(), by_asf, (gain / expected).unsqueeze(2))


class TrustRegion(Algorithm):
    """An assisted algorithm whose search is held to a trust region.

    Args:
        inner: An `Assisted`, `Switching` or `Bayesian` algorithm.
        region: `AdaptiveRadii` or `ShrinkingRadius`.
    """

    kind: ClassVar[str] = "trust_region"

    inner: Planner
    region: RegionRule = AdaptiveRadii()

    def check(self, task: Task) -> None:
        """The inner algorithm's."""
        self.inner.check(task)

    def default_batch(self, task: Task) -> int:
        """The inner algorithm's."""
        return self.inner.default_batch(task)

    def batch_after(self, task: Task, evaluations: int) -> int:
        """The inner algorithm's."""
        return self.inner.batch_after(task, evaluations)

    def models_failures(self) -> bool:
        """The inner algorithm's."""
        return self.inner.models_failures()

    def initial_design(self, task: Task, key: Key) -> Designs:
        """The inner algorithm's."""
        return self.inner.initial_design(task, key)

    def start(self, task: Task, key: Key) -> tuple[State, State]:
        """The inner algorithm's state, and the region's."""
        return self.inner.start(task, key), self.region.start(task, key)

    def propose(
        self, task: Task, state: tuple[State, State], archive: Archive, count: int, key: Key
    ) -> tuple[Designs, tuple[State, State]]:
        """Update the region, then search inside it."""
        region, region_state = self.region.update(task, state[1], archive, self.inner.epoch(task))
        x, prediction, inner_state = self.inner.plan(task, state[0], archive, count, key, region)
        return x, (inner_state, self.region.remember(region_state, prediction))

    def origins(self) -> list[str]:
        """The inner algorithm's."""
        return self.inner.origins()

    def origin(self, state: tuple[State, State], count: int) -> Tensor | int:
        """The inner algorithm's."""
        return self.inner.origin(state[0], count)

    def noted(self) -> list[str]:
        """In diagonals of the cube."""
        return [RADIUS]

    def notes(self, task: Task, state: tuple[State, State], archive: Archive, x: Designs) -> Tensor:
        """The region's radius at each design."""
        return self.region.radius(task, state[1], archive, x).expand(x.shape[:2]).unsqueeze(2)

    def dense_systems(self, task: Task) -> int:
        """The inner algorithm's."""
        return self.inner.dense_systems(task)

    def effort(self, task: Task, batch: int) -> Effort:
        """The inner algorithm's."""
        return self.inner.effort(task, batch)

    def fusable_work(self, task: Task, batch: int) -> int:
        """The inner algorithm's."""
        return self.inner.fusable_work(task, batch)
