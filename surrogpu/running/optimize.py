"""A whole optimisation in one call."""

import inspect
import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Literal

import torch
from tqdm import tqdm

from surrogpu.algorithms import Algorithm
from surrogpu.errors import UsageError, with_checked_names
from surrogpu.problems import Problem, as_problem
from surrogpu.result import Result
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.runner import Policy, Runner
from surrogpu.study.job import USUAL

OF_OPTIMIZER = list(inspect.signature(Optimizer).parameters)[2:]
_POLICY = Policy.model_construct()


@with_checked_names
def optimize(
    problem: Problem,
    algorithm: str | Algorithm | None = None,
    *,
    budget: int,
    runs: int = USUAL.runs,
    seed: int = USUAL.seed,
    batch_size: int | None = None,
    directory: str | os.PathLike[str] | None = None,
    start: Any = None,
    warm_start: Any = None,
    correct: bool = False,
    same_function: bool = False,
    autosave: bool = True,
    device: str | torch.device = USUAL.device,
    cores: int | None = None,
    memory: float | None = None,
    compile: bool | Literal["auto"] = USUAL.compile,
    first_run: int = USUAL.first_run,
    streams: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    asynchronous: bool = False,
    retries: int = _POLICY.retries,
    lost_retries: int = _POLICY.lost_retries,
    failure_streak: int | None = None,
    retry_failed: bool = False,
    time_limit: float | None = None,
    timeout: float | None = None,
    callback: Callable[[Result], Any] | None = None,
    progress: bool | str = False,
) -> Result:
    """Spend a budget of evaluations on each run.

    Args:
        problem: A `Problem` with a function or a command, or one of pymoo or BoTorch.
        algorithm: A name from `algorithms.names()`, or an object. By default `auto`, or the one that
            the directory was begun with.
        budget: Evaluations per run, the initial design included.
        runs: Independent runs, computed as one batch.
        seed: With a run's index, it decides the run's random numbers.
        batch_size: Designs per run and round. By default the algorithm's.
        directory: Where every evaluation is saved. The same arguments again resume from it.
        start: Designs to evaluate first: dicts, a DataFrame, an array or a file.
        warm_start: Evaluations made elsewhere: a result or its directory, a DataFrame or a file.
        correct: Let a mended `warm_start`, or a command's mended `parse`, replace what it gave before.
        same_function: Resume although the function or the command has changed.
        autosave: Without a directory, save to a fresh one once evaluations have taken a minute.
        device: "auto", "cpu", "cuda" or "cuda:N".
        cores: The most processes to spread the runs over. By default all that were granted.
        memory: A limit in GB. By default the device's.
        compile: Whether to use `torch.compile`. "auto" does for a large job.
        first_run: The index of the first run, for shards.
        streams: Runs that are this far apart draw the same numbers.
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

    Returns:
        Every evaluation of every run.
    """
    given, problem = locals(), as_problem(problem)
    if problem.function is None:
        raise UsageError("optimize needs a problem with a function; without one, use Optimizer")
    policy = Policy(**{name: given[name] for name in Policy.model_fields})
    policy.slots()
    with Optimizer(problem, algorithm, **{name: given[name] for name in OF_OPTIMIZER}) as optimizer:
        label = progress if isinstance(progress, str) else f"{optimizer.job.name} on {problem.name}"
        causes = optimizer.study.ledger.causes
        total, failed = max(budget, optimizer.asked), len(causes)
        with tqdm(
            desc=label, total=total, initial=optimizer.finished, unit="eval", disable=not progress
        ) as bar:
            Runner(optimizer, policy, lambda: bar.update(optimizer.finished - bar.n)).run(correct)
        if len(causes) > failed:
            last = next(reversed(causes.values()))
            print(
                f"surrogpu: {len(causes)} evaluations have failed, the last with: {last}",
                file=sys.stderr,
            )
        return optimizer.result()
