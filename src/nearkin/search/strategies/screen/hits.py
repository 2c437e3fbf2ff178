"""One panel of rows and one group of queries: a tile marks the hits, and they become candidates.

A hit's distance is within e_x + e_q of D, the distance between the decoded points. Two things
change that:

- With a projection, the length r of what it leaves out is one more coordinate. D^2 includes
  (r_x - r_q)^2, which keeps the lower bound, and the upper bound adds 4 r_x r_q to make that
  (r_x + r_q)^2.
- Where each error is at right angles to its own point, the true square is at least
  D^2 - 2 e_x |q| - 2 e_q |x|, and at most D^2 + 2 e_x |q| + 2 e_q |x| + (e_x + e_q)^2. Those are
  tighter where rows are farther from each other than from the centre, as in wide noisy data.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import NOBODY, UNKNOWN, audience, group_of, is_restricted
from nearkin.search.kernels.counters import LISTED
from nearkin.search.kernels.jit import inline, routine, short_loops
from nearkin.search.kernels.memory import Pointer, at, reinterpret, share, stack
from nearkin.search.kernels.simd import LANES
from nearkin.search.kernels.vectors import (
    Vector,
    bits,
    convert,
    count_bits,
    differs,
    keep,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    splat,
    square_root,
    store,
    total,
)
from nearkin.search.strategies.request import Members
from nearkin.search.strategies.screen.codes import UPPER_ROUNDING, Codes, QueryCodes
from nearkin.search.strategies.screen.comparing import HIT_WORDS, Operands, call_tile
from nearkin.search.strategies.screen.regions import Regions
from nearkin.search.strategies.screen.tiles import (
    LENGTH,
    MOST_QUERIES,
    PANEL,
    RADIUS,
    RUN,
    SCALE,
    SQUARE,
    TERMS,
)

ALL_RUNS = (1 << PANEL // RUN) - 1
PADDED_PANEL = PANEL + LANES

_ANGLE_ROUNDING = np.float32(2.0**-16)  # of |x|^2 + |q|^2, as no angle is exactly right
_MINIMA = 2 * LANES
_PADDED_MINIMA = _MINIMA + LANES


class Screening(NamedTuple):
    """Coded rows, a block of coded queries, and how to compare them."""

    rows: Codes
    members: Members
    queries: QueryCodes
    regions: Regions
    tile: int  # its address
    words: int
    panel: int  # rows that stay in cache while the queries pass
    stretch: int  # rows that are read in order, a multiple of `panel`
    at_right_angles: int
    remainder_weight: np.float32  # 4 with a projection, and otherwise 0


class Sweep(NamedTuple):
    """What the steps of one sweep share."""

    job: Pointer
    screening: Pointer
    lists: Pointer
    values: Pointer
    hits: Pointer
    audiences: Pointer  # of a panel's rows, and then that panel's first position
    abandoned: Pointer  # for each group, a bit for each query that is left to the scan


@inline
def compare_panel(
    tile: int,
    words: int,
    rows: Codes,
    part: tuple[int, int, int],
    queries: QueryCodes,
    group: int,
    reaches: Pointer,
    outputs: tuple[Pointer, Pointer],
) -> None:
    """Run a tile. `part` is the first position, the one after the last, and a bit for each run."""
    low, high, runs = part
    block_stride = rows.words.shape[1] * LANES
    _, spans, size = queries.starts.shape
    operands = Operands(
        at(rows.words, (low >> 4) * block_stride),
        at(rows.terms, low * TERMS),
        block_stride,
        high - low,
        runs,
        words,
        at(queries.words, group * queries.words.shape[1] * size),
        at(queries.starts, group * spans * size),
        at(queries.terms, group * TERMS * MOST_QUERIES),
        reaches,
        outputs[0],
        outputs[1],
    )
    call_tile(tile, (share(operands),))


def _bounding(lanes: int) -> Callable[..., Any]:
    @inline
    def bounds(state: Sweep, group: int, low: int, place: int, row: int) -> tuple[Vector, Vector]:
        """Lower and upper bounds from a group's query to a panel's rows, from `row` on."""
        screening = state.screening[0]
        query = at(screening.queries.terms, group * TERMS * MOST_QUERIES + place)
        terms = at(screening.rows.terms, (low + (row & -LANES)) * TERMS + (row & (LANES - 1)))
        radii, query_radius = load(terms, RADIUS * LANES, lanes), query[RADIUS * MOST_QUERIES]
        lengths, query_length = load(terms, LENGTH * LANES, lanes), query[LENGTH * MOST_QUERIES]
        squares = load(terms, SQUARE * LANES, lanes) + query[SQUARE * MOST_QUERIES]
        scales = load(terms, SCALE * LANES, lanes) * query[SCALE * MOST_QUERIES]
        values = load(state.values, place * PANEL + row, lanes)

        least = maximum(multiply_add(values, scales, squares), 0)
        most = multiply_add(squares, UPPER_ROUNDING, least)
        most = multiply_add(lengths, screening.remainder_weight * query_length, most)
        both = radii + query_radius
        lower, upper = square_root(least) - both, square_root(most) + both
        if screening.at_right_angles:
            shift = multiply_add(radii, query_length, lengths * query_radius) * 2
            shift = multiply_add(squares, _ANGLE_ROUNDING, shift)
            lower = maximum(square_root(least - shift), lower)  # which passes over NaN
            upper = minimum(square_root(multiply_add(both, both, most + shift)), upper)
        return lower, upper

    return bounds


_bounds_of_one, _bounds_of_block = _bounding(1), _bounding(LANES)


@inline
def queries_of(state: Sweep, group: int) -> range:
    size = state.screening[0].queries.starts.shape[2]
    return range(group * size, min(group * size + size, state.job[0].found.limits.size))


@inline
def _run_tile(state: Sweep, group: int, part: tuple[int, int, int]) -> None:
    screening, outputs = state.screening[0], (state.values, state.hits)
    reaches = at(state.lists[0].reaches, queries_of(state, group).start)
    tile, words = screening.tile, screening.words
    compare_panel(tile, words, screening.rows, part, screening.queries, group, reaches, outputs)


@inline
def _list(state: Sweep, query: int, lower: np.float32, upper: np.float32, position: int) -> bool:
    """Returns whether the query's list had to settle."""
    job, lists = state.job, state.lists[0]
    row = at(state.screening[0].members, position)[0]
    admitted = True
    if is_restricted(job[0].rules):
        admitted = shortlist.offer(job, lists, query, query, (lower, upper), row)
    else:
        shortlist.add(lists, query, lower, upper, row)
    if admitted and shortlist.can_tighten(job):
        shortlist.tighten(lists, query, upper)
    if not shortlist.is_due(lists, query):
        return False
    shortlist.settle(job, state.lists, query, query, False)
    return True


@routine
def _find_audiences(shared: Pointer, low: int, high: int) -> None:
    """Once for each panel, and only if it is needed."""
    short_loops()
    state = shared[0]
    if state.audiences[PANEL] != low:
        state.audiences[PANEL] = low
        members = at(state.screening[0].members, low)
        for row in range(high - low):
            state.audiences[row] = audience(state.job[0].rules, members[row])


@inline
def _may_admit(state: Sweep, query: int, row: int) -> Vector:
    """For 16 rows of the panel whose audiences have been found."""
    each = load(state.audiences, row, LANES)
    return differs(each, NOBODY) & differs(each, group_of(state.job[0].rules, query))


@routine
def _drop_unadmitted(shared: Pointer, group: int, low: int, high: int) -> None:
    """Clear the hits that the rules forbid, far faster than listing would."""
    short_loops()
    state = shared[0]
    _find_audiences(shared, low, high)
    hits, queries = reinterpret(state.hits, np.int8), queries_of(state, group)
    for row in range(0, high - low, LANES):
        permitted = splat(np.int32(0), LANES)
        for query in queries:
            with_query = permitted | (1 << (query - queries.start))
            permitted = keep(with_query, _may_admit(state, query, row), permitted)
        store(hits, row, load(hits, row, LANES) & convert(permitted, np.int8))


@inline
def _words_with_hits(state: Sweep) -> int:
    return bits(differs(load(state.hits, 0, HIT_WORDS), 0))


@inline
def screen_panel(shared: Pointer, group: int, low: int, high: int, runs: int) -> int:
    """List the hits in some runs of a panel. Returns a bit for each query that settled."""
    state = shared[0]
    _run_tile(state, group, (low, high, runs))
    words = _words_with_hits(state)
    if is_restricted(state.job[0].rules) and count_bits(words) > 16:
        _drop_unadmitted(shared, group, low, high)
        words = _words_with_hits(state)
    first_query = queries_of(state, group).start
    settled = listed = 0
    while words:
        word = lowest_bit(words)
        words &= words - 1
        hits = state.hits[word]
        while hits:
            hit = lowest_bit(hits)
            hits &= hits - 1
            row, place = word * 8 + (hit >> 3), hit & 7
            lower, upper = _bounds_of_one(state, group, low, place, row)
            query = first_query + place
            settled |= _list(state, query, total(lower), total(upper), low + row) << place
            listed += 1
    state.job[0].counts[LISTED] += listed
    return settled


@routine
def open_panel(shared: Pointer, group: int, low: int, high: int) -> None:
    """Screen a group's first panel, where every row would be a hit until k are known.

    So all their bounds are computed first, a vector at a time, and those set the reach.
    """
    short_loops()
    state = shared[0]
    job, lists, queries = state.job, state.lists[0], queries_of(state, group)
    k, restricted = job[0].found.rows.shape[1], is_restricted(job[0].rules)
    _run_tile(state, group, (low, high, ALL_RUNS))
    if restricted:
        _find_audiences(shared, low, high)
    lowers, uppers = stack(np.float32, PANEL), stack(np.float32, PADDED_PANEL)
    minima = stack(np.float32, _PADDED_MINIMA)
    for query in queries:
        even = odd = splat(np.float32(math.inf), LANES)
        for row in range(0, high - low, LANES):
            lower, upper = _bounds_of_block(state, group, low, query - queries.start, row)
            if restricted:
                possible = _may_admit(state, query, row)
                certain = possible & differs(load(state.audiences, row, LANES), UNKNOWN)
                lower, upper = keep(lower, possible, math.nan), keep(upper, certain, math.inf)
            store(lowers, row, lower)
            store(uppers, row, upper)
            even, odd = odd, minimum(upper, even)

        reach = at(lists.reaches, query)
        if k <= LANES:  # the least in each of 32 sets of rows are nearly the least of all
            store(minima, 0, even)
            store(minima, LANES, odd)
            bound = shortlist.near_kth(minima, _MINIMA, k, reach[0])
        else:
            bound = shortlist.near_kth(uppers, high - low, k, reach[0])
        shortlist.limit_reach(lists, query, bound)

        for first in range(0, high - low, 64):
            hits = bits(load(lowers, first, 64) <= reach[0])
            hits &= (2 << (min(high - low - first, 64) - 1)) - 1
            job[0].counts[LISTED] += count_bits(hits)
            while hits:
                row = first + lowest_bit(hits)
                hits &= hits - 1
                _list(state, query, lowers[row], uppers[row], low + row)
