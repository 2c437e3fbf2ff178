import os
import threading

import numpy as np
import pytest
from scipy import sparse
from searches import awkward

import nearkin
from nearkin import environment
from nearkin.search.kernels import pool
from nearkin.search.store import segment
from nearkin.search.strategies import coordinates, costs
from nearkin.search.strategies.screen import tiles


@pytest.fixture(autouse=True)
def _the_same_prices_on_every_cpu(monkeypatch):
    for kind, fastest in [("dot", "avx512vnni"), ("levels", "avx512")]:
        for unit in [each for each in costs.PRICES if each.startswith(f"{kind} ")]:
            price = costs.PRICES[f"{kind} {fastest}:{unit.partition(':')[2]}"]
            monkeypatch.setitem(costs.PRICES, unit, price)


@pytest.mark.parametrize(
    ("kind", "width", "queries", "strategy"),
    [
        ("gaussian", 3, 1, "scan"),
        ("gaussian", 3, 5000, "tree"),
        ("gaussian", 24, 5000, "sorted"),
        ("low rank", 24, 5000, "tree"),
        ("gaussian", 256, 20_000, "screen"),
        ("low rank", 256, 20_000, "projection"),
    ],
)
def test_the_data_decides(kind, width, queries, strategy):
    X, _ = awkward(kind, 0, 30_000, 1, width, np.float32)
    assert nearkin.Index(X).plan(queries, 10).strategy == strategy


def test_many_queries_on_few_narrow_rows_get_a_tree():
    X, _ = awkward("gaussian", 0, 3000, 1, 3)
    assert nearkin.Index(X).plan(500, 5).strategy == "tree"


def test_manhattan_avoids_codes_that_a_few_columns_make_coarse():
    X = np.random.default_rng(0).normal(size=(20_000, 40))
    uneven = X / np.arange(1, 41) ** 1.5
    X[::1000, 0] = 1e30  # which the codes leave out
    assert nearkin.Index(X, "manhattan").plan(3000, 50).strategy == "screen"
    assert nearkin.Index(uneven, "manhattan").plan(3000, 50).strategy in ("tree", "products")


def test_sparse_batches_get_an_inverted_index():
    X = sparse.random_array((5000, 2000), density=0.005, rng=0)
    assert nearkin.Index(X, "cosine").plan(X, 10).strategy == "inverted"


def test_an_index_in_repeated_use_builds_a_structure():
    X, new = awkward("gaussian", 0, 100_000, 1, 3)
    index = nearkin.Index(X)
    index.search(new, 5)
    assert index.plan(new, 5).strategy == "tree"


def test_one_call_on_one_point_builds_nothing(monkeypatch):
    monkeypatch.delattr(segment, "Selection")
    X, new = awkward("gaussian", 0, 100_000, 1, 3)
    assert nearkin.knn(X, np.arange(len(X)), new[0], 1) == np.argmin(((X - new) ** 2).sum(axis=1))


@pytest.fixture
def three_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    monkeypatch.setattr(pool, "_CGROUP", tmp_path)
    monkeypatch.setattr(environment, "OPENMP_LIMIT", "")


@pytest.mark.usefixtures("three_cores")
@pytest.mark.parametrize(
    ("n_jobs", "threads"), [(None, 3), (-1, 3), (-2, 2), (-9, 1), (2, 2), (8, 3)]
)
def test_threads_follow_affinity_and_n_jobs(n_jobs, threads):
    assert pool.thread_count(n_jobs) == threads


@pytest.mark.usefixtures("three_cores")
@pytest.mark.parametrize(
    ("limit", "threads"), [("1", 1), ("2,1", 2), ("64", 3), ("", 3), ("0", 3), ("many", 3)]
)
def test_threads_follow_the_openmp_limit(monkeypatch, limit, threads):
    monkeypatch.setattr(environment, "OPENMP_LIMIT", limit)
    assert [pool.thread_count(n_jobs) for n_jobs in (None, -1, 3)] == [threads, threads, 3]


@pytest.mark.usefixtures("three_cores")
@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_threads_follow_a_containers_quota(tmp_path, files, threads):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert pool.thread_count(None) == threads


@pytest.mark.usefixtures("three_cores")
def test_a_limit_set_later_for_other_processes_is_not_ours(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert pool.thread_count(None) == 3


def test_joblib_workers_share_the_cores():
    from joblib import Parallel, cpu_count, delayed

    workers = Parallel(2)(delayed(pool.thread_count)(None) for _ in range(2))
    assert workers == [int(os.environ.get("OMP_NUM_THREADS") or max(cpu_count() // 2, 1))] * 2


def test_every_tile_has_its_prices():
    for tile in tiles.TILES:
        assert costs.PRICES[f"{tile.kind.value} {tile.name}: byte"] > 0


def test_an_error_stops_the_other_threads_mid_task():
    started = threading.Event()

    def work(task):
        if task == "fails":
            started.wait(30)
            raise KeyError(task)
        started.set()
        while True:
            yield

    with pytest.raises(KeyError, match="fails"):
        pool.run(work, ["endless", "fails"], 2)


def test_a_sample_never_repeats_a_row():
    for count in range(40, 3000, 7):
        sample = coordinates.sample_of(np.arange(count), count // 16)
        assert len(sample) == count // 16
        assert (np.diff(sample) > 0).all()


def test_rows_too_wide_for_the_screen_are_scanned():
    assert nearkin.Index(np.zeros((40, 70_000), np.uint8)).plan(10_000, 1).strategy == "scan"
