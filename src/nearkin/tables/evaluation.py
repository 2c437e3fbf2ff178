"""How well a model labels rows that it has not seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict import sweep
from nearkin.predict.sweep import LeftOut, Score
from nearkin.tables.model import Model
from nearkin.tables.tuning import Settings

_MISSED_RECALL = 0.5
_BLOCK_ROWS = 1 << 15  # rows whose votes for every k are held at once
_PROCEDURES = {
    "leave-one-out": "Leave-one-out: {}, each predicted from all the others.",
    "leave-group-out": "Leave-group-out: {}, each predicted from the other groups.",
    "test": "Test: {} from a separate table.",
}


class ClassScore(NamedTuple):
    label: Any
    rows: int
    recall: float
    precision: float | None  # None if the class was never predicted


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Scores, and the predictions behind them. Classes are places in `labels`."""

    method: str  # "leave-one-out", "leave-group-out" or "test"
    settings: Settings
    balanced: bool
    used_for_tuning: bool  # if so, the scores are a little optimistic
    labelled_rows: int  # more than `len(truth)` if a sample was scored
    labels: list[Any]  # the training labels, then any that only the test rows have
    training_counts: NDArray[np.int64]
    truth: NDArray[np.int64]
    predicted: NDArray[np.int64]  # -1 where nothing could be said, which counts as wrong
    shares: NDArray[np.float64]
    groups: NDArray[np.int64] | None
    sizes: NDArray[np.int64]
    curve: Score  # for each of `sizes`: balanced accuracy if `balanced`, else accuracy

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.truth))

    @property
    def standard_error(self) -> float | None:
        """Of the accuracy; None if there is only one row or group."""
        right = (self.predicted == self.truth)[:, None]
        error = sweep.mean_score(right, groups=self.groups).standard_error[0]
        return None if np.isnan(error) else float(error)

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean([score.recall for score in self.classes]))

    @property
    def majority_label(self) -> Any:
        return self.labels[self.training_counts.argmax()]

    @property
    def majority_baseline(self) -> float:
        """The accuracy of always answering with the commonest training label."""
        return float(np.mean(self.truth == self.training_counts.argmax()))

    @cached_property
    def classes(self) -> list[ClassScore]:
        count = len(self.labels)
        rows = np.bincount(self.truth, minlength=count).tolist()
        right = np.bincount(self.truth[self.truth == self.predicted], minlength=count).tolist()
        answered = np.bincount(self.predicted[self.predicted >= 0], minlength=count).tolist()
        return [
            ClassScore(label, total, hits / total, hits / answers if answers else None)
            for label, total, hits, answers in zip(self.labels, rows, right, answered, strict=True)
            if total
        ]

    @property
    def missed(self) -> list[ClassScore]:
        """Small classes that are mostly missed, worst first. Balanced votes would find more."""
        counts = self.training_counts
        small = {self.labels[place] for place in np.flatnonzero(counts < counts.max() / 1.5)}
        floor = max(_MISSED_RECALL, self.accuracy - 0.2)
        missed = [score for score in self.classes if score.recall < floor and score.label in small]
        return [] if self.balanced else sorted(missed, key=lambda score: score.recall)

    @property
    def advice(self) -> str | None:
        if not self.missed:
            return None
        label, _, recall, _ = self.missed[0]
        others = len(self.missed) - 1
        also = f", and {others:,} other small class{'es' * (others > 1)} fared badly" * (others > 0)
        return (
            f"only {recall:.0%} of the {label!r} rows were found{also}; --balanced gives rare "
            "classes an equal say, at some cost in overall accuracy"
        )

    @property
    def procedure(self) -> str:
        """What was scored and how, with the caveat that the score needs."""
        rows = f"{len(self.truth):,} rows"
        if len(self.truth) < self.labelled_rows:
            rows = f"a sample of {rows} out of {self.labelled_rows:,}"
        caveat = " The same rows were used to choose the settings, so this is a little optimistic."
        return _PROCEDURES[self.method].format(rows) + caveat * self.used_for_tuning

    def coverage(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """For each vote share, from the highest: it, the part of the rows at or above it, and
        the accuracy on those rows."""
        negated, level = np.unique(-self.shares, return_inverse=True)
        rows = np.bincount(level).cumsum()
        right = np.bincount(level, self.predicted == self.truth).cumsum()
        return -negated, rows / len(self.truth), right / rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "rows": len(self.truth),
            "labelled_rows": self.labelled_rows,
            "accuracy": self.accuracy,
            "standard_error": self.standard_error,
            "balanced_accuracy": self.balanced_accuracy,
            "majority_baseline": self.majority_baseline,
            "majority_label": self.majority_label,
            **self.settings._asdict(),
            "balanced": self.balanced,
            "used_for_tuning": self.used_for_tuning,
            "classes": [score._asdict() for score in self.classes],
        }

    def __repr__(self) -> str:
        return (
            f"<Evaluation ({self.method}) of {len(self.truth):,} rows: accuracy "
            f"{self.accuracy:.1%}, balanced accuracy {self.balanced_accuracy:.1%}>"
        )


def evaluate(
    model: Model,
    left: LeftOut,
    blind: NDArray[np.bool_],
    *,
    method: str,
    labels: list[Any],
    labelled_rows: int,
    used_for_tuning: bool,
) -> Evaluation:
    """Score the rows of `left`, of which the `blind` ones get no answer."""
    widest = left.classes.shape[1]
    sizes = np.union1d(np.arange(1, min(widest, sweep.LARGEST_DEFAULT_K) + 1), [model.k])
    place = int(np.searchsorted(sizes, model.k))
    winners = np.empty((len(left.rows), len(sizes)), np.int32)
    shares = np.empty(len(left.rows))
    for start in range(0, len(shares), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        votes = model.vote(left.neighbors.distances[block], left.classes[block], sizes)
        winners[block], shares[block] = votes.winner, votes.share[:, place]
    winners[blind], shares[blind] = -1, 0
    return Evaluation(
        method=method,
        settings=model.settings,
        balanced=model.balanced,
        used_for_tuning=used_for_tuning,
        labelled_rows=labelled_rows,
        labels=labels,
        training_counts=np.bincount(model.classes),
        truth=left.truth,
        predicted=winners[:, place].astype(np.int64),
        shares=shares,
        groups=left.groups,
        sizes=sizes,
        curve=left.balanced_accuracy(winners) if model.balanced else left.accuracy(winners),
    )
