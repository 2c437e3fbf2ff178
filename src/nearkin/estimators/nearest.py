"""Searching for a number of neighbours: `kneighbors`, and the predictions made from it."""

import numbers
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from nearkin import distributed
from nearkin.estimators import validation
from nearkin.estimators.base import COUNT, NeighborsEstimator, SparseGraph
from nearkin.estimators.external import ExternalIndex
from nearkin.search.results import Neighbors


class CountSearch(NeighborsEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        "n_neighbors": [COUNT, None],
    }

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]] | NDArray[np.int64]:
        """Distances to each row's nearest training rows, and their numbers, nearest first.

        Without `X`, the neighbours of each training row, itself left out.
        """
        distances, rows = self._answer(X, lambda: tuple, n_neighbors)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> SparseGraph:
        """`kneighbors` as a sparse matrix, of ones or with `mode="distance"` of distances."""
        check_is_fitted(self)
        return super().kneighbors_graph(X, self._k if n_neighbors is None else n_neighbors, mode)

    @property
    def _k(self) -> int:
        return self.n_neighbors

    def _answer(
        self, X: Any, finisher: Callable[[], Callable[[Neighbors], Any]], k: Any = None
    ) -> Any:
        """Search, and apply what `finisher()` gives: at once, or lazily for Dask queries.

        `finisher` is called after the search, so it has the target of any row that was found.
        """
        if "_index" not in vars(self):
            check_is_fitted(self)
        k = _check_count(self._k if k is None else k)
        queries = None if X is None else validation.as_features(self, X, reset=False)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {self.n_samples_fit_ if queries is None else queries.shape[0]}"
            )
        self._index.n_jobs = self.n_jobs  # `set_params` may have changed it since `fit`
        if queries is not None and distributed.is_dask(queries):
            if isinstance(self._index, ExternalIndex):
                queries = queries.compute()
            else:
                return distributed.map_neighbors(self._index, queries, k, finisher())
        try:
            if queries is None:
                found = self._local_index("X=None").search_self(k)
            else:
                found = self._index.search(queries, k)
        except ValueError:
            validation.refuse_gaps(queries, self.effective_metric_)
            raise
        return finisher()(found)


def _check_count(k: Any) -> int:
    if type(k) is not int and not isinstance(k, numbers.Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
    if k < 1:
        raise ValueError(f"Expected n_neighbors > 0. Got {k}")
    return int(k)
