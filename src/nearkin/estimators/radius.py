"""`RadiusNeighborsClassifier` and `RadiusNeighborsRegressor`: every row within reach has a say."""

import numbers
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors

from nearkin.estimators import ragged, targets
from nearkin.estimators.base import VOTING
from nearkin.estimators.classifier import GrowingClassifier, VotingEstimator, shares_of
from nearkin.estimators.parameters import lookalike
from nearkin.estimators.regressor import AveragingEstimator, mean_type
from nearkin.estimators.within import RadiusSearch
from nearkin.messages import counted, warn
from nearkin.predict.rule import DEFAULT_TEMPERATURE, Weighting
from nearkin.predict.targets import Labels
from nearkin.search.results import Matches

_ANY_K = 0  # a rule counts all the ballots that it is given


@lookalike
class RadiusNeighborsClassifier(
    GrowingClassifier, RadiusSearch, neighbors.RadiusNeighborsClassifier
):
    """Classify each row by the vote of all the training rows within `radius`.

    It stands in for `sklearn.neighbors.RadiusNeighborsClassifier`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **VotingEstimator._parameter_constraints,
        **RadiusSearch._parameter_constraints,
        "outlier_label": [numbers.Integral, str, "array-like", None],
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "lowest",
        temperature: float = DEFAULT_TEMPERATURE,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, radius=radius)
        self.weights = weights
        self.outlier_label = outlier_label
        self.ties = ties
        self.temperature = temperature

    @property
    def outlier_label_(self) -> list[Any] | None:
        """For each output, the label of a row with no neighbour."""
        return self._outlier_labels(self._outputs)

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each row. `X=None` predicts each training row from the others."""
        matches, columns = self._matches(X), []
        for model, names, outlier in self._voters(matches):
            winners = np.full(len(matches.starts) - 1, outlier)
            ragged.elect(winners, matches, model, self.n_jobs)
            columns.append(names[winners])
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def predict_proba(self, X: Any) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Each class's share of the vote, in the order of `classes_`.

        A row with no neighbour gives all to `outlier_label`, or nothing if that is not a class.
        """
        matches, tables = self._matches(X), []
        for model, _, outlier in self._voters(matches):
            classes = len(model.targets.names)
            shares = np.zeros((len(matches.starts) - 1, classes))
            ragged.by_count(shares, matches, shares_of, model, self.n_jobs)
            if outlier < classes:
                shares[ragged.unmatched(matches), outlier] = 1
            tables.append(shares)
        return tables[0] if len(tables) == 1 else tables

    def _voters(self, matches: Matches) -> list[tuple[Any, NDArray[Any], int]]:
        """For each output: its model, the labels that it can give, and the outliers' among them."""
        models: list[Any] = self._models(_ANY_K)
        outliers = self._outlier_labels([model.targets for model in models])
        alone = ragged.unmatched(matches)
        if outliers is None and len(alone):
            raise ValueError(
                f"No neighbors found for test samples {np.array2string(alone, threshold=10)}: "
                f"give a radius above {self.radius}, or an outlier_label for such rows"
            )
        if outliers is None or not len(alone):
            return [(model, model.targets.names, 0) for model in models]
        voters = []
        for model, outlier in zip(models, outliers, strict=True):
            names, place = targets.with_outlier(model.targets, outlier)
            if place == len(model.targets.names):
                warn(
                    f"Outlier label {outlier} is not in training classes, so every class has "
                    f"probability 0 for {counted(len(alone), 'row')} with no neighbour"
                )
            voters.append((model, names, place))
        return voters

    def _outlier_labels(self, outputs: list[Labels]) -> list[Any] | None:
        given = self.outlier_label
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [output.names[output.counts.argmax()] for output in outputs]
        if np.isscalar(given):
            return [given] * len(outputs)
        if len(given) != len(outputs):
            raise ValueError(
                f"The length of outlier_label: {given} is inconsistent with the output length: "
                f"{len(outputs)}. Give one label, or one for each output"
            )
        return list(given)

    def _check_settings(self, outputs: list[Labels]) -> None:
        super()._check_settings(outputs)
        for output, outlier in zip(outputs, self._outlier_labels(outputs) or (), strict=False):
            targets.with_outlier(output, outlier)


@lookalike
class RadiusNeighborsRegressor(
    AveragingEstimator, RadiusSearch, neighbors.RadiusNeighborsRegressor
):
    """Predict the mean target of all the training rows within `radius`, or NaN if there is none.

    It stands in for `sklearn.neighbors.RadiusNeighborsRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RadiusSearch._parameter_constraints,
        **VOTING,
    }

    def __init__(
        self,
        radius: float = 1.0,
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
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, radius=radius)
        self.weights = weights
        self.temperature = temperature

    def predict(self, X: Any) -> NDArray[np.floating]:
        """The target of each row. `X=None` predicts each training row from the others."""
        matches = self._matches(X)
        model = self._model(_ANY_K)
        means = np.full(
            (len(matches.starts) - 1, *model.targets.values.shape[1:]), np.nan, mean_type(model)
        )
        ragged.average(means, matches, model, self.n_jobs)
        if count := len(ragged.unmatched(matches)):
            warn(
                "One or more samples have no neighbors within specified radius; predicting NaN. "
                f"That is {counted(count, 'row')} at radius={self.radius}"
            )
        return means
