"""The unit cube that algorithms work in, and the way to and from the user's units.

A free real or integer has one axis, on which each integer owns a cell. A choice has an axis per
option, so that all its options are equally far apart. A fixed variable has none.
"""

import math
from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from surrogpu.backend.devices import per_run
from surrogpu.errors import UsageError
from surrogpu.ops.random import Key, fork, uniform
from surrogpu.problems.variables import Choice, Integer, Variable

MOST_DIMENSIONS = 2000

type Unit = Float[Tensor, "*batch dimensions"]
type Values = Float[Tensor, "*batch variables"]
type Excess = Callable[[Float[Tensor, "designs variables"]], Float[Tensor, " designs"]]


def _box(variable: Variable) -> tuple[float, float]:
    margin = 0.5 if isinstance(variable, Integer) else 0.0
    ends = variable.lower - margin, variable.upper + margin
    return (math.log(ends[0]), math.log(ends[1])) if variable.log else ends


class Space:
    """`rules` says by how much designs, in the user's units, break the cheap constraints."""

    def __init__(self, variables: Sequence[Variable], rules: Excess | None = None) -> None:
        free = [i for i, variable in enumerate(variables) if variable.lower < variable.upper]
        if not free:
            raise UsageError(
                "every variable is fixed; give at least one a lower bound below its upper"
            )
        self.rules = rules
        self.lower = tuple(variable.lower for variable in variables)
        self.upper = tuple(variable.upper for variable in variables)
        self._start, self._stop = zip(*map(_box, variables), strict=True)
        self._log = tuple(variable.log for variable in variables)
        self._whole = tuple(isinstance(variable, Integer | Choice) for variable in variables)
        self._unordered = tuple(isinstance(variable, Choice) for variable in variables)
        self._ordered = tuple(i for i in free if not self._unordered[i])
        self._choices = tuple(i for i in free if self._unordered[i])
        options = [(i, option) for i in self._choices for option in range(int(self.upper[i]) + 1)]
        # The variable that each axis belongs to.
        self.owners = (*self._ordered, *(i for i, _ in options))
        self._options = tuple(float(option) for _, option in options)
        self.dimensions = len(self.owners)
        if self.dimensions > MOST_DIMENSIONS:
            raise UsageError(
                f"the variables and the choices' options number {self.dimensions:,}, over the limit "
                f"of {MOST_DIMENSIONS:,}; fix some variables"
            )
        # Each choice's axes, with its last repeated up to a common length.
        widest = max(self._options, default=0) + 1
        self._option_axes = tuple(
            self.owners.index(i) + min(option, int(self.upper[i]))
            for i in self._choices
            for option in range(int(widest))
        )
        self.discrete = tuple(self._whole[i] for i in self.owners)
        self._mutation_rate = 1 / (len(free) + 1)
        # Whether every point of the cube is a design of its own that may be evaluated.
        self.is_box = rules is None and not any(self.discrete)
        self.is_unit_cube = {*self.lower} == {0} and {*self.upper} == {1} and not any(self._whole)

    def decode(self, unit: Unit) -> Values:
        """To the user's units, never past a bound."""
        if self.is_unit_cube:
            return unit
        device = unit.device
        lower, upper = per_run(self.lower, device), per_run(self.upper, device)
        share = unit.new_zeros(*unit.shape[:-1], len(lower))
        share[..., _index(self._ordered, device)] = unit[..., : len(self._ordered)]
        x = torch.lerp(per_run(self._start, device), per_run(self._stop, device), share)
        if any(self._log):
            # exp(log(bound)) can miss the bound by a bit.
            x = torch.where(_mask(self._log, device), x.exp(), x)
            x = torch.where(share <= 0, lower, torch.where(share >= 1, upper, x))
        if any(self._whole):
            x = torch.where(_mask(self._whole, device), x.round() + 0.0, x)
        if self._choices:
            votes = unit[..., _index(self._option_axes, device)]
            chosen = votes.unflatten(-1, (len(self._choices), -1)).argmax(-1)
            x[..., _index(self._choices, device)] = chosen.double()
        return x.clamp_(lower, upper)

    def encode(self, x: Values) -> Unit:
        """From the user's units. A design outside the bounds lands outside the cube."""
        if self.is_unit_cube:
            return x
        start, stop = per_run(self._start, x.device), per_run(self._stop, x.device)
        scaled = torch.where(_mask(self._log, x.device), x.log(), x) if any(self._log) else x
        unit = ((scaled - start) / (stop - start))[..., _index(self.owners, x.device)]
        if self._choices:
            chosen = x[..., _index(self.owners[len(self._ordered) :], x.device)]
            unit[..., len(self._ordered) :] = chosen == per_run(self._options, x.device)
        return unit

    def snap(self, unit: Unit) -> Unit:
        """The points of the designs that these points stand for."""
        return self._with_discrete(unit, self.decode(unit)) if any(self.discrete) else unit

    def mutate(
        self, unit: Float[Tensor, "runs points dimensions"], key: Key
    ) -> Float[Tensor, "runs points dimensions"]:
        """Now and then, move an integer by one or swap an option: small steps in the cube never do."""
        if not any(self.discrete):
            return unit
        x, device = self.decode(unit), unit.device
        lower, upper = per_run(self.lower, device), per_run(self.upper, device)
        draw = uniform(fork(key, "discrete"), *x.shape[1:]) / self._mutation_rate
        other = (x + 1 + (draw * upper).floor()) % (upper + 1)
        beside = (x + (draw - 0.5).sign()).clamp(lower, upper)
        moved = torch.where(_mask(self._unordered, device), other, beside)
        return self._with_discrete(unit, torch.where(draw < 1, moved, x))

    def _with_discrete(self, unit: Unit, x: Values) -> Unit:
        return torch.where(_mask(self.discrete, unit.device), self.encode(x), unit)

    def excess(self, unit: Unit) -> Float[Tensor, "*batch"]:
        """0 where the cheap constraints hold, and otherwise how far off they are."""
        if self.rules is None:
            return unit.new_zeros(unit.shape[:-1])
        x = self.decode(unit)
        return self.rules(x.reshape(-1, x.shape[-1])).to(unit).view(unit.shape[:-1])


def _index(values: tuple[int, ...], device: torch.device) -> Tensor:
    return per_run(values, device, 1, torch.int64)


def _mask(values: tuple[bool, ...], device: torch.device) -> Tensor:
    return per_run(values, device, 1, torch.bool)
