"""surrogpu's Hydra sweepers. Every Hydra app imports this, so their work is in `surrogpu.cli`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins import basic_sweeper
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.plugins.sweeper import Sweeper
from omegaconf import read_write


def _expand_home(config: Any) -> None:
    """Hydra would make a folder named ~. Each job composes its config anew, from the overrides."""
    if (folder := str(config.hydra.sweep.dir)).startswith("~"):
        with read_write(config.hydra):
            config.hydra.sweep.dir = folder = str(Path(folder).expanduser())
            quoted = QuotedString(folder, Quote.single).with_quotes()
            config.hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted}")


class JobSweeper(basic_sweeper.BasicSweeper):
    """The `-m` of surrogpu's own command line: Hydra's grid, with care for a cluster."""

    def setup(self, **context: Any) -> None:  # type: ignore[override]
        """On a cluster, the launcher gets only the jobs that have not finished."""
        _expand_home(context["config"])
        super().setup(**context)
        if "submitit" in context["config"].hydra.launcher["_target_"]:
            from surrogpu.cli.cluster import Cluster

            self.launcher = Cluster(self.launcher, context["hydra_context"], context["config"])


class SurrogpuSweeper(Sweeper):
    """Tunes an app for several objectives. docs/sweeps.md has its settings."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def setup(self, **context: Any) -> None:  # type: ignore[override]
        """Keep what a launcher needs."""
        _expand_home(context["config"])
        self._context, self.config, self.hydra_context = (
            context,
            context["config"],
            context["hydra_context"],
        )

    def sweep(self, arguments: Sequence[str]) -> None:
        """Ask, launch and tell until the budget is spent."""
        from surrogpu.cli.sweeper import run_sweep

        run_sweep(self, self._context, list(arguments), **self._settings)


ConfigStore.instance().store(
    "surrogpu",
    {
        "_target_": f"{__name__}.SurrogpuSweeper",
        "_convert_": "all",
        "direction": "minimise",
        "constraints": None,
        "params": None,
        "budget": 50,
        "n_jobs": 1,
        "seed": 0,
        "algorithm": None,
        "noisy": False,
        "failure_streak": None,
        "same_function": False,
    },
    group="hydra/sweeper",
    provider="surrogpu",
)
ConfigStore.instance().store(
    "surrogpu_jobs",
    {"_target_": f"{__name__}.JobSweeper", "max_batch_size": None, "params": None},
    group="hydra/sweeper",
    provider="surrogpu",
)
