import csv
import tempfile
from pathlib import Path

import openpyxl
import torch
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from surrogpu import Choice, Integer, Objective, Optimizer, Problem, Real
from surrogpu.running.lab import tell_sheet, write_trials

AWKWARD = [
    "T",
    "t",
    "id",
    "ID",
    "status",
    "Cause",
    "a_b",
    "a b",
    "=1",
    "'=1",
    "m (dry)",
    "1.250",
    "state",
]
AWKWARD += [
    "W/(m K)",
    "%",
    "[",
    "007",
    "7",
    "None",
    "failed",
    "#N/A",
    " x",
    "a,b",
    "a;b",
    '"',
    "°C",
]
TEXT = st.sampled_from(AWKWARD) | st.text("aA1 _,;|'\"()[]%=+-.é\n", min_size=1, max_size=5)
UNIT = st.just("") | TEXT
OPTION = TEXT | st.booleans() | st.none() | st.integers(-9, 2000) | st.floats(-1e4, 1e4)
SIZE = st.sampled_from([1e-9, 1, 1250, 1e15])
VARIABLE = st.one_of(
    st.builds(lambda size, unit: Real(size, 2 * size, unit=unit), SIZE, UNIT),
    st.builds(lambda unit: Integer(-3, 2**50, unit=unit), UNIT),
    st.builds(
        Choice,
        st.lists(OPTION, min_size=2, max_size=4, unique_by=lambda o: str(o).strip()),
        unit=UNIT,
    ),
)


def fill_in(path, values):
    if path.suffix == ".xlsx":
        sheet = (book := openpyxl.load_workbook(path)).active
        assert all(cell.data_type != "f" for row in sheet for cell in row)
        for row, value in enumerate(values, 2):
            sheet.cell(row, sheet.max_column, value)
        book.save(path)
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    with path.open("w", encoding="utf-8", newline="") as file:
        filled = ([*row[:-1], value] for row, value in zip(rows, values, strict=True))
        csv.writer(file, quoting=csv.QUOTE_STRINGS).writerows([header, *filled])


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.dictionaries(TEXT.filter(str.strip), VARIABLE, min_size=1, max_size=4),
    TEXT.filter(str.strip),
    UNIT,
    st.lists(st.floats(-1e9, 1e9, width=32), min_size=2, max_size=2),
    st.sampled_from([".csv", ".xlsx"]),
)
def test_whatever_ask_writes_tell_reads(variables, output, unit, values, suffix):
    assume(output not in variables)
    problem = Problem(variables=variables, objectives={output: Objective(unit=unit)})
    optimizer = Optimizer(problem, "random", budget=2, autosave=False)
    trials = optimizer.ask(2)
    with tempfile.TemporaryDirectory() as folder:
        write_trials(optimizer.study, trials, path := Path(folder, f"plan{suffix}"))
        fill_in(path, values)
        assert tell_sheet(optimizer.study, path, correct=False) == {"entered": 2}
        assert tell_sheet(optimizer.study, path, correct=True) == {"known already": 2}
    result = optimizer.result()
    assert torch.equal(result.x[0], trials.x)
    assert result.f.float().flatten().tolist() == values
