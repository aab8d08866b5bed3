"""Ask and tell around any Hydra launcher: the body of `hydra/sweeper=surrogpu`."""

import logging
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.sweeper import Sweeper
from omegaconf import OmegaConf

from surrogpu.errors import OtherJob, OutageError, UsageError
from surrogpu.evaluation.outcome import Outcome
from surrogpu.problems import Choice, Integer, Problem, Real
from surrogpu.results.result import load
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.streak import Streak

log = logging.getLogger(__name__)


def _variable(override: Override) -> Real | Choice:
    """As the Optuna sweeper reads them: `int(interval(..))` is an integer, and a range has its step."""
    value: Any = override.value()
    is_log = "log" in value.tags
    if override.is_interval_sweep():
        whole = isinstance(value.start, int) and isinstance(value.end, int)
        return (Integer if whole else Real)(value.start, value.end, log=is_log)
    if not override.is_range_sweep() or value.shuffle:
        return Choice(override.sweep_string_iterator())
    options: list[Any] = list(override.sweep_iterator())
    if value.step == 1 and isinstance(value.start, int):
        return Integer(options[0], options[-1], log=is_log)
    # Steps are numbered, so that they keep their order.
    return Integer(0, len(options) - 1, unit=f"steps of {value.step} from {value.start}")


def _named(given: Any, letter: str) -> Mapping[str, Any]:
    listed = [given] if isinstance(given, str) else given or []
    return (
        given
        if isinstance(given, Mapping)
        else {f"{letter}{i + 1}": v for i, v in enumerate(listed)}
    )


def _tell(optimizer: Optimizer, identity: int, returned: JobReturn) -> bool:
    """Whether the trial succeeded. Outputs that come as a sequence are in the order declared."""
    try:
        value = returned.return_value
    except Exception as error:
        log.warning("Trial %d failed", identity, exc_info=error)
        optimizer.fail(identity, Outcome.of(error).cause)
        return False
    names = optimizer.job.problem.schema.outputs
    if not hasattr(value, "keys"):
        values = list(value) if np.ndim(value) else [value]
        if len(values) != len(names):
            raise UsageError(
                f"the app returned {len(values)} values, not {len(names)}; set "
                f"hydra.sweeper.direction to a list with one entry each"
            )
        value = dict(zip(names, values, strict=True))
    optimizer.tell(identity, [dict(value)])
    return (0, identity) not in optimizer.ledger.causes


def run_sweep(
    sweeper: Sweeper, context: dict[str, Any], arguments: list[str], **settings: Any
) -> None:
    """A mistake ends the app with one line. One at the first trial leaves nothing behind."""
    study = Path(context["config"].hydra.sweep.dir, "surrogpu")
    is_new = not study.exists()
    try:
        _sweep(sweeper, context, arguments, **settings)
    except (UsageError, OutageError) as error:
        if is_new and study.exists() and not load(study).status.any():
            shutil.rmtree(study)
        cause = str(error)
        if isinstance(error, OtherJob):
            cause = (
                cause.partition("; repeat its")[0]
                + "; repeat its arguments, or set another hydra.sweep.dir"
            )
        sys.exit(f"surrogpu: {cause}")


def _sweep(
    sweeper: Sweeper,
    context: dict[str, Any],
    arguments: list[str],
    *,
    direction: Any,
    constraints: Any,
    params: Mapping[str, Any] | None,
    n_jobs: int,
    noisy: bool,
    **options: Any,
) -> None:
    """The trials are saved under the sweep's directory, from which the same command resumes."""
    texts = [*(f"{key}={value}" for key, value in (params or {}).items()), *arguments]
    overrides = {o.get_key_element(): o for o in OverridesParser.create().parse_overrides(texts)}
    swept = {key: override for key, override in overrides.items() if override.is_sweep_override()}
    fixed = [str(override.input_line) for key, override in overrides.items() if key not in swept]
    if not swept:
        raise UsageError("nothing is swept; give an argument such as 'lr=interval(0,1)'")
    variables = {key: _variable(override) for key, override in swept.items()}
    steps = {
        key: list(swept[key].sweep_iterator())
        for key, variable in variables.items()
        if variable.unit
    }
    problem = Problem(
        name=" ".join([context["config"].hydra.job.name, *sorted(fixed)]),
        variables=variables,
        objectives=_named(direction, "f"),
        constraints=_named(constraints, "g"),
        noisy=noisy,
    )

    def as_overrides(design: dict[str, Any]) -> list[str]:
        return [
            *(f"{key}={steps[key][design[key]] if key in steps else design[key]}" for key in swept),
            *fixed,
        ]

    directory = Path(context["config"].hydra.sweep.dir)
    launcher = Plugins.instance().instantiate_launcher(**context)
    with Optimizer(problem, directory=directory / "surrogpu", **options) as optimizer:
        streak = Streak(optimizer.ledger, None)
        while trials := optimizer.pending() or optimizer.ask(n_jobs):
            ids, jobs = trials.ids.tolist(), list(map(as_overrides, trials.designs))
            sweeper.validate_batch_is_legal(jobs)
            for identity, returned in zip(
                ids, launcher.launch(jobs, initial_job_idx=ids[0]), strict=True
            ):
                succeeded = _tell(optimizer, identity, returned)
                streak.note(succeeded, [] if succeeded else [identity])
            if streak.is_too_long(at_end=optimizer.done):
                cause = optimizer.ledger.causes[0, streak.ids[-1]]
                optimizer.retry(streak.ids)
                raise OutageError(
                    f"the last {len(streak.ids)} trials failed ({cause}); the same command tries them again"
                )
        result = optimizer.result()
    front = [
        {
            "overrides": as_overrides(design),
            "values": {name: design[name] for name in problem.schema.outputs},
        }
        for design in map(result.design, result.front().evaluation.tolist())
    ]
    OmegaConf.save(OmegaConf.create({"front": front}), directory / "optimization_results.yaml")
    log.info(
        "The front has %d trials: see optimization_results.yaml and %s", len(front), result.report()
    )
