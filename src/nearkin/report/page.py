"""What the page says. Jinja escapes every value, and no user's text goes into a chart."""

import os
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from nearkin import files
from nearkin.predict.evaluation import SCORED_ROWS
from nearkin.predict.results import Evaluation
from nearkin.report import charts
from nearkin.tables import explanation

_CLASSES, _SUSPECTS, _NEIGHBORS, _COLUMNS = 26, 10, 5, 6


class _Confusion(NamedTuple):
    answers: list[Any]
    rows: list[tuple[Any, int, list[int]]]  # a true label, its rows, and how each answer took them
    hidden_classes: int


def write_report(model: Any, evaluation: Any, path: str | os.PathLike[str]) -> None:
    """Write the page for one of `model`'s evaluations. The suspects are training rows."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    suspects, positions, _ = explanation.suspects(model._now, SCORED_ROWS)
    k = min(_NEIGHBORS, model._now.predictor.largest_k)
    page = templates.get_template("report.html").render(
        label=model.label_,
        description=model.describe(),
        scores=evaluation,
        score_chart=charts.score_against_k(evaluation),
        coverage_chart=charts.accuracy_against_coverage(evaluation),
        confusion=_confusion(evaluation),
        suspect_count=len(suspects),
        suspects=[
            (suspect, explanation.explain(model._now, int(position), k))
            for suspect, position in zip(
                suspects.head(_SUSPECTS).to_dicts(), positions, strict=False
            )
        ],
        columns=_COLUMNS,
    )
    with files.atomic_write(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _confusion(evaluation: Evaluation) -> _Confusion:
    """The largest classes, with one more column for any other answer, or none."""
    truth, predicted, labels = evaluation.truth, evaluation.predicted, evaluation.labels
    rows = np.bincount(truth, minlength=len(labels))
    shown = np.sort(np.argsort(-rows, kind="stable")[:_CLASSES])
    other = len(shown)
    places = np.full(len(labels) + 1, other)  # the last entry is for -1, no answer
    places[shown] = np.arange(other)
    counts = np.zeros((other + 1, other + 1), np.int64)
    np.add.at(counts, (places[truth], places[predicted]), 1)
    answers = [labels[each] for each in shown] + ["(other)"] * bool(counts[:other, other].any())
    lines = [
        (labels[each], int(rows[each]), counts[place, : len(answers)].tolist())
        for place, each in enumerate(shown)
    ]
    return _Confusion(answers, lines, len(labels) - other)
