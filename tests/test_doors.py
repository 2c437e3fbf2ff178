"""The same rows and labels through `knn`, the estimators, tables and graphs."""

import warnings
from datetime import date

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin import Graph, KNeighborsClassifier, NearkinWarning, TableClassifier

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(90, 3)), RANDOM.normal(size=(25, 3))
CLASSES = (X[:, 0] + RANDOM.normal(size=90) > 0) + 2 * (X[:, 1] > 0.5)


def by_knn(y, k, metric, weights):
    return nearkin.knn(X, y, NEW, k, metric=metric, weights=weights, ties="nearest").tolist()


def by_estimator(y, k, metric, weights):
    model = KNeighborsClassifier(k, metric=metric, weights=weights, ties="nearest")
    return model.fit(X, y).predict(NEW).tolist()


def by_table(y, k, metric, weights):
    model = TableClassifier(k=k, metric=metric, weights=weights, scale=False)
    return model.fit({"X": X, "y": y}).predict({"X": NEW})["prediction"].to_list()


def graph_of(y):
    ids = [f"n{row}" for row in range(len(X) + len(NEW))]
    return Graph.from_frame({"_id": ids, "v": np.vstack([X, NEW]), "y": [*y, *[None] * len(NEW)]})


def by_graph(y, k, metric, weights):
    new = [f"n{row + len(X)}" for row in range(len(NEW))]
    graph = graph_of(y)
    found = graph.classify("v", "y", k, nodes=new, metric=metric, weights=weights)["prediction"]
    assert found[0] == graph.knn(new[0], "v", "y", k, metric=metric, weights=weights).label
    return found.to_list()


DOORS = [by_knn, by_estimator, by_table, by_graph]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "softmax"])
@pytest.mark.parametrize("k", [1, 4])
def test_the_same_answers(metric, weights, k):
    y = [["ash", "van ", "NA", "?"][each] for each in CLASSES]
    first, *others = (door(y, k, metric, weights) for door in DOORS)
    assert len(set(first)) > 2
    assert others == [first] * 3


@pytest.mark.parametrize("blank", [None, "", " ", "\t"])
def test_the_same_values_are_blank(blank):
    y = [blank if row % 3 == 0 else "abcd"[each] for row, each in enumerate(CLASSES)]
    known = np.arange(90) % 3 > 0
    expected = nearkin.knn(X[known], np.array(y)[known], NEW, 3, ties="nearest").tolist()
    for door in by_knn, by_table, by_graph:
        assert door(y, 3, "euclidean", "uniform") == expected


@pytest.mark.parametrize("door", [by_knn, by_table, by_graph])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 0}, "k is 0: ask for at least 1 neighbour"),
        ({"k": 2.5}, "k is 2.5: give a whole number of neighbours"),
        ({"weights": "near"}, "unknown weights 'near': choose one of uniform, distance, softmax"),
        ({"metric": "far"}, "unknown metric 'far': choose one of euclidean"),
    ],
)
def test_the_same_errors(door, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        door(CLASSES.tolist(), **{"k": 3, "metric": "euclidean", "weights": "uniform"} | change)


@pytest.mark.parametrize("door", [by_table, by_graph])
def test_the_same_warning_at_the_users_own_line(door):
    with pytest.warns(NearkinWarning, match="'Oak' and 'oak' differ only in case") as caught:
        door([["oak", "Oak", "elm", "fir"][each] for each in CLASSES], 3, "euclidean", "uniform")
    assert {each.filename for each in caught} == {__file__}


def test_a_file_has_the_same_blanks_as_a_table_and_as_a_graph():
    path = "examples/penguins.csv"
    sizes = ["Culmen Length (mm)", "Body Mass (g)"]
    filled = TableClassifier("Sex", k=5).fit(path).fill(path)
    found = Graph.read(path).classify(sizes, "Sex", 5, metric="euclidean")
    assert (found["_uuid"] - 1).to_list() == filled["filled"].arg_true().to_list()
    assert set(found["prediction"].drop_nulls()) == {"FEMALE", "MALE"}


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([2**60 + 1, None, 2**60 + 2], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([3, None, 4], dtype="category"),
        pd.Series([2**60 + 1, None, 2**60 + 2], dtype="Int64").astype("category"),
        pd.Series([1, None, "2a"], dtype=object),
        pd.Series(["van ", None, " van"]),
        pd.Series([(1, 2), None, "pair"], dtype=object),
        pd.Series([date(2024, 1, 1), None, date(2025, 1, 1)]),
        pd.Series(pd.to_datetime(["2024-01-01", None, "2025-01-01"], utc=True)),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_a_prediction_is_one_of_the_values_given(labels):
    frame = pd.DataFrame({"x": [0.0, 1, 9], "y": labels})
    expected = labels[[0, 0, 2]].tolist()
    model = TableClassifier("y", k=1).fit(frame)
    one = [model.predict_one({"x": x}).prediction for x in frame["x"]]
    graph = Graph.from_frame(frame.iloc[[0, 1, 2, 2]].assign(_id=list("abcd")))
    for found in (
        nearkin.knn(frame[["x"]], labels, frame[["x"]], 1).tolist(),
        model.predict(frame)["prediction"].tolist(),
        model.fill(frame)["y"].tolist(),
        one,
        [graph.knn(node, "x", "y", 1, metric="euclidean").label for node in "bbd"],
        graph.classify("x", "y", 1, nodes=list("bbd"), metric="euclidean")["prediction"].tolist(),
    ):
        assert found == expected
        assert list(map(type, found)) == list(map(type, expected))


def test_labels_that_a_graph_holds_as_text_come_back_as_they_were():
    days, network = [date(2024, 1, 1), None, date(2025, 1, 1)], nx.Graph()
    for key, (x, day, pair) in enumerate(zip([0, 1, 9], days, [(1, "a"), None, 7], strict=True)):
        network.add_node(key, x=x, day=day, pair=pair)
    graph = Graph.from_networkx(network)
    for each in (
        graph,
        Graph.from_frame(pl.DataFrame({"id": [0, 1, 2], "x": [0, 1, 9], "day": days})),
    ):
        assert each.classify("x", "day", 1, metric="euclidean")["prediction"].to_list() == days[:1]
    assert graph.knn(0, "x", "pair", 1, metric="euclidean").neighbors[0].label == 7
    graph.classify("x", "pair", 1, metric="euclidean", write="pair")
    assert graph.to_networkx().nodes[1]["pair"] == (1, "a")


def test_a_stored_guess_does_not_change_a_labels_type():
    graph = Graph.from_frame(pd.DataFrame({"id": [0, 1, 2], "x": [0, 1, 9], "y": [None, 1, "2a"]}))
    graph.classify("x", "y", 1, metric="euclidean", write="y")
    assert graph.knn(2, "x", "y", 1, metric="euclidean").label == 1


def test_polars_labels_with_a_gap_stay_whole():
    found = nearkin.knn([[0], [1], [9]], pl.Series([2**60 + 1, None, 2**60 + 2]), [[1], [8]], 1)
    assert (found.dtype, found.tolist()) == (np.int64, [2**60 + 1, 2**60 + 2])


@pytest.mark.parametrize("container", [list, pl.Series])
def test_one_long_label_does_not_pad_the_others(container):
    y = container(["x" * 20_000, *["short"] * 999])
    rows = np.arange(1000.0)[:, None]
    for found in nearkin.knn(rows, y, rows, 1), KNeighborsClassifier(1).fit(rows, y).predict(rows):
        assert found.tolist() == list(y)
        assert found.nbytes < 10_000


def test_a_negative_key_names_its_node():
    network = nx.Graph()
    network.add_nodes_from((key, {"v": [1, key], "y": str(key)}) for key in (-9, -1, 0, 7))
    graph = Graph.from_networkx(network)
    assert graph.knn(-1, "v", "y", 1, metric="euclidean").label == "0"
    for keys in [-9, 7], np.array([-9, 7]):
        assert graph.classify("v", "y", 1, nodes=keys)["_id"].to_list() == ["-9", "7"]


def test_an_error_about_degrees_names_the_argument():
    rows, y = np.radians([[51.5, 0], [48.9, 2]]), ["a", "b"]
    with pytest.raises(ValueError, match=r"^X_new has a latitude of 50"):
        nearkin.knn(rows, y, [50, 1], 1, metric="haversine")
    with pytest.raises(ValueError, match=r"^X has a latitude of 50"):
        KNeighborsClassifier(1, metric="haversine").fit(rows, y).predict([[50, 1]])


def test_a_whole_number_names_the_node_that_has_it_as_key_or_id():
    network = nx.Graph()
    for key, (v, y) in enumerate([([1, 0], "a"), ([0, 1], "b"), ([9, 1], "a"), ([1, 9], "b")]):
        network.add_node(key, v=v, y=y)
    frame = pd.DataFrame(dict(network.nodes(data=True))).T
    with warnings.catch_warnings(action="error"):
        for graph in (
            Graph.from_networkx(network),
            Graph.from_frame(frame.reset_index(names="id")[::-1]),
            Graph.from_frame(frame[::-1]),
        ):
            assert [graph.knn(key, "v", "y", 1).neighbors[0].id for key in range(4)] == list("2301")
            assert graph.classify("v", "y", 1, nodes=[1])["_id"].to_list() == ["1"]
