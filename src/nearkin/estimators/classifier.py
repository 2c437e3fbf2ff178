"""`KNeighborsClassifier`, and the voting that it shares with the other classifiers."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import state, targets
from nearkin.estimators.base import VOTING, NeighborsEstimator
from nearkin.estimators.nearest import CountSearch
from nearkin.estimators.parameters import lookalike
from nearkin.predict.growth import Growing, followed_by
from nearkin.predict.model import Model
from nearkin.predict.rule import (
    DEFAULT_TEMPERATURE,
    TIE_RULES,
    ClassWeight,
    Rule,
    Weighting,
    check_options,
    weights_of_classes,
)
from nearkin.predict.targets import Labels
from nearkin.search.results import Neighbors
from nearkin.sklearn_private import StrOptions


class NeighborVotes(NamedTuple):
    """A prediction for each query, then (queries, k) arrays about its neighbours, nearest first."""

    prediction: NDArray[Any]
    rows: NDArray[np.int64]
    distances: NDArray[np.float64]
    labels: NDArray[Any]
    shares: NDArray[np.float64]  # each neighbour's part of the vote


def winners_of(model: Model, found: Neighbors) -> NDArray[np.int64]:
    return model.rule.winners(model.ballots(found))


def shares_of(model: Any, found: Neighbors) -> NDArray[np.float64]:
    return model.rule.shares(model.ballots(found), len(model.targets.names))


def _predictions(models: list[Any], found: Neighbors) -> NDArray[Any]:
    columns = [each.targets.names[winners_of(each, found)] for each in models]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _shares(models: list[Any], found: Neighbors) -> Any:
    tables = [shares_of(each, found) for each in models]
    return tables[0] if len(tables) == 1 else tables


def _votes(models: list[Any], found: Neighbors) -> list[NDArray[Any]]:
    """The fields of each output's `NeighborVotes`, in one flat list as Dask needs them."""
    arrays = []
    for model in models:
        weights = model.rule.weigh(ballots := model.ballots(found))
        parts = np.ones(found.rows.shape) if weights is None else weights
        labels = model.targets.names[ballots.values]
        parts = parts / parts.sum(axis=1, keepdims=True)
        arrays += [_predictions([model], found), found.rows, found.distances, labels, parts]
    return arrays


class VotingEstimator(NeighborsEstimator):
    """The training rows' labels, and the rule by which they vote."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        **VOTING,
        "ties": [StrOptions(set(TIE_RULES))],
    }
    weights: Any
    ties: str
    class_weight: Any = None
    temperature: float

    @property
    def _outputs(self) -> list[Any]:
        return self._targets.now(self._index)

    @property
    def classes_(self) -> Any:
        """The labels, lowest first; a list of such arrays if there are several outputs."""
        outputs = self._outputs
        return outputs[0].names if len(outputs) == 1 else [output.names for output in outputs]

    @property
    def outputs_2d_(self) -> bool:
        return len(self._outputs) > 1

    @property
    def _y(self) -> NDArray[np.int64]:
        """A copy of each row's place in `classes_`, under scikit-learn's name."""
        classes = np.column_stack([output.classes for output in self._outputs])
        return classes if self.outputs_2d_ else classes[:, 0]

    @property
    def _weighting(self) -> Weighting:
        return self.weights

    def _models(self, k: int) -> list[Model]:
        """One for each output. They hold no index, so that Dask can send them anywhere."""
        weights, outputs = self._weighting, self._outputs
        check_options(weights, self.ties)
        return [
            Model(None, labels, Rule(k, weights, self.ties, by_class, self.temperature))
            for labels, by_class in zip(outputs, self._class_weights(outputs), strict=True)
        ]

    def _class_weight_settings(self, count: int) -> list[ClassWeight]:
        if not isinstance(self.class_weight, list):
            return [self.class_weight] * count
        if len(self.class_weight) != count:
            raise ValueError(
                f"class_weight lists {len(self.class_weight)} outputs but y has {count}: "
                "give a dict for each"
            )
        return self.class_weight

    def _class_weights(self, outputs: list[Labels]) -> list[NDArray[np.float64] | None]:
        if self.class_weight is None:
            return [None] * len(outputs)
        settings = self._class_weight_settings(len(outputs))
        return [
            weights_of_classes(setting, output)
            for setting, output in zip(settings, outputs, strict=True)
        ]

    def _check_settings(self, outputs: list[Labels]) -> None:
        """Refuse parameters that do not suit these labels."""
        self._class_weights(outputs)

    def _learn_labels(self, y: NDArray[Any], classes: Any = None, *, complete: bool = True) -> None:
        """`complete` says that no more classes are to come."""
        outputs = targets.labels_of(y)
        if declared := targets.declared(outputs, classes):
            outputs = [
                followed_by(each, each.names[:0], [more])
                for each, more in zip(outputs, declared, strict=True)
            ]
        self._targets = Growing([*outputs])
        self._check_settings(outputs)
        for setting, output in zip(self._class_weight_settings(len(outputs)), outputs, strict=True):
            if complete and isinstance(setting, Mapping):
                # A fold may lack a class, so a stray key is a slip only if a class has no weight.
                labels = set(output.names.tolist())
                stray = [key for key in setting if key not in labels]
                if stray and labels - set(setting):
                    raise ValueError(
                        f"class_weight names {stray[0]!r}, which is not a label in y: "
                        "correct it, or give every class a weight"
                    )

    def _state(self) -> dict[str, Any]:
        saved = super()._state()
        saved["outputs"] = [
            {"labels": labels, "classes": classes} for labels, classes, _ in self._outputs
        ]
        return saved

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        outputs = []
        for output in saved["outputs"]:
            labels, classes = output["labels"], output["classes"]
            ascend = labels.ndim == 1 and (labels[:-1] < labels[1:]).all()
            state.require(ascend, "its labels are not in order")
            matches = classes.dtype.kind in "iu" and classes.shape == (self.n_samples_fit_,)
            state.require(matches, "it does not have a class for each row")
            state.require(0 <= classes.min() <= classes.max() < len(labels), "a class has no label")
            outputs.append(Labels.of(labels, classes.astype(np.int64, copy=False)))
        state.require(outputs, "it has no labels")
        self._targets = Growing([*outputs])
        self._check_settings(outputs)


class GrowingClassifier(VotingEstimator):
    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows and their labels. `y` may have a column for each output."""
        with self._fitting() as draft:
            draft._learn_labels(draft._fit_supervised(X, y))
        return self

    @available_if(NeighborsEstimator._can_grow)
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows, with the same results as fitting on all the rows so far.

        New labels may come at any time. Naming `classes` gives them a place in `classes_`, and a
        column in `predict_proba`, before any row has them.
        """
        if self.__sklearn_is_fitted__():
            rows, y = self._more(X, y)
            self._add(rows, targets.more_labels(self._targets.settled, y, classes))
            return self
        with self._fitting() as draft:
            draft._learn_labels(draft._fit_supervised(X, y), classes, complete=False)
        return self


class CountVoting(VotingEstimator, CountSearch, neighbors.KNeighborsClassifier):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **VotingEstimator._parameter_constraints,
        **CountSearch._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), Mapping, list, None],
    }

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each row. `X=None` predicts each training row from the others."""
        return self._answer(X, lambda: partial(_predictions, self._models(self._k)))

    def predict_proba(self, X: Any) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Each class's share of the vote, in the order of `classes_`."""
        return self._answer(X, lambda: partial(_shares, self._models(self._k)))

    def explain(self, X: Any) -> NeighborVotes | list[NeighborVotes]:
        """Each `prediction`, with its neighbours' `rows`, `distances`, `labels` and `shares`."""
        arrays = self._answer(X, lambda: partial(_votes, self._models(self._k)))
        size = len(NeighborVotes._fields)
        each = [NeighborVotes(*arrays[at : at + size]) for at in range(0, len(arrays), size)]
        return each[0] if len(each) == 1 else each


@lookalike
class KNeighborsClassifier(GrowingClassifier, CountVoting):
    """Classify each row by the vote of its `n_neighbors` nearest training rows.

    It stands in for `sklearn.neighbors.KNeighborsClassifier`.

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"]).predict([[7]]).tolist()
    ['high']
    """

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
        ties: str = "lowest",
        class_weight: ClassWeight | list[ClassWeight] = None,
        temperature: float = DEFAULT_TEMPERATURE,
    ) -> None:
        super().__init__(
            algorithm, leaf_size, metric, p, metric_params, n_jobs, n_neighbors=n_neighbors
        )
        self.weights = weights
        self.ties = ties
        self.class_weight = class_weight
        self.temperature = temperature
