"""Points as bytes, each with a radius that its true position lies within.

By the triangle inequality, a distance is within e_x + e_q of the distance between the decoded
points. The radius e is the measured quantisation error, widened for every later rounding.

**Euclidean and cosine** use a scale for each point and codes from -63 to 63. Rows store code + 64,
since `vpmaddubsw` multiplies unsigned by signed bytes; a pair of products is at most
2 * 127 * 63, so it never saturates, and a query's accumulators start at -64 times the sum of its
codes. A 16-bit accumulator may wrap while its final sum fits. It sums half the columns of a
`SPAN`, and the scale keeps those codes' norm within 181, so by Cauchy-Schwarz it is within 32,761.

The sweep forms |x|^2 + |q|^2 - 2 x.q in float32, with an error below 9 * 2^-24 * (|x|^2 + |q|^2).
That moves the distance by at most its square root, 7.4e-4 * (|x| + |q|), which `_ROUNDING` exceeds
by enough to cover the embedding's rounding and the few operations that follow.

The scale is finally refitted by least squares, so that a point's error is at right angles to it.

**Manhattan** uses levels from 0 to 255 on a scale common to all points, and radii in that metric.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.matrix import LANES, round_up
from nearkin.search.kernels.memory import Pointer, at, reinterpret, stack
from nearkin.search.kernels.vectors import (
    absolute,
    convert,
    keep,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    rounded,
    splat,
    store,
    total,
    view,
)

QUERIES = 4  # in a tile, beside `simd.ROWS` rows
WIDEST = 1 << 16  # columns up to which these sums fit their types and these roundings hold
SPAN = 128  # columns summed in 16 bits before widening
SQUARE, SCALE, RADIUS, REMAINDER = range(4)

_LARGEST_CODE, _OFFSET = 63, 64
_LARGEST_NORM = 180.9 - 0.5 * math.sqrt(SPAN / 2)  # before rounding, which adds up to 0.5 a code
_SMALLEST_SCALE = 2.0**-60
_ROUNDING = 8e-4
_EPSILON = 2.0**-24


class Codes(NamedTuple):
    """Points in groups, interleaved so that a vector lane is a point."""

    words: NDArray[np.int32]  # (group, word, point), four codes to a word
    terms: NDArray[np.float32]  # (group, SQUARE / SCALE / RADIUS / REMAINDER, point)
    starts: NDArray[np.int32]  # (group, span, point): first accumulator values, for queries only


def allocate(count: int, width: int, group: int) -> Codes:
    groups, words = -(-count // group), round_up(width, LANES) // 4
    raw = np.empty(groups * words * group + 16, np.int32)
    skip = -raw.__array_interface__["data"][0] // 4 % 16  # loads must not straddle cache lines
    spans = -(-width // SPAN) if group == QUERIES else 0
    result = Codes(
        raw[skip : skip - 16 or None].reshape(groups, words, group),
        np.empty((groups, 4, group), np.float32),
        np.zeros((groups, spans, group), np.int32),
    )
    result.words[-1], result.terms[-1] = 0, math.nan  # padding compares false with everything
    return result


@inline
def _square_norm(values: Pointer, width: int) -> float:
    squares, column = splat(np.float32(0), LANES), 0
    while column < width:
        some = load(values, column, LANES)
        squares, column = multiply_add(some, some, squares), column + LANES
    return np.float64(total(squares))


@inline
def _scale(values: Pointer, width: int) -> np.float32:
    first_pair = (lane_numbers(LANES) & 2) < 1
    peaks, heaviest, column = splat(np.float32(0), LANES), np.float32(0), 0
    while column < width:
        squares, end = splat(np.float32(0), LANES), min(column + SPAN, width)
        while column < end:
            some = load(values, column, LANES)
            peaks, squares = maximum(peaks, absolute(some)), multiply_add(some, some, squares)
            column += LANES
        half = total(keep(squares, first_pair, 0))
        heaviest = max(heaviest, max(half, total(squares) - half))
    by_norm = max(math.sqrt(heaviest) / _LARGEST_NORM, _SMALLEST_SCALE)
    return np.float32(max(largest(peaks) / _LARGEST_CODE, by_norm))


@kernel
def encode_scaled(
    points: NDArray[np.float32],
    heads: NDArray[np.float32],
    head_rounding: float,
    doubts: NDArray[np.float32],
    slack: float,
    paired: bool,
    target: Codes,
    first: int,
) -> None:
    """Encode `heads`: the points themselves, or if `head_rounding` > 0 their projections."""
    width, group, spans = heads.shape[1], target.words.shape[2], target.starts.shape[1]
    summing = (points.shape[1] / LANES + 8) * _EPSILON  # relative error of a sum of squares
    first_pair, pair = (lane_numbers(LANES) & 2) < 1, stack(np.int32, 2)
    for i in range(points.shape[0]):
        block, lane = (first + i) // group, (first + i) & (group - 1)
        values, words = at(heads, i * width), at(target.words, block * (width >> 2) * group + lane)
        scale = _scale(values, width)
        inverse = np.float32(1) / scale
        errors, overlap, code_square, column = splat(np.float32(0), LANES), 0.0, 0.0, 0
        while column < width:
            sums = squares = splat(np.float32(0), LANES)  # whole numbers, small enough to be exact
            overlaps = splat(np.float32(0), LANES)
            span, end = column // SPAN, min(column + SPAN, width)
            while column < end:
                some = load(values, column, LANES)
                code = rounded(some * inverse)
                error = multiply_add(code, -scale, some)
                errors, squares = (
                    multiply_add(error, error, errors),
                    multiply_add(code, code, squares),
                )
                sums, overlaps = sums + code, multiply_add(error, code, overlaps)
                stored = convert(code, np.int32) + (0 if spans else _OFFSET)
                store(pair, 0, view(convert(stored, np.int8), np.int32))
                words[(column >> 2) * group], words[((column >> 2) + 1) * group] = pair[0], pair[1]
                column += LANES
            code_square, overlap = code_square + total(squares), overlap + total(overlaps)
            if spans:
                low = -_OFFSET * np.int64(total(keep(sums, first_pair, 0)))
                high = -_OFFSET * np.int64(total(sums)) - low
                start = (low & 0xFFFF) | (high << 16) if paired else low + high
                at(target.starts, (block * spans + span) * group)[lane] = start

        if code_square:  # the least-squares scale, which can only shrink the error
            scale = np.float32(scale + overlap / code_square)
        square = np.float64(scale) * scale * code_square
        radius = math.sqrt(total(errors) * (1 + summing))
        length, remainder = math.sqrt(square) + radius, np.float32(0)
        if head_rounding > 0:
            whole = _square_norm(at(points, i * points.shape[1]), points.shape[1])
            length = math.sqrt(whole * (1 + summing))
            remainder = np.float32(math.sqrt(max(whole - _square_norm(values, width), 0.0)))
            unsure = (head_rounding * (2 + head_rounding) + 3 * summing) * length * length
            across = unsure / max(remainder, math.sqrt(unsure) + _SMALLEST_SCALE)
            along = radius + head_rounding * length
            radius, square = (
                math.sqrt(along * along + across * across),
                square + np.float64(remainder) * remainder,
            )
        terms = at(target.terms, block * 4 * group + lane)
        both = -2.0 if spans else 1.0  # queries carry the -2 of the cross term
        terms[SQUARE * group], terms[SCALE * group] = square, both * scale
        terms[RADIUS * group] = radius + _ROUNDING * (length + radius) + doubts[i] + slack
        terms[REMAINDER * group] = both * remainder


@kernel
def encode_levels(points: NDArray[np.float32], slack: float, target: Codes, first: int) -> None:
    """Eight levels to a 64-bit lane. A group of rows has its even rows first, then its odd ones."""
    width, group = points.shape[1], target.words.shape[2]
    for i in range(points.shape[0]):
        block, lane = (first + i) // group, (first + i) & (group - 1)
        place = lane if group == QUERIES else (lane >> 1) + (lane & 1) * (group >> 1)
        levels = reinterpret(at(target.words, block * (width >> 2) * group + 2 * place), np.uint8)
        errors = sizes = splat(np.float32(0), LANES)
        column = 0
        while column < width:
            some = load(points, i * width + column, LANES)
            level = rounded(minimum(maximum(some, 0), 255))
            errors, sizes = errors + absolute(some - level), sizes + level
            store(levels, column * group, convert(convert(level, np.int32), np.uint8))
            column += LANES
        terms = at(target.terms, block * 4 * group + lane)
        terms[SQUARE * group] = terms[SCALE * group] = terms[REMAINDER * group] = 0
        radius = total(errors) * (1 + (width + 64) * _EPSILON)
        terms[RADIUS * group] = radius + 32 * _EPSILON * total(sizes) + slack
