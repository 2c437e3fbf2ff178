"""What the maps are given: each column spelt out so that a linear step can bend it.

A number is itself, scaled and softly clipped, then a flag if it has gaps, then ramps that each rise
from 0 to 1 between two knots. A list keeps its shape under one scale. A category is one-hot. Large
categories and texts are sparse.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout
from nearkin.predict.checks import require, vector
from nearkin.predict.targets import Labels, Targets
from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import at

# Set by benchmarks/accuracy.py.
_CLIP = 4  # spreads
_RAMPS, _FEWEST_RAMPS, _ALL_RAMPS = 12, 4, 600
_CUTS, _CUT_EVIDENCE, _ROWS_BESIDE_CUT, _CUT_CLASSES = 24, 12, 8, 32
_DENSE_CATEGORIES, _LARGE_CATEGORY = 256, 64
_MEASURED_VALUES = 1 << 21
_FARTHEST = 1e6  # spreads, so that no square overflows


class Sparse(NamedTuple):
    """Compressed rows."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))


def target_columns(targets: Targets) -> NDArray[np.float64]:
    """Centred: the quantity, or a column of ones and zeros for each of the commonest classes."""
    if isinstance(targets, Labels):
        commonest = np.argsort(-targets.counts, kind="stable")[:_CUT_CLASSES]
        columns = (targets.classes[:, None] == commonest).astype(np.float64)
    else:
        columns = targets.values[:, None]
    return columns - columns.mean(axis=0)


def _cuts(values: NDArray[np.float64], targets: NDArray[np.float64]) -> list[float]:
    """The values on both sides of each sharp change in the targets. `values` ascend."""
    sums = np.vstack([np.zeros(targets.shape[1]), targets.cumsum(axis=0)])
    variance = np.square(targets).sum() / len(targets)
    places, ends = np.flatnonzero(np.diff(values)) + 1, [0, len(values)]
    for _ in range(_CUTS):
        after = np.searchsorted(ends, places, "right")
        low, high = np.take(ends, after - 1), np.take(ends, after)
        left, right = np.maximum(places - low, 1), high - places
        steps = (sums[places] - sums[low]) / left[:, None] - (sums[high] - sums[places]) / right[
            :, None
        ]
        gains = np.einsum("ij,ij->i", steps, steps) * left * right / (left + right)
        gains[np.minimum(left, right) < _ROWS_BESIDE_CUT] = 0
        if gains.max(initial=0) <= _CUT_EVIDENCE * variance:
            break
        ends = sorted([*ends, int(places[gains.argmax()])])
    return [values[end - side] for end in ends[1:-1] for side in (0, 1)]


@kernel
def _encode(
    scaled: NDArray[np.float32],
    codes: NDArray[np.int32],
    rows: int,
    inputs: NDArray[np.float32],
    flagged: NDArray[np.int64],
    category_starts: NDArray[np.int64],
    ramped: NDArray[np.int64],
    feet: NDArray[np.float32],
    slopes: NDArray[np.float32],
) -> None:
    """Fill in `inputs`, which are zeros. A missing number stands at its centre."""
    zero, one, categories = np.float32(0), np.float32(1), category_starts.size - 1
    for row in range(rows):
        count = scaled.size // rows
        numbers, out = at(scaled, row * count), at(inputs, row * (inputs.size // rows))
        for place in range(count):
            value = numbers[place] if numbers[place] == numbers[place] else zero
            out[place] = value / np.sqrt(one + value * value / np.float32(_CLIP * _CLIP))
        out = at(out, count)
        for place in range(flagged.size):
            out[place] = zero if numbers[flagged[place]] == numbers[flagged[place]] else one
        out = at(out, flagged.size)
        for column in range(categories):
            place = category_starts[column] + codes[row * categories + column]
            if category_starts[column] <= place < category_starts[column + 1]:
                out[place] = one
        out = at(out, category_starts[categories])
        for ramp in range(ramped.size):
            value = numbers[ramped[ramp]]
            value = value if value == value else zero
            out[ramp] = min(max((value - feet[ramp]) * slopes[ramp], zero), one)


@dataclass(frozen=True)
class Encoding:
    layout: Layout
    centres: NDArray[np.float64]  # of each coordinate
    spreads: NDArray[np.float64]
    flagged: NDArray[np.int64]  # coordinates that have a flag for a gap
    ramped: NDArray[np.int64]  # the coordinate of each ramp
    feet: NDArray[np.float32]  # where it starts to rise, in spreads from the centre
    slopes: NDArray[np.float32]

    @classmethod
    def fit(cls, cells: Cells, layout: Layout, targets: Targets) -> Self:
        numbers = cells.numbers
        centres, spreads = np.zeros(numbers.shape[1]), np.ones(numbers.shape[1])
        for start, width in zip(layout.starts, layout.widths, strict=True):
            span = slice(start, start + width)
            if len(known := numbers[~np.isnan(numbers[:, start]), span]):
                centres[span], spreads[span] = _centre_and_spread(
                    known[:: known.size // _MEASURED_VALUES + 1].astype(np.float64)
                )

        curved = np.flatnonzero(np.repeat(~layout.is_list, layout.widths))
        count = min(_RAMPS, _ALL_RAMPS // max(len(curved), 1))
        columns, ramps = target_columns(targets), []
        for coordinate in curved if count >= _FEWEST_RAMPS else ():
            values = _scaled(numbers[:, coordinate], centres[coordinate], spreads[coordinate])
            order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
            if len(order):
                quantiles = values[order[np.arange(count + 1) * (len(order) - 1) // count]]
                knots = np.unique(
                    np.array([*quantiles, *_cuts(values[order], columns[order])], np.float32)
                )
                if len(knots) > 2:
                    ramps += [
                        (coordinate, *pair) for pair in zip(knots, np.diff(knots), strict=False)
                    ]
        ramped, feet, rises = np.reshape(ramps, (-1, 3)).T
        flagged = layout.starts[np.isnan(numbers[:, layout.starts]).any(axis=0)]
        slopes = 1 / np.maximum(rises, 1e-30)
        return cls(
            layout,
            centres,
            spreads,
            flagged,
            ramped.astype(np.int64),
            feet.astype(np.float32),
            slopes.astype(np.float32),
        )

    @cached_property
    def _is_large(self) -> NDArray[np.bool_]:
        counts = self.layout.category_counts
        return (counts > _LARGE_CATEGORY) & (counts.sum() > _DENSE_CATEGORIES)

    @cached_property
    def owners(self) -> NDArray[np.int64]:
        """The column of each dense input. The ramps come last."""
        widths, _, counts, _ = self.layout
        of_numbers = np.repeat(np.arange(len(widths)), widths)
        of_categories = len(widths) + np.repeat(np.arange(len(counts)), counts * ~self._is_large)
        return np.concatenate(
            [of_numbers, of_numbers[self.flagged], of_categories, of_numbers[self.ramped]]
        )

    @cached_property
    def sparse_width(self) -> int:
        return int(
            self.layout.category_counts[self._is_large].sum() + self.layout.term_counts.sum()
        )

    def scaled(self, cells: Cells) -> NDArray[np.float32]:
        """The numbers, in spreads from their centres."""
        return _scaled(cells.numbers, self.centres, self.spreads).astype(np.float32)

    def dense(self, cells: Cells) -> NDArray[np.float32]:
        inputs = np.zeros((cells.row_count, len(self.owners)), np.float32)
        scaled, codes = frozen(self.scaled(cells)), frozen(cells.codes)
        _encode(scaled, codes, cells.row_count, inputs.ravel(), *self._plan)
        return inputs

    @cached_property
    def _plan(self) -> tuple[NDArray[Any], ...]:
        counts = self.layout.category_counts * ~self._is_large
        starts = np.concatenate([[0], counts.cumsum()])
        return tuple(map(frozen, (self.flagged, starts, self.ramped, self.feet, self.slopes)))

    def sparse(self, cells: Cells) -> Sparse:
        if not self.sparse_width:
            return Sparse.empty(cells.row_count)
        blocks, is_large = list(cells.terms), self._is_large
        if is_large.any():
            from scipy.sparse import csr_array

            for codes, count in zip(
                cells.codes.T[is_large], self.layout.category_counts[is_large], strict=True
            ):
                rows = np.flatnonzero(codes >= 0)
                blocks.append(
                    csr_array(
                        (np.ones(len(rows), np.float32), (rows, codes[rows])), (len(codes), count)
                    )
                )
        if len(blocks) > 1:
            from scipy.sparse import hstack

            blocks = [hstack(blocks, "csr")]
        return Sparse(
            blocks[0].indptr.astype(np.int64),
            blocks[0].indices.astype(np.int32, copy=False),
            blocks[0].data,
        )

    def state(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("centres", "spreads", "flagged", "ramped", "feet", "slopes")
        }

    @classmethod
    def from_state(cls, layout: Layout, state: Any) -> Self:
        count = int(layout.widths.sum())
        centres, spreads = (
            vector(state[key], np.float64, count, key) for key in ("centres", "spreads")
        )
        flagged, ramped = (
            vector(state[key], np.int64, None, "columns", below=count)
            for key in ("flagged", "ramped")
        )
        feet, slopes = (
            vector(state[key], np.float32, len(ramped), "ramps") for key in ("feet", "slopes")
        )
        require((spreads > 0).all(), "spreads")
        return cls(layout, centres, spreads, flagged, ramped, feet, slopes)


def _scaled(numbers: NDArray[Any], centres: Any, spreads: Any) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        return np.minimum(np.maximum((numbers - centres) / spreads, -_FARTHEST), _FARTHEST)


def _centre_and_spread(known: NDArray[np.float64]) -> tuple[Any, float]:
    """Of one column's values. The coordinates of a list or a place share one spread."""
    if known.shape[1] == 1:
        low, centre, high = np.quantile(known, [0.25, 0.5, 0.75])
        if high > low:
            return centre, (high - low) / 1.35  # the standard deviation, on a normal curve
    else:
        centre = known.mean(axis=0)
    unit = np.abs(known - centre).max() or 1.0  # keeps the squares in range
    return centre, float(unit * np.sqrt(np.square((known - centre) / unit).mean()) or 1)
