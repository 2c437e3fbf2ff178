"""Searches that keep nothing: the rows are read where they lie."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.search import inputs, scan
from nearkin.search.index import Index
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.metrics import resolve
from nearkin.search.request import NO_RULES, Request
from nearkin.search.results import Neighbors, nothing_found

_SHOW_BAD_VALUES = ("euclidean", "cosine", "manhattan")  # as a distance that is not finite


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
    if (
        queries.shape[0] == 1
        and where is None
        and metric in _SHOW_BAD_VALUES
        and inputs.check_count(k) <= min(data.shape[0], scan.LARGEST_COLLECTED)
        and not inputs.is_read_only_map(data)
    ):
        # For one point, checking the values first would take as long as the search.
        for rows, name in zip((data, queries), names, strict=True):
            if rows.dtype.char not in "fd":
                inputs.check_all(rows, name, 1)
        pool.check_jobs(n_jobs)
        found, threads = nothing_found(np.array([np.inf]), k), pool.thread_count(n_jobs)
        request = Request(inputs.readable(data), resolve(metric), queries, NO_RULES, found, threads)
        try:
            scan.Scan().search(request)
            return Neighbors(found.distances, found.rows)
        except scan.NotFiniteError:
            pass  # the checks below say where
    index = Index._adopt(data, metric, p=p, n_jobs=n_jobs, name=names[0])
    inputs.check_all(queries, names[1], 1)
    return index.search(queries, k, where=where)


def euclidean_distance(x: ArrayLike, y: ArrayLike) -> float:
    """The straight-line distance between two points, exactly as a search reports it."""
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError(
            f"x has shape {np.shape(x)} and y has {np.shape(y)}: give two points of equal length"
        )
    row, query = inputs.as_rows(x, "x", accept_one=True), inputs.as_rows(y, "y", accept_one=True)
    return search_once(row, query, 1, "euclidean", names=("x", "y")).distances.item()
