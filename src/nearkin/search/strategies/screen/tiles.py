"""A `Tile` is all that the screen knows about a CPU: a shape, a packing, a code range, a product.

It compares a few queries with a panel of rows, keeping the sums for `queries` x `blocks` x 16 pairs
in registers. Supporting a new CPU takes one more entry in `TILES`.

From each pair's sum the tile makes a value t, such that the squared distance between the decoded
points is D^2 = t s_x s_q + |x|^2 + |q|^2, with s their scales. Let e_x be a row's radius, and the
margin M a query's reach plus its radius. A row must be a *hit* if D <= M + e_x, and for any w > 0

    (M + e_x)^2 <= (1 + w) M^2 + (1 + 1 / w) e_x^2,

which is tight where w = e_x / M. With one w for the whole tile, rows and queries each have their
own term, and a pair costs two products and a sign. `codes.py` covers the rounding in D^2.
"""

import enum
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
    load,
    maximum,
    minimum,
    multiply_add,
    shift_in_signs,
    splat,
    store,
    total,
)

PANEL = 512  # the most rows that one call compares
RUN = 32  # rows that can be skipped together; no tile has more
MOST_QUERIES = 8
TERMS = 4
SQUARE, SCALE, RADIUS, LENGTH = range(TERMS)
HIT_WORDS = PANEL // 8
_ROUND_UP = np.float32(1 + 2.0**-20)
_LEAST_WEIGHT, _LARGEST_LIMIT = np.float32(2.0**-9), np.float32(3e38)


class Kind(enum.Enum):
    """What a tile sums."""

    DOT = "dot"  # products of codes
    LEVELS = "levels"  # differences of levels
    BITS = "bits"  # bits in common


class CodeRange(NamedTuple):
    """The signed codes that a product multiplies without overflow."""

    largest: int
    offset: int  # added to a row's codes, where the instruction takes one side unsigned
    largest_norm: float  # of the codes that share a 16-bit sum; infinite if sums have 32 bits


# A sum of 65,536 products is at most 127^2 * 2^16 < 2^30. The offset adds 128 times the sum of the
# query's codes, which the accumulator starts by subtracting; on the way it can only wrap.
EIGHT_BITS = CodeRange(127, 128, math.inf)
SIGNED_EIGHT_BITS = CodeRange(127, 0, math.inf)
# A pair of products is at most 2 * 127 * 63, so it never saturates. A 16-bit sum takes 64 of a
# span's 128 columns, and may wrap while its final value fits: with both norms within 181, that is
# within 32,761 by Cauchy-Schwarz. Rounding adds up to 0.5 to each of the 64 codes.
SEVEN_BITS = CodeRange(63, 64, 180.9 - 0.5 * math.sqrt(64))
PAIRED_SPAN = 32  # words
_UNSCALED = CodeRange(0, 0, math.inf)
_BYTE_COUNTER_SPAN = 31  # words, each adding up to 8 to a byte


class Tile(NamedTuple):
    name: str
    kind: Kind
    needs: frozenset[str]  # CPU features
    queries: int
    blocks: int  # of 16 rows
    product: simd.Product
    portable: simd.Product  # the same sums, on any CPU
    codes: CodeRange = _UNSCALED
    span: int = 0  # words summed before the sums must be widened, or 0 for any number

    @property
    def word(self) -> Any:
        """The type of what one step takes from each point."""
        return np.int64 if self.kind is Kind.LEVELS else np.int32

    def words_in(self, code_bytes: int) -> int:
        return -(-code_bytes // np.dtype(self.word).itemsize)

    def for_one_query(self) -> "Tile":
        return self._replace(queries=1, blocks=RUN // LANES)

    def lowered_portably(self) -> "Tile":
        return self._replace(needs=frozenset(), product=self.portable)


_ANY, _AVX2, _ARM = frozenset[str](), frozenset({"avx2"}), frozenset({"dotprod"})
_AVX512 = _AVX2 | {"avx512bw"}
_FOUR, _SIGNED_FOUR = (simd.portable_four_products(signed_rows=each) for each in (False, True))
_TWO, _GAPS = simd.portable_two_products(), simd.portable_differences()
_WORD_COUNTS, _BYTE_COUNTS = simd.shared_bits(32), simd.shared_bits(8)

# fmt: off
TILES = (  # the best of each kind first. A shape leaves a few registers for rows and a query
    Tile("avx512vnni", Kind.DOT, _AVX512 | {"avx512vnni"}, 8, 2, simd.vpdpbusd(512), _FOUR,
         EIGHT_BITS),
    Tile("avx512", Kind.DOT, _AVX512, 8, 2, simd.vpmaddubsw(512), _TWO, SEVEN_BITS, PAIRED_SPAN),
    Tile("vnni", Kind.DOT, _AVX2 | {"avxvnni"}, 6, 1, simd.vpdpbusd(256), _FOUR, EIGHT_BITS),
    Tile("avx2", Kind.DOT, _AVX2, 4, 1, simd.vpmaddubsw(256), _TWO, SEVEN_BITS, PAIRED_SPAN),
    Tile("sdot", Kind.DOT, _ARM, 5, 1, simd.sdot(), _SIGNED_FOUR, SIGNED_EIGHT_BITS),
    Tile("portable", Kind.DOT, _ANY, 4, 1, _TWO, _TWO, SEVEN_BITS, PAIRED_SPAN),
    Tile("avx512", Kind.LEVELS, _AVX512, 8, 1, simd.psadbw(512), _GAPS),
    Tile("avx2", Kind.LEVELS, _AVX2, 2, 1, simd.psadbw(256), _GAPS),
    Tile("portable", Kind.LEVELS, _ANY, 2, 1, _GAPS, _GAPS),
    Tile("avx512vnni", Kind.BITS, _AVX512 | {"avx512vpopcntdq"}, 8, 2, _WORD_COUNTS, _WORD_COUNTS),
    Tile("portable", Kind.BITS, _ANY, 4, 1, _BYTE_COUNTS, _BYTE_COUNTS, span=_BYTE_COUNTER_SPAN),
)
# fmt: on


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
def _query_limits(operands: Operands, limits: Pointer) -> np.float32:
    """Write (1 + w) M^2 - |q|^2 for each query, and return 1 + 1 / w, both rounded up."""
    radii = load(operands.query_terms, RADIUS * MOST_QUERIES, MOST_QUERIES)
    squares = load(operands.query_terms, SQUARE * MOST_QUERIES, MOST_QUERIES)
    margins = load(operands.reaches, 0, MOST_QUERIES) + radii
    finite = margins < math.inf
    ratio = total(keep(radii, finite, 0)) / total(keep(margins, finite, 0))
    weight = ratio if ratio > _LEAST_WEIGHT else _LEAST_WEIGHT  # rows' radii are like the queries'
    found = margins * margins * ((np.float32(1) + weight) * _ROUND_UP) - squares
    store(limits, 0, keep(minimum(found, _LARGEST_LIMIT), margins > -1, -math.inf))
    return (np.float32(1) + np.float32(1) / weight) * _ROUND_UP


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
    blocks, room = tile.blocks, tile.queries * tile.blocks * LANES
    shape = f"{tile.name}_{bool(tile.needs)}_{tile.kind.value}_{tile.queries}x{blocks}"

    @variant(f"{shape}_{finish.__name__}")
    def compare(shared: Pointer) -> int:
        use_features()
        operands = shared[0]
        totals, limits = stack(np.int32, room), stack(np.float32, MOST_QUERIES)
        factor = _query_limits(operands, limits)
        store(operands.hits, 0, splat(np.int64(0), HIT_WORDS))
        block = 0
        while block * LANES < operands.row_count:
            if operands.runs >> (block * LANES // RUN) & 1:
                add_up(operands, at(operands.row_words, block * operands.block_stride), totals)
                test((operands, block, totals, limits, factor))
            block += blocks
        return 0

    return callback(compare, _SIGNATURE)
