"""The plain transform: each column counts as it is, standardised, or by its relevance.

A point is the numbers, then a flag for each number column that had gaps, then one coordinate for
each category, then the weights of each text's terms. A missing number stands at its column's
median. A category that the training rows lack sets no coordinate, so it is equally far from all
that they have.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout
from nearkin.predict.checks import require, vector
from nearkin.search import inputs
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool

# Past this many categories, and more than there are numbers, points are sparse: a row then costs
# the same however many categories its columns have.
_DENSE_CATEGORIES = 256
_FLOAT64_WIDTH = 64  # wider standardised rows are float32, as wide data usually is
_MEDIAN_VALUES, _COMPARED_VALUES, _CACHED_VALUES = 1 << 19, 1 << 18, 1 << 16


def is_sparse(layout: Layout) -> bool:
    many = layout.category_counts.sum() > max(_DENSE_CATEGORIES, layout.widths.sum())
    return bool(many or len(layout.term_counts))


class Scaling(NamedTuple):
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
        # A few huge values would otherwise flatten a column, however relevant it is.
        spreads = _deviations(numbers, medians, absolute=relevance is not None)
        for start in layout.starts[layout.is_place]:  # one scale, or the sphere would be bent
            spreads[start : start + 3] = (
                np.sqrt(np.nanvar(numbers[:, start : start + 3], axis=0).sum() / 2) or 1
            )
        # A list counts for as much as the other columns together, not once for each coordinate.
        others = max(layout.column_count - 1, 1)
        dilution = np.sqrt(np.maximum(layout.widths * layout.is_list / others, 1))
        return cls(
            layout, medians, spreads * np.repeat(dilution, layout.widths), flagged, relevance
        )

    @property
    def width(self) -> int:
        counts = self.layout.category_counts.sum() + self.layout.term_counts.sum()
        return len(self.medians) + len(self.flagged) + int(counts)

    def _owners(self) -> NDArray[np.int64]:
        """For each coordinate its column."""
        widths, _, *counts = self.layout
        columns = np.arange(self.layout.column_count)
        parts = np.repeat(columns[: len(widths)], widths), self.flagged
        return np.concatenate([*parts, np.repeat(columns[len(widths) :], np.concatenate(counts))])

    def apply(self, cells: Cells) -> Rows:
        """The points. Complete numbers that need no scaling are returned as they are, uncopied."""
        numbers, codes, terms = cells
        count, gaps = len(self.medians), _has_gaps(numbers)
        if self.scales is None and self.relevance is None and self.width == count and not gaps:
            return numbers
        if self.scales is None:
            dtype = np.promote_types(numbers.dtype, np.float32)
        else:
            dtype = np.dtype(np.float64 if count <= _FLOAT64_WIDTH else np.float32)
        first_category = count + len(self.flagged)
        as_sparse = is_sparse(self.layout)
        points = np.zeros((len(numbers), first_category if as_sparse else self.width), dtype)
        for chunk in inputs.chunks(numbers) if count else ():
            values = numbers[chunk]
            if gaps:
                missing = np.isnan(values)
                points[chunk, count:first_category] = missing[:, self.layout.starts[self.flagged]]
                values = np.where(missing, self.medians, values)
            if self.scales is not None:
                values = (values - self.medians) / self.scales
            points[chunk, :count] = values
        factors = np.ones(self.width) if self.relevance is None else self.relevance[self._owners()]
        if self.relevance is not None:
            points[:, :first_category] *= factors[:first_category]

        counts = self.layout.category_counts
        rows, columns = np.nonzero(codes >= 0)
        places = codes[rows, columns] + (np.cumsum(counts) - counts)[columns]
        if not as_sparse:
            points[rows, first_category + places] = factors[first_category + places]
            return points
        from scipy import sparse

        shape = len(codes), int(counts.sum())
        marks = factors[first_category + places].astype(dtype)
        categories = sparse.csr_array((marks, (rows, places)), shape)
        return sparse.hstack([sparse.csr_array(points), categories, *terms], format="csr")

    def is_strange(self, cells: Cells) -> NDArray[np.bool_]:
        """Which rows are odd in a way that their distance would not show."""
        return np.zeros(cells.row_count, bool)

    def attribute(self, cells: Cells, others: Rows, metric: str) -> NDArray[np.float64]:
        """Each column's part in the distances from one row to some points."""
        return self._parts(self.apply(cells), others, metric)

    def overall(self, index: Any) -> NDArray[np.float64]:
        """Each column's share of the distances between stored rows."""
        rows = np.random.default_rng(0).permutation(len(index))[
            : max(_COMPARED_VALUES // self.width, 16)
        ]
        parts = self._parts(index.take(rows), index.take(np.roll(rows, 1)), index.metric)
        return parts / (parts.sum() or 1)

    def _parts(self, point: Rows, others: Rows, metric: str) -> NDArray[np.float64]:
        point, others = (inputs.as_queries(each, sparse=False) for each in (point, others))
        if metric == "cosine":  # half the squared distance between the unit vectors
            point, others = _unit(point), _unit(others)
        gaps = np.abs(others - point)
        gaps /= gaps.max() or 1
        if metric == "hamming":
            gaps = np.sign(gaps)
        elif metric == "chebyshev":
            gaps *= gaps == gaps.max(axis=1, keepdims=True)
        elif metric != "manhattan":
            gaps **= 2
        return np.bincount(self._owners(), gaps.sum(axis=0)).astype(np.float64)

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields[1:]}

    @classmethod
    def from_state(cls, layout: Layout, state: Any) -> Self:
        count = int(layout.widths.sum())
        scales = state["scales"]
        relevance = state["relevance"]
        flagged = vector(state["flagged"], np.int64, None, "flags", below=len(layout.widths))
        require(scales is None or all(vector(scales, np.float64, count, "scales") > 0), "scales")
        if relevance is not None:
            vector(relevance, np.float64, layout.column_count, "relevances")
        return cls(
            layout,
            vector(state["medians"], np.float64, count, "medians"),
            scales,
            flagged,
            relevance,
        )


def _unit(points: NDArray[np.float64]) -> NDArray[np.float64]:
    lengths = np.hypot.reduce(points, axis=1, keepdims=True, initial=0)
    return points / np.where(lengths > 0, lengths, 1)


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


def _columns(numbers: NDArray[Any], medians: NDArray[np.float64]) -> NDArray[np.float64]:
    """Less their medians. NumPy sums a few long rows far faster than it sums as many columns."""
    return np.subtract(numbers.T, medians[:, None], order="C" if len(medians) < 64 else "K")


def _deviations(
    numbers: NDArray[Any], medians: NDArray[np.float64], *, absolute: bool
) -> NDArray[np.float64]:
    """Standard deviations over the known cells, or 1 where there is no spread.

    With `absolute` they are estimated from the mean distance to the median, as for a normal curve.
    """
    if not numbers.size:
        return np.ones(len(medians))
    # Measuring in units of the range keeps the squares from overflowing or vanishing.
    count, total, squares, unit = np.zeros((4, len(medians)))
    blocks = pool.slices(len(numbers), max(_CACHED_VALUES // len(medians), 256))
    for block in blocks:
        unit = np.fmax(unit, np.fmax.reduce(np.abs(_columns(numbers[block], medians)), axis=1))
    unit = np.where(unit > 0, unit, 1)
    for block in blocks:
        values = _columns(numbers[block], medians) / unit[:, None]
        missing = np.isnan(values)
        values[missing] = 0
        count += values.shape[1] - np.count_nonzero(missing, axis=1)
        total += (np.abs(values) if absolute else values).sum(axis=1)
        squares += np.einsum("ij,ij->i", values, values)
    count = np.maximum(count, 1)
    mean = total / count
    variances = np.pi / 2 * mean**2 if absolute else np.maximum(squares / count - mean**2, 0)
    deviations = np.sqrt(variances) * unit
    return np.where(deviations > 0, deviations, 1)
