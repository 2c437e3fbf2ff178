"""The code that a `Tile` compiles to: add up each pair's sum, then test it.

From each pair's sum the tile makes a value t, such that the squared distance between the decoded
points is D^2 = t s_x s_q + |x|^2 + |q|^2, with s their scales. Let e_x be a row's radius, and the
margin M a query's reach plus its radius. A row must be a *hit* if D <= M + e_x, and for any w > 0

    (M + e_x)^2 <= (1 + w) M^2 + (1 + 1 / w) e_x^2,

which is tight where w = e_x / M. With one w for the whole tile, rows and queries each have their
own term, and a pair costs two products and a sign. `codes.py` covers the rounding in D^2.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types

from nearkin.search.kernels import simd
from nearkin.search.kernels.jit import callback, inline, unrolled, variant
from nearkin.search.kernels.memory import Pointer, at, caller_of, reinterpret, stack
from nearkin.search.kernels.simd import LANES
from nearkin.search.kernels.vectors import (
    Vector,
    convert,
    keep,
    lane_numbers,
    load,
    maximum,
    minimum,
    multiply_add,
    shift_in_signs,
    splat,
    store,
    total,
)
from nearkin.search.strategies.coordinates import ROUND_UP_32
from nearkin.search.strategies.screen.tiles import (
    LENGTH,
    MOST_QUERIES,
    PANEL,
    RADIUS,
    RUN,
    SCALE,
    SQUARE,
    TERMS,
    Tile,
)

HIT_WORDS = PANEL // 8
_LEAST_WEIGHT, _LARGEST_LIMIT = np.float32(2.0**-9), np.float32(3e38)

Finish: TypeAlias = Callable[..., Vector]  # one of the next three, which make values from sums


def products(sums: Vector, row_lengths: Vector, query_length: np.float32) -> Vector:
    """A query's scale carries the -2 of -2 x.q."""
    return sums


def squared(sums: Vector, row_lengths: Vector, query_length: np.float32) -> Vector:
    return sums * sums


def squared_jaccard(sums: Vector, row_lengths: Vector, query_length: np.float32) -> Vector:
    """Each length is the size of a set."""
    either = row_lengths + query_length - sums
    distances = (either - sums) / maximum(either, 1)
    return distances * distances


class Operands(NamedTuple):
    """What one call of a tile reads and writes."""

    row_words: Pointer  # (block, word, row)
    row_terms: Pointer  # (block, term, row)
    block_stride: int  # in int32s
    row_count: int
    runs: int  # a bit for each run of rows to compare
    words: int
    query_words: Pointer  # (word, query)
    query_starts: Pointer  # (span, query): what each span's sums start from
    query_terms: Pointer  # (term, MOST_QUERIES)
    reaches: Pointer  # NaN for a query that is to have no hits
    values: Pointer  # (query, PANEL)
    hits: Pointer  # a byte for each row, with a bit for each query


_INTEGERS, _FLOATS = types.CPointer(types.int32), types.CPointer(types.float32)
_ROWS = _INTEGERS, _FLOATS, types.intp, types.intp, types.intp, types.intp
_QUERIES = _INTEGERS, _INTEGERS, _FLOATS, _FLOATS
_OPERANDS = types.NamedTuple((*_ROWS, *_QUERIES, _FLOATS, types.CPointer(types.int64)), Operands)
_SIGNATURE = types.intp(types.CPointer(_OPERANDS))
call_tile = caller_of(_SIGNATURE)


def _summing(tile: Tile) -> Callable[..., None]:
    """`add_up(operands, rows, totals)`, for each query and each block of rows in turn."""
    step, widen = simd.intrinsics(tile.product)
    queries, blocks, span, word_type = tile.queries, tile.blocks, tile.span, tile.word
    each_cell, room = unrolled(queries * blocks), queries * blocks * LANES

    @each_cell
    def start(cell: int, state: Any) -> None:
        sums, starts = state
        store(sums, cell * LANES, splat(word_type(starts[cell // blocks]), LANES))

    @each_cell
    def advance(cell: int, state: Any) -> None:
        sums, rows, stride, query_words = state
        codes = load(reinterpret(at(rows, cell % blocks * stride), word_type), 0, LANES)
        query = splat(query_words[cell // blocks], LANES)
        store(sums, cell * LANES, step(load(sums, cell * LANES, LANES), codes, query))

    @each_cell
    def carry(cell: int, state: Any) -> None:
        sums, totals = state
        more = widen(load(sums, cell * LANES, LANES))
        store(totals, cell * LANES, load(totals, cell * LANES, LANES) + more)

    @each_cell
    def clear(cell: int, totals: Pointer) -> None:
        store(totals, cell * LANES, splat(np.int32(0), LANES))

    ints = LANES * np.dtype(word_type).itemsize // 4

    @inline
    def add_up(operands: Operands, rows: Pointer, totals: Pointer) -> None:
        sums, starts = stack(word_type, room), operands.query_starts
        query_words = reinterpret(operands.query_words, word_type)
        clear(totals)
        word = 0
        while True:
            start((sums, starts))
            end = min(word + span, operands.words) if span else operands.words
            while True:
                stride = operands.block_stride
                advance((sums, at(rows, word * ints), stride, at(query_words, word * queries)))
                word += 1
                if word >= end:
                    break
            carry((sums, totals))
            if not span or word >= operands.words:
                return
            starts = at(starts, queries)

    return add_up


@inline
def _query_limits(operands: Operands, count: int, limits: Pointer) -> np.float32:
    """Write (1 + w) M^2 - |q|^2 for each query, and return 1 + 1 / w, both rounded up."""
    radii = load(operands.query_terms, RADIUS * MOST_QUERIES, MOST_QUERIES)
    squares = load(operands.query_terms, SQUARE * MOST_QUERIES, MOST_QUERIES)
    margins = load(operands.reaches, 0, MOST_QUERIES) + radii
    finite = (margins < math.inf) & (lane_numbers(MOST_QUERIES) < count)
    ratio = total(keep(radii, finite, 0)) / total(keep(margins, finite, 0))
    weight = ratio if ratio > _LEAST_WEIGHT else _LEAST_WEIGHT  # rows' radii are like the queries'
    found = margins * margins * ((np.float32(1) + weight) * ROUND_UP_32) - squares
    store(limits, 0, keep(minimum(found, _LARGEST_LIMIT), margins > -1, -math.inf))
    return (np.float32(1) + np.float32(1) / weight) * ROUND_UP_32


def _testing(tile: Tile, finish: Finish) -> Callable[..., None]:
    """`test((operands, block, totals, limits, factor))` writes a tile's values and hits."""
    value_of = inline(finish)
    queries, blocks = tile.queries, tile.blocks

    @unrolled(queries)
    def test_query(number: int, state: Any) -> None:
        totals, own_terms, scales, lengths, query_terms, limits, values, signs = state
        query = queries - 1 - number  # the first is shifted in last, and has the lowest bit
        sums = convert(load(totals, query * blocks * LANES, LANES), np.float32)
        found = value_of(sums, lengths, query_terms[LENGTH * MOST_QUERIES + query])
        store(values, query * PANEL, found)
        both = scales * query_terms[SCALE * MOST_QUERIES + query]
        excess = multiply_add(found, both, own_terms - limits[query])
        store(signs, 0, shift_in_signs(load(signs, 0, LANES), excess))

    @unrolled(blocks)
    def test_block(number: int, state: Any) -> None:
        operands, first_block, totals, limits, factor = state
        block = first_block + number
        terms = at(operands.row_terms, block * TERMS * LANES)
        radii, scales = load(terms, RADIUS * LANES, LANES), load(terms, SCALE * LANES, LANES)
        own_terms = multiply_add(radii * radii, -factor, load(terms, SQUARE * LANES, LANES))
        signs = stack(np.int32, LANES)
        store(signs, 0, splat(np.int32(0), LANES))
        rows = at(totals, number * LANES), own_terms, scales, load(terms, LENGTH * LANES, LANES)
        test_query((*rows, operands.query_terms, limits, at(operands.values, block * LANES), signs))
        hits = reinterpret(operands.hits, np.int8)
        store(hits, block * LANES, convert(load(signs, 0, LANES), np.int8))

    return test_block


@functools.cache
def compiled(tile: Tile, finish: Finish) -> Any:
    """The tile as a callback for `call_tile`."""
    add_up, test = _summing(tile), _testing(tile, finish)
    use_features = simd.enabling(tile.product)
    queries, blocks, room = tile.queries, tile.blocks, tile.queries * tile.blocks * LANES

    @variant(f"{tile.label}_{finish.__name__}")
    def compare(shared: Pointer) -> int:
        use_features()
        operands = shared[0]
        totals, limits = stack(np.int32, room), stack(np.float32, MOST_QUERIES)
        factor = _query_limits(operands, queries, limits)
        store(operands.hits, 0, splat(np.int64(0), HIT_WORDS))
        block = 0
        while block * LANES < operands.row_count:
            if operands.runs >> (block * LANES // RUN) & 1:
                add_up(operands, at(operands.row_words, block * operands.block_stride), totals)
                test((operands, block, totals, limits, factor))
            block += blocks
        return 0

    return callback(compare, _SIGNATURE)
