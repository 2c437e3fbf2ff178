"""What the maps are given: each column spelt out so that a linear step can bend it.

A number is itself, scaled and softly clipped, then a flag if it has gaps, then ramps that each rise
from 0 to 1 between two knots. A list keeps its shape under one scale. A category is one-hot. Large
categories and texts are sparse.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.columns.measures import Cells, Layout
from nearkin.predict.checks import require, vector
from nearkin.predict.targets import Labels, Targets

# Set by benchmarks/accuracy.py.
_CLIP = 4  # spreads
_RAMPS, _FEWEST_RAMPS, _ALL_RAMPS = 12, 4, 600
_CUTS, _CUT_EVIDENCE, _ROWS_BESIDE_CUT, _CUT_CLASSES = 4, 12, 8, 32
_DENSE_CATEGORIES, _LARGE_CATEGORY = 256, 64
_FARTHEST = 1e6  # spreads, so that no square overflows


class Sparse(NamedTuple):
    """Compressed rows."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float32]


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


class Encoding(NamedTuple):
    layout: Layout
    centres: NDArray[np.float64]  # of each coordinate
    spreads: NDArray[np.float64]
    flagged: NDArray[np.int64]  # coordinates that have a flag for a gap
    ramped: NDArray[np.int64]  # the coordinate of each ramp
    feet: NDArray[np.float32]  # where it starts to rise, in spreads from the centre
    slopes: NDArray[np.float32]

    @classmethod
    def fit(cls, cells: Cells, layout: Layout, targets: Targets) -> Self:
        numbers = cells.numbers.astype(np.float64)
        centres, spreads = np.zeros(numbers.shape[1]), np.ones(numbers.shape[1])
        for start, width in zip(layout.starts, layout.widths, strict=True):
            span = slice(start, start + width)
            if len(known := numbers[~np.isnan(numbers[:, start]), span]):
                centres[span], spreads[span] = _centre_and_spread(known)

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

    @property
    def _is_large(self) -> NDArray[np.bool_]:
        counts = self.layout.category_counts
        return (counts > _LARGE_CATEGORY) & (counts.sum() > _DENSE_CATEGORIES)

    @property
    def owners(self) -> NDArray[np.int64]:
        """The column of each dense input. The ramps come last."""
        widths, _, counts, _ = self.layout
        of_numbers = np.repeat(np.arange(len(widths)), widths)
        of_categories = len(widths) + np.repeat(np.arange(len(counts)), counts * ~self._is_large)
        return np.concatenate(
            [of_numbers, of_numbers[self.flagged], of_categories, of_numbers[self.ramped]]
        )

    @property
    def sparse_width(self) -> int:
        return int(
            self.layout.category_counts[self._is_large].sum() + self.layout.term_counts.sum()
        )

    def scaled(self, cells: Cells) -> NDArray[np.float32]:
        """The numbers, in spreads from their centres."""
        return _scaled(cells.numbers, self.centres, self.spreads).astype(np.float32)

    def dense(self, cells: Cells, scaled: NDArray[np.float32]) -> NDArray[np.float32]:
        missing = np.isnan(scaled)
        known = np.where(missing, np.float32(0), scaled)
        counts = self.layout.category_counts * ~self._is_large
        marks = np.zeros((len(known), counts.sum() + 1), np.float32)  # the last is for no category
        places = np.where(
            (cells.codes >= 0) & (counts > 0), cells.codes + (counts.cumsum() - counts), -1
        )
        marks[np.arange(len(known))[:, None], places] = 1
        ramps = known[:, self.ramped]
        ramps -= self.feet
        with np.errstate(over="ignore"):
            ramps *= self.slopes
        clipped = known / np.sqrt(1 + np.square(known / _CLIP))
        parts = (
            clipped,
            missing[:, self.flagged],
            marks[:, :-1],
            np.minimum(np.maximum(ramps, 0, out=ramps), 1, out=ramps),
        )
        return np.concatenate(parts, axis=1)

    def sparse(self, cells: Cells) -> Sparse:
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
        if not blocks:
            return Sparse(
                np.zeros(cells.row_count + 1, np.int64),
                np.empty(0, np.int32),
                np.empty(0, np.float32),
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
        return {name: getattr(self, name) for name in self._fields[1:]}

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
