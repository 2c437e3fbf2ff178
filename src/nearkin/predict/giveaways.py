"""Columns that alone decide the label, as one may that is filled in only afterwards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.scores import evenly
from nearkin.predict.targets import Labels
from nearkin.predict.training import Training

_FEWEST_ROWS, _SAMPLE, _MOST_COLUMNS = 30, 2_000, 256
_LEFT_OF_CHANCE = 0.03
_FOLLOWING = 0.75  # of the rows, that must follow one of their own category


def find(training: Training) -> list[int]:
    """By such a column, a row's target is nearly always that of a row like it."""
    layout, is_classes = training.layout, isinstance(training.targets, Labels)
    rows = training.starts[:-1] if training.copied else np.arange(training.row_count)
    if len(rows) < _FEWEST_ROWS or not 1 < layout.column_count <= _MOST_COLUMNS:
        return []
    rows = np.random.default_rng(0).permutation(rows[evenly(len(rows), _SAMPLE)])
    targets, cells = training.targets.values[rows], training.cells

    def change(steps: NDArray[Any]) -> float:
        return float(np.count_nonzero(steps) if is_classes else np.square(steps).sum())

    least, by_chance = change(np.diff(np.sort(targets))), change(np.diff(targets))
    if by_chance < 4 * least or not by_chance:
        return []
    allowed = _LEFT_OF_CHANCE * (by_chance - least) / (1 if is_classes else 3)

    found = []
    for place in np.flatnonzero(layout.widths == 1).tolist():
        values = cells.numbers[rows, layout.starts[place]]
        # Only a stable sort is the same on every CPU, but the quick one rules out most columns.
        if change(np.diff(targets[np.argsort(values)])) < by_chance / 2:
            order = np.argsort(values, kind="stable")
            found += [place] * (change(np.diff(targets[order])) <= least + allowed)
    for place, codes in enumerate(cells.codes[rows].T, len(layout.widths)):
        order = np.argsort(codes, kind="stable")
        steps = np.diff(targets[order])[np.diff(codes[order]) == 0]
        found += [place] * (len(steps) >= _FOLLOWING * len(rows) and change(steps) <= allowed)
    for place, terms in enumerate(cells.terms, layout.column_count - len(cells.terms)):
        found += [place] * (is_classes and _misled(terms[rows], targets) <= allowed)
    return found


def _misled(terms: Any, classes: NDArray[np.int64]) -> int:
    """The rows whose most telling term, in the other half of the rows, is of another class."""
    from scipy.sparse import csr_array

    wrong, half = 0, len(classes) // 2
    for known, asked in (slice(half), slice(half, None)), (slice(half, None), slice(half)):
        own = classes[known]
        members = csr_array((np.ones(len(own)), (own, np.arange(len(own)))))
        counts = (members @ (terms[known] > 0)).tocsc()
        purity = counts.max(axis=0).toarray().ravel() / (counts.sum(axis=0) + 1)
        telling = (terms[asked] > 0).multiply(purity).tocsr().argmax(axis=1)
        wrong += int((counts[:, telling].argmax(axis=0) != classes[asked]).sum())
    return wrong
