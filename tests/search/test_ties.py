"""Searches that also keep the rows which tie with the last."""

import numpy as np
import oracle
import pytest
from searches import EXACT_METRICS, PAIRS, awkward, index_for, width_for


def assert_ties(index, X, queries, k, room, metric, groups=None):
    found = index._search_with_ties(queries, k, room, groups=groups)
    matrix = oracle.distances(X, queries, metric, 2)
    if groups is not None:
        matrix[groups[0] == groups[1][:, None]] = np.inf
    for distances, rows, (count, *ties) in zip(matrix, found.rows, found.ties, strict=True):
        order = np.argsort(distances, kind="stable")
        further = order[k:][distances[order[k:]] == distances[order[k - 1]]]
        assert rows.tolist() == order[:k].tolist()
        if len(further) > room:
            assert room < count <= len(further)
        else:
            assert sorted(ties[:count]) == further.tolist()


@pytest.mark.parametrize(("way", "metric"), [each for each in PAIRS if each[1] in EXACT_METRICS])
@pytest.mark.parametrize("kind", ["ties", "mostly zero", "repeats", "clusters"])
def test_every_row_at_the_last_distance_is_kept_or_counted(way, metric, kind):
    X, queries = awkward(kind, 0, 1_500, 40, width_for(way, 9))
    index, groups = index_for(way, X, metric), np.arange(1_540, dtype=np.int32) % 3
    for k, room in (1, 2), (7, 40), (30, 1_500):
        assert_ties(index, X, queries, k, room, metric)
    assert_ties(index, X, queries, 5, 20, metric, (groups[:1_500], groups[1_500:]))


@pytest.mark.parametrize("way", ["scan", "screen", "products"])
@pytest.mark.parametrize(("k", "room"), [(3, 5), (3, 4_000), (9_000, 10), (9_000, 9_000)])
def test_ties_carry_over_threads_and_segments(way, k, room):
    X, queries = awkward("ties", 1, 200_000, 2, 5)
    index = index_for(way, X[:150_000])
    index.add(X[150_000:])
    assert_ties(index, X, queries, k, room, "euclidean")
