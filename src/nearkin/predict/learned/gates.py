"""Where each column's gate starts: by the share of the targets' variance that it explains alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.learned.encoding import target_columns
from nearkin.predict.relevance import bands
from nearkin.predict.scores import evenly
from nearkin.predict.training import Training

# Set by benchmarks/accuracy.py.
_POWER, _LEAST, _BANDS = 0.25, 0.1, 12
_VECTOR_SHARE = 0.3  # a list or a place has no one order, and starts as a telling column does
_COUNTED_VALUES, _FEWEST_ROWS = 2_000_000, 1_000


def first_gates(training: Training, folds: NDArray[np.int8]) -> NDArray[np.float64]:
    """A factor for each map and column, from the rows outside that map's fold."""
    layout = training.layout
    targets = target_columns(training.targets)
    maps = folds.max() + 1
    most = _COUNTED_VALUES // (targets.shape[1] * layout.column_count) + _FEWEST_ROWS
    rows = evenly(training.row_count, most)
    targets, folds = targets[rows], folds[rows]

    shares = np.full((maps, layout.column_count), _VECTOR_SHARE)
    for column in np.flatnonzero(layout.widths == 1):
        values = bands(training.cells.numbers[rows, layout.starts[column]], _BANDS)
        shares[:, column] = _explained(values, targets, folds, maps)
    for place, codes in enumerate(training.cells.codes[rows].T, len(layout.widths)):
        shares[:, place] = _explained(codes, targets, folds, maps)
    relative = shares / np.maximum(shares.max(axis=1, keepdims=True), 1e-9)
    gates = (relative**_POWER).clip(_LEAST)
    return gates / np.sqrt(np.square(gates).mean(axis=1, keepdims=True))


def _explained(
    values: NDArray[Any], targets: NDArray[np.float64], folds: NDArray[np.int8], maps: int
) -> NDArray[np.float64]:
    """For each map, the variance between the values' means, less what chance would give."""
    cells = (values + 1) * np.int64(maps) + folds
    size = (values.max() + 2) * np.int64(maps)

    def outside_each_fold(weights: Any) -> NDArray[Any]:
        sums = np.bincount(cells, weights, size).reshape(-1, maps)
        return sums.sum(axis=1, keepdims=True) - sums

    counts = outside_each_fold(None)
    between = sum(np.square(outside_each_fold(each)) for each in targets.T) / np.maximum(counts, 1)
    whole = outside_each_fold(np.square(targets).sum(axis=1)).sum(axis=0)
    by_chance = (np.count_nonzero(counts, axis=0) - 1) / np.maximum(counts.sum(axis=0), 1)
    return (between.sum(axis=0) / np.maximum(whole, 1e-300) - by_chance).clip(0)
