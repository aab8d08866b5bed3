"""The parts of the cube that a search may use."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs
from surrogpu.backend.devices import in_blocks
from surrogpu.data.records import Status
from surrogpu.ops.distances import lift_anchors, lift_points


def _least(
    x: Designs, anchors: Float[Tensor, "runs lifted anchors"]
) -> Float[Tensor, "runs points"]:
    entries = x.shape[1] * anchors.shape[2]
    return in_blocks(lambda a, b: (a @ b).amin(2), lift_points(x), anchors, entries=entries)


class Balls(NamedTuple):
    """A union of balls: lifted centres, with each squared radius taken off the constant term."""

    anchors: Float[Tensor, "runs lifted balls"]

    def outside(self, x: Designs) -> Float[Tensor, "runs points"]:
        """0 inside. The slides rank no further; we take the least distance^2 - radius^2."""
        return _least(x, self.anchors).relu_()


class Shell(NamedTuple):
    """Where the distance to the nearest of the lifted anchors is between two radii."""

    anchors: Float[Tensor, "runs lifted anchors"]
    inner: Float[Tensor, "runs 1"]
    outer: Float[Tensor, "runs 1"]

    def outside(self, x: Designs) -> Float[Tensor, "runs points"]:
        """0 inside, and otherwise the distance to it."""
        distance = _least(x, self.anchors).relu_().sqrt_()
        return torch.maximum(distance - self.outer, self.inner - distance).relu_()


class AwayFromFailures(NamedTuple):
    """Where the nearest success is at most half as far as the nearest failure."""

    succeeded: Float[Tensor, "runs lifted anchors"]
    failed: Float[Tensor, "runs lifted anchors"]

    @classmethod
    def of(cls, archive: Archive) -> "AwayFromFailures | None":
        """None if nothing has failed."""
        failed = archive.status == Status.FAILED
        if not failed.any():
            return None
        return cls(lift_anchors(archive.x, archive.valid), lift_anchors(archive.x, failed))

    def outside(self, x: Designs) -> Float[Tensor, "runs points"]:
        """0 inside, and otherwise by how much, in squared distance."""
        return (4 * _least(x, self.succeeded) - _least(x, self.failed)).relu_()


def away_from_pending(archive: Archive) -> "OutsideBalls | None":
    """Each pending design claims half the way to the nearest evaluated one. None if there are none."""
    pending = archive.status == Status.PENDING
    if not pending.any():
        return None
    rows = pending.any(0).nonzero().flatten()
    x, claims = archive.x[:, rows], pending[:, rows] & archive.valid.any(1, keepdim=True)
    anchors = lift_anchors(x, claims)
    anchors[:, -1] -= _least(x, lift_anchors(archive.x, archive.valid)) / 4 * claims
    return OutsideBalls(anchors)


class OutsideBalls(NamedTuple):
    """All but a union of balls, given as for `Balls`."""

    anchors: Float[Tensor, "runs lifted balls"]

    def outside(self, x: Designs) -> Float[Tensor, "runs points"]:
        """0 in none of the balls, and otherwise how deep in one."""
        return _least(x, self.anchors).neg_().relu_()


# None is the whole cube.
type Region = Balls | Shell | None
