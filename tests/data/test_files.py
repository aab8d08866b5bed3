from pathlib import Path

import pandas as pd
import pytest
import torch

import surrogpu
from surrogpu import Choice, Integer, Optimizer, Problem, Real
from surrogpu.data.sheets import files
from surrogpu.errors import UsageError

PROBLEM = Problem(
    variables={
        "wall_width": Real(0, 2, unit="mm"),
        "ribs": Integer(1, 9),
        "alloy": Choice(["Stähl", "Al"]),
    },
    objectives={"mass": "minimise"},
)
CLEAN = "wall_width,ribs,alloy,mass\n0.5,2,Stähl,1.25\n1.5,3,Al,1000\n"


def imported(source):
    return Optimizer(PROBLEM, budget=5, warm_start=source).result()


def assert_clean(result):
    assert result.x.tolist() == [[[0.5, 2, 0], [1.5, 3, 1]]]
    assert result.f.flatten().tolist() == [1.25, 1000]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), "cp1252"),
        ("Trials, March\n\n" + CLEAN.upper().replace("\n", "\n,,,\n\n"), "utf-8"),
        (
            'Mass, Note, Wall Width (mm), Ribs, Alloy\n1.25,"a, b",.5,2.0, stähl\n1e3,,1.5,3,AL \n',
            "utf-8",
        ),
        (CLEAN.replace("mass\n", "mass\n[mm],-,,kg\n"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text, encoding):
    Path("old.csv").write_bytes(text.encode(encoding))
    assert_clean(imported("old.csv"))


def test_workbooks_frames_and_results_read_alike():
    Path("old.csv").write_text(CLEAN)
    frame = pd.read_csv("old.csv")
    with pd.ExcelWriter("old.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Runs", startrow=3, startcol=2)
    Optimizer(PROBLEM, budget=5, warm_start=frame, directory="old").close()
    for source in ("old.xlsx", frame, frame.to_dict("records"), "old", surrogpu.load("old")):
        assert_clean(imported(source))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("mass", "weight"), "no column named mass"),
        (CLEAN.replace("width", "width [cm]"), "in cm, but the problem has it in mm"),
        (CLEAN.replace("1000", '"1,000"'), "decimals or thousands"),
        (CLEAN.replace("1.25", "1,25"), "more cells than the header"),
        (CLEAN.replace(",3,", ",3.5,"), "row 3: ribs is '3.5'"),
        (CLEAN.replace("mass", "mass,Mass"), "two columns for mass"),
        (CLEAN + "1,1,Al,1\n" * 60, "over the limit"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(monkeypatch, text, message):
    monkeypatch.setattr(files, "MOST_ROWS", 50)
    Path("old.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        imported("old.csv")


def test_rows_outside_the_bounds_inform_the_model_and_stay_off_the_front(quick):
    problem = Problem(
        lambda d: {"y": (d["x"] - 0.9) ** 2 + 1}, variables={"x": (0, 1)}, objectives={"y": "min"}
    )
    old = [{"x": x, "y": (x - 0.9) ** 2 + 1} for x in (-2, -1, -0.5, 1.5, 2, 3)]
    options = {"budget": 2, "batch_size": 1, "warm_start": old, "directory": "out"}
    result = surrogpu.optimize(problem, quick("m1_2", initial=4, generations=30), **options)
    assert result.status.tolist() == [[3] * 6 + [1] * 2]
    assert result.front().x.item() == pytest.approx(0.9, abs=0.02)
    again = surrogpu.optimize(problem, quick("m1_2", initial=4, generations=30), **options)
    assert torch.equal(again.x, result.x)


def test_an_earlier_result_in_other_units_is_refused():
    Path("old.csv").write_text(CLEAN)
    other = Problem(variables={"wall_width": Real(0, 2, unit="cm")}, objectives={"mass": "min"})
    with pytest.raises(UsageError, match="in mm, but the problem has it in cm"):
        Optimizer(other, budget=5, warm_start=imported("old.csv"))
