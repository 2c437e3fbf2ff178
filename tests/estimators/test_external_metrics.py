"""Metrics that scikit-learn measures, and our selection over them."""

import pickle

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

from nearkin import KNeighborsClassifier, NearestNeighbors
from nearkin.estimators import external

RANDOM = np.random.default_rng(0)
NAMES = {name for names in neighbors.VALID_METRICS.values() for name in names} - {"precomputed"}
BOOLEAN = {
    "dice",
    "jaccard",
    "rogerstanimoto",
    "russellrao",
    "sokalmichener",
    "sokalsneath",
    "yule",
}
TIED = RANDOM.integers(3, size=(70, 3)).astype(float)


def city_blocks(a, b):
    return np.abs(a - b).sum()


PARAMS = {
    "seuclidean": {"V": np.arange(1.0, 7)},
    "mahalanobis": {"VI": np.eye(6) + 0.1},
    "minkowski": {"w": np.arange(1.0, 7)},
    "pyfunc": {"func": city_blocks},
}


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(external, "_BLOCK_DISTANCES", 500)


@pytest.mark.parametrize(
    "metric", [*sorted(NAMES), city_blocks, DistanceMetric.get_metric("canberra")]
)
def test_every_metric_gives_scikit_learns_distances(metric):
    X = np.random.default_rng(1).normal(size=(60, 2 if metric == "haversine" else 6)) / 3
    if metric in BOOLEAN:
        X = (X > 0) | np.eye(6, dtype=bool)[np.arange(60) % 6]
    if metric == "nan_euclidean":
        X[::3, 0] = np.nan
    options = {"metric": metric, "metric_params": PARAMS.get(metric)}
    ours = pickle.loads(pickle.dumps(NearestNeighbors(**options).fit(X[:40])))
    theirs = neighbors.NearestNeighbors(**options).fit(X[:40])
    assert ours.effective_metric_params_.keys() == theirs.effective_metric_params_.keys()
    for queries in (X[40:], None):
        assert_allclose(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0])


def every_cell_stored(matrix):
    count = len(matrix)
    cells = matrix[:, ::-1].ravel(), np.tile(np.arange(count)[::-1], count)
    return sparse.csr_array((*cells, np.arange(count + 1) * count))


MATRIX = oracle.distances(TIED, TIED, "manhattan")
ROUTES = [(city_blocks, TIED), ("precomputed", MATRIX), ("precomputed", every_cell_stored(MATRIX))]


@pytest.mark.parametrize(("metric", "X"), ROUTES)
def test_ties_go_to_the_lowest_row(metric, X):
    index = external.ExternalIndex(X, metric, {})
    assert_array_equal(index.search(X, 9), oracle.search(TIED, TIED, 9, "manhattan"))
    others = ~np.eye(70, dtype=bool)
    assert_array_equal(index.search_self(9), oracle.search(TIED, TIED, 9, "manhattan", 2, others))

    rows, where, groups = np.arange(69, 0, -3), np.arange(70) % 4 > 0, np.arange(70) % 5
    allowed = where & (groups[rows, None] != groups)
    assert_array_equal(
        index.search_self(9, rows=rows, where=where, groups=groups),
        oracle.search(TIED, TIED[rows], 9, "manhattan", 2, allowed),
    )

    distances, nearest = oracle.search(TIED, TIED, 70, "manhattan")
    matches = index.within(X, 1)
    assert_array_equal(matches.rows, nearest[distances <= 1])
    assert_array_equal(np.diff(matches.starts), (distances <= 1).sum(axis=1))


def test_a_sparse_graph_offers_only_its_stored_cells():
    graph = sparse.csr_array([[0, 2.0, 1], [2, 0, 0], [1, 5, 0]])
    model = NearestNeighbors(metric="precomputed").fit(graph)
    assert model.kneighbors(None, 1)[1].tolist() == [[2], [0], [0]]
    with pytest.raises(ValueError, match=r"have only 1 \(row 1"):
        model.kneighbors(None, 2)


def test_undefined_distances_come_last_and_cannot_be_weights():
    X = [[np.nan, 1], [5, np.nan], [np.nan, 2], [1, 1]]
    model = KNeighborsClassifier(4, metric="nan_euclidean").fit(X, [0, 1, 0, 1])
    assert model.kneighbors([[0, np.nan]])[1].tolist() == [[3, 1, 0, 2]]
    with pytest.raises(ValueError, match="a neighbour has a weight of NaN"):
        model.set_params(weights="distance").predict([[0, np.nan]])


def test_narrow_integers_do_not_wrap_in_a_function():
    model = NearestNeighbors(n_neighbors=3, metric=city_blocks).fit(np.uint8([[250], [26], [7]]))
    assert model.kneighbors(np.uint8([[10]]))[0].tolist() == [[3, 16, 240]]


def test_refusals_at_fit():
    with pytest.raises(TypeError, match="'seuclidean' does not work with the metric_params"):
        NearestNeighbors(metric="seuclidean").fit(TIED)
    with pytest.raises(ValueError, match="masked"):
        NearestNeighbors(metric="canberra").fit(np.ma.masked_equal(TIED, 1))
    assert not hasattr(KNeighborsClassifier(metric="precomputed"), "partial_fit")


@pytest.mark.parametrize(
    ("X", "message"), [(np.ones((2, 3)), "must be square"), (-np.ones((2, 2)), "Negative values")]
)
def test_bad_precomputed_distances(X, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(metric="precomputed").fit(X)
