"""How much Bayesian optimisation does at once."""

from typing import Literal

from surrogpu.algorithms.base import Archive, Task, initial_size
from surrogpu.data.records import Status
from surrogpu.ops.ordering import dense_rank, stable_order, take
from surrogpu.ops.random import Key, uniform
from surrogpu.ops.selection import select_survivors
from surrogpu.settings import Count, Settings, Whole


class Schedule(Settings):
    """The sizes of the first design, of the batches and of the model's data.

    Args:
        initial: The first design's size. By default the next four give it, up to half the budget.
        initial_per_variable: Designs for each variable.
        initial_extra: And these more.
        fewest_initial: But at least these.
        budget_per_initial: And one for so many evaluations of the budget, up to 250. None is no such rule.
        design: "maximin", "latin", "sobol" or "uniform".
        settled: From this many evaluations on, one more hardly changes the model, so a batch is a
            sixteenth of them, and some designs are mutations. None is never.
        largest_batch: The most that it grows to.
        modelled_points: The rows that the model sees, which bounds the cost of a round.
        modelled_per_variable: Or this many for each variable, if that is more, up to 1,024.
        modelled_extra: And these more than that.
        modelled_rows: Which they are: the "best" alone, or a "mixed" set with the latest and a random sample.
    """

    initial: Count | None = None
    initial_per_variable: float = 2.5
    initial_extra: int = 2
    fewest_initial: Count = 12
    budget_per_initial: Count | None = 20
    design: Literal["maximin", "latin", "sobol", "uniform"] = "maximin"
    settled: Count | None = 100
    largest_batch: Count = 50
    modelled_points: Count = 512
    modelled_per_variable: Whole = 5
    modelled_extra: Whole = 0
    modelled_rows: Literal["best", "mixed"] = "mixed"

    @classmethod
    def knowles(cls) -> "Schedule":
        """ParEGO's: 11 x variables - 1 designs first, then one at a time, with the best 25 more modelled."""
        return cls(
            initial_per_variable=11,
            initial_extra=-1,
            fewest_initial=1,
            budget_per_initial=None,
            design="latin",
            settled=None,
            modelled_points=1,
            modelled_per_variable=11,
            modelled_extra=24,
            modelled_rows="best",
        )

    def initial_size(self, task: Task) -> int:
        """See the class."""
        by_variables = int(self.initial_per_variable * task.variables) + self.initial_extra
        by_budget = (
            min(task.budget // self.budget_per_initial, 250) if self.budget_per_initial else 0
        )
        return initial_size(task, self.initial, max(self.fewest_initial, by_variables, by_budget))

    def batch_after(self, evaluations: int) -> int:
        """See the class."""
        is_settled = self.settled and evaluations >= self.settled
        return max(1, min(evaluations // 16, self.largest_batch)) if is_settled else 1

    def most_modelled(self, task: Task) -> int:
        """See the class."""
        return max(
            self.modelled_points,
            min(self.modelled_per_variable * task.variables + self.modelled_extra, 1024),
        )

    def modelled(self, task: Task, archive: Archive, key: Key) -> Archive:
        """Those rows."""
        if archive.size <= (most := self.most_modelled(task)):
            return archive
        is_mixed = self.modelled_rows == "mixed"
        rows, _ = select_survivors(archive.objectives, archive.violation, most // (1 + is_mixed))
        if is_mixed:
            priority = uniform(key, archive.size).masked_fill_(archive.status == Status.PENDING, -1)
            priority.scatter_(1, rows, -2.0)[:, -most // 8 :] = -3
            rows = stable_order(dense_rank(priority), archive.size)[:, :most]
        x, f, g, status = (
            take(part, rows) for part in (archive.x, archive.f, archive.g, archive.status)
        )
        return Archive(x, f, g, status, archive.fresh[:, :0])
