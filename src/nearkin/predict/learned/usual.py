"""What the training rows are like, since a map clips or ignores much that makes a row strange."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells
from nearkin.predict.learned.encoding import Encoding
from nearkin.predict.learned.maps import PROBES, Usual
from nearkin.predict.scores import evenly
from nearkin.predict.training import Training

_LEAST_MARGIN, _WITHIN_MARGIN = 0.5, 0.99  # of a column's range; of the rows
_ORDINARY, _SAMPLE = 0.997, 8_000  # each test passes this share of a sample
_LEAST_UNKNOWN = 0.6  # of a text
_WIDEST_PROBED = 2_048
_SMOOTH = 0.5  # the mean squared step over the variance, which is 2 for values in no order
_HARDLY_MATTERS, _NO_LIMIT = 0.1, 1e30


def measure(encoding: Encoding, training: Training, importance: NDArray[np.float64]) -> Usual:
    cells = training.cells
    extremes = np.array([np.fmin.reduce(cells.numbers), np.fmax.reduce(cells.numbers)])
    low, high = np.nan_to_num(encoding.scaled(Cells(extremes, cells.codes[:2])))
    sample = cells.take(evenly(cells.row_count, _SAMPLE))
    margin = _range_margin(encoding, sample) * np.where(high > low, high - low, np.float32(2))
    for column in _drifting(sample, training):
        if importance[column] < _HARDLY_MATTERS:
            margin[training.layout.starts[column]] = _NO_LIMIT
    unknown = [
        max(np.quantile(each, _ORDINARY), _LEAST_UNKNOWN) for each in sample.unknown_text().T
    ]
    return Usual(
        low - margin, high + margin, _probes(encoding, sample), np.array(unknown, np.float32)
    )


def _drifting(sample: Cells, training: Training) -> Iterator[int]:
    """Dates, and numbers that move with one as a balance does. Later rows will pass their range."""
    layout = training.layout
    singles = np.flatnonzero(layout.widths == 1)
    for date in training.dates:
        order = np.argsort(sample.numbers[:, layout.starts[date]], kind="stable")
        for column in singles.tolist():
            values = sample.numbers[order, layout.starts[column]].astype(np.float64)
            values = values[~np.isnan(values)]
            values /= np.abs(values).max(initial=1)
            if len(values) > 1 and np.square(np.diff(values)).mean() < _SMOOTH * values.var():
                yield column


def _range_margin(encoding: Encoding, sample: Cells) -> np.float32:
    """Wide enough for nearly every row, judged by the others' range. Long tails need more."""
    values = np.nan_to_num(encoding.scaled(sample))
    beyond, columns = np.zeros(len(values)), np.arange(values.shape[1])
    for side in values, -values:
        second, first = np.argpartition(side, -2, axis=0)[-2:]
        others = side[second, columns].astype(np.float64) - side.min(axis=0)
        gap = side[first, columns] - side[second, columns].astype(np.float64)
        np.maximum.at(beyond, first, gap / np.where(others > 0, others, np.inf))
    return np.float32(max(np.quantile(beyond, _WITHIN_MARGIN, method="lower"), _LEAST_MARGIN))


def _probes(encoding: Encoding, sample: Cells) -> NDArray[np.float32]:
    """Half the rows show where lists vary least, and the other half how much they do there."""
    listed = np.repeat(encoding.layout.is_list, encoding.layout.widths)
    if not PROBES <= np.count_nonzero(listed) <= _WIDEST_PROBED:
        return np.zeros((len(listed), 0), np.float32)
    values = np.nan_to_num(encoding.scaled(sample)[:, listed]).astype(np.float64)
    directions = np.linalg.eigh(values[::2].T @ values[::2])[1][:, :PROBES]
    directions /= np.sqrt(np.square(values[1::2] @ directions).mean(axis=0) + 1e-4)
    limit = np.quantile(np.square(values[1::2] @ directions).sum(axis=1), _ORDINARY)
    probes = np.zeros((len(listed), PROBES), np.float32)
    probes[listed] = directions / np.sqrt(max(limit, 2 * PROBES))
    return probes
