"""Cells that can be misread without anyone noticing."""

import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from surrogpu import Choice, Objective, Optimizer, Problem, Real
from surrogpu.errors import UsageError


def read(source, unit="", x=(0, 9000), **more):
    problem = Problem(variables={"x": x}, objectives={"y": Objective(unit=unit)}, **more)
    if isinstance(source, str) and "\n" in source:
        Path("old.csv").write_text(source)
        source = "old.csv"
    frame = Optimizer(problem, "random", budget=1, warm_start=source).result().to_frame()
    return frame.y.astype(object).where(frame.status != "failed", "failed").tolist()


def workbook(*cells, header="y"):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["x", header])
    for row, (value, number_format) in enumerate(cells, 2):
        sheet.cell(row, 1, row)
        sheet.cell(row, 2, value).number_format = number_format
    book.save("old.xlsx")
    return "old.xlsx"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x;y\n1;1.250\n2;3,5\n", [1250, 3.5]),
        ("x;y\n1,5;1.250\n2;1.234.567,5\n", [1250, 1234567.5]),
        ("x;y\n1;1.250\n2;0.125\n", [1.25, 0.125]),
        ("x;y\n0.5312;1,250\n0.25;2,5\n", [1.25, 2.5]),
        ("x;y\n1;1,250\n", [1.25]),
        ("x,y\n1,1.250\n", [1.25]),
        ('x,y\n1,"1,250"\n2,"3,000.5"\n', [1250, 3000.5]),
        ("x;y\n1;12\N{NO-BREAK SPACE}500,5\n2;1'250\n", [12500.5, 1250]),
        (
            "x,y\n1,1.5D+02\n2,2.5-101\n3,\N{MINUS SIGN}.5\n4,*****\n5,0\n",
            [150, 2.5e-101, -0.5, "failed", 0],
        ),
        ("x,y\n1,7%\n2,0.5\n", [0.07, 0.5]),
        ("x;y [%]\n1;7,5 %\n2;8\n", [7.5, 8]),
        ("x,y\n-,%\n1,7%\n", [7]),
        ('x,note,y\n1,"bent,5\n2,fine,6\n', [5, 6]),
        ('x,y,note\n1,5,"two\nlines, here"\n2,6,3" pipe', [5, 6]),
        ("x,y,Status\n1,0,Timed out\n2,5,OK\n3,-,ERROR 7\n4,6,\n", ["failed", 5, "failed", 6]),
        ("x,y,state\n1,0,FAIL\n2,5,COMPLETE\n3,6,solid\n", ["failed", 5, 6]),
        ("x,y,status\n1,4,checked\n2,5,checked\n", [4, 5]),
    ],
)
def test_text_is_read_as_it_was_meant(text, values):
    assert read(text) == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1;980\n2;1.250\n", "decimals or thousands"),
        ('x,y\n0.5,"1,250"\n', "decimals or thousands"),
        ("x,y\n1,40%\n2,35\n", "may mean 40 or 0.4"),
        ('x,y,note\n1,5,"bent\n2,6,fine\n3,7,3" pipe\n', "quote opens on line 2"),
        ("x,y\nl2,O.5\n2,5\n", "row 2: x is 'l2'"),
        ("x,y,note\n1,4,\n2,5,3,\n", "row 3 has more cells"),
        ("sample,x,y\na,1,4\nb,3,6\nAverage,2,5\n", "labelled Average"),
        ("x,y,status\n1,4,ok\n2,0,running\n", "'running' does not say"),
    ],
)
def test_what_stays_open_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_a_first_row_with_a_design_is_never_taken_for_units():
    with pytest.raises(UsageError, match="row 2: y is 'high'"):
        read("x,y\noak,high\nash,2\n", x=Choice(["oak", "ash"]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("option", ["µ", "é", "½", "Å²", "€"])
def test_the_shortest_file_keeps_its_letters(encoding, option):
    if (encoding, option) != ("cp1252", "Å²"):  # Those bytes are valid UTF-8 too.
        Path("old.csv").write_bytes(f"x,y\n{option},1".encode(encoding))
        assert read("old.csv", x=Choice([option, "z"])) == [1]


def test_a_workbooks_percentages_and_errors():
    cells = (0.07, "0%"), (55, '0"%"'), ("#DIV/0!", "0%"), (0.125, "0.00%")
    assert read(workbook(*cells), unit="wt%") == [7, 55, "failed", 12.5]
    assert read(workbook(cells[0], header="y (%)")) == [7]
    assert read(workbook(cells[0])) == [0.07]
    with pytest.raises(UsageError, match="may mean 7 or"):
        read(workbook(cells[0]), constraints={"y": ">= 90"})


def test_an_open_document_sheet_reads_alike():
    def row(*cells):
        return f"<table:table-row>{''.join(f'<table:table-cell office:value-type={cell}/>' for cell in cells)}</table:table-row>"

    rows = row('"string" office:string-value="x"', '"string" office:string-value="y"')
    rows += row('"float" office:value="1"', '"percentage" office:value="0.07"')
    with zipfile.ZipFile("old.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr(
            "content.xml",
            f'<office:document-content><table:table table:name="a">{rows}</table:table></office:document-content>',
        )
    assert read("old.ods", unit="%") == [7]


def test_markers_and_missing_values_are_failures():
    assert read("x,y\n1,-999\n2,5\n", failure_value=-999) == ["failed", 5]
    optimizer = Optimizer(Problem(variables={"x": Real(0, 1)}, objectives=1), "random", budget=4)
    optimizer.tell(optimizer.ask(2).ids, [{"f1": pd.NA}, {"f1": 1}])
    optimizer.tell(optimizer.ask(2).ids, pd.array([pd.NA, 2], "Int64").astype(object))
    assert optimizer.result().status.tolist() == [[2, 1, 2, 1]]


@pytest.mark.parametrize(
    ("unit", "heading"),
    [("°C", "y (ºC)"), ("°C", "y [degC]"), ("°C", "Y / °C"), ("µL", "y (ul)"), ("%", "y %")],
)
def test_a_unit_may_be_spelt_otherwise(unit, heading):
    assert read(f"x,{heading}\n1,5\n", unit) == [5]
    with pytest.raises(UsageError, match="in MPa"):
        read("x,y [MPa]\n1,5\n", "mPa")
