"""The values in a problem file, as their author meant them: 007 and 1.10 may be names."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from surrogpu.errors import UsageError

LARGEST_FILE = 2**20
_TAG = "tag:yaml.org,2002:"
_HOLD_TEXT = {"name", "unit", "command", "template", "output", "require"}
_HOLD_NAMES = {"variables", "objectives", "constraints"}
_CODE = re.compile(r"0[\dxob].*")
_VERSION = re.compile(r"\d+\.(0|[1-9]\d*)")


class Spelt(float):
    """A number that prints as it was typed, so that a program is given 0.10 and not 0.1."""

    text: str

    def __str__(self) -> str:
        return self.text


def read_yaml(path: Path) -> Any:
    """As YAML 1.2, in which 1e-3 is a number and `no` is a word."""
    yaml = YAML(typ="safe", pure=True)
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is over the limit of 1 MiB for a problem file")
        if (root := yaml.compose(path)) is None:
            return None
        if _expanded_size(root, {}) > 2 * LARGEST_FILE:
            raise UsageError(f"the aliases in {path} expand past 2 MiB; nest them less")
        return _Reader(yaml).value(root, ())
    except OSError as error:
        raise UsageError(f"cannot read {path} ({error.strerror}); check the path") from None
    except RecursionError:
        raise UsageError(f"{path} nests too deeply; flatten it") from None
    except YAMLError as error:
        reason = " ".join(str(error).split())
        raise UsageError(f'{reason}; quote texts such as ">= 1" and "{{{{name}}}}"') from None


def _expanded_size(node: Node, known: dict[int, float]) -> float:
    if id(node) not in known:
        # An alias within its own anchor has no end.
        known[id(node)] = math.inf
        if isinstance(node, ScalarNode):
            known[id(node)] = 1 + len(node.value)
        else:
            pairs = node.value if isinstance(node, MappingNode) else [node.value]
            known[id(node)] = 1 + sum(_expanded_size(n, known) for pair in pairs for n in pair)
    return known[id(node)]


class _Reader:
    def __init__(self, yaml: YAML) -> None:
        self._scalar = yaml.constructor.construct_object

    def value(self, node: Node, keys: tuple[str, ...]) -> Any:
        """`keys` lead from the top of the file to this node."""
        key = keys[-1] if keys and not (len(keys) == 2 and keys[0] in _HOLD_NAMES) else ""
        if isinstance(node, MappingNode):
            return self._mapping(node, keys)
        if isinstance(node, SequenceNode):
            if key == "choice" and all(isinstance(item, ScalarNode) for item in node.value):
                return self._options(node.value)
            words = key == "command"
            return [
                item.value if words and isinstance(item, ScalarNode) else self.value(item, keys)
                for item in node.value
            ]
        is_text = key in _HOLD_TEXT and node.tag != _TAG + "null"
        return node.value if is_text or node.tag == _TAG + "timestamp" else self._scalar(node)

    def _mapping(self, node: MappingNode, keys: tuple[str, ...]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = f"line {key.start_mark.line + 1}"
            if not isinstance(key, ScalarNode):
                raise UsageError(
                    f'{line} has no name before a colon; quote texts such as "{{{{x}}}}"'
                )
            if key.value in own:
                raise UsageError(f"{line} has a duplicate key {key.value}; keep one")
            sources = value.value if isinstance(value, SequenceNode) else [value]
            if key.tag == _TAG + "merge" and all(isinstance(s, MappingNode) for s in sources):
                for source in reversed(sources):
                    merged |= self._mapping(source, keys)
            else:
                own[key.value] = self.value(value, (*keys, key.value))
        return merged | own

    def _options(self, nodes: list[ScalarNode]) -> list[Any]:
        numbers = [node for node in nodes if node.tag in (_TAG + "int", _TAG + "float")]
        are_names = _are_names([node.value for node in numbers])
        options = []
        for node in nodes:
            option = node.value if are_names and node in numbers else self.value(node, ())
            if isinstance(option, float) and str(option) != node.value:
                option = Spelt(option)
                option.text = node.value
            options.append(option)
        return options


def _are_names(numbers: list[str]) -> bool:
    """Whether they are codes such as 007, or versions: in order as such, but not as numbers."""
    if any(map(_CODE.fullmatch, numbers)):
        return True
    if not all(map(_VERSION.fullmatch, numbers)) or not any(n[-1] == "0" for n in numbers):
        return False
    versions = [tuple(map(int, number.split("."))) for number in numbers]
    values = list(map(float, numbers))
    # Two values are always in some order.
    is_rising_pair = len(values) == 2 and versions[0] < versions[1] and values[0] >= values[1] >= 1
    return is_rising_pair or (_is_ordered(versions) and not _is_ordered(values))


def _is_ordered(values: list[Any]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))
