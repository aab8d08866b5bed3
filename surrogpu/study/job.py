"""The checked arguments of an optimisation, and the manifest that records them."""

import platform
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Annotated, Literal

import torch
from pydantic import Field

from surrogpu import algorithms
from surrogpu.algorithms import Algorithm, Task
from surrogpu.backend.fusion import can_compile
from surrogpu.errors import UsageError
from surrogpu.problems import Problem, as_problem
from surrogpu.settings import Count, Settings, Whole
from surrogpu.storage.manifest import FORMAT, Environment, Manifest
from surrogpu.study.placement import Split, Workload, choose_device, split_runs
from surrogpu.version import __version__

# All evaluations are held in memory: this many numbers take 16 GiB.
MOST_VALUES = 2**31
# Bred variables, over all runs, from which a cold compilation pays for itself. On a CPU it takes 15 s
# and saves about a nanosecond on each. The figure for CUDA is an estimate: five minutes
# of work, against a minute of compiling.
WORTH_COMPILING = {"cpu": 2 * 10**10, "cuda": 10**11}
_LIBRARIES = ("torch", "gpytorch", "botorch", "numpy", "scipy", "moocore", "pyarrow")


class Options(Settings):
    """How much to run, and where. `Optimizer` describes each."""

    budget: Count
    runs: Count = 1
    seed: Whole = 0
    first_run: Whole = 0
    streams: Count | None = None
    memory: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    cores: Count | None = None
    batch_size: Count | None = None
    device: str | torch.device = "auto"
    compile: bool | Literal["auto"] = "auto"


# For the signatures that show these defaults.
USUAL = Options.model_construct()


@dataclass(frozen=True)
class Job:
    """A problem and an algorithm with every default filled in."""

    problem: Problem
    algorithm: Algorithm
    name: str
    options: Options
    task: Task
    batch_size: int
    device: torch.device
    compiled: bool
    load: Workload
    split: Split

    @classmethod
    def plan(cls, problem: Problem, algorithm: str | Algorithm, options: Options) -> "Job":
        """Check everything that can be checked before any work."""
        problem = as_problem(problem)
        if not isinstance(algorithm, Algorithm):
            algorithm = algorithms.get(algorithm)
        for name, value in algorithm.walk():
            if isinstance(value, tuple) and len(value) != options.runs:
                raise UsageError(
                    f"{name} has {len(value)} values; give one, or one for each of runs={options.runs}"
                )
        _check_size(problem, options, options.budget)
        task = Task(
            problem.space,
            problem.objectives,
            problem.schema.inequalities,
            options.budget,
            problem.noisy,
        )
        algorithm.check(task)
        batch_size = options.batch_size or algorithm.default_batch(task)
        typical = options.batch_size or algorithm.batch_after(task, task.budget // 2)
        load = Workload(
            algorithm.effort(task, typical),
            task.budget / typical,
            options.runs,
            algorithm.working_numbers(task, batch_size),
            task.budget * (task.variables + task.objectives + task.constraints + 1),
        )
        # Outside code works on one run at a time, which is too little for a card.
        on_host = options.device == "auto" and any(p.calls_outside for p in algorithm.all_parts())
        device = choose_device("cpu" if on_host else options.device, load, options.cores)
        large = (
            options.runs * algorithm.fusable_work(task, batch_size) >= WORTH_COMPILING[device.type]
        )
        compiled = (large if options.compile == "auto" else options.compile) and can_compile(device)
        name = algorithm.name or type(algorithm).__name__
        split = split_runs(load, device, options.memory, options.cores)
        return cls(
            problem, algorithm, name, options, task, batch_size, device, bool(compiled), load, split
        )

    def check_size(self, imported: int) -> None:
        """Refuse imported rows that would take the job past a limit."""
        rows = self.options.budget + imported
        try:
            _check_size(self.problem, self.options, rows)
            self.algorithm.check(replace(self.task, budget=rows))
        except UsageError as error:
            raise UsageError(f"with the {imported:,} imported rows, {error}") from None

    def hardware(self) -> str:
        """The card's name, or the CPU's architecture and the vector instructions that torch uses."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"

    def manifest(self) -> Manifest:
        """Everything that decides the result's bits, as JSON values."""
        environment: Environment = {
            "device": str(self.device),
            "hardware": self.hardware(),
            "processes": self.split.processes,
            "compiled": self.compiled,
            "versions": library_versions(),
        }
        return {
            "format": FORMAT,
            "name": self.name,
            "problem": self.problem.describe(),
            "function": None,
            "fingerprint": {},
            "algorithm": self.algorithm.describe(),
            "origins": ["initial design", *self.algorithm.origins()],
            "notes": self.algorithm.noted(),
            "batch_size": self.batch_size,
            "budget": self.options.budget,
            "runs": self.options.runs,
            "seed": self.options.seed,
            "first_run": self.options.first_run,
            "streams": self.options.streams,
            "chunk": self.split.chunk,
            "used_up": False,
            "replaced": [],
            "first_budget": self.options.budget,
            "environments": [environment],
        }


def _check_size(problem: Problem, options: Options, rows: int) -> None:
    width = sum(problem.schema.widths)
    if options.runs * rows * width > MOST_VALUES:
        raise UsageError(
            f"runs x budget x {width} columns is over the limit of {MOST_VALUES:,} numbers; "
            "lower the budget, or split the runs with first_run"
        )


@cache
def library_versions() -> dict[str, str]:
    """Python, surrogpu and the installed libraries that results depend on."""
    versions = {"python": platform.python_version(), "surrogpu": __version__}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
