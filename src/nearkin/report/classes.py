"""What the page says of classes: their mistakes, calibration, and the cost of a least share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.results import ClassScore, Evaluation
from nearkin.report import charts
from nearkin.report.charts import Axis, Chart
from nearkin.tables.output import decided

_MATRIX_CLASSES = 30
_LEAST_SHARES, _EXAMPLE_SHARE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95), 0.9
_BANDS, _DEVIATIONS = 10, 1.96


class Reliability(NamedTuple):
    chart: Chart
    is_of_one_class: bool  # or else of whichever class was predicted
    label: Any
    mean_gap: float


class Threshold(NamedTuple):
    """What `predict` would do with one `min_share`. The arrays have an entry for each class."""

    share: float
    answered: float
    accuracy: float | None  # on the rows that are answered
    found: NDArray[np.int64]
    predicted: NDArray[np.int64]


def sections(scores: Evaluation) -> dict[str, Any]:
    """The values that classes.html takes."""
    present = np.unique(scores.truth)
    classes: dict[int, ClassScore] = dict(zip(present.tolist(), scores.classes, strict=True))
    limits = thresholds(scores)
    example = [each for each in limits if each.share <= _EXAMPLE_SHARE][-1]
    kept = (example.found + 1) / (limits[0].found + 1)  # a class never found has nothing to lose
    measure = "Balanced accuracy" if scores.balanced else "Accuracy"
    return {
        "classes": classes,
        "worst_first": sorted(classes, key=lambda at: (classes[at].recall, -classes[at].rows)),
        "mistakes": _commonest_mistakes(scores),
        "confusion": _confusion(scores) if len(scores.labels) <= _MATRIX_CLASSES else None,
        "reliability": reliability(scores),
        "thresholds": limits,
        "example": example,
        "costliest_first": sorted(classes, key=lambda at: kept[at]),
        "score_chart": charts.score_against_k(scores, measure, percent=True),
    }


def thresholds(scores: Evaluation) -> list[Threshold]:
    """No least share, then the usual ones that would leave some row blank."""
    answers = {"vote_share": scores.shares, "empty": scores.predicted < 0}
    found: list[Threshold] = []
    for share in (0, *_LEAST_SHARES):
        is_answered = decided(answers, share)
        if found and is_answered.mean() == found[0].answered:
            continue
        right, given = (
            np.bincount(scores.predicted[rows], minlength=len(scores.labels))
            for rows in (is_answered & scores.merits, is_answered)
        )
        accuracy = right.sum() / given.sum() if given.any() else None
        found.append(Threshold(share, is_answered.mean(), accuracy, right, given))
    return found


def reliability(scores: Evaluation) -> Reliability | None:
    """How often what was given a probability came true. None if no row got an answer.

    Of two classes it follows the rarer, whose chance is what people act on: the predictions alone
    would mostly be of the other.
    """
    answered = scores.predicted >= 0
    if not answered.any():
        return None
    stated, happened = scores.confidence[answered], scores.merits[answered]
    is_binary = len(scores.training_counts) == 2
    rarer = int(scores.training_counts.argmin())
    if is_binary:
        stated = np.where(scores.predicted[answered] == rarer, stated, 1 - stated)
        happened = scores.truth[answered] == rarer
    tenths = (stated * _BANDS).astype(np.int64).clip(0, _BANDS - 1)
    _, bands, rows = np.unique(tenths, return_inverse=True, return_counts=True)
    stated = np.bincount(bands, stated) / rows
    observed = np.bincount(bands, happened) / rows

    titles = "Probability given", "How often it came true"
    across, up = (Axis.over(title, 0, 1, percent=True) for title in titles)
    chart = Chart(across, up, []).add("line", "ideal", [0, 1], [0, 1])
    for place, ends in zip(stated, _wilson(observed, rows), strict=True):
        chart.add("line", "whisker", [place, place], ends)
    chart.add("dots", ["c0"] * len(rows), stated, observed)
    gap = float(np.average(np.abs(stated - observed), weights=rows))
    return Reliability(chart, is_binary, scores.labels[rarer], gap)


def _wilson(shares: NDArray[np.float64], rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """Wilson's 95% interval, which stays wide where a few rows all agree."""
    extra = _DEVIATIONS**2 / rows
    reach = np.sqrt(extra * shares * (1 - shares) + extra**2 / 4)
    return ((shares + extra / 2 + np.array([-reach, reach])) / (1 + extra)).T


def _commonest_mistakes(scores: Evaluation) -> dict[int, tuple[Any, int]]:
    """For each class with any, the wrong label that most of its rows got, and how many."""
    is_wrong, count = ~scores.merits & (scores.predicted >= 0), len(scores.labels)
    pairs = scores.truth[is_wrong].astype(np.int64) * count + scores.predicted[is_wrong]
    pairs, rows = np.unique(pairs, return_counts=True)
    ordered = sorted(zip(rows.tolist(), pairs.tolist(), strict=True))
    return {pair // count: (scores.labels[pair % count], rows) for rows, pair in ordered}


def _confusion(scores: Evaluation) -> list[list[int]]:
    """A line for each true class, with a last entry for rows without an answer if there are any."""
    count = len(scores.labels)
    counts = np.zeros((count, count + bool((scores.predicted < 0).any())), np.int64)
    np.add.at(counts, (scores.truth, scores.predicted), 1)
    return counts.tolist()
