"""Float32 coordinates in which a filter can compare rows.

A row x becomes z = (u(x) - centre) * scale. For cosine u gives the unit vector, and the distance
is half the squared chord; for haversine it gives the point on the unit sphere, and the chord
grows with the distance and never exceeds it; otherwise u(x) = x. Three things separate z from that
ideal, and every filter allows for them:

- Rounding moves each coordinate by at most 2^-23 of itself. `absolute_error` covers what is not
  relative: underflow, and the absolute rounding error of cosine and haversine distances.
- Coordinates are clamped to +-2^50, so that their squares fit. That only ever brings points
  closer, so lower bounds hold, and upper bounds below `TRUSTED` cannot involve such a point.
- Under cosine a zero row lies at the origin, a chord of 1 from each unit vector, when its distance
  stands for a chord of sqrt(2). Lower bounds hold; upper bounds need the row's extra radius.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels.jit import callback, inline, kernel, short_loops, variant
from nearkin.search.kernels.matrix import LANES, as_bytes, frozen, reader, round_up
from nearkin.search.kernels.memory import Pointer, at, caller_of, prefetch, stack
from nearkin.search.kernels.shortlist import Units
from nearkin.search.kernels.vectors import (
    Vector,
    convert,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    total,
)
from nearkin.search.metrics import Metric, Space
from nearkin.search.strategies.request import Members

CLAMP = 2.0**50
TRUSTED = 2.0**20
UNDERFLOW = 2.0**-40
ROUND_UP = 1 + 2.0**-20
ROUND_UP_32 = np.float32(ROUND_UP)  # keeps a kernel's arithmetic in float32
_CENTRE_SAMPLE = 63
_AHEAD_BYTES = 8192  # rows mostly come in order


def sample_of(members: Members, size: int) -> Members:
    """Distinct members, evenly spread, and jittered so that periodic data does not fool them."""
    if len(members) <= size:
        return members
    steps = np.arange(size)
    jitter = steps * steps * 0.6180339887 % 1 * (len(members) // size)
    return members[steps * len(members) // size + jitter.astype(int)]


def scale_for(magnitudes: NDArray[np.floating]) -> float:
    """The power of two that brings a typical non-zero magnitude to about 1."""
    positive = np.sort(magnitudes[magnitudes > 0])
    exponent = math.frexp(positive[len(positive) // 2])[1] if len(positive) else 0
    return 2.0 ** -max(exponent, -1000)


def chord_error(terms: int) -> float:
    """How far a cosine distance's rounding, about terms * 2^-52 on each side, can move a chord."""
    return math.sqrt((terms + 16) * 2.0**-49)


class Placing(NamedTuple):
    """Stored rows, and all that a kernel needs to turn some of them into points."""

    raw: NDArray[np.uint8]
    width: int
    members: Members
    centre: NDArray[np.float64]
    scale: float
    normalise: int
    address: int


_BYTES, _FLOATS = types.CPointer(types.uint8), types.CPointer(types.float32)
_SOURCE = _BYTES, types.intp, types.CPointer(types.int32), types.intp
_CHANGE = types.CPointer(types.float64), types.float64, types.intp
_SIGNATURE = types.intp(*_SOURCE, *_CHANGE, _FLOATS, types.intp, _FLOATS)
_call = caller_of(_SIGNATURE)


@functools.cache
def _placer(dtype: np.dtype[Any]) -> Any:
    (read, read_some), itemsize = reader(dtype), dtype.itemsize

    @inline
    def square_length(raw: Pointer, start: int, width: int, factor: float) -> float:
        even = odd = splat(0.0, LANES)  # two sums, so that neither waits for the other
        whole = width & -LANES
        for column in range(0, whole, LANES):
            values = read(raw, start + column) * factor
            even, odd = odd, multiply_add(values, values, even)
        values = read_some(raw, start + whole, width - whole) * factor
        return total(multiply_add(values, values, even + odd))

    @inline
    def moved(values: Vector, centre: Pointer, column: int, scale: float) -> Vector:
        point = convert((values - load(centre, column, LANES)) * scale, np.float32)
        return minimum(maximum(point, -CLAMP), CLAMP)

    @inline
    def write(source: Any, change: Any, factor: float, point: Pointer, stride: int) -> None:
        raw, start, width = source
        centre, scale, range_fix = change
        whole = width & -LANES
        for column in range(0, whole, LANES):
            prefetch(raw, (start + column) * itemsize + _AHEAD_BYTES)
            values = read(raw, start + column) * range_fix * factor
            store(point, column, moved(values, centre, column, scale))
        if whole < stride:
            tail = stack(np.float32, LANES)
            values = read_some(raw, start + whole, width - whole) * range_fix * factor
            store(tail, 0, moved(values, centre, whole, scale))
            store(point, whole, load(tail, 0, 4))
            store(point, stride - 4, load(tail, stride - whole - 4, 4))

    @variant(str(dtype))
    def place_rows(
        raw: Pointer,
        width: int,
        members: Pointer,
        count: int,
        centre: Pointer,
        scale: float,
        normalise: int,
        points: Pointer,
        stride: int,
        extra_radii: Pointer,
    ) -> int:
        short_loops()
        for i in range(count):
            start, point = members[i] * width, at(points, i * stride)
            extra_radii[i] = 0
            if not normalise:
                write((raw, start, width), (centre, scale, 1.0), 1.0, point, stride)
                continue
            range_fix = 1.0
            square = square_length(raw, start, width, 1.0)
            if not 2.0**-900 < square < math.inf:
                range_fix = 2.0**600 if square < 1 else 2.0**-600
                square = square_length(raw, start, width, range_fix)
            if not square > 0:
                square, extra_radii[i] = 1.0, 1.5 * scale
            inverse = 1 / math.sqrt(square)
            write((raw, start, width), (centre, scale, range_fix), inverse, point, stride)
        return count

    return callback(place_rows, _SIGNATURE)


@inline
def place_members(
    placing: Placing, first: int, count: int, points: Pointer, stride: int, extra_radii: Pointer
) -> None:
    """Write some members' points, zero-padded to `stride`: a multiple of 4, at most 8 more."""
    source = at(placing.raw, 0), placing.width, at(placing.members, first), count
    change = at(placing.centre, 0), placing.scale, placing.normalise
    _call(placing.address, (*source, *change, points, stride, extra_radii))


@kernel
def place_all(placing: Placing, points: NDArray[np.float32], radii: NDArray[np.float32]) -> None:
    place_members(placing, 0, placing.members.size, at(points, 0), points.shape[1], at(radii, 0))


def _on_sphere(places: NDArray[Any]) -> NDArray[np.float64]:
    latitude, longitude = places.T.astype(np.float64)
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=1)


class Coordinates(NamedTuple):
    space: Space
    width: int
    centre: NDArray[np.float64]  # zeros past `width`
    scale: float

    @property
    def absolute_error(self) -> float:
        """Of any distance between points, for a row and a query together."""
        return UNDERFLOW + (
            0 if self.space is Space.PLAIN else chord_error(self.width) * self.scale
        )

    @property
    def units(self) -> Units:
        return Units(self.scale * ROUND_UP, int(self.space is Space.DIRECTION), TRUSTED)

    def placing(self, data: Rows, members: Members) -> Placing:
        if self.space is Space.GLOBE:
            data, members = _on_sphere(data[members]), np.arange(len(members), dtype=np.int32)
        return Placing(
            as_bytes(data),
            self.width,
            frozen(members),
            self.centre,
            self.scale,
            int(self.space is Space.DIRECTION),
            _placer(data.dtype).address,
        )

    def place_into(self, points: NDArray[np.float32], data: Rows, members: Members) -> NDArray[Any]:
        """Fill `points`, zero-padded to a multiple of 4 columns. Returns each's extra radius."""
        extra_radii = np.empty(len(members), np.float32)
        place_all(self.placing(data, members), points, extra_radii)
        return extra_radii

    def place(self, data: Rows, members: Members) -> tuple[NDArray[np.float32], NDArray[Any]]:
        points = np.empty((len(members), round_up(self.width, LANES)), np.float32)
        return points, self.place_into(points, data, members)


def _padded(centre: NDArray[Any]) -> NDArray[np.float64]:
    padded = np.zeros(round_up(len(centre), LANES) + LANES)
    padded[: len(centre)] = centre
    return padded


def unmoved(width: int, space: Space = Space.PLAIN) -> Coordinates:
    return Coordinates(space, width, _padded(np.zeros(width)), 1.0)


def centred(data: Rows, members: Members, metric: Metric) -> Coordinates:
    """Centre on a sample's median and scale to its spread, so that outliers change neither."""
    geometry = metric.geometry
    width = 3 if geometry.space is Space.GLOBE else data.shape[1]
    chosen = sample_of(members, _CENTRE_SAMPLE if width < 64 else 4 * _CENTRE_SAMPLE)
    if geometry.is_angular:
        sample = unmoved(width, geometry.space).place(data, chosen)[0]
    else:
        sample = data[chosen].astype(np.promote_types(data.dtype, np.float32), copy=False)
    centre = np.sort(sample[:, :width], axis=0)[len(sample) // 2].astype(np.float64)
    scale = scale_for(np.abs(sample[:, :width] - centre).max(axis=1))
    if geometry.is_angular:
        scale = min(scale, TRUSTED)  # so that no coordinate is ever clamped
    return Coordinates(geometry.space, width, _padded(centre), scale)


class Ranges(NamedTuple):
    """Of each column's ordinary values."""

    low: NDArray[np.float64]
    spreads: NDArray[np.float64]
    deviations: NDArray[np.float64]  # from the median, on average
    are_bytes: bool  # whole numbers, less than 256 apart


def ranges_of(data: Rows, members: Members) -> Ranges:
    sample = data[sample_of(members, 256)].astype(np.float64)
    deviations = np.abs(sample - np.sort(sample[::8], axis=0)[len(sample) // 16])
    extremity = deviations.max(axis=1)
    is_ordinary = extremity <= 4 * np.quantile(extremity, 0.9)
    sample = sample[is_ordinary]
    low = sample.min(axis=0)
    spreads = sample.max(axis=0) - low
    are_bytes = bool(spreads.max() <= 255 and (sample == np.rint(sample)).all())
    return Ranges(low, spreads, deviations[is_ordinary].mean(axis=0), are_bytes)


def in_byte_range(data: Rows, members: Members) -> Coordinates:
    """Bring ordinary values to between 0 and 255, by one scale for all columns."""
    low, spreads, _, are_bytes = ranges_of(data, members)
    if are_bytes:  # which get exact codes
        if low.min() >= 0 and (low + spreads).max() <= 255:
            low[:] = 0
        return Coordinates(Space.PLAIN, len(low), _padded(low), 1.0)
    spread = max(float(spreads.max()), 2.0**-1000)
    return Coordinates(Space.PLAIN, len(low), _padded(low - spread / 8), 204 / spread)
