"""What `evaluate` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin import display
from nearkin.messages import counted, option, quote
from nearkin.predict.scores import Score, mean_score
from nearkin.predict.select import Settings

_MISSED_RECALL = 0.5
_PROCEDURES = {
    "leave-one-out": "Leave-one-out: {}, each predicted from all the others.",
    "leave-group-out": "Leave-group-out: {}, each predicted from the other groups.",
    "cross-validation": (
        "Cross-validation: {}, each predicted from the others, by a distance learnt without it."
    ),
    "group-cross-validation": (
        "Cross-validation: {}, each predicted from the other groups, "
        "by a distance learnt without its group."
    ),
    "test": "Test: {} from a separate table.",
}


class ClassScore(NamedTuple):
    """A `label`, its number of `rows`, its `recall` and its `precision`."""

    label: Any
    rows: int
    recall: float
    precision: float | None  # None if the class was never predicted


@dataclass(frozen=True, repr=False, kw_only=True)
class Scores:
    """How well a model does on rows that it has not seen, and the predictions behind that."""

    method: str  # a key of `_PROCEDURES`
    settings: Settings
    used_for_tuning: bool  # if so, the scores are a little optimistic
    labelled_rows: int  # more than `len(truth)` if a sample was scored
    repeats: int  # rows that are copies of a training row, and that did not count as seen
    without: dict[tuple[str, ...], int]  # rows scored by a model that lacks these columns
    truth: NDArray[Any]
    predicted: NDArray[Any]
    groups: NDArray[np.int64] | None
    sizes: NDArray[np.int64]
    curve: Score  # the score that tuning goes by, for each of `sizes`

    @property
    def merits(self) -> NDArray[Any]:
        """Each row's part of the main score."""
        raise NotImplementedError

    @property
    def standard_error(self) -> float | None:
        """Of the accuracy, or of R squared. None if there is only one row or group."""
        error = mean_score(self.merits[:, None], groups=self.groups).standard_error[0]
        return None if np.isnan(error) else float(error)

    @property
    def procedure(self) -> str:
        """What was scored and how, with the caveats that the score needs."""
        rows = f"{len(self.truth):,} rows"
        if len(self.truth) < self.labelled_rows:
            rows = f"a sample of {rows} out of {self.labelled_rows:,}"
        text = _PROCEDURES[self.method].format(rows)
        if self.repeats:
            fate = "left out" if self.method == "test" else "kept from vouching for their originals"
            text += f" Copies of training rows ({counted(self.repeats, 'row')}) were {fate}."
        for columns, count in self.without.items():
            whose = "they" if self.method == "test" else "as large a share of the rows to predict"
            names = " and ".join(map(quote, columns))
            text += f" A model without {names} scored {count:,}, as {whose} have gaps there."
        if self.used_for_tuning and not self.settings.learn:
            text += (
                " The same rows were used to choose the settings, so this is a little optimistic."
            )
        return text

    def figures(self) -> list[tuple[str, str, str]]:
        """The main scores for people to read: each one's name, its value and a remark."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return display.table(self.procedure, ["score", "value", ""], self.figures())

    def to_dict(self) -> dict[str, Any]:
        """The scores and settings as plain values, as `evaluate --json` prints them."""
        return {
            "method": self.method,
            "rows": len(self.truth),
            "labelled_rows": self.labelled_rows,
            "repeats": self.repeats,
            "without": [{"columns": [*each], "rows": rows} for each, rows in self.without.items()],
            "standard_error": self.standard_error,
            **self.settings._asdict(),
            "used_for_tuning": self.used_for_tuning,
        }


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Scores):
    """Scores of classes, on rows that the model has not seen.

    `log_loss` and `auc` judge the probabilities. `truth` and `predicted` hold each scored row's
    place in `labels`, with -1 for no answer, and `confidence` the probability of its prediction.
    """

    balanced: bool
    labels: list[Any]  # the training labels, then any that only the test rows have
    training_counts: NDArray[np.int64]
    shares: NDArray[np.float64]  # each row's `vote_share`
    confidence: NDArray[np.float64]  # the probability of each row's prediction
    log_loss: float
    auc: float | None  # the mean over the classes, each against the rest; None for one class

    @property
    def merits(self) -> NDArray[np.bool_]:
        return self.predicted == self.truth

    @property
    def accuracy(self) -> float:
        """The share of the rows that get their own label."""
        return float(np.mean(self.predicted == self.truth))

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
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
        """The scores of each class that has a scored row."""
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
            f"{f'only {recall:.0%}' if recall else 'none'} of the {label!r} rows were found{also}; "
            f"{option('balanced', True)} "
            "gives rare classes an equal say, at some cost in overall accuracy"
        )

    def figures(self) -> list[tuple[str, str, str]]:
        error = "" if self.standard_error is None else f"standard error {self.standard_error:.1%}"
        return [
            ("Accuracy", f"{self.accuracy:.1%}", error),
            (
                "Balanced accuracy",
                f"{self.balanced_accuracy:.1%}",
                "the mean of the classes' recalls",
            ),
            (
                "Majority baseline",
                f"{self.majority_baseline:.1%}",
                f"always {self.majority_label!r}",
            ),
            ("Log loss", f"{self.log_loss:.3f}", "of the probabilities; lower is better"),
            ("AUC", "" if self.auc is None else f"{self.auc:.3f}", "0.5 is chance"),
        ]

    def to_dict(self) -> dict[str, Any]:
        names = (
            "accuracy",
            "balanced_accuracy",
            "log_loss",
            "auc",
            "majority_baseline",
            "majority_label",
            "balanced",
        )
        return {
            "task": "classify",
            **super().to_dict(),
            **{name: getattr(self, name) for name in names},
            "classes": [score._asdict() for score in self.classes],
        }

    def __repr__(self) -> str:
        return (
            f"<Evaluation ({self.method}) of {len(self.truth):,} rows: accuracy "
            f"{self.accuracy:.1%}, balanced accuracy {self.balanced_accuracy:.1%}>"
        )

    def _repr_html_(self) -> str:
        return super()._repr_html_() + display.table("", ClassScore._fields, self.classes)


@dataclass(frozen=True, repr=False, kw_only=True)
class RegressionEvaluation(Scores):
    """Scores of a quantity, on rows that the model has not seen.

    `truth`, `predicted`, `low` and `high` have an entry for each scored row. One with no answer
    counts as predicted by the training mean.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    training_mean: float

    @property
    def merits(self) -> NDArray[np.float64]:
        return 1 - np.square((self.predicted - self.truth) / (self.truth.std() or 1))

    @property
    def r2(self) -> float:
        """The share of the variance that is explained."""
        return float(self.merits.mean())

    @property
    def mean_absolute_error(self) -> float:
        """In the units of the quantity."""
        return float(np.abs(self.predicted - self.truth).mean())

    @property
    def baseline_error(self) -> float:
        """The mean absolute error of always answering with the training mean."""
        return float(np.abs(self.training_mean - self.truth).mean())

    @property
    def is_inside(self) -> NDArray[np.bool_]:
        """Which rows lie in their 80% interval."""
        return (self.low <= self.truth) & (self.truth <= self.high)

    @property
    def interval_coverage(self) -> float:
        """The share of the rows that lie in their 80% interval."""
        return float(self.is_inside.mean())

    def figures(self) -> list[tuple[str, str, str]]:
        error = "" if self.standard_error is None else f"standard error {self.standard_error:.3f}"
        return [
            ("R squared", f"{self.r2:.3f}", error),
            ("Mean absolute error", f"{self.mean_absolute_error:.5g}", ""),
            (
                "Baseline error",
                f"{self.baseline_error:.5g}",
                f"always the mean, {self.training_mean:.5g}",
            ),
            ("Inside the interval", f"{self.interval_coverage:.1%}", "it aims at 80%"),
        ]

    def to_dict(self) -> dict[str, Any]:
        names = "r2", "mean_absolute_error", "baseline_error", "interval_coverage"
        return {
            "task": "regress",
            **super().to_dict(),
            **{name: getattr(self, name) for name in names},
        }

    def __repr__(self) -> str:
        return (
            f"<RegressionEvaluation ({self.method}) of {len(self.truth):,} rows: R squared "
            f"{self.r2:.3f}, mean absolute error {self.mean_absolute_error:.4g}>"
        )
