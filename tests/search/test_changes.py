"""Adding and removing rows, memory maps, and use from several threads."""

import itertools
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from searches import assert_exact, awkward, index_for, ways

import nearkin
from nearkin.search.store import mapped, snapshots
from nearkin.search.strategies.screen.screen import Screen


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


def interrupted(action, step):
    """Raise KeyboardInterrupt at the given bytecode of our own. False if there are too few."""
    steps = itertools.count()

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").startswith("nearkin."):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize("most_waiting", [2, 1024])
@pytest.mark.parametrize(
    "change",
    [lambda index: index.add([[7.5], [8]]), lambda index: index.remove([0, 3]), len],
    ids=["add", "remove", "settle"],
)
def test_an_interrupted_change_is_made_whole_or_not_at_all(change, most_waiting, monkeypatch):
    monkeypatch.setattr(snapshots, "_MOST_WAITING", most_waiting)

    def fresh():
        index = nearkin.Index(np.arange(3, dtype=np.int16)[:, None])
        index.remove(1)
        index.add(np.array([[3]], np.int16))
        return index

    def contents(index):
        shape, last = index.shape, index.add(np.array([[99]], np.int16)).item()
        rows = index.take(np.arange(last + 1))
        return shape, rows.dtype, rows.tolist(), index.search([0], len(index)).rows.tolist()

    change(done := fresh())
    outcomes = contents(fresh()), contents(done)
    for step in itertools.count():
        index = fresh()
        if not interrupted(lambda index=index: change(index), step):
            break
        assert contents(index) in outcomes, step
    assert step > 100


def test_an_index_used_in_many_ways_keeps_its_memory_bound():
    X, new = awkward("gaussian", 0, 120_000, 100, 128, np.float32)
    X[:, 12:] *= 0.02

    def use(index):
        for where in (None, np.arange(len(X)) % 3 > 0, np.arange(len(X)) % 5 < 3, None):
            for queries, k in [(new[:1], 1), (new, 10), (new, 100), (X[:6000], 3)]:
                index.search(queries, k, where=where)
                yield

    list(use(nearkin.Index(X)))  # compiles
    tracemalloc.start()
    kept = [tracemalloc.get_traced_memory()[0] for _ in use(nearkin.Index(X))]
    tracemalloc.stop()
    assert X.nbytes * 1.2 < max(kept) < 1.4 * X.nbytes + 32 * len(X) + 2**22  # the copy's padding


@pytest.mark.parametrize(
    ("way", "dtype", "width", "row_bytes"),
    [
        ("tree", np.float32, 3, 5 * 3 + 32),
        ("tree", np.float32, 8, 5 * 8 + 32),
        ("tree", np.uint8, 40, 5 * 40 + 32),
        ("screen", np.uint8, 100, 100 + 32),
        ("sorted", np.float16, 17, 17 + 32),
    ],
)
def test_a_structure_that_is_kept_alone_has_its_stated_size(way, dtype, width, row_bytes):
    X = (np.random.default_rng(0).random((60_000, width)) * 255).astype(dtype)
    index_for(way, X).search(X[:40], 5)  # compiles
    index = index_for(way, X)
    tracemalloc.start()
    index.search(X[:40], 5)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert width < kept / len(X) < row_bytes


def test_two_kinds_of_search_in_turn_do_not_rebuild_each_time(monkeypatch):
    monkeypatch.setattr("nearkin.search.store.holdings._SMALLEST_BUDGET", 0)
    built, build = [], Screen.__init__
    monkeypatch.setattr(Screen, "__init__", lambda *a: built.append(build(*a)))
    X, new = awkward("gaussian", 0, 40_000, 40, 64, np.float32)
    index, where = nearkin.Index(X), np.arange(len(X)) % 3 > 0
    for query in new:
        index.search(query, 5)
        index.search(query, 5, where=where)
    assert 1 <= len(built) < len(new) / 3


@pytest.mark.parametrize("way", ["auto", "tree", "screen"])
def test_single_points_stay_on_the_short_path_after_changes(way, monkeypatch):
    X, new = awkward("ties", 0, 703, 6, 6)
    index, present = index_for(way, X[:600]), np.ones(len(X), bool)
    for part in (X[600:700], X[700:]):  # the last segment has fewer than k rows
        index.add(part)
        index.search(new, 1)
    where = np.arange(len(X)) % 3 > 0

    def check(mask):
        allowed = present if mask is None else present & mask
        for point in new[:3]:
            assert_exact(index.search(point, 5, where=mask), X, [point], allowed=allowed)
        with monkeypatch.context() as patch:
            patch.delattr("nearkin.search.index.Question")
            for point in new[3:]:
                assert_exact(index.search(point, 5, where=mask), X, [point], allowed=allowed)

    check(None)
    check(where)
    where[:] = np.arange(len(X)) % 50 == 1  # the same array, changed
    check(where)
    present[::7] = present[700:] = False
    index.remove(~present)
    check(None)
    check(where)
    for _ in range(4):
        with pytest.raises(ValueError, match="only 12 rows"):
            index.search(new[0], 13, where=where)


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
        for point, found in zip(new, threads.map(index.search, new, [5] * 40), strict=True):
            assert_exact(found, X, point)
    assert all(library in threadpool_info() for library in before)  # compiling may load more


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
