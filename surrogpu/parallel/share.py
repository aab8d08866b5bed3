"""The runs that one process proposes for, a chunk at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
from jaxtyping import Float, Int8
from torch import Tensor

from surrogpu.algorithms.base import Archive, Designs, State
from surrogpu.algorithms.repair import repair, retreat_from_failures
from surrogpu.backend.fusion import compiling
from surrogpu.backend.isolation import exact_products, one_thread_elsewhere
from surrogpu.backend.trees import leaves, tree_map
from surrogpu.ops.random import Key, fork
from surrogpu.study.job import Job
from surrogpu.surrogates.adapters import seeded_globals, seeds_of


class Round(NamedTuple):
    """A round to propose. Of one that is not new, the stored designs stand and only the state is wanted."""

    number: int
    designs: int
    is_new: bool


class Proposals(NamedTuple):
    """Designs in the user's units, which of the algorithm's `origins` gave each, and its notes on them."""

    x: Float[Tensor, "runs designs variables"]
    origin: Int8[Tensor, "runs designs"]
    notes: Float[Tensor, "runs designs notes"]


def common[Tree](parts: Sequence[Tree]) -> Tree:
    """The parts' runs in turn, cut to the fewest designs that any of them has."""
    if len(parts) == 1:
        return parts[0]
    count = min(leaves(part)[0].shape[1] for part in parts)
    return tree_map(lambda *tensors: torch.cat([each[:, :count] for each in tensors]), *parts)


class Share:
    """Consecutive chunks of runs, with their states. It gives the same bits in any process.

    Args:
        job: The whole job.
        key: Of all the job's runs.
        runs: Those of this share.
        chunk: How many are worked on at once.
    """

    def __init__(self, job: Job, key: Key, runs: range, chunk: int) -> None:
        self.runs, self.task = slice(runs.start, runs.stop), job.task
        self._compiled, self._key = job.compiled, key[self.runs].clone()
        self._chunks = [slice(start, start + chunk) for start in range(0, len(runs), chunk)]
        whole = chunk >= len(key)
        self._algorithms = [
            job.algorithm if whole else job.algorithm.for_runs(runs[c]) for c in self._chunks
        ]
        self._calls_outside = not all(part.is_ours() for part in job.algorithm.all_parts())
        costly = job.algorithm.uses_models and not job.problem.cheap
        self._screens = costly or not job.task.space.is_box
        self.reads_old_rows = job.algorithm.uses_models or self._screens or self._calls_outside
        # Each chunk's state, by the rounds that it has seen. A round that is not entered changes nothing.
        self.states: dict[int, list[State]] = {0: self.first_states()}

    def first_states(self) -> list[State]:
        """Each chunk's, before any round."""
        return [
            algorithm.start(self.task, fork(self._key[chunk], "start"))
            for algorithm, chunk in zip(self._algorithms, self._chunks, strict=True)
        ]

    def spread(self, x: Designs, known: Designs) -> Designs:
        """Designs of the initial one, with a substitute for each that may not be evaluated."""
        parts = [self._repaired(x[c], known[c], self._key[c], spread=True) for c in self._chunks]
        return common(parts)

    def propose(self, seen: int, round_: Round, archive: Archive) -> list[Proposals]:
        """Each chunk's designs, from its state after `seen` rounds. `archive` has this share's runs."""
        found, states = [], []
        for algorithm, chunk, state in zip(
            self._algorithms, self._chunks, self.states[seen], strict=True
        ):
            own, key = (
                archive if len(self._chunks) == 1 else archive.for_runs(chunk),
                self._key[chunk],
            )
            if algorithm.uses_models:
                own = own.without_penalties()
            with self._computing(fork(key, own.size)) as own_key:
                x, state = algorithm.propose(self.task, state, own, round_.designs, own_key)
            states.append(state)
            if round_.is_new:
                if algorithm.uses_models and not algorithm.models_failures():
                    x = retreat_from_failures(x, own)
                x = self._repaired(x, own.x, key, spread=False)
                origin = x.new_zeros(x.shape[:2], dtype=torch.int8)
                origin += algorithm.origin(state, x.shape[1]) if x.shape[1] else 0
                notes = algorithm.notes(self.task, state, own, x)
                found.append(Proposals(self.task.space.decode(x), origin, notes))
        self.states = {seen: self.states[seen], round_.number + 1: states}
        return found

    @contextmanager
    def _computing(self, key: Key) -> Iterator[Key]:
        with (
            ExitStack() as stack,
            torch.inference_mode(),
            compiling(self._compiled),
            exact_products(),
        ):
            if self._calls_outside:
                stack.enter_context(one_thread_elsewhere())
                stack.enter_context(
                    seeded_globals(seeds_of(fork(key[:1], "globals"))[0], key.device)
                )
            yield key

    def _repaired(self, x: Designs, known: Designs, key: Key, spread: bool) -> Designs:
        if not self._screens:
            return x
        return repair(self.task, x, known, fork(fork(key, "admission"), known.shape[1]), spread)
