"""For a few queries on many rows: float32 dot products, straight from the stored rows.

It builds nothing, and takes little longer than reading the rows once. Let A = |x|^2 + |q|^2,
u = 2^-24, and n the columns over 16. A product or a square has its n + 4 additions and 3 other
roundings, so A - 2 x.q is within (2 n + 18) u A of the true square, and its root adds 4 u A. Under
cosine both sides are made unit vectors, which errs by less. A square too small or too large for
that gives no bound at all.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import BATCH, Job, collect
from nearkin.search.kernels.counters import COMPARED, LISTED
from nearkin.search.kernels.jit import callback, inline, kernel, short_loops, unrolled, variant
from nearkin.search.kernels.matrix import frozen, reader, round_up
from nearkin.search.kernels.memory import Pointer, at, caller_of, prefetch, share, stack
from nearkin.search.kernels.shortlist import Shortlists, Units, shortlists
from nearkin.search.kernels.vectors import (
    bits,
    convert,
    count_bits,
    keep,
    load,
    maximum,
    multiply_add,
    splat,
    square_root,
    store,
    total,
)
from nearkin.search.metrics import Metric, Space
from nearkin.search.strategies import costs
from nearkin.search.strategies.coordinates import ROUND_UP
from nearkin.search.strategies.request import Members, RangeSearch, SearchRequest, Span
from nearkin.search.strategies.strategy import (
    Estimate,
    Plan,
    RowSurvey,
    Strategy,
    Structure,
    Workload,
)

_LANES, _GROUP = 16, 4  # columns and queries at a time
_SUMS, _PRODUCTS = (_GROUP + 1) * _LANES, (_GROUP + 1) * BATCH  # the last is the row's own square
_SMALLEST_SQUARE, _LARGEST_SQUARE = 2.0**-60, 2.0**60
_WIDEST, _QUERY_BLOCK, _AHEAD_BYTES = 1 << 16, 64, 8192

_FLOATS, _INDICES = types.CPointer(types.float32), types.CPointer(types.int32)
_SIGNATURE = types.intp(
    types.CPointer(types.uint8), types.intp, _INDICES, types.intp, *[_FLOATS] * 2
)
_multiply = caller_of(_SIGNATURE)


class _Points(NamedTuple):
    """Queries in float32, and how to multiply them with the rows."""

    values: NDArray[np.float32]  # (group, step of columns, query, column)
    squares: NDArray[np.float32]  # NaN for one that is out of range
    normalise: int
    address: int


@unrolled(_GROUP + 1)
def _add_products(query: int, state: Any) -> None:
    sums, values, queries = state
    others = values if query == _GROUP else load(queries, query * _LANES, _LANES)
    store(sums, query * _LANES, multiply_add(values, others, load(sums, query * _LANES, _LANES)))


@unrolled(_GROUP + 1)
def _hand_over(query: int, state: Any) -> None:
    sums, products = state
    products[query * BATCH] = total(load(sums, query * _LANES, _LANES))
    store(sums, query * _LANES, splat(np.float32(0), _LANES))


@functools.cache
def _multiplier(dtype: np.dtype[Any]) -> Any:
    (read, read_some), itemsize = reader(dtype, _LANES), dtype.itemsize

    @variant(str(dtype))
    def multiply_rows(
        raw: Pointer, width: int, rows: Pointer, count: int, queries: Pointer, products: Pointer
    ) -> int:
        sums, whole = stack(np.float32, _SUMS), width & -_LANES
        for first in range(0, _SUMS, _LANES):
            store(sums, first, splat(np.float32(0), _LANES))
        for i in range(count):
            start = rows[i] * width
            for column in range(0, whole, _LANES):
                prefetch(raw, (start + column) * itemsize + _AHEAD_BYTES)
                values = convert(read(raw, start + column), np.float32)
                _add_products((sums, values, at(queries, column * _GROUP)))
            if whole < width:
                values = convert(read_some(raw, start + whole, width - whole), np.float32)
                _add_products((sums, values, at(queries, whole * _GROUP)))
            _hand_over((sums, at(products, i)))
        return count

    return callback(multiply_rows, _SIGNATURE)


@inline
def _write_bounds(points: _Points, query: int, products: Pointer, bounds: Pointer) -> None:
    """A batch's lower bounds, and then its upper ones."""
    relative = np.float32((points.values.shape[1] + 16) * 2.0**-23)
    for row in range(0, BATCH, _LANES):
        squares = load(products, _GROUP * BATCH + row, _LANES)
        dots = load(products, query % _GROUP * BATCH + row, _LANES)
        in_range = (squares > _SMALLEST_SQUARE) & (squares < _LARGEST_SQUARE)
        if points.normalise:
            dots, squares = dots / square_root(squares), splat(np.float32(1), _LANES)
        both = keep(squares + points.squares[query], in_range, math.nan)
        square, error = multiply_add(dots, -2, both), both * relative
        store(bounds, row, square_root(maximum(square - error, 0)))  # which passes over NaN
        store(bounds, BATCH + row, keep(square_root(square + error), both > 0, math.inf))


@kernel
def _search(
    job: Job, points: _Points, members: Members, lists: Shortlists, start: int, stop: int
) -> None:
    short_loops()
    shared_job, shared_lists, data = share(job), share(lists), job.pairing.data
    products, bounds = stack(np.float32, _PRODUCTS), stack(np.float32, _PRODUCTS)
    count, k = job.found.rows.shape
    for query in range(count):
        shortlist.begin(shared_job, lists, query, query, False)
    for low in range(start, stop, BATCH):
        rows, size = at(members, low), min(BATCH, stop - low)
        for query in range(count):
            if query % _GROUP == 0:
                group = at(points.values, query * points.values.shape[1] * _LANES)
                _multiply(
                    points.address, (at(data.raw, 0), data.width, rows, size, group, products)
                )
            if shortlist.measured(lists, query) > shortlist.patience(k, (stop - start) // 8):
                collect(shared_job, query, rows, size)
                continue
            _write_bounds(points, query, products, bounds)
            hits = bits(load(bounds, 0, BATCH) <= lists.reaches[query]) & ((2 << (size - 1)) - 1)
            job.counts[COMPARED] += size
            job.counts[LISTED] += count_bits(hits)
            columns = bounds, at(bounds, BATCH), rows
            shortlist.offer_marked(shared_job, lists, query, query, hits, columns)
            if shortlist.is_due(lists, query):
                shortlist.settle(shared_job, shared_lists, query, query, False)
    for query in range(count):
        shortlist.settle(shared_job, shared_lists, query, query, True)


def _points(queries: NDArray[np.float64], normalise: bool, address: int) -> _Points:
    count, width = queries.shape
    squares = np.einsum("ij,ij->i", queries, queries)
    in_range = (squares < _LARGEST_SQUARE) & (squares > (_SMALLEST_SQUARE if normalise else -1))
    usable, squares = queries[in_range], np.where(in_range, squares, math.nan)
    if normalise:
        usable, squares = usable / np.sqrt(squares[in_range, None]), squares / squares
    padded = np.zeros((round_up(count, _GROUP), round_up(width, _LANES)), np.float32)
    padded[np.flatnonzero(in_range), :width] = usable
    values = padded.reshape(len(padded) // _GROUP, _GROUP, -1, _LANES).swapaxes(1, 2).copy()
    return _Points(values, squares.astype(np.float32), int(normalise), address)


def _query_work(data: Rows, count: int, batch: int) -> costs.Work:
    rows = count * round_up(batch, _GROUP) / batch
    work = {"products: row": rows, "products: value": rows * data.shape[1]}
    return work | costs.streaming(count * data[0].nbytes, batch)


class Products(Structure):
    def __init__(self, members: Members) -> None:
        self._members = frozen(members)

    def search(self, request: SearchRequest) -> None:
        data, members, batch = request.data, self._members, request.queries.shape[0]
        is_cosine = request.metric.geometry.space is Space.DIRECTION
        units = Units(ROUND_UP, int(is_cosine), math.inf)

        def prepare(queries: Rows) -> RangeSearch:
            points = _points(queries, is_cosine, _multiplier(data.dtype).address)

            def run(job: Job, start: int, stop: int) -> None:
                lists = shortlists(len(queries), request.k, units, burst=BATCH)
                _search(job, points, members, lists, start, stop)

            return run

        seconds = costs.seconds(_query_work(data, len(members), batch))
        request.spread(prepare, Span(len(members), seconds), _QUERY_BLOCK, _QUERY_BLOCK)


class ProductsStrategy(Strategy):
    name = "products"
    filters = False  # it reads every row anyway, and scans where repeats defeat its bounds

    def serves(self, data: Rows, metric: Metric) -> bool:
        is_dense = isinstance(data, np.ndarray) and data.shape[1] <= _WIDEST
        return is_dense and metric.geometry.has_dot_products

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate | None:
        if rival < math.inf and survey.data.nbytes <= 2 * costs.CACHE_BYTES:
            return None  # too little to gain for compiling another kernel
        work = costs.together(
            _query_work(survey.data, survey.count, load.batch),
            costs.measuring(survey.data, survey.metric, load.k, scattered=True),
            {"screen: candidate": costs.candidates(load.k, survey.count)},
            {"result: neighbour": load.k, "screen: call": 1 / load.batch},
        )
        return Estimate({}, work)

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Products:
        return Products(members)
