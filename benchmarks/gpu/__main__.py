"""The GPU benchmarks and tests. Each job has a process and a time limit of its own."""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.timing import HEADER

# The functions of `jobs`, the most wanted first, with their limits in seconds.
LIMITS = {
    "tr_nsga2": 90,
    "auto": 60,
    "kriging_fit": 60,
    "tests": 150,
    "generation": 180,
    "main_job": 150,
    "device_choice": 90,
    "tr_nsga2_compiled": 150,
}


def run(command: list[str], seconds: float, folder: Path) -> str:
    """Its rows go straight to the results, and all else to the log. Gives what went wrong, if anything."""
    with (folder / "results.md").open("a") as results, (folder / "log.txt").open("a") as log:
        print("\n$", *command, file=log, flush=True)
        process = subprocess.Popen(command, stdout=results, stderr=log, process_group=0)
    try:
        return (
            f"ended with status {status}; see log.txt" if (status := process.wait(seconds)) else ""
        )
    except subprocess.TimeoutExpired:
        return f"stopped after {seconds:.0f} s"
    finally:
        # An optimisation holds SIGTERM back until its round is over.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def visit(commands: dict[str, list[str]], seconds: float, folder: Path) -> bool:
    """Whether every job went well."""
    folder.mkdir(parents=True, exist_ok=True)
    (results := folder / "results.md").write_text(f"{HEADER}\n")
    deadline, shown, troubles = time.monotonic() + seconds, 0, []
    for name, command in commands.items():
        left = deadline - time.monotonic()
        if (
            trouble := run(command, min(LIMITS[name], left), folder)
            if left > 0
            else "no time was left"
        ):
            troubles.append(name)
            with results.open("a") as file:
                print(f"| {name} | {trouble} |", file=file)
        print((text := results.read_text())[shown:], end="", flush=True)
        shown = len(text)
    if troubles:
        print("To try these again: scripts/gpu", *troubles)
    return not troubles


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(LIMITS)}; by default all")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out/gpu"),
        help="for the results, the log and the profiles",
    )
    parser.add_argument(
        "--seconds", type=float, default=570, help="the limit for all jobs together"
    )
    parser.add_argument("--rehearse", action="store_true", help="at small sizes on the CPU")
    given = parser.parse_args()
    for name in set(given.jobs) - LIMITS.keys():
        parser.error(f"unknown job {name}; choose from {', '.join(LIMITS)}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    start, end = (
        [sys.executable, "-u", "-m", "benchmarks.gpu.jobs"],
        [str(given.out), *["--rehearse"] * given.rehearse],
    )
    sys.exit(
        not visit(
            {name: [*start, name, *end] for name in given.jobs or LIMITS}, given.seconds, given.out
        )
    )


if __name__ == "__main__":
    main()
