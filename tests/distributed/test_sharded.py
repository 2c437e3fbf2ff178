import gc
import os
import subprocess
import sys
import time

import dask
import dask.array as da
import numpy as np
import oracle
import pytest
from distributed import futures_of
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index
from nearkin.distributed import ShardedIndex, map_neighbors, sharded

RANDOM = np.random.default_rng(0)
# So few values make most queries tie at the k-th place, across shards.
X = RANDOM.integers(3, size=(400, 5)).astype(np.float32)
QUERIES = RANDOM.integers(3, size=(60, 5)).astype(np.float32)
UNEVEN = ((3, 0, 1, 196, 200), (2, 3))  # shards under k rows, an empty one, and split columns


def assert_same(found, expected):
    distances, rows = dask.compute(*found)
    assert_array_equal(rows, expected[1].astype(np.int64), strict=True)
    assert_array_equal(distances, expected[0], strict=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_equals_one_machine_with_ties_and_short_shards(client, metric):
    index = ShardedIndex(da.from_array(X, chunks=UNEVEN), metric)
    assert (index.shape, len(index), index.metric) == ((400, 5), 400, metric)
    for k in (1, 9, 400):
        assert_same(index.search(QUERIES, k), oracle.search(X, QUERIES, k, metric))


def test_dask_queries_are_answered_lazily(client):
    index = ShardedIndex(da.from_array(X, chunks=UNEVEN))
    found = index.search(da.from_array(QUERIES, chunks=((25, 0, 35), 2)), 9)
    assert found.rows.chunks == found.distances.chunks == ((25, 0, 35), (9,))
    assert_same(found, oracle.search(X, QUERIES, 9))


def test_mask_that_empties_some_shards(client):
    index = ShardedIndex(da.from_array(X, chunks=(50, 5)))
    where = (np.arange(400) % 17 == 0) & (np.arange(400) > 120)
    where[350:] = True
    expected = oracle.search(X, QUERIES, 55, allowed=where)
    assert_same(index.search(QUERIES, 55, where=where), expected)
    assert_same(index.search(da.from_array(QUERIES, chunks=30), 55, where=where), expected)


def test_many_shards_and_blocks_of_queries(client, monkeypatch):
    monkeypatch.setattr(sharded, "_BLOCK_BYTES", 2000)
    index, finished = ShardedIndex(da.from_array(X, chunks=(10, 5))), []
    assert_same(index.search(QUERIES, 7, progress=finished.append), oracle.search(X, QUERIES, 7))
    assert len(finished) > 1
    assert sum(finished) == len(QUERIES)


def test_sparse_chunks(client):
    index = ShardedIndex(da.from_array(X, chunks=(150, 5)).map_blocks(sparse.csr_array), "cosine")
    expected = oracle.search(X, QUERIES, 6, "cosine")
    assert_same(index.search(sparse.csr_array(QUERIES), 6), expected)
    lazy = da.from_array(QUERIES, chunks=(40, 5)).map_blocks(sparse.csr_array)
    assert_same(index.search(lazy, 6), expected)


def test_chunks_of_unknown_size(client):
    rows = da.from_array(X, chunks=(90, 5))
    kept = rows[rows[:, 0] > 0]
    expected = oracle.search(X[X[:, 0] > 0], X[X[:, 0] > 0], 4)
    assert_same(ShardedIndex(kept).search(kept, 4), expected)
    assert np.isnan(kept.shape[0])


def made_on_workers(count):
    # What workers run is nested, so that it travels by value: they cannot import this file.
    def make_chunk(seed, client_process):
        assert os.getpid() != client_process
        return np.random.default_rng(seed).integers(3, size=(5000, 5)).astype(np.float32)

    chunks = [dask.delayed(make_chunk)(seed, os.getpid()) for seed in range(count)]
    lazy = da.concatenate([da.from_delayed(each, (5000, 5), np.float32) for each in chunks])
    return lazy, np.concatenate([make_chunk(seed, None) for seed in range(count)])


def test_shards_live_on_the_workers_until_the_index_is_dropped(client, monkeypatch):
    lazy, rows = made_on_workers(4)
    for method in ("__setstate__", "_configure"):  # no index may be made in this process
        monkeypatch.setattr(Index, method, None)
    index = ShardedIndex(lazy)
    keys = [future.key for future in futures_of(index._shards)]
    assert all(client.nbytes(keys, summary=False)[key] >= rows.nbytes / 4 for key in keys)
    threads = client.gather(client.map(lambda each: each.index.n_jobs, futures_of(index._shards)))
    assert threads == [1] * 4
    assert_same(index.search(QUERIES, 5), oracle.search(rows, QUERIES, 5))

    del index
    gc.collect()
    for _ in range(600):
        if not any(set(keys) & set(held) for held in client.has_what().values()):
            return
        time.sleep(0.05)
    pytest.fail("the workers still hold the shards")


def test_a_worker_killed_mid_search_changes_nothing(own_client, tmp_path, monkeypatch):
    def die_in_a_search(marker):
        """Make this worker end without warning during its second search, unless another has."""
        search, calls = Index.search, []

        def dying(*arguments, **options):
            calls.append(None)
            if len(calls) == 2:
                try:
                    with open(marker, "x") as file:
                        file.write(str(os.getpid()))
                    os._exit(1)
                except FileExistsError:
                    pass
            return search(*arguments, **options)

        Index.search = dying

    lazy, rows = made_on_workers(6)
    index, expected = ShardedIndex(lazy), oracle.search(rows, QUERIES, 8)
    monkeypatch.setattr(sharded, "_BLOCK_BYTES", 2000)  # so that it holds queries and answers too
    workers = own_client.run(os.getpid).values()
    own_client.run(die_in_a_search, tmp_path / "died")
    assert_same(index.search(QUERIES, 8), expected)
    assert int((tmp_path / "died").read_text()) in workers
    assert_same(index.search(QUERIES, 8), expected)


def test_works_without_a_client():
    index = ShardedIndex(da.from_array(X, chunks=UNEVEN), "minkowski", p=3)
    many = np.tile(QUERIES, (10, 1))
    assert_same(index.search(many, 5), Index(X, "minkowski", p=3).search(many, 5))
    assert_same(index.search(QUERIES[0], 5), Index(X, "minkowski", p=3).search(QUERIES[0], 5))
    assert index.search(QUERIES[:0], 5).rows.shape == (0, 5)


def test_a_lazy_answer_ignores_later_changes_to_a_local_index():
    index = Index(X)
    found = map_neighbors(index, da.from_array(QUERIES, chunks=20), 4, tuple)
    index.add(QUERIES)
    index.remove(range(100))
    assert_same(found, oracle.search(X, QUERIES, 4))
    assert index.n_jobs is None


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_bad_value_is_named_by_its_row_in_the_whole_array(client, layout):
    bad = X.copy()
    bad[333, 2] = np.nan
    lazy = da.from_array(bad, chunks=(100, 5)).map_blocks(layout)
    with pytest.raises(ValueError, match="X has nan at row 333, column 2"):
        ShardedIndex(lazy)
    with pytest.raises(ValueError, match="queries has nan at row 333, column 2"):
        ShardedIndex(da.from_array(X, chunks=200)).search(lazy, 1).rows.compute()


def test_bad_arguments():
    rows = da.from_array(X, chunks=100)
    index = ShardedIndex(rows)
    for queries in (QUERIES, rows):
        with pytest.raises(ValueError, match="k is 401 but there are only 400 rows"):
            index.search(queries, 401)
        with pytest.raises(ValueError, match="k is 3 but there are only 2 rows where"):
            index.search(queries, 3, where=np.arange(400) < 2)
        with pytest.raises(ValueError, match="one entry for each of the 400 rows"):
            index.search(queries, 3, where=[True])
        with pytest.raises(ValueError, match="4 columns but the stored rows have 5"):
            index.search(queries[:, :4], 3)
    with pytest.raises(TypeError, match="give a Dask array"):
        ShardedIndex(X)
    with pytest.raises(ValueError, match="2-D"):
        ShardedIndex(rows[:, 0])
    with pytest.raises(ValueError, match="at least one row"):
        ShardedIndex(rows[:0])
    with pytest.raises(ValueError, match="unknown metric"):
        ShardedIndex(rows, "taxi")
    with pytest.raises(ValueError, match=r"shape \(400, 5\) but was declared as \(300, 5\)"):
        ShardedIndex(da.from_delayed(dask.delayed(X), (300, 5), X.dtype))


def test_a_missing_extra_prints_its_install_command():
    code = (
        "import sys; sys.modules['dask'] = None; import nearkin;"
        "assert not nearkin.distributed.is_dask([]); nearkin.distributed.ShardedIndex"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "dask[array,distributed]"' in result.stderr.splitlines()[-1]
