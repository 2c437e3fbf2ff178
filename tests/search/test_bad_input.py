import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import nearkin

X = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev", "jaccard"])
def test_values_that_are_not_finite_are_located(value, dtype, metric):
    bad = X.astype(dtype)
    bad[2, 1] = value
    place = f"has {value} at row 2, column 1"
    with pytest.raises(ValueError, match=f"X {place}"):
        nearkin.Index(bad, metric)
    with pytest.raises(ValueError, match=f"queries {place}"):
        nearkin.Index(X, metric).search(bad, 1)
    with pytest.raises(ValueError, match=f"X_new {place}"):
        nearkin.knn(X, [0, 1, 2], bad, 1, metric=metric)
    for new in (X, X[0], X[0] * 0):
        with pytest.raises(ValueError, match=f"X_train {place}"):
            nearkin.knn(bad, [0, 1, 2], new, 1, metric=metric)


def test_a_bad_value_is_located_in_large_and_sparse_data():
    bad = np.zeros((300_000, 4), np.float32)
    bad[250_001, 3] = np.nan
    for rows in (bad, bad.astype(float), sparse.csr_array(bad)):
        with pytest.raises(ValueError, match="row 250001, column 3"):
            nearkin.Index(rows)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nearkin.Index([1, 2, 3]), ValueError, r"shape \(3,\): give a 2-D"),
        (lambda: nearkin.Index(np.zeros((2, 2, 2))), ValueError, r"shape \(2, 2, 2\)"),
        (lambda: nearkin.Index(np.zeros((0, 2))), ValueError, "at least one row"),
        (lambda: nearkin.Index(np.zeros((2, 0))), ValueError, "at least one column"),
        (lambda: nearkin.Index([[1, 2], [3]]), ValueError, "different lengths"),
        (lambda: nearkin.Index([["a"]]), TypeError, "give real numbers"),
        (lambda: nearkin.Index([[1, None]]), TypeError, "holds None"),
        (lambda: nearkin.Index([[1j]]), TypeError, "complex"),
        (lambda: nearkin.Index([[1e305]]), ValueError, "rescale"),
        (lambda: nearkin.Index(np.ma.masked_less(X, 1)), ValueError, "masked"),
        (lambda: nearkin.Index(X, "euclid"), ValueError, "'euclid': choose one of euclidean"),
        (lambda: nearkin.Index(X, "minkowski", p=0), ValueError, "p is 0"),
        (lambda: nearkin.Index(X, "haversine"), ValueError, "4 columns"),
        (lambda: nearkin.Index([[1e9, 0]], "haversine"), ValueError, "radians"),
        (lambda: nearkin.Index(X, n_jobs=0), ValueError, "n_jobs is 0"),
        (lambda: nearkin.Index(X, "hamming", strategy="tree"), ValueError, "auto or one of scan"),
        (lambda: nearkin.Index(X).search([1, 2], 1), ValueError, "2 columns but .* 4"),
        (lambda: nearkin.Index(X).search(X, 0), ValueError, "k is 0"),
        (lambda: nearkin.Index(X).search(X, 2.5), TypeError, "k is 2.5"),
        (lambda: nearkin.Index(X).search(X, True), TypeError, "k is True"),
        (lambda: nearkin.Index(X).search(X, 5), ValueError, "k is 5 but there are only 3 rows"),
        (lambda: nearkin.Index(X).search(X, 2, where=X[:, 0] < 1), ValueError, "only 1 rows where"),
        (lambda: nearkin.Index(X).search(X, 1, where=[0, 1, 2]), ValueError, "boolean mask"),
        (lambda: nearkin.Index(X).search_self(3), ValueError, "only 2 rows once"),
        (lambda: nearkin.Index(X).search_self(2, groups=list("aab")), ValueError, "only 1 rows"),
        (lambda: nearkin.Index(X).search_self(1, groups=[1]), ValueError, "each of the 3 rows"),
        (lambda: nearkin.Index(X).search_self(1, rows=[3]), ValueError, "no row 3"),
        (lambda: nearkin.Index(X).within(X, -1), ValueError, "radius is -1"),
        (lambda: nearkin.Index(X).add([1, 2]), ValueError, "2 columns"),
        (lambda: nearkin.Index(X).remove([-1]), ValueError, "no row -1"),
        (lambda: nearkin.Index(X).remove([0.5]), TypeError, "row numbers"),
        (lambda: nearkin.knn(X, [0, 1], X, 1), ValueError, "3 rows but y_train has 2"),
        (lambda: nearkin.knn(X, X, X, 1), ValueError, "one label for each row"),
        (lambda: nearkin.knn(X, [0, 1, 2], [1], 1), ValueError, "X_new has 1 columns"),
        (lambda: nearkin.knn(X, [0, 1, 2], X[0], 4), ValueError, "k is 4 but there are only 3"),
        (lambda: nearkin.knn(X, [0, 1, None], X[0], 3), ValueError, "k is 3 but only 2"),
        (lambda: nearkin.knn(X, [0, 1, 2], X, 1, weights="far"), ValueError, "weights 'far'"),
        (lambda: nearkin.knn(X, [0, 1, 2], X, 1, ties="first"), ValueError, "ties 'first'"),
        (lambda: nearkin.euclidean_distance([1], [1, 2]), ValueError, "equal length"),
    ],
)
def test_the_error_names_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_no_queries_give_no_results():
    index = nearkin.Index(X)
    assert index.search(X[:0], 2).rows.shape == index.search_self(2, rows=[]).rows.shape == (0, 2)
    assert index.within(X[:0], 1).starts.tolist() == [0]
    assert nearkin.knn(X, list("abc"), X[:0], 2).shape == (0,)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("rows", [3, 200_000])
@pytest.mark.parametrize("other", [0, 1e300])
def test_a_huge_value_is_refused_for_one_query_too(metric, rows, other):
    plain, labels = np.full((rows, 4), other, float), np.arange(rows)
    huge = plain.copy()
    huge[2, 1] = 1.01e300
    with pytest.raises(ValueError, match=r"queries has 1\.01e\+300 at row 0, column 1"):
        nearkin.Index(plain, metric).search(huge[2], 1)
    with pytest.raises(ValueError, match=r"X_new has 1\.01e\+300 at row 0, column 1"):
        nearkin.knn(plain, labels, huge[2], 1, metric=metric)
    with pytest.raises(ValueError, match=r"X_train has 1\.01e\+300 at row 2, column 1"):
        nearkin.knn(huge, labels, plain[0], 1, metric=metric)


def test_a_distance_that_overflows_is_refused():
    index = nearkin.Index([[1e200] * 50, [0] * 50], "minkowski", p=0.01)
    for call in (lambda: index.search([0] * 50, 2), lambda: index.within([0] * 50, np.inf)):
        with pytest.raises(ValueError, match="too large for float64"):
            call()


def test_a_sparse_array_over_the_row_limit_is_refused_before_it_is_converted():
    tall = sparse.coo_array(([1.0], ([0], [0])), (2**31 - 1, 2))
    tracemalloc.start()
    with pytest.raises(ValueError, match="over the limit"):
        nearkin.Index(tall)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize("latitude", [51.5, -1.58])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_a_latitude_in_degrees_is_refused(latitude, layout):
    good, bad = np.array([[0.9, 3.0], [0.1, -40]]), layout([[0.9, 3.0], [latitude, 0.1]])
    index = nearkin.Index(good, "haversine")
    for call in (
        lambda: nearkin.Index(bad, "haversine"),
        lambda: index.search(bad, 1),
        lambda: index.within(bad, 1),
        lambda: index.add(bad),
        lambda: nearkin.knn(bad, [0, 1], good[0], 1, metric="haversine"),
        lambda: nearkin.knn(good, [0, 1], bad, 1, metric="haversine"),
    ):
        with pytest.raises(ValueError, match=f"latitude of {latitude} at row 1.*radians"):
            call()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_poles_are_latitudes(dtype):
    poles = np.radians(np.array([[90, 0], [-90, 0]], dtype))
    assert nearkin.Index(poles, "haversine").search(poles, 1).rows.tolist() == [[0], [1]]


def test_a_saved_index_with_any_latitude_still_loads():
    state = nearkin.Index([[0, 0], [1, 1]], "haversine").__getstate__()
    index = nearkin.Index.__new__(nearkin.Index)
    index.__setstate__(state | {"data": np.array([[51.5, 0.1], [1, 1]])})
    assert pickle.loads(pickle.dumps(index)).search([1, 1], 2).rows.tolist() == [[1, 0]]
