"""Choosing the settings that the user left open, at a bounded cost.

Scaling and then the metric are compared on at most a few million cells, each by one leave-one-out
search. One more search, against all the rows, then scores every k and weighting for the winner.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.classify import sweep
from nearkin.classify.sweep import LeftOut
from nearkin.search.index import Index
from nearkin.tables.encoding import Cells, Encoder, Layout, is_zero

_COMPARED_VALUES = 1 << 22  # rows x coordinates on which scalings and metrics are compared
_SCORED_VALUES = 1 << 20  # scored rows x coordinates in one search
_SEARCH_WORK = 2e10  # scored rows x rows x coordinates in one search
_FEWEST_SCORED, _MOST_SCORED = 500, 10_000
_WIDE = 128  # more numbers than this are taken to be pixels, a spectrum or an embedding
# Standard errors by which a challenger must win. Vectors in one unit stay as they are, and on the
# fastest search, unless the evidence is clear.
_MARGIN, _CLEAR_MARGIN = 0.5, 2.0


class Settings(NamedTuple):
    """None is a setting left open."""

    k: int | None = None
    metric: str | None = None
    weights: str | None = None
    scale: bool | None = None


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
        if groups is not None and (groups == groups[0]).all():
            return self
        return self._replace(cells=self.cells.take(rows), classes=self.classes[rows], groups=groups)

    @property
    def width(self) -> int:
        """The values that a search reads in a row."""
        counts = self.layout.category_counts
        return self.cells.numbers.shape[1] + (len(counts) if self.layout.sparse else counts.sum())


class Fitted(NamedTuple):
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
    scales, metrics = _scales(training, given), _metrics(training, given)
    opened = {"k": given.k is None, "metric": len(metrics) > 1, "scale": len(scales) > 1}
    opened["weights"] = len(_weightings(given)) > 1
    chosen = [name for name in Settings._fields if opened[name]]
    if (given.k or 1) > largest_k(len(training.classes), training.groups):
        chosen = []  # no row can be left out to compare anything
    scale, metric = scales[0], metrics[0]

    if "scale" in chosen or "metric" in chosen:
        rows = max(_COMPARED_VALUES // training.width, 2 * _FEWEST_SCORED)
        part = training.sample(rows)
        if given.k is not None and given.k > largest_k(len(part.classes), part.groups):
            part = training
        margin = _CLEAR_MARGIN if _is_one_unit(training.layout) else _MARGIN
        best = _try(part, given, scale, metric)
        for other_scale in scales[1:]:
            challenger = _try(part, given, other_scale, metric)
            if _beats(challenger, best, part, margin):
                best, scale = challenger, other_scale
        margin = _CLEAR_MARGIN if training.width > _WIDE else _MARGIN
        for other_metric in metrics[1:]:
            challenger = _try(part, given, scale, other_metric)
            if _beats(challenger, best, part, margin):
                best, metric = challenger, other_metric
        if part is training:
            return best.fitted, chosen
    if "k" in chosen or "weights" in chosen:
        return _try(training, given, scale, metric).fitted, chosen
    encoder, index = _build(training, scale, metric)
    return Fitted(encoder, index, given.k or 1, _weightings(given)[0]), chosen


def _is_one_unit(layout: Layout) -> bool:
    one_list = len(layout.widths) == 1 and layout.widths[0] > 1
    return not len(layout.category_counts) and (one_list or layout.widths.sum() > _WIDE)


def _scales(training: Training, given: Settings) -> list[bool]:
    if given.scale is not None:
        return [given.scale]
    if training.width == training.cells.numbers.shape[1] == 1 or not len(training.layout.widths):
        return [False]
    return [False, True] if _is_one_unit(training.layout) else [True, False]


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
    return ["uniform"] if given.k is not None else ["uniform", "distance"]


def largest_k(rows: int, groups: NDArray[np.int64] | None) -> int:
    """The neighbours that every row has once it, or its group, is left out."""
    return rows - (1 if groups is None else int(np.bincount(groups).max()))


def _build(training: Training, scale: bool, metric: str) -> tuple[Encoder, Index]:
    encoder = Encoder.fit(training.cells, training.layout, scale=scale)
    return encoder, Index._adopt(encoder.encode(training.cells), metric, n_jobs=training.n_jobs)


def _try(training: Training, given: Settings, scale: bool, metric: str) -> _Trial:
    """The best k and weighting for one scaling and metric."""
    encoder, index = _build(training, scale, metric)
    classes, groups = training.classes, training.groups
    sizes = sweep.default_sizes(classes, groups) if given.k is None else np.array([given.k])
    affordable = min(_SCORED_VALUES, _SEARCH_WORK / len(classes)) / training.width
    scored = int(np.clip(affordable, _FEWEST_SCORED, _MOST_SCORED))
    left = sweep.leave_out(index, classes, int(sizes[-1]), groups=groups, sample_rows=scored)

    whole = left if len(left.rows) == len(classes) else None

    # One k can score well by luck, which the values of k around it do not share.
    nearby = np.exp(-0.5 * (np.log(sizes[:, None] / sizes) / SMOOTH) ** 2)
    nearby /= nearby.sum(axis=0)
    score = left.accuracy if training.class_weights is None else left.balanced_accuracy
    best: tuple[float, _Trial] | None = None
    for weights in _weightings(given):
        winners = left.votes(sizes, weights, "nearest", training.class_weights).winner
        smoothed = (score(winners).mean @ nearby).round(12)
        place = int(smoothed.argmax())
        if best is None or smoothed[place] > best[0]:
            right = (winners == left.truth[:, None]) @ nearby[:, place]
            fitted = Fitted(encoder, index, int(sizes[place]), weights, whole)
            best = smoothed[place], _Trial(fitted, left, right)
    assert best is not None
    return best[1]


def _beats(challenger: _Trial, holder: _Trial, training: Training, margin: float) -> bool:
    """Whether the gain, row for row, is more than `margin` of its standard errors."""
    strata = None if training.class_weights is None else holder.left.truth
    gains = (challenger.right - holder.right)[:, None]
    gain = sweep.mean_score(gains, strata=strata, groups=holder.left.groups)
    return bool(gain.mean[0] > margin * gain.standard_error[0] + 1e-9)


SMOOTH = 0.2
