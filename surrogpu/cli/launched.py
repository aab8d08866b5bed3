"""What a launcher runs for one trial of a tuned app. It loads no torch."""

from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig

from surrogpu.evaluation.attempts import Portable, call_in_worker


class Launched(NamedTuple):
    """The app's main function, leaving a receipt in `folder`: a launch reports only at its very end."""

    main: Portable
    folder: Path

    def __call__(self, config: Any) -> Any:
        """Hydra gets the trial's value, or its error."""
        outcome = call_in_worker(self.main, config, self.folder / str(HydraConfig.get().job.num))
        if outcome.kind != "returned":
            raise RuntimeError(outcome.cause)
        return outcome.value
