"""Telling an outage from bad designs."""

import math

from surrogpu.backend.isolation import one_thread
from surrogpu.data.records import IMPORTED, PROPOSED, Status
from surrogpu.study.ledger import Ledger

SHORTEST = 10
_CHANCE = 1e-6
_ROUNDS = 3


class Streak:
    """The failures since the last success.

    It is too long at `limit`. Without one, it must be at least ten, and less likely than one in a
    million at the failure rate so far. A search may walk into a bad region with a whole batch, so its
    designs count only once they span three rounds.
    """

    @one_thread()
    def __init__(self, ledger: Ledger, limit: int | None) -> None:
        self._ledger, self._limit = ledger, limit
        records = ledger.filled().records
        own = records.status[records.origin != IMPORTED]
        self.successes, self._failures = (int((own == s).sum()) for s in (Status.OK, Status.FAILED))
        self.ids: list[int] = []

    def note(self, successes: int, failed_ids: list[int]) -> None:
        """Results that came in together."""
        self.ids += failed_ids
        if successes:
            self.successes += successes
            self._failures, self.ids = self._failures + len(self.ids), []

    def is_too_long(self, at_end: bool = False) -> bool:
        """At the end, any streak is too long if nothing has ever succeeded."""
        if self._limit or not self.ids:
            return len(self.ids) >= (self._limit or 1)
        if not self.successes:
            return at_end or len(self.ids) >= SHORTEST
        rate = (self._failures + 1) / (self._failures + self.successes + 2)
        if len(self.ids) < (length := max(SHORTEST, math.log(_CHANCE) / math.log(rate))):
            return False
        records = self._ledger.records
        rounds = records.round[0, [i // len(records.round) for i in self.ids]].tolist()
        searched = [index for index in rounds if self._ledger.kinds[index] == PROPOSED]
        return len(rounds) - len(searched) >= length or len(set(searched)) >= _ROUNDS
