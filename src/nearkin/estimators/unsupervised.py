"""`NearestNeighbors` and `KNeighborsTransformer`: neighbours without labels."""

import itertools
import numbers
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearkin.distributed import is_dask
from nearkin.estimators import validation
from nearkin.estimators.base import NeighborsEstimator
from nearkin.estimators.private import Interval, RadiusNeighborsMixin, StrOptions


class _Unsupervised(NeighborsEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows. `y` is ignored."""
        with self._fitting() as draft:
            draft._build(draft._training_rows(X), self.metric)
        return self


class NearestNeighbors(_Unsupervised, RadiusNeighborsMixin):
    """Find the `n_neighbors` nearest training rows, or all those within `radius`.

    The parameters are those of `sklearn.neighbors.NearestNeighbors`, except that `algorithm` and
    `leaf_size` change nothing and `n_jobs=None` uses every core.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        "radius": [Interval(numbers.Real, 0, None, closed="both"), None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.radius = radius

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each row, an array of the distances up to `radius` and an array of those rows.

        They come in order of row number, or with `sort_results` nearest first. `radius` may hold
        a number for each row. Without `X`, each training row is a query and leaves itself out.
        """
        check_is_fitted(self)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        index = self._local_index("searching by radius")
        X = X.compute() if is_dask(X) else X
        queries = self._fit_X if X is None else validation.as_features(self, X, reset=False)
        radii = _radii(self.radius if radius is None else radius, queries.shape[0])
        index.n_jobs = self.n_jobs
        try:
            distances, rows, starts = index.within(queries, radii.max())
        except ValueError:
            validation.refuse_gaps(queries, self.effective_metric_)
            raise

        owners = np.repeat(np.arange(len(radii)), np.diff(starts))
        wanted = distances <= radii[owners]
        order = np.flatnonzero(wanted & (rows != owners) if X is None else wanted)
        bounds = np.searchsorted(order, starts).tolist()
        if not sort_results:
            order = order[np.argsort(owners[order] * self.n_samples_fit_ + rows[order])]
        found = _ragged(rows[order], bounds)
        return (_ragged(distances[order], bounds), found) if return_distance else found


def _radii(radius: Any, count: int) -> NDArray[np.float64]:
    radii = np.asarray(radius, np.float64)
    if radii.shape not in ((), (1,), (count,)) or not (radii >= 0).all():
        raise ValueError(
            f"radius is {radius!r}: give a number that is 0 or more, or one for each row"
        )
    return np.broadcast_to(radii, count)


def _ragged(values: NDArray[Any], bounds: list[int]) -> NDArray[np.object_]:
    pieces = (values[start:stop] for start, stop in itertools.pairwise(bounds))
    return np.fromiter(pieces, object, len(bounds) - 1)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    """Turn rows into a sparse graph of their nearest training rows, for `metric="precomputed"`.

    The parameters are those of `sklearn.neighbors.KNeighborsTransformer`, except that `algorithm`
    and `leaf_size` change nothing and `n_jobs=None` uses every core.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.mode = mode

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: Any) -> Any:
        """The graph. Distances get one more neighbour, since a training row finds itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)
