"""The estimators behave as scikit-learn's do, alone and inside its tools."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import DataConversionWarning
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nearkin
from nearkin import estimators

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(80, 5)), RANDOM.normal(size=(20, 5))
LABELS = np.array(["b", "a", "c"])[(X[:, 0] > 0) * 1 + (X[:, 1] > 0)]
NAMES = list("vwxyz")


def both(name, *fit, **params):
    return [getattr(home, name)(**params).fit(*fit) for home in (nearkin, neighbors)]


@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks(name):
    check_estimator(getattr(nearkin, name)(), on_skip=None)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("layout", [np.array, sparse.csc_matrix, np.ndarray.tolist])
@pytest.mark.parametrize("several", [False, True])
def test_predictions_equal_scikit_learns(weights, layout, several):
    y = np.column_stack([LABELS, LABELS[::-1]]) if several else LABELS
    ours, theirs = both("KNeighborsClassifier", layout(X), y, n_neighbors=4, weights=weights)
    assert ours.get_params().items() >= theirs.get_params().items()
    assert_array_equal(ours.classes_, theirs.classes_)
    values = X[:, :2] if several else X[:, 0]
    regressors = both("KNeighborsRegressor", layout(X), values, weights=weights)
    for queries in (layout(QUERIES), None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
        assert_allclose(*(model.predict(queries) for model in regressors), strict=True)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_graphs_equal_scikit_learns(mode, queries):
    finders = both("NearestNeighbors", X, radius=1.5, algorithm="brute")
    for ours, theirs in (
        [model.kneighbors_graph(queries, mode=mode) for model in finders],
        [model.radius_neighbors_graph(queries, mode=mode, sort_results=True) for model in finders],
        [model.transform(QUERIES) for model in both("KNeighborsTransformer", X, mode=mode)],
    ):
        assert type(ours) is type(theirs)
        assert_array_equal(ours.indptr, theirs.indptr)
        assert_array_equal(ours.indices, theirs.indices)
        assert_allclose(ours.data, theirs.data)


def test_a_radius_for_each_query():
    model = nearkin.NearestNeighbors().fit([[3], [0], [1]])
    distances, rows = model.radius_neighbors([[0], [9], [3]], [1, 1, 2.5])
    assert [each.tolist() for each in rows] == [[1, 2], [], [0, 2]]
    assert [each.tolist() for each in distances] == [[0, 1], [], [0, 2]]


@pytest.mark.parametrize("frame", [lambda x, n: pd.DataFrame(x, columns=n), pl.DataFrame])
def test_frames_keep_their_column_names(frame):
    model = nearkin.KNeighborsClassifier().fit(frame(X, NAMES), frame({"y": LABELS}, ["y"])["y"])
    expected = nearkin.KNeighborsClassifier().fit(X, LABELS).predict(QUERIES)
    assert model.feature_names_in_.tolist() == NAMES
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame(QUERIES, NAMES)), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(QUERIES, NAMES[::-1]))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(QUERIES)
    assert not hasattr(model.fit(X, LABELS), "feature_names_in_")


def test_grid_search_over_a_pipeline_in_two_processes():
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), home.KNeighborsClassifier()),
            {"kneighborsclassifier__n_neighbors": [1, 7]},
            n_jobs=jobs,
        ).fit(X, LABELS)
        for home, jobs in ((nearkin, 2), (neighbors, 1))
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_calibration():
    ours, theirs = (
        CalibratedClassifierCV(home.KNeighborsClassifier(), cv=3).fit(X, LABELS)
        for home in (nearkin, neighbors)
    )
    assert_allclose(ours.predict_proba(QUERIES), theirs.predict_proba(QUERIES))


@pytest.mark.parametrize(
    "embedding",
    [
        TSNE(metric="precomputed", init="random", perplexity=3, max_iter=250, random_state=0),
        Isomap(metric="precomputed", n_neighbors=8, eigen_solver="dense"),
    ],
)
def test_the_transformer_feeds_embeddings(embedding):
    whole = np.random.default_rng(1).integers(10**4, size=(40, 3)) * 1.0  # for identical distances
    ours, theirs = (
        make_pipeline(home.KNeighborsTransformer(n_neighbors=11), embedding).fit_transform(whole)
        for home in (nearkin, neighbors)
    )
    assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        ([[0, 1], [2, np.nan]], [0, 1], "contains NaN.*row 1, column 1"),
        (sparse.lil_array([[0, 1], [np.inf, 0]]), [0, 1], "infinity.*row 1, column 0"),
        (pd.DataFrame({"a": [0.5, 1], "t": [0, 2**60 + 1]}), [0, 1], "row 1, column 1"),
        ([[0.5, 0], [1, 2**60 + 1]], [0, 1], "row 1, column 1"),
        (np.ma.masked_equal([[0], [1]], 1), [0, 1], "masked"),
        ([[0], [1]], [0, 1, 1], r"inconsistent numbers of samples: \[2, 3\]"),
        ([[0], [1]], [0.5, 1], "Unknown label type"),
        ([[0], [1]], ["a", None], "holds None"),
        ([[0], [1]], pd.Series(["a", None], dtype="string"), "holds <NA>"),
        ([[0], [1]], np.ma.masked_equal([0, 1], 1), "y has masked"),
    ],
)
def test_a_refused_fit_names_the_cause_and_keeps_the_model(rows, y, message):
    model = nearkin.KNeighborsClassifier().fit(X, LABELS)
    before = model.predict(QUERIES)
    with pytest.raises(ValueError, match=message):
        model.fit(rows, y)
    assert_array_equal(model.predict(QUERIES), before)


def test_a_parameter_that_only_equals_a_valid_one_is_refused():
    nearkin.KNeighborsClassifier(3).fit(X, LABELS)
    with pytest.raises(ValueError, match="'n_neighbors' parameter"):
        nearkin.KNeighborsClassifier(3.0).fit(X, LABELS)


def test_refused_queries():
    model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [2]], [0, 1, 1])
    with pytest.raises(ValueError, match=r"contains NaN.*row 1, column 0"):
        model.predict(np.array([[0], [np.nan]]))
    with pytest.raises(ValueError, match="n_neighbors = 4, n_samples_fit = 3"):
        model.kneighbors([[0]], 4)
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        model.predict(None)


def test_a_column_of_labels_is_warned_of():
    with pytest.warns(DataConversionWarning, match="column-vector"):
        assert nearkin.KNeighborsClassifier().fit(X, LABELS[:, None]).predict(X).shape == (80,)


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="it has no such warning")
def test_labels_that_look_like_quantities_are_warned_of():
    with pytest.warns(UserWarning, match="could represent a regression"):
        nearkin.KNeighborsClassifier().fit(X, np.arange(80))


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_changing_the_data_after_fitting_changes_nothing(metric):
    rows, y = X.copy(), X[:, 0].copy()
    model = nearkin.KNeighborsRegressor(metric=metric).fit(rows, y)
    before = model.predict(QUERIES)
    rows[:], y[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), before)


def test_dask_is_not_imported_without_a_dask_array():
    script = (
        "import sys, nearkin\n"
        "nearkin.KNeighborsClassifier(1).fit([[0], [1]], [0, 1]).predict([[0]])\n"
        "assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
