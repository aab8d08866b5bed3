"""Simulations that ended well, but whose outputs could not be read. A mended `parse` gets them."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from surrogpu.data.records import Status
from surrogpu.errors import UsageError
from surrogpu.evaluation.attempts import set_aside
from surrogpu.evaluation.command import Command
from surrogpu.evaluation.outcome import Outcome
from surrogpu.problems.returns import returned_outputs

if TYPE_CHECKING:
    from surrogpu.running.optimizer import Optimizer

_MARK = ".unread"


def mark_unread(place: Path) -> None:
    """The mark stays with the folder when that is set aside."""
    with suppress(OSError):
        (place / _MARK).touch()


def forget_unread(work: Path) -> None:
    """For folders that another command has made."""
    for mark in work.glob(f"*/{_MARK}"):
        mark.unlink()


def read_again(optimizer: "Optimizer", command: Command, work: Path) -> Outcome | None:
    """Put each folder that can now be read back in its place, with its design pending.

    If there are some and none can, it gives the last one's trouble.
    """
    ledger, runs = optimizer.ledger, optimizer.job.options.runs
    found: dict[int, Path] = {}
    trouble = None
    for mark in sorted(work.glob(f"*/{_MARK}")):
        identity = int(mark.parent.name.partition(".")[0])
        status = ledger.filled().records.status[identity % runs, identity // runs :][:1].tolist()
        if status in ([Status.FAILED], [Status.PENDING]) and identity not in found:
            if not (outcome := command.collect(mark.parent)) or outcome.kind != "returned":
                trouble = outcome if outcome and outcome.value is not None else trouble
                continue
            try:
                if returned_outputs(optimizer.job.problem.schema, 1, outcome.value).good().all():
                    found[identity] = mark.parent.rename(work / f"{identity}.read")
            except UsageError as error:
                trouble = Outcome.of(error)
    pending = set(optimizer.pending().ids.tolist())
    optimizer.retry(sorted(found.keys() - pending)) if found else None
    for identity, folder in found.items():
        set_aside(place := work / str(identity))
        (folder.rename(place) / _MARK).unlink()
    return None if found else trouble
