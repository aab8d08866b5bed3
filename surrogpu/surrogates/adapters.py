"""Models from outside as surrogates. These loop over runs, and refit from nothing each round."""

import pydoc
import random
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor

from surrogpu.backend.effort import Effort
from surrogpu.errors import UsageError, unknown
from surrogpu.ops.random import Key, words
from surrogpu.surrogates.base import Data, Surrogate, WarmStart

type Predictor = Callable[[Tensor], Tensor]


@contextmanager
def seeded_globals(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators that outside code reads, and put them back afterwards."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    # A device context slows every torch call down.
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with torch.random.fork_rng([device] if device.type == "cuda" else []), on_cpu:
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def seeds_of(key: Key) -> list[int]:
    """A seed for each run."""
    return (words(key, 1).flatten() & (2**62 - 1)).tolist()


@dataclass(frozen=True)
class ModelPerRun:
    """One outside model for each run."""

    predictors: list[Predictor]
    memory: WarmStart

    def predict(
        self, x: Float[Tensor, "runs points variables"]
    ) -> Float[Tensor, "runs points outputs"]:
        """Each run's own model at its own points."""
        return torch.stack(
            [predict(rows) for predict, rows in zip(self.predictors, x, strict=True)]
        )


class Adapter(Surrogate):
    """A surrogate that outside code fits, one run at a time."""

    calls_outside: ClassVar[bool] = True

    def fit_effort(self, points: int, outputs: int) -> Effort:
        """Each run has its own calls."""
        return Effort(0, outputs * (1e7 + 100 * points**2))

    def prediction_effort(self, points: int, outputs: int, candidates: int) -> Effort:
        """Each run has its own calls."""
        return Effort(0, outputs * (2e5 + 5 * points * candidates))

    @abstractmethod
    def fit_run(
        self, x: Float[Tensor, "points variables"], y: Float[Tensor, "points outputs"]
    ) -> Predictor:
        """Fit one run's valid rows."""

    def train(self, data: Data, memory: WarmStart, key: Key) -> ModelPerRun:
        """A run with fewer than two valid rows predicts zeros, and so searches at random."""
        predictors: list[Predictor] = []
        for x, y, valid, seed in zip(*data, seeds_of(key), strict=True):
            if valid.sum() < 2:
                predictors.append(lambda rows: rows.new_zeros(len(rows), data.y.shape[2]))
                continue
            with seeded_globals(seed, x.device), torch.inference_mode(False), torch.enable_grad():
                predictors.append(self.fit_run(x[valid].clone(), y[valid].clone()))
        return ModelPerRun(predictors, memory)


class GPyTorchSurrogate(Adapter):
    """A user's own model. `build(x, y)` returns a fitted GPyTorch or BoTorch model of one output.

    x is (points, variables) in the unit cube and y is (points, 1), both float64.

    Args:
        build: It is called for each run and output.
    """

    kind: ClassVar[str] = "gpytorch"

    build: Callable[[Tensor, Tensor], Any]

    def fit_run(
        self, x: Float[Tensor, "points variables"], y: Float[Tensor, "points outputs"]
    ) -> Predictor:
        """One model per output."""
        models = [self.build(x, column) for column in y.split(1, 1)]
        if not isinstance(models[0], torch.nn.Module):
            raise UsageError(
                f"the surrogate's build(x, y) returned {type(models[0]).__name__}; "
                "return the fitted GPyTorch or BoTorch model"
            )
        for model in models:
            model.eval()

        @torch.no_grad()
        def predict(rows: Tensor) -> Tensor:
            means = [getattr(model, "posterior", model)(rows).mean for model in models]
            return torch.cat([mean.reshape(len(rows), 1) for mean in means], 1).to(rows)

        return predict


class ScikitLearn(Adapter):
    """A scikit-learn regressor, or the name of its class such as "sklearn.svm.NuSVR".

    It is cloned for each run and output, with `parameters` set on it.

    Args:
        regressor: The object, or that name.
        parameters: For its `set_params`.
    """

    kind: ClassVar[str] = "sklearn"

    regressor: Any
    parameters: dict[str, Any] = Field(default_factory=dict)

    def model_post_init(self, context: Any) -> None:
        """Find a wrong name or parameter before any work."""
        self._fresh()

    def _fresh(self) -> Any:
        try:
            from sklearn.base import RegressorMixin, clone
            from sklearn.utils import all_estimators
        except ImportError:
            raise UsageError(
                "this surrogate needs scikit-learn; pip install scikit-learn"
            ) from None
        regressor: Any = self.regressor
        if isinstance(self.regressor, str):
            module, _, name = self.regressor.rpartition(".")
            regressor = (
                getattr(pydoc.locate(module), name, None) if module.startswith("sklearn.") else None
            )
            if not (isinstance(regressor, type) and issubclass(regressor, RegressorMixin)):
                choices = [
                    f"{c.__module__.split('._')[0]}.{n}" for n, c in all_estimators("regressor")
                ]
                raise unknown("regressor", self.regressor, choices)
            regressor = regressor()
        for name in self.parameters.keys() - regressor.get_params().keys():
            raise unknown("parameter", name, regressor.get_params())
        return clone(regressor).set_params(**self.parameters)

    def fit_run(
        self, x: Float[Tensor, "points variables"], y: Float[Tensor, "points outputs"]
    ) -> Predictor:
        """One regressor per output."""
        models = [self._fresh().fit(x.cpu().numpy(), column) for column in y.T.cpu().numpy()]

        def predict(rows: Tensor) -> Tensor:
            columns = [model.predict(rows.cpu().numpy()) for model in models]
            return torch.from_numpy(np.column_stack(columns)).to(rows)

        return predict
