"""Screening on the leading principal components only.

For an orthonormal basis, a point is its projection plus a remainder at right angles, so the
distance between two points is at least that between (projection, remainder's length) pairs. This
holds for any basis: the sample that chose it affects only speed. The components are randomly
rotated among themselves, so that all have about the same size and suit one scale.

`Projection.rounding` bounds, relative to a point's length, how far its computed projection is from
an exactly orthonormal one: the basis's measured departure, plus the worst rounding of the product.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels.blas import one_blas_thread
from nearkin.search.kernels.jit import inline, kernel, unrolled
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.memory import Pointer, at, stack
from nearkin.search.kernels.vectors import load, multiply_add, splat, store, total
from nearkin.search.strategies.coordinates import ROUND_UP, Coordinates, sample_of
from nearkin.search.strategies.request import Members

STRIP = 16  # components computed at once
REMAINDER_COLUMNS = 4  # each holds half the remainder's length, to be of the others' size
_ROWS = 8  # multiplied at once
_ROOM = _ROWS * STRIP
_RUN = 128  # columns summed before adding to the total, which bounds rounding on wide data
_FIT_ROWS, _TRIAL_ROWS, _PROBES = 2048, 1021, 96  # sizes whose samples hardly overlap
_RANK = 8
_BINS, _BINS_A_UNIT = 2048, 256  # the trial is kept, so it keeps only a histogram
_LOG_RANKS = 5.28  # the mean of log(8th / 1st) + log(8th / 2nd) + log(8th / 3rd) in one dimension
_MOST_COMPONENTS = 320
_LEADING_SHARE = 0.5  # the share of energy in the first strip from which boxes in it skip many rows
_TYPICAL_RADIUS = 0.01  # of a point's length


@unrolled(_ROWS)
def _clear(row: int, sums: Pointer) -> None:
    store(sums, row * STRIP, splat(np.float32(0), STRIP))


@unrolled(_ROWS)
def _add_column(row: int, state: Any) -> None:
    sums, components, values, offsets = state
    sum_so_far = load(sums, row * STRIP, STRIP)
    store(sums, row * STRIP, multiply_add(components, values[offsets[row]], sum_so_far))


@unrolled(_ROWS)
def _carry(row: int, state: Any) -> None:
    sums, target, stride = state
    store(target, row * stride, load(target, row * stride, STRIP) + load(sums, row * STRIP, STRIP))


@kernel
def _multiply(points: NDArray[np.float32], strips: NDArray[np.float32], out: NDArray[Any]) -> None:
    """`out += points @ basis`, here and not in BLAS, whose threads would compete with ours."""
    count, width = points.shape
    sums, offsets = stack(np.float32, _ROOM), stack(np.int64, _ROWS)
    for first in range(0, count, _ROWS):
        for row in range(_ROWS):
            offsets[row] = min(first + row, count - 1) * width
        for strip in range(strips.shape[0]):
            basis = at(strips, strip * width * STRIP)
            for run in range(0, width, _RUN):
                _clear(sums)
                for column in range(run, min(run + _RUN, width)):
                    components = load(basis, column * STRIP, STRIP)
                    _add_column((sums, components, at(points, column), offsets))
                _carry((sums, at(out, first * out.shape[1] + strip * STRIP), out.shape[1]))


@inline
def _square_length(values: Pointer, width: int) -> float:
    squares = splat(np.float32(0), 8)
    for column in range(0, width, 8):
        some = load(values, column, 8)
        squares = multiply_add(some, some, squares)
    return np.float64(total(squares))


@kernel
def _append_remainders(
    points: NDArray[np.float32],
    reduced: NDArray[np.float32],
    roundings: tuple[float, float],
    radii: NDArray[np.float32],
    remainders: NDArray[np.float32],
) -> None:
    """Complete each reduced point, and add to its radius how far it may be from the exact one."""
    rounding, box_rounding = roundings
    width, components = points.shape[1], reduced.shape[1] - 8
    summing = (width / 8 + 8) * 2.0**-24  # the relative error of a sum of squares
    for i in range(points.shape[0]):
        head = at(reduced, i * reduced.shape[1])
        whole = _square_length(at(points, i * width), width)
        length = math.sqrt(whole * (1 + summing))
        remainder = math.sqrt(max(whole - _square_length(head, components), 0.0))
        for column in range(REMAINDER_COLUMNS):
            head[components + column] = remainder / 2
        # An error in a square moves its root by at most its own root, or by itself over the root.
        square_error = (rounding * (2 + rounding) + 3 * summing) * length * length
        across = square_error / max(remainder, math.sqrt(square_error) + 2.0**-60)
        along = rounding * length
        radii[i] += 1.002 * math.sqrt(along * along + across * across) + 2 * box_rounding * length
        remainders[i] = (remainder + across) * ROUND_UP


class Projection(NamedTuple):
    space: Coordinates
    strips: NDArray[np.float32]  # (strip, column, component within the strip)
    rounding: float

    @property
    def components(self) -> int:
        return len(self.strips) * STRIP

    def of(self, points: NDArray[np.float32], spare_columns: int = 0) -> NDArray[np.float32]:
        """The points' components, and perhaps a few rows more."""
        heads = np.zeros(
            (round_up(len(points), _ROWS), self.components + spare_columns), np.float32
        )
        _multiply(points, self.strips, heads)
        return heads

    def reduce(self, data: Rows, members: Members, box_rounding: float) -> tuple[NDArray[Any], ...]:
        """Rows as components and remainder, with their radii and bounds on their remainders.

        The last two are padded to a multiple of 16.
        """
        points, extra_radii = self.space.place(data, members)
        reduced = self.of(points, 8)
        radii, remainders = np.zeros((2, round_up(len(members), 16)), np.float32)
        radii[: len(members)] = (extra_radii + self.space.absolute_error) * 1.002
        _append_remainders(points, reduced, (self.rounding, box_rounding), radii, remainders)
        return reduced, radii, remainders


def _trimmed(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """The sample without its outliers, at a size that keeps its products in range."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    limit = 3 * np.quantile(lengths, 0.9)
    return points[lengths <= limit] / max(limit, np.float32(1e-20))


class ProjectionTrial(NamedTuple):
    """Lower bounds from a few probes to a sample, in units of each probe's `_RANK`-th distance."""

    counts: dict[int, NDArray[np.int64]]  # by number of components: how many are up to each bin
    shape: tuple[int, ...]  # probes, and rows
    steepness: float  # near a probe, distance grows as rank to this power

    def survivors(self, components: int, share: float) -> float:
        """The share of rows that pass the screen when this share are true neighbours."""
        probes, rows = self.shape
        reach = (share * rows / _RANK) ** self.steepness
        within = self.counts[components][int(min(reach * _BINS_A_UNIT, _BINS - 1))]
        return max(int(within) - probes, 0) / (probes * rows)


class Spectrum:
    """A sample's principal components, and how well each number of them would screen."""

    def __init__(
        self, space: Coordinates, basis: NDArray[np.float32], sample: NDArray[np.float32]
    ) -> None:
        self._space, self._basis = space, basis
        leading = np.square(sample[::8] @ basis[:, :STRIP]).sum()
        self._leading_share = leading / max(np.square(sample[::8]).sum(), 1e-30)

    @classmethod
    def of(cls, data: Rows, members: Members, space: Coordinates) -> "Spectrum":
        with one_blas_thread():
            sample = _trimmed(space.place(data, sample_of(members, _FIT_ROWS))[0])
            if sample.shape[1] <= 1.25 * _MOST_COMPONENTS:
                return cls(space, np.linalg.eigh(sample.T @ sample)[1][:, ::-1], sample)
            start = np.resize(
                sample[:: len(sample) // _MOST_COMPONENTS or 1], (_MOST_COMPONENTS, sample.shape[1])
            )
            subspace = np.linalg.qr(sample.T @ (sample @ start.T))[0]
            reduced = sample @ subspace
            return cls(space, subspace @ np.linalg.eigh(reduced.T @ reduced)[1][:, ::-1], sample)

    def trial(self, data: Rows, members: Members) -> ProjectionTrial:
        with one_blas_thread():
            points = _trimmed(self._space.place(data, sample_of(members, _TRIAL_ROWS))[0])
            heads = points @ self._basis[:, :_MOST_COMPONENTS]
            probes = slice(0, len(points), len(points) // _PROBES or 1)
            squares = np.einsum("ij,ij->i", points, points)
            both = squares[probes, None] + squares
            exact = np.sqrt(np.abs(both - 2 * points[probes] @ points.T))
            nearest = np.sort(exact)[:, : _RANK + 1] + np.float32(1e-9)  # each probe itself first
            radii, unit = _TYPICAL_RADIUS * np.sqrt(2 * both), nearest[:, -1:]
            counts, products, kept = {}, np.zeros_like(exact), np.zeros_like(squares)
            most = max(min(heads.shape[1], self._space.width * 3 // 4), STRIP)
            for components in range(STRIP, most + 1, STRIP):
                strip = heads[:, components - STRIP : components]
                products += strip[probes] @ strip.T
                kept += np.einsum("ij,ij->i", strip, strip)
                rest = np.sqrt(np.abs(squares - kept))
                lower = np.sqrt(np.abs(both - 2 * (products + rest[probes, None] * rest)))
                bins = np.clip((lower - radii) / unit * _BINS_A_UNIT, 0, _BINS - 1).astype(np.intp)
                counts[components] = np.bincount(bins.ravel(), minlength=_BINS).cumsum()
        steepness = float(np.log(unit / nearest[:, 1:4]).sum()) / (len(unit) * _LOG_RANKS)
        return ProjectionTrial(counts, exact.shape, steepness)

    def leading(self) -> Projection | None:
        """The first strip of components as they are, if ordering rows by them is worth it."""
        return self._onto(self._basis[:, :STRIP]) if self._leading_share > _LEADING_SHARE else None

    def projection(self, components: int) -> Projection:
        with one_blas_thread():
            turn = np.random.default_rng(0).standard_normal((components, components), np.float32)
            basis = self._basis[:, :components] @ np.linalg.qr(turn)[0]
        return self._onto(basis)

    def _onto(self, basis: NDArray[np.float32]) -> Projection:
        components = basis.shape[1]
        with one_blas_thread():
            wide = basis.astype(np.float64)
            departure = float(np.linalg.norm(wide.T @ wide - np.eye(components)))
        product = math.sqrt(components) * (_RUN + len(basis) / _RUN + 4) * 2.0**-24
        strips = np.ascontiguousarray(basis.reshape(len(basis), -1, STRIP).swapaxes(0, 1))
        return Projection(self._space, strips, departure + product * (1 + departure))


def flatness(data: Rows, members: Members, space: Coordinates) -> float:
    """A sample's effective rank over its width, from how aligned pairs of its rows are."""
    with one_blas_thread():
        sample = _trimmed(space.place(data, sample_of(members, 128))[0])
        half = len(sample) // 2
        alignment = float(np.mean(np.square(sample[:half] @ sample[half:].T)))
    energy = float(np.mean(np.square(sample))) * sample.shape[1]
    return energy * energy / (sample.shape[1] * alignment) if alignment > 0 else 1.0
