"""A map of the stored rows: their points, seen along the two directions in which they vary most.

Those are the first principal components. They are found by subspace iteration, which needs only
products with the points, and so serves sparse points without making them dense.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.predictor import Predictor
from nearkin.predict.targets import Labels
from nearkin.report import charts
from nearkin.report.charts import Axis, Chart

_COLOURS, _SHADES = 10, 5  # as in report.css
_FEWEST_DOTS = 40  # of a class that has a colour, so that a rare one can be seen
_SMALL = 5  # times fewer rows than the largest class
_DIRECTIONS, _ITERATIONS = 8, 12
_ASPECTS, _MARGIN = (1.5, 2.5), 1.04


class RowMap(NamedTuple):
    chart: Chart
    legend: list[tuple[str, Any]]  # a style, and the label or the range that has it
    uncoloured_classes: int
    rows: int
    favours_small_classes: bool
    spread_shown: float


def row_map(predictor: Predictor) -> RowMap:
    model = predictor.model
    rows, values = charts.sample(model.row_count), model.targets.values
    fair_count, uncoloured = len(rows), 0
    if not isinstance(model.targets, Labels):
        styles, legend = _by_range(values[rows])
    else:
        coloured = np.sort(np.argsort(-model.targets.counts, kind="stable")[:_COLOURS]).tolist()
        legend = [(f"c{place}", predictor.labels[each]) for place, each in enumerate(coloured)]
        uncoloured = len(predictor.labels) - len(coloured)
        for each in coloured:
            if (lacking := _FEWEST_DOTS - np.count_nonzero(values[rows] == each)) > 0:
                others = np.setdiff1d(np.flatnonzero(values == each), rows, assume_unique=True)
                rows = np.append(rows, others[:lacking])
        # Grey lies beneath the colours, and a small class on top of a large one.
        is_small = model.targets.counts[values[rows]] < model.targets.counts.max() / _SMALL
        rows = rows[np.lexsort((is_small, np.isin(values[rows], coloured)))]
        style_of = {each: style for each, (style, _) in zip(coloured, legend, strict=True)}
        styles = [style_of.get(each, "other") for each in values[rows].tolist()]
    places, shown = project(model.points_of(rows), model.index.metric)
    chart = Chart(*_equal_axes(places), []).add("dots", styles, *places.T)
    return RowMap(chart, legend, uncoloured, len(rows), len(rows) > fair_count, shown)


def _by_range(values: NDArray[Any]) -> tuple[list[str], list[tuple[str, Any]]]:
    """A shade for each fifth of the values. Equal values share one."""
    cuts = np.unique(np.quantile(values, np.arange(1, _SHADES) / _SHADES, method="lower"))
    bands = np.unique(np.searchsorted(cuts, values), return_inverse=True)[1]
    shades = [f"s{each:.0f}" for each in np.linspace(0, _SHADES - 1, bands.max() + 1)]
    ordered, starts = np.sort(values), np.cumsum([0, *np.bincount(bands)])
    ends = [map(charts.number, ordered[[start, stop - 1]]) for start, stop in pairwise(starts)]
    names = [" to ".join(dict.fromkeys(each)) for each in ends]
    return [shades[band] for band in bands], list(zip(shades, names, strict=True))


def project(points: Any, metric: str) -> tuple[NDArray[np.float64], float]:
    """Two coordinates for each point, and the share of the points' variance that they keep."""
    points = points.astype(np.float64)
    points = points / (abs(points).max() or 1)  # or squares could overflow
    if metric == "cosine":
        lengths = np.sqrt((points * points).sum(axis=1))
        points = points * (1 / np.where(lengths > 0, lengths, 1))[:, None]
    if isinstance(points, np.ndarray):
        points = points - np.median(points, axis=0)  # a large offset would swamp the variance
    centre = points.mean(axis=0)
    whole = (points * points).sum() - points.shape[0] * centre @ centre
    places = np.random.default_rng(0).normal(size=(points.shape[0], _DIRECTIONS))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(places - places.mean(axis=0)).Q
        directions = points.T @ basis - np.outer(centre, basis.sum(axis=0))
        places = points @ directions - centre @ directions
    variances, turn = np.linalg.eigh(directions.T @ directions)
    variances, places = np.pad(variances, (1, 0)), np.pad(basis @ turn, ((0, 0), (1, 0)))
    variances, places = variances[:-3:-1].clip(0), places[:, :-3:-1]
    # A direction's sign is arbitrary. Pointing it at the longer tail makes it the same everywhere.
    places = places * np.copysign(np.sqrt(variances), (places**3).sum(axis=0))
    return places, min(float(variances.sum() / whole), 1) if whole > 0 else 1


def _equal_axes(places: NDArray[np.float64]) -> tuple[Axis, Axis]:
    """A length on the map means the same in every direction."""
    low, high = np.transpose([charts.usual_range(each) for each in places.T])
    width, height = high - low
    shape = np.array([np.clip(width / height if height else np.inf, *_ASPECTS), 1])
    reach = shape * (((high - low) / shape).max() or 1) * _MARGIN / 2
    across, up = (
        Axis("", middle - half, middle + half, [])
        for middle, half in zip((low + high) / 2, reach, strict=True)
    )
    return across, up
