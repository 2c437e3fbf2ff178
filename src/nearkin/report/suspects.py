"""The training rows whose labels are most in doubt, each with its nearest rows."""

from typing import Any, NamedTuple

from nearkin.predict.evaluation import SCORED_ROWS
from nearkin.tables import explanation
from nearkin.tables.explanation import Explanation
from nearkin.tables.fitted import Fitted

_SHOWN, _NEIGHBORS = 10, 5


class AuditSummary(NamedTuple):
    total: int
    audited: int  # the rows looked at
    shown: list[tuple[dict[str, Any], Explanation | None]]  # a line of the audit, and its reasons


def doubts(fitted: Fitted) -> AuditSummary | str:
    """Or else why the model cannot be audited."""
    predictor, table = fitted.predictor, fitted.study.table
    if predictor.model.copies is None:
        return "a model of format version 1 does not keep its table. Fit to the table again"
    if predictor.largest_k < 1:
        return "no training row has another to be compared with"
    listed, positions, audited = explanation.suspects(fitted, SCORED_ROWS)
    has_cells = all(map(table.has, predictor.features.names))  # a saved model keeps no lists
    k = min(_NEIGHBORS, predictor.largest_k)
    shown = [
        (line, explanation.explain(fitted, int(position), k) if has_cells else None)
        for line, position in zip(listed.head(_SHOWN).to_dicts(), positions, strict=False)
    ]
    return AuditSummary(len(listed), audited, shown)
