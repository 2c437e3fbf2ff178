"""Inputs on which other libraries go wrong, alone and among many far-away rows."""

import numpy as np
import pytest
from scipy import sparse
from searches import PAIRS, assert_exact, awkward, index_for, ways, width_for

import nearkin
from nearkin.search.kernels import subnormals

T = 1_750_000_000
CASES = {  # type, other cells, column 0, the query's column 0, a step to far away, rows, distances
    "offset": (np.float32, 4096, [4099, 4098, 4097], 4096, 10, [2, 1, 0], [1, 2, 3]),
    "timestamps": (np.float64, 0, [T + 7, T + 4, T + 1], T, 1e6, [2, 1, 0], [1, 4, 7]),
    "narrowing": (
        np.float64,
        1,
        [1 + 3e-9, 1 + 2e-9, 1 + 1e-9],
        1,
        1,
        [2, 1, 0],
        [1e-9, 2e-9, 3e-9],
    ),
    "bytes": (np.uint8, 0, [250, 26, 7], 10, 28, [2, 1, 0], [3, 16, 240]),
    "ties": (np.float64, 0, [2, -2, 2, 1], 0, 10, [3, 0, 1], [1, 2, 2]),
} | {
    f"scale {s}": (dtype, 0, [3 * s, 2 * s, s], 0, far, [2, 1, 0], [s, 2 * s, 3 * s])
    for dtype, s, far in [
        (np.float32, 1e20, 1e21),
        (np.float32, 1e-25, 1),
        (np.float32, 1e-25, 1e-24),
        (np.float64, 1e160, 1e161),
        (np.float64, 1e-170, 1e-169),
        (np.float64, 1e-320, 1),
    ]
}


def embedded(dtype, base, column, query, step, far_rows):
    X = np.full((len(column) + far_rows, 16), base, dtype)
    X[:, 0] = [*column, *[query] * far_rows]
    X[len(column) :] += (np.random.default_rng(0).integers(3, 9, (far_rows, 16)) * step).astype(
        dtype
    )
    return X, np.array([query, *[base] * 15], dtype)


@pytest.mark.parametrize("far_rows", [0, 3000])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("case", CASES)
def test_known_answer(case, metric, far_rows):
    *recipe, rows, distances = CASES[case]
    X, query = embedded(*recipe, far_rows)
    for way in ways(metric):
        wider = np.pad(X, [(0, 0), (0, 16 * (way == "projection"))])
        found = index_for(way, wider, metric).search(
            np.resize(np.pad(query, (0, 16)), wider.shape[1]), 3
        )
        assert found.rows.tolist() == [rows], way
        np.testing.assert_allclose(
            found.distances, [distances], rtol=1e-3 if "320" in case else 1e-6
        )


@pytest.mark.parametrize("way", ways("minkowski"))
def test_large_minkowski_power(way):
    X, query = embedded(np.float64, 0, [900, 800, 700], 0, 1000, 3000)
    found = index_for(way, X, "minkowski", p=120).search(query, 3)
    assert (found.rows.tolist(), found.distances.tolist()) == ([[2, 1, 0]], [[700, 800, 900]])


@pytest.mark.parametrize(("way", "metric"), PAIRS)
@pytest.mark.parametrize("size", [1, 1e200, 1e-200])
def test_distance_to_self_is_zero(way, metric, size):
    X = awkward("gaussian", 0, 600, 1, 40)[0] * size
    X = np.maximum(X, 0) if metric == "jaccard" else X  # or every row would be the same set
    found = index_for(way, X, metric, p=3).search(X[:40], 1)
    assert found.rows.ravel().tolist() == list(range(40))
    assert not found.distances.any()


def test_integers_that_float64_would_round_are_refused():
    X = np.zeros((3, 16), np.int64)
    X[:, 5] = T * 10**9 + np.array([30, 20, 10])
    for rows in (X, X.tolist(), [[0.5, *row[1:]] for row in X.tolist()]):
        with pytest.raises(ValueError, match="row 0, column 5: float64 cannot hold it"):
            nearkin.Index(rows)
    with pytest.raises(ValueError, match="row 0, column 5"):
        nearkin.Index(np.zeros((3, 16))).search(X, 1)


def test_large_integers_that_float64_holds_are_searched():
    X = (T + np.array([[3], [2], [1]])) * 10**9
    assert nearkin.Index(X).search([T * 10**9], 3).distances.tolist() == [[1e9, 2e9, 3e9]]


@pytest.mark.parametrize("way", ways("euclidean"))
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ties_are_stable(way, n_jobs):
    X, new = awkward("ties", 0, 1500, 50, width_for(way, 16), np.float32)
    index = index_for(way, X, n_jobs=n_jobs)
    many = index.search(new, 120)
    assert_exact(many, X, new)
    np.testing.assert_array_equal([index.search(one, 5).rows[0] for one in new], many.rows[:, :5])


@pytest.mark.parametrize("way", ways("euclidean"))
def test_a_row_is_left_out_by_its_number(way):
    X, _ = embedded(np.float64, 0, [5, 5, 5, 5, 9, 20], 0, 100, 500)
    found = index_for(way, np.pad(X, [(0, 0), (0, 4)])).search_self(2)
    assert found.rows[:6].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1], [4, 0]]


@pytest.mark.parametrize("way", ["tree", "screen", "inverted"])
def test_copies_of_a_row_are_not_each_measured(way):
    X, new = awkward("repeats", 0, 20_000, 9, 4)
    index = index_for(way, X)
    assert_exact(index.search(new, 70), X, new)
    ((_, next_copy),) = index._store.snapshot().segments[0]._whole._built.values()
    assert np.sum(next_copy >= 0) == len(X) - len(np.unique(X, axis=0))


@pytest.mark.parametrize("way", ways("cosine"))
def test_zero_vectors_are_at_distance_one(way):
    X = np.abs(awkward("gaussian", 0, 2000, 1, 20)[0])
    X[[7, 900]] = 0
    found = index_for(way, X, "cosine").search([-X[0], X[7]], 2)
    assert (found.rows.tolist(), found.distances.tolist()) == ([[7, 900], [0, 1]], [[1, 1], [1, 1]])


@pytest.mark.parametrize("way", ways("cosine"))
def test_an_exact_copy_beats_nearly_parallel_rows(way):
    random = np.random.default_rng(0)
    X = (random.normal(size=32) + random.normal(size=(3000, 32)) * 1e-4).astype(np.float32)
    assert index_for(way, X, "cosine").search(X[1234], 3).rows[0, 0] == 1234


@pytest.mark.parametrize("way", ways("euclidean"))
def test_changing_the_array_later_changes_nothing(way):
    X, new = awkward("gaussian", 0, 500, 5, 20)
    if way in ("inverted", "sparse scan"):
        given = sparse.csr_array(X)
        changing = given.data
    else:
        changing = X.copy()
        given = changing.view()
        given.flags.writeable = False
    index = nearkin.Index(given, strategy=way.split()[-1])
    changing[:] = 0
    assert_exact(index.search(new, 3), X, new)


@pytest.mark.parametrize("way", ways("euclidean"))
def test_exactly_k_rows_are_allowed(way):
    index = index_for(way, np.arange(3.0)[:, None] * np.ones(17))
    assert index.search_self(2, rows=[0], where=[False, True, True]).rows.tolist() == [[1, 2]]


@pytest.mark.skipif(not subnormals.FLUSHING, reason="needs a CPU that can flush to zero")
@pytest.mark.parametrize("way", ["auto", "tree", "screen", "inverted"])
@pytest.mark.parametrize(
    ("dtype", "unit"), [(np.float16, 1e-5), (np.float32, 1e-40), (np.float64, 1e-310)]
)
@pytest.mark.parametrize("queries", [1, 2000])
def test_flush_to_zero_changes_nothing(way, dtype, unit, queries):
    X = np.array([0, 3 * unit, 5 * unit, *range(1, 2000)], dtype)[:, None]
    new = np.full((queries, 1), 4.9 * unit, dtype)
    X = sparse.csr_array(X.astype(np.promote_types(dtype, "f4"))) if way == "inverted" else X
    expected = nearkin.Index(X).search(new, 3)
    before = subnormals.set_flushing(subnormals.FLUSHING)
    try:
        found = nearkin.Index(X, strategy=way).search(new, 3)
        label = nearkin.knn(X, np.arange(X.shape[0]), new[0], 1)
        still_flushing = subnormals.is_flushing()
    finally:
        subnormals.set_flushing(before)
    assert (found.rows == [2, 1, 0]).all()
    np.testing.assert_array_equal(found.distances, expected.distances)
    assert (label, still_flushing) == (2, True)
