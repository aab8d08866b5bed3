"""The algorithm's state on disk. It only spares a resume the replay of the rounds."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from surrogpu.backend.trees import leaves, with_leaves
from surrogpu.storage.store import replacing

_NAME = "checkpoint.npz"


def save_checkpoint(directory: Path, label: str, rounds: int, states: Any) -> None:
    """A tree of tensors as plain arrays, with the rounds that it has seen."""
    arrays: dict[str, Any] = {
        f"leaf{i}": leaf.cpu().numpy() for i, leaf in enumerate(leaves(states))
    }
    with replacing(directory / _NAME) as file:
        np.savez(file, allow_pickle=False, label=label, rounds=rounds, **arrays)


def load_checkpoint(
    directory: Path, label: str, like: Any, device: torch.device
) -> tuple[int, Any] | None:
    """The rounds and the tree, if one of this label and form is kept."""
    with (
        suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile),
        np.load(directory / _NAME, allow_pickle=False) as saved,
    ):
        names = [f"leaf{i}" for i in range(len(leaves(like)))]
        if saved["label"] == label and len(saved) == len(names) + 2:
            tensors = [torch.from_numpy(saved[name]).to(device) for name in names]
            return int(saved["rounds"]), with_leaves(like, tensors)
    return None


def drop_checkpoint(directory: Path) -> None:
    """Make a resume replay the rounds."""
    (directory / _NAME).unlink(missing_ok=True)
