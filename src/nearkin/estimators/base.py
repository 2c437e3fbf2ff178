"""What the estimators share: an index over X, and their saved form.

Each look-alike lists scikit-learn's class of the same name as its last base. That makes it an
instance for tools that ask, and gives it `score` and its tags. Fitting and searching are all ours.
"""

import functools
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS_SPARSE, BallTree, KDTree
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin import distributed
from nearkin.estimators import metrics, state, validation
from nearkin.estimators.external import ExternalIndex
from nearkin.predict.growth import Addition, Growing
from nearkin.predict.rule import WEIGHTINGS
from nearkin.search.index import Index
from nearkin.search.inputs import Rows
from nearkin.search.metrics import Metric
from nearkin.sklearn_private import (
    Interval,
    KNeighborsMixin,
    RadiusNeighborsMixin,
    StrOptions,
    validate_parameter_constraints,
)

COUNT = Interval(numbers.Integral, 1, None, closed="left")
SparseGraph: TypeAlias = sparse.csr_matrix | sparse.csr_array
_SCALARS = {int, float, str, type(None)}


VOTING: dict[str, list[Any]] = {
    "weights": [StrOptions(set(WEIGHTINGS)), callable, None],
    "temperature": [Interval(numbers.Real, 0, None, closed="neither")],
}


class Estimator(BaseEstimator):
    """One that is fitted wholly or not at all, and that can be saved."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    n_features_in_: int

    @contextmanager
    def _fitting(self) -> Iterator[Self]:
        """Check the parameters, and yield a draft that replaces the model once it is fitted."""
        params = {name: getattr(self, name) for name in self._parameter_constraints}
        if set(map(type, params.values())) <= _SCALARS:
            _check_scalar_params(cast(Any, type(self)), **params)
        else:
            self._validate_params()
        draft = object.__new__(type(self))
        draft.__dict__.update(self.__dict__)
        yield draft
        self.__dict__ = draft.__dict__

    def _state(self) -> dict[str, Any]:
        """The fitted model as plain values, arrays and an `Index`."""
        check_is_fitted(self)
        params = self.get_params(deep=False)
        return {
            "params": {name: state.as_data(value, name) for name, value in params.items()},
            "feature_names": getattr(self, "feature_names_in_", None),
        }

    @classmethod
    def _from_state(cls, saved: dict[str, Any]) -> Self:
        """The model that `_state` describes. Nothing in `saved` is trusted."""
        try:
            model = cls(**saved["params"])
            model._validate_params()
            model._restore(saved)
            if (names := saved["feature_names"]) is not None:
                is_text = names.ndim == 1 and all(isinstance(name, str) for name in names)
                state.require(
                    is_text and len(names) == model.n_features_in_, "its column names are wrong"
                )
                model.feature_names_in_ = names.astype(object)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"not a consistent {cls.__name__}: {reason}") from error
        return model

    def _restore(self, saved: dict[str, Any]) -> None:
        raise NotImplementedError


class NeighborsEstimator(Estimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [COUNT],
        "p": [Interval(numbers.Real, 0, None, closed="right"), None],
        "metric": [StrOptions(metrics.METRIC_NAMES), callable, DistanceMetric],
        "metric_params": [dict, None],
        "n_jobs": [numbers.Integral, None],
    }
    _targets: Growing
    # With `_fit_X`, what scikit-learn's estimators read from a fitted one that is given as their X.
    _fit_method, _tree = "brute", None

    def __init__(
        self,
        algorithm: str,
        leaf_size: int,
        metric: Any,
        p: float | None,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
        *,
        n_neighbors: Any = None,
        radius: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def __sklearn_is_fitted__(self) -> bool:
        return "_index" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        name = self.metric if isinstance(self.metric, str) else None
        tags.input_tags.sparse = name in (None, "minkowski", *VALID_METRICS_SPARSE["brute"])
        tags.input_tags.pairwise = tags.input_tags.positive_only = name == "precomputed"
        tags.input_tags.allow_nan = name == "nan_euclidean"
        return tags

    @property
    def n_samples_fit_(self) -> int:
        return self._index.shape[0]

    @property
    def _fit_X(self) -> Rows:
        """A copy of the training rows, under the name that scikit-learn's estimators share."""
        return self._local_index("reading them back").take(np.arange(self.n_samples_fit_))

    def _training_rows(self, X: Any) -> Any:
        if isinstance(X, KNeighborsMixin | RadiusNeighborsMixin):
            check_is_fitted(X)
            X = X._fit_X
        elif isinstance(X, BallTree | KDTree):
            X = np.asarray(X.data)
        return validation.as_features(self, X, reset=True)

    def _build(self, rows: Any, metric: Any) -> None:
        metric, params = metrics.effective_metric(metric, self.p, self.metric_params)
        try:
            index = metrics.build_index(rows, metric, params, self.n_jobs)
        except ValueError:
            validation.refuse_gaps(rows, metric)
            raise
        metrics.check_algorithm(self.algorithm, metric, params)
        self._install(index, metric, params)

    def _install(self, index: Any, metric: Any, params: dict[str, Any]) -> None:
        self._index = index
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self.n_features_in_ = index.shape[1]

    def _fit_supervised(self, X: Any, y: Any) -> NDArray[Any]:
        """Index X, and return y as an array that matches it."""
        X, y = distributed.in_step(X, y)
        rows, y = self._training_rows(X), validation.as_targets(self, y)
        self._build(rows, self.metric)
        validation.check_lengths(self.n_samples_fit_, y)
        return y

    def _can_grow(self) -> bool:
        if self.metric == "precomputed":
            raise AttributeError("rows cannot be added to precomputed distances: fit them all")
        return True

    def _more(self, X: Any, y: Any) -> tuple[Rows, NDArray[Any]]:
        """The arguments of `partial_fit` as matching arrays."""
        self._local_index("partial_fit")
        X, y = distributed.in_step(X, y)
        X = X.compute() if distributed.is_dask(X) else X
        rows = validation.as_features(self, X, reset=False)
        y = validation.as_targets(self, y)
        validation.check_lengths(rows.shape[0], y)
        return rows, y

    def _add(self, rows: Rows, addition: Addition) -> None:
        try:
            self._targets.add(self._index, rows, addition)
        except ValueError:
            validation.refuse_gaps(rows, self.effective_metric_)
            raise

    def _local_index(self, purpose: str) -> Any:
        """The index, for what only one machine can do."""
        if not isinstance(self._index, Index | ExternalIndex):
            raise ValueError(
                f"the training rows are a Dask array, which rules out {purpose}: "
                "fit on a NumPy array or a memory map"
            )
        return self._index

    def _state(self) -> dict[str, Any]:
        saved, index = super()._state(), self._local_index("saving")
        return saved | {
            "metric": state.as_data(self.effective_metric_, "metric"),
            "metric_params": state.as_data(self.effective_metric_params_, "metric_params"),
            "rows": index if isinstance(index, Index) else index.data,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        index, metric = saved["rows"], saved["metric"]
        state.require(metric in metrics.METRIC_NAMES, "its metric is unknown")
        params = saved["metric_params"]
        state.require(isinstance(params, dict), "its metric's parameters are not a mapping")
        known = metrics.kernel_metric(metric, params)
        # Format 1 holds plain rows for jaccard.
        if known is None or (known.name == "jaccard" and not isinstance(index, Index)):
            state.require(index.ndim == 2 and min(index.shape), "it has no rows")
            index = metrics.build_index(index, metric, params, self.n_jobs)
        else:
            state.require(isinstance(index, Index), "it has no index")
            state.require(Metric(index.metric, index.p) == known, "its index has another metric")
            state.require(len(index) == index.shape[0], "its index has removed rows")
        self._install(index, metric, params)


@functools.lru_cache(maxsize=256, typed=True)
def _check_scalar_params(kind: type[Estimator], **params: Any) -> None:
    """Remembered, because the check takes longer than fitting a small table."""
    validate_parameter_constraints(kind._parameter_constraints, params, kind.__name__)
