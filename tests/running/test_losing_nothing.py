import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import surrogpu
from surrogpu import Optimizer, Problem, optimize
from surrogpu.errors import UsageError
from surrogpu.storage.store import Store

KILLS = os.environ.get("SURROGPU_KILLS", "3")
SHAPE = {"variables": {"x": (0, 1)}, "objectives": {"y": "min"}}


@pytest.mark.parametrize("kind", ["function", "workers", "command"])
def test_a_killed_job_ends_bit_for_bit_as_an_undisturbed_one(kind):
    script = Path(__file__).with_name("killer.py")
    printed = subprocess.check_output(
        [sys.executable, script, kind, KILLS], text=True, timeout=90 * int(KILLS)
    )
    print(printed)
    assert f"{KILLS} kills" in printed


def test_a_command_that_outlives_its_driver_is_collected():
    Path(
        "slow.sh"
    ).write_text("""echo >> ../../../paid; while [ ! -e ../../../go ]; do sleep 0.05; done
        echo '{"y": 4}' > output.json""")
    job = f"import surrogpu as s; r = s.optimize(s.Problem(s.Command('sh slow.sh'), **{SHAPE}), 'random', budget=1, directory='out')"
    with subprocess.Popen([sys.executable, "-c", job]) as driver:
        while driver.poll() is None and not Path("paid").exists():
            time.sleep(0.05)
        driver.kill()
    Path("go").touch()
    exec(job, names := {})
    assert names["r"].f.item() == 4
    assert Path("paid").read_text() == "\n"


@pytest.mark.parametrize("reserve_helps", [True, False])
def test_a_full_disk_costs_no_evaluation(monkeypatch, tmp_path, reserve_helps):
    calls, append, write = [], Store.append, Path.write_bytes
    problem = Problem(lambda design: calls.append(1) or {"y": design["x"]}, **SHAPE)

    def refuse(path, freed=False):
        if len(calls) >= 5 and tmp_path / "out" in path.parents and not freed:
            raise OSError(errno.ENOSPC, "No space left on device")

    def freed():
        return reserve_helps and not Path("out/.reserve").exists()

    with monkeypatch.context() as full:
        full.setattr("tempfile.tempdir", str(tmp_path))
        full.setattr(
            Store,
            "append",
            lambda self, table: refuse(self.journal_path, freed()) or append(self, table),
        )
        full.setattr(Path, "write_bytes", lambda self, data: refuse(self) or write(self, data))
        with pytest.raises(OSError, match="No space"):
            optimize(problem, "nsga2", budget=12, directory="out")
    directory = "out" if reserve_helps else next(tmp_path.glob("surrogpu-*"))
    result = optimize(problem, "nsga2", budget=12, directory=directory)
    assert len(calls) == 12
    assert torch.equal(result.x, optimize(problem, "nsga2", budget=12).x)


def test_another_problem_is_refused_with_the_difference_and_a_warm_start_offered():
    Optimizer(Problem(**SHAPE), budget=3, directory="out").close()
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    for changes, message in [
        ({"variables": {"x": (0, 2)}}, r"x.real is \[0.0, 1.0\] there"),
        ({"objectives": {"z": "min"}}, "y only there"),
    ]:
        with pytest.raises(UsageError, match=f"{message}.*warm_start="):
            Optimizer(Problem(**SHAPE | changes), budget=3, directory="out")
    assert before == {path: path.read_bytes() for path in Path("out").iterdir()}


def test_the_stored_example_of_format_2_opens_whole():
    result = surrogpu.load(Path(__file__).parents[1] / "results/format_2")
    assert result.status.tolist() == [[3, 1, 2, 1, 0]]
    assert result.causes == {(0, 2): "mesh ✗"}
    assert result.design(1) == {
        "width": 2.0,
        "ribs": 3,
        "alloy": "Stähl",
        "mass": 1.5,
        "life": 9.0,
        "stress": 100.0,
        "log": [1, "a"],
    }
    assert result.schema.label("width") == "width [mm]"
    assert result.front().evaluation.tolist() == [1]


class Model:
    def __init__(self, factor):
        self.factor, self.calls = factor, 0

    def __call__(self, design):
        self.calls += 1
        return {"y": self.factor}


def closure(factor):
    return lambda design: {"y": factor}


@pytest.mark.parametrize("build", [Model, closure])
def test_the_numbers_that_a_function_holds_are_part_of_it(build):
    function = build(1)
    for budget in (2, 3):
        optimize(Problem(function, **SHAPE), "random", budget=budget, directory="out")
    with pytest.raises(UsageError, match="same_function"):
        optimize(Problem(build(5), **SHAPE), "random", budget=4, directory="out")


def test_outputs_in_another_order_are_refused_and_a_wrong_result_can_be_withdrawn():
    optimizer = Optimizer(Problem(**SHAPE), "random", budget=2, directory="out")
    trials = optimizer.ask()
    for rows in ([d | {"y": 1} for d in trials.designs], [{"id": i, "y": 1} for i in (0, 1)]):
        with pytest.raises(UsageError, match="order"):
            optimizer.tell(trials.ids, rows[::-1])
    optimizer.tell(trials.ids, [1, 2])
    before = optimizer.result()
    optimizer.tell(optimizer.retry([1]).ids, [3])
    assert [r.f.flatten().tolist() for r in (before, surrogpu.load("out"))] == [[1, 2], [1, 3]]
