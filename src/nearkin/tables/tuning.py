"""Choosing the settings that the user left open, at a bounded cost.

Scaling, relevance and the metric are tried in turn on at most a few million cells, each by one
leave-one-out search. One more, against all the rows, scores every k and weighting for the winner.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict import sweep
from nearkin.predict.sweep import LeftOut
from nearkin.search.index import Index
from nearkin.tables.encoding import Cells, Encoder, Layout, is_zero
from nearkin.tables.relevance import column_weights

_COMPARED_VALUES = 1 << 22  # rows x coordinates on which scalings and metrics are compared
_SCORED_VALUES = 1 << 20  # scored rows x coordinates in one search
_SEARCH_WORK = 4e10  # scored rows x rows x coordinates in one search
_FEWEST_SCORED, _MOST_SCORED = 500, 10_000
_WIDE = 128  # more numbers than this are taken to be pixels, a spectrum or an embedding
# Standard errors by which a challenger must win. Vectors in one unit stay as they are, and on the
# fastest search, unless the evidence is clear.
_MARGIN, _CLEAR_MARGIN = 0.5, 2.0
_NEARBY_K = 0.2  # the width, in log k, over which scores are averaged


class Settings(NamedTuple):
    """None is a setting left open."""

    k: int | None = None
    metric: str | None = None
    weights: str | None = None
    scale: bool | None = None
    relevance: bool | None = None


class Training(NamedTuple):
    cells: Cells
    layout: Layout
    classes: NDArray[np.int64]
    groups: NDArray[np.int64] | None
    class_weights: NDArray[np.float64] | None
    n_jobs: int | None

    def sample(self, count: int) -> "Training":
        if count >= len(self.classes):
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self.classes), count, replace=False))
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(cells=self.cells.take(rows), classes=self.classes[rows], groups=groups)

    @property
    def width(self) -> int:
        """The values that a search reads in a row."""
        counts = self.layout.category_counts
        return self.cells.numbers.shape[1] + (len(counts) if self.layout.sparse else counts.sum())


@dataclass(frozen=True)
class Fitted:
    encoder: Encoder
    index: Index
    k: int
    weights: str
    searched: LeftOut | None = None  # the search that chose k, if it covered every row


class _Trial(NamedTuple):
    fitted: Fitted
    left: LeftOut
    right: NDArray[np.float64]  # for each scored row, how often it is right at and around that k


def tune(training: Training, given: Settings) -> tuple[Fitted, list[str]]:
    """The model, and the names of the settings that the sweep chose for it."""
    choices: dict[str, list[Any]] = {
        "scale": _scales(training, given),
        "relevance": _relevances(training, given),
        "metric": _metrics(training, given),
    }
    best = given._replace(**{name: values[0] for name, values in choices.items()})
    compared = [name for name, values in choices.items() if len(values) > 1]
    swept = ["k"] * (given.k is None) + ["weights"] * (len(_weightings(given)) > 1)
    if not _can_leave_out(training, given):
        compared = swept = []

    if compared:
        part = training.sample(max(_COMPARED_VALUES // training.width, 2 * _FEWEST_SCORED))
        part = part if _can_leave_out(part, given) else training
        holder = _try(part, best)
        for name in compared:
            is_costly = training.width > _WIDE or (
                name == "scale" and _is_one_unit(training.layout)
            )
            for value in choices[name][1:]:
                other = best._replace(**{name: value})
                other = other._replace(scale=True) if other.relevance else other
                challenger = _try(part, other)
                if _beats(challenger, holder, part, _CLEAR_MARGIN if is_costly else _MARGIN):
                    best, holder = other, challenger
        if part is training:
            return holder.fitted, compared + swept
    if swept:
        return _try(training, best).fitted, compared + swept
    return Fitted(*_build(training, best), given.k or 1, _weightings(given)[0]), compared


def _can_leave_out(training: Training, given: Settings) -> bool:
    return (given.k or 1) <= largest_k(len(training.classes), training.groups)


def _is_one_unit(layout: Layout) -> bool:
    one_list = len(layout.widths) == 1 and layout.widths[0] > 1
    return not len(layout.category_counts) and (one_list or layout.widths.sum() > _WIDE)


def _scales(training: Training, given: Settings) -> list[bool]:
    if given.scale is not None or given.relevance:
        return [given.scale is not False]
    if training.width == training.cells.numbers.shape[1] == 1 or not len(training.layout.widths):
        return [False]
    return [False, True] if _is_one_unit(training.layout) else [True, False]


def _relevances(training: Training, given: Settings) -> list[bool]:
    widths, counts = training.layout
    has_lists = bool((widths > 1).any())
    if given.relevance and has_lists:
        raise ValueError("relevance cannot weigh a column of lists: leave it off")
    if given.relevance is not None:
        return [given.relevance]
    is_plain = given.k is not None or given.scale is False
    is_suited = 1 < len(widths) + len(counts) <= _WIDE and not has_lists
    return [False, True] if is_suited and not is_plain else [False]


def _metrics(training: Training, given: Settings) -> list[str]:
    if given.metric is not None:
        return [given.metric]
    layout, numbers = training.layout, training.cells.numbers
    metrics = ["euclidean"]
    # On categories alone, or on one number, manhattan ranks rows as euclidean does.
    if numbers.shape[1] and 1 < training.width <= _WIDE and not layout.sparse:
        metrics.append("manhattan")
    if _is_one_unit(layout) and numbers.shape[1] > 2 and not is_zero(numbers).any():
        metrics.append("cosine")
    return metrics


def _weightings(given: Settings) -> list[str]:
    if given.weights is not None:
        return [given.weights]
    if given.k is not None:
        return ["uniform"]
    # The temperature of softmax weights suits cosine distances, whose range is fixed.
    return ["uniform", "distance"] + ["softmax"] * (given.metric == "cosine")


def largest_k(rows: int, groups: NDArray[np.int64] | None) -> int:
    """The neighbours that every row has once it, or its group, is left out."""
    return rows - (1 if groups is None else int(np.bincount(groups).max()))


def _build(training: Training, settings: Settings) -> tuple[Encoder, Index]:
    cells, layout = training.cells, training.layout
    relevance = column_weights(*cells, training.classes) if settings.relevance else None
    encoder = Encoder.fit(cells, layout, scale=bool(settings.scale), relevance=relevance)
    points = encoder.encode(cells)
    return encoder, Index._adopt(points, str(settings.metric), n_jobs=training.n_jobs)


def _try(training: Training, given: Settings) -> _Trial:
    """The best k and weighting with the other settings fixed."""
    encoder, index = _build(training, given)
    classes, groups = training.classes, training.groups
    sizes = sweep.default_sizes(classes, groups) if given.k is None else np.array([given.k])
    affordable = min(_SCORED_VALUES, _SEARCH_WORK / len(classes)) / training.width
    scored = int(np.clip(affordable, _FEWEST_SCORED, _MOST_SCORED))
    left = sweep.leave_out(index, classes, int(sizes[-1]), groups=groups, sample_rows=scored)

    whole = left if len(left.rows) == len(classes) else None

    # One k can score well by luck, which the values of k around it do not share.
    nearby = np.exp(-0.5 * (np.log(sizes[:, None] / sizes) / _NEARBY_K) ** 2)
    nearby /= nearby.sum(axis=0)
    score = left.accuracy if training.class_weights is None else left.balanced_accuracy
    best: tuple[float, _Trial] | None = None
    for weights in _weightings(given):
        winners = left.votes(sizes, weights, "nearest", training.class_weights).winner
        smoothed = (score(winners).mean @ nearby).round(12)
        place = int(smoothed.argmax())
        if best is None or smoothed[place] > best[0]:
            right = (winners == left.truth[:, None]) @ nearby[:, place]
            k = int(sizes[place])
            fitted = Fitted(encoder, index, k, weights if k > 1 else _weightings(given)[0], whole)
            best = smoothed[place], _Trial(fitted, left, right)
    assert best is not None
    return best[1]


def _beats(challenger: _Trial, holder: _Trial, training: Training, margin: float) -> bool:
    """Whether the gain, row for row, is more than `margin` of its standard errors."""
    strata = None if training.class_weights is None else holder.left.truth
    gains = (challenger.right - holder.right)[:, None]
    gain = sweep.mean_score(gains, strata=strata, groups=holder.left.groups)
    return bool(gain.mean[0] > margin * gain.standard_error[0] + 1e-9)
