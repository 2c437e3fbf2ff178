"""Workbooks, and the formats of machine learning."""

import gzip
from datetime import date, datetime, time, timedelta, timezone

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
import xlwt
from odf import opendocument, table, text

from nearkin import files
from nearkin.files import limits

ROWS = [["size", "kind"], [1.5, "ash"], [2, None], [3, None], [8, "oak"]]


def save_xlsx(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for top, bottom, left, right in merged:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(path)
    return path


def save_xls(path, rows, merged=()):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            if str(value).startswith("="):
                sheet.write(number, column, xlwt.Formula(value[1:]))
            elif value is not None:
                sheet.write(number, column, value)
    for corners in merged:
        sheet.merge(*corners)
    book.save(path)
    return path


def save_ods(path, rows, merged=()):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    spans = {(top, left): (low - top + 1, right - left + 1) for top, low, left, right in merged}
    gap = 0
    for number, row in enumerate(rows):
        if not row:
            gap += 1
            continue
        if gap:
            sheet.addElement(empty := table.TableRow(numberrowsrepeated=gap))
            empty.addElement(table.TableCell())
            gap = 0
        sheet.addElement(line := table.TableRow())
        for column, value in enumerate(row):
            down, across = spans.get((number, column), (1, 1))
            cell = table.TableCell(numberrowsspanned=down, numbercolumnsspanned=across)
            if isinstance(value, str) and value.startswith("="):
                cell.setAttribute("formula", value)
            elif isinstance(value, str):
                cell.setAttribute("valuetype", "string")
                cell.addElement(text.P(text=value))
            elif value is not None:
                cell.setAttribute("valuetype", "float")
                cell.setAttribute("value", value)
            line.addElement(cell)
    book.spreadsheet.addElement(sheet)
    book.save(path)
    return path


@pytest.fixture(params=["xlsx", "xls", "ods"])
def sheet(request, tmp_path):
    save = {"xlsx": save_xlsx, "xls": save_xls, "ods": save_ods}[request.param]
    return lambda rows, merged=(): save(tmp_path / f"a.{request.param}", rows, merged)


def test_a_merged_label_is_in_each_of_its_rows(sheet):
    path = sheet([["Trees"], *ROWS, ["Source: survey"]], [(0, 0, 0, 1), (2, 4, 1, 1), (6, 6, 0, 1)])
    found = files.read(path)
    assert found.frame.rows() == [(1.5, "ash"), (2, "ash"), (3, "ash"), (8, "oak")]
    assert found.rows.tolist() == [3, 4, 5, 6]


def test_a_value_merged_across_columns_is_in_each(sheet):
    path = sheet([["a", "b", "kind"], [1, 2, "x"], [3, None, "y"]], [(2, 2, 0, 1)])
    assert files.read(path).frame.row(1) == (3, 3, "y")


def test_a_sheet_without_names_counts_columns_from_the_table(sheet):
    found = files.read(sheet([[], *([None, *row] for row in ROWS[1:])]))
    assert (found.frame.columns, len(found)) == (["column 1", "column 2"], 4)


@pytest.mark.parametrize("gap", [1, 300])
def test_notes_beside_a_sheet_add_neither_rows_nor_columns(sheet, gap):
    rows = [*ROWS, *[[]] * gap, [None, None, None, "ask Ann"]]
    assert files.read(sheet(rows)).frame.shape == (4, 2)


def test_one_far_cell_is_refused(sheet):
    with pytest.raises(files.FileError, match="out to GJ60000: delete"):
        files.read(sheet([*ROWS, *[[]] * 59_994, [None] * 191 + [1]]))


@pytest.mark.parametrize("save", [save_xlsx, save_xls, save_ods])
def test_a_formula_without_a_value_is_refused(tmp_path, save):
    path = save(tmp_path / "a", [["a", "area", "kind"], [2, "=A2*A2", "x"], [3, "=A3*A3", "y"]])
    with pytest.raises(files.FileError, match=r"cell B2: .* recalculate"):
        files.read(path)


@pytest.mark.parametrize("results", [[0, 0], [0, 9]])
def test_zeros_that_only_stand_in_for_results_are_refused(tmp_path, results):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        page = book.add_worksheet()
        page.write_column("A1", ["a", 0, 3])
        page.write("B1", "area")
        for row, result in enumerate(results, 2):
            page.write_formula(f"B{row}", f"=A{row}^2", None, result)
    if any(results):
        assert files.read(tmp_path / "a.xlsx").frame["area"].to_list() == results
    else:
        with pytest.raises(files.FileError, match="recalculate"):
            files.read(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([time(21, 15), "n/a", time(0, 1)], [76_500, None, 60]),
        ([timedelta(1, 7200), "n/a", timedelta(0, 60)], [93_600, None, 60]),
        (
            [date(2024, 1, 2), "#N/A", datetime(2024, 1, 2, 3)],
            [datetime(2024, 1, 2), None, datetime(2024, 1, 2, 3)],
        ),
    ],
)
def test_one_word_does_not_spoil_a_column_of_times(tmp_path, cells, values):
    path = save_xlsx(tmp_path / "a.xlsx", [["at", "n"], *([cell, 1] for cell in cells)])
    assert files.type_column(files.read(path), "at")[1].to_list() == values


ARFF = """% Trees
@RELATION my trees
@attribute 'leaf size' REAL
@attribute code integer
@attribute note string
@attribute seen date "yyyy-MM-dd"
@attribute kind{ash,'red oak'}

@data
1.5,9007199254740993,'a, b',2024-01-31,ash
% second site
?, 2, "it's é", ?, 'red oak'
{1 3, 2 x, 3 ?}
"""


@pytest.mark.parametrize("name", ["a.arff", "a.txt"])
def test_arff(saved, name):
    found = files.read(saved(ARFF, name))
    assert found.frame.columns == ["leaf size", "code", "note", "seen", "kind"]
    assert found.frame.rows() == [
        ("1.5", "9007199254740993", "a, b", "2024-01-31", "ash"),
        (None, "2", "it's é", None, "red oak"),
        ("0", "3", "x", None, "ash"),
    ]
    assert found.rows.tolist() == [10, 12, 13]


@pytest.mark.parametrize("line", ["1,2,x,?,elm", "1,2"])
def test_a_bad_line_of_arff_is_named(saved, line):
    with pytest.raises(files.FileError, match=r"a\.arff, line 14: "):
        files.read(saved(ARFF + line, "a.arff"))


def test_libsvm_files_of_different_widths_line_up(saved):
    train = files.read(saved("# trees\n+1 1:0.5 3:2\n-1 2:1 # small\n\n-1\n", "train"))
    assert train.frame.rows() == [(1, [0, 0.5, 0, 2]), (-1, [0, 0, 1, 0]), (-1, [0, 0, 0, 0])]
    assert train.rows.tolist() == [2, 3, 5]
    kind = files.type_column(train, "X")[0]
    for line in ("0 2:7", "0 2:7 9:1"):
        new = files.read(saved(line, "new.txt"))
        assert files.type_column(new, "X", kind)[1].to_list() == [[0, 0, 7, 0]]


def test_libsvm_too_wide_to_hold_is_refused(saved):
    with pytest.raises(files.FileError, match="sparse matrix"):
        files.read(saved("1 1:1\n2 2000000000:1\n", "wide"))


def test_a_packed_line_is_given_up_before_its_end(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 1000)
    cut_short = gzip.compress(b"a,b\n" + b"1" * 5_000_000)[:-9]
    with pytest.raises(files.FileError, match="a line over the limit"):
        files.read(saved(cut_short))


def test_pandas_times_are_as_in_polars():
    india = timezone(timedelta(hours=5, minutes=30))
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta(["1 day", None]),
            "at": pd.to_datetime([datetime(2024, 1, 1, 5, 30, tzinfo=india), None]),
            "objects": pd.Series([datetime(2024, 1, 1, 5, 30, tzinfo=india), None], dtype=object),
            "waits": pd.Series([timedelta(1), None], dtype=object),
            "clock": [time(0, 1), None],
            "month": pd.PeriodIndex(["2024-01", None], freq="M"),
            "sparse": pd.arrays.SparseArray([1.0, np.nan]),
        }
    )
    found = files.read(frame)
    day = datetime(2024, 1, 1)
    typed = [files.type_column(found, name)[1].to_list() for name in frame]
    assert typed == [[first, None] for first in (86_400, day, day, 86_400, 60, day, 1)]
    assert found.frame["wait"].dtype == pl.Duration


def test_a_calculated_formula_may_leave_a_cell_of_xls_blank(tmp_path):
    path = save_xls(tmp_path / "a.xls", [["a", "area"], [2, "=A2*A2"], [3, "=A3*A3"]])
    blank = b"\3\0\0\0\0\0\xff\xff"
    path.write_bytes(path.read_bytes().replace(blank, np.float64(4).tobytes(), 1))
    assert files.read(path).frame["area"].to_list() == [4, None]


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("<html><table><tr><td>1</td></tr></table></html>", "save it as .xlsx"),
        (pd.DataFrame({"a": [1, 2]}).to_json(), "orient='records'"),
        (pd.DataFrame({"a": [1, 2]}).to_json(orient="split"), "orient='records'"),
        ('{\n "data": [{"a": 1}]\n}', "orient='records'"),
    ],
)
def test_a_table_inside_something_else_is_refused(saved, content, remedy):
    with pytest.raises(files.FileError, match=remedy):
        files.read(saved(content, "export"))
