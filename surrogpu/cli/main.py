"""Hydra's entry point. It loads no torch, so that `--help` and typing mistakes answer at once."""

__lazy_modules__ = ["surrogpu.cli.experiment", "surrogpu.cli.study"]

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from surrogpu.cli.experiment import run_experiment
from surrogpu.cli.jobs import as_job
from surrogpu.cli.study import run_study
from surrogpu.errors import OutageError, UsageError, unknown

_PACKAGE = Path(__file__).resolve().parents[1]
# An installed package holds the configs. In a checkout they are beside it.
CONFIGS = (_PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent) / "conf"
_GROUPS = ("algorithm", "problem", "experiment")
_PATHS = ("directory", "start", "warm_start", "file")
_OF_PROBLEM_FILES = {"start", "warm_start", "correct", "same_function"}
_OF_RUNNING = {"workers", "asynchronous", "retries", "lost_retries", "failure_streak"}
_OF_RUNNING |= {"retry_failed", "time_limit", "timeout"}
# The options that only some actions take.
_ACTIONS = {
    "run": _OF_PROBLEM_FILES | _OF_RUNNING,
    "ask": _OF_PROBLEM_FILES | {"count", "file"},
    "tell": {"same_function", "correct", "file"},
    "report": {"file"},
    "merge": {"sources"},
}


@contextmanager
def _mistakes_as_one_line() -> Iterator[None]:
    try:
        yield
    except (UsageError, HydraException, OmegaConfBaseException) as error:
        print(f"surrogpu: {_explain(error)}", file=sys.stderr)
        sys.exit(2)
    except RuntimeError as error:
        # submitit's error for a job that Slurm ended.
        if type(error).__name__ == "UncompletedJobError":
            cause = " ".join(str(error).splitlines()[:2])
            error = OutageError(f"{cause}; the same command does what is missing")
        if not isinstance(error, OutageError):
            raise
        print(f"surrogpu: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        print("surrogpu: interrupted; the same command and directory resume", file=sys.stderr)
        sys.exit(130)


def _job(config: DictConfig) -> None:
    """What a launcher sends to other processes."""
    settings = cast("dict[str, Any]", OmegaConf.to_container(config, resolve=True))
    hydra_config = HydraConfig.get()
    is_one_of_many = hydra_config.mode == RunMode.MULTIRUN
    # Hydra adds lines of its own to any error that leaves a single job.
    with as_job(hydra_config, settings) if is_one_of_many else _mistakes_as_one_line():
        if "experiment" in settings:
            raise UsageError("an experiment's file must begin with the line: # @package _global_")
        for key in settings.keys() - set(_top_level_keys()):
            raise unknown("option", key, ["experiment", *_top_level_keys()])
        if _is_study(settings):
            run_study(settings)
        else:
            run_experiment(settings)


def _is_study(settings: dict[str, Any]) -> bool:
    """Whether the problem is the user's own. An option that would be ignored is refused."""
    if (action := settings["action"]) not in _ACTIONS:
        raise unknown("action", action, _ACTIONS)
    is_study = action != "run" or "file" in (settings.get("problem") or {})
    for key in set().union(*_ACTIONS.values()) - (_ACTIONS[action] if is_study else set()):
        if settings[key] is not None:
            raise UsageError(
                f"{key} is not for {action if is_study else 'built-in problems'}; leave it out"
            )
    if is_study and (settings["problems"] or settings["algorithms"]):
        raise UsageError("a problem file runs with one algorithm; compare with -m algorithm=a,b")
    if not settings["directory"]:
        raise UsageError("directory must be a path, as in directory=out/study")
    return is_study


def _top_level_keys() -> list[str]:
    defaults = OmegaConf.create((CONFIGS / "config.yaml").read_text())
    keys = [str(key) for key in defaults if key not in ("defaults", "hydra")]
    return [*_GROUPS[:2], *keys]


def _prepared(arguments: list[str]) -> Iterator[str]:
    """Settings' defaults live in Python and not in the configs, so Hydra must be told to add them."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        key, assigns, value = argument.partition("=")
        if key in ("--config-dir", "-cd") and assigns:
            _refuse_shadowed(Path(value))
        elif previous in ("--config-dir", "-cd"):
            _refuse_shadowed(Path(argument))
        if key.startswith("--") and (option := key[2:].replace("-", "_")) in _top_level_keys():
            raise UsageError(f"options take no dashes; write {option}=VALUE")
        if not previous and re.fullmatch(r"\w+", argument):
            yield f"action={argument}"
        elif key == "problem" and value.lower().endswith((".yaml", ".yml")):
            many = {"-m", "--multirun"} & set(arguments) and not Path(value).expanduser().exists()
            files = re.split(r"(?i)(?:(?<=\.yaml)|(?<=\.yml)),", value) if many else [value]
            yield f"++problem.file={','.join(map(_quoted, files))}"
        elif key in _PATHS and value and not value.startswith(("'", '"')):
            yield f"{key}={_quoted(value)}"
        elif assigns and re.fullmatch(r"(algorithm|problem|sweep)\.\w+", key):
            yield f"++{argument}"
        elif assigns and key == "experiment":
            yield f"+{argument}"
        elif assigns and re.fullmatch(r"\w+", key) and key not in _top_level_keys():
            raise unknown("option", key, ["experiment", *_top_level_keys()])
        else:
            yield argument


def _quoted(path: str) -> str:
    """Hydra's grammar would refuse a path with brackets, commas or accents."""
    return QuotedString(path, Quote.single).with_quotes()


def _refuse_shadowed(folder: Path) -> None:
    """Hydra searches a user's folder after ours, and would silently ignore a file that we also have."""
    for path in folder.rglob("*.yaml"):
        if (CONFIGS / path.relative_to(folder)).is_file():
            raise UsageError(
                f"{path} has the name of a built-in config, which would win; rename it"
            )


def _explain(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        if error.options:
            return str(unknown(group, name, error.options))
        return str(unknown("config group", group, _GROUPS))
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override}; write key=value, quoting odd characters: \"key='value'\""
    return " ".join(str(error).split("\nSee http")[0].split())


def main() -> None:
    """Run the command line. Bad input ends it with one line and status 2."""
    # This makes Hydra raise its errors rather than print them over many lines.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with _mistakes_as_one_line():
        sys.argv[1:] = list(_prepared(sys.argv[1:]))
        hydra.main(str(CONFIGS), "config", version_base="1.3")(_job)()
