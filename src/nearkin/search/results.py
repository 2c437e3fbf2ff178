"""What a search returns, and the ordering rule for distances that were computed elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.collector import Found


class Neighbors(NamedTuple):
    """`distances` and `rows`, each (queries, k): nearest first, and then by row number."""

    distances: NDArray[np.float64]
    rows: NDArray[np.int64]


class Matches(NamedTuple):
    """Rows within a radius, nearest first: query i has `rows[starts[i]:starts[i + 1]]`."""

    distances: NDArray[np.float64]
    rows: NDArray[np.int64]
    starts: NDArray[np.int64]


def nothing_found(limits: NDArray[np.float64], k: int, tie_width: int = 0) -> Found:
    count = len(limits)
    both = np.empty((2, count, k))  # one large block gets huge pages, which fault far less often
    ties = np.empty((count, tie_width), np.int32)
    if tie_width:
        ties[:, 0] = 0
    return Found(both[0], both[1].view(np.int64), np.zeros(count, np.int64), limits, ties)


def merge(parts: Sequence[Neighbors], k: int) -> Neighbors:
    """The k best of several results for the same queries over different rows."""
    distances = np.concatenate([part.distances for part in parts], axis=1)
    rows = np.concatenate([part.rows for part in parts], axis=1)
    order = np.lexsort((rows, distances))[:, :k]
    each = np.arange(len(order))[:, None]
    return Neighbors(distances[each, order], rows[each, order])


def without_self(found: Neighbors, own_rows: NDArray[np.integer]) -> Neighbors:
    """Turn k + 1 neighbours into k, dropping each query's own row or else the farthest."""
    others = found.rows != own_rows[:, None]
    others[:, -1] &= ~others.all(axis=1)
    shape = len(own_rows), others.shape[1] - 1
    return Neighbors(found.distances[others].reshape(shape), found.rows[others].reshape(shape))
