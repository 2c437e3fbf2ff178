import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin import Index, knn, save


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fill_changes_only_the_blank_labels(nearkin):
    status, out, err = nearkin("fill penguins.csv --label Sex -o filled.csv")
    assert (status, out) == (0, "")
    assert "Comments (free text)" in err
    assert "Filled 11 of 11 blank labels" in err
    before, after = (rows(Path(name).read_text()) for name in ("penguins.csv", "filled.csv"))
    for old, new in zip(before, after, strict=True):
        assert new["Sex"] in ("MALE", "FEMALE")
        assert new["filled"] == str(old["Sex"] == "NA").lower()
        assert all(new[name] == cell for name, cell in old.items() if (name, cell) != ("Sex", "NA"))


def test_predict_gives_back_the_users_text(nearkin):
    Path("new.csv").write_bytes("Survey\r\n\r\n X ;Café\r\n08,50;=1+1\r\n;\r\n1,0; é \r\n".encode())
    assert nearkin("predict train.csv new.csv --label kind -k 2 --neighbors -o out.csv").status == 0
    assert Path("out.csv").read_bytes().decode() == (
        " X ;Café;prediction;vote_share;runner_up;tied;unusual;neighbors\r\n"
        '08,50;=1+1;high;1,0;;false;false;"[""r"",""s""]"\r\n'
        '1,0; é ;low;1,0;;false;false;"[""p"",""q""]"\r\n'
    )
    assert nearkin("predict train.csv new.csv --label kind -o out.xlsx").status == 0
    assert b"<f>" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("extension", ["npz", "parquet", "csv"])
def test_predict_on_numbers_equals_knn(nearkin, extension):
    random = np.random.default_rng(0)
    X, y = random.integers(0, 256, (260, 20), np.uint8), random.integers(0, 4, 260)
    for name, part in ("a", slice(200)), ("b", slice(200, None)):
        if extension == "npz":
            np.savez(name, X=X[part], y=y[part])
        else:
            frame = pl.DataFrame(X[part]).with_columns(y=y[part])
            getattr(frame, f"write_{extension}")(f"{name}.{extension}")
    label = "" if extension == "npz" else "--label y"
    out = nearkin(f"predict a.{extension} b.{extension} {label} -k 4 --metric l2 --no-scale").out
    expected = knn(X[:200], y[:200], X[200:], 4, ties="nearest")
    assert [int(row["prediction"]) for row in rows(out)] == expected.tolist()
    assert "X" not in rows(out)[0]


def test_predict_takes_batches_in_order(nearkin, monkeypatch):
    monkeypatch.setattr("nearkin.files.parquet.batch_rows", lambda width: 7)
    pl.DataFrame({"x": np.arange(30) / 3}).write_parquet("new.parquet")
    err = nearkin("predict train.csv new.parquet --label kind -k 1 -o out.parquet").err
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == ["low"] * 15 + ["high"] * 15
    assert "Labelled 30 of 30 rows" in err


def test_a_saved_model_predicts_as_its_table_does(nearkin):
    assert nearkin("fit penguins.csv --label Sex -o model").status == 0
    direct = nearkin("predict penguins.csv penguins.csv --label Sex --neighbors")
    assert nearkin("predict model penguins.csv --neighbors")[:2] == (0, direct.out)
    assert "drop -k, --no-scale" in nearkin("predict model penguins.csv -k 3 --no-scale").err
    assert "predicts 'Sex'" in nearkin("predict model penguins.csv --label Island").err
    save(Index([[0.0]]), "index")
    assert "holds a saved Index" in nearkin("predict index penguins.csv").err


def test_evaluate(nearkin):
    scores = json.loads(nearkin("evaluate penguins.csv --label Sex --json").out)
    assert scores["accuracy"] > 0.85
    assert scores["majority_baseline"] == 168 / 333
    assert (scores["method"], scores["used_for_tuning"]) == ("cross-validation", True)
    assert scores["log_loss"] < 0.3 < 0.9 < scores["auc"]
    out = nearkin("evaluate penguins.csv --label Sex --group Island --no-learn").out
    assert "other groups" in out
    assert "choose the settings" in out
    Path("test.csv").write_text("X,Kind\n0,low\n7,low\n")
    scores = json.loads(nearkin("evaluate train.csv --label kind --test test.csv -k 1 --json").out)
    assert (scores["accuracy"], scores["k"], scores["used_for_tuning"]) == (0.5, 1, False)


def test_audit_and_explain(nearkin):
    with open("train.csv", "a") as file:
        file.write("t,1.5,low\nu,8.5,high\nwrong,1.2,high\n")
    (first,) = rows(nearkin("audit train.csv --label kind --top 1").out)
    assert (first["row"], first["id"], first["suggested"]) == ("8", "wrong", "low")
    out = nearkin("explain train.csv --label kind --row wrong -k 3").out
    assert "Row wrong is labelled 'high'. Its neighbours vote for 'low'." in out
    why = json.loads(nearkin("explain train.csv --label kind --row 8 -k 3 --json").out)
    assert [each["id"] for each in why["neighbors"]] == ["p", "t", "q"]
    assert why["neighbors"][0]["values"] == {"x": "1"}


def test_names_may_be_listed_with_commas(nearkin):
    Path("a.csv").write_text('"a,b",a,b,c,y\n1,2,3,4,p\n5,6,7,8,q\n')
    assert "a,b (ignored)\n" in nearkin("fill a.csv --label y --ignore a,b").err
    assert "b (ignored), c (ignored)" in nearkin("fill a.csv --label y --ignore b,c").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fill nowhere.csv --label kind", "nowhere.csv"),
        ("fill train.csv --label knid", "did you mean 'kind'?"),
        ("fill train.csv", "--label"),
        ("fill train.csv --label kind -k 9", "only 4 labelled rows"),
        ("fill train.csv --label kind -k many", "'-k'"),
        ("fill train.csv --label kind --min-share 80", "--min-share"),
        ("fill train.csv --label kind -o out.doc", "out.doc"),
        ("fill empty.csv --label kind", "has no labels"),
        ("predict train.csv bad.csv --label kind -o out.csv", "bad.csv, row 3, column 'x'"),
        ("predict train.csv penguins.csv --label kind -o out.csv", "has no column 'x'"),
        ("predict train.csv bad.csv --label kind -o train.csv", "also an input"),
        ("predict - - --label kind", "only once"),
        ("audit train.csv --label kind -o train.csv", "also an input"),
        ("evaluate train.csv --label kind -k 4", "leaves 3 labelled"),
        ("evaluate train.csv --label kind --report out.pdf", ".html"),
        ("explain train.csv --label kind --row z", "no row has 'z' in 'id'"),
        ("predcit", "'predict'"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(nearkin, line, message):
    Path("bad.csv").write_text("x,z\n1,a\nl2,b\n3,c\n")
    Path("empty.csv").write_text("x,kind\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = nearkin(line)
    assert status in (1, 2)
    assert out == ""
    assert err.splitlines()[-1].startswith("error: ")
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["evaluate", "explain --row 2"])
def test_cells_cannot_act_on_the_terminal(nearkin, command):
    Path("a.csv").write_text("\x1b[2Jx,y\n1,\x1b]0;a\x07\n3,\x1b]0;a\x07\n9,[red]b\n8,[red]b\n")
    status, out, err = nearkin(f"{command} a.csv --label y -k 3")
    assert status == 0
    assert "\x1b" not in out + err
    assert "[red]b" in out
