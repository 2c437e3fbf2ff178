"""A file is never replaced by one that holds less, and cells that were not filled come back."""

import csv
import gzip
import io
import json
import os
import sys
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from openpyxl.comments import Comment
from openpyxl.styles import Alignment, Border, Color, Font, PatternFill, Side

from nearkin import files
from nearkin.columns import roles
from nearkin.files import compact, delimited

quick = settings(derandomize=True, max_examples=20, deadline=None, database=None)
letters = st.text(' ab1.,;|\t"\\\n=é東', max_size=6)
floats = st.floats(allow_nan=False, allow_infinity=False)


def fill(source, target=None, **options):
    """What `nearkin fill` does to a file, with every blank label becoming `new`."""
    table = files.read(source, **options)
    files.check_output(target or source, like=table)
    blank = table.frame["y"].fill_null("").to_numpy() == ""
    frame = table.frame.with_columns(
        y=pl.when(pl.Series(blank)).then(pl.lit("new")).otherwise("y"), filled=blank
    )
    about = [("Method", "=nearest"), ("Expected accuracy", "90%")]
    files.write(frame, target or source, like=table, filled={"y": blank}, about=about)


def labelled(rows):
    """Each row with a number and a label before and after the fill."""
    return [
        (n + 0.5, row, *(("old", "old") if n % 2 else (None, "new"))) for n, row in enumerate(rows)
    ]


@quick
@given(
    st.lists(letters, min_size=2, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_delimited_cells_come_back(tmp_path_factory, cells, separator, encoding):
    path = tmp_path_factory.mktemp("csv") / "a.txt"
    with open(path, "w", encoding=encoding, newline="") as stream:
        rows = [(n, cell, before) for n, cell, before, _ in labelled(cells)]
        csv.writer(stream, delimiter=separator).writerows([("n", "cell", "y"), *rows])
    fill(path)
    with open(path, encoding=encoding, newline="") as stream:
        back = [row[:3] for row in csv.reader(stream, delimiter=separator)]
    assert back[1:] == [[str(n), cell, after] for n, cell, _, after in labelled(cells)]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | floats | letters,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(letters, inner, max_size=3),
    max_leaves=4,
)


@quick
@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), json_values), min_size=2, max_size=6),
    st.booleans(),
)
def test_json_values_come_back(tmp_path_factory, records, as_array):
    path = tmp_path_factory.mktemp("json") / ("a.json" if as_array else "a.jsonl")
    rows = [
        {"n": n, **row} | ({"y": y} if y or n > 1 else {}) for n, row, y, _ in labelled(records)
    ]
    path.write_text(json.dumps(rows, indent=1) if as_array else "\n".join(map(json.dumps, rows)))
    fill(path)
    text = path.read_text("utf-8")
    back = json.loads(text) if as_array else list(map(json.loads, text.splitlines()))
    wanted = [{"n": n, **row, "y": y, "filled": y == "new"} for n, row, _, y in labelled(records)]
    assert repr(back) == repr(wanted)


def test_json_numbers_keep_their_spelling(saved):
    path = saved(
        '{"a": 1.10, "y": null, "b": 1e400}\n{"a": 0.12345678901234567890, "y": "x"}', "a.jsonl"
    )
    fill(path)
    assert path.read_text().splitlines() == [
        '{"a": 1.10, "y": "new", "b": 1e400,"filled":true}',
        '{"a": 0.12345678901234567890, "y": "x","filled":false}',
    ]


sheet_values = st.sampled_from(
    [
        *(None, True, 7, 2**52, 0.1, "007", "12", "n/a", " a ", "+1"),
        *(datetime(2024, 1, 31), datetime(2024, 1, 31, 13, 5), time(21, 15), timedelta(1, 7200)),
    ]
)


def values_in(path):
    return [[(type(v), v) for v in row[:3]] for row in openpyxl.load_workbook(path).active.values]


@quick
@given(st.lists(sheet_values, min_size=2, max_size=5) | sheet_values.map(lambda value: [value] * 2))
def test_cells_of_a_sheet_come_back(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("sheet")
    for name, label in (("a.xlsx", 2), ("wanted.xlsx", 3)):
        book = openpyxl.Workbook()
        for row in [("n", "cell", "y", "y"), *labelled(cells)]:
            book.active.append([*row[:2], row[label]])
        book.save(folder / name)
    fill(folder / "a.xlsx", folder / "b.xlsx")
    assert values_in(folder / "b.xlsx") == values_in(folder / "wanted.xlsx")


def test_times_from_a_sheet_are_spelt_as_it_shows_them(tmp_path):
    book, wait = openpyxl.Workbook(), timedelta(1, 7200)
    book.active.append(["wait", "mixed", "clock", "at"])
    book.active.append([wait, wait, time(21, 15), datetime(2024, 1, 31, 13, 5)])
    book.active.append([-timedelta(0, 1.5), "n/a"])
    book.save(tmp_path / "a.xlsx")
    table = files.read(tmp_path / "a.xlsx")
    files.write(table.frame, tmp_path / "a.csv", like=table)
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == [
        "26:00:00,26:00:00,21:15:00,2024-01-31 13:05:00",
        "-0:00:01.500,n/a,,",
    ]


def test_a_sheet_keeps_all_17_digits(tmp_path):
    files.write(pl.DataFrame({"a": [0.1 + 0.2, 1e-300]}), tmp_path / "a.xlsx")
    assert files.read(tmp_path / "a.xlsx").frame["a"].to_list() == [0.1 + 0.2, 1e-300]


matrices = arrays.arrays(
    st.sampled_from(["u1", ">i2", "i8", "u8", "f2", "f4", "f8", "?"]),
    st.sampled_from([(2, 1), (2, 3), (2, 2, 2)]),
)


@quick
@given(matrices, st.sampled_from(["M8[D]", "M8[ns]", "m8[s]", "S3", "U3"]))
def test_arrays_come_back(tmp_path_factory, X, dtype):
    path = tmp_path_factory.mktemp("arrays") / "a.npz"
    kept = {
        "X": X,
        "more": np.array([[1], [22]]).astype(dtype),
        "X_test": X[:1],
        "seed": np.array(3),
    }
    np.savez(path, y=["old", ""], **kept)
    fill(path)
    with np.load(path) as back:
        assert back["y"].tolist() == ["old", "new"]
        for key, array in kept.items():
            np.testing.assert_array_equal(back[key], array, strict=True)


def test_large_integers_beside_a_gap_are_not_rounded(tmp_path):
    frame = pl.DataFrame({"id": [2**60 + 1, None], "n": [1, 2]})
    for name in ("a.npz", "a.npy", "a.xlsx", "a.csv", "a.jsonl", "a.parquet"):
        files.write(frame, tmp_path / name)
        assert files.type_column(files.read(tmp_path / name), "id")[1].to_list() == [
            2**60 + 1,
            None,
        ]


@quick
@given(
    st.sampled_from(
        [
            floats,
            letters,
            st.integers(0, 2**62),
            st.dates(),
            st.binary(),
            st.lists(floats, min_size=1),
        ]
    ).flatmap(lambda values: st.lists(values, min_size=2, max_size=4))
)
def test_parquet_comes_back_with_its_metadata(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("parquet") / "a.parquet"
    frame = pl.DataFrame({"cell": [*cells, None], "y": ["old"] * len(cells) + [None]})
    frame.write_parquet(path, metadata={"units": "cm"})
    fill(path)
    assert (
        pl.read_parquet(path)
        .drop("filled")
        .equals(frame.with_columns(pl.col("y").fill_null("new")))
    )
    assert pq.read_metadata(path).metadata[b"units"] == b"cm"


def small_workbook(path, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.active.title = "Trees"
    for row in (["n", "y"], [1, "old"], [2, None]):
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


WORK = {
    "formulas": lambda sheet: sheet.__setitem__("H9", "=SUM(A:A)"),
    "comments": lambda sheet: setattr(sheet["A2"], "comment", Comment("check", "Ann")),
    "other sheets": lambda sheet: sheet.parent.create_sheet("More"),
    "formatting": lambda sheet: setattr(sheet["A2"], "font", Font(bold=True)),
}


@pytest.mark.parametrize("what", WORK)
def test_work_in_a_workbook_is_not_written_over(tmp_path, what):
    path = small_workbook(tmp_path / "a.xlsx", WORK[what])
    before = path.read_bytes()
    with pytest.raises(files.FileError, match=f"would lose its {what}.*such as .*a-new.xlsx"):
        fill(path)
    if what != "formatting":
        with pytest.raises(files.FileError, match=f"would lose its {what}"):
            files.write(pl.DataFrame({"a": [1]}), path)
    assert path.read_bytes() == before


def test_a_workbook_for_a_colleague(tmp_path):
    path = small_workbook(tmp_path / "a.xlsx")
    for target in (tmp_path / "b.xlsx", tmp_path / "b.xlsx", path):
        fill(path, target)
    rows, method = openpyxl.load_workbook(path)
    assert (rows.title, rows.auto_filter.ref, rows.freeze_panes) == ("Trees", "A1:C3", "A2")
    assert [c.coordinate for row in rows for c in row if c.fill.fill_type] == ["B3"]
    assert list(method.values)[:2] == [("Method", "=nearest"), ("Expected accuracy", "90%")]
    assert method["B1"].data_type == "s"
    assert files.read(path).frame["y"].to_list() == ["old", "new"]


def test_a_copied_workbook_keeps_its_styles(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["Trees"], [], ["n", "day", "y"], [0.25, date(2024, 1, 31), "old"], [0.5]):
        sheet.append([None, *row])
    sheet["D3"].font = Font("Arial", 14, italic=True, color="FF0000")
    sheet["B4"].number_format, sheet["C4"].number_format = "0.0%", "dd.mm.yyyy"
    sheet["C5"].fill = PatternFill("solid", Color(theme=0, tint=-0.5))
    sheet["D5"].border, sheet["D5"].alignment = Border(top=Side("thick")), Alignment("right")
    sheet.column_dimensions["C"].width = 30
    book.save(tmp_path / "a.xlsx")
    fill(tmp_path / "a.xlsx", tmp_path / "b.xlsx")

    copy = openpyxl.load_workbook(tmp_path / "b.xlsx").active
    for font in (copy["C1"].font, copy["D1"].font):
        assert (font.name, font.size, font.i, font.color.rgb) == ("Arial", 14, True, "FFFF0000")
    assert [cell.number_format for cell in copy[2][:2]] == ["0.0%", "dd.mm.yyyy"]
    assert [cell.fill.fgColor.rgb for cell in copy[3][1:3]] == ["FF808080", "FFFFF2CC"]
    assert (copy["C3"].border.top.style, copy["C3"].alignment.horizontal) == ("thick", "right")
    assert copy.column_dimensions["B"].width == 30


def test_an_input_is_known_by_any_name(saved, tmp_path, monkeypatch):
    path = saved("Trees\nn,y\n1,old\n2,\n")
    os.link(path, tmp_path / "link.csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for source in ("-", tmp_path / "link.csv"):
        with pytest.raises(files.FileError, match="the text above its table"):
            fill(source, path)
    with pytest.raises(files.FileError, match="also an input"):
        files.check_output(path, inputs=[None, tmp_path / "link.csv"])


def test_a_file_is_replaced_only_by_all_of_itself(saved):
    table = files.read(path := saved("n,y\n1,old\n2,\n"))
    for frame, lost in ((table.frame[:1], "some of its rows"), (table.frame[["y"]], "column 'n'")):
        with pytest.raises(files.FileError, match=lost):
            files.write(frame, path, like=table)
    files.write(table.frame, path, like=table)
    files.write(table.frame, path, like=table)
    path.write_text("n,y\n1,old\n2,\n3,typed meanwhile\n")
    with pytest.raises(files.FileError, match="changed in it after it was read"):
        files.write(table.frame, path, like=table)


def test_a_format_that_is_only_read_is_not_written_over(saved):
    table = files.read(path := saved("1 1:2\n0 2:1\n", "a.txt"))
    with pytest.raises(files.FileError, match="its format"):
        files.check_output(path, like=table)


@pytest.mark.parametrize(
    "text",
    [
        "n,y\n'Lee, Bo',old\n'O\\'Neil, A',\n'Kim',\"a, b\"\n",
        'n y\n1 old\n2 ""\n',
        'n\tsize\ty\n1\t5" pipe\told\n2\t"a" b\t\n',
    ],
)
def test_spaces_and_unusual_quotes_come_back(saved, text):
    table = files.read(path := saved(text, "a.txt"))
    files.write(table.frame, path, like=table)
    assert path.read_text() == text


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="needs root")
def test_a_replaced_file_keeps_its_owner(saved):
    os.chown(path := saved("n,y\n1,old\n2,\n"), 1234, 5678)
    fill(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_compact_table_types_and_writes_as_any_other(saved, tmp_path, monkeypatch, name):
    monkeypatch.setattr(compact, "SMALLEST_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20_000)
    lines = [f"{n % 9},{n}.50,00{n},{n},{n},{date(2024, 1, 1):%Y%m%d},old" for n in range(4000)]
    lines[3000:3000] = ["", "NA,1e3,7,2.50,<5,,", "70000,nan,8,1,1,,old"]
    content = "\n".join(["a,b,code,grows,lapses,day,y", *lines]).encode()
    path = saved(gzip.compress(content) if name.endswith("gz") else content, name)

    small, plain = files.read(path, compact=True), files.read(path)
    assert small.frame.dtypes[:5] == [pl.Int32, pl.Float32, pl.String, pl.Float32, pl.String]
    for column in plain.frame.columns:
        assert files.type_column(small, column)[1].equals(files.type_column(plain, column)[1])
    for output in ("b.csv", "b.parquet"):
        fill(path, tmp_path / output, compact=True)
        back = files.read(tmp_path / output).frame
        assert back.drop("filled").equals(plain.frame.with_columns(pl.col("y").fill_null("new")))


def test_a_compact_table_gives_a_model_exactly_the_numbers_of_the_file(saved, monkeypatch):
    monkeypatch.setattr(compact, "SMALLEST_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20_000)
    normal = np.random.default_rng(0).normal(size=6000)
    columns = {
        "short": normal.round(4),
        "seven digits": normal.round(6),
        "long": normal,
        "tiny": (normal * 1000).round() / 1e12,
        "grows": np.where(np.arange(6000) < 3000, normal.round(6), (normal * 1e4).round(1)),
        "huge": np.where(np.arange(6000) < 3000, normal.round(2), 1e12),
        "gaps": np.where(normal > 1, np.nan, normal.round(3)),
    }
    frame = pl.DataFrame(columns, nan_to_null=True)
    table = files.read(saved(frame.write_csv()), compact=True)
    narrow = [name for name, dtype in table.frame.schema.items() if dtype == pl.Float32]
    assert narrow == ["short", "seven digits", "tiny", "gaps"]
    for rows in (np.arange(6000), np.flatnonzero(np.abs(normal) < 0.01)):
        examples = roles.Examples(rows, rows % 2, {}, table.take(rows))
        found = roles.assign_roles(table, examples, roles.ColumnChoices(None, (), (), {}, True))
        for cells in (found.cells, found.features.read(table.take(rows))):
            np.testing.assert_array_equal(cells.numbers, frame.to_numpy()[rows])
