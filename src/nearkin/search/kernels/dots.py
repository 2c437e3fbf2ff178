"""Float32 dot products of some queries with a batch of stored rows, and the rows' own squares.

For manhattan they are sums of absolute differences instead, and of the rows' absolute values.

Both sides are taken from a centre before they are rounded to float32.

A piece of the rows is turned on its side, so that each lane is a row: a product is then one
multiply-add for each column, with no sum across lanes, however narrow the rows. A piece is summed
by itself and then added to the total, so no term passes through more than `additions` roundings.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from nearkin.search.kernels import simd
from nearkin.search.kernels.collector import BATCH
from nearkin.search.kernels.jit import callback, inline, short_loops, unrolled, variant
from nearkin.search.kernels.matrix import Matrix, reader, round_up
from nearkin.search.kernels.memory import Pointer, at, caller_of, prefetch, reinterpret, stack
from nearkin.search.kernels.shuffles import transpose
from nearkin.search.kernels.simd import LANES
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    convert,
    load,
    multiply_add,
    splat,
    store,
)

GROUP = 4  # queries at a time
_STEP, _PIECE = 8, 64  # columns that are turned at a time, and that are held turned
_TURNED, _BLOCK = LANES * _STEP, LANES * _PIECE
_LEAST_AHEAD = 8192  # bytes
_PLACE, _PACE = range(2)

_BYTES, _FLOATS = types.CPointer(types.uint8), types.CPointer(types.float32)
_SOURCE = _BYTES, types.intp, types.CPointer(types.int32), types.intp
_SIGNATURE = types.intp(*_SOURCE, _BYTES, _FLOATS, types.intp, _FLOATS)
_call = caller_of(_SIGNATURE)


class Factors(NamedTuple):
    """Queries, laid out to be multiplied with rows of one type."""

    values: NDArray[np.float32]  # (group, column, query)
    centre: NDArray[np.uint8]  # of `centre_type`, with zeros up to a whole step
    address: int


def centre_type(dtype: np.dtype[Any]) -> Any:
    """The narrowest type in which rows can be moved with one rounding."""
    return np.promote_types(dtype, np.float32).type


def factors(
    queries: NDArray[Any], centre: NDArray[Any], dtype: np.dtype[Any], is_manhattan: bool
) -> Factors:
    """The queries are already taken from the centre."""
    count, width = queries.shape
    padded = np.zeros((round_up(count, GROUP), width), np.float32)
    padded_centre = np.zeros(round_up(width, _STEP), centre_type(dtype))
    padded[:count], padded_centre[:width] = queries, centre
    # Eight registers of sums keep a CPU's multipliers busy, and a block takes two without AVX-512.
    blocks = 2 if "avx512f" in simd.cpu_features() else 1
    values = padded.reshape(-1, GROUP, width).swapaxes(1, 2).copy()
    multiplier = _multiplier(dtype, blocks, is_manhattan)
    return Factors(values, padded_centre.view(np.uint8), multiplier.address)


@inline
def additions(width: int) -> int:
    return min(width, _PIECE) + width // _PIECE


@inline
def multiply(data: Matrix, rows: Pointer, count: int, queries: Factors, sums: Pointer) -> None:
    """Write the squares of up to `BATCH` rows, then their products, `BATCH` places a query."""
    source, groups = (at(data.raw, 0), data.width, rows, count), queries.values.shape[0]
    _call(queries.address, (*source, at(queries.centre, 0), at(queries.values, 0), groups, sums))


@inline
def _add_product(values: Vector, query: Any, old: Vector) -> Vector:
    return multiply_add(values, query, old)


@inline
def _add_difference(values: Vector, query: Any, old: Vector) -> Vector:
    return old + absolute(values - query)


def _sizer(is_manhattan: bool) -> Any:
    add = _add_difference if is_manhattan else _add_product

    @unrolled(GROUP)
    def add_column(column: int, state: Any) -> None:
        parts, block = state
        values = load(block, column * LANES, LANES)
        other = splat(np.float32(0), LANES) if is_manhattan else values
        store(parts, column * LANES, add(values, other, load(parts, column * LANES, LANES)))

    @inline
    def sizes(block: Pointer, columns: int) -> Vector:
        parts = stack(np.float32, _TURNED)
        store(parts, 0, splat(np.float32(0), _TURNED))
        for column in range(0, columns, GROUP):
            add_column((parts, at(block, column * LANES)))
        first, second = load(parts, 0, LANES), load(parts, LANES, LANES)
        return (first + second) + (load(parts, 2 * LANES, LANES) + load(parts, 3 * LANES, LANES))

    return sizes


@inline
def _accumulate(sums: Pointer, more: Any, is_first: bool) -> None:
    store(sums, 0, more if is_first else more + load(sums, 0, LANES))


@inline
def _fetch(raw: Pointer, ahead: Pointer) -> None:
    """Ask for the rows to come at an even pace, so that memory is busy in every loop."""
    prefetch(raw, ahead[_PLACE])
    ahead[_PLACE] += ahead[_PACE]


def _turner(dtype: np.dtype[Any]) -> Any:
    (read, read_some), wide = reader(dtype, _STEP), centre_type(dtype)

    @unrolled(LANES)
    def gather(row: int, state: Any) -> None:
        values, (raw, starts, ahead), column, middle = state
        if row % 2:
            _fetch(raw, ahead)
        moved = convert(read(raw, starts[row] + column), wide) - middle
        store(values, row * _STEP, convert(moved, np.float32))

    @inline
    def turn(source: Any, centre: Pointer, first: int, stop: int, block: Pointer) -> None:
        """Some columns of 16 rows, with zeros up to a whole step."""
        raw, starts, _ = source
        values, last = stack(np.float32, _TURNED), stack(np.float32, _TURNED)
        whole, middles = stop & -_STEP, reinterpret(centre, wide)
        for column in range(first, whole, _STEP):
            gather((values, source, column, load(middles, column, _STEP)))
            transpose(values, _STEP, at(block, (column - first) * LANES))
        if whole < stop:
            for row in range(LANES):
                some = convert(read_some(raw, starts[row] + whole, stop - whole), wide)
                store(last, row * _STEP, convert(some - load(middles, whole, _STEP), np.float32))
            transpose(last, _STEP, at(block, (whole - first) * LANES))

    return turn


@functools.cache
def _multiplier(dtype: np.dtype[Any], blocks: int, is_manhattan: bool) -> Any:
    turn, sizes, itemsize = _turner(dtype), _sizer(is_manhattan), dtype.itemsize
    add = _add_difference if is_manhattan else _add_product
    height, room, tile_size = blocks * LANES, blocks * _BLOCK, blocks * LANES * GROUP

    @unrolled(blocks * GROUP)
    def add_product(pair: int, state: Any) -> None:
        tile, column, queries = state
        values, old = load(column, pair // GROUP * _BLOCK, LANES), load(tile, pair * LANES, LANES)
        store(tile, pair * LANES, add(values, queries[pair % GROUP], old))

    @unrolled(blocks * GROUP)
    def hand_over(pair: int, state: Any) -> None:
        tile, sums, is_first = state
        target = at(sums, pair % GROUP * BATCH + pair // GROUP * LANES)
        _accumulate(target, load(tile, pair * LANES, LANES), is_first)

    @variant(f"{dtype}_{blocks}_{is_manhattan}")
    def multiply_rows(
        raw: Pointer,
        width: int,
        rows: Pointer,
        count: int,
        centre: Pointer,
        queries: Pointer,
        groups: int,
        sums: Pointer,
    ) -> int:
        short_loops()
        starts, piece = stack(np.int64, BATCH), stack(np.float32, room)
        tile = stack(np.float32, tile_size)
        for row in range(BATCH):
            starts[row] = rows[min(row, count - 1)] * width
        ahead, fetches = stack(np.int64, 2), blocks * (width & -_STEP) + 2 * groups * width
        ahead[_PACE] = -(-height * width * itemsize // fetches)
        for low in range(0, count, height):
            ahead[_PLACE] = starts[low] * itemsize + max(height * width * itemsize, _LEAST_AHEAD)
            for first in range(0, width, _PIECE):
                columns = min(_PIECE, width - first)
                for block in range(blocks):
                    turned, row = at(piece, block * _BLOCK), low + block * LANES
                    turn((raw, at(starts, row), ahead), centre, first, first + columns, turned)
                    _accumulate(at(sums, row), sizes(turned, columns), first == 0)
                for group in range(groups):
                    store(tile, 0, splat(np.float32(0), tile_size))
                    values = at(queries, (group * width + first) * GROUP)
                    for column in range(columns):
                        _fetch(raw, ahead)
                        _fetch(raw, ahead)
                        add_product((tile, at(piece, column * LANES), at(values, column * GROUP)))
                    hand_over((tile, at(sums, (1 + group * GROUP) * BATCH + low), first == 0))
        return count

    return callback(multiply_rows, _SIGNATURE)
