"""The one definition of each distance. Every result that a search returns comes from here.

Values are widened to float64, column j goes into lane j mod 8, and the lanes combine as
((0 + 4) + (2 + 6)) + ((1 + 5) + (3 + 7)), with no fused operations. A metric is a step that folds
eight pairs of values into those lanes. Zeros on both sides change no lane, so sparse rows, which
skip them, give the same bits as dense ones.

Where powers leave the range of float64, the sum is taken again over values divided by the largest.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types

from nearkin.search.kernels import packed, whole_numbers
from nearkin.search.kernels.jit import callback, inline, short_loops, variant
from nearkin.search.kernels.matrix import LANES, Matrix, as_matrix, reader
from nearkin.search.kernels.memory import (
    CACHE_LINE,
    Pointer,
    at,
    caller_of,
    prefetch,
    reinterpret,
    stack,
)
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    keep,
    lane_numbers,
    largest,
    load,
    load_where,
    maximum,
    splat,
    total,
)
from nearkin.search.metrics import Metric

Compiled: TypeAlias = Callable[..., Any]
Folding: TypeAlias = Callable[[Compiled], Compiled]

MAX_MAGNITUDE = 1e300  # of a value; leaves room for any sum of differences
_TINY_SUM = 2.0**-900  # above this, terms lost to underflow are far below the sum's last bit
_TINY_SQUARE, _HUGE_SQUARE = 2.0**-500, 2.0**500  # the product of two such stays in range
_PREFETCH_BYTES = 4096


class Row(NamedTuple):
    values: Pointer
    columns: Pointer
    length: int


def _dense_folding(dtype: np.dtype[Any]) -> Folding:
    read, read_some = reader(dtype)

    def folding(step: Compiled) -> Compiled:
        @inline
        def fold(lanes: Any, row: Row, query: Row, setting: Any) -> Any:
            whole = row.length & -LANES
            column = 0
            while column < whole:
                lanes = step(
                    lanes, read(row.values, column), load(query.values, column, LANES), setting
                )
                column += LANES
            if whole < row.length:
                rest = row.length - whole
                tail = load_where(query.values, whole, lane_numbers(LANES) < rest)
                lanes = step(lanes, read_some(row.values, whole, rest), tail, setting)
            return lanes

        return fold

    return lambda step: folding(inline(step))


def _sparse_folding(dtype: np.dtype[Any]) -> Folding:
    stored = dtype.type

    def folding(step: Compiled) -> Compiled:
        @inline
        def fold(lanes: Any, row: Row, query: Row, setting: Any) -> Any:
            values = reinterpret(row.values, stored)
            i = j = 0
            while i < row.length or j < query.length:
                row_column = row.columns[i] if i < row.length else 2**31
                query_column = query.columns[j] if j < query.length else 2**31
                column = min(row_column, query_column)
                a = np.float64(values[i]) if row_column == column else 0.0
                b = query.values[j] if query_column == column else 0.0
                i += row_column == column
                j += query_column == column
                numbers, lane = lane_numbers(LANES), column & (LANES - 1)
                only = (numbers <= lane) & (numbers > lane - 1)
                lanes = step(
                    lanes, keep(splat(a, LANES), only, 0), keep(splat(b, LANES), only, 0), setting
                )
            return lanes

        return fold

    return lambda step: folding(inline(step))


def _chebyshev(folding: Folding) -> Compiled:
    fold = folding(lambda lanes, a, b, _: maximum(lanes, absolute(a - b)))
    return lambda row, query, width, p: largest(fold(splat(0.0, LANES), row, query, p))


def _manhattan(folding: Folding) -> Compiled:
    fold = folding(lambda lanes, a, b, _: lanes + absolute(a - b))
    return lambda row, query, width, p: total(fold(splat(0.0, LANES), row, query, p))


def _hamming(folding: Folding) -> Compiled:
    fold = folding(lambda lanes, a, b, _: keep(lanes + 1, absolute(a - b) > 0, lanes))
    return lambda row, query, width, p: total(fold(splat(0.0, LANES), row, query, p)) / width


def _jaccard(folding: Folding) -> Compiled:
    def step(counts: Any, a: Vector, b: Vector, _: float) -> Any:
        in_a, in_b = absolute(a) > 0, absolute(b) > 0
        both, either = counts
        return keep(both + 1, in_a & in_b, both), keep(either + 1, in_a | in_b, either)

    fold = folding(step)

    def distance(row: Row, query: Row, width: int, p: float) -> float:
        both, either = fold((splat(0.0, LANES), splat(0.0, LANES)), row, query, p)
        return (total(either) - total(both)) / max(total(either), 1.0)

    return distance


def _norm(folding: Folding, power: Compiled, root: Compiled) -> Compiled:
    fold = folding(lambda lanes, a, b, setting: lanes + power((a - b) / setting[0], setting[1]))
    chebyshev = inline(_chebyshev(folding))

    def distance(row: Row, query: Row, width: int, p: float) -> float:
        powers = total(fold(splat(0.0, LANES), row, query, (1.0, p)))
        if powers < _TINY_SUM or powers == math.inf:
            unit = chebyshev(row, query, width, p)
            if unit > 0:
                return unit * root(total(fold(splat(0.0, LANES), row, query, (unit, p))), p)
        return root(powers, p)

    return distance


def _euclidean(folding: Folding) -> Compiled:
    return _norm(folding, inline(lambda x, _: x * x), inline(lambda x, _: math.sqrt(x)))


def _minkowski(folding: Folding) -> Compiled:
    return _norm(folding, inline(lambda x, p: absolute(x) ** p), inline(lambda x, p: x ** (1 / p)))


def _cosine(folding: Folding) -> Compiled:
    def step(sums: Any, a: Vector, b: Vector, units: tuple[float, float]) -> Any:
        a, b = a / units[0], b / units[1]
        return sums[0] + a * b, sums[1] + a * a, sums[2] + b * b

    fold = folding(step)
    fold_peaks = folding(
        lambda peaks, a, b, _: (maximum(peaks[0], absolute(a)), maximum(peaks[1], absolute(b)))
    )

    def distance(row: Row, query: Row, width: int, p: float) -> float:
        zero = splat(0.0, LANES)
        sums = fold((zero, zero, zero), row, query, (1.0, 1.0))
        dot, aa, bb = total(sums[0]), total(sums[1]), total(sums[2])
        if min(aa, bb) < _TINY_SQUARE or max(aa, bb) > _HUGE_SQUARE:
            peaks = fold_peaks((zero, zero), row, query, p)
            units = largest(peaks[0]), largest(peaks[1])
            if max(units[0], units[1]) > MAX_MAGNITUDE:
                return math.nan  # only where values have not been checked, and now they will be
            if units[0] == 0 or units[1] == 0:
                return 1.0 + dot  # dot is zero, or NaN if the other side is not finite
            sums = fold((zero, zero, zero), row, query, units)
            dot, aa, bb = total(sums[0]), total(sums[1]), total(sums[2])
        result = 1.0 - dot / math.sqrt(aa * bb)
        return 0.0 if result < 0 else 2.0 if result > 2 else result

    return distance


def _haversine(folding: Folding) -> Compiled:
    gather = folding(lambda pair, a, b, _: (pair[0] + a, pair[1] + b))

    @inline
    def place(lanes: Vector) -> tuple[float, float]:
        first = lane_numbers(LANES) < 1
        return total(keep(lanes, first, 0)), total(keep(splat(0.0, LANES), first, lanes))

    def distance(row: Row, query: Row, width: int, p: float) -> float:
        pair = gather((splat(0.0, LANES), splat(0.0, LANES)), row, query, p)
        a, b = place(pair[0]), place(pair[1])
        north, east = math.sin(0.5 * (a[0] - b[0])), math.sin(0.5 * (a[1] - b[1]))
        square = north * north + math.cos(a[0]) * math.cos(b[0]) * east * east
        return 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))

    return distance


DEFINITIONS = {
    "euclidean": _euclidean,
    "cosine": _cosine,
    "manhattan": _manhattan,
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "hamming": _hamming,
    "jaccard": _jaccard,
    "haversine": _haversine,
}

_BYTES, _FLOATS, _INDICES = (types.CPointer(t) for t in (types.uint8, types.float64, types.int32))
_ROWS = types.Tuple((_BYTES, types.CPointer(types.int64), _INDICES, types.intp))
_QUERY = types.Tuple((_FLOATS, _INDICES, types.intp, types.float64))
_SIGNATURE = types.intp(*_ROWS, *_QUERY, _INDICES, types.intp, _FLOATS)
_call = caller_of(_SIGNATURE)


def _on_bits(metric: str) -> Compiled:
    definition = packed.definition(metric)

    def distance(row: Row, query: Row, width: int, p: float) -> float:
        words = reinterpret(row.values, np.int64), reinterpret(query.values, np.int64)
        return definition(words[0], words[1], width, p)

    return distance


@functools.cache
def measurer(metric: str, dtype: np.dtype[Any], layout: str) -> Any:
    """The callback behind `measure`, for one metric on "dense", "sparse" or "packed" rows."""
    sparse, itemsize = layout == "sparse", dtype.itemsize
    folding = (_sparse_folding if sparse else _dense_folding)(dtype)
    distance = inline(_on_bits(metric) if layout == "packed" else DEFINITIONS[metric](folding))
    on_bytes = (metric, dtype, layout) == ("euclidean", np.uint8, "dense")
    room = whole_numbers.WIDEST if on_bytes else 1

    @variant(f"{metric}_{dtype}_{layout}")
    def measure_rows(
        raw: Pointer,
        starts: Pointer,
        columns: Pointer,
        width: int,
        query_values: Pointer,
        query_columns: Pointer,
        query_length: int,
        p: float,
        rows: Pointer,
        count: int,
        distances: Pointer,
    ) -> int:
        short_loops()
        query = Row(query_values, query_columns, query_length)
        row_bytes, whole = width * itemsize, stack(np.int32, room)
        is_whole = on_bytes and whole_numbers.take(query_values, width, count, whole)
        # Only scattered rows are fetched ahead: the CPU foresees a run by itself.
        ahead = count if not count or rows[count - 1] - rows[0] == count - 1 else 0
        while not sparse and row_bytes <= CACHE_LINE and ahead < count:
            prefetch(raw, rows[ahead] * row_bytes)
            prefetch(raw, rows[ahead] * row_bytes + row_bytes - 1)
            ahead += 1
        for i in range(count):
            start, length = rows[i] * width, width
            if sparse:
                start, length = starts[rows[i]], starts[rows[i] + 1] - starts[rows[i]]
            else:
                while ahead < count and (ahead - i - 1) * row_bytes < _PREFETCH_BYTES:
                    for byte in range(0, min(row_bytes, _PREFETCH_BYTES) + CACHE_LINE, CACHE_LINE):
                        prefetch(raw, rows[ahead] * row_bytes + min(byte, row_bytes - 1))
                    ahead += 1
            row = Row(at(raw, start * itemsize), at(columns, start if sparse else 0), length)
            if on_bytes and is_whole:
                distances[i] = whole_numbers.euclidean(row.values, whole, width)
            else:
                distances[i] = distance(row, query, width, p)
        return count

    return callback(measure_rows, _SIGNATURE)


class Pairing(NamedTuple):
    """Stored rows, float64 queries in the same layout, and the distance between them."""

    data: Matrix
    queries: Matrix
    address: int
    p: float  # or for packed rows, how many columns they have


def pairing(data: Any, queries: Any, metric: Metric) -> Pairing:
    if isinstance(data, packed.Bits):
        planes, p = packed.planes(queries), float(data.shape[1])
        data, queries, layout = data.words, planes.reshape(len(planes), -1), "packed"
    else:
        p, layout = metric.p, "dense" if isinstance(data, np.ndarray) else "sparse"
    address = measurer(metric.name, data.dtype, layout).address
    return Pairing(as_matrix(data), as_matrix(queries), address, p)


@inline
def measure(pairing: Pairing, query: int, rows: Pointer, count: int, distances: Pointer) -> None:
    """Write the distances from one query to `count` rows."""
    data, queries = pairing.data, pairing.queries
    start, length, first_column = query * queries.width, queries.width, 0
    if queries.starts.size:
        start = first_column = at(queries.starts, query)[0]
        length = at(queries.starts, query)[1] - start
    values = at(reinterpret(at(queries.raw, 0), np.float64), start)
    _call(
        pairing.address,
        (
            at(data.raw, 0),
            at(data.starts, 0),
            at(data.columns, 0),
            data.width,
            values,
            at(queries.columns, first_column),
            length,
            pairing.p,
            rows,
            count,
            distances,
        ),
    )
