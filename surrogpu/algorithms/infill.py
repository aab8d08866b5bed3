"""Choosing which candidates are evaluated."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.algorithms.base import Archive, Task
from surrogpu.algorithms.evolution import Scored
from surrogpu.ops.directions import asf, penalise_infeasible, reference_directions
from surrogpu.ops.dominance import rank_levels
from surrogpu.ops.kmeans import kmeans
from surrogpu.ops.ordering import levels
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.ops.scaling import low_and_span
from surrogpu.settings import Count, Settings


class Picks(NamedTuple):
    """Chosen candidates, each with the ASF that it is meant to lower: max((f - anchor) / span)."""

    row: Int64[Tensor, "runs picks"]
    anchor: Float[Tensor, "runs picks objectives"]
    span: Float[Tensor, "runs picks objectives"]


class Infill(Settings):
    """A rule that picks distinct candidates, and avoids those marked as repeats where it can."""

    @abstractmethod
    def default_batch(self, task: Task) -> int | None:
        """Picks per round, if the rule has a natural number of them."""

    @abstractmethod
    def pick(
        self,
        task: Task,
        candidates: Scored,
        repeats: Bool[Tensor, "runs points"],
        archive: Archive,
        count: int,
        key: Key,
    ) -> Picks:
        """`count` of the candidates."""


# A gain in one objective is no trade-off if it costs this many times more in another.
STEEPEST_TRADE_OFF = 1000
_FRAMES_AGREE = 0.3


def objective_frame(candidates: Scored) -> tuple[Tensor, Tensor]:
    """Minimum and range of the best trade-offs, by which objectives are normalised.

    Roy et al. take the range of the whole population. One point that is best by a hair in one
    objective and far off in another then shifts every direction, so such points are left out
    (alpha-dominance: Ikeda, Kita and Kobayashi, 2001).
    """
    _, f, violation = candidates
    low, span = low_and_span(f, violation < torch.inf)
    scaled = (f - low) / span
    tilted = scaled + scaled.sum(2, keepdim=True) / STEEPEST_TRADE_OFF
    best = rank_levels(levels(tilted.mT), violation, needed=1) == 0
    # A single best point has no range of its own.
    return low_and_span(f, (best | (best.sum(1, keepdim=True) < 2)) & (violation < torch.inf))


class BestPerDirection(Infill):
    """The best unused candidate by the ASF of each reference direction (Roy et al., 2019).

    Their MATLAB code lets one candidate win several directions; their Python port, followed here,
    does not.
    """

    kind: ClassVar[str] = "best_per_direction"

    directions: Count | None = None

    def lattice(self, task: Task) -> Float[Tensor, "directions objectives"]:
        """The directions, in an order in which any few in a row are spread over the front."""
        lattice = reference_directions(task.objectives, self.directions)
        golden_steps = torch.arange(len(lattice), device="cpu").double() * (5**0.5 - 1) / 2
        return lattice[levels(golden_steps.frac())]

    def default_batch(self, task: Task) -> int:
        """One design per direction."""
        return len(self.lattice(task))

    def pick(
        self,
        task: Task,
        candidates: Scored,
        repeats: Bool[Tensor, "runs points"],
        archive: Archive,
        count: int,
        key: Key,
    ) -> Picks:
        """Batches of any size take the directions in turn."""
        anchor, span = self._aims(task, candidates, archive, count)
        score = penalise_infeasible(asf(candidates.f, anchor, span), candidates.violation)
        # Repeats rank behind all others, and used candidates behind those.
        score = score.nan_to_num(1e300).clamp(max=1e300).masked_fill(repeats.unsqueeze(2), 1e301)
        used = torch.zeros_like(candidates.violation)
        rows = []
        for column in score.unbind(2):
            rows.append((column + used).argmin(1, keepdim=True))
            used.scatter_(1, rows[-1], torch.inf)
        return Picks(torch.cat(rows, 1), anchor, span)

    def _aims(
        self, task: Task, candidates: Scored, archive: Archive, count: int
    ) -> tuple[Tensor, Tensor]:
        """Each direction's reference point and scale, in the objectives' own units.

        Roy et al. scale by the predicted front, whose ends are the least reliable predictions. Once
        the measured front roughly agrees, we use that, except for the corners, which extend it.
        """
        lattice = self.lattice(task).to(candidates.f.device)
        turns = torch.arange(archive.size, archive.size + count, device=lattice.device)
        reference = lattice[turns % len(lattice)]
        low, span = objective_frame(candidates)
        seen_low, seen_span = objective_frame(
            Scored(archive.x, archive.objectives, archive.violation)
        )
        shift = torch.maximum((seen_low - low).abs(), (seen_low + seen_span - low - span).abs())
        agrees = (shift < _FRAMES_AGREE * span).all(2, keepdim=True)
        measured = agrees & (reference.amax(1, keepdim=True) < 1)
        low, span = torch.where(measured, seen_low, low), torch.where(measured, seen_span, span)
        return low + reference * span, span


class ClusterWinners(Infill):
    """One winner per K-means cluster: Algorithm 2 of Yagoubi and Bederina (2023).

    The paper leaves two things open. We cluster the predicted objectives, and draw the winner from
    its cluster's non-dominated members.
    """

    kind: ClassVar[str] = "cluster_winners"

    def default_batch(self, task: Task) -> None:
        """As many as the search's population."""

    def pick(
        self,
        task: Task,
        candidates: Scored,
        repeats: Bool[Tensor, "runs points"],
        archive: Archive,
        count: int,
        key: Key,
    ) -> Picks:
        """With no more candidates than picks (N_iter = 1), all are taken."""
        runs, points = repeats.shape
        rows = torch.arange(points, device=repeats.device).expand(runs, -1)
        if count < points:
            cluster, _ = kmeans(fork(key, "clusters"), candidates.f, count)
            violation = candidates.violation.masked_fill(repeats, torch.inf)
            lottery = levels(uniform(fork(key, "ties"), points))
            ticket = (
                _is_beaten(candidates.f, violation, cluster, count) * points + lottery
            ) * points
            rows = _least_per_cluster(ticket + rows, cluster, count) % points
        _, span = objective_frame(candidates)
        return Picks(rows, candidates.take(rows).f, span.expand(-1, count, -1))


def _least_per_cluster(values: Tensor, cluster: Tensor, clusters: int) -> Tensor:
    least = values.new_empty(len(values), clusters)
    return least.scatter_reduce_(1, cluster, values, "amin", include_self=False)


def _is_beaten(
    f: Float[Tensor, "runs points objectives"],
    violation: Float[Tensor, "runs points"],
    cluster: Int64[Tensor, "runs points"],
    clusters: int,
) -> Bool[Tensor, "runs points"]:
    """Whether a point of the same cluster dominates it, or violates the constraints less."""
    excess = violation > _least_per_cluster(violation, cluster, clusters).gather(1, cluster)
    level = levels(f.mT)
    level = level if f.shape[2] > 1 else level.repeat(1, 2, 1)
    # Sliding the clusters apart along a trade-off leaves no dominance between them.
    level[:, 0] += cluster * f.shape[1]
    level[:, 1] -= cluster * f.shape[1]
    return rank_levels(levels(level), excess.double(), needed=1) > 0
