"""Repeating a step, as a CUDA graph where that saves the kernel launches."""

import threading
from collections.abc import Callable, Container

import torch

from surrogpu.backend.trees import leaves, tree_map

# A capture costs about two eager steps and the graph's instantiation.
FEWEST_REPLAYS = 8
# This thread's capture stream and last graph, by device. A pool stays reserved after its graph is
# freed, so each capture takes over the last one's. That needs the graph alive, and the same stream.
_latest = threading.local()


def iterate[Tree](
    step: Callable[[Tree], Tree],
    state: Tree,
    times: int,
    capturable: bool,
    keep: Container[int] = (),
) -> list[Tree]:
    """Apply `step` `times` times: the states after each earlier count of steps in `keep`, and the last.

    A capturable step keeps its shapes and never reads the device.
    """
    if capturable and times > FEWEST_REPLAYS and leaves(state)[0].is_cuda:
        return _replay(step, state, times, keep)
    kept = []
    for done in range(times):
        kept += [state] if done and done in keep else []
        state = step(state)
    return [*kept, state]


def step_in_place[Tree](step: Callable[[Tree], Tree], state: Tree) -> None:
    """What a graph holds: one step that leaves its result in the tensors that it read."""
    tree_map(torch.Tensor.copy_, state, step(state))


def _replay[Tree](
    step: Callable[[Tree], Tree], state: Tree, times: int, keep: Container[int]
) -> list[Tree]:
    kept = []
    with torch.cuda.device(device := leaves(state)[0].device):
        main, name = torch.cuda.current_stream(), str(device)
        side, before = getattr(_latest, name, None) or (torch.cuda.Stream(), None)
        state = tree_map(torch.clone, state)
        side.wait_stream(main)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(side):
            # The first step runs for real, so that handles, caches and compiled kernels exist.
            step_in_place(step, state)
            side.synchronize()
            # In the default mode, any use of CUDA by a thread of the user's would spoil the capture.
            graph.capture_begin(before and before.pool(), capture_error_mode="thread_local")
            try:
                step_in_place(step, state)
            finally:
                graph.capture_end()
        setattr(_latest, name, (side, graph))
        main.wait_stream(side)
        for done in range(1, times):
            kept += [tree_map(torch.clone, state)] if done in keep else []
            graph.replay()
        main.synchronize()
    return [*kept, state]
