"""Putting the page together. Jinja escapes every value, and no user's text goes into a chart."""

import os
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearkin import files
from nearkin.messages import counted, option, printable
from nearkin.predict.results import Evaluation, RegressionEvaluation
from nearkin.report import charts, classes, projection, quantities, suspects
from nearkin.tables.base import TableModel

_LONGEST_NAME = 80


def write_report(
    model: TableModel, scores: Evaluation | RegressionEvaluation, path: str | os.PathLike[str]
) -> None:
    """Write one HTML page on how well a model does, which needs no script, network or other file.

    The page holds the cells of the most suspect training rows, and of their neighbours.

    Parameters
    ----------
    model : TableClassifier or TableRegressor
        A fitted or loaded model.
    scores : Evaluation or RegressionEvaluation
        What that model's `evaluate` returned, with or without a test table.
    path : str or path
        The file to write. One that exists is replaced.
    """
    _check(model, scores)
    fitted = model._with_polars
    predictor = fitted.predictor
    if isinstance(scores, Evaluation):
        template, sections = "classes.html", classes.sections(scores)
    else:
        template, sections = "quantities.html", quantities.sections(scores)
    values = {
        "label": model.label_,
        "scores": scores,
        "settings": model.settings_,
        "row_count": model.row_count_,
        "importance": list(model.importance_.items()),
        "decisive": predictor.titles(predictor.decisive),
        "map": projection.row_map(predictor),
        "description": re.sub(r",\n +", ", ", model.describe()),  # the page breaks its own lines
        "doubts": suspects.doubts(fitted),
    }
    page = _templates().get_template(template).render(values | sections)
    with files.atomic_write(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _check(model: object, scores: object) -> None:
    if not isinstance(model, TableModel):
        raise TypeError(
            f"model is a {type(model).__name__}: give a TableClassifier or a TableRegressor"
        )
    if not isinstance(scores, Evaluation | RegressionEvaluation):
        raise TypeError(f"scores is a {type(scores).__name__}: give what model.evaluate() returns")
    known = model._now.predictor.labels
    scored = (
        scores.labels[: len(scores.training_counts)] if isinstance(scores, Evaluation) else None
    )
    if scored != (None if known is None else known.to_list()):
        raise ValueError("the scores are another model's: give what this model's evaluate returns")


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": _percent,
        "thousands": "{:,}".format,
        "number": charts.number,
        "counted": counted,
        "brief": _brief,
    }
    templates.globals |= {"option": option, "most_dots": charts.MOST_DOTS}
    return templates


def _percent(share: float | None, digits: int = 1) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return "\N{EN DASH}"
    least = 10.0 ** -(digits + 2)
    if 0 < share < least / 2:
        return f"<{least:.{digits}%}"
    return f">{1 - least:.{digits}%}" if 1 - least / 2 <= share < 1 else f"{share:.{digits}%}"


def _brief(value: Any) -> str:
    """A user's text, with nothing in it that would reorder or hide the words around it."""
    text = printable(str(value))
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
