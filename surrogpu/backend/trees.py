"""State is nested tuples of tensors, runs first. These functions treat such a value as a whole."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import torch
from torch import Tensor


def leaves(tree: object) -> list[Tensor]:
    """The tensors, depth first."""
    if isinstance(tree, Tensor):
        return [tree]
    return [leaf for branch in cast("tuple[object, ...]", tree) for leaf in leaves(branch)]


def tree_map[Tree](function: Callable[..., Tensor], tree: Tree, *others: Any) -> Tree:
    """A tree of the same form, holding `function` of the matching tensors."""
    if isinstance(tree, Tensor):
        return cast("Tree", function(tree, *others))
    branches = (
        tree_map(function, *matching) for matching in zip(cast("Any", tree), *others, strict=True)
    )
    return cast("Tree", getattr(tree, "_make", tuple)(branches))


def padded(tensor: Tensor, *sizes: int, fill: float = 0.0) -> Tensor:
    """The tensor with its axes after the runs cut or filled up to these sizes."""
    result = tensor.new_full((len(tensor), *sizes, *tensor.shape[1 + len(sizes) :]), fill)
    common = (
        slice(None),
        *(slice(min(pair)) for pair in zip(sizes, tensor.shape[1:], strict=False)),
    )
    result[common] = tensor[common]
    return result


def _alike(parts: Sequence[Tensor]) -> list[Tensor]:
    """With the axes after the runs filled with zeros up to the largest."""
    sizes = [max(axis) for axis in zip(*(part.shape[1:] for part in parts), strict=True)]
    return [part if list(part.shape[1:]) == sizes else padded(part, *sizes) for part in parts]


def joined[Tree](trees: Sequence[Tree]) -> Tree:
    """The trees' runs in turn. Where shapes differ, the smaller is filled with zeros."""
    return (
        trees[0] if len(trees) == 1 else tree_map(lambda *parts: torch.cat(_alike(parts)), *trees)
    )


def put_runs[Tree](tree: Tree, runs: Tensor, values: Tree) -> Tree:
    """The tree with these runs replaced. Where shapes differ, the smaller is filled with zeros."""

    def put(whole: Tensor, part: Tensor) -> Tensor:
        whole, part = _alike([whole, part])
        return whole.index_copy(0, runs, part)

    return tree_map(put, tree, values)


def with_leaves[Tree](tree: Tree, tensors: Iterable[Tensor]) -> Tree:
    """A tree of the same form, holding `tensors` in the order of `leaves`."""
    remaining = iter(tensors)
    return tree_map(lambda _: next(remaining), tree)
