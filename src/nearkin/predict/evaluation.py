"""Scoring a model on rows like those it will be asked about, which it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.columns import labels as labelling
from nearkin.columns import marks, quantities
from nearkin.columns.measures import Cells
from nearkin.files import Table
from nearkin.messages import counted, quote, warn
from nearkin.predict import scores, training
from nearkin.predict.predictor import Answers, Expected, Predictor
from nearkin.predict.results import Evaluation, RegressionEvaluation
from nearkin.predict.scores import HeldOut
from nearkin.predict.targets import Labels
from nearkin.search.kernels import pool

SCORED_ROWS = 100_000  # above this, a sample is scored against all the rows
_BLOCK_VALUES = 1 << 21  # votes or probabilities that are held at once
_LEAST_PROBABILITY = 1e-15
_SKILL_MARGIN = 2  # standard errors: the best of many settings beats chance by less


def widest_k(predictor: Predictor) -> int:
    """The neighbours that one held-out search needs, for the curve over k and for the audit."""
    k = predictor.model.rule.k
    check_others(predictor, k)
    return max(k, min(scores.LARGEST_DEFAULT_K, predictor.largest_k))


def check_others(predictor: Predictor, k: int) -> None:
    if k > predictor.largest_k:
        unit = (
            "group"
            if predictor.groups is not None
            else "row and its copies"
            if predictor.copied
            else "row"
        )
        raise ValueError(
            f"k is {k} but leaving out a {unit} leaves {max(predictor.largest_k, 0):,} labelled: "
            "lower k or label more rows"
        )


def held_out(predictor: Predictor) -> Evaluation | RegressionEvaluation:
    """Scores on the training rows, each judged by what did not see it."""
    held = predictor.hold_out(widest_k(predictor), SCORED_ROWS)
    grouped = predictor.groups is not None
    if predictor.folds is None:
        method = "leave-group-out" if grouped else "leave-one-out"
    else:
        method = "group-cross-validation" if grouped else "cross-validation"
    return _score(
        predictor,
        held,
        predictor.blind[held.rows],
        np.argsort(predictor.ranks[held.rows]),
        predictor.labels,
        method=method,
        labelled_rows=predictor.model.row_count,
        used_for_tuning=bool(predictor.tuned),
        repeats=predictor.copied,
    )


def on_table(
    predictor: Predictor, table: Table, label: str, blank: Sequence[str] | None
) -> Evaluation | RegressionEvaluation:
    """Scores on the labelled rows of another table."""
    model, label, known = predictor.model, table.column(label), predictor.labels
    names, places = labelling.read_labels(table, label, blank, known, as_numbers=known is None)
    rows = np.flatnonzero(
        (places >= 0) & ~marks.guesses(table, label).get(label, np.zeros(len(table), bool))
    )
    if not len(rows):
        raise ValueError(f"{table.where(column=label)} has no labels to score: fill some in")
    table = table.take(rows)
    truth = quantities.read(table, label) if known is None else places[rows]
    if known is not None and (unknown := truth >= len(known)).any():
        first = int(unknown.argmax())
        warn(
            f"{table.where(first, label)}: no training row is {quote(names[int(truth[first])])}, "
            f"so it cannot be predicted ({unknown.sum():,} such rows count as wrong)"
        )
    cells = predictor.features.read(table)
    if predictor.lacks_decisive(cells).mean() > 0.5:
        return on_table(predictor.without_decisive, table, label, blank)

    points = model.transform.apply(cells)
    ballots = model.poll(
        points, max(model.rule.k, min(scores.LARGEST_DEFAULT_K, model.row_count))
    ).ballots
    held = HeldOut(np.arange(len(rows)), truth, ballots, None)
    blind = predictor.is_blind(cells, points)
    is_copy = _copies(predictor, cells, ballots.distances[:, 0] == 0)
    if repeats := int(is_copy.sum()):
        instead = (
            "held-out training rows are scored instead"
            if is_copy.all()
            else "the others are scored"
        )
        warn(f"{table.name} repeats {counted(repeats, 'training row')}, so {instead}")
        if is_copy.all():
            return held_out(predictor)
        held, blind = held.take(~is_copy, held.largest_k), blind[~is_copy]
    facts = {"labelled_rows": len(held.rows), "used_for_tuning": False, "repeats": repeats}
    return _score(predictor, held, blind, slice(None), names, method="test", **facts)


def _copies(predictor: Predictor, cells: Cells, is_seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The test rows that are identical to a training row, unless new rows often would be."""
    model, layout = predictor.model, predictor.features.layout
    if not is_seen.any() or (not predictor.copied and 2 * len(model.index) < model.row_count):
        return is_seen & False
    if not training.may_repeat(layout):
        return is_seen
    shuffled = model.transform.apply(training.shuffled_columns(cells, layout))
    by_chance = np.count_nonzero(model.index.search(shuffled, 1).distances == 0)
    return is_seen & training.are_copies(int(is_seen.sum()), int(by_chance))


def _score(
    predictor: Predictor,
    held: HeldOut,
    blind: NDArray[np.bool_],
    order: Any,
    names: Any,
    **facts: Any,
) -> Evaluation | RegressionEvaluation:
    """The `blind` rows of `held` get no answer. `order` puts the rows in the user's."""
    rule, targets = predictor.model.rule, predictor.model.targets
    sizes = np.union1d(np.arange(1, min(held.largest_k, scores.LARGEST_DEFAULT_K) + 1), [rule.k])
    class_count = len(targets.counts) if isinstance(targets, Labels) else 0
    blocks = pool.slices(len(held.rows), _BLOCK_VALUES // (len(sizes) + class_count) + 1)
    parts: list[Answers] = []
    ranked, ranked_truth = [], []
    for block in blocks:
        part = held.take(block, held.largest_k)
        answers = predictor.decide(part.take(slice(None), rule.k).ballots, probabilities=True)
        answers["merits"] = part.merits(rule, sizes)
        if class_count:
            table = answers.pop("probabilities")
            table[blind[block]] = 1 / class_count
            own = table[np.arange(len(table)), np.minimum(part.truth, class_count - 1)]
            answers["own"] = own * (part.truth < class_count)
            answers["confidence"] = table.max(axis=1)
            step = len(blocks) // 8 + 1
            ranked.append(table[::step].copy())
            ranked_truth.append(part.truth[::step])
        parts.append(answers)
    found = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
    found["merits"][blind] = 0
    facts |= {
        "settings": predictor.settings,
        "truth": held.truth[order],
        "groups": None if held.groups is None else held.groups[order],
        "sizes": sizes,
        "curve": held.mean(found["merits"], balanced=predictor.balanced),
    }
    if not isinstance(targets, Labels):
        mean = float(targets.values.mean())
        predicted, low, high = (
            np.where(blind, mean, found[name])[order] for name in ("prediction", "low", "high")
        )
        return RegressionEvaluation(
            predicted=predicted, low=low, high=high, training_mean=mean, **facts
        )
    return Evaluation(
        predicted=np.where(blind, -1, found["prediction"])[order],
        shares=np.where(blind, 0, found["vote_share"])[order],
        confidence=found["confidence"][order],
        balanced=predictor.balanced,
        labels=names.to_list(),
        training_counts=targets.counts,
        log_loss=float(-np.log(found["own"].clip(_LEAST_PROBABILITY)).mean()),
        auc=_auc(np.concatenate(ranked), np.concatenate(ranked_truth)),
        **facts,
    )


def _auc(probabilities: NDArray[np.float64], truth: NDArray[np.int64]) -> float | None:
    """The chance that a row of a class gets more of its probability than another row does."""
    areas = []
    for place, column in enumerate(probabilities.T):
        inside, outside = column[truth == place], np.sort(column[truth != place])
        if len(inside) and len(outside):
            below = sum(np.searchsorted(outside, inside, side).mean() for side in ("left", "right"))
            areas.append(below / 2 / len(outside))
    return float(np.mean(areas)) if areas else None


def expected(predictor: Predictor) -> Expected:
    """From the search that tuning made."""
    held, rule, targets = predictor.held, predictor.model.rule, predictor.model.targets
    assert held is not None
    merits = held.merits(rule, [rule.k]) * ~predictor.blind[held.rows, None]
    if isinstance(targets, Labels):
        measure = "balanced accuracy" if predictor.balanced else "accuracy"
        guesses = (held.truth == targets.counts.argmax())[:, None] * 1.0
    else:
        measure = "R squared"
        guesses = 1 - np.square((held.truth - held.truth.mean()) / (held.truth.std() or 1))[:, None]
    table = np.hstack([merits, guesses, merits - guesses])
    (score, baseline, gain), (error, _, gain_error) = np.nan_to_num(
        held.mean(table, balanced=predictor.balanced)
    ).tolist()
    baseline = baseline if isinstance(targets, Labels) else 0.0
    return Expected(
        measure,
        score,
        error,
        baseline,
        (gain > _SKILL_MARGIN * gain_error and gain > 0) or score == 1,
    )
