"""Reading a command's finished simulations again, so that a mended `parse` costs none."""

from pathlib import Path

import torch

from surrogpu.data.records import Status
from surrogpu.errors import UsageError
from surrogpu.evaluation.attempts import set_aside, unread_marks
from surrogpu.evaluation.command import Command
from surrogpu.evaluation.outcome import Outcome
from surrogpu.problems.returns import Outputs, returned_outputs
from surrogpu.study.study import Study


def _read(study: Study, command: Command, folder: Path) -> Outputs | BaseException | None:
    """Usable outputs, or else any error in reading them."""
    outcome = command.collect(folder) or Outcome("failed")
    if outcome.kind != "returned":
        return outcome.value
    try:
        outputs = returned_outputs(study.job.problem.schema, 1, outcome.value)
    except UsageError as error:
        return error
    return outputs if outputs.good().all() else None


def read_failures_again(study: Study, command: Command, work: Path) -> BaseException | None:
    """Put each folder that can now be read back in its place, with its design pending.

    If there are some and none can, it gives the last one's error.
    """
    failed = set(study.ids_of(Status.FAILED).tolist())
    wanted, found, trouble = failed.union(study.ids_of(Status.PENDING).tolist()), {}, None
    for mark in unread_marks(work):
        if (
            identity := int(mark.parent.name.partition(".")[0])
        ) in wanted and identity not in found:
            if isinstance(read := _read(study, command, mark.parent), Outputs):
                found[identity] = mark
            else:
                trouble = read or trouble
    study.withdraw(
        torch.tensor(sorted(failed & found.keys()), dtype=torch.int64), keep_folders=True
    )
    for identity, mark in found.items():
        if mark.parent != (place := work / str(identity)):
            set_aside(place)
            mark.parent.rename(place)
        (place / mark.name).unlink()
    return None if found else trouble


def read_results_again(study: Study, command: Command, work: Path) -> None:
    """Replace every result whose folder now gives another. If one cannot be read, none is replaced."""
    changed: list[tuple[torch.Tensor, Outputs]] = []
    for identity in study.ids_of(Status.OK).split(1):
        if not len(identity) or not (folder := work / str(int(identity))).is_dir():
            continue
        if not isinstance(read := _read(study, command, folder), Outputs):
            raise UsageError(
                f"the changed parse gets no result from {folder} ({read}); mend it again"
            )
        if not torch.equal(
            torch.cat(read[:2], 1), study.values(identity)[:, study.job.problem.variables :]
        ):
            changed.append((identity, read))
    if changed:
        ids, outputs = zip(*changed, strict=True)
        f, g = (torch.cat([each[part] for each in outputs]) for part in (0, 1))
        extras: list[dict] = [each.extras[0] if each.extras else {} for each in outputs]
        study.replace(torch.cat(ids), Outputs(f, g, extras))
