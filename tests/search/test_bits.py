"""Rows of zeros and ones, under hamming and jaccard."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from searches import assert_exact, index_for

import nearkin

pytestmark = pytest.mark.parametrize("metric", ["hamming", "jaccard"])


def flags(rows, width, density=0.3, seed=0):
    return np.random.default_rng(seed).random((rows, width)) < density


@pytest.mark.parametrize("way", ["scan", "screen"])
@settings(max_examples=40)
@given(
    st.sampled_from([1, 31, 33, 513, 1500]),
    st.sampled_from([1, 2, 9]),
    st.sampled_from([1, 7, 32, 63, 64, 65, 166, 1030]),
    st.sampled_from([0.01, 0.5, 0.99]),
    st.sampled_from([1, 10, 70]),
    st.sampled_from([bool, np.uint8, np.int64, np.float32]),
)
def test_search(metric, way, rows, queries, width, density, k, dtype):
    X, new = flags(rows, width, density).astype(dtype), flags(queries, width, density, 1)
    found = index_for(way, X, metric).search(new, min(k, rows))
    assert_exact(found, X, new, metric)


def test_distances_are_scipys(metric):
    X = flags(50, 77)
    X[:2] = False
    found = nearkin.Index(X, metric).search(X, 50)
    np.testing.assert_allclose(found.distances, np.sort(cdist(X, X, metric)), atol=1e-15)


@pytest.mark.parametrize("way", ["scan", "screen"])
def test_queries_and_added_rows_may_hold_other_values(metric, way):
    X = flags(700, 100)
    odd = X[:9] * np.random.default_rng(0).choice([1, 1, 1, 0.5, -1, 2], (9, 100))
    index = index_for(way, X, metric)
    assert_exact(index.search(odd, 6), X, odd, metric)
    assert_exact(index.search(sparse.csr_array(odd), 6), X, odd, metric)
    for more in (X[:20], sparse.csr_array(X[:3]), odd, np.tile(odd, (50, 1))):
        index.add(more)
        X = np.vstack([X, more.toarray() if sparse.issparse(more) else more])
        own = np.array([0, len(X) - 1, 5])
        others = np.arange(len(X)) != own[:, None]
        assert_exact(index.search_self(6, rows=own), X, X[own], metric, allowed=others)
    np.testing.assert_array_equal(index.take(np.arange(len(X))), X, strict=True)


def test_rows_are_kept_as_bits_and_few_are_measured(metric):
    X = flags(20_000, 1024)
    nearkin.Index(X, metric).search(X[:200], 5)  # compiles
    tracemalloc.start()
    index = nearkin.Index(X, metric)
    index.search(X[:200], 5)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < X.nbytes / 3
    assert index.counters.measured < 200 * 50


def test_copies_masks_and_groups(metric):
    X = flags(12, 40)[np.random.default_rng(0).integers(12, size=3000)]
    where, groups, own = np.arange(3000) % 3 > 0, np.arange(3000) % 7, np.arange(40)
    found = index_for("screen", X, metric).search_self(200, rows=own, where=where, groups=groups)
    assert_exact(found, X, X[own], metric, allowed=where & (groups != groups[own, None]))


def test_saved_and_mapped(metric, tmp_path):
    X = flags(3000, 70)
    index = nearkin.Index(X, metric)
    nearkin.save(index, tmp_path / "bits.nearkin")
    mapped = nearkin.load(tmp_path / "bits.nearkin", memory_map=True)
    for each in (pickle.loads(pickle.dumps(index)), mapped):
        assert each.plan(1000, 4).strategy == "screen"
        assert_exact(each.search(X[:60], 4), X, X[:60], metric)
