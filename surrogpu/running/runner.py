"""The one outer loop: ask, evaluate, tell."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from surrogpu.backend.isolation import one_thread
from surrogpu.data.trials import Trials
from surrogpu.errors import OutageError, UsageError
from surrogpu.evaluation.attempts import (
    MOST_DEATHS,
    attempt,
    call,
    deaths,
    drop_receipt,
    mark_unread,
    note_deaths,
    read_receipt,
    set_aside,
)
from surrogpu.evaluation.command import Command
from surrogpu.evaluation.outcome import Outcome, one_line, plain
from surrogpu.problems.returns import MisnamedOutput, Outputs, returned_outputs
from surrogpu.result import Result
from surrogpu.running.interrupts import Interrupts
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.rereading import read_failures_again, read_results_again
from surrogpu.running.streak import Streak
from surrogpu.running.workers import Workers
from surrogpu.settings import Count, Settings, Whole

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 600.0


class Policy(Settings):
    """How evaluations are run. `optimize` describes each."""

    workers: Annotated[Count, Field(le=10_000)] | None = None
    executor: Executor | None = None
    asynchronous: bool = False
    retries: Whole = 0
    lost_retries: Whole = 6
    failure_streak: Count | None = None
    retry_failed: bool = False
    time_limit: Annotated[float, Field(gt=0)] | None = None
    timeout: Annotated[float, Field(gt=0, lt=1e9)] | None = None
    callback: Callable[[Result], Any] | None = None

    def slots(self) -> int | None:
        """How many evaluations may run at once, if that is known."""
        slots = self.workers or getattr(self.executor, "_max_workers", None)
        if self.asynchronous and not slots:
            raise UsageError(
                "asynchronous needs workers=N, the number of evaluations to keep running"
            )
        return slots


class _Call(NamedTuple):
    """Designs for one call of the function, with its attempts so far."""

    trials: Trials
    failures: int = 0
    losses: int = 0
    kills: int = 0
    not_before: float = 0.0
    # It was running when earlier drivers died, and only on its own can it be shown to be the cause.
    alone: bool = False


def _is_mistake(error: UsageError, returned: Any) -> bool:
    """Whether the function is at fault. A failing design may return a message, a flag or nothing."""
    match plain(returned):
        case dict() | str() | bool() | None | []:
            return isinstance(error, MisnamedOutput)
        case float(number):
            return math.isfinite(number)
    return True


class Runner:
    """Spends an optimiser's budget, on these `workers` or on those that the policy calls for."""

    def __init__(
        self,
        optimizer: Optimizer,
        policy: Policy,
        on_result: Callable[[], Any],
        workers: Workers | None = None,
    ) -> None:
        self._optimizer, self._policy, self._on_result = optimizer, policy, on_result
        self._problem = problem = optimizer.job.problem
        self._is_command = isinstance(problem.function, Command)
        parallel = policy.workers or policy.executor
        self._slots = policy.slots() or (sys.maxsize if parallel else 1)
        timeout, self._workers = policy.timeout or problem.timeout, workers
        if not workers and (parallel or self._is_command or timeout):
            self._workers = Workers(problem.function, self._slots, policy.executor, timeout)
        self._queue: deque[_Call] = deque()
        self._running: dict[Future[Outcome], _Call] = {}
        self._deadline = time.monotonic() + (policy.time_limit or math.inf)
        self._stopped, self._recorded = False, 0
        # What to raise once the evaluations that still run have come in.
        self._error: BaseException | None = None
        self._last_failure = Outcome("failed", cause=problem.schema.no_result)
        self._study = optimizer.study

    def _prepare(self, correct: bool) -> None:
        study, command, trouble = self._study, self._problem.function, None
        if isinstance(command, Command):
            if not study.directory:
                study.save_afresh(temporary=not study.autosave)
            assert study.work
            if correct and study.is_parse_mended:
                read_results_again(study, command, study.work)
            trouble = read_failures_again(study, command, study.work)
        if self._policy.retry_failed:
            self._optimizer.retry()
        self._streak = Streak(study.ledger, self._policy.failure_streak)
        if trouble and study.is_parse_mended and not self._streak.successes:
            trouble.add_note(
                "surrogpu: the changed parse cannot read the finished simulations either; mend it "
                "again, or repeat this call to run them anew"
            )
            raise trouble

    def run(self, correct: bool = False) -> None:
        """Until the budget is spent or the job is stopped. Whatever has finished is saved."""
        optimizer = self._optimizer
        self._prepare(correct)
        # With none of the user's code to call, the thread count need not be put back in each round.
        is_all_ours = self._problem.cheap and not self._policy.callback
        with Interrupts() as interrupts, one_thread() if is_all_ours else nullcontext():
            try:
                self._enqueue(optimizer.pending())
                while self._step(interrupts):
                    pass
                if self._error is None and self._streak.is_too_long(at_end=optimizer.done):
                    self._error = self._outage()
                if self._error is not None:
                    if self._streak.is_too_long(at_end=True):
                        optimizer.retry(self._streak.ids)
                    raise self._error
            except BaseException:
                try:
                    self._keep_successes()
                finally:
                    self._study.rescue()
                raise
            finally:
                if self._workers:
                    self._workers.close(list(self._running), self._study.work)
                    # Those that were ended just now have not died.
                    for item in self._running.values() if self._workers.ends_them else ():
                        self._note_deaths(item.trials, item.kills)
                self._study.note_function_state(at_once=True)

    def _place(self, trials: Trials) -> Path | None:
        return (
            self._study.work / str(int(trials.ids))
            if self._study.work and len(trials) == 1
            else None
        )

    def _tally(self, trials: Trials) -> Path | None:
        """Where this call's deaths are counted."""
        return (
            self._study.work / f"from{int(trials.ids[0])}"
            if self._study.work and len(trials) > 1
            else self._place(trials)
        )

    def _note_deaths(self, trials: Trials, number: int) -> None:
        if tally := self._tally(trials):
            note_deaths(tally, number)

    def _enqueue(self, trials: Trials) -> None:
        if not trials:
            return
        folder, tally = self._study.work, self._tally(trials)
        together = self._problem.vectorised and not self._workers and len(trials) > 1
        if together and folder and tally:
            together = deaths(tally) < MOST_DEATHS - 1 and not any(folder.glob("[0-9]*.[jb]*"))
        for part in [trials] if together else trials.singly():
            kills = deaths(place) if (place := self._place(part)) else 0
            self._queue.append(_Call(part, kills=kills, alone=kills >= MOST_DEATHS - 1))

    def _step(self, interrupts: Interrupts) -> bool:
        """Start what can be started, then take in what finishes. False once nothing is left."""
        policy, now = self._policy, time.monotonic()
        going = not self._stopped and self._error is None and now < self._deadline
        free = self._slots - len(self._running)
        if going and free and not self._queue and (policy.asynchronous or not self._running):
            self._enqueue(self._optimizer.ask(self._count(free)))
        ready = next((i for i, item in enumerate(self._queue) if item.not_before <= now), None)
        if self._running and ready is not None:
            free *= not any(item.alone for item in (self._queue[ready], *self._running.values()))
        if going and free and ready is not None:
            item = self._queue[ready]
            del self._queue[ready]
            self._start(item, interrupts)
            return True
        waits = going and free and bool(self._queue)
        pause = (
            min(self._deadline, *(item.not_before for item in self._queue)) - now if waits else None
        )
        if self._workers and self._running:
            interrupts.allow(self._workers.wait, self._running, pause)
            for future in [future for future in self._running if future.done()]:
                item, outcome = self._running.pop(future), self._workers.outcome(future)
                if outcome.kind in ("killed", "temporary") and (place := self._place(item.trials)):
                    outcome = self._workers.left_behind(place) or outcome
                self._settle(item, outcome)
            return True
        interrupts.allow(time.sleep, pause) if pause else None
        return bool(waits)

    def _count(self, free: int) -> int:
        """Designs to ask for per run. Unless the user set the batch, it fills all the workers."""
        job, to_fill = self._optimizer.job, -(-free // self._optimizer.job.options.runs)
        if self._policy.asynchronous:
            return to_fill
        fills = self._policy.slots() and not job.options.batch_size and job.batch_size < to_fill
        return max(self._optimizer.default_count(), to_fill if fills else 1)

    def _start(self, item: _Call, interrupts: Interrupts) -> None:
        place = self._place(item.trials)
        try:
            self._study.reserve(len(item.trials))
        except OSError as error:
            self._error = error
            return
        with one_thread():
            (argument,) = self._problem.arguments(item.trials.x)
        if folder := self._study.work:
            folder.mkdir(exist_ok=True)
        if self._workers:
            try:
                self._running[self._workers.submit(argument, place)] = item
            except OutageError as error:
                self._error = error
        else:
            self._settle(item, self._call_here(item.trials, argument, interrupts))

    def _call_here(self, trials: Trials, argument: Any, interrupts: Interrupts) -> Outcome:
        """The user's function keeps the user's threads."""
        function, place = self._problem.function, self._place(trials)
        if self._problem.cheap:
            with one_thread():
                return interrupts.allow(call, function, argument)
        earlier = read_receipt(place) if place else None
        return earlier or interrupts.allow(attempt, function, argument, self._tally(trials))

    def _settle(self, item: _Call, outcome: Outcome) -> None:
        """Record the outcome and tell the user of it, or queue another attempt."""
        before, callback = self._recorded, self._policy.callback
        self._judge(item, outcome)
        if self._recorded > before:
            self._on_result()
            if callback and callback(self._optimizer.result()):
                self._stopped = True

    @one_thread()
    def _judge(self, item: _Call, outcome: Outcome) -> None:
        trials, schema, outputs = item.trials, self._problem.schema, None
        if outcome.kind == "returned":
            try:
                outputs = returned_outputs(schema, len(trials), outcome.value)
            except UsageError as error:
                if not self._streak.successes and _is_mistake(error, outcome.value):
                    self._refuse(trials, error)
                    return
                outcome = Outcome.of(error)._replace(disturbed=outcome.disturbed)
        is_death = outcome.kind == "killed" and item.kills + 1 < MOST_DEATHS
        is_spoilt = outcome.disturbed and not (outputs and outputs.good().all())
        if outputs is not None and not is_spoilt:
            failure = Outcome("failed", cause=schema.no_result, seconds=outcome.seconds)
            self._record(item, outputs, failure)
        elif self._problem.cheap and isinstance(outcome.value, BaseException):
            raise outcome.value
        elif outcome.kind == "temporary" or is_death or is_spoilt:
            self._lost(item, outcome)
        elif len(trials) > 1:
            # Only calling it for each design shows which ones are at fault.
            self._queue.extendleft(map(_Call, reversed(trials.singly())))
        else:
            self._record(item, Outputs.blank(schema, 1), outcome)

    def _refuse(self, trials: Trials, error: UsageError) -> None:
        """A command's folder stays, so that a mended `parse` can read it."""
        if place := self._place(trials):
            drop_receipt(place)
            if place.is_dir():
                mark_unread(place)
                error = UsageError(f"{error} (in {place}; delete that to run the command again)")
        self._error = error

    def _record(self, item: _Call, outputs: Outputs, failure: Outcome) -> None:
        trials, failed = item.trials, []
        if item.kills or self._workers:
            self._note_deaths(trials, 0)
        if not math.isfinite(outputs.f.sum() + outputs.g.sum()):
            good = outputs.good()
            failed = trials.ids[~good].tolist()
            if failed and self._is_command and (place := self._place(trials)):
                mark_unread(place)
            if failed and item.failures < self._policy.retries:
                self._again(_Call(trials.take(~good), item.failures + 1, item.losses))
                trials, outputs, failed = trials.take(good), outputs.take(good.nonzero()[:, 0]), []
        if not trials:
            return
        if self._workers:
            self._study.count_time(failure.seconds)
        self._optimizer.enter(trials.ids, outputs, one_line(failure.cause))
        if place := self._place(trials):
            drop_receipt(place)
        self._streak.note(len(trials) - len(failed), failed)
        if failed:
            self._last_failure = failure
            if self._error is None and self._streak.is_too_long():
                self._error = self._outage()
        self._recorded += 1

    def _again(self, item: _Call) -> None:
        if place := self._place(item.trials):
            set_aside(place)
        self._queue.append(item)

    def _lost(self, item: _Call, outcome: Outcome) -> None:
        delay = min(_FIRST_WAIT * 3 ** min(item.losses, 20), _LONGEST_WAIT)
        self._note_deaths(item.trials, kills := item.kills + (outcome.kind == "killed"))
        alone = item.alone or bool(kills and self._workers and self._workers.share_fate)
        later = time.monotonic() + delay
        self._again(_Call(item.trials, item.failures, item.losses + 1, kills, later, alone))
        if item.losses >= self._policy.lost_retries and self._error is None:
            self._error = OutageError(
                f"evaluation {int(item.trials.ids[0])} was lost {item.losses + 1} times in a row "
                f"({outcome.cause}); the same call resumes, and a larger lost_retries waits longer"
            )

    def _outage(self) -> BaseException:
        failure, count = self._last_failure, len(self._streak.ids)
        which = f"the last {count}" if self._streak.successes else f"all of the first {count}"
        advice = (
            f"{which} evaluations failed, so the job has stopped ({failure.cause}); the same call "
            f"tries them again, and failure_streak={10 * count} goes on if the designs are at fault"
        )
        raised = failure.value if isinstance(failure.value, BaseException) else None
        if raised and not self._streak.successes:
            raised.add_note(f"surrogpu: {advice}")
            return raised
        error = OutageError(advice if raised else f"{advice}\n{failure.detail}".strip())
        error.__cause__ = raised
        return error

    def _keep_successes(self) -> None:
        """On the way out. A failure at this moment may be the interruption's doing."""
        self._policy = self._policy.model_copy(update={"callback": None})
        for future in [
            future for future in self._running if future.done() and not future.cancelled()
        ]:
            item = self._running.pop(future)
            if self._workers and not future.exception() and future.result().kind == "returned":
                self._settle(item, self._workers.outcome(future))
            elif place := self._place(item.trials):
                set_aside(place)
