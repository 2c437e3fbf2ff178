"""Voting in a learned space, and choosing between that and plain kNN on held-out rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nearkin.predict import scores, select
from nearkin.predict.calibration import Probabilities
from nearkin.predict.learned import fitting
from nearkin.predict.learned.maps import Learned
from nearkin.predict.model import Model
from nearkin.predict.rule import Rule
from nearkin.predict.scores import HeldOut
from nearkin.predict.select import Choice, Settings
from nearkin.predict.targets import Labels
from nearkin.predict.training import Training

# Set by benchmarks/accuracy.py.
_NEIGHBORS, _SMALL_LOSS, _TUNED_ROWS = (8, 16, 32, 64), 0.015, 3_000
_LEARNT_ROWS, _LEARNT_VALUES, _SCORED_ROWS = 60_000, 24_000_000, 10_000
_TEMPERATURES = 2 ** np.arange(-4, 6, 1 / 2)
_ALLOWANCE = 0.02  # the maps together lose about this much less than one, which is what is scored
_LUCK = 0.7  # plain kNN's loss is the least of hundreds, and so too low by about this / sqrt(rows)
_UNVOTED = 3e-3  # the probability of a class with no vote, before calibration
_BLOCK_VALUES = 1 << 18


def choose(
    training: Training, given: Settings, progress: Callable[[float], object] | None
) -> Choice:
    """A learned model, unless that was left open and plain kNN does better."""
    width = max(training.cells.numbers.shape[1], 1)
    part = training.sample(min(_LEARNT_ROWS, _LEARNT_VALUES // width))
    transform, folds = fitting.learn(part, progress)
    learned = _voting(part, transform, folds, given.k)
    if given.learn is None:
        plain = select.tune(part, given)
        if _loss(plain) < _loss(learned) * (1 - _ALLOWANCE - _LUCK / part.row_count**0.5):
            plain = plain if part is training else select.tune(training, given)
            return plain._replace(tuned=[*plain.tuned, "learn"])
    if part is not training:
        units = fitting.units_of(training)
        unit_folds = np.full(units.max() + 1, scores.UNSEEN, np.int8)
        unit_folds[units[training.sample_rows(part.row_count)]] = folds
        learned = _voting(training, transform, unit_folds[units], given.k)
    return learned._replace(tuned=learned.tuned + ["learn"] * (given.learn is None))


def _voting(
    training: Training, transform: Learned, folds: NDArray[np.int8], k: int | None
) -> Choice:
    """The model with the k and the temperature at which its held-out votes lose least."""
    rule = Rule(k or min(_NEIGHBORS[-1], training.largest_k), "softmax")
    model = training.model(transform, "euclidean", rule)
    rows = scores.scorable(training.row_count, folds, _SCORED_ROWS)
    held = scores.hold_out(model, rows, rule.k, training.groups, bool(training.copied), folds)
    some = held.take(scores.evenly(len(rows), _TUNED_ROWS), rule.k)
    sizes = [k] if k else [size for size in _NEIGHBORS if size < rule.k] + [rule.k]
    trials = [_best_temperature(model, some.take(slice(None), size)) for size in sizes]
    # Fewer neighbours are faster to find, and easier to show.
    least = min(loss for loss, _ in trials)
    rule = next(rule for loss, rule in trials if loss <= least * (1 + _SMALL_LOSS))
    return Choice(model._replace(rule=rule), ["weights"] + ["k"] * (k is None), held, folds)


def _best_temperature(model: Model, held: HeldOut) -> tuple[float, Rule]:
    rules = [
        model.rule._replace(k=held.largest_k, temperature=each) for each in _TEMPERATURES.tolist()
    ]

    @cache
    def loss(place: int) -> float:
        rule = rules[place]
        if not isinstance(model.targets, Labels):
            return 1 - float(held.merits(rule, [rule.k]).mean())
        losses = -np.log(
            rule.share_of(held.ballots, held.truth)[:, None] * (1 - _UNVOTED) + _UNVOTED
        )
        return float(held.mean(losses, balanced=rule.class_weights is not None).mean[0])

    low, high = 0, len(rules) - 1
    while low < high:  # the loss falls and then rises
        middle = (low + high) // 2
        low, high = (low, middle) if loss(middle) < loss(middle + 1) else (middle + 1, high)
    return max(loss(low), 0), rules[low]


def _loss(choice: Choice) -> float:
    """The held-out squared error of probabilities or quantities: less noisy than accuracy."""
    model, held = choice.model, choice.held
    assert isinstance(held, HeldOut)
    if not isinstance(model.targets, Labels):
        return 1 - float(held.merits(model.rule, [model.rule.k]).mean())
    count, calibration = len(model.targets.counts), Probabilities.fit(model, held)

    def squared_errors(some: HeldOut, _: slice) -> NDArray[np.float64]:
        errors = calibration.of(model.rule.shares(some.ballots, count))
        errors[np.arange(len(errors)), some.truth] -= 1
        return np.square(errors).sum(axis=1, keepdims=True)

    held, height = held.take(slice(None), model.rule.k), _BLOCK_VALUES // count + 1
    squares = np.concatenate(held.by_blocks(squared_errors, height, model.threads))
    return float(held.mean(squares, balanced=model.rule.class_weights is not None).mean[0])
