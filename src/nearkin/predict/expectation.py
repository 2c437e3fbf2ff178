"""The score to expect on the rows to predict, from the search that tuning made."""

import numpy as np

from nearkin.predict import scores
from nearkin.predict.predictor import Expected, Predictor
from nearkin.predict.targets import Labels

_SKILL_MARGIN = 2  # standard errors: the best of many settings beats chance by less
_RANKING_MARGIN = 4


def expected(predictor: Predictor) -> Expected:
    """The model and each fallback count by their share of those rows."""
    own = _of_one_model(predictor)
    used = [each for each in predictor.fallbacks if each.share]
    if not used:
        return own
    shares = [1 - sum(each.share for each in used), *(each.share for each in used)]
    parts = [own, *(each.predictor.expected or own for each in used)]
    score, error, baseline, skill = np.dot(shares, [each[1:] for each in parts]).tolist()
    return Expected(own.measure, score, error, baseline, skill > 0.5)


def _of_one_model(predictor: Predictor) -> Expected:
    held, rule, targets = predictor.held, predictor.model.rule, predictor.model.targets
    assert held is not None
    merits = held.merits(rule, [rule.k])[:, 0] * ~predictor.empty[held.rows]
    if isinstance(targets, Labels):
        measure = "balanced accuracy" if predictor.balanced else "accuracy"
        guesses = (held.truth == targets.counts.argmax()) * 1.0
    else:
        measure = "R squared"
        guesses = 1 - np.square((held.truth - held.truth.mean()) / (held.truth.std() or 1))
    table = np.column_stack([merits, guesses, merits - guesses])
    means, errors = np.nan_to_num(held.mean(table, balanced=predictor.balanced)).tolist()
    (score, baseline, gain), (error, _, gain_error) = means, errors
    has_skill = gain > _SKILL_MARGIN * gain_error or score == 1
    return Expected(
        measure, score, error, baseline if isinstance(targets, Labels) else 0.0, has_skill
    )


def ranking(predictor: Predictor) -> float | None:
    """The AUC of two classes, if it is clearly above chance, as it may be where one never wins."""
    held, rule, targets = predictor.held, predictor.model.rule, predictor.model.targets
    is_one_model = not any(each.share for each in predictor.fallbacks)
    if held is None or not (
        is_one_model and isinstance(targets, Labels) and len(targets.counts) == 2
    ):
        return None
    auc = scores.auc(rule.shares(held.take(slice(None), rule.k).ballots, 2), held.truth)
    if auc is None:
        return None
    by_chance = np.sqrt((len(held.truth) + 1) / (12 * np.bincount(held.truth).prod()))
    return auc if auc - 0.5 > _RANKING_MARGIN * by_chance else None
