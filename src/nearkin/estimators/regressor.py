"""`KNeighborsRegressor`."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import state, weighting
from nearkin.estimators.base import NeighborsEstimator
from nearkin.estimators.targets import Values
from nearkin.predict.vote import DEFAULT_TEMPERATURE, Weighting, check_options, weigh
from nearkin.search.results import Neighbors


class KNeighborsRegressor(RegressorMixin, NeighborsEstimator):
    """Predict the mean target of each row's `n_neighbors` nearest training rows.

    The parameters are those of `sklearn.neighbors.KNeighborsRegressor`, except that `algorithm`
    and `leaf_size` change nothing and `n_jobs=None` uses every core. With `weights="softmax"`, a
    neighbour weighs exp(-distance / `temperature`).
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        **weighting.CONSTRAINTS,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = DEFAULT_TEMPERATURE,
    ) -> None:
        super().__init__(n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.weights = weights
        self.temperature = temperature

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows and their targets. `y` may have a column for each output."""
        with self._fitting():
            self._values = Values(self._fit_supervised(X, y))
        return self

    @available_if(NeighborsEstimator._can_grow)
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows, with the same results as fitting on all the rows so far."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        rows, y = self._more(X, y)
        self._values.extend(y, lambda: self._add(rows))
        return self

    def predict(self, X: Any) -> Any:
        """The target of each row. `X=None` predicts each training row from the others."""
        check_options(self.weights, "lowest")
        rule, temperature = self.weights, self.temperature
        return self._answer(X, lambda: partial(_average, self._values.now(), rule, temperature))

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "targets": self._values.now()}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        y = saved["targets"]
        matches = y.ndim in (1, 2) and y.size and len(y) == self.n_samples_fit_
        state.require(matches, "it does not have a target for each row")
        self._values = Values(y)


def _average(
    values: NDArray[Any], rule: Weighting, temperature: float, found: Neighbors
) -> NDArray[np.floating]:
    near = values[found.rows]
    if rule in (None, "uniform"):
        return near.mean(axis=1)
    weights = weighting.usable(weigh(found.distances, rule, temperature)) if len(near) else None
    if weights is None:  # no queries, which a user's function need not be ready for
        return np.empty((0, *values.shape[1:]))
    weights = weights if near.ndim == 2 else weights[:, :, None]
    return (near * weights).sum(axis=1) / weights.sum(axis=1)
