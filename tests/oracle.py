"""Slow, obvious twins of the search and the vote, in plain NumPy and Python."""

import numpy as np


def lane_sum(terms):
    """Sum along the last axis in the documented order."""
    lanes = np.zeros((*terms.shape[:-1], 8))
    for column in range(terms.shape[-1]):
        lanes[..., column % 8] += terms[..., column]
    four = lanes[..., :4] + lanes[..., 4:]
    two = four[..., :2] + four[..., 2:]
    return two[..., 0] + two[..., 1]


def dense(rows):
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)


def distances(X, queries, metric="euclidean", p=2):
    """The (queries, rows) matrix of distances."""
    a, b = dense(X)[None], np.atleast_2d(dense(queries))[:, None]
    gap = np.abs(a - b)
    if metric == "euclidean":
        return np.sqrt(lane_sum(gap * gap))
    if metric == "manhattan":
        return lane_sum(gap)
    if metric == "chebyshev":
        return gap.max(axis=-1)
    if metric == "minkowski":
        return lane_sum(gap**p) ** (1 / p)
    if metric == "hamming":
        return (gap > 0).mean(axis=-1)
    if metric == "jaccard":
        either = ((a != 0) | (b != 0)).sum(axis=-1)
        return ((a != 0) != (b != 0)).sum(axis=-1) / np.maximum(either, 1)
    if metric == "haversine":
        sines = np.sin((a - b) / 2)
        east = np.cos(a[..., 0]) * np.cos(b[..., 0]) * sines[..., 1] * sines[..., 1]
        return 2 * np.arcsin(np.sqrt(np.clip(sines[..., 0] ** 2 + east, 0, 1)))
    assert metric == "cosine"
    lengths = np.sqrt(lane_sum(a * a) * lane_sum(b * b))
    return np.clip(1 - lane_sum(a * b) / np.where(lengths == 0, 1, lengths), 0, 2)


def search(X, queries, k, metric="euclidean", p=2, allowed=None):
    """Distances and rows of the k smallest (distance, row). `allowed` broadcasts over queries."""
    matrix = distances(X, queries, metric, p)
    if allowed is not None:
        matrix = np.where(allowed, matrix, np.inf)
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows


def ranking(labels, weights=None, ties="lowest"):
    """One query's (label, total) pairs, the winner first."""
    totals = {}
    for place, label in enumerate(labels):
        totals[label] = totals.get(label, 0) + (1 if weights is None else weights[place])
    pairs = sorted(totals.items()) if ties == "lowest" else totals.items()
    return sorted(pairs, key=lambda pair: -pair[1])
