"""The algorithm's state on disk. It only spares a resume the replay of the rounds."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

import surrogpu
from surrogpu.backend.trees import leaves, with_leaves
from surrogpu.parallel.team import Team
from surrogpu.storage.store import replacing

_NAME = "checkpoint.npz"


def save_states(directory: Path, team: Team) -> None:
    """Each chunk's state as plain arrays, with the rounds that they have seen."""
    if progress := team.progress():
        rounds, states = progress
        arrays = {f"leaf{i}": leaf.cpu().numpy() for i, leaf in enumerate(leaves(states))}
        about: dict[str, Any] = {
            "rounds": rounds,
            "chunk": team.chunk,
            "version": surrogpu.__version__,
        }
        with replacing(directory / _NAME) as file:
            np.savez(file, allow_pickle=False, **about | arrays)


def load_states(directory: Path, team: Team, most_rounds: int, device: torch.device) -> None:
    """Give a new team the kept states, if there are any that fit."""
    start = [state for share in team.shares for state in share.states[0]]
    with (
        suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile),
        np.load(directory / _NAME, allow_pickle=False) as saved,
    ):
        names = [f"leaf{i}" for i in range(len(leaves(start)))]
        fits = saved["version"] == surrogpu.__version__ and saved["chunk"] == team.chunk
        if fits and len(saved) == len(names) + 3 and saved["rounds"] <= most_rounds:
            tensors = [torch.from_numpy(saved[name]).to(device) for name in names]
            team.restore((int(saved["rounds"]), list(with_leaves(start, tensors))))


def drop_states(directory: Path) -> None:
    """Make a resume replay the rounds."""
    (directory / _NAME).unlink(missing_ok=True)
