"""Algorithms without a surrogate."""

from typing import ClassVar

from surrogpu.algorithms.base import Algorithm, Archive, Designs, State, Task
from surrogpu.algorithms.evolutionary.evolution import NSGA2, Evolution, Population
from surrogpu.backend.effort import Effort
from surrogpu.errors import Unsuitable
from surrogpu.ops.random import Key, uniform


class RandomSearch(Algorithm):
    """Independent uniform designs."""

    kind: ClassVar[str] = "random"
    uses_models: ClassVar[bool] = False

    def default_batch(self, task: Task) -> int:
        """As many as a default NSGA-II generation."""
        return 100

    def initial_design(self, task: Task, key: Key) -> Designs:
        """None: every design is alike."""
        return uniform(key, 0, task.variables)

    def propose(
        self, task: Task, state: State, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, State]:
        """Uniform in the cube."""
        return uniform(key, count, task.variables), state


class Direct(Algorithm):
    """An evolutionary algorithm on true values.

    Args:
        evolution: Such as `NSGA2()`, or its name.
    """

    kind: ClassVar[str] = "direct"
    uses_models: ClassVar[bool] = False

    evolution: Evolution = NSGA2()

    def check(self, task: Task) -> None:
        """The genetic algorithms minimise one value."""
        if self.evolution.columns != "objectives" and (
            task.objectives > 1 or self.evolution.columns == "niched"
        ):
            raise Unsuitable(
                f"evolution={self.evolution.kind} needs scalar targets; use evolution=nsga2"
            )
        self.refuse_objectives(task, self.evolution.fewest_objectives)

    def default_batch(self, task: Task) -> int:
        """One offspring per member."""
        return self.evolution.size(task)

    def initial_design(self, task: Task, key: Key) -> Designs:
        """A uniform population."""
        return uniform(key, self.evolution.size(task), task.variables)

    def start(self, task: Task, key: Key) -> Population:
        """The state is the population."""
        return self.evolution.unevaluated(task, key)

    def propose(
        self, task: Task, state: Population, archive: Archive, count: int, key: Key
    ) -> tuple[Designs, Population]:
        """Survive, then vary."""
        population = self.evolution.absorb(task, state, archive, key)
        return task.space.mutate(self.evolution.offspring(population, count, key), key), population

    def effort(self, task: Task, batch: int) -> Effort:
        """One generation."""
        return self.evolution.effort(task, batch)

    def fusable_work(self, task: Task, batch: int) -> int:
        """Every evaluation is bred once."""
        return task.budget * task.variables
