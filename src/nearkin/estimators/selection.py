"""`KNeighborsClassifierCV`: choose k, weighting and metric by exact leave-one-out."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer_names
from sklearn.utils import Tags, check_random_state

from nearkin.distributed import in_step, is_dask
from nearkin.estimators import scoring, state, validation
from nearkin.estimators.base import COUNT, VOTING
from nearkin.estimators.classifier import CountVoting
from nearkin.estimators.parameters import choosing
from nearkin.messages import counted, warn
from nearkin.predict import repeats, scores
from nearkin.predict.model import Model
from nearkin.predict.rule import DEFAULT_TEMPERATURE, ClassWeight, Rule, Weighting
from nearkin.search import inputs
from nearkin.sklearn_private import StrOptions, validate_parameter_constraints

SAMPLE_ROWS = 20_000  # enough to hold the standard error of an accuracy under 0.4 points
_ONE_CANDIDATE: dict[str, list[Any]] = {
    "metric": CountVoting._parameter_constraints["metric"],
    "n_neighbors": [COUNT],
    "weights": VOTING["weights"],
}


@choosing
class KNeighborsClassifierCV(CountVoting):
    """A `KNeighborsClassifier` that chooses its own settings, with one search for each metric.

    Every combination of `metric`, `n_neighbors` and `weights` gets the score that refitting without
    each row in turn would give. Class weights are fixed from all rows. The first of the best
    combinations then predicts. Where many rows are copies of others, a row's copies leave with it.

    After `fit`, the choice is in `n_neighbors_`, `weights_`, `metric_`, `best_params_`,
    `best_score_` and `best_index_`. `cv_results_` has an entry for each combination under `params`,
    `param_*`, `mean_test_score`, `standard_error` and `rank_test_score`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CountVoting._parameter_constraints,
        **{name: [*allowed, "array-like"] for name, allowed in _ONE_CANDIDATE.items()},
        "n_neighbors": [COUNT, "array-like", None],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "sample_rows": [COUNT, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_neighbors: Sequence[int] | NDArray[np.integer] | int | None = None,
        *,
        weights: Weighting | Sequence[Weighting] = ("uniform", "distance"),
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "lowest",
        class_weight: ClassWeight = None,
        temperature: float = DEFAULT_TEMPERATURE,
        scoring: Any = None,
        sample_rows: int | None = SAMPLE_ROWS,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            algorithm, leaf_size, metric, p, metric_params, n_jobs, n_neighbors=n_neighbors
        )
        self.weights = weights
        self.ties = ties
        self.class_weight = class_weight
        self.temperature = temperature
        self.scoring = scoring
        self.sample_rows = sample_rows
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        # scikit-learn's check of extreme class weights assumes a large k, which need not be chosen.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score every combination and keep the best. `groups` are left out whole."""
        with self._fitting() as draft:
            if is_dask(X):
                raise ValueError("leave-one-out needs X on one machine: choose k on a sample of it")
            X, y = in_step(X, y)
            rows, y = draft._training_rows(X), validation.as_targets(self, y)
            validation.check_lengths(rows.shape[0], y)
            if y.ndim == 2 and y.shape[1] > 1:
                raise ValueError(f"y has shape {y.shape}: choose k for one output at a time")
            draft._learn_labels(y)
            draft._choose(rows, scores.group_codes(groups, len(y)))
        return self

    @property
    def _k(self) -> int:
        return self.n_neighbors_

    @property
    def _weighting(self) -> Weighting:
        return self.weights_

    def _candidates(self, name: str, value: Any) -> list[Any]:
        values = (
            list(value) if hasattr(value, "__len__") and not isinstance(value, str) else [value]
        )
        if not values:
            raise ValueError(f"{name} is empty: give at least one value to try")
        for each in values:
            validate_parameter_constraints(_ONE_CANDIDATE, {name: each}, type(self).__name__)
        return [each.item() if isinstance(each, np.generic) else each for each in values]

    def _choose(self, rows: Any, groups: NDArray[np.int64] | None) -> None:
        labels: Any = self._targets.settled[0]
        (by_class,) = self._class_weights([labels])
        metrics = self._candidates("metric", self.metric)
        weightings = self._candidates("weights", self.weights)
        if self.n_neighbors is None:
            tried = _default_sizes(len(labels.classes), groups)
        else:
            tried = self._candidates("n_neighbors", self.n_neighbors)
        sizes, places = np.unique(tried, return_inverse=True)
        scored = self._scored_rows(labels.classes)
        rules = [
            Rule(sizes[-1], each, self.ties, by_class, self.temperature) for each in weightings
        ]

        results, best = [], None
        for metric in metrics:
            self._build(rows, metric)
            held = scores.hold_out(Model(self._index, labels, rules[0]), scored, sizes[-1], groups)
            if groups is None and (sets := self._copies(rows, held)) is not None:
                return self._choose(rows, sets)
            X = self._index.take(scored) if callable(self.scoring) else scored
            table = np.stack(
                [scoring.score(self.scoring, held, labels.names, rule, sizes, X) for rule in rules],
                axis=-1,
            )
            results.append(table[:, places].reshape(2, -1))
            top = _comparable(results[-1][0]).max()
            if best is None or top > best[0]:
                best = top, (self._index, self.effective_metric_, self.effective_metric_params_)
        assert best is not None
        self._install(*best[1])
        self._report(metrics, tried, weightings, *np.hstack(results))

    def _copies(self, rows: Any, held: scores.HeldOut) -> NDArray[np.int64] | None:
        """Sets of copies to leave out whole, if they could lift a score by its standard error."""
        if np.count_nonzero(held.ballots.distances[:, 0] == 0) ** 2 <= len(held.rows):
            return None
        sets = repeats.sets_of_copies(inputs.as_rows(rows, "X"))
        needed = 1 if self.n_neighbors is None else held.largest_k
        if sets is None or len(sets) - np.bincount(sets).max() < needed:
            return None
        warn(
            f"X has {counted(len(sets) - int(sets.max()) - 1, 'copy', 'copies')} of other rows, "
            "so each row is scored without its copies"
        )
        return sets

    def _scored_rows(self, classes: NDArray[np.int64]) -> NDArray[np.int64]:
        """scikit-learn's scorers also get a row of each class that a sample missed."""
        if self.sample_rows is None or len(classes) <= self.sample_rows:
            return np.arange(len(classes))
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        shuffled = np.random.default_rng(int(seed)).permutation(len(classes))
        rows = np.sort(shuffled[: self.sample_rows])
        if scoring.is_worked_out_here(self.scoring):
            return rows
        return np.union1d(rows, shuffled[np.unique(classes[shuffled], return_index=True)[1]])

    def _report(
        self,
        metrics: list[Any],
        sizes: list[int],
        weightings: list[Weighting],
        means: NDArray[np.float64],
        errors: NDArray[np.float64],
    ) -> None:
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every k: choose another")
        params = [
            dict(zip(_ONE_CANDIDATE, values, strict=True))
            for values in itertools.product(metrics, sizes, weightings)
        ]
        losses = -_comparable(means)
        self.cv_results_ = {
            "params": params,
            "param_metric": np.array([each["metric"] for each in params], object),
            "param_n_neighbors": np.array([each["n_neighbors"] for each in params]),
            "param_weights": np.array([each["weights"] for each in params], object),
            "mean_test_score": means,
            "standard_error": errors,
            "rank_test_score": np.searchsorted(np.sort(losses), losses) + 1,
        }
        self._tried = {"metric": metrics, "n_neighbors": sizes, "weights": weightings}
        self.best_index_ = int(losses.argmin())
        self.best_params_ = dict(params[self.best_index_])
        self.best_score_ = float(means[self.best_index_])
        self.metric_, self.n_neighbors_, self.weights_ = self.best_params_.values()

    def _state(self) -> dict[str, Any]:
        return {
            **super()._state(),
            "tried": state.as_data(self._tried, "grid"),
            "scores": self.cv_results_["mean_test_score"],
            "standard_errors": self.cv_results_["standard_error"],
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        metrics, sizes, weightings = (
            self._candidates(name, saved["tried"][name]) for name in _ONE_CANDIDATE
        )
        means, errors = (np.array(saved[key], np.float64) for key in ("scores", "standard_errors"))
        count = len(metrics) * len(sizes) * len(weightings)
        state.require(means.shape == errors.shape == (count,), "its scores do not match its grid")
        state.require(max(sizes) < self.n_samples_fit_, "it tried more neighbours than it has rows")
        state.require(not self.outputs_2d_, "it has several outputs")
        self._report(metrics, sizes, weightings, means, errors)


def _default_sizes(count: int, groups: NDArray[np.int64] | None) -> list[int]:
    """k from 1 to 50, less those above the fewest neighbours that any row is left with."""
    largest = count - (1 if groups is None else np.bincount(groups).max())
    if largest < 1:
        have = f"{count} sample" if groups is None else "one group"
        raise ValueError(f"nothing is left after leaving out {have}: give at least two")
    return list(range(1, min(largest, scores.LARGEST_DEFAULT_K) + 1))


def _comparable(means: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.isnan(means), -np.inf, means)
