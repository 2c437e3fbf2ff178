"""For a few queries on many rows: float32 dot products, straight from the stored rows.

It builds nothing, and takes little longer than reading the rows once. Points are taken from a
centre among the queries, since the error grows with their length. Let A = |x|^2 + |q|^2, u = 2^-24,
and n the additions of `dots.py`. A product or a square has 3 other roundings, so A - 2 x.q is
within (2 n + 11) u A of the true square, and comparing it or taking its root adds 4 u A. Under
cosine there is no centre and both sides are made unit vectors, which errs by less than
(2 n + 24) u A in all. A square too small or too large for that gives no bound at all.

Under manhattan, A is the sum of both sides' absolute values, and stands in for their squares. It is
no less than the distance, so rounding the points, the differences and the sum errs by (n + 4) u A.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import dots, shortlist
from nearkin.search.kernels.collector import BATCH, Job, batch_from, collect, is_closed
from nearkin.search.kernels.counters import COMPARED, LISTED
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.memory import Pointer, at, share, stack
from nearkin.search.kernels.shortlist import Shortlists, Units, shortlists
from nearkin.search.kernels.vectors import (
    Vector,
    bits,
    count_bits,
    keep,
    load,
    maximum,
    multiply_add,
    splat,
    square_root,
    store,
)
from nearkin.search.metrics import Metric, Norm, Space
from nearkin.search.strategies import costs
from nearkin.search.strategies.coordinates import ROUND_UP
from nearkin.search.strategies.request import Members, RangeSearch, SearchRequest, Span
from nearkin.search.strategies.strategy import (
    Estimate,
    Plan,
    RowSurvey,
    Strategy,
    Unbuilt,
    Workload,
)

_SMALLEST_SQUARE, _LARGEST_SQUARE = 2.0**-60, 2.0**60
_FARTHEST_CENTRE = 2.0**100  # which float32 holds
_WIDEST, _QUERY_BLOCK = 1 << 16, 64
_SUMS, _BOUNDS = (1 + _QUERY_BLOCK) * BATCH, 2 * BATCH


class _Points(NamedTuple):
    factors: dots.Factors
    squares: NDArray[np.float32]  # NaN for one that is out of range
    normalise: int
    is_manhattan: int


@inline
def _row_terms(points: _Points, sums: Pointer) -> tuple[Vector, Vector]:
    """For a batch, the squares, or NaN where out of range, and what multiplies the products."""
    squares, scales = load(sums, 0, BATCH), splat(np.float32(-2), BATCH)
    in_range = (squares > _SMALLEST_SQUARE) & (squares < _LARGEST_SQUARE)
    if points.normalise:
        squares, scales = splat(np.float32(1), BATCH), scales / square_root(squares)
    return keep(squares, in_range, math.nan), scales


@kernel
def _search(
    job: Job, points: _Points, members: Members, lists: Shortlists, start: int, stop: int
) -> None:
    short_loops()
    shared_job, shared_lists, data = share(job), share(lists), job.pairing.data
    sums, bounds = stack(np.float32, _SUMS), stack(np.float32, _BOUNDS)
    room, (count, k) = stack(np.int32, BATCH), job.found.rows.shape
    relative = np.float32((dots.additions(data.width) + 12) * 2.0**-23)
    patience = shortlist.patience(k, (stop - start) // 8)
    for query in range(count):
        shortlist.begin(shared_job, lists, query, query, False)
    for low in range(start, stop, BATCH):
        rows, size = batch_from(members, low, room), min(BATCH, stop - low)
        dots.multiply(data, rows, size, points.factors, sums)
        squares, scales = _row_terms(points, sums)
        job.counts[COMPARED] += size * count
        for query in range(count):
            both, reach = squares + points.squares[query], lists.reaches[query]
            square = load(sums, (1 + query) * BATCH, BATCH)
            if not points.is_manhattan:
                square, reach = multiply_add(square, scales, both), reach * reach
            least = multiply_add(both, -relative, square)
            hits = ~bits(least > reach) & ((2 << (size - 1)) - 1)  # which NaN is among
            if not hits or is_closed(shared_job, query, rows[0]):  # members ascend
                continue
            if shortlist.measured(lists, query) > patience:
                collect(shared_job, query, rows, size)
                continue
            least, most = maximum(least, 0), multiply_add(both, relative, square)
            if not points.is_manhattan:
                least, most = square_root(least), square_root(most)
            store(bounds, 0, least)
            store(bounds, BATCH, keep(most, both > 0, math.inf))
            job.counts[LISTED] += count_bits(hits)
            columns = bounds, at(bounds, BATCH), rows
            shortlist.offer_marked(shared_job, lists, query, query, hits, columns)
            if shortlist.is_due(lists, query):
                shortlist.settle(shared_job, shared_lists, query, query, False)
    for query in range(count):
        shortlist.settle(shared_job, shared_lists, query, query, True)


def _is_cosine(metric: Metric) -> bool:
    return metric.geometry.space is Space.DIRECTION


def _is_manhattan(metric: Metric) -> bool:
    return metric.geometry.norm is Norm.SUM


def _centre(queries: NDArray[np.float64]) -> NDArray[np.float64]:
    """The median of three, which one outlier does not move."""
    a, b, c = queries[0], queries[len(queries) // 2], queries[-1]
    median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.maximum(np.minimum(median, _FARTHEST_CENTRE), -_FARTHEST_CENTRE)


def _points(queries: NDArray[np.float64], metric: Metric, dtype: np.dtype[Any]) -> _Points:
    normalise, is_manhattan = _is_cosine(metric), _is_manhattan(metric)
    centre = np.zeros(1) if normalise else _centre(queries).astype(dots.centre_type(dtype))
    queries = queries - centre
    squares = np.einsum("ij,ij->i", queries, np.sign(queries) if is_manhattan else queries)
    in_range = (squares < _LARGEST_SQUARE) & (squares > (_SMALLEST_SQUARE if normalise else -1))
    if not in_range.all():
        queries[~in_range], squares[~in_range] = 0, math.nan
    if normalise:
        queries, squares = queries / np.sqrt(squares[:, None]), squares / squares
    factors = dots.factors(queries, centre, dtype, is_manhattan)
    return _Points(factors, squares.astype(np.float32), int(normalise), int(is_manhattan))


def _query_work(data: Rows, metric: Metric, count: int, batch: int) -> costs.Work:
    pairs, passes = count * round_up(batch, dots.GROUP) / batch, -(-batch // _QUERY_BLOCK)
    unit = "products: difference" if _is_manhattan(metric) else "products: value"
    work = {"products: row": pairs, unit: pairs * data.shape[1]}
    work["products: turned value"] = count * data.shape[1] * passes / batch
    return work | costs.streaming(count * data.shape[1] * data.itemsize, batch)


def products_work(data: Rows, metric: Metric, count: int, load: Workload) -> costs.Work:
    work = _query_work(data, metric, count, load.batch)
    work |= costs.measuring(data, metric, load.k, scattered=True)
    work["products: candidate"] = costs.candidates(load.k, count)
    work["products: call"] = -(-load.batch // _QUERY_BLOCK) / load.batch
    return work


class Products(Unbuilt):
    def search(self, request: SearchRequest) -> None:
        data, members, batch = request.data, self._members, request.queries.shape[0]
        units = Units(ROUND_UP, int(_is_cosine(request.metric)), math.inf)

        def prepare(queries: Rows) -> RangeSearch:
            points = _points(queries, request.metric, data.dtype)

            def run(job: Job, start: int, stop: int) -> None:
                lists = shortlists(len(queries), request.k, units, burst=BATCH)
                _search(job, points, members, lists, start, stop)

            return run

        count = self._count(request)
        span = Span(count, costs.seconds(_query_work(data, request.metric, count, batch)))
        request.spread(prepare, span, _QUERY_BLOCK, _QUERY_BLOCK)


class ProductsStrategy(Strategy):
    name = "products"
    filters = False  # it reads every row anyway, and scans where repeats defeat its bounds

    def serves(self, data: Rows, metric: Metric) -> bool:
        is_dense = isinstance(data, np.ndarray) and data.shape[1] <= _WIDEST
        return is_dense and (metric.geometry.has_dot_products or _is_manhattan(metric))

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate:
        return Estimate({}, products_work(survey.data, survey.metric, survey.count, load))

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Products:
        return Products(members)
