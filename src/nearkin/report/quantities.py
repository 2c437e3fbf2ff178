"""What the page says of a quantity: its errors and intervals, from low predictions to high."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.predict.calibration import INTERVAL
from nearkin.predict.results import RegressionEvaluation
from nearkin.report import charts
from nearkin.report.charts import Axis, Chart

_MOST_BANDS, _FEWEST_ROWS = 5, 20


class ErrorBand(NamedTuple):
    """Rows with like predictions. All but the first three are means."""

    lowest: float
    highest: float
    rows: int
    predicted: float
    truth: float
    error: float
    width: float  # of the interval
    inside: float


def sections(scores: RegressionEvaluation) -> dict[str, Any]:
    """The values that quantities.html takes."""
    return {
        "aim": INTERVAL,
        "median_error": float(np.median(np.abs(scores.predicted - scores.truth))),
        "scatter": _scatter(scores),
        "bands": error_bands(scores),
        "score_chart": charts.score_against_k(scores, "R squared", percent=False),
    }


def _scatter(scores: RegressionEvaluation) -> Chart:
    rows = charts.sample(len(scores.truth))
    predicted, truth = scores.predicted[rows], scores.truth[rows]
    across = Axis.over("Predicted", *charts.usual_range(np.r_[predicted, truth]))
    chart = Chart(across, across._replace(title="Actual"), [])
    ends = [across.low, across.high]
    styles = np.where(scores.is_inside[rows], "c0", "c1").tolist()
    return chart.add("dots", styles, predicted, truth).add("line", "ideal", ends, ends)


def error_bands(scores: RegressionEvaluation) -> list[ErrorBand]:
    """About as many rows in each, the lowest predictions first. Equal predictions share a band."""
    predicted, truth = scores.predicted, scores.truth
    count = min(max(len(truth) // _FEWEST_ROWS, 1), _MOST_BANDS)
    cuts = np.quantile(predicted, np.arange(1, count) / count, method="lower")
    places = np.searchsorted(cuts, predicted)
    measures = predicted, truth, abs(predicted - truth), scores.high - scores.low
    return [
        ErrorBand(
            predicted[rows].min(),
            predicted[rows].max(),
            int(rows.sum()),
            *(each[rows].mean() for each in (*measures, scores.is_inside)),
        )
        for rows in np.unique(places)[:, None] == places
    ]
