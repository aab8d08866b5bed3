"""The jobs of a multirun on Slurm."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from omegaconf import OmegaConf

from surrogpu.cli.finished import is_finished
from surrogpu.cli.jobs import job_folder
from surrogpu.errors import ERROR_FILE
from surrogpu.evaluation.slurm_queue import watching_queue


@contextmanager
def _showing_failures(sweep: Path) -> Iterator[None]:
    """As they happen, since the jobs' own output goes to the scheduler's logs."""
    shown: set[tuple[Path, int]] = set()
    ended = threading.Event()

    def news() -> Iterator[str]:
        for path in sweep.glob(f"*/{ERROR_FILE}"):
            with suppress(OSError):
                version, text = (path, path.stat().st_mtime_ns), path.read_text(encoding="utf-8")
                if text and version not in shown:
                    shown.add(version)
                    yield f"surrogpu: {path.parent} failed: {text}"

    def watch() -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(1)
            print(*news(), sep="", end="", file=sys.stderr, flush=True)

    list(news())
    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


class Cluster(Launcher):
    """Hydra's submitit launcher, without the jobs that have finished."""

    def __init__(self, launcher: Any, context: Any, config: Any) -> None:
        self._launcher, self._loader, self._config = launcher, context.config_loader, config

    def setup(self, **_: Any) -> None:
        """The launcher within is set up already."""

    def _has_finished(self, sweep: Path, overrides: list[str]) -> bool:
        config = self._loader.load_sweep_config(self._config, overrides)
        if not (folder := sweep / job_folder(config.hydra.overrides.task)).exists():
            return False
        own = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
        OmegaConf.copy_cache(config, own)
        settings: Any = OmegaConf.to_container(own, resolve=True)
        return is_finished(folder, settings)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        """Returns, or raises, only once none of the jobs is left on the cluster."""
        sweep = Path(self._config.hydra.sweep.dir).absolute()
        jobs = [job for job in job_overrides if not self._has_finished(sweep, list(job))]
        if skipped := len(job_overrides) - len(jobs):
            print(f"{skipped} of {len(job_overrides)} jobs have finished already.", flush=True)
        with _showing_failures(sweep), watching_queue():
            return self._launcher.launch(jobs, initial_job_idx) if jobs else []
