"""What a result says about itself, as JSON values."""

from typing import Any, TypedDict

from surrogpu.problems.fingerprint import Fingerprint

FORMAT = 3


class Environment(TypedDict):
    """A place where the job was worked on."""

    device: str
    hardware: str
    processes: int
    compiled: bool
    versions: dict[str, str]


class Replaced(TypedDict):
    """What a row held before a correction, or a starting design before it was made otherwise."""

    id: int
    time: float
    status: str
    # The variables, the objectives and the constrained outputs.
    values: list[float | None]


class Manifest(TypedDict):
    """Everything that decides a result's bits, and all that is known of a study beside its table."""

    format: int
    # Of the algorithm, whose settings are in `algorithm`.
    name: str
    problem: dict[str, Any]
    function: str | None
    fingerprint: Fingerprint
    algorithm: dict[str, Any]
    origins: list[str]
    notes: list[str]
    batch_size: int
    budget: int
    # The initial design follows this, so that a larger budget later leaves it alone.
    first_budget: int
    runs: int
    seed: int
    first_run: int
    streams: int | None
    # The runs that are proposed for at once.
    chunk: int
    used_up: bool
    replaced: list[Replaced]
    environments: list[Environment]
