"""Whether a label column of numbers is a quantity, or only numbers its classes."""

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout
from nearkin.predict import order
from nearkin.predict.relevance import bands, column_weights
from nearkin.predict.scaling import Scaling
from nearkin.predict.scores import evenly
from nearkin.search.index import Index

FEWEST_VALUES, _FEW_CLASSES = 8, 20
_SAMPLE, _WEIGHED_COLUMNS = 2_000, 128
_SURE = 4  # standard errors


def is_plainly_classes(distinct: int, rows: int) -> bool:
    return distinct < FEWEST_VALUES or distinct <= min(_FEW_CLASSES, rows / 2)


def is_quantity(values: NDArray[np.float64], cells: Cells, layout: Layout) -> bool:
    """A quantity's neighbours have values near its own. A class's have its own, or any other."""
    distinct, counts = np.unique_counts(np.sort(values))
    is_whole = bool((distinct == np.floor(distinct)).all())
    is_numbering = is_whole and distinct[0] in (0, 1) and distinct[-1] < 1.5 * len(distinct)
    if len(distinct) > len(values) / 2:
        return not (is_numbering and len(distinct) == len(values) and layout.is_list.any())

    ranks, starts = order.arrange(cells.blocks, values)
    rows = ranks[starts[:-1][evenly(len(starts) - 1, _SAMPLE)]]
    if len(rows) < 2 * _FEW_CLASSES:
        return not is_numbering
    cells, own = cells.take(rows), values[rows]
    has_vectors = (layout.widths > 1).any() or cells.terms or layout.column_count > _WEIGHED_COLUMNS
    relevance = None if has_vectors else column_weights(cells.numbers, cells.codes, bands(own, 8))
    points = Scaling.fit(cells, layout, scale=True, relevance=relevance).apply(cells)
    nearest = Index._adopt(points, "euclidean").search_self(1).rows[:, 0]

    places = (counts.cumsum() - counts / 2)[np.searchsorted(distinct, own)] / len(values)
    gaps = np.abs(places - places[nearest])
    by_chance = np.abs(places - np.roll(places, 1))  # the rows are in no order
    is_rare = own != distinct[counts.argmax()]  # many quantities are mostly 0
    agreement = (
        np.mean(gaps[is_rare] == 0) - np.mean(by_chance[is_rare] == 0) if is_rare.any() else 0
    )
    misses, chance_misses = gaps[gaps > 0], by_chance[by_chance > 0]
    if len(misses) < _FEW_CLASSES:
        return not is_whole
    closeness = 1 - misses.mean() / chance_misses.mean()
    if agreement > 0.2:
        return bool(closeness > 0.75)
    if closeness * chance_misses.mean() > _SURE * chance_misses.std() / np.sqrt(len(misses)):
        return True
    return not is_numbering and bool(agreement < 0.05)
