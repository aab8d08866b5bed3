"""Failures, lost jobs, workers and the ways to stop."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import surrogpu
from surrogpu import Problem, TemporaryError, optimize
from surrogpu.errors import OutageError, UsageError


def named(function):
    return Problem(function, variables={"x": (0, 1)}, objectives={"y": "min"})


def scripted(trouble):
    """The function raises on the calls that `trouble` has an exception for."""
    calls = []

    def function(design):
        calls.append(design["x"])
        if error := trouble(len(calls)):
            raise error
        return {"y": design["x"]}

    return named(function), calls


def test_an_exception_is_recorded_and_can_be_retried_now_or_later():
    problem, calls = scripted(lambda call: call in (2, 3, 5) and KeyError("mesh"))
    options = {"budget": 4, "directory": "out"}
    result = optimize(problem, "random", **options)
    assert result.causes == {(0, 1): "KeyError: 'mesh'", (0, 2): "KeyError: 'mesh'"}
    result = optimize(problem, "random", retry_failed=True, retries=1, **options)
    assert len(calls) == 7
    assert result.status.tolist() == surrogpu.load("out").status.tolist() == [[1] * 4]
    assert not surrogpu.load("out").causes


def test_one_bad_design_does_not_fail_a_vectorised_batch():
    def function(x):
        assert (x < 0.7).all()
        return x

    result = optimize(Problem(function, variables=[(0, 1)], objectives=1), "random", budget=12)
    assert torch.equal(result.status == 2, result.x[..., 0] >= 0.7)


def test_a_function_that_never_works_stops_the_job_with_its_own_traceback():
    problem, calls = scripted(lambda _: ZeroDivisionError())
    with pytest.raises(ZeroDivisionError) as raised:
        optimize(problem, budget=100)
    assert len(calls) == 10
    assert raised.traceback[-1].name == "function"


def test_an_outage_stops_the_job_and_costs_no_budget():
    problem, calls = scripted(lambda call: 20 < call <= 30 and OSError("no licence"))
    with pytest.raises(OutageError, match="no licence"):
        optimize(problem, "nsga2", budget=60, directory="out")
    assert len(calls) == 30
    assert (optimize(problem, "nsga2", budget=60, directory="out").status == 1).all()


def test_a_temporary_error_changes_nothing(quick):
    lossy, steady = (scripted(lambda call, n=n: call == n and TemporaryError())[0] for n in (3, 0))
    first, second = (optimize(p, quick("tr_nsga2"), budget=20) for p in (lossy, steady))
    assert torch.equal(first.x, second.x)
    assert not first.causes


def test_a_crash_fails_its_design_alone_and_a_killed_worker_is_replaced():
    def function(design):
        if design["x"] == 0.25:
            os._exit(3)
        if design["x"] == 0.5 and not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"y": design["x"], "process": os.getpid()}

    start = [{"x": 0.25}, {"x": 0.5}]
    result = optimize(named(function), "random", budget=6, workers=2, start=start, directory="out")
    assert result.status.tolist() == [[2, 1, 1, 1, 1, 1]]
    assert "crashed" in result.causes[0, 0]
    assert os.getpid() not in set(surrogpu.load("out").to_frame().process)


def test_an_executor_gives_the_serial_result(quick):
    problem = named(lambda design: time.sleep(design["x"] / 100) or {"y": design["x"]})
    with ThreadPoolExecutor(3) as executor:
        runs = [
            optimize(problem, quick("tr_nsga2"), budget=24, batch_size=5, executor=e)
            for e in (executor, None)
        ]
    assert torch.equal(runs[0].x, runs[1].x)


def test_asynchronously_nobody_waits_for_a_slow_design_and_each_result_is_saved(quick):
    released = threading.Event()

    def function(design):
        assert design["x"] != 0.5 or released.wait(60)
        return {"y": design["x"]}

    def callback(result):
        assert torch.equal(surrogpu.load("out").status, result.status)
        if (result.status == 1).sum() == 19:
            released.set()

    with ThreadPoolExecutor(3) as executor:
        options = {
            "executor": executor,
            "asynchronous": True,
            "callback": callback,
            "directory": "out",
        }
        result = optimize(
            named(function), quick("tr_nsga2"), budget=20, start=[{"x": 0.5}], **options
        )
    assert (result.status == 1).all()
    assert len(result.x.unique()) == 20


def test_a_callback_or_the_clock_stops_the_job():
    problem = named(lambda design: time.sleep(0.01) or {"y": 1})
    stopped = optimize(problem, budget=100, callback=lambda result: (result.status == 1).sum() >= 3)
    assert (stopped.status == 1).sum() == 3
    assert (optimize(problem, "random", budget=10**4, time_limit=0.1).status == 1).sum() <= 11
    with pytest.raises(UsageError, match="needs workers"):
        optimize(problem, budget=5, asynchronous=True)
