"""The commands on files as people keep them."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pytest

ROWS = "".join(f"{n % 2 + n / 100},{1 - n % 2},{('left', 'right')[n % 2]}\n" for n in range(20))


def test_files_without_headers_match_by_position(nearkin):
    Path("train.data").write_text(ROWS.replace(",", "  "))
    Path("new.csv").write_text("0,1\n1,0\n")
    status, out, _ = nearkin("predict train.data new.csv -k 1 --label", "column 3")
    assert status == 0
    assert [row["prediction"] for row in csv.DictReader(out.splitlines())] == ["left", "right"]


@pytest.mark.parametrize("new", ["0,1,5\n1,0,5\n", "0,,1,5\n1,,0,5\n"])
@pytest.mark.parametrize("train", ["train.csv", "model"])
def test_new_rows_without_a_header_may_lack_a_label_in_the_middle(nearkin, train, new):
    rows = (f"{x},{side},{y},5\n" for x, y, side in csv.reader(ROWS.splitlines()))
    Path("train.csv").write_text("".join(rows))
    Path("new.csv").write_text(new)
    Path("wide.csv").write_text("7,0,1,5,5\n")
    settings = "-k 1 --label column2"
    assert nearkin(f"fit train.csv {settings} -o model").status == 0
    out = nearkin(f"predict {train} new.csv {settings * (train != 'model')}").out
    assert [row["prediction"] for row in csv.DictReader(out.splitlines())] == ["left", "right"]
    assert "give the same columns" in nearkin("predict model wide.csv").err


def test_the_options_decide_how_a_file_is_read(nearkin):
    Path("a.txt").write_text(f"trace,0,left\n{ROWS}".replace(",", ":"))
    line = "evaluate a.txt -k 1 --separator :"
    assert "give --header or --no-header" in nearkin(f"{line} --label left").err
    assert nearkin(f"{line} --header --label left").status == 0
    assert nearkin(f"{line} --no-header --label column3").status == 0


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_fill_does_not_replace_a_file_that_holds_more(nearkin, name):
    Path("a.csv").write_text(f"x,y,side\n{ROWS}0,1,\nSource: field survey\n")
    book = openpyxl.Workbook()
    for row in [["x", "y", "side"], *csv.reader(ROWS.splitlines()), [0, 1]]:
        book.active.append(row)
    book.active["H1"] = "=SUM(A:A)"
    book.save("a.xlsx")
    before = Path(name).read_bytes()
    status, _, err = nearkin(f"fill {name} --label side -k 1 -o {name}")
    assert (status, Path(name).read_bytes()) == (1, before)
    assert "name another output" in err.splitlines()[-1]
    assert nearkin(f"fill {name} --label side -k 1 -o other-{name}").status == 0


def test_fill_keeps_the_other_arrays(nearkin):
    X = np.arange(24.0).reshape(6, 2, 2)
    np.savez("a.npz", X=X, y=["a", "a", "", "b", "b", "b"], X_test=X[:2])
    assert nearkin("fill a.npz -k 1 -o a.npz").status == 0
    with np.load("a.npz") as back:
        assert (back["X"].tolist(), back["X_test"].tolist()) == (X.tolist(), X[:2].tolist())
        assert back["y"][2] != ""
