"""Whether identical rows are copies of one another, or repeat naturally.

A copy would vouch for its original in any score. But in a small table of categories new rows do
repeat old ones, and leaving those out would hide how well they are predicted.
"""

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout
from nearkin.predict import order
from nearkin.search.inputs import Rows

_MOST_SHUFFLED_COLUMNS = 128
_MANY_COPIES = 5


def shuffled_columns(cells: Cells, layout: Layout) -> Cells:
    """Rows with no relation between their columns, which repeat only by chance."""
    random, count = np.random.default_rng(0), cells.row_count
    numbers, codes, _ = cells.take(random.permutation(count))
    spans = map(slice, layout.starts, layout.starts + layout.widths)
    for place, column in enumerate([*(numbers[:, span] for span in spans), *codes.T]):
        # The rows are now in random order, so turning a column round is a shuffle.
        column[:] = np.roll(column, count * place // layout.column_count, axis=0)
    return Cells(numbers, codes)


def may_repeat(layout: Layout) -> bool:
    """Whether two rows could be identical by chance."""
    has_vectors = layout.is_list.any() or len(layout.term_counts)
    return layout.column_count <= _MOST_SHUFFLED_COLUMNS and not has_vectors


def are_copies(repeated: int, by_chance: int) -> bool:
    """Whether clearly more rows have an identical one than would with each column shuffled."""
    return repeated - by_chance > repeated / 10 + 2 * by_chance**0.5


def _set_sizes(cells: Cells) -> NDArray[np.int64]:
    return np.unique_counts(order.fingerprints(cells.blocks)).counts


def _repeated(sizes: NDArray[np.int64]) -> int:
    """The rows that have an identical one."""
    return int(sizes[sizes > 1].sum())


def copied(cells: Cells, layout: Layout, sizes: NDArray[np.int64] | None = None) -> int:
    """The rows that repeat another, if repeats are copies; 0 if they are natural.

    `sizes` are those of the sets of identical rows, if they are known.
    """
    sizes = _set_sizes(cells) if sizes is None else sizes
    repeated, distinct = _repeated(sizes), len(sizes)
    is_small = not len(layout.widths) and cells.row_count >= _MANY_COPIES * distinct
    if not repeated or is_small or distinct < 3:
        return 0
    if may_repeat(layout):
        by_chance = _repeated(_set_sizes(shuffled_columns(cells, layout)))
        return (cells.row_count - distinct) * are_copies(repeated, by_chance)
    return cells.row_count - distinct


def sets_of_copies(points: Rows) -> NDArray[np.int64] | None:
    """For each point, the number of its set of identical ones; None unless they are copies."""
    (count, width), nothing = points.shape, np.empty(0, np.int64)
    widths = np.ones(width, np.int64) if isinstance(points, np.ndarray) else np.array([width])
    cells = Cells(points, np.empty((count, 0), np.int32))
    if not copied(cells, Layout(widths, widths < 0, nothing, nothing)):
        return None
    return np.unique(order.fingerprints([points]), return_inverse=True)[1]
