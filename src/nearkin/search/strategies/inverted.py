"""An inverted index for sparse rows: each query visits only the columns that it has.

Dot products are summed in float32, a cache-sized block of rows at a time. With n the query's
non-zeros and A = |x|^2 + |q|^2, the square A - 2 x.q is within (n + 16) * 2^-23 * A of the truth,
which gives both bounds. Under cosine, rows are unit vectors, and a zero row counts as one at right
angles to all others. Columns that many rows have are kept dense, where vectors sum them faster.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, is_sparse
from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import Job, admits, collect, most_wanted
from nearkin.search.kernels.counters import COMPARED, LISTED
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.memory import Pointer, at, share, stack
from nearkin.search.kernels.shortlist import Shortlists, Units, shortlists
from nearkin.search.kernels.vectors import (
    bits,
    count_bits,
    load,
    lowest_bit,
    multiply_add,
    splat,
    store,
)
from nearkin.search.metrics import Metric, Space
from nearkin.search.strategies import coordinates, costs
from nearkin.search.strategies.request import Members, RangeSearch, SearchRequest, Span
from nearkin.search.strategies.strategy import (
    Estimate,
    Plan,
    RowSurvey,
    Strategy,
    Structure,
    Workload,
)

_LANES, _BLOCK = 32, 4096
_COMMON = 10  # a column is kept dense if 1 row in this many has it
_RARE = 2  # times k: if no column of a query has this many rows, few rows overlap it
_QUERY_BLOCK = 512


class Postings(NamedTuple):
    starts: NDArray[np.int64]  # of each column's postings
    positions: NDArray[np.int32]
    weights: NDArray[np.float32]
    dense_row: NDArray[np.int32]  # of each column in `dense`, or -1
    dense: NDArray[np.float32]
    squares: NDArray[np.float32]
    members: Members


class Terms(NamedTuple):
    """Queries, with their columns numbered as in `Postings`, or -1 where no row has them."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int64]
    weights: NDArray[np.float32]
    squares: NDArray[np.float32]
    error: float
    rare: int = 0


@inline
def _first_from(positions: Pointer, low: int, high: int, start: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if positions[middle] < start else (low, middle)
    return low


@inline
def _accumulate(
    index: Postings, terms: Terms, query: int, cursors: Pointer, sums: Pointer, low: int, high: int
) -> None:
    """Add to `sums` the query's products with rows `low` to `high`."""
    positions, weights, shifted = at(index.positions, 0), at(index.weights, 0), at(sums, -low)
    for term in range(terms.starts[query], terms.starts[query + 1]):
        column, weight = terms.columns[term], terms.weights[term]
        if column < 0:
            continue
        if index.dense_row[column] >= 0:
            values, i = at(index.dense, index.dense_row[column] * index.dense.shape[1]), low
            while i < high:
                store(
                    shifted,
                    i,
                    multiply_add(load(values, i, _LANES), weight, load(shifted, i, _LANES)),
                )
                i += _LANES
            continue
        i, end = cursors[term], index.starts[column + 1]
        while i < end and positions[i] < high:
            shifted[positions[i]] += weight * weights[i]
            i += 1
        cursors[term] = i


@inline
def _collect_rare(
    job: Pointer, index: Postings, terms: Terms, query: int, cursors: Pointer, start: int, stop: int
) -> None:
    """Cosine, for a query that shares columns with few rows.

    All other rows are at exactly 1, which no bound could tell apart, so only the first few matter.
    """
    wanted, position, row = most_wanted(job[0].found), start, stack(np.int32, 1)
    while position < stop:
        shared = stop
        for term in range(terms.starts[query], terms.starts[query + 1]):
            column = terms.columns[term]
            if column >= 0 and cursors[term] < index.starts[column + 1]:
                cursors[term] += index.positions[cursors[term]] < position
                if cursors[term] < index.starts[column + 1]:
                    shared = min(shared, index.positions[cursors[term]])
        position = position if wanted else shared
        if position < stop:
            row[0] = index.members[position]
            wanted -= position < shared and admits(job[0].rules, query, row[0])
            collect(job, query, row, 1)
        position += 1


@inline
def _seek(index: Postings, terms: Terms, query: int, cursors: Pointer, start: int) -> int:
    """Set the query's cursors at position `start`, and return the length of its longest column."""
    longest = 0
    for term in range(terms.starts[query], terms.starts[query + 1]):
        column = terms.columns[term]
        if column >= 0:
            first, end = index.starts[column], index.starts[column + 1]
            cursors[term] = (
                _first_from(at(index.positions, 0), first, end, start) if start else first
            )
            longest = max(longest, end - first)
    return longest


@inline
def _list_block(
    job: Pointer, shared: Pointer, index: Postings, terms: Terms, query: int, block: tuple
) -> None:
    """List the rows in reach, given the block's `(sums, low, high)`, and clear its sums."""
    lists, (sums, low, high) = shared[0], block
    relative = (terms.starts[query + 1] - terms.starts[query] + 16) * 2.0**-23
    shrink = np.float32(1 - relative)
    own = np.float32(terms.squares[query] * (1 - relative))
    near = stack(np.float32, _LANES)
    limit = np.float32((lists.reaches[0] + terms.error) ** 2)
    job[0].counts[COMPARED] += high - low
    for i in range(low, high, _LANES):
        least = multiply_add(load(index.squares, i, _LANES), shrink, own)
        least = multiply_add(load(sums, i - low, _LANES), -2, least)
        store(sums, i - low, splat(np.float32(0), _LANES))
        hits = bits(least <= limit)
        if not hits:
            continue
        job[0].counts[LISTED] += count_bits(hits)
        store(near, 0, least)
        while hits:
            hit = lowest_bit(hits)
            hits &= hits - 1
            square = max(near[hit], 0.0)
            spread = 2.5 * relative * (at(index.squares, i)[hit] + terms.squares[query])
            bounds = math.sqrt(square) - terms.error, math.sqrt(square + spread) + terms.error
            shortlist.offer(job, lists, 0, query, bounds, at(index.members, i)[hit])
        if shortlist.is_due(lists, 0):
            shortlist.settle(job, shared, 0, query, False)
            limit = np.float32((lists.reaches[0] + terms.error) ** 2)


@kernel
def _search(
    job: Job,
    index: Postings,
    terms: Terms,
    cursor_room: NDArray[np.int64],
    lists: Shortlists,
    start: int,
    stop: int,
) -> None:
    shared_job, shared_lists = share(job), share(lists)
    sums, cursors = stack(np.float32, _BLOCK), at(cursor_room, 0)
    for i in range(_BLOCK):
        sums[i] = 0
    for query in range(job.found.rows.shape[0]):
        if _seek(index, terms, query, cursors, start) < terms.rare:
            _collect_rare(shared_job, index, terms, query, cursors, start, stop)
            continue
        shortlist.begin(shared_job, lists, 0, query, False)
        for low in range(start, stop, _BLOCK):
            high = min(low + _BLOCK, stop)
            _accumulate(index, terms, query, cursors, sums, low, high)
            _list_block(shared_job, shared_lists, index, terms, query, (sums, low, high))
        shortlist.settle(shared_job, shared_lists, 0, query, True)


def _query_work(survey: RowSurvey) -> costs.Work:
    """For a query like the stored rows."""
    sample = coordinates.sample_of(survey.members, 256)
    counts = np.unique(survey.data[sample].indices, return_counts=True)[1]
    share_of_rows = np.minimum((counts - 1) / len(sample), 1 / _COMMON)
    postings = survey.count * float(counts @ share_of_rows) / len(sample)
    return {"inverted: query": 1, "inverted: row": survey.count, "inverted: posting": postings}


class Inverted(Structure):
    def __init__(self, data: Rows, members: Members, metric: Metric, seconds: float) -> None:
        from scipy.sparse import csr_array

        self._cosine, self._seconds = metric.geometry.space is Space.DIRECTION, seconds
        rows = data if len(members) == data.shape[0] else data[members]
        self._scale = (
            1.0
            if self._cosine
            else coordinates.scale_for(np.abs(rows.data[:: rows.nnz // 999 + 1]))
        )
        self._longest = int(np.diff(rows.indptr).max())
        # Hashed features can have far more columns than values; then number only those in use.
        self._used = np.unique(np.append(rows.indices, 0)) if rows.shape[1] > 4 * rows.nnz else None
        terms = self._terms(rows)
        shape = len(members), rows.shape[1] if self._used is None else len(self._used)
        by_column = csr_array((terms.weights, terms.columns, terms.starts), shape).tocsc()

        common = np.flatnonzero(np.diff(by_column.indptr) > len(members) // _COMMON)
        dense_row = np.full(shape[1], -1, np.int32)
        dense_row[common] = np.arange(len(common))
        dense = np.zeros((len(common), round_up(len(members), _LANES)), np.float32)
        dense[:, : len(members)] = by_column[:, common].T.toarray()
        squares = np.full(dense.shape[1], math.nan, np.float32)  # padding is never near
        squares[: len(members)] = terms.squares
        starts, positions = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32)
        self._postings = Postings(
            starts, positions, by_column.data, dense_row, dense, squares, members
        )

    def _terms(self, rows: Rows) -> Terms:
        starts, lengths = rows.indptr.astype(np.int64), np.diff(rows.indptr)

        def per_row(combine: Any, values: NDArray[np.float64]) -> NDArray[np.float64]:
            result = np.zeros(len(lengths))
            result[lengths > 0] = combine.reduceat(values, starts[:-1][lengths > 0])
            return result

        values, error = rows.data.astype(np.float64), coordinates.UNDERFLOW
        if self._cosine:
            values /= np.repeat(per_row(np.maximum, np.abs(values)), lengths)
            values /= np.repeat(np.sqrt(per_row(np.add, values * values)), lengths)
            squares = np.ones(len(lengths))
            error += coordinates.chord_error(self._longest + int(lengths.max()))
        else:
            largest = coordinates.CLAMP / self._scale
            values = np.clip(values, -largest, largest) * self._scale
            squares = per_row(np.add, values * values)
        columns = rows.indices.astype(np.int64)
        if self._used is not None:
            places = np.searchsorted(self._used, columns, side="right") - 1
            columns = np.where(self._used[places] == columns, places, -1)
        return Terms(starts, columns, values.astype(np.float32), squares.astype(np.float32), error)

    def gains_from_a_radius(self, request: SearchRequest) -> bool:
        return True

    def search(self, request: SearchRequest) -> None:
        units = Units(self._scale * coordinates.ROUND_UP, int(self._cosine), coordinates.TRUSTED)

        def prepare(queries: Rows) -> RangeSearch:
            terms = self._terms(queries)._replace(rare=_RARE * request.k if self._cosine else 0)

            def run(job: Job, start: int, stop: int) -> None:
                cursors, lists = (
                    np.empty_like(terms.columns),
                    shortlists(1, request.k, units, burst=_LANES),
                )
                _search(job, self._postings, terms, cursors, lists, start, stop)

            return run

        count = len(self._postings.members)
        request.spread(prepare, Span(count, self._seconds, _LANES), _QUERY_BLOCK)


class InvertedStrategy(Strategy):
    name = "inverted"

    def serves(self, data: Rows, metric: Metric) -> bool:
        return is_sparse(data) and metric.geometry.has_dot_products

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate:
        values = survey.data.nnz * survey.count / survey.data.shape[0]
        searching = survey.learn(_query_work) | {"inverted: call": 1 / load.batch}
        searching |= costs.measuring(survey.data, survey.metric, load.k, scattered=True)
        return Estimate({"inverted: build": 1, "inverted: value": values}, searching)

    def footprint(self, survey: RowSurvey, plan: Plan) -> float:
        return survey.count * (4 + 16 * survey.data.nnz / survey.data.shape[0])

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Inverted:
        seconds = costs.seconds(survey.learn(_query_work))
        return Inverted(survey.data, members, survey.metric, seconds)
