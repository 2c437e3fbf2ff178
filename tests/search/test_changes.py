"""Adding and removing rows, memory maps, and use from several threads."""

import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from searches import assert_exact, awkward, index_for, ways

import nearkin
from nearkin.search import mapped


@pytest.mark.parametrize("way", ways("euclidean"))
@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 7, 150]), st.sampled_from([0, 1e6]), st.booleans()),
        max_size=6,
    )
)
def test_changes_equal_a_fresh_index(way, steps):
    random = np.random.default_rng(0)
    X = random.integers(4, size=(200, 18)).astype(np.uint8)
    index, present = index_for(way, X), np.ones(200, bool)
    for count, offset, remove in steps:
        more = random.normal(size=(count, 18)) + offset
        assert index.add(more).tolist() == list(range(len(X), len(X) + count))
        X, present = np.vstack([X, more]), np.append(present, [True] * count)
        if remove:
            gone = random.choice(np.flatnonzero(present), 20, replace=False)
            index.remove(gone)
            present[gone] = False
        assert_exact(index.search(X[[0, -1]], 5), X, X[[0, -1]], allowed=present)
    own = np.flatnonzero(present)
    others = present & (np.arange(len(X)) != own[:, None])
    assert_exact(pickle.loads(pickle.dumps(index)).search_self(3), X, X[own], allowed=others)
    assert len(index) == len(own)


def test_a_failed_change_changes_nothing():
    index = nearkin.Index(np.eye(3))
    index.remove(1)
    with pytest.raises(ValueError, match="row 1 is already removed"):
        index.remove([0, 1])
    with pytest.raises(ValueError, match="nan at row 1"):
        index.add([[0, 0, 0], [0, np.nan, 0]])
    assert (len(index), index.shape) == (2, (3, 3))


def test_adding_a_row_at_a_time_keeps_few_segments():
    index = nearkin.Index([[0.0]])
    for value in range(1, 3000):
        index.add([value])
        assert len(index._store.snapshot().segments) <= 12
    assert index.search([1234.2], 2).rows.tolist() == [[1234, 1235]]


def test_a_search_sees_a_change_whole_or_not_at_all():
    index, done = nearkin.Index(np.full((5, 2), 1e6)), threading.Event()

    def grow():
        for distance in range(300, 0, -1):
            index.add(np.full((5, 2), distance))
        done.set()

    with ThreadPoolExecutor() as threads:
        growing = threads.submit(grow)
        while not done.is_set() and not growing.done():
            assert len(set(index.search([0, 0], 5).distances[0])) == 1
        growing.result()
    assert len(index) == 1505


@pytest.mark.parametrize("way", ["auto", "tree", "projection"])
def test_eight_threads_share_one_index(way):
    from threadpoolctl import threadpool_info

    X, new = awkward("low rank", 0, 3000, 40, 32)
    before, index = threadpool_info(), index_for(way, X)
    with ThreadPoolExecutor(8) as threads:
        for found in threads.map(lambda _: index.search(new, 5), range(16)):
            assert_exact(found, X, new)
    assert threadpool_info() == before


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("block_bytes", [50_000, mapped.BLOCK_BYTES])
def test_memory_map(tmp_path, monkeypatch, order, block_bytes):
    monkeypatch.setattr(mapped, "BLOCK_BYTES", block_bytes)
    X, new = awkward("ties", 0, 3000, 40, 12, np.float32)
    np.save(tmp_path / "X.npy", np.asarray(X[:-5], order=order))
    index = nearkin.Index(np.load(tmp_path / "X.npy", mmap_mode="r"))
    index.add(X[-5:])
    where, groups = np.arange(3000) > 1000, np.arange(3000) % 3
    assert_exact(index.search(new, 400, where=where), X, new, allowed=where)
    found = index.search_self(4, rows=[2999, 5], groups=groups)
    assert_exact(found, X, X[[2999, 5]], allowed=groups != groups[[2999, 5], None])


def test_a_memory_map_is_not_copied_and_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "BLOCK_BYTES", 1 << 20)
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (200_000, 32))
    X[:] = np.random.default_rng(0).normal(size=X.shape)
    borrowed = np.load(tmp_path / "X.npy", mmap_mode="r")
    nearkin.Index(borrowed, strategy="screen").search(X[:8], 1)  # compiles
    tracemalloc.start()
    found = nearkin.Index(borrowed, strategy="screen").search(X[-8:], 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.rows.ravel().tolist() == list(range(199_992, 200_000))
    assert peak < X.nbytes / 8
    X[150_000, 3] = np.nan
    with pytest.raises(ValueError, match="row 150000, column 3"):
        nearkin.Index(borrowed).search(X[:8], 1)
