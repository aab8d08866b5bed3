"""Hydra's entry point. It loads no torch, so that `--help` and typing mistakes answer at once."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from surrogpu.errors import UsageError, unknown

_GROUPS = ("algorithm", "problem", "experiment")


@contextmanager
def _mistakes_as_one_line() -> Iterator[None]:
    try:
        yield
    except (UsageError, HydraException, OmegaConfBaseException) as error:
        print(f"surrogpu: {_explain(error)}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("surrogpu: interrupted; the same command and directory resume", file=sys.stderr)
        sys.exit(130)


@hydra.main(version_base="1.3", config_path="pkg://surrogpu.conf", config_name="config")
def _run(config: DictConfig) -> None:
    # Hydra adds lines of its own to any error that leaves this function.
    with _mistakes_as_one_line():
        settings = cast("dict[str, Any]", OmegaConf.to_container(config, resolve=True))
        if "experiment" in settings:
            raise UsageError("an experiment's file must begin with the line: # @package _global_")
        for key in settings.keys() - set(_top_level_keys()):
            raise unknown("option", key, ["experiment", *_top_level_keys()])
        hydra_config = HydraConfig.get()
        if hydra_config.mode == RunMode.MULTIRUN:
            # Each job of a sweep gets a folder of its own, named after its overrides.
            folder = _folder_name(hydra_config.overrides.task)
            settings["directory"] = str(Path(str(settings["directory"]), folder))

        from surrogpu.cli.experiment import run_experiment

        run_experiment(settings)


def _folder_name(overrides: list[str]) -> str:
    kept = sorted(text.lstrip("+") for text in overrides if not text.startswith("directory="))
    return re.sub(r"[^\w=.,+-]", "_", ",".join(kept))


def _top_level_keys() -> list[str]:
    defaults = OmegaConf.create(files("surrogpu.conf").joinpath("config.yaml").read_text())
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
        if assigns and re.fullmatch(r"(algorithm|problem)\.\w+", key):
            yield f"++{argument}"
        elif assigns and key == "experiment":
            yield f"+{argument}"
        elif assigns and re.fullmatch(r"\w+", key) and key not in _top_level_keys():
            raise unknown("option", key, ["experiment", *_top_level_keys()])
        else:
            yield argument


def _refuse_shadowed(folder: Path) -> None:
    """Hydra searches a user's folder after ours, and would silently ignore a file that we also have."""
    for path in folder.rglob("*.yaml"):
        if files("surrogpu.conf").joinpath(*path.relative_to(folder).parts).is_file():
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
    if sys.version_info >= (3, 14):
        # Hydra 1.3 gives argparse a help object that is not a string, which this new check refuses.
        argparse.ArgumentParser._check_help = lambda *_: None
    with _mistakes_as_one_line():
        sys.argv[1:] = list(_prepared(sys.argv[1:]))
        _run()
