"""Every strategy against the oracle."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from searches import KINDS, PAIRS, assert_exact, awkward, index_for, ways, width_for

import nearkin
from nearkin.search.kernels import shortlist
from nearkin.search.strategies import duplicates, guessing, inverted, request, scan, tree
from nearkin.search.strategies.screen import screen

ROW_COUNTS = st.sampled_from([1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 321, 513, 1500, 4097])
WIDTHS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 33, 127, 128, 129, 260])
QUERY_COUNTS = st.sampled_from([1, 2, 3, 8, 9, 17])
KS = st.sampled_from([1, 2, 10, 15, 16, 17, 64, 65, 300])
SEEDS = st.integers(0, 2**32)
DATA = st.sampled_from(list(KINDS))
FLOATS = st.sampled_from([np.float32, np.float64])


@pytest.mark.parametrize(("way", "metric"), PAIRS)
@settings(max_examples=40)
@given(DATA, SEEDS, ROW_COUNTS, QUERY_COUNTS, WIDTHS, KS, FLOATS, st.sampled_from([1.5, 3]))
def test_search(way, metric, kind, seed, rows, queries, width, k, dtype, p):
    width = width_for(way, width)
    X, new = awkward(kind, seed, min(rows, 150_000 // width), queries, width, dtype)
    found = index_for(way, X, metric, p=p).search(new, min(k, len(X)))
    assert_exact(found, X, new, metric, p)


@pytest.mark.parametrize("way", ways("cosine"))
@settings(max_examples=40)
@given(
    DATA,
    SEEDS,
    st.sampled_from([0.05, 0.5, 0.9]),
    st.booleans(),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_search_self_with_masks_and_groups(way, kind, seed, share, grouped, metric):
    X, _ = awkward(kind, seed, 900, 1, 20)
    random = np.random.default_rng(seed)
    where, rows = random.random(900) < share, random.integers(900, size=9)
    groups = random.integers(4, size=900) if grouped else np.arange(900)
    index = index_for(way, X, metric)
    for _ in range(2):  # an index in repeated use is planned differently
        found = index.search_self(5, rows=rows, where=where, groups=groups if grouped else None)
        assert_exact(found, X, X[rows], metric, allowed=where & (groups != groups[rows, None]))


@pytest.mark.parametrize("way", ways("cosine"))
@settings(max_examples=20)
@given(DATA, SEEDS, st.sampled_from([0, 5, 63, 64, 1199]), st.sampled_from(["euclidean", "cosine"]))
def test_within(way, kind, seed, rank, metric):
    X, new = awkward(kind, seed, 1200, 4, 18)
    matrix = oracle.distances(X, new, metric)
    radius = np.sort(matrix[1])[rank]
    distances, rows, starts = index_for(way, X, metric).within(new, radius)
    for query, all_distances in enumerate(matrix):
        expected = np.argsort(all_distances, kind="stable")[: np.sum(all_distances <= radius)]
        own = slice(starts[query], starts[query + 1])
        np.testing.assert_array_equal(rows[own], expected)
        np.testing.assert_array_equal(distances[own], all_distances[expected])


@pytest.mark.parametrize(
    ("way", "metric"),
    [pair for pair in PAIRS if pair[0] in ("tree", "screen", "projection", "inverted")],
)
@settings(max_examples=60)
@given(DATA, SEEDS, WIDTHS, FLOATS)
def test_bounds_enclose_the_distance(way, metric, kind, seed, width, dtype):
    """With k equal to the row count nothing is dropped, so the shortlist shows every bound."""
    X, new = awkward(kind, seed, 20, 2, width_for(way, width), dtype)
    made = []

    def record(*arguments, **options):
        made.append(shortlist.shortlists(*arguments, **options))
        made[-1].entries[:] = np.nan
        return made[-1]

    with pytest.MonkeyPatch.context() as patch:
        for module in (screen, tree, inverted):
            patch.setattr(module, "shortlists", record)
        patch.setattr(duplicates, "are_common", lambda *_: False)
        patch.setattr(inverted, "_RARE", 0)
        index_for(way, X, metric, p=3).search(new[1], len(X))

    lists = made[-1]
    lower, upper, rows = lists.entries[0, :, : len(X)]
    distances = oracle.distances(X, new[1], metric, p=3)[0, rows.view(np.int32)]
    true = (np.sqrt(2 * distances) if lists.units.chord else distances) * lists.units.factor
    assert (lower <= true).all()
    assert ((true / (1 + 2.0**-20) <= upper) | (upper >= lists.units.trusted)).all()


@pytest.mark.parametrize("way", ["scan", "tree", "screen"])
@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float16, ">f4"]
)
def test_stored_types(way, dtype):
    random = np.random.default_rng(0)
    values = random.normal(size=(400, 13)) * 10.0 ** random.integers(-7, 2, (400, 13))
    X = (np.abs(values) if np.dtype(dtype).kind == "u" else values).astype(dtype)
    X = values > 0 if dtype is bool else X
    new = random.normal(size=(5, 13))
    index = index_for(way, X)
    assert_exact(index.search(new, 6), X, new)
    assert index.take([0]).itemsize <= X.itemsize


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = values[np.isfinite(values), None]
    assert_exact(nearkin.Index(X).search([[0.3]], len(X)), X, [[0.3]])


@pytest.mark.parametrize(
    "arrange", [np.asfortranarray, lambda X: np.repeat(X, 2, 1)[:, ::2], np.ndarray.tolist]
)
def test_memory_order_and_lists(arrange):
    X, new = awkward("gaussian", 0, 200, 5, 11)
    assert_exact(nearkin.Index(arrange(X)).search(arrange(new), 4), X, new)


@pytest.mark.parametrize("way", ["scan", "tree"])
def test_haversine(way):
    random = np.random.default_rng(0)
    X = random.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (3000, 2))
    X[:500] = X[0] + random.normal(size=(500, 2)) * 1e-9
    new = np.vstack([X[:3], [[0, np.pi], [0, -np.pi], [np.pi / 2, 1]], -X[-3:]])
    assert_exact(index_for(way, X, "haversine").search(new, 8), X, new, "haversine")


def test_haversine_gives_the_distance_from_paris_to_new_york():
    paris, new_york = np.radians([[48.8566, 2.3522], [40.7128, -74.0060]])
    found = nearkin.Index([paris], "haversine").search(new_york, 1)
    assert found.distances.item() * 6371 == pytest.approx(5837, abs=2)


@pytest.mark.parametrize("way", ways("euclidean"))
@pytest.mark.parametrize("queries", [1, 5, 300])
def test_work_cut_into_many_tasks(way, queries, monkeypatch):
    monkeypatch.setattr(request, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(request, "_LONGEST_CALL", 1e-4)
    monkeypatch.setattr("nearkin.search.kernels.pool.thread_count", lambda _: 3)
    X, new = awkward("ties", 1, 1500, queries, 18)
    done = []
    assert_exact(index_for(way, X).search(new, 20, progress=done.append), X, new)
    assert sum(done) == queries


def test_very_large_k_with_rules():
    X, _ = awkward("ties", 0, 3 * scan.LARGEST_COLLECTED, 1, 3)
    where, groups = np.arange(len(X)) % 5 > 0, np.arange(len(X)) % 3
    index = nearkin.Index(X[:-10])
    index.add(X[-10:])
    found = index.search_self(scan.LARGEST_COLLECTED + 1, rows=[0, 1], where=where, groups=groups)
    assert_exact(found, X, X[:2], allowed=where & (groups != groups[:2, None]))


def test_sparse_rows_with_a_billion_columns_are_never_made_dense():
    X, new = awkward("mostly zero", 0, 500, 6, 64)

    def spread(rows):
        rows = sparse.csr_array(rows)
        return sparse.csr_array(
            (rows.data, rows.indices * 2**24, rows.indptr), (rows.shape[0], 2**30)
        )

    found = nearkin.Index(spread(X), "cosine", strategy="inverted").search(spread(new), 5)
    np.testing.assert_allclose(found.distances, oracle.search(X, new, 5, "cosine")[0], atol=1e-15)


def test_unsorted_and_repeated_sparse_entries_add_up_and_stay_untouched():
    X = sparse.csr_array(([1.0, 2.0, 3.0, 0.0], [2, 0, 2, 1], [0, 3, 4]), (2, 3))
    assert_exact(nearkin.Index(X).search([1, 1, 1], 2), [[2, 0, 4], [0, 0, 0]], [1, 1, 1])
    assert X.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("odd_value", [255, 256, -1, 7 + 1e-12, 2**32 + 7])
def test_whole_numbers_are_stored_as_bytes_only_if_all_fit(dtype, odd_value):
    X = np.random.default_rng(0).integers(256, size=(33_000, 64)).astype(dtype)
    X[20_001, 3] = odd_value
    index = nearkin.Index(X)
    assert_exact(index.search(X[20_001] + 0.25, 2), X, X[20_001] + 0.25)
    assert (index._store.snapshot().segments[0].data.dtype == np.uint8) == (
        X[20_001, 3] in (7, 255)
    )
    np.testing.assert_array_equal(index.take([20_001]), X[[20_001]], strict=True)


@pytest.mark.parametrize("way", ["screen", "projection", "inverted"])
@pytest.mark.parametrize("kind", ["gaussian", "ties", "repeats"])
@pytest.mark.parametrize("deviations", [guessing._DEVIATIONS, -1])  # the second guesses too low
def test_large_k_starts_from_a_guess(way, kind, deviations, monkeypatch):
    monkeypatch.setattr(guessing, "_DEVIATIONS", deviations)
    X, _ = awkward(kind, 0, 3000, 1, 20)
    rows, groups, where = np.arange(40), np.arange(3000) % 7, np.arange(3000) % 10 > 0
    found = index_for(way, X).search_self(40, rows=rows, groups=groups, where=where)
    assert_exact(found, X, X[rows], allowed=where & (groups != groups[rows, None]))


@pytest.mark.parametrize(("way", "metric"), [pair for pair in PAIRS if "sparse" not in pair[0]])
@pytest.mark.parametrize("kind", ["low rank", "repeats"])
def test_one_point_after_another(way, metric, kind, monkeypatch):
    monkeypatch.setattr(request, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr("nearkin.search.store.segment._SCANNING_PATIENCE", 1e-4)
    X, new = awkward(kind, 0, 4000, 12, 20, np.float32)
    new[5] = 0
    index = index_for(way, X, metric, p=3)
    found = [index.search(point, 70) for point in new]
    together = nearkin.Neighbors(*map(np.vstack, zip(*found, strict=True)))
    assert_exact(together, X, new, metric, p=3)
    with pytest.raises(ValueError, match="nan at row 0, column 0"):
        index.search(new[0] * np.nan, 70)
    assert_exact(index.search(new[1], 70), X, new[1], metric, p=3)


@pytest.mark.parametrize("width", [63, 64, 65, 79, 4096, 4097])
def test_rows_of_bytes_give_the_same_bits_for_whole_and_other_queries(width):
    random = np.random.default_rng(width)
    X = random.integers(256, size=(70, width), dtype=np.uint8)
    X[0], X[1] = 0, 255
    new = X[:7].astype(float)
    new[2, -1], new[3, 0], new[4, width // 2], new[5, -2] = 0.5, 256, -1, 1e-300
    assert_exact(index_for("scan", X).search(new, 70), X, new)
