"""The files that a function or a command names, and those that its scripts name in turn."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from surrogpu.problems.fingerprint.parts import SOURCE, VALUE, Fingerprint, hashed

# Of a larger file, the size and this much of each end count.
_MOST_BYTES = 2**23
_MOST_FILES = 500
_SCRIPTS = {".py", ".sh", ".bash", ".jl", ".m", ".r", ".pl", ".rb", ".js", ".tcl", ".lua"}
_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*\)|[^#\n]*)", re.MULTILINE)
_WORD = re.compile(r"[\w.+-]+(?:/[\w.+-]+)*")


def add_files(parts: Fingerprint, name: str, folders: Iterable[Path]) -> None:
    """Add the file of this name in the first of these folders that has one, if any does."""
    waiting = [(name, list(folders))]
    while waiting and sum(part.startswith("the file ") for part in parts) < _MOST_FILES:
        name, folders = waiting.pop()
        paths = (os.path.join(folder, name) for folder in folders)  # noqa: PTH118
        path = Path(next(filter(os.path.isfile, paths), ""))
        label = f"the file {path.name if Path(name).is_absolute() else os.path.normpath(name)}"
        if not path.name or path.suffix == ".log" or label in parts:
            continue
        with suppress(OSError), path.open("rb") as file:
            content, size = file.read(_MOST_BYTES), path.stat().st_size
            file.seek(max(len(content), size - _MOST_BYTES))
            is_script = path.suffix.lower() in _SCRIPTS or content.startswith(b"#!")
            whole = hashed(content + file.read(_MOST_BYTES) + (b"%d" % size) * (size > _MOST_BYTES))
            parts[label] = {SOURCE if is_script else VALUE: whole}
            if is_script:
                words = sorted(set(_WORD.findall(text := content.decode("latin-1"))))
                # A path may begin with a variable, as in $here/solve.py.
                names = [*words, *(word.partition("/")[2] for word in words if "/" in word)]
                for package, listed in _IMPORT.findall(text):
                    for member in re.findall(r"[\w.]+", listed):
                        names += module_files(f"{package}.{member}")
                beside = list(dict.fromkeys([path.parent, *folders]))
                waiting += [(other, beside) for other in names]


def module_files(module: str) -> list[str]:
    """Where a module of this name, or a package that holds it, would be."""
    names = module.strip(".").split(".")
    stems = ["/".join(names[:count]) for count in range(1, len(names) + 1)]
    return [stem + ending for stem in stems if stem for ending in (".py", "/__init__.py")]
