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
            problem, "random", budget=3, executor=executor, workers=2, timeout=60, directory="out"
        ).to_frame()
    assert frame.y.equals(frame.x)
    assert os.getpid() not in set(frame.process)


TROUBLED_APP = """
import os, signal, hydra
from pathlib import Path

signal.signal(signal.SIGINT, signal.default_int_handler)

@hydra.main(version_base="1.3", config_path="conf", config_name="app")
def main(config):
    print(config.n, config.net.size, file=open("paid", "a"))
    if config.n == int(os.environ.get("DEADLY", 0)):
        os.kill(os.getpid(), signal.SIGKILL)
    if len(Path("paid").read_text().splitlines()) == int(os.environ.get("CTRL_C", 0)):
        signal.raise_signal(signal.SIGINT)
    return config.n * config.net.size

main()
"""


@pytest.fixture
def tune(monkeypatch, tmp_path):
    Path("conf/net").mkdir(parents=True)
    Path("conf/app.yaml").write_text("defaults: [_self_, net: a]\nn: 1\nrate: 0.1")
    for name, size in (("a", 1), ("b", 2)):
        Path(f"conf/net/{name}.yaml").write_text(f"size: {size}")
    Path("app.py").write_text(TROUBLED_APP)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    own = "app.py -m hydra/sweeper=surrogpu hydra.sweeper.algorithm=random hydra.sweep.dir='~/out'"
    return lambda line: python(*own.split(), *line.split())


def test_the_sweeper_resumes_a_launch_and_notices_a_changed_app(tune, monkeypatch):
    monkeypatch.setenv("CTRL_C", "3")
    line = "n=shuffle(4,5,6,7) net=glob(*) hydra.sweeper.n_jobs=4 hydra.sweeper.budget=8"
    assert tune(line).returncode
    assert (surrogpu.load("home/out/surrogpu").status == 1).sum() == 2
    assert not (done := tune(line)).returncode, done.stderr
    trials = Path("paid").read_text().splitlines()
    assert (len(trials), len(set(trials))) == (9, 8)
    assert not Path("~").exists()
    Path("conf/net/b.yaml").write_text("size: 3")
    assert "net/b" in (refusal := tune(line).stderr) and "sweeper.same_function=true" in refusal


def test_a_trial_that_kills_its_launch_fails_alone(tune, monkeypatch):
    monkeypatch.setenv("DEADLY", "2")
    done = tune(
        "n=1,2,3 hydra/launcher=joblib hydra.launcher.n_jobs=2 hydra.sweeper.n_jobs=3 hydra.sweeper.budget=3"
    )
    assert not done.returncode, done.stderr
    frame = surrogpu.load("home/out/surrogpu").to_frame()
    assert dict(zip(frame.n, frame.status, strict=True)) == {"1": "ok", "2": "failed", "3": "ok"}


def test_a_rerun_submits_only_what_is_missing_or_changed(command_line, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    Path("model.py").write_text("def run(design):\n    return {'y': 1}")
    for name in "ab":
        Path(f"{name}.yaml").write_text(
            "function: model.py:run\nvariables: {x: [0, 1]}\nobjectives: {y: min}"
        )
    line = "-m hydra/launcher=submitit_local problem=a.yaml,b.yaml algorithm=random budget=2 directory=~/out"
    command_line(line)
    assert len(list(Path("home/out").glob("*/manifest.json"))) == 2
    assert not Path("~").exists()
    assert "2 of 2 jobs have finished" in command_line(line)
    Path("b.yaml").write_text(Path("b.yaml").read_text() + "\ntimeout: 60")
    assert "1 of 2 jobs have finished" in command_line(line)
    assert len(list(Path("home/out").rglob("*_submitted.pkl"))) == 3
