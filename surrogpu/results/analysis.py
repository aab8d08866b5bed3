"""Questions put to models of a run's evaluations. The answers are estimates, never measurements."""

from functools import cached_property
from typing import Any

import pandas
import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.data.sheets.rows import read_designs
from surrogpu.errors import UsageError
from surrogpu.ops.random import fork, run_keys, uniform
from surrogpu.problems.schema import Schema
from surrogpu.problems.space import Space
from surrogpu.surrogates import AdditiveGP, Data
from surrogpu.surrogates.base import random_folds
from surrogpu.surrogates.gp.process import as_model

FEWEST_ROWS = 5
# Fitting grows with the cube of the rows, and with the outputs.
_MOST_ROWS = 1000
_MOST_WORK = 8 * 1000**3
_FOLDS = 10
_SAMPLES = 1024
# Over all variables: each has pairs of its own, and a pair costs more with every variable.
_MOST_PAIRS = 2**16


class SurrogateAnalysis:
    """The model of `auto`, for each output. Beyond 1,000 evaluations, of an even sample of them."""

    def __init__(self, schema: Schema, x: Tensor, f: Tensor, g: Tensor, noisy: bool) -> None:
        if len(x) < FEWEST_ROWS:
            raise UsageError(
                f"a surrogate needs {FEWEST_ROWS} successful evaluations, not {len(x)}"
            )
        self.schema, self._space = schema, Space(list(schema.variables.values()))
        names = [*schema.objectives, *schema.constraints]
        most = min(len(x), _MOST_ROWS, int((_MOST_WORK / len(schema.outputs)) ** (1 / 3)))
        rows = torch.linspace(0, len(x) - 1, most).round().long()
        self.measured = torch.cat([f, g], 1)[rows][:, [names.index(n) for n in schema.outputs]]
        self._key = run_keys(0, 1)
        data = Data(
            self._space.encode(x[rows])[None],
            self.measured[None],
            torch.ones(1, most, dtype=torch.bool),
        )
        # A cold start needs more steps than a round of the search.
        self._posterior = AdditiveGP(fit_steps=40).posterior(data, data.blank_memory(), noisy=noisy)

    @cached_property
    def model(self) -> Any:
        """As a GPyTorch and BoTorch model, on the unit cube."""
        return as_model(self._posterior)

    def predict(self, designs: Any) -> pandas.DataFrame:
        """Each output's estimate, and its standard deviation as `<name>_std`, a row per design.

        `designs` is one dict, a list of them, a DataFrame or an array.
        """
        x = read_designs(self.schema, designs)
        unit = self._space.encode(x)
        if not unit.isfinite().all():
            raise UsageError("a variable on a log scale must be above 0")
        mean, variance = (part[0].T.numpy() for part in self._posterior.moments(unit[None]))
        columns = dict(zip(self.schema.outputs, mean, strict=True))
        columns |= zip((f"{n}_std" for n in self.schema.outputs), variance**0.5, strict=True)
        return pandas.DataFrame(columns)

    @cached_property
    def held_out(self) -> Float[Tensor, "points outputs"]:
        """Each of `measured`, as predicted without its tenth of the evaluations."""
        points = len(self.measured)
        return self._posterior.held_out(random_folds(self._key, points, min(_FOLDS, points)))[0]

    def accuracy(self) -> pandas.DataFrame:
        """Each output's cross-validated R² and root mean squared error. Hyperparameters see all rows."""
        error = (self.held_out - self.measured).square().mean(0)
        spread = self.measured.var(0, correction=0)
        r2 = torch.where(
            self.measured.amax(0) > self.measured.amin(0), 1 - error / spread, torch.nan
        )
        return pandas.DataFrame(
            {"r2": r2.numpy(), "rmse": error.sqrt().numpy()}, self.schema.outputs
        )

    def importance(self) -> pandas.DataFrame:
        """Total Sobol indices of the models over the bounds (Jansen, 1999): a row per variable."""
        space = self._space
        first, second = (
            space.snap(uniform(fork(self._key, name), _SAMPLES, space.dimensions)) for name in "ab"
        )
        base, owners = self._posterior.median(first)[0], torch.tensor(space.owners)
        pairs = _MOST_PAIRS // len(self.schema.variables)
        first, second = first[:, :pairs], second[:, :pairs]
        changes = [
            (self._posterior.median(torch.where(owners == index, second, first))[0] - base[:pairs])
            .square()
            .mean(0)
            for index in range(len(self.schema.variables))
        ]
        varies = self.measured.amax(0) > self.measured.amin(0)
        indices = (torch.stack(changes) / (2 * base.var(0))).nan_to_num() * varies
        return pandas.DataFrame(indices.numpy(), list(self.schema.variables), self.schema.outputs)
