"""The screen's loop for many queries on narrow rows: bound every run, then screen those in reach.

Every run of a long stretch is bounded before any row is listed, so a query's reach is nearly final
by then, and it lists little more than its k neighbours.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import Job, collect_run
from nearkin.search.kernels.counters import ABANDONED, COMPARED, LISTED
from nearkin.search.kernels.jit import inline, kernel, routine, short_loops
from nearkin.search.kernels.memory import Pointer, at, prefetch, reinterpret, share, stack
from nearkin.search.kernels.shortlist import Shortlists
from nearkin.search.kernels.simd import LANES
from nearkin.search.kernels.vectors import (
    Vector,
    bits,
    count_bits,
    differs,
    keep,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)
from nearkin.search.strategies.request import Members
from nearkin.search.strategies.screen import run_bounds
from nearkin.search.strategies.screen.codes import UPPER_ROUNDING, Codes
from nearkin.search.strategies.screen.run_bounds import GROUP, PAIRS, RunOperands, query_term
from nearkin.search.strategies.screen.tiles import RADIUS, RUN, SQUARE, TERMS

LARGEST_K = 128

_BUCKETS = 4  # at least, for each neighbour, so that few neighbours share one
_SUMS = _BUCKETS * LARGEST_K * GROUP
_BISECTIONS = 9
_MARKED = 64  # runs at a time
_PAIR_ROOM, _PAIR_VALUES = PAIRS + GROUP, (PAIRS + GROUP) * RUN


class RunScreening(NamedTuple):
    """Coded rows in runs, a block of coded queries, and how to compare them."""

    rows: Codes
    run_terms: NDArray[np.float32]
    members: Members
    queries: Codes
    starts: NDArray[np.int32]  # of each query's sums
    words: int
    bounding: int  # the addresses of the two callbacks
    comparing: int


class _Visit(NamedTuple):
    """A group of queries in a stretch of runs."""

    job: Pointer
    screening: Pointer
    lists: Pointer
    operands: Pointer
    first_query: int
    low: int  # the stretch's positions
    high: int
    most_measured: int  # beyond which a query has whole runs measured


@inline
def _operands(screening: RunScreening, low: int, first_query: int) -> RunOperands:
    stride = screening.rows.words.shape[1] * LANES
    return RunOperands(
        at(screening.rows.words, low // LANES * stride),
        at(screening.rows.terms, low * TERMS),
        at(screening.run_terms, low // RUN * TERMS),
        stride,
        screening.words,
        at(screening.queries.words, first_query // LANES * stride),
        at(screening.queries.terms, first_query * TERMS),
        at(screening.starts, first_query),
    )


@inline
def _near_kth(sums: Pointer, buckets: int, k: int) -> Vector:
    """For each query, a bound on k of its buckets and few more."""
    low, high = load(sums, 0, GROUP), splat(np.float32(math.inf), GROUP)
    for first in range(0, buckets - k + 1, k):  # the largest of any k is such a bound
        most = load(sums, first * GROUP, GROUP)
        for bucket in range(first, first + k):
            some = load(sums, bucket * GROUP, GROUP)
            low, most = minimum(low, some), maximum(most, some)
        high = minimum(high, most)
    for _ in range(_BISECTIONS):
        middle, within = (low + high) * 0.5, splat(np.int32(0), GROUP)
        for bucket in range(buckets):
            within = keep(within + 1, load(sums, bucket * GROUP, GROUP) <= middle, within)
        low, high = keep(middle, within < k, low), keep(high, within < k, middle)
    return high


@inline
def _bound_stretch(visit: _Visit, least_squares: Pointer, radii: Pointer) -> None:
    """Bound each run for each query, and bring their reaches in. Also writes their radii."""
    operands, (count, k) = visit.operands[0], visit.job[0].found.rows.shape
    sums, buckets = stack(np.float32, _SUMS), 1
    while buckets < _BUCKETS * k:
        buckets *= 2
    for bucket in range(buckets):
        store(sums, bucket * GROUP, splat(np.float32(math.inf), GROUP))
    runs = (visit.high - visit.low + RUN - 1) // RUN
    arguments = visit.operands, runs, least_squares, reinterpret(sums, np.int32), buckets
    run_bounds.bound_runs(visit.screening[0].bounding, arguments)

    squares, reaches = stack(np.float32, GROUP), stack(np.float32, GROUP)
    for first in range(0, GROUP, LANES):
        store(squares, first, load(operands.query_terms, first * TERMS + SQUARE * LANES, LANES))
        store(radii, first, load(operands.query_terms, first * TERMS + RADIUS * LANES, LANES))
    kth = _near_kth(sums, buckets, k)
    store(reaches, 0, run_bounds.reaches_from(kth, load(squares, 0, GROUP), load(radii, 0, GROUP)))
    for query in range(min(GROUP, count - visit.first_query)):
        shortlist.limit_reach(visit.lists[0], visit.first_query + query, reaches[query])


@inline
def _list_run(visit: _Visit, run: int, place: int, least_squares: Pointer) -> None:
    """List a run's rows that are in reach of the query at a place in the group."""
    job, lists, operands = visit.job, visit.lists[0], visit.operands[0]
    query, low = visit.first_query + place, visit.low + run * RUN
    members, count = at(visit.screening[0].members, low), min(RUN, visit.high - low)
    if shortlist.measured(lists, query) > visit.most_measured:
        collect_run(job, query, members, count)
        return
    radius, own_radius = (
        operands.run_terms[run * TERMS + RADIUS],
        query_term(operands, place, RADIUS),
    )
    limit = run_bounds.limits_for(at(lists.reaches, query)[0] + own_radius, radius)
    hits = bits(load(least_squares, 0, RUN) <= limit) & ((1 << count) - 1)
    job[0].counts[LISTED] += count_bits(hits)
    while hits:
        row = lowest_bit(hits)
        hits &= hits - 1
        square = operands.row_terms[((2 * run + (row >> 4)) * TERMS + SQUARE) * LANES + (row & 15)]
        least = max(least_squares[row], np.float32(0))
        most = least + (square + query_term(operands, place, SQUARE)) * UPPER_ROUNDING
        upper = np.sqrt(most) + (radius + own_radius)
        shortlist.add(lists, query, np.sqrt(least) - (radius + own_radius), upper, members[row])
        if shortlist.can_tighten(job):
            shortlist.tighten(lists, query, upper)
    if shortlist.is_due(lists, query):
        shortlist.settle(job, visit.lists, query, query, False)
        job[0].counts[ABANDONED] += shortlist.measured(lists, query) > visit.most_measured


@routine
def _list_pairs(shared: Pointer, pairs: Pointer, count: int) -> None:
    short_loops()
    visit, least_squares = shared[0], stack(np.float32, _PAIR_VALUES)
    arguments = visit.operands, pairs, count, least_squares
    run_bounds.compare_runs(visit.screening[0].comparing, arguments)
    for pair in range(count):
        run, place = pairs[pair] >> 5, pairs[pair] & (GROUP - 1)
        _list_run(visit, run, place, at(least_squares, pair * RUN))


@inline
def _list_stretch(visit: _Visit, least_squares: Pointer, radii: Pointer) -> None:
    """Gather the pairs of a run and a query that are in reach, and list them some at a time."""
    shared, operands = share(visit), visit.operands[0]
    marks, pairs, count = stack(np.int32, _MARKED), stack(np.int32, _PAIR_ROOM), 0
    runs = (visit.high - visit.low + RUN - 1) // RUN
    for first in range(0, runs, _MARKED):
        margins = load(visit.lists[0].reaches, visit.first_query, GROUP) + load(radii, 0, GROUP)
        store(marks, 0, splat(np.int32(0), _MARKED))
        for run in range(first, min(first + _MARKED, runs)):
            limits = run_bounds.limits_for(margins, operands.run_terms[run * TERMS + RADIUS])
            marks[run - first] = bits(load(least_squares, run * GROUP, GROUP) <= limits)
        marked = bits(differs(load(marks, 0, _MARKED), 0))
        while marked:
            run = first + lowest_bit(marked)
            marked &= marked - 1
            for row in (0, LANES):
                prefetch(visit.screening[0].members, visit.low + run * RUN + row)
            places = marks[run - first] & 0xFFFFFFFF
            while places:
                pairs[count] = run * GROUP + lowest_bit(places)
                places &= places - 1
                count += 1
            if count >= PAIRS:
                _list_pairs(shared, pairs, count)
                count = 0
    _list_pairs(shared, pairs, count)


@kernel
def sweep_runs(
    job: Job,
    screening: RunScreening,
    lists: Shortlists,
    least_squares: NDArray[np.float32],
    start: int,
    stop: int,
) -> None:
    """Offer every query the rows at positions `start` to `stop`. There must be no rules.

    `least_squares` is room for a stretch, by (run, query).
    """
    short_loops()
    shared = share(job), share(screening), share(lists)
    (count, k), stretch = job.found.rows.shape, least_squares.shape[0] * RUN
    radii = stack(np.float32, GROUP)
    for query in range(count):
        shortlist.begin(shared[0], lists, query, query, shortlist.can_tighten(shared[0]))
    for low in range(start, stop, stretch):
        high = min(low + stretch, stop)
        for first in range(0, count, GROUP):
            operands = share(_operands(screening, low, first))
            most_measured = shortlist.patience(k, (high - start) // 4)
            visit = _Visit(*shared, operands, first, low, high, most_measured)
            _bound_stretch(visit, at(least_squares, 0), radii)
            _list_stretch(visit, at(least_squares, 0), radii)
    job.counts[COMPARED] += count * (stop - start)
    for query in range(count):
        shortlist.settle(shared[0], shared[2], query, query, True)
