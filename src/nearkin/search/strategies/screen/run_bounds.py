"""For narrow rows: bound only the nearest row of each run, which costs almost nothing a pair.

Testing a pair in floats costs as much as multiplying 14 columns. So rows are put in runs of nearly
equal length, which share one scale, and a tile keeps only each run's largest integer product t.
Here a lane is a query, so that is one instruction a vector.

With the run's least square, t gives a value L that is never above any of its rows' D^2: the steps
are those of `codes.py`, and each is monotonic. For the row that gave t, D^2 is at most L, plus the
spread of the run's squares, plus `UPPER_ROUNDING` of both squares. With E the run's largest radius,

    (D + E)^2 <= (1 + w) (D^2 + E^2 / w)

for any w > 0, so all that depends on the run is one *gap*, added to L. Runs are dealt into buckets,
each keeping its least such sum, and k buckets within a bound show that k rows are.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from nearkin.search.kernels import simd
from nearkin.search.kernels.jit import callback, inline, kernel, short_loops, unrolled, variant
from nearkin.search.kernels.memory import Pointer, at, caller_of, stack
from nearkin.search.kernels.simd import LANES
from nearkin.search.kernels.vectors import (
    Vector,
    convert,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    square_root,
    store,
    view,
)
from nearkin.search.strategies.coordinates import ROUND_UP_32
from nearkin.search.strategies.screen.codes import UPPER_ROUNDING
from nearkin.search.strategies.screen.tiles import (
    PAIRED_SPAN,
    RADIUS,
    RUN,
    SCALE,
    SQUARE,
    TERMS,
    Tile,
)

WIDEST = 4 * PAIRED_SPAN  # columns, so that a row fits one span of any tile
GROUP = 2 * LANES  # queries that are bounded together
PAIRS = 64  # of a run and a query, the most that are compared in one call
_GAP = 3  # the place of LENGTH, among a run's terms
_WEIGHT = np.float32(2.0**-6)  # w, which is best at a typical E / D


@kernel
def summarise(terms: NDArray[np.float32], run_terms: NDArray[np.float32]) -> None:
    """Each run's least square, scale, largest radius and gap."""
    for run in range(run_terms.shape[0]):
        first, second = at(terms, run * RUN * TERMS), at(terms, (run * RUN + LANES) * TERMS)
        squares = load(first, SQUARE * LANES, LANES), load(second, SQUARE * LANES, LANES)
        radii = load(first, RADIUS * LANES, LANES), load(second, RADIUS * LANES, LANES)
        least = smallest(minimum(squares[0], squares[1]))
        most = largest(maximum(squares[0], squares[1]))  # infinite where t may be from padding
        radius = largest(maximum(radii[0], radii[1]))
        gap = most - least + most * UPPER_ROUNDING + radius * radius / _WEIGHT
        own = at(run_terms, run * TERMS)
        own[SQUARE], own[SCALE], own[RADIUS] = least, first[SCALE * LANES], radius
        own[_GAP] = gap * ROUND_UP_32


@inline
def reaches_from(sums: Vector, query_squares: Vector, query_radii: Vector) -> Vector:
    """The upper bounds that buckets' sums stand for."""
    squares = multiply_add(query_squares, UPPER_ROUNDING, maximum(sums, 0))
    return (square_root(squares * (1 + _WEIGHT)) + query_radii) * ROUND_UP_32


@inline
def limits_for(margins: Vector, radius: np.float32) -> Vector:
    """The largest D^2 of a row in reach. A margin is a query's reach plus its radius."""
    return (margins + radius) * (margins + radius) * ROUND_UP_32


class RunOperands(NamedTuple):
    """A stretch of runs, and a group of queries."""

    row_words: Pointer  # (block, word, row)
    row_terms: Pointer  # (block, term, row)
    run_terms: Pointer  # (run, term)
    block_stride: int  # of rows and of queries, in int32s
    words: int
    query_words: Pointer  # (block, word, query)
    query_terms: Pointer  # (block, term, query)
    query_starts: Pointer


_INTEGERS, _FLOATS = types.CPointer(types.int32), types.CPointer(types.float32)
_FIELDS = _INTEGERS, _FLOATS, _FLOATS, types.intp, types.intp, _INTEGERS, _FLOATS, _INTEGERS
_OPERANDS = types.CPointer(types.NamedTuple(_FIELDS, RunOperands))
_BOUNDING = types.intp(_OPERANDS, types.intp, _FLOATS, _INTEGERS, types.intp)
_COMPARING = types.intp(_OPERANDS, _INTEGERS, types.intp, _FLOATS)
bound_runs, compare_runs = caller_of(_BOUNDING), caller_of(_COMPARING)


@inline
def query_term(operands: RunOperands, query: int, term: int) -> np.float32:
    return operands.query_terms[((query >> 4) * TERMS + term) * LANES + (query & (LANES - 1))]


@functools.cache
def bounding(tile: Tile) -> Any:
    """The tile on its side, as a callback for `bound_runs`."""
    step, widen = simd.intrinsics(tile.product)
    use_features = simd.enabling(tile.product)
    rows, blocks = 1 << tile.queries.bit_length() - 1, tile.blocks
    each_cell, room = unrolled(rows * blocks), rows * blocks * LANES

    @each_cell
    def start(cell: int, state: Any) -> None:
        sums, starts = state
        store(sums, cell * LANES, load(starts, cell % blocks * LANES, LANES))

    @each_cell
    def advance(cell: int, state: Any) -> None:
        sums, row_words, query_words, stride = state
        row = splat(row_words[cell // blocks], LANES)
        queries = load(query_words, cell % blocks * stride, LANES)
        store(sums, cell * LANES, step(load(sums, cell * LANES, LANES), row, queries))

    @each_cell
    def keep_largest(cell: int, state: Any) -> None:
        sums, best = state[0], at(state[1], cell % blocks * LANES)
        store(best, 0, maximum(load(best, 0, LANES), widen(load(sums, cell * LANES, LANES))))

    @unrolled(blocks)
    def clear(block: int, best: Pointer) -> None:
        store(best, block * LANES, splat(np.int32(-(2**31)), LANES))

    @unrolled(blocks)
    def finish(block: int, state: Any) -> None:
        operands, run, first_block, best, least_squares, bucket = state
        terms, query = at(operands.run_terms, run * TERMS), (first_block + block) * LANES
        queries = at(operands.query_terms, query * TERMS)
        values = convert(load(best, block * LANES, LANES), np.float32)
        scales = load(queries, SCALE * LANES, LANES) * (np.float32(-2) * terms[SCALE])
        least = multiply_add(values, scales, load(queries, SQUARE * LANES, LANES) + terms[SQUARE])
        store(least_squares, run * GROUP + query, least)
        sums = view(least + terms[_GAP], np.int32)  # in order, but for negatives, which count as 0
        store(bucket, query, minimum(sums, load(bucket, query, LANES)))

    @inline
    def bound_run(
        operands: RunOperands, run: int, block: int, least_squares: Pointer, bucket: Pointer
    ) -> None:
        sums, best, stride = stack(np.int32, room), stack(np.int32, GROUP), operands.block_stride
        queries = at(operands.query_words, block * stride)
        clear(best)
        row = run * RUN
        while True:
            words = at(operands.row_words, (row >> 4) * stride + (row & (LANES - 1)))
            start((sums, at(operands.query_starts, block * LANES)))
            word = 0
            while True:
                advance((sums, at(words, word * LANES), at(queries, word * LANES), stride))
                word += 1
                if word >= operands.words:
                    break
            keep_largest((sums, best))
            row += rows
            if not row & (RUN - 1):
                break
        finish((operands, run, block, best, least_squares, bucket))

    @variant(tile.label)
    def bound(
        shared: Pointer, runs: int, least_squares: Pointer, sums: Pointer, buckets: int
    ) -> int:
        """Write L by (run, query), and lower `sums` by (bucket, query), for 2^n buckets."""
        use_features()
        operands = shared[0]
        for run in range(runs):
            bucket = at(sums, (run & (buckets - 1)) * GROUP)
            for block in range(0, GROUP // LANES, blocks):
                bound_run(operands, run, block, least_squares, bucket)
        return 0

    return callback(bound, _BOUNDING)


@functools.cache
def comparing(tile: Tile) -> Any:
    """The callback for `compare_runs`. It has no branch to miss, so its reads of memory overlap."""
    step, widen = simd.intrinsics(tile.product)
    use_features = simd.enabling(tile.product)

    @variant(tile.label)
    def compare_pairs(shared: Pointer, pairs: Pointer, count: int, least_squares: Pointer) -> int:
        """For each `run * GROUP + query`, write a lower bound on each row's D^2."""
        use_features()
        short_loops()
        operands = shared[0]
        stride = operands.block_stride
        for pair in range(count):
            run, query = pairs[pair] >> 5, pairs[pair] & (GROUP - 1)
            rows = at(operands.row_words, 2 * run * stride)
            words = at(operands.query_words, (query >> 4) * stride + (query & (LANES - 1)))
            first = second = splat(operands.query_starts[query], LANES)
            for word in range(0, operands.words * LANES, LANES):
                codes = splat(words[word], LANES)
                first = step(first, load(rows, word, LANES), codes)
                second = step(second, load(rows, stride + word, LANES), codes)
            scale = np.float32(-2) * operands.run_terms[run * TERMS + SCALE]
            scale *= query_term(operands, query, SCALE)
            for block, sums in enumerate((first, second)):
                squares = load(
                    operands.row_terms, ((2 * run + block) * TERMS + SQUARE) * LANES, LANES
                )
                squares = squares + query_term(operands, query, SQUARE)
                least = multiply_add(convert(widen(sums), np.float32), scale, squares)
                store(least_squares, pair * RUN + block * LANES, least)
        return 0

    return callback(compare_pairs, _COMPARING)
