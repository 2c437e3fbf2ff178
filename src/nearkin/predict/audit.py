"""Which labels their neighbours contradict, judged by what did not see them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict import evaluation, order, scores
from nearkin.predict.calibration import Probabilities
from nearkin.predict.model import Model
from nearkin.predict.predictor import Predictor
from nearkin.predict.scores import HeldOut
from nearkin.predict.targets import Labels

# A few wrong neighbours must not condemn a row, so an audit looks wider than a prediction needs.
# The constants were set by flipping 5% of the labels of optdigits and pendigits.
_DEFAULT_K = 30
_FALLOFF = 5  # the farthest neighbour weighs exp(-5) of a copy, so that a small class can stand
_NEXT_TO_NOTHING = 0.02  # of a vote
# Where classes overlap, many right labels lose their vote. Those in doubt lose by these odds.
_ODDS, _MOSTLY = 8, 0.8
_INTERVALS_AWAY = 2  # a quantity in doubt lies this many widths outside its interval
_BLOCK_VALUES = 1 << 19


class Suspects(NamedTuple):
    """Stored rows whose label is in doubt, the most doubtful first."""

    rows: NDArray[np.int64]
    suggested: NDArray[np.float64] | NDArray[np.int64]  # what the neighbours give
    suspicion: NDArray[np.float64]  # 0 if the row's own label does as well, 1 if it gets no vote
    copies: NDArray[np.int64]  # an identical row with another label, or -1
    audited: int


def suspects(predictor: Predictor, most_rows: int | None = None) -> Suspects:
    """Of all the rows, or of a sample of `most_rows`."""
    model = predictor.model
    evaluation.check_others(predictor, 1)
    k = min(
        model.rule.k if "k" not in predictor.tuned else max(model.rule.k, _DEFAULT_K),
        predictor.largest_k,
    )
    held = predictor.hold_out(k, most_rows or model.row_count * 2)
    doubt = _doubt_classes if isinstance(model.targets, Labels) else _doubt_quantities
    suggested, suspicion, in_doubt = doubt(predictor, held.take(slice(None), k))
    copies = np.full(len(held.rows), -1)
    if isinstance(model.targets, Labels):
        others, is_outnumbered = _contradictions(predictor, model.targets)
        copies = others[held.rows]
        in_doubt |= is_outnumbered[held.rows] & bool(predictor.copied)
    listed = np.flatnonzero(in_doubt & ~predictor.empty[held.rows])
    if predictor.folds is not None and isinstance(model.targets, Labels) and len(listed):
        # One map errs on some hard rows. All together err less, but have also seen the label.
        again = scores.hold_out(
            model, held.rows[listed], k, predictor.groups, bool(predictor.copied)
        )
        suspicion[listed] = (suspicion[listed] + _suspicion(*_votes(model, again)[1:])) / 2
    # Among unanimous votes, the row that is closest to its accusers is the surest mistake.
    keys = (
        predictor.ranks[held.rows[listed]],
        held.ballots.distances[listed, 0],
        -suspicion[listed].round(12),
    )
    listed = listed[np.lexsort(keys)]
    return Suspects(
        held.rows[listed], suggested[listed], suspicion[listed], copies[listed], len(held.rows)
    )


def _nearness(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    farthest = distances[:, -1:]
    return np.exp(-_FALLOFF * distances / np.where(farthest > 0, farthest, 1))


def _votes(model: Model, held: HeldOut) -> tuple[NDArray[Any], ...]:
    """Each row's winner, the winner's share of the vote, and that of the row's own class."""
    assert isinstance(model.targets, Labels)
    count = len(model.targets.counts)

    def vote(some: HeldOut, _: slice) -> tuple[NDArray[Any], ...]:
        shares = model.rule.shares(some.ballots, count)
        best, own = shares.max(axis=1), shares[np.arange(len(shares)), some.truth]
        return np.where(own == best, some.truth, shares.argmax(axis=1)), best, own

    parts = held.by_blocks(vote, _BLOCK_VALUES // (count + held.largest_k) + 1, model.threads)
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _suspicion(best: NDArray[np.float64], own: NDArray[np.float64]) -> NDArray[np.float64]:
    return (best - own) * (1 + _NEXT_TO_NOTHING) / (best + _NEXT_TO_NOTHING)


def _doubt_classes(predictor: Predictor, held: HeldOut) -> tuple[NDArray[Any], ...]:
    rule = predictor.model.rule._replace(k=held.largest_k)
    model = predictor.model._replace(
        rule=rule._replace(weights=_nearness) if predictor.folds is None else rule
    )
    winners, best, own = _votes(model, held)
    quarters, floor = Probabilities.fit(model, held)
    is_sure = ((best + floor) / (own + floor + 1e-300)) ** min(quarters / 4, 1) > _ODDS
    # A few rows cannot show that votes are reliable, but a lone dissenter still stands out.
    is_unanimous = (best > 1 - _NEXT_TO_NOTHING) & (own < best) & (np.mean(own == best) > _MOSTLY)
    return winners, _suspicion(best, own), is_sure | is_unanimous


def _doubt_quantities(predictor: Predictor, held: HeldOut) -> tuple[NDArray[Any], ...]:
    answers = predictor.decide(
        held.take(slice(None), min(predictor.model.rule.k, held.largest_k)).ballots
    )
    outside = np.maximum(answers["low"] - held.truth, held.truth - answers["high"]).clip(0)
    widths = answers["high"] - answers["low"] + 1e-9 * (held.truth.std() or 1)
    return answers["prediction"], outside / (outside + widths), outside > _INTERVALS_AWAY * widths


def _contradictions(
    predictor: Predictor, labels: Labels
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """For each row, the first identical one of another class, or -1; and whether such rows are
    at least as many as those of its own."""
    model, count = predictor.model, predictor.model.row_count
    assert model.copies is not None
    sets = model.copies.point_of
    if predictor.groups is not None:  # identical rows of different groups are points side by side
        hashes = order.fingerprints([model.index.take(np.arange(len(model.index)))])
        sets = np.cumsum(np.diff(hashes, prepend=hashes[:1]) != 0)[sets]
    others, is_outnumbered = np.full(count, -1), np.zeros(count, bool)
    sizes = np.bincount(sets)
    rows = np.flatnonzero(sizes[sets] > 1)
    rows = rows[np.argsort(predictor.ranks[rows])]
    classes = labels.classes[rows]
    _, first, own_sets = np.unique(sets[rows], return_index=True, return_inverse=True)
    differs = classes != classes[first][own_sets]
    first_to_differ = np.full(len(first), -1)
    contested, place = np.unique(own_sets[differs], return_index=True)
    first_to_differ[contested] = rows[differs][place]
    others[rows] = np.where(differs, rows[first][own_sets], first_to_differ[own_sets])
    _, alike, counts = np.unique(
        own_sets * len(labels.counts) + classes, return_inverse=True, return_counts=True
    )
    is_outnumbered[rows] = 2 * counts[alike] <= sizes[sets[rows]]
    return others, is_outnumbered
