"""What a piece of code reads and writes, from its instructions."""

import dis
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_STORES = {"STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR"}
_ROOTS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "STORE_FAST_LOAD_FAST")


class Use(NamedTuple):
    """A name with the attributes and text keys after it, as in `settings.loads["wind"]`."""

    name: str
    is_global: bool
    steps: list[str]
    is_written: bool


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """This code, and that of the functions, lambdas and classes within it."""
    yield code
    for constant in code.co_consts:
        yield from with_nested(constant) if isinstance(constant, CodeType) else ()


def essence(code: CodeType) -> list[object]:
    """The instructions, whatever the comments, docstrings, layout and local names."""

    def argument(op: dis.Instruction) -> object:
        if isinstance(op.argval, CodeType):
            return essence(op.argval)
        if isinstance(op.argval, frozenset):
            return sorted(map(repr, op.argval))
        return op.arg if op.opcode in dis.haslocal else op.argval

    # A class body notes its own first line.
    ops = list(dis.get_instructions(code))
    noted = {i - 1 for i, op in enumerate(ops) if op.argval in ("__firstlineno__", "__doc__")}
    return [(op.opname, argument(op)) for i, op in enumerate(ops) if i not in noted]


def imports(code: CodeType) -> Iterator[str]:
    """The modules that it imports as it runs."""
    return (op.argval for op in dis.get_instructions(code) if op.opname == "IMPORT_NAME")


def uses(code: CodeType) -> Iterator[Use]:
    """Each use of a global, of a variable of a closure, or of an argument."""
    # `a.b += 1` copies `a` before it loads `b`.
    ops = [op for op in dis.get_instructions(code) if op.opname not in ("COPY", "EXTENDED_ARG")]
    # All the instructions of one target begin at the same place in the source.
    targets = {_start(op) for op in ops if op.opname in _STORES}
    for index, op in enumerate(ops):
        if op.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            if op.argval not in code.co_cellvars:
                yield Use(op.argval, op.opname == "STORE_GLOBAL", [], is_written=True)
        elif op.opname.startswith(_ROOTS):
            # Two loads in a row may be one instruction.
            *others, name = op.argval if isinstance(op.argval, tuple) else [op.argval]
            steps, last = _steps(ops, index + 1)
            yield from (
                Use(other, False, [], False) for other in others if "STORE" not in op.opname
            )
            is_written = _start(last) in targets and bool(steps or not others)
            yield Use(name, op.opname == "LOAD_GLOBAL", steps, is_written)


def _steps(ops: list[dis.Instruction], index: int) -> tuple[list[str], dis.Instruction]:
    steps: list[str] = []
    while index + 1 < len(ops) and (not steps or ops[index - 1].opname not in _STORES):
        op, after = ops[index : index + 2]
        is_subscript = "SUBSCR" in after.opname or after.argrepr == "[]"
        is_key = op.opname == "LOAD_CONST" and isinstance(op.argval, str) and is_subscript
        if not is_key and op.opname not in ("LOAD_ATTR", "STORE_ATTR"):
            break
        steps.append(op.argval)
        index += 1 + is_key
    return steps, ops[index - 1]


def _start(op: dis.Instruction) -> tuple[int | None, int | None] | None:
    return op.positions and (op.positions.lineno, op.positions.col_offset)
