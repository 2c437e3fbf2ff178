import os
import threading

import numpy as np
import pytest
from scipy import sparse
from searches import awkward

import nearkin
from nearkin.search import embedding, segment
from nearkin.search.kernels import pool


@pytest.mark.parametrize(
    ("kind", "width", "queries", "strategy"),
    [
        ("gaussian", 3, 1, "scan"),
        ("gaussian", 3, 5000, "tree"),
        ("gaussian", 24, 5000, "screen"),
        ("low rank", 24, 5000, "tree"),
        ("gaussian", 256, 20_000, "screen"),
        ("low rank", 256, 20_000, "projection"),
    ],
)
def test_the_data_decides(kind, width, queries, strategy):
    X, _ = awkward(kind, 0, 30_000, 1, width, np.float32)
    assert nearkin.Index(X).plan(queries, 10).strategy == strategy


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


@pytest.mark.parametrize(
    ("n_jobs", "threads"), [(None, 3), (-1, 3), (-2, 2), (-9, 1), (2, 2), (8, 3)]
)
def test_threads_follow_affinity_and_n_jobs(monkeypatch, n_jobs, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    assert pool.thread_count(n_jobs) == threads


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
        sample = embedding.sample_of(np.arange(count), count // 16)
        assert len(sample) == count // 16
        assert (np.diff(sample) > 0).all()


def test_rows_too_wide_for_the_screen_are_scanned():
    assert nearkin.Index(np.zeros((40, 70_000), np.uint8)).plan(10_000, 1).strategy == "scan"
