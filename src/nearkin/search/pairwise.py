"""Searches that keep nothing: the rows are read where they lie, once."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search.index import Index
from nearkin.search.results import Neighbors


def search_once(
    X: Any,
    queries: Any,
    k: int,
    metric: str,
    *,
    p: float = 2,
    n_jobs: int | None = None,
    where: ArrayLike | None = None,
) -> Neighbors:
    return Index._adopt(X, metric, p=p, n_jobs=n_jobs, name="X_train").search(
        queries, k, where=where
    )


def euclidean_distance(x: ArrayLike, y: ArrayLike) -> float:
    """The straight-line distance between two points, exactly as a search reports it."""
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError(
            f"x has shape {np.shape(x)} and y has {np.shape(y)}: give two points of equal length"
        )
    return Index._adopt([x], "euclidean", name="x").search(y, 1).distances.item()
