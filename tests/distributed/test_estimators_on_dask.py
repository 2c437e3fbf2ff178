import copy
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearkin
from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor

RANDOM = np.random.default_rng(1)
X = RANDOM.integers(3, size=(300, 4)).astype(np.float32)  # distances and votes both tie often
QUERIES = RANDOM.integers(3, size=(50, 4)) + np.float32(0.5) * (np.arange(50) % 2)[:, None]
Y = RANDOM.choice(["ash", "birch", "cedar", "douglas fir"], 300, p=[0.5, 0.3, 0.15, 0.05])
SHARDS = ((2, 0, 148, 150), (4,))


def lazy_queries():
    return da.from_array(QUERIES, chunks=((20, 0, 30), (4,)))


@pytest.mark.parametrize("on_dask", ["training", "queries", "training and queries"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ties": "nearest", "metric": "cosine"},
        {"weights": "distance", "class_weight": "balanced"},
    ],
    ids=["defaults", "nearest", "weighted"],
)
def test_classifier_equals_one_machine(client, on_dask, options):
    local = KNeighborsClassifier(6, **options).fit(X, Y)
    training = (da.from_array(X, SHARDS), da.from_array(Y, 70)) if "training" in on_dask else (X, Y)
    model = KNeighborsClassifier(6, **options).fit(*training)
    queries = lazy_queries() if "queries" in on_dask else QUERIES

    def answers(of, queries):
        return of.predict(queries), of.predict_proba(queries), *of.kneighbors(queries)

    found = answers(model, queries)
    assert all(isinstance(each, type(queries)) for each in found)
    for result, expected in zip(dask.compute(*found), answers(local, QUERIES), strict=True):
        assert_array_equal(result, expected, strict=True)
    assert_array_equal(model.classes_, local.classes_)


def test_the_vote_comes_after_the_merge(client):
    """Two of the three shards would vote for "far" by themselves."""
    rows = np.array([[1.0], [2], [50], [3], [60], [61], [70], [71], [72]])
    labels = ["near"] * 4 + ["far"] * 5
    model = KNeighborsClassifier(3).fit(da.from_array(rows, chunks=3), labels)
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]


def test_the_client_builds_no_index(client, monkeypatch):
    expected = KNeighborsClassifier().fit(X, Y).score(X, Y)
    for method in ("__setstate__", "_configure"):
        monkeypatch.setattr(Index, method, None)
    rows = da.from_array(X, SHARDS)
    assert KNeighborsClassifier().fit(rows, Y).score(rows, da.from_array(Y, 70)) == expected


def test_several_outputs(client):
    y = RANDOM.integers(3, size=(300, 2))
    local = KNeighborsClassifier().fit(X, y)
    model = KNeighborsClassifier().fit(da.from_array(X, SHARDS), y)
    assert_array_equal(model.predict(lazy_queries()), local.predict(QUERIES))
    assert_array_equal(
        dask.compute(*model.predict_proba(lazy_queries())), local.predict_proba(QUERIES)
    )


def test_regressor_equals_one_machine(client):
    y = RANDOM.normal(size=300)
    model = KNeighborsRegressor(weights="distance").fit(da.from_array(X, SHARDS), y)
    expected = KNeighborsRegressor(weights="distance").fit(X, y).predict(QUERIES)
    assert_array_equal(model.predict(lazy_queries()).compute(), expected, strict=True)


def test_sharded_rows_are_not_pulled_back_to_be_saved(tmp_path):
    model = KNeighborsClassifier().fit(da.from_array(X, SHARDS), Y)
    with pytest.raises(ValueError, match="Dask"):
        nearkin.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_model_whose_rows_are_on_a_cluster_is_not_pickled(client):
    model = KNeighborsClassifier().fit(da.from_array(X, SHARDS), Y)
    with pytest.raises(TypeError, match="rows are on a Dask cluster"):
        pickle.dumps(model)
    assert_array_equal(copy.deepcopy(model).predict(QUERIES), model.predict(QUERIES))


def test_shards_held_by_this_process_are_pickled_with_their_model():
    model = KNeighborsClassifier().fit(da.from_array(X, SHARDS), Y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(QUERIES), model.predict(QUERIES))


@pytest.mark.parametrize(
    "split",
    [
        lambda X, y: (X, y),
        lambda X, y: (X.values, y),
        lambda X, y: (X.to_dask_array(lengths=True), y.to_dask_array(lengths=True)),
    ],
)
def test_rows_from_a_join_keep_their_own_labels(split):
    random, count = np.random.default_rng(0), 20_000
    features = pd.DataFrame({"id": random.permutation(count), "a": random.random(count)})
    labels = pd.DataFrame({"id": np.arange(count), "y": random.integers(2, size=count)})
    with dask.config.set(scheduler="threads", num_workers=4):
        both = dd.from_pandas(features, 8).merge(dd.from_pandas(labels, 7), on="id")
        model = KNeighborsClassifier(1).fit(*split(both[["a"]], both["y"]))
        truth = features.merge(labels)[:500]
        rows = truth[["a"]] if hasattr(model, "feature_names_in_") else truth[["a"]].to_numpy()
        assert model.score(rows, truth["y"]) == 1
