"""Scores of leave-one-out predictions under scikit-learn's scorers.

A score that is a mean over rows is worked out here from each row's part, which also gives its
standard error. Any other scorer is shown a stand-in classifier that replays the predictions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from nearkin.predict.rule import Rule, first
from nearkin.predict.scores import HeldOut, Score
from nearkin.search.inputs import Rows

_EPSILON = np.finfo(np.float64).eps
_ACCURACY = (None, "accuracy", "f1_micro", "precision_micro", "recall_micro", "recall_weighted")


def _log_likelihood(shares: NDArray[Any], own: NDArray[Any], truth: NDArray[Any]) -> NDArray[Any]:
    return np.log(np.clip(own, _EPSILON, 1 - _EPSILON))


def _negative_brier(shares: NDArray[Any], own: NDArray[Any], truth: NDArray[Any]) -> NDArray[Any]:
    loss = (shares**2).sum(axis=1) - 2 * own + 1
    return -loss / 2 if shares.shape[1] < 3 else -loss


def _in_top_two(shares: NDArray[Any], own: NDArray[Any], truth: NDArray[Any]) -> NDArray[Any]:
    higher = np.arange(shares.shape[1]) > truth[:, None]  # scikit-learn ranks these first in a tie
    return ((shares > own[:, None]) | ((shares == own[:, None]) & higher)).sum(axis=1) < 2


# From every class's share of the vote, the true class's share, and the true class.
_FROM_SHARES = {
    "neg_log_loss": _log_likelihood,
    "neg_brier_score": _negative_brier,
    "top_k_accuracy": _in_top_two,
}
# From true and predicted labels that are numbers. Only the spread is used, so signs do not matter.
_FROM_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "neg_mean_absolute_error": lambda y, guess: abs(y - guess),
    "neg_mean_squared_error": lambda y, guess: (y - guess) ** 2,
    "neg_mean_squared_log_error": lambda y, guess: (np.log1p(y) - np.log1p(guess)) ** 2,
    "neg_mean_absolute_percentage_error": lambda y, guess: abs(y - guess) / abs(y).clip(_EPSILON),
    "neg_mean_poisson_deviance": lambda y, guess: 2 * (xlogy(y, y / guess) - y + guess),
    "neg_mean_gamma_deviance": lambda y, guess: 2 * (np.log(guess / y) + y / guess - 1),
}


def is_worked_out_here(scoring: Any) -> bool:
    return scoring in (*_ACCURACY, "balanced_accuracy", *_FROM_SHARES)


class _Replay(ClassifierMixin, BaseEstimator):
    def __init__(self, X: Rows, labels: Any, winners: Any, shares: Callable[[], Any]) -> None:
        self.X, self.labels, self.winners, self.shares = X, labels, winners, shares
        self.classes_ = labels

    def predict(self, X: Rows) -> NDArray[Any]:
        self._check(X)
        return self.labels[self.winners]

    def predict_proba(self, X: Rows) -> NDArray[np.float64]:
        self._check(X)
        return self.shares()

    def _check(self, X: Rows) -> None:
        if X is not self.X:
            raise ValueError("a leave-one-out scorer can predict only the X that it is given")


def score(
    scoring: Any, held: HeldOut, labels: NDArray[Any], rule: Rule, sizes: NDArray[np.int64], X: Rows
) -> Score:
    """Score the rule with each of `sizes` as its k."""

    def shares(column: int) -> NDArray[np.float64]:
        return rule.shares(first(held.ballots, sizes[column]), len(labels))

    winners = rule.winners_at(held.ballots, sizes)
    right = winners == held.truth[:, None]
    if scoring in (*_ACCURACY, "balanced_accuracy"):
        return held.mean(right, balanced=scoring == "balanced_accuracy")
    columns = range(winners.shape[1])
    name = scoring if isinstance(scoring, str) else ""
    if name in _FROM_SHARES:
        each = np.arange(len(held.truth))
        parts = [
            _FROM_SHARES[name](table, table[each, held.truth], held.truth)
            for table in map(shares, columns)
        ]
        return held.mean(np.column_stack(parts))

    scorer, y = get_scorer(scoring), labels[held.truth]
    replays = (_Replay(X, labels, winners[:, at], partial(shares, at)) for at in columns)
    means = np.array([scorer(replay, X, y) for replay in replays], np.float64)
    errors = np.full(len(means), np.nan)
    if name == "recall_macro":
        errors = held.mean(right, balanced=True).standard_error
    elif name in _FROM_NUMBERS:
        losses = _FROM_NUMBERS[name](y.astype(float)[:, None], labels.astype(float)[winners])
        errors = held.mean(losses).standard_error
    return Score(means, errors)
