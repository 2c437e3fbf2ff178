"""Scoring a model on rows like those it will be asked about, which it has not seen."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.columns import labels as labelling
from nearkin.columns import marks, quantities
from nearkin.columns.measures import Cells
from nearkin.files import Table
from nearkin.messages import counted, quote, warn
from nearkin.predict import repeats, scores
from nearkin.predict.predictor import Answers, Portion, Predictor, joined
from nearkin.predict.results import Evaluation, RegressionEvaluation
from nearkin.predict.rule import first
from nearkin.predict.scores import HeldOut
from nearkin.predict.targets import Labels

SCORED_ROWS = 100_000  # above this, a sample is scored against all the rows
_BLOCK_VALUES, _RANKED_VALUES = 1 << 18, 1 << 23  # votes or probabilities held at once
_LEAST_PROBABILITY = 1e-15
_GOLDEN = 0.6180339887498949  # the fractions of its multiples spread evenly


class _Scored(NamedTuple):
    """Rows to score, with the model that answers them."""

    predictor: Predictor
    held: HeldOut
    empty: NDArray[np.bool_]  # those that get no answer
    positions: NDArray[np.int64]  # in the user's order
    without: tuple[str, ...]


def widest_k(predictor: Predictor) -> int:
    """The neighbours that one held-out search needs, for the curve over k and for the audit."""
    k = predictor.model.rule.k
    check_others(predictor, k)
    return max(k, min(scores.LARGEST_DEFAULT_K, predictor.largest_k))


def check_others(predictor: Predictor, k: int) -> None:
    if k > predictor.largest_k:
        unit = "row and its copies" if predictor.copied else "row"
        unit = unit if predictor.groups is None else "group"
        raise ValueError(
            f"k is {k} but leaving out a {unit} leaves {max(predictor.largest_k, 0):,} labelled: "
            "lower k or label more rows"
        )


def held_out(predictor: Predictor) -> Evaluation | RegressionEvaluation:
    """Scores on the training rows, each judged by what did not see it.

    Each fallback judges as large a share of them as it has of the rows to predict.
    """
    whole = predictor.hold_out(widest_k(predictor), SCORED_ROWS)
    answerers = predictor.answerers()
    limits = np.cumsum([share for _, share, _ in answerers[:-1]])
    owners = np.searchsorted(limits, np.arange(len(whole.rows)) * _GOLDEN % 1, "right")
    parts = []
    for number, (each, _, without) in enumerate(answerers):
        held = whole.take(owners == number, whole.largest_k)
        if each is not predictor and len(held.rows):
            rows = np.sort(np.argsort(each.ranks)[predictor.ranks[held.rows]])
            held = scores.hold_out(
                each.model, rows, widest_k(each), each.groups, bool(each.copied), each.folds
            )
            units = scores.units(predictor.model, predictor.groups, bool(predictor.copied))
            if units is not None:  # without some columns, other rows are identical
                units = units[np.argsort(predictor.ranks)[each.ranks[held.rows]]]
            held = held._replace(groups=units)
        parts.append(_Scored(each, held, each.empty[held.rows], each.ranks[held.rows], without))
    grouped = predictor.groups is not None
    if predictor.folds is None:
        method = "leave-group-out" if grouped else "leave-one-out"
    else:
        method = "group-cross-validation" if grouped else "cross-validation"
    return _score(
        parts,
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
    label, known = predictor.features.label_column(table, label), predictor.labels
    names, places = labelling.read_labels(table, label, blank, known, as_numbers=known is None)
    rows = np.flatnonzero(
        (places >= 0) & ~marks.guesses(table, label).get(label, np.zeros(len(table), bool))
    )
    if not len(rows):
        raise ValueError(f"{table.where(column=label)} has no labels to score: fill some in")
    table = table.take(rows)
    truth = quantities.read(table, label) if known is None else places[rows]
    if known is not None and (unknown := truth >= len(known)).any():
        row = int(unknown.argmax())
        warn(
            f"{table.where(row, label)}: no training row is {quote(names[int(truth[row])])}, "
            f"so it cannot be predicted ({unknown.sum():,} such rows count as wrong)"
        )
    parts = [_new_rows(each, truth) for each in predictor.divide(table)]
    count = sum(len(each.positions) for each in parts)
    if repeated := len(table) - count:
        instead = "the others are scored" if count else "held-out training rows are scored instead"
        warn(f"{table.name} repeats {counted(repeated, 'training row')}, so {instead}")
    if not count:
        return held_out(predictor)
    return _score(
        parts, names, method="test", labelled_rows=count, used_for_tuning=False, repeats=repeated
    )


def _new_rows(portion: Portion, truth: NDArray[Any]) -> _Scored:
    """Less those that are copies of training rows."""
    predictor, rows, cells, without = portion
    model = predictor.model
    points = model.transform.apply(predictor.filled(cells))
    width = max(model.rule.k, min(scores.LARGEST_DEFAULT_K, model.row_count))
    ballots = model.poll(points, width).ballots
    is_new = ~_copies(predictor, cells, ballots.distances[:, 0] == 0)
    held = HeldOut(rows, truth[rows], ballots, None).take(is_new, width)
    return _Scored(predictor, held, predictor.is_empty(cells, points)[is_new], held.rows, without)


def _copies(predictor: Predictor, cells: Cells, is_seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The test rows that are identical to a training row, unless new rows often would be."""
    model, layout = predictor.model, predictor.features.layout
    if not is_seen.any() or (not predictor.copied and 2 * len(model.index) < model.row_count):
        return is_seen & False
    if not repeats.may_repeat(layout):
        return is_seen
    shuffled = model.transform.apply(repeats.shuffled_columns(cells, layout))
    by_chance = np.count_nonzero(model.index.search(shuffled, 1).distances == 0)
    return is_seen & repeats.are_copies(int(is_seen.sum()), int(by_chance))


def _answers(part: _Scored, sizes: NDArray[np.int64] | None) -> tuple[Answers, Answers]:
    """Each row's answer, with its merit at each k or at the model's own; and for classes, a sample
    of the rows' probabilities."""
    predictor, held, empty, *_ = part
    rule, targets = predictor.model.rule, predictor.model.targets
    sizes = np.array([rule.k]) if sizes is None else sizes
    class_count = len(targets.counts) if isinstance(targets, Labels) else 0
    step = len(held.rows) * class_count // _RANKED_VALUES + 1

    def answer(some: HeldOut, block: slice) -> tuple[Answers, Answers]:
        answers = predictor.decide(first(some.ballots, rule.k), probabilities=True)
        answers |= {"merits": some.merits(rule, sizes), "truth": some.truth}
        answers["merits"][empty[block]] = 0
        if not class_count:
            return answers, {}
        table = answers.pop("probabilities")
        table[empty[block]] = 1 / class_count
        own = table[np.arange(len(table)), np.minimum(some.truth, class_count - 1)]
        answers |= {"own": own * (some.truth < class_count), "confidence": table.max(axis=1)}
        return answers, {"probabilities": table[::step].copy(), "truth": some.truth[::step]}

    height = _BLOCK_VALUES // (len(sizes) + class_count) + 1
    found, sample = zip(*held.by_blocks(answer, height, predictor.model.threads), strict=True)
    facts = {"empty": empty} | ({} if held.groups is None else {"groups": held.groups})
    return joined(found) | facts, joined(sample)


def _score(parts: list[_Scored], names: Any, **facts: Any) -> Evaluation | RegressionEvaluation:
    """The settings, and the curve over k, are those of the model that answers the most rows."""
    parts = sorted((each for each in parts if len(each.empty)), key=lambda each: -len(each.empty))
    predictor, targets = parts[0].predictor, parts[0].predictor.model.targets
    largest = min(parts[0].held.largest_k, scores.LARGEST_DEFAULT_K)
    sizes = np.union1d(np.arange(1, largest + 1), [predictor.model.rule.k])
    answered = [_answers(each, sizes if each is parts[0] else None) for each in parts]
    for answers, _ in answered[1:]:
        answers["merits"] = answers["merits"].repeat(len(sizes), axis=1)
    found = joined([answers for answers, _ in answered])
    strata = found["truth"] if predictor.balanced else None
    facts["curve"] = scores.mean_score(
        found.pop("merits"), strata=strata, groups=found.get("groups")
    )
    order = np.argsort(np.concatenate([each.positions for each in parts]))
    found = {name: values[order] for name, values in found.items()}
    empty = found["empty"]
    facts |= {
        "settings": predictor.settings,
        "truth": found["truth"],
        "groups": found.get("groups"),
        "sizes": sizes,
        "without": {each.without: len(each.empty) for each in parts if each.without},
    }
    if not isinstance(targets, Labels):
        mean = float(targets.values.mean())
        predicted, low, high = (
            np.where(empty, mean, found[name]) for name in ("prediction", "low", "high")
        )
        return RegressionEvaluation(
            predicted=predicted, low=low, high=high, training_mean=mean, **facts
        )
    return Evaluation(
        predicted=np.where(empty, -1, found["prediction"]),
        shares=np.where(empty, 0, found["vote_share"]),
        confidence=found["confidence"],
        balanced=predictor.balanced,
        labels=names.to_list(),
        training_counts=targets.counts,
        log_loss=float(-np.log(found["own"].clip(_LEAST_PROBABILITY)).mean()),
        auc=scores.auc(**joined([sample for _, sample in answered])),
        **facts,
    )
