"""Columns that alone decide the label, as one may that is filled in only afterwards."""

import numpy as np

from nearkin.predict.scores import evenly
from nearkin.predict.targets import Labels
from nearkin.predict.training import Training

_FEWEST_ROWS, _SAMPLE, _MOST_COLUMNS = 30, 2_000, 256
_LEFT_OF_CHANCE = 0.03


def find(training: Training) -> list[int]:
    """In the order of such a column, a row's target is nearly always that of the row before it."""
    layout, is_classes = training.layout, isinstance(training.targets, Labels)
    rows = training.starts[:-1] if training.copied else np.arange(training.row_count)
    if len(rows) < _FEWEST_ROWS or not 1 < layout.column_count <= _MOST_COLUMNS:
        return []
    rows = np.random.default_rng(0).permutation(rows[evenly(len(rows), _SAMPLE)])
    targets, cells = training.targets.values[rows], training.cells

    def change(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        return float(np.count_nonzero(steps) if is_classes else np.square(steps).sum())

    least, by_chance = change(np.sort(targets)), change(targets)
    columns = {
        int(place): cells.numbers[rows, layout.starts[place]]
        for place in np.flatnonzero(layout.widths == 1)
    }
    columns |= dict(enumerate(cells.codes[rows].T, len(layout.widths)))
    limit = least + _LEFT_OF_CHANCE * (by_chance - least) / (1 if is_classes else 3)
    if by_chance < 4 * least or not by_chance:
        return []
    return [
        place
        for place, values in columns.items()
        if change(targets[np.argsort(values, kind="stable")]) <= limit
    ]
