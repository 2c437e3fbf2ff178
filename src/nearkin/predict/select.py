"""Choosing the settings of plain kNN that the user left open, at a bounded cost.

Scaling, relevance and the metric are tried in turn on at most a few million cells, each by one
leave-one-out search. One more, against all the rows, scores every k and weighting for the winner.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Layout
from nearkin.messages import option
from nearkin.predict import scaling, scores
from nearkin.predict.model import Model
from nearkin.predict.relevance import column_weights
from nearkin.predict.rule import Rule
from nearkin.predict.scaling import Scaling
from nearkin.predict.scores import HeldOut
from nearkin.predict.training import Training, kinds_of
from nearkin.search.kernels import pool

_COMPARED_VALUES = 1 << 22  # rows x coordinates on which scalings and metrics are compared
_SCORED_VALUES = 1 << 20  # scored rows x coordinates in one search
_SEARCH_WORK = 4e10  # scored rows x rows x coordinates in one search
_FEWEST_SCORED, _MOST_SCORED = 500, 10_000
_WIDE = 128  # more numbers than this are taken to be pixels, a spectrum or an embedding
_TERM_COST = 4  # a sparse value takes as long as this many dense ones
# Standard errors by which a challenger must win. Vectors in one unit stay as they are, and on the
# fastest search, unless the evidence is clear.
_MARGIN, _CLEAR_MARGIN = 0.5, 2.0
_NEARBY_K = 0.2  # the width, in log k, over which scores are averaged


class Settings(NamedTuple):
    """A table model's parameters of the same names. Before fitting, None is one left open."""

    k: int | None = None
    metric: str | None = None
    weights: str | None = None
    scale: bool | None = None
    relevance: bool | None = None
    learn: bool | None = None


class Choice(NamedTuple):
    model: Model
    tuned: list[str]  # the settings that were chosen
    held: HeldOut | None = None  # the search that chose k
    folds: NDArray[np.int8] | None = None  # for each row, the learned map that did not see it


class _Trial(NamedTuple):
    model: Model
    held: HeldOut
    merits: NDArray[np.float64]  # of each scored row, at and around that k


def tune(training: Training, given: Settings) -> Choice:
    choices: dict[str, list[Any]] = {
        "scale": _scales(training, given),
        "relevance": _relevances(training, given),
        "metric": _metrics(training, given),
    }
    best = given._replace(**{name: values[0] for name, values in choices.items()})
    compared = [name for name, values in choices.items() if len(values) > 1]
    swept = ["k"] * (given.k is None) + ["weights"] * (len(_weightings(given)) > 1)
    if not (compared or swept) or (given.k or 1) > training.largest_k:
        return Choice(_build(training, best), [])

    if compared:
        width = _width(training)
        part = training.sample(max(_COMPARED_VALUES // width, 2 * _FEWEST_SCORED))
        part = part if (given.k or 1) <= part.largest_k else training
        holder = _try(part, best)
        for name in compared:
            is_costly = width > _WIDE or (name == "scale" and _is_one_unit(training.layout))
            for value in choices[name][1:]:
                other = best._replace(**{name: value})
                other = other._replace(scale=True) if other.relevance else other
                challenger = _try(part, other)
                if _beats(challenger, holder, _CLEAR_MARGIN if is_costly else _MARGIN):
                    best, holder = other, challenger
    if not compared or part is not training:
        holder = _try(training, best)
    return Choice(holder.model, compared + swept, holder.held)


def _width(training: Training) -> int:
    """The cost of a row in a search, in dense values."""
    cells, counts = training.cells, training.layout.category_counts
    terms = sum(each.nnz for each in cells.terms) * _TERM_COST // training.row_count
    return int(
        cells.numbers.shape[1]
        + terms
        + (len(counts) if scaling.is_sparse(training.layout) else counts.sum())
    )


def _is_one_unit(layout: Layout) -> bool:
    only_numbers = layout.column_count == len(layout.widths)
    return only_numbers and (layout.is_list.tolist() == [True] or layout.widths.sum() > _WIDE)


def _scales(training: Training, given: Settings) -> list[bool]:
    layout = training.layout
    if given.scale is not None or given.relevance:
        return [given.scale is not False]
    if not len(layout.widths) or (layout.column_count == 1 and not layout.is_list[0]):
        return [False]
    if layout.is_place.any():
        return [True]
    return [False, True] if _is_one_unit(layout) else [True, False]


def _relevances(training: Training, given: Settings) -> list[bool]:
    layout = training.layout
    has_vectors = (layout.widths > 1).any() or len(layout.term_counts)
    if given.relevance and has_vectors:
        raise ValueError(
            f"lists, places and text cannot be weighed: drop {option('relevance', True)}"
        )
    if given.relevance is not None:
        return [given.relevance]
    is_plain = given.k is not None or given.scale is False
    is_suited = 1 < layout.column_count <= _WIDE and not has_vectors
    return [False, True] if is_suited and not is_plain else [False]


def _metrics(training: Training, given: Settings) -> list[str]:
    if given.metric is not None:
        return [given.metric]
    layout, numbers = training.layout, training.cells.numbers
    metrics = ["euclidean"]
    # On categories alone, or on one number, manhattan ranks rows as euclidean does.
    is_flat = not scaling.is_sparse(layout) and not layout.is_place.any()
    if numbers.shape[1] and 1 < _width(training) <= _WIDE and is_flat:
        metrics.append("manhattan")
    if _is_one_unit(layout) and numbers.shape[1] > 2 and not scaling.is_zero(numbers).any():
        metrics.append("cosine")
    return metrics


def _weightings(given: Settings) -> list[str]:
    if given.weights is not None:
        return [given.weights]
    if given.k is not None:
        return ["uniform"]
    # The temperature of softmax weights suits cosine distances, whose range is fixed.
    return ["uniform", "distance"] + ["softmax"] * (given.metric == "cosine")


def _build(training: Training, settings: Settings) -> Model:
    cells, relevance = training.cells, None
    if settings.relevance:
        relevance = column_weights(cells.numbers, cells.codes, kinds_of(training.targets))
    transform = Scaling.fit(cells, training.layout, scale=bool(settings.scale), relevance=relevance)
    return training.model(
        transform, str(settings.metric), Rule(settings.k or 1, _weightings(settings)[0])
    )


def scored_rows(training: Training) -> NDArray[np.int64]:
    """The rows that one search can afford to score."""
    affordable = min(_SCORED_VALUES, _SEARCH_WORK / training.row_count) / _width(training)
    return scores.evenly(training.row_count, int(np.clip(affordable, _FEWEST_SCORED, _MOST_SCORED)))


def _try(training: Training, given: Settings) -> _Trial:
    """The best k and weighting with the other settings fixed."""
    model = _build(training, given)
    sizes = np.array(
        [given.k] if given.k else range(1, min(training.largest_k, scores.LARGEST_DEFAULT_K) + 1)
    )
    held = scores.hold_out(
        model, scored_rows(training), int(sizes[-1]), training.groups, bool(training.copied)
    )

    # One k can score well by luck, which the values of k around it do not share.
    nearby = np.exp(-0.5 * (np.log(sizes[:, None] / sizes) / _NEARBY_K) ** 2)
    nearby /= nearby.sum(axis=0)
    trials = {}

    def score(weights: str) -> None:
        rule = model.rule._replace(weights=weights)
        merits = held.merits(rule, sizes)
        means = held.mean(merits, balanced=rule.class_weights is not None).mean
        smoothed = (means @ nearby).round(12)
        place = int(smoothed.argmax())
        rule = (rule if sizes[place] > 1 else model.rule)._replace(k=int(sizes[place]))
        # Not a BLAS product, whose threads would spin on through the next search.
        trial = _Trial(model._replace(rule=rule), held, np.einsum("ij,j", merits, nearby[:, place]))
        trials[weights] = smoothed[place], trial

    pool.run(score, _weightings(given), model.threads)
    return max(map(trials.__getitem__, _weightings(given)), key=lambda pair: pair[0])[1]


def _beats(challenger: _Trial, holder: _Trial, margin: float) -> bool:
    """Whether the gain, row for row, is more than `margin` of its standard errors."""
    gains = (challenger.merits - holder.merits)[:, None]
    gain = holder.held.mean(gains, balanced=holder.model.rule.class_weights is not None)
    return bool(gain.mean[0] > margin * gain.standard_error[0] + 1e-9)
