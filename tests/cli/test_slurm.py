"""On a real Slurm: `scripts/slurm prove` starts one and runs these."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import submitit
import torch

import surrogpu

pytestmark = pytest.mark.skipif(not os.environ.get("SURROGPU_SLURM"), reason="needs scripts/slurm")

# An evaluation waits while its job is held, which gives the test time to interfere.
MODEL = """
import os, time
from pathlib import Path

calls = []

def run(design):
    calls.append(design)
    hold = Path("hold" + os.environ.get("SLURM_ARRAY_TASK_ID", ""))
    if len(calls) == 9 and hold.exists():
        hold.rename(f"held{os.environ['SLURM_ARRAY_JOB_ID']}_{hold.name[4:]}")
        time.sleep(300)
    return {"a": design["x"], "b": (1 - design["x"]) ** 2}
"""
SWEEP = "-m problem=own.yaml algorithm=nsga2 algorithm.population=4 sweep.mutation_eta=[2,5,20,50] runs=10 budget=12 shards=20 shard=range(20)"


def launch(line):
    return subprocess.Popen(
        [sys.executable, "-m", "surrogpu", *line.split()], stderr=subprocess.PIPE, text=True
    )


def slurm(line):
    return subprocess.check_output(line.split(), text=True).split()


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return value


def test_an_array_with_a_requeued_and_a_killed_job_ends_as_an_undisturbed_one(command_line):
    Path("model.py").write_text(MODEL)
    Path("own.yaml").write_text(
        "function: model.py:run\nvariables: {x: [0, 1]}\nobjectives: {a: min, b: min}"
    )
    command_line(f"{SWEEP} directory=calm")
    for task in (2, 5):
        Path(f"hold{task}").touch()
    line = f"{SWEEP} directory=rough hydra/launcher=slurm"
    with launch(line) as driver:
        for task, action in ((2, "scontrol requeue"), (5, "scancel")):
            (held,) = wait_for(lambda task=task: list(Path().glob(f"held*_{task}")))
            slurm(f"{action} {held.name[4:]}")
        wait_for(lambda: not slurm("squeue --noheader"))
        complaint = driver.communicate()[1]
    assert driver.returncode, complaint
    assert "2 runs are unfinished" in command_line("merge directory=rough")
    with launch(line) as driver:
        complaint = driver.communicate()[1]
    assert not driver.returncode, complaint
    assert len(list(Path("rough").rglob("*_submitted.pkl"))) == 21

    calm, rough = (sorted(Path(name).glob("*/group-*")) for name in ("calm", "rough"))
    assert len(calm) == 20
    for pair in zip(calm, rough, strict=True):
        assert all(
            map(torch.equal, *(surrogpu.load(folder).records for folder in pair), strict=True)
        )


def test_slurm_says_that_a_failed_job_failed():
    with launch(
        "-m problem=tnk algorithm=random budget=0,5 shards=2 shard=0 runs=2 directory=out hydra/launcher=slurm"
    ) as driver:
        assert "budget should be" in driver.communicate()[1]
    assert driver.returncode
    wait_for(lambda: not slurm("squeue --noheader"))
    array = next(Path("out/.submitit").glob("*_0")).name[:-2]
    states = [
        slurm(f"squeue --noheader --states=all --format=%T --jobs={array}_{task}")
        for task in (0, 1)
    ]
    assert states == [["FAILED"], ["COMPLETED"]]


def test_evaluations_go_to_slurm():
    problem = surrogpu.Problem(
        lambda d: {"y": d["x"], "job": os.environ["SLURM_JOB_ID"]},
        variables={"x": (0, 1)},
        objectives={"y": "min"},
    )
    with surrogpu.SubmititExecutor(submitit.SlurmExecutor("jobs"), 4) as executor:
        frame = surrogpu.optimize(
            problem, "random", budget=4, executor=executor, directory="out"
        ).to_frame()
    assert frame.y.equals(frame.x)
    assert frame.job.nunique() == 4


STUDY = """
import os, signal, time, submitit, surrogpu
from pathlib import Path

signal.signal(signal.SIGINT, signal.default_int_handler)

def run(design):
    with open("begun", "a") as file:
        print(os.environ["SLURM_JOB_ID"], file=file)
    while not Path("go").exists():
        time.sleep(0.1)
    return {"y": design["x"]}

slurm = submitit.SlurmExecutor("jobs")
slurm.update_parameters(time=600, additional_parameters={"no-requeue": True})
with surrogpu.SubmititExecutor(slurm, 1) as executor:
    problem = surrogpu.Problem(run, variables={"x": (0, 1)}, objectives={"y": "min"})
    surrogpu.optimize(problem, "random", budget=1, executor=executor, directory="out")
"""


def study():
    return subprocess.Popen([sys.executable, "-c", STUDY])


def begun(count):
    """The id of the job in which the function is called for that time."""
    return wait_for(
        lambda: Path("begun").exists() and Path("begun").read_text().split()[count - 1 :]
    )[0]


def assert_it_ends_well(driver, jobs):
    Path("go").touch()
    assert driver.wait(120) == 0
    assert surrogpu.load("out").status.tolist() == [[1]]
    assert len(list(Path("jobs").glob("*_submitted.pkl"))) == jobs


def test_refused_requeues_fail_no_design():
    with study() as driver:
        for attempt in range(1, 5):
            slurm(f"scancel --signal=USR2 {begun(attempt)}")
        begun(5)
        assert_it_ends_well(driver, jobs=5)


def test_a_job_is_waited_for_through_a_suspension_and_the_drivers_death():
    with study() as driver:
        slurm(f"scontrol suspend {begun(1)}")
        time.sleep(25)
        driver.kill()
    with study() as driver:
        time.sleep(10)
        slurm(f"scontrol resume {begun(1)}")
        assert_it_ends_well(driver, jobs=1)


def test_an_outage_of_the_controller_fails_no_design():
    subprocess.check_call(
        ["pkill", "--pidfile", Path(os.environ["SLURM_CONF"]).with_name("slurmctld.pid")]
    )
    with study() as driver:
        time.sleep(45)
        slurm("slurmctld")
        assert_it_ends_well(driver, jobs=1)


@pytest.mark.parametrize("kind", ["study", "sweep"])
def test_ctrl_c_cancels_the_jobs(kind):
    line = "-m problem=zdt1 algorithm=tr_nsga2 runs=99 seed=range(5) directory=out hydra/launcher=slurm"
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with study() if kind == "study" else launch(line) as driver:
        signal.signal(signal.SIGINT, usual)
        wait_for(lambda: slurm("squeue --noheader --states=running"))
        time.sleep(3)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(20)
    assert not slurm("squeue --noheader --states=pending,running")
