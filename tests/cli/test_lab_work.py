from pathlib import Path

import pandas as pd
import pytest

import surrogpu

LAB = """
variables:
  heat: {real: [20, 90], unit: °C}
  salt: {choice: ["=1+1", no, KCl]}
objectives: {yield: maximise, cost: minimise}
"""
TELL = "tell directory=é(1) file=filled.csv"


@pytest.fixture
def sheet(command_line):
    Path("lab.yaml").write_text(LAB)
    command_line(
        "ask problem=lab.yaml budget=9 count=6 seed=4 algorithm=m1_2 algorithm.surrogate=rbf algorithm.generations=3 directory=é(1)"
    )
    return pd.read_csv("é(1)/ask-001.csv", dtype=object)


def test_results_come_in_any_order_over_many_days(command_line, sheet):
    assert list(sheet) == ["id", "heat [°C]", "salt", "yield", "cost"]
    assert set(sheet.salt) <= {"'=1+1", "no", "KCl"}
    sheet.loc[[4, 1], ["yield", "cost"]] = [["0,5", "3"], ["0,25", "1"]]
    sheet.loc[2, "yield"] = "Failed"
    sheet["heat [°C]"] = [f"{float(heat):.1f}".replace(".", ",") for heat in sheet["heat [°C]"]]
    sheet.loc[6] = [None, "55", "kcl", "0,9", "8"]
    sheet[::-1].to_csv("filled.csv", sep=";", index=False, encoding="cp1252")
    printed = command_line(TELL)
    assert all(
        text in printed for text in ["2 entered", "1 failed", "3 still pending", "1 imported"]
    )
    assert "3 known already" in command_line(TELL)
    assert surrogpu.load("é(1)").front().f.tolist() == [[0.9, 8], [0.5, 3], [0.25, 1]]

    sheet.loc[2, ["yield", "cost"]] = ["1", "0"]
    sheet.to_csv("filled.csv", sep=";", index=False)
    command_line(TELL)
    assert surrogpu.load("é(1)").front().evaluation.tolist() == [2]
    command_line("ask count=50 directory=é(1)")
    command_line("ask count=0 directory=é(1)")
    assert pd.read_csv("é(1)/ask-003.csv").id.tolist() == [0, 3, 5, 7, 8, 9]
    assert "Report" in command_line("report directory=é(1)")


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("id", "77", "never handed out"),
        ("id", "0", "twice"),
        ("id", "one", "not an id"),
        ("heat [°C]", "500", "not what was asked"),
        ("cost", "cheap", "row 7: cost is 'cheap'"),
    ],
)
def test_a_mistake_in_one_row_enters_nothing(command_line, capsys, sheet, column, cell, message):
    sheet[["yield", "cost"]] = "1"
    sheet.loc[5, column] = cell
    sheet.to_csv("filled.csv", index=False)
    with pytest.raises(SystemExit, match="2"):
        command_line(TELL)
    assert message in capsys.readouterr().err
    assert not surrogpu.load("é(1)").status.any()


def test_a_told_value_is_never_overwritten(command_line, capsys, sheet):
    sheet.assign(cost=1, **{"yield": 1}).to_csv("filled.csv", index=False)
    command_line(TELL)
    sheet.assign(cost=2, **{"yield": 1}).to_csv("filled.csv", index=False)
    for line in (
        TELL,
        "ask directory=é(1) file=filled.csv",
        "problem=lab.yaml",
        "problem=bnh workers=2",
    ):
        with pytest.raises(SystemExit, match="2"):
            command_line(line)
    expected = ["told as 1 before", "name a new file", "use ask and tell", "workers is not for"]
    for text, line in zip(expected, capsys.readouterr().err.splitlines(), strict=True):
        assert text in line
    assert "6 corrected" in command_line(f"{TELL} correct=true")
    assert surrogpu.load("é(1)").f[..., 1].tolist() == [[2] * 6]


def test_a_resume_keeps_the_stored_budget(command_line):
    Path("model.py").write_text("def run(design):\n    return {'yield': 1, 'cost': 2}")
    Path("own.yaml").write_text(f"function: model.py:run{LAB}")
    for budget in ("budget=3", ""):
        command_line(f"problem=own.yaml directory=own {budget}")
    assert surrogpu.load("own").status.tolist() == [[1] * 3]
