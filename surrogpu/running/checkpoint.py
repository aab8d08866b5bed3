"""The algorithm's state on disk. It only spares a resume the replay of the rounds."""

import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

import surrogpu
from surrogpu.algorithms.base import State
from surrogpu.ops.trees import leaves, with_leaves
from surrogpu.results.store import replacing

_NAME = "checkpoint.npz"


def save_state(directory: Path, rounds: int, state: State) -> None:
    """The state after that many rounds, as plain arrays."""
    arrays = {f"leaf{i}": leaf.cpu().numpy() for i, leaf in enumerate(leaves(state))}
    with replacing(directory / _NAME) as file:
        np.savez(file, allow_pickle=False, rounds=rounds, version=surrogpu.__version__, **arrays)


def load_state(
    directory: Path, start: State, most_rounds: int, device: torch.device
) -> tuple[int, State]:
    """The kept state and its round count, or (0, start) if there is none that fits."""
    with (
        suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile),
        np.load(directory / _NAME, allow_pickle=False) as saved,
    ):
        names = [f"leaf{i}" for i in range(len(leaves(start)))]
        fits = saved["version"] == surrogpu.__version__ and len(saved) == len(names) + 2
        if fits and saved["rounds"] <= most_rounds:
            tensors = [torch.from_numpy(saved[name]).to(device) for name in names]
            return int(saved["rounds"]), with_leaves(start, tensors)
    return 0, start
