"""Kernels and host round trips on the code path that a GPU takes, counted on a CPU.

A kernel here is a traced operation that is not a view or an allocation. A step that a GPU replays as
a graph is counted apart, because all its kernels cost one launch.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import surrogpu
from benchmarks.survey.sizes import Size
from benchmarks.timing import Row
from surrogpu.algorithms.assisted import refinement
from surrogpu.algorithms.evolutionary import evolution
from surrogpu.backend import devices, fusion, replay

_READS = (
    "_local_scalar_dense",
    "item",
    "is_nonzero",
    "nonzero",
    "equal",
    "_unique2",
    "_linalg_check_errors",
)
_FREE = ("empty", "new_empty", "_unsafe_view", "scalar_tensor", "lift_fresh", "result_type")


class Census(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self.in_graph = self.in_compiled = False

    def __torch_dispatch__(
        self, operation: Any, _: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        name = operation.overloadpacket.__name__
        if name in _READS:
            self.counts["host round trips"] += 1
        elif torch._C._dispatch_has_kernel_for_dispatch_key(
            operation.name(), "CompositeImplicitAutograd"
        ):
            with self:
                return operation.decompose(*args, **kwargs or {})
        elif not operation.is_view and not name.startswith(_FREE):
            what = "kernels in a replayed step" if self.in_graph else "kernels"
            self.counts.update(
                [what] + [f"{what} outside the compiled parts"] * (not self.in_compiled)
            )
        return operation(*args, **kwargs or {})

    def compiled(self, kernel: Callable) -> Callable:
        def call(*arguments: Any) -> Any:
            with patch.object(self, "in_compiled", True):
                return kernel(*arguments)

        return call

    def iterate(
        self, step: Callable, state: Any, times: int, capturable: bool, keep: Any = ()
    ) -> list:
        graphed = capturable and times > replay.FEWEST_REPLAYS
        self.counts["graph launches"] += times * graphed
        self.in_graph = graphed
        states = replay.iterate(step, state, times, False, keep)
        self.in_graph = False
        return states


def census(name: str, batch: int, after: int, rounds: int = 4) -> dict[str, float]:
    """The mean over some rounds of ask, evaluate and tell."""
    problem, counter = Size().problem(), Census()
    optimizer = surrogpu.Optimizer(
        problem, name, budget=1000, runs=2, batch_size=batch, device="cpu", compile=True
    )

    def one_round() -> None:
        trials = optimizer.ask()
        optimizer.tell(trials.ids, *problem.evaluate(trials.x))

    with (
        patch.object(devices, "on_host", lambda _: False),
        patch.object(fusion, "_compiled", counter.compiled),
    ):
        while optimizer.asked < after:
            one_round()
        with (
            patch.object(evolution, "iterate", counter.iterate),
            patch.object(refinement, "iterate", counter.iterate),
            counter,
        ):
            for _ in range(rounds):
                one_round()
    counts = +counter.counts
    return {
        what: count / (counts["graph launches"] if "replayed" in what else rounds)
        for what, count in sorted(counts.items())
    }


def rows(quick: bool) -> Iterator[Row]:
    for name, batch, after in [("nsga2", 100, 300), ("tr_nsga2", 21, 140), ("auto", 10, 120)]:
        for what, count in census(name, batch, after).items():
            yield Row(f"{name}, a round of {batch}", what, count)
