"""Typed cells become points.

A point is the numbers, then a flag for each number column that had gaps, then one coordinate for
each category. A missing number stands at its column's median. A category that the training rows
lack sets no coordinate, so it is equally far from all that they have.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.search import inputs
from nearkin.search.inputs import Rows

# Past this many categories, and more than there are numbers, points are sparse: a row then costs
# the same however many categories its columns have.
_DENSE_CATEGORIES = 256
_FLOAT64_WIDTH = 64  # wider standardised rows are float32, as wide data usually is
_MEDIAN_VALUES = 1 << 19


class Cells(NamedTuple):
    numbers: NDArray[Any]  # (rows, coordinates) of number, date and list columns; NaN if missing
    codes: NDArray[np.int32]  # (rows, category columns); -1 if not among the training categories

    def take(self, rows: Any) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])


class Layout(NamedTuple):
    widths: NDArray[np.int64]  # coordinates of each number, date or list column
    category_counts: NDArray[np.int64]  # categories of each other column

    @property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.widths) - self.widths

    @property
    def sparse(self) -> bool:
        return bool(self.category_counts.sum() > max(_DENSE_CATEGORIES, self.widths.sum()))


class Encoder(NamedTuple):
    layout: Layout
    medians: NDArray[np.float64]
    scales: NDArray[np.float64] | None  # None leaves the numbers as they are
    flagged: NDArray[np.int64]  # the number, date and list columns that have a flag for a gap
    relevance: NDArray[np.float64] | None = None  # a factor for each column, numbers first

    @classmethod
    def fit(
        cls, cells: Cells, layout: Layout, *, scale: bool, relevance: NDArray[np.float64] | None
    ) -> Self:
        numbers = cells.numbers
        medians = _medians(numbers)
        flagged = np.empty(0, np.int64)
        if _has_gaps(numbers):
            flagged = np.flatnonzero(np.isnan(numbers[:, layout.starts]).any(axis=0))
        if not scale:
            return cls(layout, medians, None, flagged)
        # A list counts for as much as the other columns together, not once for each coordinate.
        others = max(len(layout.widths) + len(layout.category_counts) - 1, 1)
        dilution = np.sqrt(np.maximum(layout.widths / others, 1))
        # A few huge values would otherwise flatten a column, however relevant it is.
        spreads = _deviations(numbers, medians, absolute=relevance is not None)
        return cls(
            layout, medians, spreads * np.repeat(dilution, layout.widths), flagged, relevance
        )

    @property
    def width(self) -> int:
        return len(self.medians) + len(self.flagged) + int(self.layout.category_counts.sum())

    def owners(self) -> NDArray[np.int64]:
        """For each coordinate its column, counting the columns of numbers first."""
        widths, counts = self.layout
        columns = np.arange(len(widths) + len(counts))
        parts = np.repeat(columns[: len(widths)], widths), self.flagged
        return np.concatenate([*parts, np.repeat(columns[len(widths) :], counts)])

    def encode(self, cells: Cells) -> Rows:
        """The points. Complete numbers that need no scaling are returned as they are, uncopied."""
        numbers, codes = cells
        count, gaps = len(self.medians), _has_gaps(numbers)
        if self.scales is None and self.relevance is None and self.width == count and not gaps:
            return numbers
        if self.scales is None:
            dtype = np.promote_types(numbers.dtype, np.float32)
        else:
            dtype = np.dtype(np.float64 if count <= _FLOAT64_WIDTH else np.float32)
        first_category = count + len(self.flagged)
        points = np.zeros(
            (len(numbers), first_category if self.layout.sparse else self.width), dtype
        )
        for chunk in inputs.chunks(numbers) if count else ():
            values = numbers[chunk]
            if gaps:
                missing = np.isnan(values)
                points[chunk, count:first_category] = missing[:, self.layout.starts[self.flagged]]
                values = np.where(missing, self.medians, values)
            if self.scales is not None:
                values = (values - self.medians) / self.scales
            points[chunk, :count] = values
        factors = np.ones(self.width) if self.relevance is None else self.relevance[self.owners()]
        if self.relevance is not None:
            points[:, :first_category] *= factors[:first_category]

        counts = self.layout.category_counts
        rows, columns = np.nonzero(codes >= 0)
        places = codes[rows, columns] + (np.cumsum(counts) - counts)[columns]
        if not self.layout.sparse:
            points[rows, first_category + places] = factors[first_category + places]
            return points
        from scipy import sparse

        shape = len(codes), int(counts.sum())
        marks = factors[first_category + places].astype(dtype)
        categories = sparse.csr_array((marks, (rows, places)), shape)
        return sparse.hstack([sparse.csr_array(points), categories], format="csr")


def is_zero(points: Rows) -> NDArray[np.bool_]:
    """Which points have no direction, and so no cosine with any other."""
    if isinstance(points, np.ndarray):
        return np.asarray(~points.any(axis=1))
    return points.count_nonzero(axis=1) == 0


def _has_gaps(numbers: NDArray[Any]) -> bool:
    return numbers.dtype.kind == "f" and bool(np.isnan(numbers.min(initial=0)))


def _medians(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """Each coordinate's lower median, which is one of its own values, over evenly spaced rows."""
    step = max(min(numbers.size // _MEDIAN_VALUES, len(numbers) // 500), 1)
    ordered = np.sort(numbers[::step].T.astype(np.float64, order="C"))  # NaN sorts last
    known = np.count_nonzero(~np.isnan(ordered), axis=1)
    medians = ordered[np.arange(len(ordered)), np.maximum(known - 1, 0) // 2]
    rare = known == 0
    medians[rare] = np.nan_to_num(np.fmin.reduce(numbers[:, rare], axis=0))
    return medians


def _deviations(
    numbers: NDArray[Any], medians: NDArray[np.float64], *, absolute: bool
) -> NDArray[np.float64]:
    """Standard deviations over the known cells, or 1 where there is no spread.

    With `absolute` they are estimated from the mean distance to the median, as for a normal curve.
    """
    if not numbers.size:
        return np.ones(len(medians))
    # Measuring in units of the range keeps the squares from overflowing or vanishing.
    unit = np.fmax.reduce(numbers, axis=0).astype(np.float64) - np.fmin.reduce(numbers, axis=0)
    unit = np.where(unit > 0, unit, 1)
    count, total, squares = np.zeros((3, len(medians)))
    for chunk in inputs.chunks(numbers):
        values = (numbers[chunk] - medians) / unit
        missing = np.isnan(values)
        values[missing] = 0
        count += len(values) - missing.sum(axis=0)
        total += (np.abs(values) if absolute else values).sum(axis=0)
        squares += np.einsum("ij,ij->j", values, values)
    count = np.maximum(count, 1)
    mean = total / count
    variances = np.pi / 2 * mean**2 if absolute else np.maximum(squares / count - mean**2, 0)
    deviations = np.sqrt(variances) * unit
    return np.where(deviations > 0, deviations, 1)
