"""Nothing that was paid for is paid for again, and no mishap blocks a job for good."""

import errno
import os
import re
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import psutil
import pytest

import surrogpu
from surrogpu import Command, Problem, optimize
from surrogpu.errors import OutageError, UsageError
from surrogpu.evaluation.numbers import solver_json

START = [{"x": 0.25}, {"x": 0.5}, {"x": 0.75}]


def run(function, problem=(), **options):
    problem = Problem(function, variables={"x": (0, 1)}, objectives={"y": "min"}, **dict(problem))
    return optimize(
        problem, "random", **{"budget": 3, "start": START, "directory": "out"} | options
    )


def solver(parse, factor=""):
    Path("solve.sh").write_text(f'echo "$1" >> ../../../paid; echo "$1"{factor} > result\n')
    return Command(["sh", "solve.sh", "{{x}}"], parse=parse)


def good(folder):
    return {"y": float((folder / "result").read_text())}


def paid():
    return len(Path("paid").read_text().split())


def test_a_parse_may_be_mended_twice_without_another_simulation():
    with pytest.raises(OutageError, match="results"):
        run(solver(lambda folder: (folder / "results").read_text()))
    with pytest.raises(UsageError, match="'y' is missing"):
        run(solver(lambda folder: {"value": 1}))
    assert run(solver(good)).f.flatten().tolist() == [0.25, 0.5, 0.75]
    assert paid() == 3
    assert Path("out/evaluations/1/result").read_text() == "0.5\n"


def test_a_failure_of_parse_is_read_again_at_the_next_resume():
    assert run(solver(lambda folder: {"y": 1 / (good(folder)["y"] - 0.5)})).causes
    assert run(solver(good), same_function=True).f.flatten().tolist() == [-4, 0.5, 4]
    assert paid() == 3


def test_the_folders_of_another_script_are_not_read():
    with pytest.raises(OutageError):
        run(solver(lambda folder: 1 / 0))
    assert run(solver(good, "e1")).f.flatten().tolist() == [2.5, 5, 7.5]


def test_numbers_are_read_as_fortran_prints_them():
    text = b'{"a": 1.5D+02, "b": -.5, "c": 5., "d": 0.1-101, "e": +007, "f": T, "g": "1.D0", "h": [****, -Inf,],}'
    read = solver_json(text)
    assert list(read.values())[:7] == [150, -0.5, 5, 1e-102, 7, True, "1.D0"]
    assert str(read["h"]) == "[nan, -inf]"


@pytest.mark.parametrize("workers", [None, 1])
def test_no_further_output_costs_the_result(workers):
    def function(design):
        ring = []
        ring.append(ring)
        odd = [
            ring,
            1j,
            10**5000,
            b"\xff",
            "\ud800",
            np.dtype,
            Decimal("sNaN"),
            {(1, 2): {3}},
            np.datetime64("2020"),
        ]
        return {"y": design["x"]} | {f"odd{i}": value for i, value in enumerate(odd)}

    run(function, workers=workers).report()
    assert surrogpu.load("out").to_frame().y.tolist() == [0.25, 0.5, 0.75]


@pytest.mark.parametrize("returned", [{"message": "diverged"}, {"steps": 500}, None, "diverged"])
def test_a_missing_output_fails_its_design_even_when_it_comes_first(returned):
    result = run(lambda design: returned if design["x"] == 0.25 else {"y": 1})
    assert result.status.tolist() == [[2, 1, 1]]


@pytest.mark.parametrize("file", ["journal.bin", "evaluations.parquet/part-000002.parquet"])
def test_a_lost_file_is_noticed(file):
    for budget in (3, 4):
        run(lambda design: {"y": 1}, budget=budget, same_function=True)
    run(lambda design: {"y": 1}, budget=9, same_function=True, callback=lambda _: True)
    content = Path("out", file).read_bytes()
    Path("out", file).unlink()
    for reader in (lambda: surrogpu.load("out"), lambda: run(lambda design: 1 / 0, budget=9)):
        with pytest.raises(UsageError, match=f"{file} held evaluations"):
            reader()
    Path("out", file).write_bytes(content)
    assert (surrogpu.load("out").status == 1).sum() == 5


@pytest.mark.parametrize("content", ["", "\0\0\0"])
def test_a_lock_that_a_crash_has_spoilt_is_taken_over(content):
    run(solver(good), budget=1, start=None)
    for lock in ("writer.lock", "evaluations/1.lock"):
        Path("out", lock).write_text(content)
        os.utime(Path("out", lock), (0, time.time() - 19))
    assert run(solver(good), start=None).status.tolist() == [[1] * 3]


def test_a_file_system_need_not_sync_folders(monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENOTSUP, "no")

    monkeypatch.setattr(os, "fsync", fsync)
    run(lambda design: {"y": 1})
    assert surrogpu.load("out").status.tolist() == [[1] * 3]


CRASHING = """
import os, sys, time, torch
from concurrent.futures import ThreadPoolExecutor
from surrogpu import Problem, optimize

def function(x):
    print(x, file=open("calls.txt", "a"), flush=True)
    if (torch.as_tensor(x) == 0.5).any():
        os._exit(9)
    time.sleep(0.2)
    return x

def job():
    problem = Problem(function, variables=[(0, 1)], objectives=1, vectorised=sys.argv[1] != "single")
    executor = ThreadPoolExecutor(3) if sys.argv[1] == "threads" else None
    result = optimize(problem, "random", budget=3, start=[[0.5], [0.25], [0.75]], directory="out", executor=executor)
    print(result.status.tolist(), result.causes[0, 0], flush=True)

for _ in range(7):
    if not os.fork():
        job()
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.mark.parametrize("mode", ["single", "batch", "threads"])
def test_the_design_that_takes_the_driver_with_it_fails_and_no_other(mode):
    Path("job.py").write_text(CRASHING)
    printed = subprocess.check_output([sys.executable, "job.py", mode], text=True)
    assert printed == "[[2, 1, 1]] its process crashed or was killed 3 times\n"


@pytest.mark.parametrize("where", ["problem", "optimize", "executor"])
def test_a_function_is_ended_at_its_timeout_with_all_that_it_started(where):
    def function(design):
        if design["x"] == 0.25:
            Path("child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            time.sleep(600)
        if design["x"] == 0.5 and where == "problem":
            re.match("(a*)*b", "a" * 99)  # This never gives up the interpreter's lock.
        return {"y": design["x"]}

    limit, own = {"timeout": 1}, where == "problem"
    with ThreadPoolExecutor(1) as executor:
        options = {} if own else limit | {"executor": executor if where == "executor" else None}
        result = run(function, limit if own else {}, **options)
    assert result.status.tolist() == [[2, 2 if own else 1, 1]]
    assert set(result.causes.values()) == {"timed out after 1 s"}
    child = int(Path("child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("handler", [lambda *_: 1 / 0, lambda *_: None], ids=["raises", "bypasses"])
def test_what_a_schedulers_signal_spoils_is_not_the_designs_fault(handler):
    calls = []

    def function(design):
        calls.append(design)
        if len(calls) <= 4:
            signal.raise_signal(signal.SIGUSR2)
            return {"y": None}
        return {"y": 1}

    usual = signal.signal(signal.SIGUSR2, handler)
    try:
        assert run(function).status.tolist() == [[1] * 3]
    finally:
        assert signal.signal(signal.SIGUSR2, usual) is handler


def test_a_parse_that_gave_wrong_numbers_is_corrected_from_the_folders():
    run(solver(lambda folder: {"y": 1000 * good(folder)["y"]}))
    with pytest.raises(UsageError, match="correct=True"):
        run(solver(good))
    run(solver(good), correct=True)
    assert surrogpu.load("out").f.flatten().tolist() == [0.25, 0.5, 0.75]
    assert paid() == 3
