"""State is nested tuples of tensors, runs first. These functions treat such a value as a whole."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from torch import Tensor

Tree = TypeVar("Tree")


def leaves(tree: object) -> list[Tensor]:
    """The tensors, depth first."""
    if isinstance(tree, Tensor):
        return [tree]
    return [leaf for branch in cast("tuple[object, ...]", tree) for leaf in leaves(branch)]


def tree_map(function: Callable[..., Tensor], tree: Tree, *others: Any) -> Tree:
    """A tree of the same form, holding `function` of the matching tensors."""
    if isinstance(tree, Tensor):
        return cast("Tree", function(tree, *others))
    branches = (
        tree_map(function, *matching) for matching in zip(cast("Any", tree), *others, strict=True)
    )
    return cast("Tree", getattr(tree, "_make", tuple)(branches))


def with_leaves(tree: Tree, tensors: Iterable[Tensor]) -> Tree:
    """A tree of the same form, holding `tensors` in the order of `leaves`."""
    remaining = iter(tensors)
    return tree_map(lambda _: next(remaining), tree)
