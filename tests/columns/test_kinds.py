from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from nearkin import NearkinWarning, files
from nearkin.columns import numbers
from nearkin.columns.kinds import ColumnType, type_columns
from nearkin.files import delimited


def typed(cells, like=None, **options):
    found, values = files.type_column(files.read(pl.DataFrame({"c": cells}), **options), "c", like)
    return found.kind, values.to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", None, "?", "NA", "n/a", "NaN", "#DIV/0!"], [1, 2] + [None] * 6),
        (["1.5", "-2e3", "+.5", "7."], [1.5, -2000, 0.5, 7]),
        (["1,5", "-2,25", "3", "1,0E-3"], [1.5, -2.25, 3, 0.001]),
        (["1,234.5", "12", "12,34,567"], [1234.5, 12, 1234567]),
        (["1.234,5", "1.000.000"], [1234.5, 1e6]),
        (["1.234.567", "2.345.678"], [1234567, 2345678]),
        (["1\xa0234,5", "1'000", "2 000"], [1234.5, 1000, 2000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.125", "2.250"], [1.125, 2.25]),
        (["1,658", "846"], [1658, 846]),
        (["\u22121.5", "(2.5)", "3.5-", "\uff14"], [-1.5, -2.5, -3.5, 4]),
        (["$1,200.50", "-$3", "($4)", "0", "$5"], [1200.5, -3, -4, 0, 5]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["7%", "0.7 %"], [0.07, 0.007]),
        (["3 kg", "4.5kg"], [3, 4.5]),
        (["18446744073709551615", "9007199254740993", "NA"], [2**64 - 1, 2**53 + 1, None]),
        (["9,007,199,254,740,993", "-1"], [2**53 + 1, -1]),
        (["1e300", "2.5"], [1e300, 2.5]),
        ([1.5, float("nan"), None], [1.5, None, None]),
        ([Decimal("1.50"), None], [1.5, None]),
    ],
)
def test_numbers(cells, values):
    assert typed(cells) == ("number", values)


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "DE", "FR"],
        ["2", "3", "4", "5more"] * 5,
        ["N1A1", "N1A2", "N2A1"],
        ["10-19", "20-29", "30-39"],
        ["1.2.3", "1.10.2", "2.0.1"],
        ["3 kg", "400 g", "2 lb", "1 oz"],
        ["12 High St", "7 Mill Rd"],
        ["[0, 10)", "[10, 20)", "[20, 30)"],
        ["true", "false", "true", "maybe"],
    ],
)
def test_text_stays_text(cells):
    assert typed(cells) == ("text", cells)


@pytest.mark.parametrize("bad", ["about 3", "3O", "1,5", "inf", "1e999", "3 kg", "5%", "1-2"])
def test_one_bad_cell_is_named(tmp_path, bad):
    path = tmp_path / "a.csv"
    path.write_text("n;size\n" + "1;2.5\n" * 300 + f"\n1;{bad}\n1;3.5\n")
    with pytest.raises(files.FileError, match=f"a.csv, row 303, column 'size': '{bad}' is"):
        files.type_column(files.read(path), "size")


def test_usual_numbers_are_cast_together(monkeypatch):
    monkeypatch.delattr(numbers, "read_numbers")
    table = files.read(
        {"a": ["1", "2"], "b": ["1.5", None], "c": [" 2.5", "NA"], "d": ["3,5", "?"]}
    )
    found = type_columns(table, dict.fromkeys("abcd"))
    assert [values[0] for _, values in found.values()] == [1, 1.5, 2.5, 3.5]


def test_many_other_cells_make_text_with_a_note():
    table = files.read({"doors": ["2", "3", "4", "5more"] * 5})
    with pytest.warns(NearkinWarning, match="'5more' is not a number"):
        files.type_column(table, "doors")


@pytest.mark.parametrize(
    ("content", "decimal", "first"),
    [
        ("a,b\n1.234,x\n", None, 1.234),
        ("a;b\n1.234;0,5\n", None, 1234),
        ("a\tb\n1.234\t0,5\n", None, 1234),
        ("a;b\n1.234;0.5\n", None, 1.234),
        ("a;b\n1,234;0,5\n", None, 1.234),
        ('a,b\n"1,234",0.5\n', None, 1234),
        ("a;b\n1,234;x\n", ",", 1.234),
        ("a;b\n1,234;x\n", ".", 1234),
        ("a,b\n1.234,x\n", ",", 1234),
        ("a,b\n1.5,x\n", ",", 1.5),
    ],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(tmp_path, content, decimal, first):
    (tmp_path / "a.csv").write_text(content)
    assert files.type_column(files.read(tmp_path / "a.csv", decimal=decimal), "a")[1][0] == first


@pytest.mark.parametrize("like", [None, ColumnType("number", ".")])
def test_an_open_decimal_mark_is_asked_for(like):
    with pytest.raises(files.FileError, match=r"'1,234' may be thousands or a fraction.*decimal="):
        typed(["1,234", "2,345"], like)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "1.2.2024"],
        ["31 Jan 2024", "1 February 2024"],
        ["31-JAN-24", "1-feb-24"],
        ["Jan 31, 2024", "February 1, 2024"],
        ["2024-01-31", "1 Feb 2024"],
        [date(2024, 1, 31), date(2024, 2, 1)],
    ],
)
def test_dates(cells):
    assert typed(cells) == ("date", [datetime(2024, 1, 31), datetime(2024, 2, 1)])


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T13:05:00",
        "2024-01-31 13:05",
        "2024-01-31T13:05:00.000Z",
        "2024-01-31T18:35:00+05:30",
        "2024-01-31 08:05:00-0500",
        "1/31/2024 1:05 PM",
        "31 Jan 2024, 13:05 UTC",
        datetime(2024, 1, 31, 13, 5, tzinfo=UTC),
    ],
)
def test_times_of_day(cell):
    assert typed([cell, None]) == ("date", [datetime(2024, 1, 31, 13, 5), None])


def test_day_and_month_order():
    with pytest.raises(files.FileError, match="'01/02/2024' may have the day or the month first"):
        typed(["03/03/2024", "01/02/2024"])
    assert typed(["01/02/2024"], ColumnType("date", "month first"))[1] == [datetime(2024, 1, 2)]
    assert typed(["13/02/2024"], ColumnType("date", "month first"))[1] == [datetime(2024, 2, 13)]
    with pytest.raises(files.FileError, match="'2024-02-30' is not a date"):
        typed(["2024-02-28", "2024-02-29", "2024-02-30"])


def test_a_later_batch_cannot_contradict_an_earlier_one(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1000)
    (tmp_path / "a.csv").write_text("day,n\n" + "01/02/2024,1\n" * 6000 + "01/13/2024,1\n")
    like = ColumnType("date", "day first")
    with pytest.raises(files.FileError, match="month first"):
        [files.type_column(batch, "day", like) for batch in files.read_batches(tmp_path / "a.csv")]


@pytest.mark.parametrize(
    "cells",
    [
        ["[1,2.5]", "[3, 4]", None],
        ["[1.  2.5]", "[ 3.\n 4. ]", "[]"],
        ["1;2.5", "3;4", "NA"],
        ["{1,2.5}", "{3,4}", ""],
        ["(1, 2.5)", "(3, 4)", ""],
        [[1.0, 2.5], [3.0, 4.0], []],
        np.array([[1, 2.5], [3, 4], [np.nan, np.nan]]),
    ],
)
def test_lists(cells):
    assert typed(cells) == ("list", [[1, 2.5], [3, 4], None])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[1,2]", "[3,4]", "[5]"], "row 2.*has 1 values, not 2"),
        (["[1,2]", "[3,4]", "[5,x]"], "row 2.*is not a list of numbers"),
        ([[1, 2], [3, None]], "row 1.*no finite number at position 1"),
        (np.array([[1, 2], [np.inf, 4]]), "row 1.*no finite number at position 0"),
    ],
)
def test_bad_lists(cells, message):
    with pytest.raises(files.FileError, match=message):
        typed(cells)


def test_byte_matrices_stay_bytes_and_are_not_copied():
    table = files.read({"X": np.ones((3, 4), np.uint8)})
    matrix = files.type_column(table, "X")[1].to_numpy()
    assert matrix.dtype == np.uint8
    assert np.shares_memory(matrix, table.frame["X"].to_numpy())


@pytest.mark.parametrize(
    ("like", "cells", "values"),
    [
        (ColumnType("number", "."), ["2,5"], [2.5]),
        (ColumnType("number"), [True, False], [1, 0]),
        (ColumnType("number"), ["NA"], [None]),
        (ColumnType("boolean"), ["TRUE", "no", "1", "?"], [True, False, True, None]),
        (ColumnType("boolean"), [0.0, 1.0], [False, True]),
        (ColumnType("date"), [45322.5], [datetime(2024, 1, 31, 12)]),
        (ColumnType("list", width=2), ["1,2"], [[1, 2]]),
        (ColumnType("list", width=2), [None], [None]),
        (ColumnType("text"), [1.0, 2.5, float("nan")], ["1", "2.5", None]),
        (ColumnType("text"), [" NA", "e\u0301", " ", "007"], ["NA", "é", None, "007"]),
    ],
)
def test_new_rows_take_the_training_kind(like, cells, values):
    assert typed(cells, like) == (like.kind, values)


@pytest.mark.parametrize(
    ("like", "cell", "message"),
    [
        (ColumnType("number"), "many", "'many' is not a number"),
        (ColumnType("number", unit="kg"), "300 g", "is not in kg"),
        (ColumnType("date"), "2024", "is not a date"),
        (ColumnType("list", width=3), "[1,2]", "has 2 values, not 3"),
    ],
)
def test_new_rows_of_another_kind_are_refused(like, cell, message):
    with pytest.raises(files.FileError, match=message):
        typed([cell], like)


def test_categories_match_however_typed():
    cells = ["Große Straße", "GROSSE  STRASSE", " große\xa0straße.", "\uff27roße Straße"]
    assert files.fold_text(pl.Series(cells)).n_unique() == 1
    assert files.fold_text(pl.Series(["a", "á", "a b", "ab", "1.", "1"])).n_unique() == 6


def test_types_survive_saving_and_others_are_refused():
    for found in (ColumnType("number", ",", unit="kg"), ColumnType("list", width=3)):
        assert ColumnType.from_state(list(found)) == found
    for state in (None, [], ["code"], [[]], ["date", "%Y"], ["list", None, -1], ["text"] * 9):
        with pytest.raises(ValueError, match="is not a column type"):
            ColumnType.from_state(state)
