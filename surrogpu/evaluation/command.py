"""An external program as a problem's function."""

import hashlib
import inspect
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from surrogpu.errors import UsageError, unknown
from surrogpu.evaluation.attempts import LEASE_SECONDS, Portable, call, checked_timeout
from surrogpu.evaluation.numbers import solver_json
from surrogpu.evaluation.outcome import Outcome, one_line, plain

LARGEST_FILE = 16 * 2**20
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\n]+?)\s*\}\}")
_BUILT_IN = ("id", "folder", "here", "python")
_OWN_FILES = ("input.json", "stdout.txt", "stderr.txt", "exit.json")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"}
# SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside. A wrapping shell reports 128 + the signal.
_KILLED = {code for number in (1, 2, 9, 15) for code in (-number, 128 + number)}
_NEARLY_FULL = 2**16

# The supervisors that this process is waiting for, by their evaluation's folder.
_running: dict[Path, subprocess.Popen[bytes]] = {}


class Command:
    """A program that is started once per design, in a new folder, and never through a shell.

    It finds the design in input.json. `{{name}}` in its arguments or its template stands for a
    variable's value, or for `id`, `folder`, `here` or `python`.

    Args:
        arguments: The program and its arguments. The first two may name files relative to `here`.
        template: A text file, copied into the folder with its placeholders filled in and without
            any ".template" ending.
        output: The file in the folder that holds the outputs, as a JSON object.
        parse: In its place, a function from the folder to the outputs.
        timeout: Seconds after which the program and its whole process group are ended.
        temporary_codes: Exit codes that say nothing about the design, such as "no licence free".
        here: The folder that relative paths start from.
    """

    def __init__(
        self,
        arguments: str | Sequence[Any],
        *,
        template: str | os.PathLike[str] | None = None,
        output: str = "output.json",
        parse: Callable[[Path], Any] | None = None,
        timeout: float | None = None,
        temporary_codes: int | Collection[int] = 75,
        here: str | os.PathLike[str] = ".",
    ) -> None:
        if os.name != "posix":
            raise UsageError("a Command needs Linux or macOS; call the program from a function")
        self.arguments = _words(arguments)
        self.here, self.output = Path(here).expanduser().absolute(), str(output)
        self.timeout = checked_timeout(timeout)
        self.parse = Portable(parse) if parse else None
        codes = temporary_codes if isinstance(temporary_codes, Collection) else [temporary_codes]
        self.temporary_codes = list(codes)
        if not all(type(code) is int and code for code in self.temporary_codes):
            raise UsageError(f"temporary_codes must be exit codes other than 0, not {codes!r}")
        if Path(self.output).is_absolute() or ".." in Path(self.output).parts:
            raise UsageError(f"output must be a file in the evaluation's own folder, not {output}")
        # As Latin-1, a template in any encoding keeps its bytes.
        self.templates: dict[str, str] = {}
        if template is not None:
            path = self.here / Path(template).expanduser()
            if not path.is_file() or path.stat().st_size > LARGEST_FILE:
                raise UsageError(f"the template {path} must be a file of at most 16 MiB")
            self.templates[path.name.removesuffix(".template")] = path.read_bytes().decode(
                "latin-1"
            )
        self.own_files = {*_OWN_FILES, self.output, *self.templates}
        self._local = {
            index: self.here / word
            for index, word in enumerate(self.arguments[:2])
            if word not in self.own_files and os.path.isfile(self.here / word)  # noqa: PTH113
        }
        # A file beside the problem does not hide a program of that name, unless it is one.
        if 0 in self._local and not os.access(self._local[0], os.X_OK):
            program = self._local.pop(0)
            if os.sep in self.arguments[0] or not shutil.which(self.arguments[0]):
                raise UsageError(
                    f"{program} is not executable; use chmod +x, or name its interpreter"
                )

    def check(self, variables: Collection[str]) -> None:
        """Refuse a placeholder that names nothing, or that a shell would interpret."""
        known = [*variables, *_BUILT_IN]
        texts = [
            text.encode("latin-1").decode(errors="replace") for text in self.templates.values()
        ]
        for text in [*self.arguments, *texts]:
            for name in set(_PLACEHOLDER.findall(text)).difference(known):
                raise unknown("placeholder", name, known)
        in_shell = False
        for word, following in zip(self.arguments, self.arguments[1:], strict=False):
            in_shell |= Path(word).name in _SHELLS
            if in_shell and re.fullmatch(r"-[a-z]*c", word) and _PLACEHOLDER.search(following):
                raise UsageError(
                    "a shell would interpret the values in its -c script; pass them after it and "
                    "use $1, as in: sh -c 'solve \"$1\"' sh {{width}}"
                )

    def source(self) -> str:
        """All that is known to decide the outputs, the scripts that it names included."""
        named = [
            word.replace("{{here}}", str(self.here))
            for word in self.arguments
            if "{{here}}" in word
        ]
        texts = [json.dumps([self.arguments, self.templates, self.output])]
        for path in [*self._local.values(), *map(Path, named)]:
            with suppress(OSError), path.open("rb") as file:
                texts.append(hashlib.sha256(file.read(LARGEST_FILE)).hexdigest())
        if self.parse:
            with suppress(OSError, TypeError):
                texts.append(inspect.getsource(self.parse.function))
        return "".join(texts)

    def run(self, design: dict[str, Any], folder: Path, timeout: float | None = None) -> Outcome:
        """Evaluate in this folder, or collect what an earlier driver started there."""
        values = {"id": folder.name, "folder": folder, "here": self.here, "python": sys.executable}
        texts = {name: str(value) for name, value in (values | design).items()}
        as_bytes = {_bytes_of(name): _bytes_of(text) for name, text in texts.items()}
        arguments = [_filled(word, texts) for word in self.arguments]
        files = {name: _filled(text, as_bytes) for name, text in self.templates.items()}
        job = {
            "folder": str(folder),
            "arguments": [str(self._local.get(i, word)) for i, word in enumerate(arguments)],
            "files": {"input.json": json.dumps(design, indent=2)} | files,
            "timeout": timeout or self.timeout,
            "lease": LEASE_SECONDS,
        }
        with subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as supervisor:
            _running[folder] = supervisor
            try:
                complaint = supervisor.communicate(json.dumps(job).encode())[1].decode(
                    errors="replace"
                )
            finally:
                del _running[folder]
        if outcome := self.collect(folder):
            return outcome
        cause = complaint.strip().rpartition("\n")[2] or "the command was interrupted"
        return Outcome("temporary", cause=one_line(cause), detail=complaint)

    def collect(self, folder: Path) -> Outcome | None:
        """What came of the command in this folder, if it has ended."""
        if not (folder / "exit.json").exists():
            return None
        ending = json.loads((folder / "exit.json").read_text())
        code, seconds, log = ending.get("code"), ending["seconds"], _tail(folder / "stderr.txt")
        detail = f"{log}\nIts files are in {folder}, or beside it once it is to be tried again."
        if code == 0:
            outcome = call(self.parse.function if self.parse else self._read, folder)
            value = plain(outcome.value) if outcome.kind == "returned" else None
            outcome = outcome._replace(value=value, detail=outcome.detail + detail)
        else:
            cause = ending.get("error") or f"exit code {code}"
            cause = f"ended by {signal.strsignal(-code)}" if code and code < 0 else cause
            last_words = log.strip().rpartition("\n")[2]
            outcome = Outcome(
                "failed", None, one_line(f"{cause}: {last_words}").rstrip(":"), detail
            )
        if code in self.temporary_codes:
            outcome = outcome._replace(kind="temporary")
        elif code in _KILLED:
            outcome = outcome._replace(kind="killed")
        elif outcome.kind == "failed" and shutil.disk_usage(folder).free < _NEARLY_FULL:
            outcome = outcome._replace(
                kind="temporary", cause=f"the disk is full ({outcome.cause})"
            )
        return outcome._replace(seconds=seconds)

    def _read(self, folder: Path) -> Any:
        path = folder / self.output
        if not path.is_file():
            raise FileNotFoundError(f"the command wrote no {self.output} in its folder")
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"{self.output} is over the limit of 16 MiB")
        return solver_json(path.read_bytes())


def end_running(folder: Path) -> None:
    """End the commands that this process started under that folder."""
    for place, supervisor in _running.copy().items():
        if place.parent == folder:
            supervisor.terminate()


def _words(arguments: Any) -> list[str]:
    try:
        words = shlex.split(arguments) if isinstance(arguments, str) else list(arguments)
    except (TypeError, ValueError):
        words = []
    if not words or not all(isinstance(w, str | int | float | os.PathLike) for w in words):
        raise UsageError(
            f'a command is a list of words, such as ["solver", "{{{{width}}}}"], not {arguments!r:.80}'
        )
    if isinstance(arguments, str) and {"|", ">", ">>", "<", "&&", ";"} & set(words):
        raise UsageError("a command runs without a shell; put pipes and redirections in a script")
    return [str(word) for word in words]


def _filled(text: str, values: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: values[match[1]], text)


def _bytes_of(text: str) -> str:
    return os.fsencode(text).decode("latin-1")


def _tail(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4000))
        return file.read().decode(errors="replace")
    return ""
