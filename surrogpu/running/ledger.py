"""The running account of what was proposed and what came back."""

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs, Status
from surrogpu.ops.devices import empty
from surrogpu.ops.trees import tree_map
from surrogpu.problems import Problem
from surrogpu.results.records import Causes, Records

# Rows of the records: every run's slice of evaluations, or (run, evaluation) index pairs.
Where = tuple[slice, slice] | tuple[Int64[Tensor, " rows"], Int64[Tensor, " rows"]]


class Ledger:
    """Records on the optimiser's device, with the designs in the unit cube beside them."""

    def __init__(self, problem: Problem, runs: int, capacity: int, device: torch.device) -> None:
        widths = (problem.variables, problem.objectives, problem.constraints)
        self.problem = problem
        self.records = Records.allocate(runs, capacity, widths, device)
        self.unit = (
            self.records.x
            if problem.is_unit_cube
            else empty((runs, capacity, problem.dimensions), "float64", device)
        )
        self.causes: Causes = {}
        # Evaluations per run before each round, and after the last.
        self.starts = [0]
        # No result before this evaluation has arrived since the last round.
        self._oldest_news = 0

    @property
    def size(self) -> int:
        """Designs proposed per run."""
        return self.starts[-1]

    @property
    def rounds(self) -> int:
        """Rounds of proposals so far."""
        return len(self.starts) - 1

    def filled(self) -> Records:
        """Views of the rows that are in use."""
        return tree_map(lambda part: part[:, : self.size], self.records)

    def pending(self) -> Bool[Tensor, "runs evaluations"]:
        """Which designs await their result."""
        return self.records.status[:, : self.size] == Status.PENDING

    def add(self, unit: Designs, origin: Tensor | int) -> None:
        """Enter a round of designs as pending."""
        records, rows = self.records, slice(self.size, self.size + unit.shape[1])
        records.x[:, rows] = x = self.problem.decode(unit)
        if self.unit is not records.x:
            # Going back from the stored values gives a resumed run the very same bits.
            self.unit[:, rows] = self.problem.encode(x)
        for part, blank in zip(
            records[1:-1], (torch.nan, torch.nan, Status.PENDING, self.rounds, -1), strict=True
        ):
            part[:, rows].fill_(blank)
        records.origin[:, rows] = origin
        self._oldest_news = rows.start
        self.starts.append(rows.stop)

    def finish(
        self,
        where: Where,
        f: Float[Tensor, "*rows objectives"],
        g: Float[Tensor, "*rows constraints"],
        status: Tensor | int,
    ) -> None:
        """Enter results. The status goes last, so that an interruption leaves the rows pending."""
        first = where[1].start if isinstance(where[1], slice) else int(where[1].min())
        self._oldest_news = min(self._oldest_news, first)
        self.records.f[where] = f
        self.records.g[where] = g
        self.records.known_from[where] = self.rounds
        self.records.status[where] = status

    def archive(self, before_round: int, all_fresh: bool) -> Archive:
        """What was known when that round was proposed, or is known now for the next."""
        records, size = self.records, self.starts[before_round]
        status, oldest = records.status[:, :size], self._oldest_news
        if before_round < self.rounds:
            status = status * (records.known_from[:, :size] <= before_round)
            oldest = self._first_known_from(before_round)
        fresh = (
            status != Status.PENDING
            if all_fresh
            else records.known_from[:, oldest:size] == before_round
        )
        return Archive(self.unit[:, :size], records.f[:, :size], records.g[:, :size], status, fresh)

    def _first_known_from(self, round_index: int) -> int:
        size = self.starts[round_index]
        news = (self.records.known_from[:, :size] == round_index).any(0).nonzero()
        return min(self.starts[max(0, round_index - 1)], int(news[0]) if len(news) else size)

    def restore(self, stored: Records, causes: Causes) -> None:
        """Take over the records of an earlier process."""
        size = stored.x.shape[1]
        tree_map(lambda part, values: part[:, :size].copy_(values), self.records, stored)
        if self.unit is not self.records.x:
            self.unit[:, :size] = self.problem.encode(self.records.x[:, :size])
        self.causes = causes
        self.starts = [0, *stored.round[0].bincount().cumsum(0).tolist()]
        self._oldest_news = self._first_known_from(self.rounds)
