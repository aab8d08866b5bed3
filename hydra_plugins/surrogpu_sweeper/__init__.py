"""`hydra/sweeper=surrogpu`. Every Hydra app imports this, so the work is in `surrogpu.cli.sweeper`."""

from collections.abc import Sequence
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper


class SurrogpuSweeper(Sweeper):
    """Tunes an app for several objectives. docs/sweeps.md has its settings."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def setup(self, **context: Any) -> None:  # type: ignore[override]
        """Keep what a launcher needs."""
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
    },
    group="hydra/sweeper",
    provider="surrogpu",
)
