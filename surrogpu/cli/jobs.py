"""The jobs of a Hydra multirun: their folders, their share of a machine, and their failures."""

__lazy_modules__ = ["torch", "surrogpu.cli.finished"]

import atexit
import hashlib
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import torch
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from surrogpu.cli.finished import note_finished
from surrogpu.errors import ERROR_FILE, UsageError

_LONGEST_NAME = 255


def job_folder(overrides: list[str]) -> str:
    """Named after the job's arguments, so that it is the same in any later sweep."""
    kept = sorted(text.lstrip("+") for text in overrides if not text.startswith("directory="))
    name = re.sub(r"[^\w=.,+-]", "_", whole := ",".join(kept))
    if len(name.encode()) <= _LONGEST_NAME:
        return name
    return f"{name[:50]}-{hashlib.sha256(whole.encode()).hexdigest()[:16]}"


def expected_folders(sweep: Path) -> list[Path]:
    """Those of the jobs that Hydra's latest multirun in this directory was to run."""
    if not (sweep / "multirun.yaml").is_file():
        return []
    recorded: Any = OmegaConf.to_container(OmegaConf.load(sweep / "multirun.yaml"))
    if recorded["hydra"]["job"]["name"] != "surrogpu":
        return []
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    overrides = parser.parse_overrides(recorded["hydra"]["overrides"]["task"])
    return [
        sweep / job_folder(job)
        for jobs in BasicSweeper.split_arguments(overrides, None)
        for job in jobs
    ]


def _take_share(settings: dict[str, Any], jobs: int, sweep: Path, held: ExitStack) -> None:
    """Of one machine: an equal number of threads, and the GPU of the first free slot."""
    import joblib

    torch.set_num_threads(max(1, joblib.cpu_count() // joblib.effective_n_jobs(jobs)))
    if settings["device"] in (None, "auto", "cuda") and (cards := torch.cuda.device_count()):
        for slot in count():
            with suppress(filelock.Timeout):
                held.enter_context(filelock.FileLock(sweep / f".slot{slot}.lock", blocking=False))
                settings["device"] = f"cuda:{slot % cards}"
                return


@contextmanager
def as_job(hydra: Any, settings: dict[str, Any]) -> Iterator[None]:
    """Point the settings at the job's own folder. A failure is shown at once, and kept there."""
    sweep = Path(str(settings["directory"])).expanduser()
    folder = sweep / job_folder(hydra.overrides.task)
    given = dict(settings)
    settings["directory"] = str(folder)
    (folder / ERROR_FILE).unlink(missing_ok=True)
    launcher = hydra.launcher["_target_"]
    with ExitStack() as held:
        if "joblib" in launcher:
            _take_share(settings, hydra.launcher.n_jobs, sweep, held)
        try:
            yield
        except Exception as error:
            text = f"{error}\n" if isinstance(error, UsageError) else traceback.format_exc()
            print(f"surrogpu: {folder} failed: {text}", end="", file=sys.stderr, flush=True)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ERROR_FILE).write_text(text, encoding="utf-8")
            if "submitit" in launcher:
                # Hydra hands the error over as a value, so the process would end as a success.
                atexit.register(os._exit, 1)
            raise
    if "submitit" in launcher:
        note_finished(folder, given)
