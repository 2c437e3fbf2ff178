import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import oracle
import polars as pl
import pytest
from voting import shared_places

from nearkin import Graph, Index

D = ["d1", "d2", "d3", "d4"]


def graph_of(vectors, labels, edges=None, **more):
    ids = [f"n{row}" for row in range(len(labels))]
    frame = pl.DataFrame({"_id": ids, "v": vectors, "y": labels, **more})
    return Graph.from_frame(frame, edges=edges)


def test_one_node(images):
    found = images.knn("image1", properties=D, label="type", k=4)
    assert (found.label, found.count, found.skipped) == ("Gold", 2, 0)
    assert [each[:3] for each in found.neighbors] == [
        ("image2", 2, "Gold"),
        ("image6", 6, "Silver"),
        ("image3", 3, "Silver"),
        ("image4", 4, "Gold"),
    ]
    assert f"{found.neighbors[0].similarity:.15g}" == "0.855159652306166"
    assert images.knn(np.uint8(1), [f"@image.{name}" for name in D], "@image.type", 4) == found


def test_large_k_uses_every_voter(images):
    assert len(images.knn("image1", D, "type", 10**30).neighbors) == 5
    found = images.knn("image2", D, "type", 5)
    assert (len(found.neighbors), found.skipped) == (4, 1)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@pytest.mark.parametrize("ties", ["nearest", "lowest"])
def test_against_brute_force_with_ties_and_shuffled_uuids(metric, ties):
    random = np.random.default_rng(1)
    X = random.integers(1, 4, (120, 3)) * random.choice([-1, 1], (120, 3))
    y = [None if random.random() < 0.2 else int(random.integers(3)) for _ in X]
    uuids = np.uint64(2**64 - 1) - random.permutation(120).astype(np.uint64)
    graph = graph_of(X, y, _uuid=uuids)
    everyone = graph.classify("v", "y", 6, nodes=uuids, metric=metric, ties=ties)
    matrix = oracle.distances(X, X, metric)
    for row in range(120):
        others = [other for other in range(120) if other != row and y[other] is not None]
        best = sorted(others, key=lambda other: (matrix[row, other], uuids[other]))[:6]
        label, count = oracle.ranking([y[other] for other in best], ties=ties)[0]
        places = shared_places(matrix[row, others], np.array([y[other] for other in others]), 6)
        name, uuid, winner, held, share = everyone.row(row)
        assert (name, uuid) == (f"n{row}", uuids[row])
        assert 6 * share == pytest.approx(places[winner]) == places.max()
        assert abs(held - places.max()) <= 0.5 + 1e-9
        found = graph.knn(int(uuids[row]), "v", "y", 6, metric=metric, ties=ties)
        assert (found.label, found.count) == (label, count)
        assert [each.uuid for each in found.neighbors] == uuids[best].tolist()


def test_exact_match_takes_a_weighted_vote():
    graph = graph_of([[0.0], [0.0], [1.0], [2.0]], [None, 1, 0, 0])
    assert graph.knn("n0", "v", "y", 3, metric="euclidean").label == 0
    found = graph.knn("n0", "v", "y", 3, metric="euclidean", weights="distance")
    assert (found.label, found.count, found.neighbors[1].similarity) == (1, 1, None)


def test_blank_labels_never_vote_and_na_does():
    graph = graph_of([[1, 0], [1, 0], [1, 0], [1, 1]], [None, "", " ", "NA"])
    assert graph.classify("v", "y", 1)["prediction"].to_list() == ["NA"] * 3


@pytest.mark.parametrize("labels", [(True, False), (0.5, -1.5), (2**64 - 1, 0), ("é", "z")])
def test_labels_keep_their_type(labels):
    dtype = pl.UInt64 if type(labels[0]) is int else None
    graph = graph_of([[1, 0], [2, 0], [0, 1]], pl.Series([None, *labels], dtype=dtype))
    graph.classify("v", "y", 1, write="guess")
    for found in (graph.knn("n0", "v", "y", 1).label, graph.nodes()["guess"][0]):
        assert (type(found), found) == (type(labels[0]), labels[0])


def test_labels_that_differ_in_case_stay_distinct():
    graph = graph_of([[1, 0], [1, 0], [1, 1], [0, 1]], [None, "gold", "Gold", "GOLD"])
    with pytest.warns(UserWarning, match="'GOLD' and 'Gold' differ only in case"):
        assert graph.classify("v", "y", 3).row(0)[2:4] == ("gold", 1)


def test_no_voters():
    graph = graph_of([[1, 0], [1, 1]], ["a", None])
    assert graph.knn("n0", "v", "y", 3) == (None, 0, [], 1)
    assert graph_of([[1, 0]], [None]).classify("v", "y", 1).row(0) == ("n0", 1, None, 0, None)


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        ([0.0, 0.0], "is zero in all of 'v'"),
        (None, "lacks a value in 'v'"),
        ([], "lacks a value in 'v'"),
        ([1.0, None], "lacks a value in 'v'"),
        ([1.0, np.nan], "lacks a value in 'v'"),
    ],
)
def test_nodes_that_cannot_be_compared(vector, cause):
    graph = graph_of([[1.0, 0.0], vector, vector, [-1.0, 0.0]], [None, None, "a", "b"])
    with pytest.raises(ValueError, match=f"node 'n1' {cause}"):
        graph.knn("n1", "v", "y", 1)
    found = graph.knn("n0", "v", "y", 2)
    assert (found.label, found.skipped, found.neighbors[0].similarity) == ("b", 2, -1)
    with pytest.warns(UserWarning, match=f"'n1' {cause}.*'n2' {cause}") as caught:
        assert graph.classify("v", "y", 2)["prediction"].to_list() == ["b", None]
    assert [each.filename for each in caught] == [__file__]


def test_zero_is_an_ordinary_point_for_other_metrics():
    graph = graph_of([[0, 0], [0, 0], [1, 1]], [None, "a", "b"])
    assert graph.knn("n0", "v", "y", 1, metric="euclidean").label == "a"


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1.0, 2.0], [np.inf, 1.0]], "node 'n1' has inf in 'v'"),
        ([[1, 2], [2**53 + 1, 1]], "node 'n1' has 9007199254740993 in 'v'.*exactly"),
        ([[1, 2, 3], [1, 2]], "2 numbers on node 'n1' but 3 on node 'n0'"),
    ],
)
def test_values_that_would_give_a_wrong_answer(vectors, message):
    with pytest.raises(ValueError, match=message):
        graph_of(vectors, [None, "a"]).knn("n0", "v", "y", 1)


def test_properties_of_different_types_are_not_narrowed():
    frame = pl.DataFrame(
        {
            "a": pl.Series([0.5] * 4, dtype=pl.Float32),
            "b": pl.Series([2**30, 2**30 + 3, 2**30 + 2, 2**30 + 1], dtype=pl.Int32),
            "y": [None, "x", "y", "z"],
        }
    )
    found = Graph.from_frame(frame).knn(1, ["a", "b"], "y", 3, metric="euclidean")
    assert [(each.uuid, each.distance) for each in found.neighbors] == [(4, 1), (3, 2), (2, 3)]


def test_changing_the_source_changes_nothing():
    X = np.array([[1.0, 0], [1, 0.1], [0, 1]])
    graph = graph_of(X, [None, "a", "b"], a=X[:, 0].copy())
    X[1] = -1
    assert graph.knn("n0", "v", "y", 1).label == "a"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"node": "image_1"}, "no node with _id 'image_1': did you mean 'image1'"),
        ({"node": 2**70}, "no node with _uuid .*: the closest is 8"),
        ({"node": 1.0}, "give its _id as text"),
        ({"node": "ann", "label": "@image.type"}, "has the schema 'user'"),
        ({"properties": ["d1", "d22"]}, "no property 'd22': did you mean 'd2'"),
        ({"properties": ["d1", "type"]}, "'type' of schema 'image' is string"),
        ({"properties": ["d1"]}, "two or more"),
        ({"properties": []}, "no property is given"),
        ({"properties": ["d1", "@image.d1"]}, "given twice"),
        ({"properties": ["@image.d1", "@user.age"]}, "mix the schemas 'image' and 'user'"),
        ({"label": "@imag.type"}, "no schema 'imag': did you mean 'image'"),
        ({"k": 0}, "k is 0"),
        ({"hops": 2}, "no edges"),
        ({"hops": 101}, "from 0 to 100"),
        ({"ties": "first"}, "unknown ties"),
    ],
)
def test_bad_arguments(mixed, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mixed.knn(**{"node": 1, "properties": D, "label": "type", "k": 3} | change)


def test_classify_chooses_nodes_and_schema(mixed):
    assert mixed.classify(D, "type", 4).rows() == [("image1", 1, "Gold", 2, 0.5)]
    for nodes in (["image3", 1], [3, 1], np.array(["image3", "image1"]), pl.Series([3, 1])):
        assert mixed.classify(D, "type", 3, nodes=nodes)["prediction"].to_list() == [
            "Gold",
            "Silver",
        ]
    assert mixed.classify(D, "type", 3, nodes=[]).height == 0
    with pytest.raises(ValueError, match="mix the schemas"):
        mixed.classify(D, "type", 3, nodes=["image1", "ann"])


def test_indexes_are_reused_until_the_nodes_change(images, monkeypatch):
    built, adopt = [], Index._adopt
    monkeypatch.setattr(
        Index, "_adopt", lambda X, *a, **o: built.append(len(X)) or adopt(X, *a, **o)
    )
    images.knn(1, D, "type", 4)
    images.query("find().nodes() as n return n")
    assert images.knn(2, D, "type", 1).neighbors[0].id != "image1"
    images.classify(D, "type", 4, write="type")
    assert built == [5, 5]  # of the nodes, and of the distinct ones
    assert "image1" in [each.id for each in images.knn(2, D, "type", 5).neighbors]
    assert built == [5, 5, 6]


def test_write_keeps_what_it_has_no_answer_for():
    graph = graph_of([[1, 0], [0, 0], [1, 1]], ["a", "b", "c"])
    with pytest.warns(UserWarning, match="zero"):
        graph.classify("v", "y", 1, nodes=[1, 2, 3], write="y")
    assert graph.nodes()["y"].to_list() == ["c", "b", "a"]
    with pytest.raises(ValueError, match="does not fit"), pytest.warns(UserWarning, match="zero"):
        graph.classify("v", "y", 1, nodes=[1], write="v")


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_hops_follow_the_formula(hops):
    random = np.random.default_rng(hops)
    X, ends = random.normal(size=(30, 4)), random.integers(30, size=(70, 2))
    X[25:] = 0  # nodes of another schema only pass features along
    A = np.eye(30)
    A[ends[:, 0], ends[:, 1]] = A[ends[:, 1], ends[:, 0]] = 1
    step = A / np.sqrt(np.outer(A.sum(axis=0), A.sum(axis=0)))
    smooth = np.linalg.matrix_power(step, hops) @ (
        X / np.linalg.norm(X, axis=1)[:, None].clip(1e-9)
    )
    edges = [(f"n{a}", f"n{b}") for a, b in ends]
    graph = graph_of(X, [1] * 30, edges, _schema=["a"] * 25 + ["b"] * 5)
    found = graph.knn("n0", "v", "y", 24, hops=hops, metric="euclidean")
    wanted = np.sort(np.linalg.norm(smooth[1:25] - smooth[0], axis=1))
    np.testing.assert_allclose([each.distance for each in found.neighbors], wanted, atol=1e-12)


def test_hops_alone_recover_the_karate_clubs():
    network = nx.karate_club_graph()
    nx.set_node_attributes(network, dict(enumerate(np.eye(34))), "v")
    graph = Graph.from_networkx(network)
    nodes = graph.nodes()
    right = [
        (
            graph.classify("v", "club", 3, nodes=nodes["_id"], hops=hops)["prediction"]
            == nodes["club"]
        )
        for hops in (0, 2)
    ]
    assert right[0].sum() == 0  # all tie, and a node leaves its own club one short
    assert right[1].sum() >= 32


def test_threads_lose_no_insert(images):
    def work(number):
        images.query(f"insert().into(@image).nodes({{_id: 't{number}'}})")
        return images.knn(1, D, "type", 4).label

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(24))) == {"Gold"}
    assert len(images) == 30


def test_copies_are_independent(images):
    for other in (copy.copy(images), pickle.loads(pickle.dumps(images))):
        other.classify(D, "type", 4, write="type")
        assert (other.nodes()["type"][0], images.nodes()["type"][0]) == ("Gold", None)


@pytest.mark.parametrize("properties", [[], ["age"], ["name"]])
def test_communities_are_found_where_the_properties_say_nothing(properties):
    random = np.random.default_rng(0)
    team = random.integers(3, size=450)
    is_linked = random.random((450, 450)) < np.where(team == team[:, None], 0.03, 0.003)
    known = pl.Series(team).scatter(np.arange(200, 450), None)
    nodes = pl.DataFrame({"_id": range(450), "team": known, "age": random.integers(70, size=450)})
    nodes = nodes.with_columns(name=pl.format("u{}", "_id")).select("_id", "team", *properties)
    graph = Graph.from_frame(nodes, edges=np.argwhere(is_linked))
    accuracy = (graph.classify(label="team")["prediction"].to_numpy() == team[200:]).mean()
    assert accuracy > 0.93
    assert graph.evaluate(label="team").accuracy == pytest.approx(accuracy, abs=0.05)

    tossed = nodes.with_columns(team=random.integers(2, size=450))
    assert (
        Graph.from_frame(tossed, edges=np.argwhere(is_linked)).evaluate(label="team").accuracy < 0.6
    )
