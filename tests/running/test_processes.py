"""Runs spread over processes: the same bits, whatever happens to those."""

import os
import signal
import subprocess
import sys
import threading
import time
import types
import warnings
from pathlib import Path

import psutil
import pytest
import torch

import surrogpu
from surrogpu import Choice, Optimizer, Problem, algorithms, optimize, problems
from surrogpu.algorithms import Assisted, BestPerDirection, FreshSearch
from surrogpu.errors import UsageError
from surrogpu.parallel import hosts, remote, team
from surrogpu.running.many import Order, Schedule
from surrogpu.study import placement, resources
from surrogpu.study.job import Job, Options
from surrogpu.surrogates import Surrogate

ZDT1 = problems.get("zdt1", variables=4)
SMALL = {"budget": 32, "runs": 5, "batch_size": 6, "cores": 2}


@pytest.fixture
def spread(monkeypatch):
    """Split even a small job. `spread(False)` keeps the shares here, and `spread(True)` waits for a process."""
    sent = []
    begin = remote.RemoteShare.begin
    monkeypatch.setattr(placement.Workload, "useful_processes", lambda _, cores: cores or 1)
    monkeypatch.setattr(
        remote.RemoteShare, "begin", lambda *args: sent.append(args[0].host) or begin(*args)
    )
    monkeypatch.setattr(team, "PROCESS_START", float("inf"))

    def take():
        host = hosts.take_idle() or hosts.Host(remote.__name__)
        while not host.is_ready():
            time.sleep(0.01)
        return host

    def switch(on):
        monkeypatch.setattr(team, "take_idle", take if on else lambda: None)
        return sent

    return switch


def assert_same_either_way(spread, run):
    sent = spread(False)
    here = run()
    assert not sent
    spread(True)
    for ours, theirs in zip(run().records, here.records, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    return sent


@pytest.mark.parametrize("name", algorithms.names())
def test_a_share_gives_the_same_bits_in_any_process(spread, quick, name, capsys):
    algorithm = quick(name, **{"initial": 31} if name == "qlognehvi" else {})
    assert assert_same_either_way(spread, lambda: optimize(ZDT1, algorithm, **SMALL))
    assert "surrogpu:" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["nsga2", "auto", "svr_nsga2"])
def test_late_withdrawn_and_imported_results_reach_the_other_process(spread, quick, name):
    variables = {"a": (1, 3), "b": (0, 1), "c": Choice(["p", "q"])}
    outputs = {"objectives": {"u": "max", "v": "min"}, "constraints": {"w": ">= 1.2"}}
    problem = Problem(variables=variables, require="a + b > 1.3", **outputs)

    def tell(optimizer, trials, shift=0):
        optimizer.tell(trials.ids, trials.x[:, :2] + shift, trials.x[:, :1])

    def run():
        optimizer = Optimizer(problem, quick(name), **SMALL | {"budget": 44})
        tell(optimizer, first := optimizer.ask(14))
        late = optimizer.ask(5)
        tell(optimizer, optimizer.ask(5))
        withdrawn = optimizer.retry(first.ids[-9:])
        optimizer.fail(optimizer.ask(5).ids)
        tell(optimizer, withdrawn, shift=0.5)
        assert set(late.ids.tolist()) <= set(withdrawn.ids.tolist())
        tell(optimizer, optimizer.ask(5))
        optimizer.add([{"a": 2, "b": 0.5, "c": "p", "u": 9, "v": -9, "w": 2}])
        while trials := optimizer.ask():
            tell(optimizer, trials)
        return optimizer.result()

    assert assert_same_either_way(spread, run)


LIMIT = 0.0


class Nearest(Surrogate):
    """It reads a global, draws from the global generator, and warns."""

    def train(self, data, memory, key):
        warnings.warn("from the surrogate", stacklevel=1)
        jitter = LIMIT * torch.rand(())
        return types.SimpleNamespace(
            predict=lambda x: (
                torch.cdist(x, data.x).neg().softmax(2) @ data.y + jitter * x[..., :2]
            ),
            memory=memory,
        )


def test_a_users_parts_move_as_they_are_and_the_function_stays(spread, monkeypatch, capsys):
    monkeypatch.setitem(globals(), "LIMIT", 0.4)
    calls, lock = [], threading.Lock()

    def function(x):
        with lock:
            calls.append((os.getpid(), len(x)))
        return x[:, :2]

    problem = Problem(
        function, variables=[(0, 1)] * 3, objectives=2, require=lambda x: x[:, 0] > LIMIT
    )
    algorithm = Assisted(
        surrogate=Nearest(), search=FreshSearch(generations=3), infill=BestPerDirection()
    )
    with pytest.warns(UserWarning, match="from the surrogate") as warned:
        assert assert_same_either_way(spread, lambda: optimize(problem, algorithm, **SMALL))
    assert len(warned) == 2 * 3 * 2
    assert set(calls) == {(os.getpid(), 5 * count) for count in (16, 6, 4)}
    assert "surrogpu:" not in capsys.readouterr().err


def test_a_part_that_cannot_be_sent_stays_here(spread, capsys):
    lock = threading.Lock()
    problem = Problem(
        lambda x: x, variables=[(0, 1)] * 2, objectives=2, require=lambda x: x[:, 0] > lock.locked()
    )
    assert not assert_same_either_way(spread, lambda: optimize(problem, "random", **SMALL))
    assert "fewer processes (TypeError: cannot pickle" in capsys.readouterr().err


def test_an_error_in_another_process_is_raised_as_itself(spread):
    class Fragile(algorithms.Algorithm):
        def default_batch(self, task):
            return 1

        def initial_design(self, task, key):
            return surrogpu.ops.uniform(key, 2, task.variables)

        def propose(self, task, state, archive, count, key):
            return surrogpu.ops.uniform(key, count // (len(key) - 2), task.variables), state

    spread(True)
    with pytest.raises(ZeroDivisionError):
        optimize(ZDT1, Fragile(), **SMALL)


def test_a_process_that_is_killed_costs_nothing_but_time(spread, quick):
    def run():
        def kill(result):
            if sent and result.x.shape[1] == 26:
                for child in psutil.Process().children():
                    child.kill() if "popen_loky" in " ".join(child.cmdline()) else None

        return optimize(ZDT1, quick("tr_nsga2"), callback=kill, **SMALL)

    sent = spread(False)
    assert assert_same_either_way(spread, run)


def test_a_resume_takes_up_the_other_processes_states(spread, quick):
    sent, options = spread(True), SMALL | {"budget": 38}
    whole = optimize(ZDT1, quick("svr_nsga2"), **options)
    optimize(
        ZDT1, quick("svr_nsga2"), directory="out", callback=lambda r: r.x.shape[1] > 30, **options
    )
    sent.clear()
    assert torch.equal(optimize(ZDT1, quick("svr_nsga2"), directory="out", **options).x, whole.x)
    assert len(sent) == 1


SCRIPT = """
import psutil, signal, surrogpu
# A background job inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
def report(result):
    print(*(child.pid for child in psutil.Process().children(True)), flush=True)
surrogpu.optimize(surrogpu.problems.get("zdt1"), "auto", budget=400, runs=16, cores=2, callback=report, directory="out")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_script_needs_no_guard_and_leaves_no_process_behind(number):
    Path("script.py").write_text(SCRIPT)
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "script.py"], text=True, process_group=0, **pipes
    ) as driver:
        children = [
            psutil.Process(int(pid))
            for pid in [driver.stdout.readline() for _ in range(40)][-1].split()
        ]
        (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
        complaints = driver.communicate(timeout=60)[1]
    assert children
    assert complaints.count("Traceback") == (number == signal.SIGINT)
    assert all(
        child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 2)[1]
    )


def test_the_optimiser_takes_one_thread_and_the_user_keeps_theirs():
    seen, before = {}, torch.get_num_threads()

    def note(where, value):
        seen[where] = torch.get_num_threads()
        return value

    problem = Problem(
        lambda x: note("function", x),
        variables=[(0, 1)] * 2,
        objectives=2,
        require=lambda x: note("search", x[:, 0] > 0),
    )
    torch.set_num_threads(3)
    try:
        optimize(problem, budget=14, callback=lambda _: note("callback", False)).report()
        assert (seen, torch.get_num_threads()) == ({"search": 1, "function": 3, "callback": 3}, 3)
    finally:
        torch.set_num_threads(before)


def plan(name, problem=ZDT1, **options):
    return Job.plan(problem, name, Options(**{"device": "cpu", "budget": 500} | options))


def test_a_small_job_keeps_to_one_process_and_a_large_one_takes_all(monkeypatch):
    monkeypatch.setattr(placement, "granted_cores", lambda: 64)
    monkeypatch.setattr(placement, "granted_memory", lambda _: 256e9)
    for name, budget, runs in [
        ("nsga2", 500, 11),
        ("random", 500, 128),
        ("auto", 20, 3),
        ("tr_nsga2", 500, 1),
    ]:
        assert plan(name, budget=budget, runs=runs).split[:2] == (runs, 1)
    for name in ("auto", "tr_nsga2", "svr_nsga2", "gs_asm", "krvea", "qlognehvi"):
        assert plan(name, runs=1024, budget=2000).split.processes == 64
    assert plan("auto", runs=1024, memory=4).split.processes < 8


@pytest.mark.parametrize(("cores", "processes"), [(1, 0), (2, 2), (64, 4)])
def test_an_experiments_jobs_share_the_cores_by_their_length(monkeypatch, cores, processes):
    names = ["nsga2", "svr_nsga2", "tr_nsga2", "auto"]
    schedule = Schedule.of(
        [Order(plan(name, runs=44, cores=cores, memory=256), Path(), name) for name in names], None
    )
    assert schedule.processes == processes
    assert [order.label for order in schedule.pooled] == names[::-1] * (cores > 1)
    assert sum(order.job.options.cores for order in schedule.pooled[:processes]) == cores * (
        cores > 1
    )


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """64 cores, in control groups whose files the test writes."""
    monkeypatch.setattr(resources.loky, "cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "users_threads", lambda: 64)
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    for cached in (resources._machine_memory, resources._cgroup_cores):
        monkeypatch.setattr(resources, cached.__name__, cached.__wrapped__)
    (tmp_path / "membership").write_text("4:memory:/job\n0::/slice/job\n")


@pytest.mark.parametrize(
    ("given", "cores", "memory"),
    [
        ({"SLURM_CPUS_PER_TASK": "6", "SLURM_MEM_PER_CPU": "100"}, 6, 600 * 2**20),
        ({"SLURM_CPUS_ON_NODE": "3", "SLURM_MEM_PER_CPU": "100"}, 64, 300 * 2**20),
        ({"SLURM_MEM_PER_NODE": "900"}, 64, 900 * 2**20),
        (
            {
                "slice/cpu.max": "250000 100000",
                "slice/job/cpu.max": "max 100000",
                "slice/memory.max": "5000",
                "slice/job/memory.max": "max",
            },
            3,
            5000,
        ),
        ({"memory/job/memory.limit_in_bytes": "7000", "SLURM_MEM_PER_NODE": "0"}, 64, 7000),
    ],
)
def test_it_takes_only_what_it_was_granted(machine, monkeypatch, given, cores, memory):
    for name, value in given.items():
        if name.startswith("SLURM"):
            monkeypatch.setenv(name, value)
        else:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(value)
    assert (resources.granted_cores(), resources.granted_memory(torch.device("cpu"))) == (
        cores,
        memory,
    )
    with pytest.raises(UsageError, match="raise memory="):
        plan("nsga2", runs=3000, budget=4000)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity here")
def test_it_keeps_to_its_affinity(monkeypatch):
    monkeypatch.setattr(resources, "users_threads", lambda: 64)
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(before)])
    try:
        assert resources.granted_cores() == 1
    finally:
        os.sched_setaffinity(0, before)
