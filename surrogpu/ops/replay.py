"""Repeating a step, as a CUDA graph where that saves the kernel launches."""

from collections.abc import Callable

import torch

from surrogpu.ops.trees import Tree, leaves, tree_map

# A capture costs about two eager steps and the graph's instantiation.
FEWEST_REPLAYS = 8


def iterate(step: Callable[[Tree], Tree], state: Tree, times: int, capturable: bool) -> Tree:
    """Apply `step` `times` times. A capturable step keeps its shapes and never reads the device."""
    if capturable and times > FEWEST_REPLAYS and leaves(state)[0].is_cuda:
        return _replay(step, state, times)
    for _ in range(times):
        state = step(state)
    return state


def step_in_place(step: Callable[[Tree], Tree], state: Tree) -> None:
    """What a graph holds: one step that leaves its result in the tensors that it read."""
    tree_map(torch.Tensor.copy_, state, step(state))


def _replay(step: Callable[[Tree], Tree], state: Tree, times: int) -> Tree:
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
        for _ in range(times - 1):
            graph.replay()
        main.synchronize()
    return state
