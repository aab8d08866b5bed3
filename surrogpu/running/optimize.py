"""The one outer loop: ask, evaluate, tell."""

from typing import Any

from tqdm import tqdm

from surrogpu.algorithms import Algorithm
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.errors import UsageError
from surrogpu.problems import Problem, as_problem
from surrogpu.results.result import Result
from surrogpu.running.optimizer import Optimizer


def optimize(
    problem: Problem,
    algorithm: str | Algorithm = DEFAULT,
    *,
    progress: bool | str = False,
    **options: Any,
) -> Result:
    """Spend `budget` evaluations on each run. The other arguments are those of `Optimizer`.

    `progress` shows a bar, and may be its label. If the function raises, or on Ctrl-C, finished
    evaluations are saved before the exception goes on.
    """
    problem = as_problem(problem)
    if problem.function is None:
        raise UsageError("optimize needs a problem with a function; without one, use Optimizer")
    with Optimizer(problem, algorithm, **options) as optimizer:
        label = progress if isinstance(progress, str) else f"{optimizer.job.name} on {problem.name}"
        total, done = optimizer.job.task.budget, optimizer.asked
        bar = tqdm(
            desc=label, total=max(total, done), initial=done, unit="eval", disable=not progress
        )
        try:
            unfinished = [trials] if (trials := optimizer.pending()) else []
            while not optimizer.done:
                trials = unfinished.pop() if unfinished else optimizer.ask()
                optimizer.tell(trials.ids, *problem.evaluate(trials.x))
                bar.update(optimizer.asked - bar.n)
        except BaseException:
            optimizer.rescue()
            raise
        finally:
            bar.close()
        return optimizer.result()
