"""The radius estimators give scikit-learn's answers, and those of a count by hand."""

import dask.array as da
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline

import nearkin
from nearkin import RadiusNeighborsClassifier, RadiusNeighborsRegressor, RadiusNeighborsTransformer

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
QUERIES = np.vstack([RANDOM.normal(size=(60, 3)), X[:3], [[9, 9, 9]]])  # 0 to over 64 matches
LABELS = RANDOM.choice(["b", "a", "c"], len(X))
LINE, KINDS = [[0], [1], [2], [4]], ["b", "a", "a", "b"]


def both(name, *fit, **params):
    return [getattr(home, name)(**params).fit(*fit) for home in (nearkin, neighbors)]


@pytest.mark.filterwarnings("ignore:One or more samples")
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("several", [False, True])
def test_predictions_equal_scikit_learns(weights, metric, several):
    y = np.column_stack([LABELS, LABELS[::-1]]) if several else LABELS
    options = {"radius": 1.2, "weights": weights, "metric": metric}
    ours, theirs = both("RadiusNeighborsClassifier", X, y, outlier_label="most_frequent", **options)
    assert ours.get_params().items() >= theirs.get_params().items()
    assert ours.outlier_label_ == theirs.outlier_label_
    regressors = both("RadiusNeighborsRegressor", X, X[:, :2] if several else X[:, 0], **options)
    for queries in (QUERIES, None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
        assert_allclose(*(model.predict(queries) for model in regressors), strict=True)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_the_graph_equals_scikit_learns(mode, layout):
    ours, theirs = (
        model.transform(layout(QUERIES[:60]))
        for model in both("RadiusNeighborsTransformer", layout(X), mode=mode, algorithm="brute")
    )
    assert type(ours) is type(theirs)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="no such setting")
def test_the_graph_is_an_array_if_scikit_learn_is_set_so():
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(RadiusNeighborsTransformer().fit_transform(LINE)) is sparse.csr_array


def test_the_transformer_feeds_dbscan():
    steps = RadiusNeighborsTransformer(radius=0.4), DBSCAN(0.4, metric="precomputed")
    assert_array_equal(make_pipeline(*steps).fit_predict(X), DBSCAN(0.4).fit_predict(X))


def test_a_row_on_the_boundary_votes_and_the_options_of_the_vote_apply():
    def predict(**options):
        return RadiusNeighborsClassifier(2, **options).fit(LINE, KINDS).predict([[0], [4]]).tolist()

    assert predict() == ["a", "a"]
    assert predict(ties="nearest") == ["a", "b"]
    assert predict(weights="softmax") == ["b", "b"]


@pytest.mark.parametrize("ties", ["lowest", "nearest"])
def test_even_votes_fall_as_they_do_with_weights_of_one(ties, monkeypatch):
    monkeypatch.setattr("nearkin.estimators.ragged._BLOCK_MATCHES", 50)
    random = np.random.default_rng(0)
    rows, y = random.integers(30, size=(300, 2)), random.integers(9, size=300)
    queries = random.integers(-5, 35, size=(400, 2))
    for kind, options in [
        (RadiusNeighborsClassifier, {"ties": ties, "outlier_label": 4}),
        (RadiusNeighborsRegressor, {}),
    ]:
        even, weighted = (
            kind(3, weights=each, **options).fit(rows, y).predict(queries)
            for each in ("uniform", np.ones_like)
        )
        assert_array_equal(even, weighted)


def test_threads_change_nothing(monkeypatch):
    model = RadiusNeighborsClassifier(2, weights="distance").fit(X, LABELS)
    expected = model.predict_proba(X + 0.1)
    monkeypatch.setattr("nearkin.estimators.ragged._WORTH_SHARING", 0)
    assert_array_equal(model.predict_proba(X + 0.1), expected)


def test_rows_with_no_neighbour():
    model = RadiusNeighborsClassifier().fit(LINE, KINDS)
    with pytest.raises(ValueError, match=r"No neighbors found for test samples \[1\].*outlier"):
        model.predict([[1], [9]])
    model = RadiusNeighborsClassifier(outlier_label="unknown").fit(LINE, KINDS)
    with pytest.warns(nearkin.NearkinWarning, match="unknown is not in training classes.* 1 row"):
        assert model.predict([[1], [9]]).tolist() == ["a", "unknown"]
    assert model.predict_proba([[9]]).tolist() == [[0, 0]]
    with pytest.warns(nearkin.NearkinWarning, match="predicting NaN.* 1 row"):
        means = RadiusNeighborsRegressor().fit(LINE, [1, 2, 6, 8]).predict([[1], [9]])
    assert_array_equal(means, [3, np.nan])


def test_an_outlier_label_is_not_wrapped_into_a_narrow_type():
    model = RadiusNeighborsClassifier(outlier_label=-1).fit(LINE, np.uint8([0, 1, 1, 0]))
    assert model.predict([[1], [9]]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("y", "outlier", "error", "message"),
    [
        (KINDS, -1, TypeError, "dtype of outlier_label"),
        ([0, 1, 1, 0], [0.5], TypeError, "dtype of outlier_label"),
        ([False, True, True, False], -1, TypeError, "dtype of outlier_label"),
        (KINDS, [["a"]], TypeError, "a scalar"),
        (KINDS, ["a", "b"], ValueError, "length of outlier_label"),
    ],
)
def test_an_unsuitable_outlier_label_is_refused_by_fit(y, outlier, error, message):
    with pytest.raises(error, match=message):
        RadiusNeighborsClassifier(outlier_label=outlier).fit(LINE, y)


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (RadiusNeighborsClassifier(0.8, outlier_label="most_frequent"), LABELS, "predict"),
        (RadiusNeighborsRegressor(0.8, weights="distance"), X[:, 0], "predict"),
        (RadiusNeighborsTransformer(radius=0.8), LABELS, "transform"),
    ],
)
def test_saved_and_grown_models_answer_alike(model, y, method, tmp_path):
    def answer(each):
        result = getattr(each, method)(QUERIES)
        return result.toarray() if sparse.issparse(result) else result

    nearkin.save(model.fit(X, y), tmp_path / "model")
    assert_array_equal(answer(nearkin.load(tmp_path / "model")), answer(model), strict=True)
    if method == "predict":
        grown = sklearn.clone(model).fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
        assert_array_equal(answer(grown), answer(model), strict=True)


def test_dask_queries_are_computed_and_dask_training_rows_refused():
    model = RadiusNeighborsRegressor(3).fit(X, X[:, 0])
    assert_array_equal(model.predict(da.from_array(X, 90)), model.predict(X))
    with pytest.raises(ValueError, match=r"Dask array.*one machine"):
        model.fit(da.from_array(X, 90), X[:, 0])
