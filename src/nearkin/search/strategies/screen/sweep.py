"""The screen's loop: a tile marks the hits in a panel of rows, and they become candidates.

A hit's distance is within e_x + e_q of D, the distance between the decoded points. Two things
change that:

- With a projection, the length r of what it leaves out is one more coordinate. D^2 includes
  (r_x - r_q)^2, which keeps the lower bound, and the upper bound adds 4 r_x r_q to make that
  (r_x + r_q)^2.
- Where each error is at right angles to its own point, the true square is at least
  D^2 - 2 e_x |q| - 2 e_q |x|. That is the tighter bound where rows are farther from each other than
  from the centre, as in wide noisy data.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import (
    NOBODY,
    Job,
    audience,
    collect_run,
    group_of,
    is_restricted,
)
from nearkin.search.kernels.counters import ABANDONED, COMPARED, LISTED
from nearkin.search.kernels.jit import inline, kernel, routine, short_loops
from nearkin.search.kernels.memory import Pointer, at, share, stack
from nearkin.search.kernels.shortlist import Shortlists
from nearkin.search.kernels.simd import LANES
from nearkin.search.kernels.vectors import bits, count_bits, differs, load, lowest_bit
from nearkin.search.strategies.request import Members
from nearkin.search.strategies.screen import regions
from nearkin.search.strategies.screen.codes import SHRINK, Codes, QueryCodes
from nearkin.search.strategies.screen.regions import Regions
from nearkin.search.strategies.screen.tiles import (
    HIT_WORDS,
    LENGTH,
    MOST_QUERIES,
    PANEL,
    RADIUS,
    RUN,
    SQUARE,
    TERMS,
    Operands,
    call_tile,
)

MOST_GROUPS = 256

_VALUES, _ALL_RUNS = MOST_QUERIES * PANEL, (1 << PANEL // RUN) - 1
_AUDIENCES = PANEL + 1
_UPPER_ROUNDING = np.float32(3 * SHRINK)
_ANGLE_ROUNDING = np.float32(2.0**-16)  # of |x|^2 + |q|^2, as no angle is exactly right
_HOPELESS = 4  # once 1 row in this many has been measured, measuring them all is quicker


class Comparison(NamedTuple):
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


class _Pass(NamedTuple):
    """What the steps of one sweep share."""

    job: Pointer
    comparison: Pointer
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


@inline
def _bounds(comparison: Comparison, value: np.float32, row: Pointer, query: Pointer) -> tuple:
    """A hit's lower and upper bounds, from its value and the two points' terms."""
    row_radius, query_radius = row[RADIUS * LANES], query[RADIUS * MOST_QUERIES]
    row_length, query_length = row[LENGTH * LANES], query[LENGTH * MOST_QUERIES]
    squares = row[SQUARE * LANES] + query[SQUARE * MOST_QUERIES]
    square = value + row_radius * row_radius + query[SQUARE * MOST_QUERIES]
    square = square if square > 0 else np.float32(0)
    radius = row_radius + query_radius
    lower = math.sqrt(square) - radius
    remainders = comparison.remainder_weight * row_length * query_length
    upper = math.sqrt(square + _UPPER_ROUNDING * squares + remainders) + radius
    if comparison.at_right_angles:
        shift = row_radius * query_length + query_radius * row_length
        second = math.sqrt(square - shift - shift - _ANGLE_ROUNDING * squares)  # or NaN
        lower = second if second > lower else lower
    return lower, upper


@inline
def _words_with_hits(hits: Pointer) -> int:
    return bits(differs(load(hits, 0, HIT_WORDS), 0))


@routine
def _drop_unadmitted(shared: Pointer, first_query: int, low: int, high: int) -> None:
    """Clear the hits that the rules forbid, 64 at a time."""
    short_loops()
    job, comparison, _, _, hits, audiences, _ = shared[0]
    if audiences[PANEL] != low:
        audiences[PANEL] = low
        for position in range(low, high):
            audiences[position - low] = audience(job[0].rules, comparison[0].members[position])
    words = _words_with_hits(hits)
    while words:
        word = lowest_bit(words)
        words &= words - 1
        own = group_of(job[0].rules, first_query + word * 64 // PANEL)
        some = load(audiences, word * 64 % PANEL, 64)
        hits[word] &= bits(differs(some, NOBODY) & differs(some, own))


@inline
def _list_hits(state: _Pass, group: int, low: int) -> int:
    """Put the hits on their queries' lists. Returns a bit for each query that must now settle."""
    job, comparison, lists = state.job, state.comparison[0], state.lists[0]
    first_query = group * comparison.queries.starts.shape[2]
    query_terms = at(comparison.queries.terms, group * TERMS * MOST_QUERIES)
    row_terms, members = at(comparison.rows.terms, low * TERMS), at(comparison.members, low)
    restricted, tightening = is_restricted(job[0].rules), shortlist.can_tighten(job)
    due = listed = 0
    words = _words_with_hits(state.hits)
    while words:
        word = lowest_bit(words)
        words &= words - 1
        place, hits = word * 64 // PANEL, state.hits[word]
        query = first_query + place
        listed += count_bits(hits)
        while hits:
            hit = word * 64 + lowest_bit(hits)
            hits &= hits - 1
            row = hit % PANEL
            terms = at(row_terms, row // LANES * TERMS * LANES + row % LANES)
            bounds = _bounds(comparison, state.values[hit], terms, at(query_terms, place))
            if not restricted:
                shortlist.add(lists, query, bounds[0], bounds[1], members[row])
            elif not shortlist.offer(job, lists, query, query, bounds, members[row]):
                continue
            if tightening:
                shortlist.tighten(lists, query, bounds[1])
        due |= shortlist.is_due(lists, query) << place
    job[0].counts[LISTED] += listed
    return due


@routine
def _screen_panel(shared: Pointer, group: int, low: int, high: int, runs: int) -> int:
    """Screen some runs of a panel for a group. Returns a bit for each query that settled."""
    short_loops()
    state = shared[0]
    comparison = state.comparison[0]
    first_query = group * comparison.queries.starts.shape[2]
    reaches, outputs = at(state.lists[0].reaches, first_query), (state.values, state.hits)
    tile, words, part = comparison.tile, comparison.words, (low, high, runs)
    compare_panel(tile, words, comparison.rows, part, comparison.queries, group, reaches, outputs)
    if is_restricted(state.job[0].rules) and count_bits(_words_with_hits(state.hits)) > 4:
        _drop_unadmitted(shared, first_query, low, high)
    settled = due = _list_hits(state, group, low)
    while due:
        query = first_query + lowest_bit(due)
        due &= due - 1
        shortlist.settle(state.job, state.lists, query, query, False)
    return settled


@inline
def _queries_of(state: _Pass, group: int) -> range:
    size = state.comparison[0].queries.starts.shape[2]
    return range(group * size, min(group * size + size, state.job[0].found.limits.size))


@inline
def _count_compared(state: _Pass, queries: int, rows: int, runs: int) -> None:
    state.job[0].counts[COMPARED] += queries * min(rows, count_bits(runs) * RUN)


@routine
def _open(shared: Pointer, group: int, low: int, high: int) -> None:
    """A group's first panel, in steps that double, since every row is a hit until k are known."""
    short_loops()
    done, step = 0, 1
    while done * RUN < high - low:
        _screen_panel(shared, group, low, high, ((1 << step) - 1) << done)
        done += step
        step = done
    _count_compared(shared[0], len(_queries_of(shared[0], group)), high - low, _ALL_RUNS)


@inline
def _runs_in_reach(state: _Pass, group: int, low: int) -> int:
    comparison = state.comparison[0]
    if not comparison.regions.boxes.size:
        return _ALL_RUNS
    runs, queries = 0, _queries_of(state, group)
    for query in queries:
        radius = comparison.queries.terms[group, RADIUS, query - queries.start]
        margin = at(state.lists[0].reaches, query)[0] + radius
        runs |= regions.runs_within(comparison.regions, low, query, margin)
    return runs


@inline
def _visit(shared: Pointer, group: int, low: int, high: int, patience: int) -> None:
    """Offer a panel to a group. A query that has had over `patience` rows measured is given up."""
    state = shared[0]
    queries, abandoned = _queries_of(state, group), state.abandoned[group]
    left = abandoned
    while left:
        members = at(state.comparison[0].members, low)
        collect_run(state.job, queries.start + lowest_bit(left), members, high - low)
        left &= left - 1
    screened = len(queries) - count_bits(abandoned)
    runs = _runs_in_reach(state, group, low) if screened else 0
    settled = _screen_panel(shared, group, low, high, runs) if runs else 0
    _count_compared(state, screened, high - low, runs)
    while settled:
        query = queries.start + lowest_bit(settled)
        settled &= settled - 1
        if shortlist.measured(state.lists[0], query) > patience:
            shortlist.settle(state.job, state.lists, query, query, True)
            at(state.lists[0].reaches, query)[0] = math.nan
            state.abandoned[group] |= 1 << (query - queries.start)
            state.job[0].counts[ABANDONED] += 1


@inline
def _scattering_step(count: int) -> int:
    """A step that visits all of `count` places in a scattered order, so sorted rows do no harm."""
    step = int(count * 0.618) | 1
    while True:
        a, b = step, count
        while b:
            a, b = b, a % b
        if a == 1:
            return step
        step += 1


@kernel
def sweep(job: Job, comparison: Comparison, lists: Shortlists, start: int, stop: int) -> None:
    """Offer every query the rows at positions `start` to `stop`."""
    short_loops()
    state = _Pass(
        share(job),
        share(comparison),
        share(lists),
        stack(np.float32, _VALUES),
        stack(np.int64, HIT_WORDS),
        stack(np.int32, _AUDIENCES),
        stack(np.int64, MOST_GROUPS),
    )
    shared = share(state)
    state.audiences[PANEL] = -1
    count, k = job.found.rows.shape
    groups, panel, stretch = (
        comparison.queries.starts.shape[0],
        comparison.panel,
        comparison.stretch,
    )
    for query in range(count):
        shortlist.begin(state.job, lists, query, query, shortlist.can_tighten(state.job))

    firsts = stack(np.int64, MOST_GROUPS)
    for group in range(groups):
        state.abandoned[group] = 0
        first = regions.nearest_panel(
            comparison.regions, _queries_of(state, group).start, start, stop
        )
        _open(shared, group, first, min(first + panel, stop))
        firsts[group] = first

    stretches = (stop - start + stretch - 1) // stretch
    step = _scattering_step(stretches)
    for visited in range(stretches):
        begin = start + visited * step % stretches * stretch
        patience = 16 * k + 256 + (visited * stretch + (stop - start) // 8) // _HOPELESS
        for low in range(begin, min(begin + stretch, stop), panel):
            for group in range(groups):
                if low != firsts[group]:
                    _visit(shared, group, low, min(low + panel, stop), patience)

    for query in range(count):
        shortlist.settle(state.job, state.lists, query, query, True)
