"""`NearestNeighbors` and the two transformers: neighbours without labels."""

from typing import Any, ClassVar, Self

from sklearn import neighbors

from nearkin.estimators.base import NeighborsEstimator, SparseGraph
from nearkin.estimators.nearest import CountSearch
from nearkin.estimators.parameters import lookalike
from nearkin.estimators.within import RadiusSearch
from nearkin.sklearn_private import StrOptions

_MODES = [StrOptions({"distance", "connectivity"})]


class _Unsupervised(NeighborsEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows. `y` is ignored."""
        with self._fitting() as draft:
            draft._build(draft._training_rows(X), self.metric)
        return self


@lookalike
class NearestNeighbors(_Unsupervised, CountSearch, RadiusSearch, neighbors.NearestNeighbors):
    """Find the `n_neighbors` nearest training rows, or all those within `radius`.

    It stands in for `sklearn.neighbors.NearestNeighbors`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CountSearch._parameter_constraints,
        **RadiusSearch._parameter_constraints,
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
        super().__init__(
            algorithm,
            leaf_size,
            metric,
            p,
            metric_params,
            n_jobs,
            n_neighbors=n_neighbors,
            radius=radius,
        )


class _Transformer(_Unsupervised):
    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


@lookalike
class KNeighborsTransformer(_Transformer, CountSearch, neighbors.KNeighborsTransformer):
    """Turn rows into a sparse graph of their nearest training rows, for `metric="precomputed"`.

    It stands in for `sklearn.neighbors.KNeighborsTransformer`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CountSearch._parameter_constraints,
        "mode": _MODES,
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
        super().__init__(
            algorithm, leaf_size, metric, p, metric_params, n_jobs, n_neighbors=n_neighbors
        )
        self.mode = mode

    def transform(self, X: Any) -> SparseGraph:
        """The graph. Distances get one more neighbour, since a training row finds itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


@lookalike
class RadiusNeighborsTransformer(_Transformer, RadiusSearch, neighbors.RadiusNeighborsTransformer):
    """Turn rows into a sparse graph of the training rows within `radius`, as DBSCAN takes.

    It stands in for `sklearn.neighbors.RadiusNeighborsTransformer`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RadiusSearch._parameter_constraints,
        "mode": _MODES,
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, radius=radius)
        self.mode = mode

    def transform(self, X: Any) -> SparseGraph:
        """The graph, with each row's distances nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
