"""Repeating a step, as a CUDA graph where that saves the kernel launches."""

from collections.abc import Callable, Container

import torch

from surrogpu.ops.trees import leaves, tree_map

# A capture costs about two eager steps and the graph's instantiation.
FEWEST_REPLAYS = 8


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
    with torch.cuda.device(leaves(state)[0].device):
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        state = tree_map(torch.clone, state)
        side.wait_stream(main)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(side):
            # The first step runs for real, so that handles, caches and compiled kernels exist.
            step_in_place(step, state)
            side.synchronize()
            graph.capture_begin()
            try:
                step_in_place(step, state)
            finally:
                graph.capture_end()
        main.wait_stream(side)
        for done in range(1, times):
            kept += [tree_map(torch.clone, state)] if done in keep else []
            graph.replay()
        main.synchronize()
    return [*kept, state]
