"""`KNeighborsRegressor`."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import state, targets
from nearkin.estimators.base import VOTING, NeighborsEstimator
from nearkin.predict.growth import Growing
from nearkin.predict.model import Model
from nearkin.predict.rule import DEFAULT_TEMPERATURE, Rule, Weighting, check_options
from nearkin.predict.targets import Quantities
from nearkin.search.results import Neighbors


class KNeighborsRegressor(RegressorMixin, NeighborsEstimator):
    """Predict the mean target of each row's `n_neighbors` nearest training rows.

    The parameters are those of `sklearn.neighbors.KNeighborsRegressor`, except that `algorithm`
    and `leaf_size` change nothing and `n_jobs=None` uses every core. With `weights="softmax"`, a
    neighbour weighs exp(-distance / `temperature`).
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        **VOTING,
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
        with self._fitting() as draft:
            draft._targets = Growing([Quantities(targets.as_numbers(draft._fit_supervised(X, y)))])
        return self

    @available_if(NeighborsEstimator._can_grow)
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows, with the same results as fitting on all the rows so far."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        rows, y = self._more(X, y)
        self._add(rows, targets.more_quantities(self._targets.settled, y))
        return self

    def predict(self, X: Any) -> Any:
        """The target of each row. `X=None` predicts each training row from the others."""
        check_options(self.weights, "lowest")
        return self._answer(X, lambda: partial(_means, self._model()))

    def _model(self) -> Model:
        """It holds no index, so that Dask can send it anywhere."""
        (quantities,) = self._targets.now(self._index)
        return Model(None, quantities, Rule(self._k, self.weights, temperature=self.temperature))

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "targets": self._model().targets.values}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        y = saved["targets"]
        matches = y.ndim in (1, 2) and y.size and len(y) == self.n_samples_fit_
        state.require(matches, "it does not have a target for each row")
        self._targets = Growing([Quantities(targets.as_numbers(y))])


def _means(model: Model, found: Neighbors) -> NDArray[np.floating]:
    means = model.rule.mean(model.ballots(found))
    return (
        means if model.rule.weights in (None, "uniform") else means.astype(np.float64, copy=False)
    )
