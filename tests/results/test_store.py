import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

import surrogpu
from surrogpu.data.records import Status, Stored
from surrogpu.errors import UsageError
from surrogpu.storage.store import Store
from surrogpu.storage.tables import Layout

FORMAT_1 = Path(__file__).parent / "format_1"
PROBLEM = surrogpu.Problem(variables=[(-1, 1), (5, 9), (0, 1)], objectives=2, constraints=1)


def half_done(directory="out"):
    """Results in Parquet and in the journal, a failure, and pending designs."""
    for _ in range(2):
        optimizer = surrogpu.Optimizer(
            PROBLEM, "random", budget=20, runs=2, first_run=3, directory=directory
        )
        trials = optimizer.ask(4)
        optimizer.tell(trials.ids[:5], trials.x[:5, :2], trials.x[:5, :1])
        optimizer.fail(trials.ids[5], "mesh ✗")
        optimizer.close() if optimizer.asked == 4 else None
    return optimizer


def assert_same(loaded, result):
    for ours, theirs in zip(loaded.records, result.records, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    assert loaded.causes == result.causes


def test_a_running_job_loads_whole():
    optimizer = half_done()
    assert_same(surrogpu.load("out"), optimizer.result())
    assert set(optimizer.result().causes.values()) == {"mesh ✗"}


def test_pandas_opens_it_in_one_line_and_nothing_is_pickled(tmp_path):
    result = surrogpu.optimize(
        surrogpu.problems.get("osy"), "nsga2", budget=250, runs=3, directory="out"
    )
    frame = pd.read_parquet("out/evaluations.parquet")
    assert torch.equal(
        torch.tensor(frame.filter(regex=r"^f\d").to_numpy()).view(3, 250, 2), result.f
    )
    pd.testing.assert_frame_equal(frame.drop(columns="extras"), result.to_frame())
    assert (
        pq.read_schema(next((tmp_path / "out/evaluations.parquet").iterdir())).metadata[
            b"surrogpu_format"
        ]
        == b"3"
    )
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "manifest.json",
        "evaluations.parquet",
        "checkpoint.npz",
    }
    assert_same(surrogpu.load("out"), result)


def test_the_stored_example_of_format_1_opens_and_resumes():
    shutil.copytree(FORMAT_1, "old")
    result = surrogpu.load("old")
    assert result.status.tolist() == [[1] * 8, [1, 2, 0, 0] * 2]
    assert result.causes == {(1, 1): "mesh ✗", (1, 5): "mesh ✗"}
    assert torch.equal(result.f[0], result.x[0, :, :2])
    optimizer = surrogpu.Optimizer(
        PROBLEM, "random", budget=20, runs=2, first_run=3, directory="old"
    )
    assert len(optimizer.pending()) == 4
    assert len(optimizer.ask()) == 24


@pytest.mark.parametrize(
    "tail", [b"\x07", b"\0" * 500, b"\xff\x01" + b"\0" * 6 + b"crc!half a frame"]
)
def test_a_torn_last_frame_is_dropped_and_written_over(tmp_path, tail):
    before = half_done().result()
    with (tmp_path / "out/journal.bin").open("ab") as journal:
        journal.write(tail)
    assert_same(surrogpu.load("out"), before)
    optimizer = surrogpu.Optimizer(
        PROBLEM, "random", budget=20, runs=2, first_run=3, directory="out"
    )
    optimizer.fail(optimizer.pending().ids)
    assert_same(surrogpu.load("out"), optimizer.result())


@pytest.mark.parametrize("place", [17, 22, 200])
def test_damage_before_the_last_frame_is_reported_and_not_skipped(tmp_path, place):
    half_done()
    journal = bytearray((tmp_path / "out/journal.bin").read_bytes())
    journal[place] ^= 0xFF
    (tmp_path / "out/journal.bin").write_bytes(journal)
    with pytest.raises(UsageError, match="damaged"):
        surrogpu.load("out")


def test_a_crash_during_compaction_neither_loses_nor_doubles_rows(monkeypatch):
    optimizer = half_done()
    with monkeypatch.context() as patch:
        patch.setattr(Store, "reset_journal", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            optimizer.close()
    assert_same(surrogpu.load("out"), optimizer.result())
    surrogpu.Optimizer(PROBLEM, "random", budget=20, runs=2, first_run=3, directory="out").close()
    assert len(pd.read_parquet("out/evaluations.parquet")) == 12


def test_other_folders_and_newer_formats_are_refused(tmp_path):
    with pytest.raises(UsageError, match="not a surrogpu result"):
        surrogpu.load(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UsageError, match="upgrade surrogpu"):
        surrogpu.load(tmp_path)


def test_the_table_has_room_for_absent_variables_partial_results_errors_and_cost():
    variables = {"a": (0, 1), "n": surrogpu.Integer(1, 9), "kind": surrogpu.Choice(["x", None])}
    problem = surrogpu.Problem(variables=variables, objectives={"cost": "min", "y": "max"})
    with surrogpu.Optimizer(problem, "random", budget=9, directory="out") as optimizer:
        optimizer.ask(4)
    result = optimizer.result()
    result.x[0].fill_diagonal_(torch.nan)
    result.f[0, 1, 0], result.status[0, 3] = 5, Status.CANCELLED
    stored = Stored(result.records._replace(sem=result.f / 10, cost=result.x[..., :1] * 60), {}, {})
    (store := Store(Path("out"))).write_manifest(result.manifest)
    store.reset_journal(
        Layout(result.manifest).table(stored, torch.zeros(4).long(), torch.arange(4))
    )
    with surrogpu.Optimizer(problem, "random", budget=9, directory="out") as optimizer:
        assert_same(optimizer.result(), stored)
        optimizer.ask(1)
    frame = surrogpu.load("out").to_frame()
    assert frame.status.tolist() == ["pending"] * 3 + ["cancelled", "pending"]
    assert frame[[*variables]].isna().sum().tolist() == [1, 1, 1]
    assert frame[["cost", "cost_sem"]].iloc[1].tolist() == [5, 0.5]


# Written by 0.3.0 on `bnh` and `zdt1`, with a budget of 8.
@pytest.mark.parametrize(
    ("name", "problem", "settings"),
    [
        ("auto", "bnh", {"initial": 5}),
        (
            "tr_nsga2",
            "bnh",
            {"trend": "linear", "nugget": 1e-5, "correlation": "matern32", "generations": 3},
        ),
        ("gs_asm", "bnh", {"generations": 3}),
        ("parego", "zdt1", {"directions": 7, "fit_steps": 3, "generations": 3}),
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_the_settings_of_format_2_find_their_parts(name, problem, settings, named):
    shutil.copytree(Path(__file__).parent / "by_0_3_0" / name, "old")
    before, problem = surrogpu.load("old"), surrogpu.problems.get(problem)
    with pytest.raises(UsageError, match="another job"):
        surrogpu.optimize(
            problem, surrogpu.algorithms.get(name, initial=7), budget=10, directory="old"
        )
    result = surrogpu.optimize(problem, name if named else None, budget=10, directory="old")
    begun = surrogpu.algorithms.get(name, **settings)
    if name == "gs_asm":
        begun = surrogpu.algorithms.get("gs_asm_as_published", **settings).replace(name=name)
    if name == "tr_nsga2":
        inner = surrogpu.algorithms.recipes.FRAMEWORKS["m1_2"]().replace(**settings)
        region = surrogpu.algorithms.AdaptiveRadii(None, 1, 1, 0.75, 1.1, 0.9, 1.05, 5)
        begun = surrogpu.algorithms.TrustRegion(inner, region, name=name)
    assert result.manifest["algorithm"] == begun.describe()
    assert torch.equal(result.f[:, :8], before.f)
    assert result.f.shape[1] == 10


@pytest.mark.parametrize("name", ["tr_nsga2", "gs_asm", "krvea"])
def test_a_directory_keeps_its_settings_when_a_release_changes_the_defaults(name, monkeypatch):
    problem, recipes = surrogpu.problems.get("zdt1", variables=3), surrogpu.algorithms.recipes
    small = {"generations": 2}
    first = surrogpu.optimize(problem, recipes.get(name, **small), budget=8, directory="out")
    changed = recipes.get(name, mutation_eta=3, correlation="matern32", warp="log")
    monkeypatch.setitem(recipes.RECIPES, name, lambda: changed)
    with pytest.raises(UsageError, match="another job"):
        surrogpu.optimize(problem, recipes.get(name, **small), budget=9, directory="out")
    monkeypatch.setattr("surrogpu.study.compatibility.__version__", "99")
    later = surrogpu.optimize(problem, recipes.get(name, **small), budget=9, directory="out")
    assert later.manifest["algorithm"] == first.manifest["algorithm"] != changed.describe()
