"""Text, embeddings and places."""

import numpy as np
import polars as pl
import pytest

from nearkin import Graph, LearnedNeighborsClassifier, LearnedNeighborsRegressor, TableClassifier
from nearkin.columns import places
from nearkin.columns.text import Vocabulary, tidy

SHOPS = {
    "latin": {"food": ["grocer", "bakery", "Müller Markt"], "fuel": ["petrol", "diesel", "garage"]},
    "han": {"food": ["超市", "面包店", "水果"], "fuel": ["加油站", "柴油", "汽车"]},
    "thai": {"food": ["ร้านอาหาร", "ตลาด", "ผลไม้"], "fuel": ["น้ำมัน", "ดีเซล", "รถยนต์"]},
}


def memos(script, rows, seed):
    random, shops = np.random.default_rng(seed), SHOPS[script]
    kinds = random.choice(list(shops), rows)
    space, letters = (
        (" ", list("abcdefgh")) if script == "latin" else ("", list("天地玄黄宇宙洪荒"))
    )
    texts = [
        space.join(
            [
                "".join(random.choice(letters, 4)),
                random.choice(shops[kind]),
                str(random.integers(9999)),
            ]
        )
        for kind in kinds
    ]
    return pl.DataFrame({"memo": texts, "amount": random.random(rows), "y": kinds})


@pytest.mark.parametrize("script", SHOPS)
@pytest.mark.parametrize("options", [{}, {"k": 5}, {"ignore": "amount"}])
def test_text_decides_alone_or_beside_other_columns(script, options):
    model = TableClassifier("y", **options).fit(memos(script, 400, 0))
    assert model.features_["memo"] == "text"
    assert model.evaluate(memos(script, 100, 1)).accuracy > (0.85 if "k" in options else 0.95)


def test_text_that_says_nothing_is_left_out_and_gibberish_is_unusual():
    table = memos("latin", 400, 0)
    shuffled = table.with_columns(pl.col("memo").shuffle(0))
    assert TableClassifier("y", k=3).fit(shuffled).left_out_ == {"memo": "id"}
    new = {"memo": ["zzyzx qwwq", "ABCD Bakery 12"], "amount": [0.5, 0.5]}
    found = TableClassifier("y").fit(table).predict(new)
    assert (found["unusual"][0], found["prediction"][1]) == (True, "food")


def test_serial_numbers_are_not_read_as_text_even_where_they_follow_the_label():
    table = pl.DataFrame(
        {
            "ref": [f"case {n}" for n in range(400)],
            "x": np.arange(400) % 7,
            "y": np.arange(400) < 200,
        }
    )
    assert TableClassifier("y", k=3).fit(table).left_out_ == {"ref": "id"}


def test_a_texts_weights_do_not_depend_on_the_others():
    texts = list(
        map(tidy, ["Coffee & CAKE", None, "\uff43offee", "咖啡 cake", "?", "x" * 9_000, "\x00"])
    )
    vocabulary = Vocabulary.fit(texts[:4])
    together = vocabulary.weigh(texts).toarray()
    np.testing.assert_array_equal(
        [vocabulary.weigh([text]).toarray()[0] for text in texts], together
    )
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, rtol=1e-6)
    assert together[0] @ together[2] > 0.3
    assert together[[1, 5, 6], 0].tolist() == [1, 1, 1]


def test_idle_columns_do_an_embedding_no_harm():
    random = np.random.default_rng(0)
    y = random.integers(5, size=2_000)
    e = (random.normal(size=(5, 64))[y] * 0.35 + random.normal(size=(2_000, 64))) / 8
    alone = pl.DataFrame({"e": e, "y": y})
    beside = alone.hstack(pl.DataFrame(random.normal(0, 100, (2_000, 10))))
    first, second = (
        TableClassifier("y").fit(each[:1_500]).evaluate(each[1_500:]) for each in (alone, beside)
    )
    assert second.accuracy > first.accuracy - 0.02 > 0.85


@pytest.mark.parametrize("names", [("lat", "lon"), ("pickupLatitude", "pickupLongitude")])
@pytest.mark.parametrize("options", [{"k": 1}, {}])
def test_places_meet_across_the_date_line_and_the_pole(names, options):
    random = np.random.default_rng(0)
    towns = {"Suva": (-17, 179.5), "Lima": (-12, -77), "Pole": (89.5, 0), "Nome": (64, -165)}
    rows = [
        (*(np.add(place, random.uniform(-0.4, 0.4, 2))), name)
        for name, place in towns.items()
        for _ in range(30)
    ]
    model = TableClassifier("y", **options).fit(pl.DataFrame(rows, [*names, "y"], orient="row"))
    assert set(model.features_.values()) == {"place"}
    new = dict(zip(names, [[-17, 89.5], [-179.9, -170]], strict=True))
    assert model.predict(new)["prediction"].to_list() == ["Suva", "Pole"]
    with pytest.raises(ValueError, match="'95' is not from -90 to 90 degrees"):
        model.predict_one(dict(zip(names, [95, 0], strict=True)))


def test_names_alone_do_not_make_a_place():
    table = {"lat": [120.0, 3, 8], "long": [1.0, 2, 4], "y": list("aab")}
    assert set(TableClassifier("y", k=1).fit(table).features_.values()) == {"number"}


def test_points_on_the_sphere():
    latitude, longitude = np.random.default_rng(0).uniform([-90, -180], [90, 360], (999, 2)).T
    up, round_ = np.radians(latitude), np.radians(longitude)
    expected = np.c_[np.cos(up) * np.cos(round_), np.cos(up) * np.sin(round_), np.sin(up)]
    np.testing.assert_allclose(places.on_sphere(latitude, longitude), expected, atol=2e-15)


def test_the_estimators_are_the_table_models_on_mixed_frames(loans):
    frame = loans.to_pandas()
    X, y = frame.drop(columns="status"), frame["status"]
    estimator, table = LearnedNeighborsClassifier().fit(X, y), TableClassifier("status").fit(frame)
    np.testing.assert_array_equal(estimator.predict_proba(X), table.predict_proba(X))
    assert estimator.predict(X).tolist() == table.predict(X)["prediction"].tolist()
    assert X.columns[estimator.feature_importances_.argmax()] == "income"
    assert estimator.neighbors(X[:3])[:, 0].tolist() == [0, 1, 2]
    regressor = LearnedNeighborsRegressor().fit(frame.drop(columns="income"), frame["income"])
    low, high = regressor.predict_interval(frame.drop(columns="income")).T
    assert 0.7 < ((low <= frame["income"]) & (frame["income"] <= high)).mean() < 0.9


def communities(count=400):
    """Properties say little, but linked nodes share their label."""
    random = np.random.default_rng(0)
    y = np.arange(count) % 2
    ends = random.integers(count, size=(count * 8, 2))
    nodes = pl.DataFrame(
        {
            "_id": np.arange(count),
            "size": 1_000 * (y + random.normal(0, 1.5, count)),
            "colour": random.choice(["red", "blue"], count),
            "kind": pl.Series(np.array(["a", "b"])[y]).scatter(np.arange(100), None),
        }
    )
    return nodes, ends[y[ends[:, 0]] == y[ends[:, 1]]], np.array(["a", "b"])[y]


def test_a_graph_needs_only_its_label():
    nodes, edges, truth = communities()
    graph = Graph.from_frame(nodes, edges=edges)
    assert (graph.classify(label="kind")["prediction"].to_numpy() == truth[:100]).mean() > 0.9
    assert (
        graph.evaluate(label="kind").accuracy
        > 0.9
        > 0.75
        > graph.evaluate(label="kind", hops=0).accuracy
    )
    own = graph.classify(label="kind", nodes=range(100, 400))["prediction"].to_numpy()
    assert (own == truth[100:]).mean() == pytest.approx(graph.evaluate(label="kind").accuracy)


def test_a_graph_does_not_score_its_own_guesses():
    graph = Graph.from_frame(communities()[0].with_columns(other=np.arange(400) % 9))
    before = graph.evaluate(["size", "other"], "kind", 1, metric="euclidean")
    graph.classify(["size", "other"], "kind", 1, metric="euclidean", write="kind")
    after = graph.evaluate(["size", "other"], "kind", 1, metric="euclidean")
    assert after.to_dict() == before.to_dict()
    assert len(graph.evaluate(label="kind").truth) == 300
