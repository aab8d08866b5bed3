"""Choosing which candidates are evaluated."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.algorithms.assisted.reference_points import (
    ReferencePoints,
    directions_in_turn,
    front_frame,
    predicted_aims,
)
from surrogpu.algorithms.base import Archive
from surrogpu.algorithms.evolutionary.evolution import Columns, Scored, Scorer
from surrogpu.algorithms.evolutionary.genetic import niche_order
from surrogpu.backend.trees import tree_map
from surrogpu.ops.directions import penalise_infeasible
from surrogpu.ops.dominance import front_rank_of_dense
from surrogpu.ops.kmeans import kmeans
from surrogpu.ops.ordering import best_per_group, dense_rank, stable_order, take
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.settings import Count, Settings


class Offer(NamedTuple):
    """Candidates, which of them repeat a design, and their columns' ASFs if they have any."""

    candidates: Scored
    repeats: Bool[Tensor, "runs points"]
    references: ReferencePoints | None


class Picks(NamedTuple):
    """Chosen candidates, each with the ASF that it is meant to lower and its predicted value."""

    row: Int64[Tensor, "runs picks"]
    references: ReferencePoints
    asf: Float[Tensor, "runs picks"]


class Infill(Settings):
    """A rule that picks distinct candidates, and avoids repeats where it can."""

    columns: ClassVar[Columns]

    @abstractmethod
    def pick(self, offer: Offer, archive: Archive, count: int, key: Key) -> Picks:
        """`count` of the candidates."""

    def refine(
        self, candidates: Scored, scorer: Scorer, archive: Archive, count: int, key: Key
    ) -> Scored:
        """The candidates to pick from. By default, those of the search."""
        return candidates

    def steps(self) -> int:
        """What `refine` costs, in generations of a search."""
        return 0


def _without_references(archive: Archive, rows: Tensor) -> Picks:
    unknown = archive.f.new_full((*rows.shape, archive.f.shape[2]), torch.nan)
    return Picks(rows, ReferencePoints(unknown, unknown), unknown[..., 0])


def best_unused(
    score: Float[Tensor, "runs points picks"], repeats: Tensor
) -> Int64[Tensor, "runs picks"]:
    """For each column in turn, the row with the least score that no earlier column took."""
    # Repeats rank behind all others, and used candidates behind those.
    score = score.nan_to_num(1e300).clamp(max=1e300).masked_fill(repeats.unsqueeze(2), 1e301)
    used, rows = torch.zeros_like(score[..., 0]), []
    for column in score.unbind(2):
        rows.append((column + used).argmin(1, keepdim=True))
        used.scatter_(1, rows[-1], torch.inf)
    return torch.cat(rows, 1)


class BestPerDirection(Infill):
    """The best unused candidate by the ASF of each reference direction (Roy et al., 2019).

    Their MATLAB code lets one candidate win several directions, or draws them at random; their
    Python port, followed here, does neither. Batches of any size take the directions in turn.

    Args:
        directions: The most reference directions.
    """

    kind: ClassVar[str] = "best_per_direction"
    columns: ClassVar[Columns] = "objectives"

    directions: Count | None = None

    def aimed_at(self, archive: Archive, count: int) -> Float[Tensor, "count objectives"]:
        """The direction of each pick."""
        return directions_in_turn(archive, self.directions, count)

    def pick(self, offer: Offer, archive: Archive, count: int, key: Key) -> Picks:
        """The ASFs are taken of the predicted objectives."""
        references = predicted_aims(archive, offer.candidates, self.aimed_at(archive, count))
        scalarised = offer.candidates._replace(f=references.asf(offer.candidates.f))
        return BestPerColumn().pick(
            Offer(scalarised, offer.repeats, references), archive, count, key
        )


class BestPerColumn(Infill):
    """The best unused candidate of each scalar problem: feasible if any is, else the least violating."""

    kind: ClassVar[str] = "best_per_column"
    columns: ClassVar[Columns] = "scalars"

    def pick(self, offer: Offer, archive: Archive, count: int, key: Key) -> Picks:
        """There is a column for each pick."""
        _, score, violation = offer.candidates
        rows = best_unused(penalise_infeasible(score, violation), offer.repeats)
        if offer.references is None:
            return _without_references(archive, rows)
        return Picks(rows, offer.references, score.gather(1, rows.unsqueeze(1)).squeeze(1))


class BestPerNiche(Infill):
    """The best of each niche, then the runners-up, where Roy et al.'s code pads with repeats."""

    kind: ClassVar[str] = "best_per_niche"
    columns: ClassVar[Columns] = "niched"

    def pick(self, offer: Offer, archive: Archive, count: int, key: Key) -> Picks:
        """A niche is an index into the references."""
        assert offer.references is not None
        candidates = offer.candidates._replace(
            violation=offer.candidates.violation.masked_fill(offer.repeats, torch.inf)
        )
        rows = stable_order(niche_order(candidates), 2 * offer.repeats.shape[1] ** 2)[:, :count]
        value, niche = take(candidates.f, rows).unbind(2)
        return Picks(rows, tree_map(lambda part: take(part, niche.long()), offer.references), value)


class ClusterWinners(Infill):
    """One winner per K-means cluster: Algorithm 2 of Yagoubi and Bederina (2023).

    The paper leaves two things open. We cluster the predicted objectives (the designs, if one model
    stands for all objectives), and draw the winner from its cluster's non-dominated members.
    """

    kind: ClassVar[str] = "cluster_winners"
    columns: ClassVar[Columns] = "objectives"

    def pick(self, offer: Offer, archive: Archive, count: int, key: Key) -> Picks:
        """With no more candidates than picks (N_iter = 1), all are taken."""
        (x, f, violation), (runs, points) = offer.candidates, offer.repeats.shape
        rows = torch.arange(points, device=x.device).expand(runs, -1)
        if count < points:
            cluster, _ = kmeans(fork(key, "clusters"), f if f.shape[2] > 1 else x, count)
            beaten = _is_beaten(f, violation.masked_fill(offer.repeats, torch.inf), cluster, count)
            rows = best_per_group(cluster, count, beaten + uniform(fork(key, "ties"), points))
        if f.shape[2] != archive.f.shape[2]:
            return _without_references(archive, rows)
        span = front_frame(offer.candidates)[1].expand(-1, count, -1)
        return Picks(rows, ReferencePoints(take(f, rows), span), torch.zeros_like(span[..., 0]))


def _is_beaten(
    f: Float[Tensor, "runs points objectives"],
    violation: Float[Tensor, "runs points"],
    cluster: Int64[Tensor, "runs points"],
    clusters: int,
) -> Bool[Tensor, "runs points"]:
    """Whether a point of the same cluster dominates it, or violates the constraints less."""
    excess = violation > violation.gather(1, best_per_group(cluster, clusters, violation)).gather(
        1, cluster
    )
    dense = dense_rank(f.mT)
    dense = dense if f.shape[2] > 1 else dense.repeat(1, 2, 1)
    # Sliding the clusters apart along a trade-off leaves no dominance between them.
    dense[:, 0] += cluster * f.shape[1]
    dense[:, 1] -= cluster * f.shape[1]
    return front_rank_of_dense(dense_rank(dense), excess.double(), needed=1) > 0
