"""Searches that keep nothing: the rows are read where they lie."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.search import inputs
from nearkin.search.index import Index
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import ORDINARY
from nearkin.search.kernels.counters import no_counts
from nearkin.search.kernels.matrix import as_bytes
from nearkin.search.kernels.subnormals import with_subnormals
from nearkin.search.metrics import Metric, resolve
from nearkin.search.results import Neighbors, nothing_found
from nearkin.search.strategies import scan, single
from nearkin.search.strategies.request import NO_RULES, SearchRequest


def _unchecked(
    data: Rows, point: Rows, k: int, metric: Metric, n_jobs: int | None
) -> Neighbors | None:
    """For one point, checking the values would take as long as the scan. None if it is needed."""
    if isinstance(data, np.ndarray) and isinstance(point, np.ndarray):
        most, address = single.scanning(metric, data.dtype, data.shape[1])
        if len(data) < most:
            return single.scan_once(as_bytes(inputs.readable(data)), len(data), address, point, k)
    if inputs.check_count(k) > min(
        data.shape[0], scan.LARGEST_COLLECTED
    ) or inputs.is_read_only_map(data):
        return None
    if not abs(point).max() < np.float64(ORDINARY):
        return None
    found, threads = nothing_found(np.array([np.inf]), k), pool.thread_count(n_jobs)
    request = SearchRequest(
        inputs.readable(data), metric, point, NO_RULES, found, threads, no_counts()
    )
    return Neighbors(found.distances, found.rows) if scan.Scan().search(request) else None


@with_subnormals
def search_once(
    data: Rows,
    queries: Rows,
    k: int,
    metric: str,
    *,
    p: float = 2,
    n_jobs: int | None = None,
    where: NDArray[np.bool_] | None = None,
    names: tuple[str, str] = ("X_train", "X_new"),
) -> Neighbors:
    """Search the results of `inputs.as_rows`, of equal width. Errors call them by `names`."""
    known = resolve(metric, p)
    if queries.shape[0] == 1 and where is None and single.shows_bad_values(known):
        pool.check_jobs(n_jobs)
        if data.dtype.char not in "fd":
            inputs.check_all(data, names[0], 1)
        if queries.dtype.char not in "fd":
            inputs.check_all(queries, names[1], 1)
        found = _unchecked(data, queries, k, known, n_jobs)
        if found is not None:
            return found
    index = Index._adopt(data, metric, p=p, n_jobs=n_jobs, name=names[0])
    inputs.check_all(queries, names[1], 1)
    inputs.check_angles(queries, names[1], known)
    return index._search(index._store.snapshot(), queries, k, where)


def euclidean_distance(x: ArrayLike, y: ArrayLike) -> float:
    """The straight-line distance between the points `x` and `y`, as a search reports it."""
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError(
            f"x has shape {np.shape(x)} and y has {np.shape(y)}: give two points of equal length"
        )
    row, query = inputs.as_rows(x, "x", accept_one=True), inputs.as_rows(y, "y", accept_one=True)
    return search_once(row, query, 1, "euclidean", names=("x", "y")).distances.item()
