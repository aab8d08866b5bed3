"""A whole optimisation in one call."""

import sys
from typing import Any

from tqdm import tqdm

from surrogpu.algorithms import Algorithm
from surrogpu.errors import UsageError, unknown
from surrogpu.problems import Problem, as_problem
from surrogpu.results.result import Result
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.runner import Policy, Runner
from surrogpu.study.job import Options

OF_OPTIMIZER = ("directory", "start", "warm_start", "correct", "same_function", "autosave")


def optimize(
    problem: Problem,
    algorithm: str | Algorithm | None = None,
    *,
    progress: bool | str = False,
    **options: Any,
) -> Result:
    """Spend `budget` evaluations on each run. Besides the arguments of `Optimizer`, it takes:

    Args:
        workers: How many evaluations run at once, each in a process of its own.
        executor: Any `concurrent.futures.Executor`, to run them in.
        asynchronous: Give a free worker a new design at once. Such a run cannot be repeated.
        retries: Further attempts at a design before it is recorded as failed.
        lost_retries: Further attempts at a lost evaluation before the job stops.
        failure_streak: Failures in a row that stop the job. By default, an improbably long streak.
        retry_failed: First try the directory's failed designs again.
        time_limit: Seconds after which no further evaluation starts.
        timeout: Seconds after which an evaluation is ended, in place of the problem's.
        callback: Called with the result so far after every arrival. A true value stops the job.
        progress: Show a bar, with this label if it is a text.
    """
    problem = as_problem(problem)
    if problem.function is None:
        raise UsageError("optimize needs a problem with a function; without one, use Optimizer")
    known = [*Options.model_fields, *Policy.model_fields, *OF_OPTIMIZER]
    for name in options.keys() - known:
        raise unknown("argument", name, known)
    policy = Policy(**{name: options.pop(name) for name in options.keys() & Policy.model_fields})
    policy.slots()
    with Optimizer(problem, algorithm, **options) as optimizer:
        label = progress if isinstance(progress, str) else f"{optimizer.job.name} on {problem.name}"
        total, failed = (
            max(optimizer.job.task.budget, optimizer.asked),
            len(optimizer.ledger.causes),
        )
        with tqdm(
            desc=label, total=total, initial=optimizer.finished, unit="eval", disable=not progress
        ) as bar:
            Runner(optimizer, policy, lambda: bar.update(optimizer.finished - bar.n)).run()
        if len(causes := optimizer.ledger.causes) > failed:
            print(
                f"surrogpu: {len(causes)} evaluations have failed, the last with: "
                f"{next(reversed(causes.values()))}",
                file=sys.stderr,
            )
        return optimizer.result()
