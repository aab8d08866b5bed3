"""A share of the runs in another process, which keeps its states and a copy of its archive."""

__lazy_modules__ = ["surrogpu.parallel.hosts"]

from typing import NamedTuple

import numpy as np
import torch

from surrogpu.algorithms.base import Archive, State
from surrogpu.backend.trees import leaves, with_leaves
from surrogpu.evaluation.users_code import pickled_as_it_is
from surrogpu.parallel.hosts import Host, HostError
from surrogpu.parallel.share import Proposals, Round, Share
from surrogpu.study.ledger import Ledger


class Update(NamedTuple):
    """The last rows of each part of an archive of `size` rows, and its `fresh`."""

    size: int
    capacity: int
    tails: list[np.ndarray]
    fresh: np.ndarray


class Mirror:
    """What the other process keeps."""

    def __init__(self, share: Share) -> None:
        self._share, self._dtype = share, torch.get_default_dtype()
        self._parts: list[np.ndarray] = []

    def propose(self, seen: int, round_: Round, update: Update) -> list[list[np.ndarray]]:
        """Each chunk's `Proposals`."""
        torch.set_default_dtype(self._dtype)
        parts = self._caught_up(update) if self._share.reads_old_rows else update.tails
        x, f, g, status, fresh = map(torch.from_numpy, [*parts, update.fresh])
        archive = Archive(x, f, g, status, fresh, update.size - x.shape[1])
        found = self._share.propose(seen, round_, archive)
        return [[part.contiguous().numpy() for part in proposals] for proposals in found]

    def _caught_up(self, update: Update) -> list[np.ndarray]:
        if not self._parts or self._parts[0].shape[1] != update.capacity:
            self._parts = [
                np.empty((len(t), update.capacity, *t.shape[2:]), t.dtype) for t in update.tails
            ]
        for part, tail in zip(self._parts, update.tails, strict=True):
            part[:, update.size - tail.shape[1] : update.size] = tail
        return [part[:, : update.size] for part in self._parts]

    def states(self, seen: int) -> list[list[np.ndarray]]:
        """Each chunk's tensors."""
        return [[leaf.numpy() for leaf in leaves(state)] for state in self._share.states[seen]]


class RemoteShare:
    """The driver's end. Its methods raise `HostError`."""

    def __init__(self, host: Host, share: Share) -> None:
        self.host, self._share = host, share
        try:
            pickled = pickled_as_it_is(Mirror(share))
        except Exception as error:
            raise HostError(f"{type(error).__name__}: {error}") from None
        host.keep(pickled)
        # The rows that it has, as of this revision of the ledger.
        self._rows, self._revision = 0, -1

    def begin(self, seen: int, round_: Round, archive: Archive, ledger: Ledger) -> None:
        """Send what has changed since the last round, and start this one."""
        first = archive.size - archive.fresh.shape[1]
        if self._share.reads_old_rows:
            first = min(first, self._rows if self._revision == ledger.revision else 0)
        runs, parts = self._share.runs, (archive.x, archive.f, archive.g, archive.status)
        tails = [part[runs, first:].contiguous().numpy() for part in parts]
        update = Update(archive.size, ledger.capacity, tails, archive.fresh[runs].numpy())
        self.host.call("propose", seen, round_, update)
        self._rows, self._revision = archive.size, ledger.revision

    def proposals(self) -> list[Proposals]:
        """Wait for the round that was begun."""
        return [Proposals(*map(torch.from_numpy, parts)) for parts in self.host.answer()]

    def states(self, seen: int, like: list[State]) -> list[State] | None:
        """Its states after that many rounds, if they have the form of these."""
        self.host.call("states", seen)
        found = self.host.answer()
        if [len(arrays) for arrays in found] != [len(leaves(state)) for state in like]:
            return None
        return [
            with_leaves(s, map(torch.from_numpy, arrays))
            for s, arrays in zip(like, found, strict=True)
        ]
