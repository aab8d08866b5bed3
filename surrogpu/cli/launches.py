"""A Hydra launcher as the workers of the one outer loop."""

__lazy_modules__ = ["surrogpu.evaluation.slurm_queue"]

import logging
import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.sweeper import Sweeper

from surrogpu.cli.launched import Launched
from surrogpu.errors import UsageError
from surrogpu.evaluation.attempts import Portable, deaths, read_receipt
from surrogpu.evaluation.outcome import Outcome, plain
from surrogpu.evaluation.slurm_queue import watching_queue
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.workers import Workers

log = logging.getLogger(__name__)


class _Trial(NamedTuple):
    place: Path
    overrides: list[str]
    deaths: int
    future: Future[Outcome]


class Launches(Workers):
    """What is submitted goes out as one launch when it is waited for. A trial's id is its job's number."""

    def __init__(
        self,
        optimizer: Optimizer,
        sweeper: Sweeper,
        context: dict[str, Any],
        as_overrides: Callable[[dict[str, Any]], list[str]],
    ) -> None:
        assert optimizer.study.work
        self._optimizer, self._sweeper, self._as_overrides = optimizer, sweeper, as_overrides
        self._function = self._executor = self._processes = None
        task: Any = Launched(Portable(context["task_function"]), optimizer.study.work)
        self._launcher = Plugins.instance().instantiate_launcher(
            **context | {"task_function": task}
        )
        self._on_slurm = "submitit" in context["config"].hydra.launcher["_target_"]
        self.share_fate = not self._on_slurm
        self.ends_them = "BasicLauncher" not in type(self._launcher).__name__
        self._waiting: list[_Trial] = []

    def _start(self, argument: Any, place: Path | None) -> Future[Outcome]:
        assert place
        self._waiting.append(_Trial(place, self._as_overrides(argument), deaths(place), Future()))
        return self._waiting[-1].future

    def wait(self, running: Collection[Future[Outcome]], seconds: float | None) -> None:
        """A launcher numbers its jobs in a row, so a gap in the ids makes another launch."""
        if any(future.done() for future in running):
            return
        trials, self._waiting = sorted(self._waiting, key=lambda t: int(t.place.name)), []
        for _, row in groupby(enumerate(trials), lambda pair: int(pair[1].place.name) - pair[0]):
            self._launch([trial for _, trial in row])

    def _launch(self, trials: list[_Trial]) -> None:
        jobs = [trial.overrides for trial in trials]
        self._sweeper.validate_batch_is_legal(jobs)
        try:
            with watching_queue() if self._on_slurm else nullcontext():
                returns: Sequence[JobReturn] = self._launcher.launch(
                    jobs, int(trials[0].place.name)
                )
            outcomes = list(map(_outcome_of, returns))
        except Exception as error:
            lost = Outcome.of(error)._replace(value=None)
            outcomes = [
                lost._replace(kind="killed" if deaths(trial.place) > trial.deaths else "temporary")
                for trial in trials
            ]
        finally:
            for trial in trials:
                if receipt := read_receipt(trial.place):
                    trial.future.set_result(receipt)
        for trial, outcome in zip(trials, outcomes, strict=True):
            if not trial.future.done():
                trial.future.set_result(outcome)

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """Outputs that come as a sequence are in the order declared."""
        outcome, names = future.result(), self._optimizer.job.problem.schema.outputs
        if outcome.kind != "returned":
            log.warning("A trial gave no result: %s\n%s", outcome.cause, outcome.detail)
        if outcome.kind != "returned" or isinstance(value := plain(outcome.value), dict):
            return outcome
        values = value if isinstance(value, list) else [value]
        if len(values) == len(names):
            return outcome._replace(value=dict(zip(names, values, strict=True)))
        cause = f"the app returned {len(values)} values, not {len(names)}"
        if not self._optimizer.finished and any(
            isinstance(number, int | float) and math.isfinite(number) for number in values
        ):
            raise UsageError(f"{cause}; set hydra.sweeper.direction to a list with one entry each")
        return outcome._replace(kind="failed", value=None, cause=cause)


def _outcome_of(returned: JobReturn) -> Outcome:
    """For a job that could not see the sweep's directory, and so has left no receipt."""
    try:
        return Outcome("returned", returned.return_value)
    except Exception as error:
        return Outcome.of(error)._replace(value=None)
