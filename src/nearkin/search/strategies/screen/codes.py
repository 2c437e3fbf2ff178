"""Points as bytes, each with a radius that its true position lies within.

By the triangle inequality, a distance is within e_x + e_q of the distance D between the decoded
points. The kernels here code 16 points at a time, one to a lane, and derive each radius where they
compute it. Rows keep that layout; queries are regrouped for the tile.

**Rounding in D.** A tile and the sweep form |x|^2 + |q|^2 - 2 x.q in float32 from an exact integer
product. Let u = 2^-24 and A = |x|^2 + |q|^2, which is at least |2 x.q| and half of D^2. The squares
come with 4 roundings, the product takes 3, and the additions at most 1 + 1 + 2: 11 u A in all. Each
square is stored too small by `SHRINK` = 32 u of itself, so the result is never above D^2, and the
sweep adds 3 `SHRINK` of the squares for an upper bound.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.matrix import aligned, round_up
from nearkin.search.kernels.memory import Pointer, at, reinterpret, stack
from nearkin.search.kernels.shuffles import transpose
from nearkin.search.kernels.simd import LANES
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    convert,
    count_bits,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    rounded,
    splat,
    square_root,
    store,
)
from nearkin.search.strategies.coordinates import Placing, place_members
from nearkin.search.strategies.screen.tiles import (
    LENGTH,
    MOST_QUERIES,
    PAIRED_SPAN,
    RADIUS,
    RUN,
    SCALE,
    SQUARE,
    TERMS,
    CodeRange,
    Tile,
)

WIDEST = 1 << 16  # columns up to which these sums fit their types and these roundings hold
SHRINK = 2.0**-19
UPPER_ROUNDING = np.float32(3 * SHRINK)

_EPSILON = 2.0**-24
_RADIUS_ROUNDING = 1 + 2.0**-18  # in computing it, and in adding it to a distance
_SMALLEST_SCALE = 2.0**-60  # so that the product of two does not underflow
_LARGEST_RADIUS = 2.0**50  # beyond any distance between levels, and a tile can square it
_SPAN = 4 * PAIRED_SPAN  # columns


class Codes(NamedTuple):
    """Points in blocks of 16, interleaved so that a vector lane is a point."""

    words: NDArray[np.int32]  # (block, word, point); a 64-bit word takes two places
    terms: NDArray[np.float32]  # (block, SQUARE / SCALE / RADIUS / LENGTH, point)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.terms.nbytes

    def starting_at(self, position: int) -> "Codes":
        return Codes(self.words[position // LANES :], self.terms[position // LANES :])


class QueryCodes(NamedTuple):
    """Queries in groups of as many as a tile takes."""

    words: NDArray[np.int32]  # (group, word, query)
    starts: NDArray[np.int32]  # (group, span, query)
    terms: NDArray[np.float32]  # (group, term, MOST_QUERIES)


def allocate(count: int, code_bytes: int) -> Codes:
    blocks = round_up(count, RUN) // LANES
    words = aligned((blocks, round_up(code_bytes, 8) // 4, LANES), np.int32)
    terms = aligned((blocks, TERMS, LANES), np.float32)
    return Codes(words, terms)


def pad(rows: Codes, count: int) -> None:
    """Put the places after the last of `count` rows infinitely far from any query."""
    far = np.zeros((TERMS, 1), np.float32)
    far[SQUARE], far[SCALE] = math.inf, 1
    for block in range(count // LANES, len(rows.terms)):
        rows.terms[block, :, max(count - block * LANES, 0) :] = far


def workspace(width: int) -> NDArray[np.float32]:
    """Room for a block of points, by rows and by columns."""
    return aligned((2, LANES, round_up(width, 8)), np.float32)


@inline
def _columns_of(placing: Placing, first: int, room: NDArray[np.float32]) -> tuple[Pointer, Vector]:
    """A block of members' points by columns, and their extra radii."""
    width = room.shape[2]
    points, columns = at(room, 0), at(room, LANES * width)
    count = min(LANES, placing.members.size - first)
    extra_radii = stack(np.float32, LANES)
    store(extra_radii, 0, splat(np.float32(0), LANES))
    place_members(placing, first, count, points, width, extra_radii)
    for i in range(count * width, LANES * width):
        points[i] = 0
    for column in range(0, width, 8):
        transpose(at(points, column), width, at(columns, column * LANES))
    return columns, load(extra_radii, 0, LANES)


@inline
def _scales(columns: Pointer, width: int, codes: CodeRange) -> Vector:
    """The least scale for each point that keeps its codes in range."""
    peaks = heaviest = splat(np.float32(0), LANES)
    for span in range(0, width, _SPAN):
        first_pairs = second_pairs = splat(np.float32(0), LANES)
        for column in range(span, min(span + _SPAN, width), 2):
            a, b = load(columns, column * LANES, LANES), load(columns, (column + 1) * LANES, LANES)
            peaks = maximum(peaks, maximum(absolute(a), absolute(b)))
            first_pairs, second_pairs = second_pairs, first_pairs + multiply_add(a, a, b * b)
        heaviest = maximum(heaviest, maximum(first_pairs, second_pairs))
    by_norm = square_root(heaviest) / codes.largest_norm
    return maximum(maximum(peaks / codes.largest, by_norm), _SMALLEST_SCALE)


@inline
def _quantise(
    columns: Pointer, width: int, scales: Vector, offset: int, words: Pointer
) -> tuple[Vector, Vector, Vector]:
    """Write the codes c. With r what they leave out, returns |r|^2, r.c and |c|^2."""
    inverses = splat(np.float32(1), LANES) / scales
    errors = overlaps = splat(np.float32(0), LANES)
    code_squares = splat(np.int32(0), LANES)
    for word in range(width >> 2):
        packed = splat(np.int32(0), LANES)
        error = overlap = square = splat(np.float32(0), LANES)
        for place in range(4):
            values = load(columns, (4 * word + place) * LANES, LANES)
            code = rounded(values * inverses)
            rest = multiply_add(code * -1, scales, values)
            error = multiply_add(rest, rest, error)
            overlap = multiply_add(rest, code, overlap)
            square = multiply_add(code, code, square)  # a whole number, small enough to be exact
            packed = packed | ((convert(code, np.int32) + offset) & 0xFF) * (1 << 8 * place)
        store(words, word * LANES, packed)
        errors = errors + error
        overlaps = overlaps + overlap
        code_squares = code_squares + convert(square, np.int32)
    return errors, overlaps, convert(code_squares, np.float32)


@kernel
def encode_scaled(
    placing: Placing,
    codes: CodeRange,
    absolute_error: float,
    needed: NDArray[np.float32],
    target: Codes,
    room: NDArray[np.float32],
) -> None:
    """For dot products: signed codes, with a scale for each point.

    Given the scale that each point `needed`, a run's points all take the largest.
    """
    width = room.shape[2]
    for first in range(0, placing.members.size, LANES):
        block = first // LANES
        columns, extra_radii = _columns_of(placing, first, room)
        if needed.size:
            scales = splat(largest(load(needed, first & -RUN, RUN)), LANES)
        else:
            scales = _scales(columns, width, codes)
        words = at(target.words, block * (width >> 2) * LANES)
        errors, overlaps, code_squares = _quantise(columns, width, scales, codes.offset, words)

        if not needed.size:  # least squares only shrinks the error, and leaves it at right angles
            scales = scales + overlaps / maximum(code_squares, 1)
        squares = scales * scales * code_squares
        lengths = square_root(squares)
        # The error as measured, which each of its additions may have rounded down.
        radii = square_root(errors * (1 + (width / 4 + 8) * _EPSILON))
        # Roundings of the point's own size, each at most 2 u of it: its coordinates, the products
        # with the scale above, the new scale, and the sweep's square root and subtraction.
        radii = radii + (lengths + radii) * (16 * _EPSILON)
        radii = (radii + extra_radii + absolute_error) * _RADIUS_ROUNDING

        terms = at(target.terms, block * TERMS * LANES)
        store(terms, SQUARE * LANES, squares * (1 - SHRINK))
        store(terms, SCALE * LANES, scales)
        store(terms, RADIUS * LANES, radii)
        store(terms, LENGTH * LANES, lengths)


@kernel
def measure_points(
    placing: Placing, codes: CodeRange, sizes: NDArray[np.float32], room: NDArray[np.float32]
) -> None:
    """Write each member's squared length, and in a second row the least scale that it needs."""
    for first in range(0, placing.members.size, LANES):
        columns, sums = _columns_of(placing, first, room)[0], splat(np.float32(0), LANES)
        for column in range(placing.width):
            values = load(columns, column * LANES, LANES)
            sums = multiply_add(values, values, sums)
        store(sizes, first, sums)
        store(sizes, sizes.shape[1] + first, _scales(columns, room.shape[2], codes))


@kernel
def encode_levels(
    placing: Placing,
    absolute_error: float,
    target: Codes,
    room: NDArray[np.float32],
) -> None:
    """For manhattan: levels from 0 to 255 on one scale for all points, and radii in that metric."""
    width = room.shape[2]
    for first in range(0, placing.members.size, LANES):
        block = first // LANES
        columns, extra_radii = _columns_of(placing, first, room)
        words = reinterpret(at(target.words, block * (width >> 2) * LANES), np.int64)
        errors = sizes = zeros = splat(np.float32(0), LANES)
        for word in range(width >> 3):
            packed = splat(np.int64(0), LANES)
            for place in range(8):
                values = load(columns, (8 * word + place) * LANES, LANES)
                level = rounded(minimum(maximum(values, 0), 255))
                errors = errors + absolute(values - level)
                sizes = sizes + level
                packed = packed | convert(convert(level, np.int32), np.int64) * (1 << 8 * place)
            store(words, word * LANES, packed)

        # The error as measured, then the roundings of the coordinates and of the distance, which is
        # at most the sum of the two points' sizes.
        radii = errors * (1 + (width + 8) * _EPSILON) + sizes * (32 * _EPSILON)
        radii = (radii + extra_radii + absolute_error) * _RADIUS_ROUNDING
        terms = at(target.terms, block * TERMS * LANES)
        store(terms, SQUARE * LANES, zeros)
        store(terms, SCALE * LANES, zeros + 1)
        store(terms, LENGTH * LANES, zeros)
        store(terms, RADIUS * LANES, minimum(radii, _LARGEST_RADIUS))


@kernel
def encode_bits(planes: NDArray[np.int64], as_sets: bool, target: Codes) -> None:
    """The bits as they are. `planes` may also have each point's cells that are not 0 or 1.

    As sets, a point's length is its size, and only the division rounds. Otherwise the count of
    differing cells is D^2 between points of zeros and ones, and each other cell may add 1 to it.
    """
    short_loops()
    count, plane_count, width = planes.shape
    for i in range(count):
        block, lane = i // LANES, i % LANES
        source = at(planes, i * plane_count * width)
        words = at(target.words, block * 2 * width * LANES + lane)
        ones = others = 0
        for word in range(width):
            words[2 * word * LANES] = source[word]
            words[(2 * word + 1) * LANES] = source[word] >> 32
            ones += count_bits(source[word])
        for word in range(width, plane_count * width):
            others += count_bits(source[word])
        terms = at(target.terms, block * TERMS * LANES + lane)
        terms[SQUARE * LANES] = 0 if as_sets else ones * (1 - SHRINK)
        terms[SCALE * LANES] = 1
        radius = 0 if as_sets else math.sqrt(others) + 16 * _EPSILON * math.sqrt(ones)
        terms[RADIUS * LANES] = (radius + 16 * _EPSILON) * _RADIUS_ROUNDING
        terms[LENGTH * LANES] = ones


class _Regrouping(NamedTuple):
    queries: int
    ints: int  # in a word
    span: int
    offset: int
    paired: int
    scale_factor: float


@inline
def _start(words: Pointer, count: int, offset: int, paired: bool) -> int:
    """What a span's sums start from, to cancel the offset in the rows' codes."""
    first_pairs = second_pairs = 0
    for word in range(count):
        code = reinterpret(at(words, word * LANES), np.int8)
        first_pairs -= offset * (code[0] + code[1])
        second_pairs -= offset * (code[2] + code[3])
    return (first_pairs & 0xFFFF) | (second_pairs << 16) if paired else first_pairs + second_pairs


@kernel
def _regroup(codes: Codes, how: _Regrouping, target: QueryCodes) -> None:
    short_loops()
    width, (_, spans, size) = codes.words.shape[1], target.starts.shape
    for query in range(how.queries):
        block, lane = query // LANES, query % LANES
        group, place = query // size, query % size
        source = at(codes.words, block * width * LANES + lane * how.ints)
        words = at(target.words, group * width * size + place * how.ints)
        for word in range(0, width, how.ints):
            words[word * size] = source[word * LANES]
            words[word * size + how.ints - 1] = source[word * LANES + how.ints - 1]
        for span in range(spans if how.offset else 0):
            length = min(how.span, width - span * how.span)
            start = _start(at(source, span * how.span * LANES), length, how.offset, how.paired > 0)
            target.starts[group, span, place] = start
        for term in range(TERMS):
            target.terms[group, term, place] = codes.terms[block, term, lane]
        target.terms[group, SCALE, place] *= how.scale_factor


@kernel
def find_starts(codes: Codes, offset: int, paired: bool, starts: NDArray[np.int32]) -> None:
    """For queries that stay in blocks, and fit in one span."""
    short_loops()
    width = codes.words.shape[1]
    for query in range(starts.size):
        words = at(codes.words, query // LANES * width * LANES + query % LANES)
        starts[query] = _start(words, width, offset, paired)


def regrouping(
    codes: Codes, count: int, tile: Tile, scale_factor: float
) -> tuple[QueryCodes, Callable[[], None]]:
    """Room for queries as a tile reads them, and what fills it from their codes with no offset."""
    groups, width = -(-count // tile.queries), codes.words.shape[1]
    span, ints = tile.span or width, np.dtype(tile.word).itemsize // 4
    target = QueryCodes(
        np.zeros((groups, width, tile.queries), np.int32),
        np.zeros((groups, -(-width // span), tile.queries), np.int32),
        np.zeros((groups, TERMS, MOST_QUERIES), np.float32),
    )
    how = _Regrouping(count, ints, span, tile.codes.offset, int(tile.span > 0), scale_factor)
    return target, functools.partial(_regroup, codes, how, target)
