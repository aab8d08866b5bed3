"""A job's shares, each in a process of its own once that has started, and until then in this one.

Where a share works never changes its bits. So a process may join in any round, and after any trouble
there the share comes back and repeats what it must. An error of the algorithm's is then raised here.
"""

__lazy_modules__ = ["surrogpu.parallel.hosts", "surrogpu.parallel.remote"]

import math
import multiprocessing
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from surrogpu.algorithms.base import Archive, State
from surrogpu.ops.random import Key
from surrogpu.parallel.hosts import Host, HostError, end_idle, take_idle
from surrogpu.parallel.remote import RemoteShare
from surrogpu.parallel.share import Proposals, Round, Share, common
from surrogpu.study.job import Job
from surrogpu.study.ledger import Ledger
from surrogpu.study.placement import PROCESS_START

# The rounds that the states have seen, and each chunk's state.
type Progress = tuple[int, list[State]]


@dataclass(eq=False)
class _Member:
    """While it has a `remote`, the share's own states are those of some earlier round."""

    share: Share
    may_move: bool
    seen: int = 0
    host: "Host | None" = None
    remote: "RemoteShare | None" = None

    def come_home(self) -> None:
        if self.seen not in self.share.states:
            self.seen = min(self.share.states)
        self.host = self.remote = None


class Team:
    """Proposes for all the runs. The first share always stays in this process."""

    # Seconds that processes would have saved this program's jobs, as estimated.
    _forgone: ClassVar[float] = 0.0

    def __init__(self, job: Job, key: Key, chunk: int) -> None:
        self.chunk, chunks = chunk, math.ceil(len(key) / chunk)
        count = min(job.split.processes, chunks)
        edges = [chunk * math.ceil(chunks * index / count) for index in range(count + 1)]
        self._members = [
            _Member(Share(job, key, range(len(key))[start:stop], chunk), may_move=start > 0)
            for start, stop in pairwise(edges)
        ]
        self._saving = job.load.seconds(count, at_once=False) - job.load.seconds(count)
        self._is_staffed = count == 1
        self._clocks: tuple[float, float] | None = None

    @property
    def shares(self) -> list[Share]:
        """In the order of their runs."""
        return [member.share for member in self._members]

    def propose(self, ledger: Ledger, count: int) -> Proposals:
        """The next round, after replaying any that a state has not seen."""
        found: dict[_Member, list[Proposals]] = {}
        with self._ending_on_error():
            self._staff()
            while due := {m: ledger.next_proposal(m.seen) for m in self._members if m not in found}:
                number = min(due.values())
                is_new = number == ledger.rounds
                size = count if is_new else ledger.starts[number + 1] - ledger.starts[number]
                members = [member for member in due if due[member] == number]
                for member, parts in self._work(members, Round(number, size, is_new), ledger):
                    if is_new:
                        found[member] = parts
                    else:
                        member.seen = number + 1
        return common([part for member in self._members for part in found[member]])

    def note_entered(self, rounds: int) -> None:
        """The latest proposals are now the last of this many rounds in the ledger."""
        for member in self._members:
            member.seen = rounds

    def _work(
        self, members: list[_Member], round_: Round, ledger: Ledger
    ) -> Iterator[tuple[_Member, list[Proposals]]]:
        """A member whose process fails is left out."""
        archive, waiting = ledger.archive(round_.number), list(members)
        begun: list[_Member] = []
        while True:
            for member in [member for member in waiting if member.host]:
                with self._coming_home_on_trouble(member):
                    waiting.remove(member)
                    (begun if self._begin(member, round_, archive, ledger) else waiting).append(
                        member
                    )
            if not waiting:
                break
            member = waiting.pop(0)
            own = archive if len(self._members) == 1 else archive.for_runs(member.share.runs)
            yield member, member.share.propose(member.seen, round_, own)
        for member in begun:
            with self._coming_home_on_trouble(member):
                assert member.remote
                yield member, member.remote.proposals()

    @staticmethod
    def _begin(member: _Member, round_: Round, archive: Archive, ledger: Ledger) -> bool:
        assert member.host
        if member.host.is_ready():
            member.remote = member.remote or RemoteShare(member.host, member.share)
            member.remote.begin(member.seen, round_, archive, ledger)
        return member.remote is not None

    def _staff(self) -> None:
        """Take idle processes. New ones are started once this job, or many short ones, would repay that.

        On a busy machine their start takes time from this process, so a short job waits for a round
        to see if it gets a whole core.
        """
        if self._is_staffed or multiprocessing.current_process().daemon:
            return
        movable = [member for member in self._members if member.may_move]
        for member in movable:
            member.host = member.host or take_idle()
        lacking = [member for member in movable if not member.host]
        forgone, clocks = Team._forgone + self._saving, (time.monotonic(), time.thread_time())
        if lacking and forgone < 2 * PROCESS_START and not self._clocks:
            self._clocks = clocks
            return
        self._is_staffed = True
        passed, used = (
            now - then for now, then in zip(clocks, self._clocks or clocks, strict=True)
        )
        if lacking:
            Team._forgone = forgone
            if forgone > PROCESS_START * (0.5 if used >= 0.8 * passed else 2):
                Team._forgone = 0.0
                for member in lacking:
                    member.host = Host(RemoteShare.__module__)

    def progress(self) -> Progress | None:
        """For a checkpoint. None while some states lag behind."""
        for member in self._members:
            if member.remote and member.seen not in member.share.states:
                with self._ending_on_error(), self._coming_home_on_trouble(member):
                    like = next(iter(member.share.states.values()))
                    if states := member.remote.states(member.seen, like):
                        member.share.states = {member.seen: states}
        seen = self._members[0].seen
        if any(m.seen != seen or seen not in m.share.states for m in self._members):
            return None
        return seen, [state for member in self._members for state in member.share.states[seen]]

    def restore(self, progress: Progress) -> None:
        """Before any round, go on from a checkpoint."""
        seen, states = progress[0], iter(progress[1])
        for member in self._members:
            member.share.states = {seen: [next(states) for _ in member.share.states[0]]}
            member.seen = seen

    def forget(self) -> None:
        """Start from the first round again, since the states hold a result that is withdrawn."""
        self.release()
        for member in self._members:
            member.share.states, member.seen = {0: member.share.first_states()}, 0

    def release(self, keep_warm: bool = True) -> None:
        """Bring every share home. The processes wait for another job, or end."""
        if len(self._members) == 1:
            return
        for member in self._members:
            if member.host:
                member.host.give_back() if keep_warm else member.host.end()
            member.come_home()
        self._is_staffed = False
        if not keep_warm:
            end_idle()

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        """An interrupted exchange leaves the sockets in no known state."""
        try:
            yield
        except BaseException:
            self.release(keep_warm=False)
            raise

    @contextmanager
    def _coming_home_on_trouble(self, member: _Member) -> Iterator[None]:
        try:
            yield
        except HostError as error:
            if all(other.may_move for other in self._members[1:]):
                print(f"surrogpu: going on with fewer processes ({error})", file=sys.stderr)
            member.host.end() if member.host else None
            member.may_move = False
            member.come_home()
