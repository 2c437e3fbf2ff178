import numpy as np
import pytest
from scipy import sparse

import nearkin

X = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev", "hamming"])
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
    for rows in (bad, sparse.csr_array(bad)):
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
