import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import submitit
import yaml
from distributed import Client

import surrogpu

MODEL = """
import os, signal, time
from pathlib import Path

def run(design):
    with open("paid", "a") as paid:
        print(design["x"], file=paid)
    if Path("interrupt").exists() and len(Path("paid").read_text().split()) == 3:
        Path("interrupt").unlink()
        os.kill(os.getpid(), signal.SIGUSR2)
        time.sleep(30)
    return {"y": design["x"]}
"""
APP = """
import hydra

@hydra.main(version_base="1.3", config_path=None)
def main(config):
    print(config.rate, config.depth, config.kind, file=open("paid", "a"))
    assert config.depth != 6 and config.fixed == 1
    return abs(config.rate - 0.01) + (config.kind == "a,b"), config.depth

main()
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_a_folded_sweep_is_merged_and_reported(command_line):
    printed = command_line(
        "problem=zdt1 algorithm=nsga2 sweep.mutation_eta={real:[1,50]} sweep.population=[6,9] samples=10 runs=2 budget=30 directory=out"
    )
    assert "Ranks" in printed and "population" in printed
    assert len(pd.read_csv("out/runs.csv")) == 20
    assert Path("out/merged.html").is_file()


@pytest.mark.parametrize("launcher", ["basic", "machine", "submitit_local"])
def test_a_failed_job_is_shown_and_the_others_go_on(command_line, launcher):
    line = f"-m surrogpu -m hydra/launcher={launcher} problem=tnk algorithm=random budget=0,5 shards=2 shard=0 runs=4 directory=out"
    done = python(*line.split())
    assert done.returncode
    assert "budget=0,problem=tnk" in done.stderr
    assert "budget should be" in next(Path("out").glob("*budget=0*/error.txt")).read_text()
    assert "failed: budget should be" in command_line("merge directory=out")
    assert len(pd.read_csv("out/runs.csv")) == 2


def test_a_job_that_runs_out_of_time_is_requeued_and_resumes():
    Path("model.py").write_text(MODEL)
    Path("own.yaml").write_text(
        "function: model.py:run\nvariables: {x: [0, 1]}\nobjectives: {y: min}"
    )
    Path("interrupt").touch()
    line = "-m surrogpu -m hydra/launcher=submitit_local problem=own.yaml algorithm=random budget=6 directory=out"
    done = python(*line.split())
    assert done.returncode == 0, done.stderr
    paid = Path("paid").read_text().split()
    assert len(paid) == 7 and paid[2] == paid[3]
    assert surrogpu.merge("out").runs.finished.all()


def test_the_sweeper_tunes_any_app_survives_failures_and_resumes():
    Path("app.py").write_text(APP)
    space = [
        "+rate=tag(log,interval(1e-4,1))",
        "+depth=range(2,9,2)",
        "+kind=choice('a,b',c)",
        "+fixed=1",
    ]
    line = [
        "app.py",
        "-m",
        "hydra/sweeper=surrogpu",
        "hydra.sweeper.direction=[min,max]",
        "hydra.sweep.dir=out",
        "hydra.sweeper.n_jobs=3",
        *space,
    ]
    for budget in (12, 21):
        done = python(*line, f"hydra.sweeper.budget={budget}")
        assert done.returncode == 0, done.stderr
    assert len(Path("paid").read_text().splitlines()) == 21
    assert set(surrogpu.load("out/surrogpu").causes.values()) == {"AssertionError:"}
    best = yaml.safe_load(Path("out/optimization_results.yaml").read_text())["front"][-1]
    assert best["overrides"][1:] == ["+depth=8", "+kind=c", "+fixed=1"]
    assert "set another hydra.sweep.dir" in python(*line[:-1], "+fixed=2").stderr


def test_the_sweeper_costs_other_apps_nothing():
    script = "import sys; from hydra.core.plugins import Plugins; Plugins.instance(); print(*sys.modules)"
    loaded = set(python("-c", script).stdout.split())
    assert "hydra_plugins.surrogpu_sweeper" in loaded
    assert not {"torch", "surrogpu"} & loaded


@pytest.mark.parametrize("kind", ["submitit", "dask"])
def test_evaluations_go_to_a_cluster(kind):
    problem = surrogpu.Problem(
        lambda d: {"y": d["x"], "process": os.getpid()},
        variables={"x": (0, 1)},
        objectives={"y": "min"},
    )
    if kind == "dask":
        cluster = Client(
            n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1"
        )
        executor = cluster.get_executor(pure=False)
    else:
        cluster = executor = surrogpu.SubmititExecutor(submitit.LocalExecutor("jobs"), 3)
    with cluster:
        frame = surrogpu.optimize(
            problem, "random", budget=3, executor=executor, workers=2, directory="out"
        ).to_frame()
    assert frame.y.equals(frame.x)
    assert os.getpid() not in set(frame.process)
