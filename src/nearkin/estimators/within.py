"""Searching by distance: `radius_neighbors` and its graph, over `Index.within`."""

import itertools
import numbers
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from nearkin.distributed import is_dask
from nearkin.estimators import validation
from nearkin.estimators.base import NeighborsEstimator, SparseGraph
from nearkin.search.results import Matches
from nearkin.sklearn_private import Interval


class RadiusSearch(NeighborsEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        "radius": [Interval(numbers.Real, 0, None, closed="both"), None],
    }

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[NDArray[np.object_], NDArray[np.object_]] | NDArray[np.object_]:
        """For each row, an array of the distances up to `radius` and an array of those rows.

        They come in order of row number, or with `sort_results` nearest first. `radius` may hold
        a number for each row. Without `X`, each training row is a query and leaves itself out.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        graph = self._graph(X, radius, nearest_first=sort_results)
        rows = _ragged(graph.indices.astype(np.int64, copy=False), graph.indptr)
        return (_ragged(graph.data, graph.indptr), rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> SparseGraph:
        """`radius_neighbors` as a sparse matrix, of ones or with `mode="distance"` of distances.

        Only distances are put nearest first by `sort_results`.
        """
        if mode not in ("connectivity", "distance"):
            raise ValueError(
                f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
                "instead"
            )
        graph = self._graph(X, radius, nearest_first=sort_results and mode == "distance")
        if mode == "connectivity":
            graph.data.fill(1)
        wants_array = get_config().get("sparse_interface") == "sparray"
        return sparse.csr_array(graph) if wants_array else graph

    def _build(self, rows: Any, metric: Any) -> None:
        if is_dask(rows) and not hasattr(self, "kneighbors"):
            raise ValueError(
                "X is a Dask array, but searching by radius needs the training rows on one "
                "machine: fit on a NumPy array or a memory map"
            )
        super()._build(rows, metric)

    def _graph(self, X: Any, radius: Any, *, nearest_first: bool) -> sparse.csr_matrix:
        matches = self._matches(X, radius)
        graph = sparse.csr_matrix(tuple(matches), (len(matches.starts) - 1, self.n_samples_fit_))
        if not nearest_first:
            graph.sort_indices()
        return graph

    def _matches(self, X: Any, radius: Any = None) -> Matches:
        check_is_fitted(self)
        index = self._local_index("searching by radius")
        X = X.compute() if is_dask(X) else X
        queries = self._fit_X if X is None else validation.as_features(self, X, reset=False)
        radii = _radii(self.radius if radius is None else radius, queries.shape[0])
        index.n_jobs = self.n_jobs
        try:
            distances, rows, starts = matches = index.within(queries, radii.max())
        except ValueError:
            validation.refuse_gaps(queries, self.effective_metric_)
            raise
        if X is not None and radii.min() == radii.max():
            return matches
        owners = np.repeat(np.arange(len(radii)), np.diff(starts))
        wanted = distances <= radii[owners]
        kept = np.flatnonzero(wanted & (rows != owners) if X is None else wanted)
        return Matches(distances[kept], rows[kept], np.searchsorted(kept, starts))


def _radii(radius: Any, count: int) -> NDArray[np.float64]:
    radii = np.asarray(radius, np.float64)
    if radii.shape not in ((), (1,), (count,)) or not (radii >= 0).all():
        raise ValueError(
            f"radius is {radius!r}: give a number that is 0 or more, or one for each row"
        )
    return np.broadcast_to(radii, count)


def _ragged(values: NDArray[Any], starts: NDArray[np.integer]) -> NDArray[np.object_]:
    pieces = (values[start:stop] for start, stop in itertools.pairwise(starts.tolist()))
    return np.fromiter(pieces, object, len(starts) - 1)
