"""The running account of what was proposed and what came back."""

from collections import Counter

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from surrogpu.algorithms.base import Archive
from surrogpu.backend.devices import empty
from surrogpu.backend.trees import padded, tree_map
from surrogpu.data.records import IMPORTED, PROPOSED, Records, Status, Stored
from surrogpu.study.job import Job

# Rows of the records: every run's slice of evaluations, or (run, evaluation) index pairs.
type Where = tuple[slice, slice] | tuple[Int64[Tensor, " rows"], Int64[Tensor, " rows"]]


class Ledger:
    """Records on the optimiser's device, with their image for the algorithm beside them.

    Rows come in rounds, which are alike for all runs. A round has one kind: `IMPORTED`, `STARTING`,
    `INITIAL` or `PROPOSED`.
    """

    def __init__(self, job: Job, stored: Stored | None = None) -> None:
        """`stored` is what an earlier process recorded."""
        problem, runs = job.problem, job.options.runs
        self.problem = problem
        size = stored.records.x.shape[1] if stored else 0
        imported = int((stored.records.origin[0] == IMPORTED).sum()) if stored else 0
        capacity = max(job.task.budget + imported, size)
        widths = (
            stored.records.widths
            if stored
            else [*problem.schema.widths, 0, 0, len(job.algorithm.noted())]
        )
        self.records = Records.allocate(runs, capacity, widths, job.device)
        sizes = job.task.variables, job.task.objectives, job.task.constraints
        schema = problem.schema
        as_stored = problem.space.is_unit_cube, -1 not in schema.signs, schema.is_canonical
        # What the algorithm sees of x, f and g, where that differs from what is stored.
        self._images = {
            name: empty((runs, capacity, width), "float64", job.device)
            for name, width, same in zip("xfg", sizes, as_stored, strict=True)
            if not same
        }
        # It rises whenever rows change that are not news, or move in memory.
        self.revision = 0
        # It rises whenever a result is withdrawn that an algorithm has taken in.
        self.withdrawals = 0
        self.causes, self.extras = (stored.causes, stored.extras) if stored else ({}, {})
        # Evaluations per run before each round, and after the last.
        self.starts = [0]
        self.kinds: list[int] = []
        if stored:
            tree_map(
                lambda part, values: part[:, :size].copy_(values), self.records, stored.records
            )
            self._encode(slice(0, size))
            self._convert((slice(None), slice(0, size)))
            self.starts += stored.records.round[0].bincount().cumsum(0).tolist()
            self.kinds = stored.records.origin[0, self.starts[:-1]].clamp(max=PROPOSED).tolist()
        # Rows per run of each kind.
        self.counts: Counter[int] = Counter()
        for kind, start, stop in zip(self.kinds, self.starts, self.starts[1:], strict=False):
            self.counts[kind] += stop - start
        # No result before this evaluation has arrived since the last proposal.
        self._oldest_news = self._first_news(self.rounds)

    @property
    def size(self) -> int:
        """Rows per run."""
        return self.starts[-1]

    @property
    def rounds(self) -> int:
        """Rounds so far."""
        return len(self.kinds)

    @property
    def capacity(self) -> int:
        """Rows per run that there is room for."""
        return self.records.x.shape[1]

    @property
    def unit(self) -> Float[Tensor, "runs capacity dimensions"]:
        """The designs in the unit cube."""
        return self._images.get("x", self.records.x)

    def next_proposal(self, first: int) -> int:
        """The first of the algorithm's rounds from this one on, or else the round to come."""
        return next(
            (r for r in range(first, self.rounds) if self.kinds[r] == PROPOSED), self.rounds
        )

    def filled(self) -> Stored:
        """Views of the rows that are in use."""
        records = tree_map(lambda part: part[:, : self.size], self.records)
        return Stored(records, self.causes, self.extras)

    def pending(self) -> Bool[Tensor, "runs evaluations"]:
        """Which designs await their result."""
        return self.records.status[:, : self.size] == Status.PENDING

    def _encode(self, rows: slice) -> None:
        # Going back from the stored values gives a resumed run the very same bits.
        if "x" in self._images:
            self.unit[:, rows] = self.problem.space.encode(self.records.x[:, rows])

    def _convert(self, where: Where) -> None:
        records, schema = self.records, self.problem.schema
        if "f" in self._images:
            self._images["f"][where] = schema.minimised(records.f[where])
        if "g" in self._images:
            self._images["g"][where] = schema.violations(records.f[where], records.g[where])

    def add(
        self,
        x: Float[Tensor, "#runs designs variables"],
        kind: int,
        origin: Tensor | int = 0,
        notes: Float[Tensor, "runs designs notes"] | None = None,
    ) -> Where:
        """Enter a round of designs, in the user's units, as pending. Their origin is kind + origin."""
        rows = slice(self.size, self.size + x.shape[1])
        if kind == IMPORTED:
            capacity = self.capacity + x.shape[1]
            self.records = tree_map(lambda part: padded(part, capacity), self.records)
            self._images = {name: padded(image, capacity) for name, image in self._images.items()}
            self.revision += 1
        records = self.records
        records.x[:, rows] = x
        self._encode(rows)
        blanks = {"status": Status.PENDING, "round": self.rounds, "known_from": -1}
        for name in ("f", "g", "sem", "cost", "notes", *blanks):
            if (part := getattr(records, name)).numel():
                part[:, rows].fill_(blanks.get(name, torch.nan))
        self._convert((slice(None), rows))
        records.origin[:, rows] = kind + origin
        if notes is not None and records.notes.numel():
            records.notes[:, rows] = notes
        if kind == PROPOSED:
            self._oldest_news = rows.start
        self.counts[kind] += x.shape[1]
        self.kinds.append(kind)
        self.starts.append(rows.stop)
        return slice(None), rows

    def finish(
        self,
        where: Where,
        f: Float[Tensor, "*rows objectives"] | float,
        g: Float[Tensor, "*rows constraints"] | float,
        status: Tensor | int,
    ) -> None:
        """Enter results. The status goes last, so that an interruption leaves the rows pending."""
        first = where[1].start if isinstance(where[1], slice) else int(where[1].min())
        self._oldest_news = min(self._oldest_news, first)
        self.records.f[where] = f
        self.records.g[where] = g
        self._convert(where)
        self.records.known_from[where] = self.rounds
        self.records.status[where] = status

    def reopen(self, run: Int64[Tensor, " rows"], evaluation: Int64[Tensor, " rows"]) -> None:
        """Make finished rows pending again, in new tensors, since a result may share the old."""
        is_measured = self.records.status[run, evaluation] != Status.FAILED
        self.withdrawals += bool(
            (is_measured & (self.records.known_from[run, evaluation] < self.rounds)).any()
        )
        self.records = self.records._replace(
            **{
                name: getattr(self.records, name).clone()
                for name in ("f", "g", "status", "known_from")
            }
        )
        self.records.status[run, evaluation] = Status.PENDING
        self.records.f[run, evaluation] = self.records.g[run, evaluation] = torch.nan
        self._convert((run, evaluation))
        self.records.known_from[run, evaluation] = -1
        self.revision += 1
        for place in zip(run.tolist(), evaluation.tolist(), strict=True):
            self.causes.pop(place, None)
            self.extras.pop(place, None)

    def move(self, where: Where, x: Float[Tensor, "rows variables"]) -> None:
        """Give pending rows other designs, in a new tensor, since a result may share the old."""
        self.records = self.records._replace(x=self.records.x.clone())
        self.records.x[where] = x
        self._encode(slice(0, self.size))
        self.revision += 1

    def archive(self, before_round: int) -> Archive:
        """What was known when that round was proposed, or is known now for the next."""
        records, size = self.records, self.starts[before_round]
        status, oldest = records.status[:, :size], self._oldest_news
        if before_round < self.rounds:
            status = status * (records.known_from[:, :size] <= before_round)
            oldest = self._first_news(before_round)
        x, f, g = (self._images.get(name, getattr(records, name))[:, :size] for name in "xfg")
        return Archive(x, f, g, status, self._is_news(before_round, oldest))

    def _last_proposal(self, before_round: int) -> int:
        return next((r for r in reversed(range(before_round)) if self.kinds[r] == PROPOSED), -1)

    def _is_news(self, before_round: int, oldest: int) -> Bool[Tensor, "runs recent"]:
        known_from = self.records.known_from[:, oldest : self.starts[before_round]]
        is_later = known_from > self._last_proposal(before_round)
        return is_later if before_round == self.rounds else is_later & (known_from <= before_round)

    def _first_news(self, before_round: int) -> int:
        news = self._is_news(before_round, 0).any(0).nonzero()
        latest = self.starts[max(0, self._last_proposal(before_round))]
        return min(latest, int(news[0])) if len(news) else latest
