import io
import json
import os
from pathlib import Path

import pytest

from nearkin import Graph
from nearkin.cli import main


@pytest.fixture
def uql(examples, capfd, monkeypatch):
    def run(text, *options, encoding="utf-8"):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
        status = main(["uql", "-", "--nodes", str(examples / "image.node.csv"), *options])
        return status, *capfd.readouterr()

    return run


def test_tables(uql, examples):
    status, out, err = uql((examples / "classify-images.uql").read_text())
    assert status == 0
    assert [line.split() for line in out.splitlines()][3:5] == [
        ["image1", "Silver", "2"],
        ["image2", "Gold", "Silver", "2"],
    ]
    assert "1 skipped" in err


def test_gql(uql, examples):
    status, out, _ = uql((examples / "classify-image.gql").read_text(), "--json")
    results = json.loads(out)
    assert (status, results["vote"]) == (0, [{"attribute_value": "Gold", "count": 2}])
    assert [row["_ids"][-1] for row in results["neighbors"]] == list("2634")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_json(uql, encoding):
    text = (
        "create().node_property(@*, 'f', float).node_property(@*, 'v', 'float[]')\r\n"
        "insert().into(@image).nodes({_id: 'é', _uuid: 18446744073709551615, f: 0.1, v: [0.1]}) "
        "as n return n{f, v} as `^n$`, 1 / 0 as `*`"
    )
    status, out, err = uql(text, "--json", encoding=encoding)
    assert status == 0
    assert json.loads(out) == {
        "^n$": [{"_id": "é", "_uuid": 2**64 - 1, "_schema": "image", "f": 0.1, "v": [0.1]}],
        "*": [{"*": None}],
    }
    assert "not saved" in err


def test_output_saves_the_nodes(uql, examples):
    assert uql((examples / "fill-images.uql").read_text(), "-o", "filled.csv")[0] == 0
    assert Graph.read("filled.csv").nodes("image")["type"][0] == "Gold"


def test_text_stays_text(uql):
    _, out, _ = uql(r"return '\u001b[2J[bold]x' as `a" + "\x1b`")
    assert out.split() == [r"a\x1b", "-" * 14, r"\x1b[2J[bold]x"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("return", [], "line 1, column 7: expected an expression"),
        ("return 1", ["--nodes", "-"], "only one of"),
        ("return 1", ["--nodes", "absent.csv"], "absent.csv does not exist"),
        ("return x", ["-o", "out.csv"], "unknown alias"),
    ],
)
def test_errors_are_one_line(uql, text, options, message):
    status, out, err = uql(text, *options, encoding="latin-1")
    assert (status, out, err.count("\n"), os.listdir()) == (1, "", 1, [])
    assert message in err


def test_writeback_spares_the_script(examples, capfd):
    text = (examples / "fill-images.uql").read_text()
    Path("knn").write_text(
        text := text.replace("db: {property: 'type'}", "file: {filename: 'knn'}")
    )
    assert main(["uql", "knn", "--nodes", str(examples / "image.node.csv")]) == 1
    assert "holds the nodes or the script" in capfd.readouterr().err
    assert Path("knn").read_text() == text


def test_output_does_not_replace_a_file_of_edges(uql):
    Path("links.csv").write_text(text := "_from,_to,since\nimage1,image2,2020\n")
    status, _, err = uql("return nothing", "--nodes", "links.csv", "-o", "links.csv")
    assert (status, Path("links.csv").read_text()) == (1, text)
    assert "would lose its edges" in err


def test_one_long_cell_does_not_pad_every_row(uql):
    rows = "".join(f"n{number},{'x' * (50_000 if number == 7 else 2)}\n" for number in range(500))
    Path("long.csv").write_text("_id,s\n" + rows)
    _, out, _ = uql("find().nodes({@long}) as n return table(n.s, n._id)", "--nodes", "long.csv")
    assert 50_000 < len(out) < 2 * len(rows)
