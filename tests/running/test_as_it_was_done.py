"""Designs that were made otherwise than asked, and results that are corrected."""

from pathlib import Path

import pandas as pd
import pytest
import torch

import surrogpu
from surrogpu import Choice, Optimizer, Problem, Real
from surrogpu.errors import UsageError
from surrogpu.running.lab import tell_sheet

VARIABLES = {"salt": Real(0, 10), "heat": Real(20, 90), "pan": Choice(["iron", "clay"])}
START = [
    {"salt": 1.2473, "heat": 31.87, "pan": "iron"},
    {"salt": 1.6619, "heat": 33.42, "pan": "clay"},
    {"salt": 10.0, "heat": 80.55, "pan": "iron"},
]


def study(noisy=False, **options):
    problem = Problem(variables=VARIABLES, objectives={"y": "min"}, noisy=noisy)
    return Optimizer(problem, "random", budget=5, start=START, directory="out", **options)


def tell(frame, correct=False, name="sheet.csv"):
    if frame is not None:
        frame.to_csv(name, index=False)
    with study() as optimizer:
        return tell_sheet(optimizer.study, Path(name), correct)


def stored(name):
    return surrogpu.load("out").to_frame()[name].tolist()


@pytest.fixture
def sheet():
    with study() as optimizer:
        trials = optimizer.ask(3)
    return pd.DataFrame(trials.designs).assign(id=trials.ids, y=[1.0, 2.0, 3.0]).astype(object)


def test_the_told_design_is_stored_and_the_asked_one_closed(sheet):
    assert tell(sheet.assign(salt=[1.25, 1.695, 10.2])) == {"entered": 3}
    assert stored("salt") == [1.25, 1.695, 10.2]
    assert stored("status") == ["ok", "ok", "outside"]
    assert tell(sheet.assign(y=None)) == {"known already": 3}
    with study() as optimizer:
        assert not optimizer.pending()
        trials = optimizer.ask(2)
        assert not {design["salt"] for design in START} & set(trials.x[:, 0].tolist())
        made = [design | {"heat": round(design["heat"]), "y": 4} for design in trials.designs]
        optimizer.tell(trials.ids, made)
    assert stored("heat")[3:] == [design["heat"] for design in made]
    assert surrogpu.merge("out").runs.finished.all()


@pytest.mark.parametrize("columns", [["id"], ["salt"], ["heat"], ["pan"], ["salt", "heat", "pan"]])
@pytest.mark.parametrize("in_python", [False, True])
def test_rows_or_a_column_in_another_order_are_caught(sheet, columns, in_python):
    sheet.loc[[0, 1], columns] = sheet.loc[[1, 0], columns].to_numpy()
    with pytest.raises(UsageError, match="order"):
        study().tell(sheet.id.tolist(), sheet) if in_python else tell(sheet)
    assert stored("status") == ["pending"] * 3


def test_a_design_far_from_the_asked_one_needs_a_word(sheet):
    sheet.loc[0, ["salt", "pan"]] = 5.5, "clay"
    with pytest.raises(UsageError, match=r"salt is 5\.5.*correct=true"):
        tell(sheet)
    tell(sheet, correct=True)
    assert surrogpu.load("out").design(0) == {"salt": 5.5, "heat": 31.87, "pan": "clay", "y": 1}


@pytest.mark.parametrize(
    ("old", "new"), [(1, 7), (1, "failed"), ("failed", 7), (12345678, 12345680)]
)
def test_an_older_sheet_never_undoes_a_correction(sheet, old, new):
    tell(sheet.assign(y=[old, 2, 3]), name="old.csv")
    tell(sheet.assign(y=[new, 2, 3]), correct=True)
    after = surrogpu.load("out").to_frame()
    assert after.y.fillna(0)[0] == (0 if new == "failed" else new)
    for correct in (False, True):
        assert tell(None, correct, "old.csv") == {"outdated by a correction": 1, "known already": 2}
        study(warm_start="old.csv", correct=correct).close()
    assert surrogpu.load("out").to_frame().equals(after)

    tell(sheet.assign(y=[old, 9, 3]), correct=True)
    assert surrogpu.load("out").to_frame().y[:1].equals(after.y[:1])
    assert tell(sheet.assign(y=[old, 9, 3]), correct=True)["corrected"] == 1


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("mend", [{"y": 6.1}, {"heat": 45.0}])
def test_a_mended_import_replaces_the_typo(noisy, mend):
    old = [START[0] | {"y": 7.5}, START[1] | {"y": 0.61}]
    study(noisy, warm_start=old).close()
    new = [old[0], old[1] | mend]
    with pytest.raises(UsageError, match=r"evaluation 1.*correct=true"):
        study(noisy, warm_start=new)
    for rows, correct in ((new, True), (new, False), (old, True)):
        study(noisy, warm_start=rows, correct=correct).close()
        assert [surrogpu.load("out").design(row) for row in range(len(stored("y")))] == new


def test_a_repeated_measurement_is_kept_beside_the_first():
    first, second = (START[0] | {"y": y} for y in (1, 2))
    with study(warm_start=[first]) as optimizer:
        optimizer.add([first, second])
        optimizer.tell(0, [{"y": 5}], correct=True)
    assert stored("y") == [5, 2]
    assert surrogpu.load("out").manifest["replaced"][0]["values"] == [1.2473, 31.87, 0, 1]


def test_a_withdrawn_result_leaves_the_population():
    def next_designs(typo, directory):
        algorithm = surrogpu.algorithms.get("nsga2", population=6)
        problem = Problem(variables=[(0, 1)] * 3, objectives=1)
        with Optimizer(problem, algorithm, budget=30, directory=directory) as optimizer:
            first = optimizer.ask(6)
            optimizer.tell(first.ids, first.x[:, 0].index_fill(0, first.ids[:1], typo))
            optimizer.ask(6)
            optimizer.tell(first.ids[:1], [9.0], correct=True)
            return optimizer.ask(6).x

    assert torch.equal(next_designs(-5, "a"), next_designs(5, "b"))


def test_rows_without_ids_are_the_results_of_the_designs_that_they_match(sheet):
    assert tell(sheet.drop(columns="id")[::-1]) == {"entered": 3}
    assert stored("y") == [1, 2, 3]


def test_a_correction_elsewhere_does_not_make_a_new_row_a_typo(sheet):
    own = pd.DataFrame([START[0] | {"salt": salt, "y": 0} for salt in (4, 7)])
    tell(pd.concat([sheet, own[:1]]))
    assert tell(pd.concat([sheet.assign(y=[9, 2, 3]), own[1:]]), correct=True)["imported"] == 1
    assert stored("salt")[3:] == [4, 7]


def test_a_status_among_told_outputs_marks_a_failure(sheet):
    with study() as optimizer:
        optimizer.tell([0, 1], pd.DataFrame({"y": [0, 3], "status": ["FAIL", "ok"]}))
    assert surrogpu.load("out").causes == {(0, 0): "FAIL"}
