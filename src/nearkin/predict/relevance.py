"""How much each column says about the label, so that the idle ones do not drown the rest.

The measure is mutual information, with numbers cut into quantiles. A column that says nothing
still shows some by chance, and more the more categories it has; that much is taken off, or else a
wide table of noise would look predictable to the leave-one-out that follows.
"""

import numpy as np
from numpy.typing import NDArray

_ROWS, _ROWS_IN_A_BIN, _MOST_BINS = 50_000, 20, 16
_SHUFFLES, _CHANCE_DEVIATIONS = 4, 2
_FLOOR = 0.01  # a column that says nothing alone may still matter together with another


def column_weights(
    numbers: NDArray[np.number], codes: NDArray[np.int32], classes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """A factor up to 1 for each column, numbers first. Its square follows the information."""
    rows = np.random.default_rng(0).permutation(len(classes))[:_ROWS]
    classes = classes[rows]
    bins = int(np.clip(len(rows) // _ROWS_IN_A_BIN, 2, _MOST_BINS))
    columns = [*(bands(column, bins) for column in numbers[rows].T), *codes[rows].T]
    # The rows are in random order, so turning the labels round is a shuffle.
    turned = [np.roll(classes, turn) for turn in range(1 + _SHUFFLES)]
    spread = _sum_n_log_n(classes) - _sum_n_log_n(classes * 0)
    information = np.array([_beyond_chance(column, turned, spread) for column in columns])
    if not information.any():
        return np.ones(len(columns))
    return np.sqrt(np.maximum(information / information.max(), _FLOOR))


def bands(values: NDArray[np.number], bins: int) -> NDArray[np.int64]:
    """Each value's bin. Missing values, and any one value that is common, have their own."""
    known = np.sort(values[~np.isnan(values)])
    edges = np.unique(known[len(known) * np.arange(bins) // bins]) if len(known) else known
    places = np.searchsorted(edges, values, "right")
    is_common = np.searchsorted(known, edges, "right") - np.searchsorted(known, edges) > (
        len(known) / bins
    )
    common = np.append(np.nan, np.where(is_common, edges, np.nan))
    return np.where(np.isnan(values), 0, 2 * places - (values == common[places]))


def _beyond_chance(
    column: NDArray[np.integer], turned: list[NDArray[np.int64]], spread: float
) -> float:
    """The G statistic with the first of the classes, less what it comes to with the others."""
    cells = column.astype(np.int64) * (turned[0].max() + 1)
    actual, *others = (_sum_n_log_n(cells + classes) for classes in turned)
    shuffled = sum(others) / len(others)
    chance = max(2 * (shuffled - _sum_n_log_n(cells) - spread), 0)
    excess = 2 * (actual - shuffled)
    return max(float(excess - _CHANCE_DEVIATIONS * np.sqrt(2 * chance)) - 1e-6, 0)


def _sum_n_log_n(values: NDArray[np.int64]) -> float:
    is_dense = values.min() >= 0 and values.max() < 4 * len(values)
    counts = np.bincount(values) if is_dense else np.unique_counts(values).counts
    counts = counts[counts > 0]
    return float((counts * np.log(counts)).sum())
