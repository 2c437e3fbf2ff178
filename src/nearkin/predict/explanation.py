"""Why a row gets its answer: the neighbours that carry the vote, and the columns that mattered."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells
from nearkin.predict import evaluation, scores
from nearkin.predict.model import Model, Poll
from nearkin.predict.predictor import Answers, Predictor
from nearkin.predict.targets import Labels

# A learned model's many neighbours weigh less and less. These few are shown.
_CARRIED, _FEWEST_SHOWN, _MOST_SHOWN = 0.9, 3, 10


class Reasons(NamedTuple):
    answers: Answers  # of the one row
    rows: NDArray[np.int64]  # its neighbours, nearest first
    distances: NDArray[np.float64]
    shares: NDArray[np.float64]  # each one's part of the vote
    class_shares: NDArray[np.float64] | None  # as `vote_share` is reported
    class_rows: NDArray[np.float64] | None  # how many of the k places each class holds
    columns: NDArray[np.float64]  # each feature's share of the distance


def explain(predictor: Predictor, cells: Cells, own: int | None, k: int | None) -> Reasons:
    """For one row. If it is the stored row `own`, it is judged as scoring would judge it."""
    model, size = predictor.model, k or predictor.model.rule.k
    if own is None:
        if size > model.row_count:
            raise ValueError(
                f"k is {size} but there are only {model.row_count:,} labelled rows: lower k"
            )
        cells = predictor.filled(cells)
        poll = model.poll(model.transform.apply(cells), size, listed=True)
    else:
        evaluation.check_others(predictor, size)
        model = (
            model
            if predictor.folds is None
            else scores.fold_model(model, int(predictor.folds[own]))
        )
        poll = model.poll_others(
            np.array([own]),
            size,
            groups=predictor.groups,
            unseen=bool(predictor.copied),
            listed=True,
        )
    answers = predictor.decide(poll.ballots, probabilities="k" in predictor.tuned)
    shares, class_shares, class_rows = _shares(model, poll), None, None
    if isinstance(model.targets, Labels):
        count = len(model.targets.counts)
        class_shares = answers.get("probabilities", model.rule.shares(poll.ballots, count))[0]
        class_rows = model.rule._replace(weights=None, class_weights=None).totals(
            poll.ballots, count
        )[0]

    if k is None and predictor.folds is not None and "k" in predictor.tuned:
        size = int(
            np.clip(np.searchsorted(shares.cumsum(), _CARRIED) + 1, _FEWEST_SHOWN, _MOST_SHOWN)
        )
    rows = poll.rows[0, :size]
    parts = model.transform.attribute(cells, model.points_of(rows), model.index.metric)
    return Reasons(
        answers,
        rows,
        poll.ballots.distances[0, :size],
        shares[:size],
        class_shares,
        class_rows,
        parts / (parts.sum() or 1),
    )


def _shares(model: Model, poll: Poll) -> NDArray[np.float64]:
    """Of the listed rows. Those that tie for the last places leave some to rows not listed."""
    (distances,), rule, targets = poll.ballots.distances, model.rule, model.targets
    by_distance: Any = rule.by_distance(poll.ballots.distances)
    weights = np.ones(len(distances)) if by_distance is None else by_distance[0].astype(np.float64)
    whole = weights.sum()
    if isinstance(targets, Labels):
        whole = rule.totals(poll.ballots, len(targets.counts)).sum()
        weights *= (
            1 if rule.class_weights is None else rule.class_weights[targets.classes[poll.rows[0]]]
        )
    if poll.last_tied is not None:
        is_last = distances == distances[-1]
        weights[is_last] *= is_last.sum() / poll.last_tied[0]
    return weights / whole
