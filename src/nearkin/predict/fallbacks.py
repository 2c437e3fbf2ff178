"""Models for rows that lack a column which the training rows have, and the model relies on.

A model that never met such a gap takes it for a typical value, and is then sure of a wrong answer.
So each column that many of the rows to predict are known to lack gets a model without it. So does
one that alone decides the label, since it may be filled in only afterwards.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.features import Features
from nearkin.columns.measures import Cells
from nearkin.files import Table
from nearkin.messages import hushed
from nearkin.predict.donors import Donors
from nearkin.predict.predictor import Fallback, Predictor, gaps

Refit = Callable[[list[str], Table, int], Predictor]
"""From the names to do without, the rows to predict, and how many are worth another fallback."""

_RELIED_ON, _NEEDED = 0.05, 0.1  # of the distance
_NEARLY_COMPLETE = 0.01
_MANY, _FEWEST = 0.1, 3  # of the rows to predict: each fallback takes as long to fit as the model
_MORE_OFTEN = 3  # times the training rows' share of gaps


def prepare(
    predictor: Predictor, training: Cells, new: Table, refit: Refit, fewest: int | None
) -> None:
    """Give the predictor its `needed` columns, their `donors`, and its `fallbacks`."""
    features, model = predictor.features, predictor.model
    relied_on: list[int] = []
    if "k" in predictor.tuned:  # with a given k, the vote is the user's own
        importance = model.transform.overall(model.index)
        ranked = np.argsort(-importance, kind="stable")
        relied_on = ranked[importance[ranked] >= _RELIED_ON].tolist()
    watched = list(dict.fromkeys([*predictor.decisive, *relied_on]))
    if not watched:
        return
    usual = dict(zip(watched, gaps(features, training, watched).mean(axis=0), strict=True))
    complete = [each for each in relied_on if usual[each] < _NEARLY_COMPLETE]
    predictor.needed = [each for each in complete if importance[each] >= _NEEDED]
    if predictor.needed:
        predictor.donors = Donors.of(training, features.layout, predictor.needed, importance)

    lacks, is_left = _lacking(features, new, watched)
    count = np.count_nonzero(is_left)
    fewest = fewest or max(int(_MANY * count), _FEWEST)
    # A text that decides is often the point of the table, and one in unknown words is unusual.
    first_text = len(features.all) - len(training.terms)
    decisive = [each for each in predictor.decisive if each < first_text and not usual[each]]
    sets = [decisive] * bool(decisive) + [[each] for each in relied_on if each not in decisive]
    for columns in (each for each in sets if len(each) < len(features.all)):
        rows = np.flatnonzero(is_left & np.any([lacks[each] for each in columns], axis=0))
        is_common = len(rows) >= max(fewest, _MORE_OFTEN * usual[columns[0]] * count)
        if is_common or columns is decisive:
            names = [part.name for each in columns for part in features.all[each].parts]
            fit = partial(refit, names, new.take(rows), fewest)
            share = len(rows) / int(count) if is_common else 0.0
            predictor.fallbacks.append(Fallback(columns, share, fit))
            is_left[rows] = False


def _lacking(
    features: Features, new: Table, columns: list[int]
) -> tuple[dict[int, NDArray[np.bool_]], NDArray[np.bool_]]:
    """Which rows lack each column, and which have any value at all."""
    has_any = np.ones(len(new), bool)
    if len(new) < _FEWEST:
        return dict.fromkeys(columns, ~has_any), has_any
    columns = sorted(columns)
    some = Features.of([features.all[each] for each in columns], features.positions)
    with hushed():
        lacks = gaps(some, some.read(new), range(len(columns)))
        if len(rows := np.flatnonzero(lacks.all(axis=1))):
            has_any[rows] = ~features.read(new.take(rows)).is_empty()
    return dict(zip(columns, lacks.T, strict=True)), has_any
