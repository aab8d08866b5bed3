"""Tuning any Hydra app: the body of `hydra/sweeper=surrogpu`."""

import logging
import shutil
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.sweeper import Sweeper
from omegaconf import OmegaConf

from surrogpu.cli.launches import Launches
from surrogpu.errors import OtherJob, OutageError, UsageError
from surrogpu.problems import Choice, Integer, Problem, Real
from surrogpu.result import Result, load
from surrogpu.running.optimizer import Optimizer
from surrogpu.running.runner import Policy, Runner
from surrogpu.storage.store import Store

log = logging.getLogger(__name__)


def _variable(override: Override) -> Real | Choice:
    """As the Optuna sweeper reads them: `int(interval(..))` is an integer, and a range has its step."""
    value: Any = override.value()
    is_log = "log" in getattr(value, "tags", ())
    if override.is_interval_sweep():
        whole = isinstance(value.start, int) and isinstance(value.end, int)
        return (Integer if whole else Real)(value.start, value.end, log=is_log)
    # The search has its own order, and Hydra's would be another in each process.
    if getattr(value, "shuffle", False):
        value.shuffle = False
    if not override.is_range_sweep():
        return Choice(override.sweep_string_iterator())
    if not (options := list(override.sweep_iterator())):
        raise UsageError(f"{override.input_line} is an empty range; give an end past its start")
    if value.step == 1 and isinstance(value.start, int):
        return Integer(options[0], options[-1], log=is_log)  # type: ignore[arg-type]
    # Steps are numbered, so that they keep their order.
    return Integer(0, len(options) - 1, unit=f"steps of {value.step} from {value.start}")


def _as_stored(
    variables: dict[str, Any], swept: dict[str, Override], study: Path
) -> dict[str, Any]:
    """A study keeps the order of options that it was begun with."""
    store = Store(study)
    stored = store.read_manifest()["problem"]["variables"] if store.manifest_path.exists() else {}
    return variables | {
        key: Choice(options)
        for key, override in swept.items()
        if (options := stored.get(key, {}).get("choice"))
        and sorted(options) == sorted(override.sweep_string_iterator())
    }


def _app(context: dict[str, Any], swept: dict[str, Override]) -> Any:
    """What a resume checks: the main function, its config, and the swept options' own configs."""
    config: Any = OmegaConf.to_container(context["config"])
    del config["hydra"]
    loader = context["hydra_context"].config_loader
    for override in swept.values():
        for option in loader.get_group_options(group := override.key_or_group):
            if option in override.sweep_string_iterator():
                found = loader.repository.load_config(f"{group}/{option}.yaml")
                config[f"{group}/{option}"] = OmegaConf.to_container(found.config)
    return partial(context["task_function"], config=config)


def _named(given: Any, letter: str) -> Mapping[str, Any]:
    listed = [given] if isinstance(given, str) else given or []
    return (
        given
        if isinstance(given, Mapping)
        else {f"{letter}{i + 1}": v for i, v in enumerate(listed)}
    )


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
        cause = cause.replace("pass same_function=True", "set hydra.sweeper.same_function=true")
        sys.exit(f"surrogpu: {cause.replace('failure_streak=', 'hydra.sweeper.failure_streak=')}")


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
    failure_streak: int | None,
    **options: Any,
) -> None:
    """The trials are saved under the sweep's directory, from which the same command resumes."""
    texts = [*(f"{key}={value}" for key, value in (params or {}).items()), *arguments]
    parser = OverridesParser.create(context["hydra_context"].config_loader)
    overrides = {o.get_key_element(): o for o in parser.parse_overrides(texts)}
    swept = {key: override for key, override in overrides.items() if override.is_sweep_override()}
    fixed = [str(override.input_line) for key, override in overrides.items() if key not in swept]
    if not swept:
        raise UsageError("nothing is swept; give an argument such as 'lr=interval(0,1)'")
    directory = Path(context["config"].hydra.sweep.dir)
    variables = {key: _variable(override) for key, override in swept.items()}
    variables = _as_stored(variables, swept, directory / "surrogpu")
    steps = {
        key: list(swept[key].sweep_iterator())
        for key, variable in variables.items()
        if variable.unit
    }
    problem = Problem(
        _app(context, swept),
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

    with Optimizer(problem, directory=directory / "surrogpu", **options) as optimizer:
        launches = Launches(optimizer, sweeper, context, as_overrides)
        Runner(
            optimizer,
            Policy(workers=n_jobs, asynchronous=True, failure_streak=failure_streak),
            lambda: None,
            launches,
        ).run()
        result = optimizer.result()
    front = [
        {"overrides": as_overrides(design), "values": _values(result, design)}
        for design in result.shortlist().values()
    ]
    OmegaConf.save(OmegaConf.create({"front": front}), directory / "optimization_results.yaml")
    log.info(
        "The front has %d trials: see optimization_results.yaml and %s", len(front), result.report()
    )


def _values(result: Result, design: dict[str, Any]) -> dict[str, float]:
    names = [
        name + end for name in result.schema.outputs for end in ("", "_estimate", "_estimate_std")
    ]
    return {name: design[name] for name in names if name in design}
