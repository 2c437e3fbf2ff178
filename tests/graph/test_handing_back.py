"""What a graph gives back to NetworkX, to pandas and to a notebook."""

import copy
import pickle
import sys

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import Graph


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
def test_networkx_gets_its_own_graph_back_with_the_labels(kind):
    network = kind(name="trial")
    network.add_node((1, 2), v=np.array([1.0, 0.1]), note=1)
    network.add_node(7, v=[1, 0], y=2**60 + 1, note="one")
    network.add_node("x", v=[0, 1], y=2**60 + 2)
    network.add_edge(7, (1, 2), weight=2.5)
    graph = Graph.from_networkx(network)
    network.nodes[7]["y"] = 0
    graph.classify("v", "y", 1, write="y")
    graph.query("insert().into(@default).nodes({_id: 'new', _uuid: 9, y: 5})")

    for each in (graph, pickle.loads(pickle.dumps(graph))):
        back = each.to_networkx()
        assert (type(back), back.name) == (kind, "trial")
        assert list(back.nodes("y")) == [
            ((1, 2), 2**60 + 1),
            (7, 2**60 + 1),
            ("x", 2**60 + 2),
            ("new", 5),
        ]
        assert back.nodes[1, 2]["note"] == 1
        assert isinstance(back.nodes[1, 2]["v"], np.ndarray)
        assert [edge[2] for edge in back.edges(data=True)] == [{"weight": 2.5}]
        back.clear()
    assert "y" not in network.nodes[1, 2]
    assert len(graph.to_networkx()) == 4


def test_an_inserted_node_does_not_replace_a_key():
    network = nx.Graph()
    network.add_node("a", _id="other")
    graph = Graph.from_networkx(network)
    graph.query("insert().into(@default).nodes({_id: 'a'})")
    with pytest.raises(ValueError, match="has the key of another node"):
        graph.to_networkx()


@pytest.mark.parametrize(("repeats", "kind"), [(1, nx.DiGraph), (2, nx.MultiDiGraph)])
def test_any_graph_goes_to_networkx_and_back(repeats, kind):
    frame = pl.DataFrame({"_id": list("cab"), "_schema": list("sts"), "x": [1, 2, None]})
    graph = Graph.from_frame(frame, edges=[("c", "a")] * repeats)
    network = graph.to_networkx()
    assert type(network) is kind
    assert network.nodes["b"] == {"_uuid": 3, "_schema": "s"}
    back = Graph.from_networkx(network)
    assert back.nodes().equals(graph.nodes())
    assert back.edges().equals(graph.edges())
    assert len(Graph().to_networkx()) == 0


def test_without_networkx(images, monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(ImportError, match="pip install networkx"):
        images.to_networkx()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(4),
        pd.Index([9, 4, 7, 2]),
        pd.Index(list("abcd"), name="_id"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
)
def test_pandas_in_gives_pandas_out_under_its_own_index(index):
    labels = pd.array([2**60 + 1, None, 2**60 + 2, None], "Int64")
    frame = pd.DataFrame({"a": [1, 0, 0, 0], "b": [0, 0, 1, 2], "y": labels}, index=index)
    graph = copy.copy(Graph.from_frame(frame))
    found = graph.classify(["a", "b"], "y", 1)
    assert found["prediction"].dtype == "Int64"
    filled = frame["y"].fillna(found["prediction"])
    assert filled.tolist() == [2**60 + 1, pd.NA, 2**60 + 2, 2**60 + 2]
    assert graph.nodes()["y"].equals(frame["y"])
    assert len(graph.nodes().merge(found, on="_id")) == 2
    assert isinstance(graph.edges(), pd.DataFrame)
    graph.query("insert().into(@default).nodes({_id: 'new'})")
    assert graph.nodes("default").index.tolist() == [*index, "new"]


def test_a_notebook_shows_names_as_text():
    names = {"<img src=x onerror=alert(1)>": [1], **{f"p{n}" * 50: [1] for n in range(500)}}
    html = Graph.from_frame(pl.DataFrame(names), schema="</td><script>&")._repr_html_()
    assert "1 node and 0 edges" in html
    assert "<td>&lt;/td&gt;&lt;script&gt;&amp;</td>" in html
    assert "&lt;img src=x onerror=alert(1)&gt; (int64)" in html
    assert "and 489 more" in html
    many = Graph.from_frame(pl.DataFrame({"_schema": [f"s{n}" for n in range(300)]}))
    assert max(map(len, (html, many._repr_html_(), repr(many)))) < 1500


@pytest.mark.parametrize("name", ["all.csv", "all.jsonl", "all.parquet"])
def test_saved_predictions_are_still_guesses(tmp_path, name):
    random = np.random.default_rng(0)
    labels = pl.Series(random.integers(2, size=400)).scatter(np.arange(60, 400), None)
    nodes = pl.DataFrame({"v": random.normal(size=(400, 2)), 'a, "y"': labels})
    graph = Graph.from_frame(nodes)
    graph.classify("v", 'a, "y"', 1, write='a, "y"')
    graph.write(tmp_path / name)
    again = Graph.read(tmp_path / name)
    assert again.nodes().equals(graph.nodes())
    assert len(again.evaluate("v", 'a, "y"', 1).truth) == 60
