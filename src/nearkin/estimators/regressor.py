"""`KNeighborsRegressor`, and the averaging that it shares with `RadiusNeighborsRegressor`."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import state, targets
from nearkin.estimators.base import VOTING, NeighborsEstimator
from nearkin.estimators.nearest import CountSearch
from nearkin.estimators.parameters import lookalike
from nearkin.predict.growth import Growing
from nearkin.predict.model import Model
from nearkin.predict.rule import DEFAULT_TEMPERATURE, Rule, Weighting, check_options
from nearkin.predict.targets import Quantities
from nearkin.search.results import Neighbors


class AveragingEstimator(NeighborsEstimator):
    """The training rows' quantities, and the rule by which they are averaged."""

    weights: Weighting
    temperature: float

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

    @property
    def _y(self) -> NDArray[Any]:
        """The targets themselves, under scikit-learn's name."""
        return self._targets.now(self._index)[0].values

    def _model(self, k: int) -> Model:
        """It holds no index, so that Dask can send it anywhere."""
        check_options(self.weights, "lowest")
        (quantities,) = self._targets.now(self._index)
        return Model(None, quantities, Rule(k, self.weights, temperature=self.temperature))

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "targets": self._y}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        y = saved["targets"]
        matches = y.ndim in (1, 2) and y.size and len(y) == self.n_samples_fit_
        state.require(matches, "it does not have a target for each row")
        self._targets = Growing([Quantities(targets.as_numbers(y))])


@lookalike
class KNeighborsRegressor(AveragingEstimator, CountSearch, neighbors.KNeighborsRegressor):
    """Predict the mean target of each row's `n_neighbors` nearest training rows.

    It stands in for `sklearn.neighbors.KNeighborsRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CountSearch._parameter_constraints,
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
        super().__init__(
            algorithm, leaf_size, metric, p, metric_params, n_jobs, n_neighbors=n_neighbors
        )
        self.weights = weights
        self.temperature = temperature

    def predict(self, X: Any) -> NDArray[np.floating]:
        """The target of each row. `X=None` predicts each training row from the others."""
        return self._answer(X, lambda: partial(means_of, self._model(self._k)))


def mean_type(model: Model) -> np.dtype[Any]:
    """As in scikit-learn, only an unweighted mean keeps a narrow float type."""
    given = model.targets.values.dtype
    return given if model.rule.is_uniform and given.kind == "f" else np.dtype(np.float64)


def means_of(model: Model, found: Neighbors) -> NDArray[np.floating]:
    return model.rule.mean(model.ballots(found)).astype(mean_type(model), copy=False)
