import errno
import io
import os
import subprocess
import sys
import zipfile
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from nearkin import files
from nearkin.columns.kinds import type_columns

EXTENSIONS = ["csv", "tsv", "csv.gz", "jsonl", "json", "parquet", "xlsx", "npz", "npy"]
FRAME = pl.DataFrame(
    {
        "text": ["=1+1", 'é, "b"\nc', "007"],
        "count": [1, 2, 2**62 + 1],
        "^x.*$": [0.1, None, 1e-12],
        "ok": [True, False, True],
        "day": [date(2024, 1, 31)] * 3,
        "moment": [datetime(2024, 1, 31, 13, 5)] * 3,
        "*": np.arange(6.0).reshape(3, 2),
    }
)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_batches_read_back_as_the_same_values(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    with files.writer(path) as write:
        for batch in (FRAME[:0], FRAME[:1], FRAME[1:]):
            write(batch)
        assert not path.exists()
    assert os.listdir(tmp_path) == [path.name]

    def values(source):
        typed = type_columns(files.read(source), dict.fromkeys(FRAME.columns))
        return [(found.kind, cells.to_list()) for found, cells in typed.values()]

    assert values(path) == values(FRAME)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\ufeff;size ;a;a\r\n0;1,50; x ;NA\r\n1;2,5;;Zürich\r\n", "utf-8"),
        ("\ufeffa\tb\r\n1\té\r\n", "utf-16-le"),
        ('city,n\nZürich,007\n"São Paulo, Brasil",1.0\nBesançon,3\n', "cp1252"),
    ],
)
def test_a_file_comes_back_byte_for_byte(tmp_path, text, encoding):
    (tmp_path / "in.csv").write_bytes(text.encode(encoding))
    table = files.read(tmp_path / "in.csv")
    files.write(table.frame, tmp_path / "out.csv", like=table)
    assert (tmp_path / "out.csv").read_bytes() == text.encode(encoding)


def test_added_numbers_follow_the_dialect_but_standard_output_is_plain(tmp_path, capsys):
    (tmp_path / "in.csv").write_bytes(b"a;b\r\n1,5;x\r\n")
    table = files.read(tmp_path / "in.csv")
    frame = table.frame.with_columns(share=0.25)
    files.write(frame, tmp_path / "out.csv", like=table)
    assert (tmp_path / "out.csv").read_bytes() == b"a;b;share\r\n1,5;x;0,25\r\n"
    files.write(frame, None, like=table)
    assert capsys.readouterr().out == 'a,b,share\n"1,5",x,0.25\n'


def test_text_that_the_encoding_lacks_is_refused(tmp_path):
    (tmp_path / "in.csv").write_bytes(b"a,b\n1,x\n")
    table = files.read(tmp_path / "in.csv", encoding="cp1252")
    with pytest.raises(files.FileError, match="cannot write '東'"):
        files.write(table.frame.with_columns(c=pl.lit("東")), tmp_path / "out.csv", like=table)


def test_a_terminal_gets_no_control_characters(monkeypatch):
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", Terminal(io.BytesIO(), "ascii", newline=""))
    files.write(pl.DataFrame({"\x07": ["\x1b[2Jé\u202e"]}), None)
    assert sys.stdout.buffer.getvalue() == b"\\x07\n\\x1b[2J\\xe9\\u202e\n"


def test_text_in_a_workbook_is_never_a_formula(tmp_path):
    cells = ["=1+1", "{=A1}", "@SUM(A1)", "mailto:a", "<r></r></is><f>1</f><is><r></r>", "1.50"]
    files.write(pl.DataFrame({"=A1": cells}), tmp_path / "a.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet
    assert b"hyperlink" not in sheet
    assert files.read(tmp_path / "a.xlsx").frame["=A1"].to_list() == cells


@pytest.mark.parametrize(
    "frame", [pl.DataFrame({"a": ["x" * 40_000]}), pl.DataFrame({"a": np.zeros(1_048_576)})]
)
def test_a_workbook_is_never_cut_short(tmp_path, frame):
    with pytest.raises(files.FileError, match=r"write \.csv or \.parquet"):
        files.write(frame, tmp_path / "a.xlsx")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_interruption_leaves_the_old_file(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    path.write_text("old")

    def interrupted():
        with files.writer(path) as write:
            write(FRAME)
            write(FRAME)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (os.listdir(tmp_path), path.read_text()) == ([path.name], "old")


FULL_DISK = """
import resource, sys
import numpy as np, polars as pl
from nearkin import files

frame = pl.DataFrame({"a": np.random.default_rng(0).random(20_000)})
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
for path in sys.argv[1:]:
    for batches in (1, 2):
        try:
            with files.writer(path) as write:
                for _ in range(batches):
                    write(frame)
        except files.FileError as error:
            print(error)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_full_disk_leaves_nothing(tmp_path):
    names = [f"out.{extension}" for extension in EXTENSIONS]
    command = [sys.executable, "-B", "-c", FULL_DISK, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == ""
    assert [line.split()[2] for line in done.stdout.splitlines()[::2]] == names
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_replacing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with files.atomic_write(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        files.write(pl.DataFrame({"a": [1]}), tmp_path / "pipe")
        assert pipe.read() == b"a\n1\n"


def test_a_failure_to_reach_the_disk_is_reported(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(files.FileError, match="No space left"):
        files.write(FRAME, tmp_path / "out.csv")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.doc", "end it in"), ("no/a.csv", "create the folder"), (".", "folder")],
)
def test_bad_outputs_are_refused_early(tmp_path, name, message):
    with pytest.raises(files.FileError, match=message):
        files.check_output(tmp_path / name)


def test_a_format_imports_only_its_own_libraries(tmp_path):
    script = """
import sys
from nearkin import files
with files.atomic_write("a.csv") as stream:
    stream.write(b"a,b\\n1,2\\n")
assert "polars" not in sys.modules
table = files.read("a.csv")
files.type_column(table, "a")
files.write(table.frame, "b.csv", like=table)
print({"python_calamine", "sklearn", "xlsxwriter", "pandas", "pyarrow", "numba"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"set()"


def test_labels_that_we_write_stay_text_in_a_spreadsheet(tmp_path):
    (tmp_path / "a.csv").write_text("n,label\n1,=1+1\n2,\n3,\n")
    table = files.read(tmp_path / "a.csv")
    frame = table.frame.with_columns(
        label=pl.Series(["=1+1", "=1+1", "-1"]), other=pl.Series(["@A1", "+", "+ve"])
    )
    files.write(frame, tmp_path / "a.csv", like=table, filled={"label": np.arange(3) > 0})
    assert (tmp_path / "a.csv").read_text().split()[1:] == ["1,=1+1,'@A1", "2,'=1+1,+", "3,-1,'+ve"]
    labels = files.type_column(files.read(tmp_path / "a.csv"), "label")[1]
    assert labels.to_list() == ["=1+1", "=1+1", "-1"]


def test_a_name_that_numpy_cannot_save_is_refused_early(tmp_path):
    with pytest.raises(files.FileError, match="column called 'file'"):
        files.check_output(tmp_path / "a.npz", like=files.read({"file": [1]}))
