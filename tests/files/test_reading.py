import gzip
import io
import json
import sys
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import NearkinWarning, files
from nearkin.columns.kinds import type_columns
from nearkin.files import decoding, delimited, limits

CLEAN = 'name,size,kind\nann,1.5,a\n"lee, bo",NA,\ncy,3,b\n'
ROWS = [("ann", "1.5", "a"), ("lee, bo", "NA", None), ("cy", "3", "b")]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


VARIANTS = {
    "clean": (CLEAN, [2, 3, 4]),
    "windows line ends": (CLEAN.replace("\n", "\r\n"), [2, 3, 4]),
    "old mac line ends": (CLEAN.replace("\n", "\r"), [2, 3, 4]),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2), [2, 3, 4]),
    "no final line end": (CLEAN.rstrip(), [2, 3, 4]),
    "byte-order mark": ("\ufeff" + CLEAN, [2, 3, 4]),
    "utf-16": (CLEAN.encode("utf-16"), [2, 3, 4]),
    "utf-16 big-endian": (("\ufeff" + CLEAN).encode("utf-16-be"), [2, 3, 4]),
    "utf-16 with no mark": (CLEAN.encode("utf-16-le"), [2, 3, 4]),
    "utf-32": (CLEAN.encode("utf-32"), [2, 3, 4]),
    "gzip": (gzip.compress(CLEAN.encode()), [2, 3, 4]),
    "semicolons": ("name;size;kind\nann;1.5;a\nlee, bo;NA;\ncy;3;b\n", [2, 3, 4]),
    "tabs": ("name\tsize\tkind\nann\t1.5\ta\nlee, bo\tNA\t\ncy\t3\tb\n", [2, 3, 4]),
    "all quoted": ('"name","size","kind"\n"ann","1.5","a"\n"lee, bo","NA",""\ncy,3,b', [2, 3, 4]),
    "title": ("Sizes\n\n" + CLEAN, [4, 5, 6]),
    "padded title": ("Sizes,,\n,,\n" + CLEAN, [4, 5, 6]),
    "export details": ("Exported,2024\nBy,ann\n" + CLEAN, [4, 5, 6]),
    "comment": ("# by ann, today\n" + CLEAN, [3, 4, 5]),
    "separator line": ("sep=,\n" + CLEAN, [3, 4, 5]),
    "code fence": (f"```csv\n{CLEAN}```\n", [3, 4, 5]),
    "empty rows": (CLEAN.replace("a\n", "a\n\n  \n,,\n") + "\n,,\n", [2, 6, 7]),
    "trailing separator": (CLEAN.replace("\n", ",\n"), [2, 3, 4]),
    "spaces in names": (CLEAN.replace("size", " size "), [2, 3, 4]),
    "short row": (CLEAN.replace("NA,", "NA"), [2, 3, 4]),
    "units": (CLEAN.replace("kind\n", "kind\n,cm,\n"), [3, 4, 5]),
    "totals": (CLEAN + "Total,4.5,\n", [2, 3, 4]),
}


@pytest.mark.parametrize(("content", "rows"), VARIANTS.values(), ids=VARIANTS)
def test_saved_another_way_gives_the_same_cells(saved, content, rows):
    table = files.read(saved(content))
    assert table.frame.columns == ["name", "size", "kind"]
    assert table.frame.rows() == ROWS
    assert table.rows.tolist() == rows


@pytest.mark.parametrize("variant", ["title", "units", "totals"])
def test_a_row_with_text_is_never_left_out_silently(saved, variant):
    with pytest.warns(NearkinWarning, match="left out"):
        files.read(saved(VARIANTS[variant][0]))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('a,b\n5" pipe,1\n6" pipe,2\n', [('5" pipe', "1"), ('6" pipe', "2")]),
        ('a,b\n1, "x, y"\n2, "z"\n', [("1", "x, y"), ("2", "z")]),
        ('a,b\n"x\r\ny",1\n"say ""hi""", 2 \n', [("x\r\ny", "1"), ('say "hi"', " 2 ")]),
        ('a,b\n"say \\"hi\\", ok",1\n"x",2\n', [('say "hi", ok', "1"), ("x", "2")]),
        ("a,b\n'tis,O'Neil\nC:\\new,'007\n", [("'tis", "O'Neil"), ("C:\\new", "'007")]),
        ("a,b\nx^2,\x1b[31m\ny\0,#\n", [("x^2", "\x1b[31m"), ("y\0", "#")]),
        ("a,b\nShell,5\nBP,3\nTotal,7\n", [("Shell", "5"), ("BP", "3"), ("Total", "7")]),
        ("a;b\nx;1.200\ny;800\nz;700\nTotal;2.700\n", [("x", "1.200"), ("y", "800"), ("z", "700")]),
        ("a,b\nNA,NA\n1,2\n3,4\n", [("NA", "NA"), ("1", "2"), ("3", "4")]),
        ("a,b\nten,ten\n1,x\n3,y\n", [("ten", "ten"), ("1", "x"), ("3", "y")]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", [("1,5", "2,5"), ("3,5", "4,5")]),
        ("a,b\n" + "x,1;2;3;4;5;6;7;8\n" * 9, [("x", "1;2;3;4;5;6;7;8")] * 9),
        ("Sizes, 2024\na;b\n1,5;x\n2,5;y\n", [("1,5", "x"), ("2,5", "y")]),
        ("a;b\n1;x\n2;y\nAnn, 2024\n", [("1", "x"), ("2", "y")]),
        (
            "a;b;c\n1,5;2,5;x\n3,5;4,5\n5,5;6,5\n",
            [("1,5", "2,5", "x"), ("3,5", "4,5", None), ("5,5", "6,5", None)],
        ),
        ("1,5;2,5\n3,5;7,5\n", [("1,5", "2,5"), ("3,5", "7,5")]),
        ("a b\n1,5 2,5\n3,5 4,5\n", [("1,5", "2,5"), ("3,5", "4,5")]),
        ('1.5   8\t"a b"\n2.5   6\t"c d"\n', [("1.5", "8", "a b"), ("2.5", "6", "c d")]),
        ("a,b,c\n'x, y',1\n'z',2,w\n", [("'x, y'", "1", None), ("'z'", "2", "w")]),
        ("a,b\n'tis,1\nthe boys',2\n", [("'tis", "1"), ("the boys'", "2")]),
        (
            "a,b\n'x',1\nquite 'fine',2\n\"so, 'y'\",3\n",
            [("'x'", "1"), ("quite 'fine'", "2"), ("so, 'y'", "3")],
        ),
        ("a\n1\n2\n", [("1",), ("2",)]),
        ("a,b\n", []),
    ],
)
def test_cell_text_is_unchanged(saved, content, rows):
    assert files.read(saved(content)).frame.rows() == rows


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Zürich", "São Paulo", "Besançon", "Málaga"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk", "Wrocław", "Poznań", "Świnoujście"]),
        ("cp1251", ["Москва", "Новосибирск", "Владивосток"]),
        ("cp932", ["東京都の天気", "おおさかの駅", "北海道のホテル"]),
    ],
)
def test_windows_encodings_however_late_they_show(saved, encoding, words):
    text = "n,city\n" + "1,plain\n" * 150_000 + "".join(f"2,{word}\n" for word in words)
    with pytest.warns(NearkinWarning, match="give encoding="):
        table = files.read(saved(text.encode(encoding)))
    assert table.frame["city"].tail(len(words)).to_list() == words


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize("word", ["12 €", "naïve", "Tromsø", "5 µg", "± 2", "São Paulo"])
def test_a_few_accents_are_taken_for_western_ones(saved, word, count):
    path = saved(("n,word\n" + f"1,{word}\n" * count).encode("cp1252"))
    assert files.read(path).frame["word"][0] == word


@pytest.mark.parametrize("item", ["tea", "café", "it\u2019s"])
def test_prices_in_pounds_are_numbers_and_come_back_whatever_is_guessed(saved, tmp_path, item):
    content = "".join(["item,price\n", *(f"{item},£{n}.50\n" for n in range(40))]).encode("cp1252")
    table = files.read(saved(content))
    assert type_columns(table, {"price": None})["price"][1].to_list() == [
        n + 0.5 for n in range(40)
    ]
    files.write(table.frame, tmp_path / "copy.csv", like=table)
    assert (tmp_path / "copy.csv").read_bytes() == content


@pytest.mark.parametrize("order", ["le", "be"])
def test_a_given_utf_16_has_either_byte_order(saved, order):
    path = saved("\ufeffa,b\n1,é\n".encode(f"utf-16-{order}"))
    assert files.read(path, encoding="utf-16").frame.rows() == [("1", "é")]


def test_encoding_can_be_given(saved):
    path = saved("a,b\n1,Łódź\n".encode("cp1250"))
    assert files.read(path, encoding="cp1250").frame["b"][0] == "Łódź"
    with pytest.raises(files.FileError, match=r"not utf-8 text near .* encoding="):
        files.read(path, encoding="utf-8")
    with pytest.raises(files.FileError, match="'zip' is not an encoding"):
        files.read(path, encoding="zip")


def test_a_large_file_needs_no_temporary_folder_once_its_encoding_is_given(saved, monkeypatch):
    path = saved(CLEAN * 10)
    monkeypatch.setattr(decoding, "_HELD_BYTES", 64)
    monkeypatch.setattr("tempfile.tempdir", str(path.parent / "absent"))
    with pytest.raises(files.FileError, match=r"to the temporary folder .* give encoding="):
        files.read(path)
    assert files.read(path, encoding="utf-8").frame.row(0) == ROWS[0]


def test_unnamed_repeated_and_pattern_like_names(saved):
    table = files.read(saved(",x,x,*,^y$,\n0,1,2,3,?,\n\n1,5,6,7,NA,\n"))
    assert table.frame.columns == ["column 1", "x", "x (3)", "*", "^y$"]
    typed = type_columns(table, dict.fromkeys(table.frame.columns))
    assert [values[1] for _, values in typed.values()] == [1, 5, 6, 7, None]


cells = st.text('ab1 ,;"\n\r', min_size=1, max_size=5)


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=30), st.integers(1, 60))
def test_batches_may_end_anywhere(tmp_path_factory, rows, block):
    rows = [("x", "y, z", "w" * 700)] * 101 + [(*row, "z") for row in rows]
    path = tmp_path_factory.mktemp("blocks") / "data.csv"
    pl.DataFrame(rows, ["a", "b", "c"], orient="row").write_csv(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        batches = list(files.read_batches(path))
    assert [row for batch in batches for row in batch.frame.rows()] == rows
    assert np.concatenate([batch.rows for batch in batches]).tolist() == [*range(2, len(rows) + 2)]
    assert batches[-1].progress == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n \n", "has nothing"),
        ("a.csv", "a,b\n1,2\n3,4,5\n6,7\n", "row 3: 3 cells under 2 column names"),
        ("a.csv", "a,b\n" + "1,2\n" * 500 + "3,4,5\n", "row 502: 3 cells under 2"),
        ("a.csv", 'a,b\n"1",2\n"3,4\n5,6\n', "row 3: a cell opens a quote"),
        ("a.csv", 'a,b\n1,2\n"3,4\n5,6\n', "row 3: a cell opens a quote"),
        ("a.csv", b"\xef\xbb\xbfa,b\n1,\xe9\n", "not utf-8 text near .* encoding="),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not .*text"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cannot be read as gzip"),
        ("a.parquet", CLEAN, "cannot be read as Parquet"),
        ("a.xlsx", CLEAN, "cannot be read as a workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "cannot be read as a workbook"),
        ("a.npy", CLEAN, "cannot be read as a NumPy array"),
        ("a.npz", b"PK\x03\x04", "cannot be read as a zip archive"),
        ("a.jsonl", '{"a": 1}\n\n{"a": }\n', "line 3, character 7"),
        ("a.jsonl", '{"a": 1}\n5\n', "row 2: write each row as an object"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, "line 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_get_one_line(saved, name, content, message):
    with pytest.raises(files.FileError, match=message) as caught:
        files.read(saved(content, name))
    assert name in str(caught.value)
    assert str(caught.value).isprintable()


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(files.FileError, match="does not exist"):
        files.read(tmp_path / "nothing.csv")
    with pytest.raises(files.FileError, match="is a folder"):
        files.read(tmp_path)


def test_limits(saved, tmp_path, monkeypatch):
    with pytest.raises(files.FileError, match="100,001 columns"):
        files.read(saved("a," * 100_000 + "a\n"))
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with pytest.raises(files.FileError, match="1,048,576 rows by 16,384 columns"):
        files.read(tmp_path / "far.xlsx")

    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1000)
    with pytest.raises(files.FileError, match="400 times its size"):
        files.read(saved(gzip.compress(b"0" * 2_000_000)))
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("X.npy", bytes(2_000_000))
    with pytest.raises(files.FileError, match="400 times its size"):
        files.read(tmp_path / "a.npz")

    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(files.FileError, match="a line over the limit"):
        files.read(saved("a" * 100_000))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    with pytest.raises(files.FileError, match="is over the limit"):
        files.read(saved(CLEAN))
    assert len(next(files.read_batches(saved(CLEAN)))) == 3


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.xlsx", "a.npz"])
def test_standard_input_takes_every_format(tmp_path, monkeypatch, name):
    files.write(pl.DataFrame({"a": ["x", "y"], "b": ["u", "v"]}), tmp_path / name)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / name).read_bytes())))
    table = files.read("-")
    assert (table.name, table.frame.rows()) == ("standard input", [("x", "u"), ("y", "v")])


@pytest.mark.parametrize("as_array", [False, True])
def test_json_keeps_every_value(saved, as_array):
    records = [
        {"id": 2**64 - 1, "x": 1, "mixed": True, "v": [1, 2], "deep": {"a": 1}},
        {"x": 2.5, "id": 2**53 + 1, "mixed": 1, "v": [0.5, 3], "late": "z"},
    ]
    text = json.dumps(records, indent=1) if as_array else "\n\n".join(map(json.dumps, records))
    table = files.read(saved(text, "a.json"))
    assert table.frame.rows() == [
        (2**64 - 1, 1.0, "true", [1.0, 2.0], '{"a":1}', None),
        (2**53 + 1, 2.5, "1", [0.5, 3.0], None, "z"),
    ]
    assert table.rows.tolist() == ([1, 2] if as_array else [1, 3])


def test_workbook_keeps_types_digits_and_row_numbers(tmp_path):
    day = datetime(2024, 2, 1)
    rows = [
        [],
        [None, "Sizes"],
        [None, "id", "size", "code", "day", "ok", "label"],
        [None, 3, 4, "NA", day, True],
        [None, 1, 1e-12, "007", day, True],
        [],
        [None, 2, "n/a", 0.1234567890123, day, False],
        [None, "Total", 4],
    ]
    path = workbook(tmp_path / "a.xlsx", notes=[["read me"]], data=rows)
    with pytest.warns(NearkinWarning, match="sheet 'data'"):
        table = files.read(path)
    assert table.frame.rows() == [
        (3, "4", "NA", date(2024, 2, 1), True, None),
        (1, "1e-12", "007", date(2024, 2, 1), True, None),
        (2, "n/a", "0.1234567890123", date(2024, 2, 1), False, None),
    ]
    assert table.rows.tolist() == [4, 5, 7]
    assert files.read(path, sheet="Notes").frame.columns == ["read me"]
    with pytest.raises(files.FileError, match="did you mean 'data'"):
        files.read(path, sheet="date")
    with pytest.raises(files.FileError, match=r"would lose .*its other sheets"):
        files.write(table.frame, path, like=table)


def test_numpy_files(tmp_path):
    X = np.asfortranarray(np.arange(12, dtype=">u2").reshape(3, 2, 2))
    np.savez_compressed(tmp_path / "a.npz", X=X, y=np.array([b"a", b"b", b"a"]), classes=[1, 2])
    with pytest.warns(NearkinWarning, match="left out classes"):
        table = files.read(tmp_path / "a.npz")
    assert table.frame.schema == {"X": pl.Array(pl.UInt16, 4), "y": pl.String}
    assert table.frame.row(1) == ([4, 5, 6, 7], "b")
    np.save(tmp_path / "a.npy", X)
    assert files.read(tmp_path / "a.npy").frame.equals(table.frame.select("X"))

    np.savez(tmp_path / "a.npz", X=X, y=[1, 2])
    with pytest.raises(files.FileError, match="X has 3, y has 2"):
        files.read(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", X=X, y=np.array([1, "a", None], object))
    with pytest.raises(files.FileError, match="'y' holds Python objects"):
        files.read(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a [1]*.parquet", "a.npy"])
def test_large_binary_files_come_in_batches(tmp_path, name):
    frame = pl.DataFrame({"X": np.arange(600_000).reshape(-1, 2)})
    files.write(frame, tmp_path / name)
    batches = list(files.read_batches(tmp_path / name))
    assert len(batches) == 3
    assert pl.concat(batch.frame for batch in batches).equals(frame)
    assert [batches[1].rows[0], batches[-1].progress] == [len(batches[0]), 1]
    files.write(frame.clear(), tmp_path / name)
    assert [len(batch) for batch in files.read_batches(tmp_path / name)] == [0]


def test_pandas_frames_keep_every_row():
    frame = pd.DataFrame(
        {
            0: [1.5, np.nan],
            "text": ["a", None],
            "mixed": [1, "x"],
            "kind": pd.Categorical(["u", None]),
            "count": pd.array([2**60 + 1, None], "Int64"),
            "day": pd.to_datetime(["2024-02-01", None]),
            "vector": [np.array([1, 2], np.float32), None],
        }
    )
    table = files.read(frame)
    assert table.frame.rows() == [
        (1.5, "a", "1", "u", 2**60 + 1, datetime(2024, 2, 1), [1.0, 2.0]),
        (None, None, "x", None, None, None, None),
    ]
    assert table.take(np.array([1])).where(0, "0") == "the table, row 1, column '0'"
    with pytest.raises(TypeError, match="int is not a table"):
        files.read(5)


def test_names_match_across_case_and_spacing():
    table = files.read({"studyName": [1], "Mass (g)": [1], "x": [1], "X": [1], "_id": [1]})
    assert table.column("Study Name") == table.column(" STUDY_NAME") == "studyName"
    assert table.column("mass\uff08g\uff09") == "Mass (g)"
    assert [table.column("x"), table.column("X")] == ["x", "X"]
    assert not table.has("id")
    with pytest.raises(files.FileError, match="no column 'studynme': did you mean 'studyName'"):
        table.column("studynme")
    with pytest.raises(files.FileError, match="did you mean 'x' or 'X'"):
        table.column("x ")
