"""Candidates that a filter could not rule out, held back until measuring them is worth it.

A filter gives each row a lower and an upper bound on its distance, in the filter's own units, and
drops a row whose lower bound is beyond the query's *reach*. The reach is safe because it only ever
comes from the collector's limit, or from the k-th smallest upper bound among admitted rows: either
way k rows are known to be no farther. Most candidates are overtaken before anyone measures them.
Where the bounds are too far apart to thin the list, the likeliest are measured early, since exact
distances give a tighter reach.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.collector import BATCH, admits, collect, has_copies, is_restricted
from nearkin.search.kernels.jit import inline, routine, short_loops
from nearkin.search.kernels.memory import Pointer, at, reinterpret, stack
from nearkin.search.kernels.shuffles import insert_sorted
from nearkin.search.kernels.vectors import (
    bits,
    bits_float,
    count_bits,
    float_bits,
    keep,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)

_LANES, _BUCKETS = 16, 256
_ORDERED_BATCH = BATCH // 2  # sorting a batch takes the square of its length
_HOPELESS = 4  # once 1 row in this many has been measured, measuring them all is quicker
_NOT_A_KEY = 2**31 - 1

_FIELDS = 4
_COUNT, _DUE, _MEASURED, _TIGHTENING = range(_FIELDS)


class Units(NamedTuple):
    """How distances relate to a filter's units."""

    factor: float  # times a distance, rounded up
    chord: int  # 1 if the distance is half a square: take sqrt(2 * distance) first
    trusted: float  # upper bounds from here on may be wrong


class Shortlists(NamedTuple):
    """One list for each of several slots, and a slot serves one query at a time."""

    entries: NDArray[np.float32]  # (slot, lower bound / upper bound / row, capacity)
    state: NDArray[np.int32]  # (slot, field)
    reaches: NDArray[np.float32]
    tops: NDArray[np.int32]  # (slot, lane): for small k, the least upper bounds in order
    units: Units
    crowd: int  # from this many candidates in reach, the likeliest are measured
    room: int  # from this many, they all are


def shortlists(slots: int, k: int, units: Units, *, burst: int, spare: int = 0) -> Shortlists:
    """`burst` is the most rows added between looks at `is_due`.

    `spare` candidates more may wait, where measuring costs much more than listing.
    """
    crowd = 2 * k + 8 + spare
    room = 2 * crowd + 64
    return Shortlists(
        np.empty((slots, 3, room + room // 2 + burst + _LANES), np.float32),
        np.empty((slots, _FIELDS), np.int32),
        np.full(slots + 2 * _LANES, math.nan, np.float32),
        np.empty((slots, _LANES), np.int32),
        units,
        crowd,
        room,
    )


@inline
def _columns(lists: Shortlists, slot: int) -> tuple[Pointer, Pointer, Pointer]:
    capacity = lists.entries.shape[2]
    lowers = at(lists.entries, slot * 3 * capacity)
    return lowers, at(lowers, capacity), reinterpret(at(lowers, 2 * capacity), np.int32)


@inline
def _exact_reach(job: Pointer, units: Units, query: int) -> np.float32:
    limit = at(job[0].found.limits, query)[0]
    return np.float32((math.sqrt(2 * limit) if units.chord else limit) * units.factor)


@inline
def begin(job: Pointer, lists: Shortlists, slot: int, query: int, tightening: bool) -> None:
    """`tightening` promises a call to `tighten` for each row added, so settling can be rare."""
    state = at(lists.state, _FIELDS * slot)
    k = job[0].found.rows.shape[1]
    unset = splat(np.int32(_NOT_A_KEY), _LANES)
    store(lists.tops, slot * _LANES, keep(unset, lane_numbers(_LANES) > _LANES - k - 1, 0))
    state[_TIGHTENING] = tightening
    state[_COUNT] = state[_MEASURED] = 0
    state[_DUE] = lists.room if tightening else k
    at(lists.reaches, slot)[0] = _exact_reach(job, lists.units, query)


@inline
def add(lists: Shortlists, slot: int, lower: float, upper: float, row: int) -> None:
    """List a row that the query admits."""
    lowers, uppers, rows = _columns(lists, slot)
    state = at(lists.state, _FIELDS * slot)
    count = state[_COUNT]
    lowers[count], uppers[count], rows[count] = lower, upper, row
    state[_COUNT] = count + 1


@inline
def offer(
    job: Pointer, lists: Shortlists, slot: int, query: int, bounds: tuple[float, float], row: int
) -> bool:
    """List a row if the query admits it, and say whether it does."""
    admitted = admits(job[0].rules, query, row)
    if admitted or has_copies(job[0].rules, row):  # it may admit a copy, but cannot count on that
        add(lists, slot, bounds[0], bounds[1] if admitted else math.inf, row)
    return admitted


@inline
def offer_marked(
    job: Pointer, lists: Shortlists, slot: int, query: int, marks: int, columns: tuple[Pointer, ...]
) -> None:
    """`offer` each place that has a bit in `marks`, from lower bounds, upper bounds and rows."""
    while marks and is_restricted(job[0].rules):
        i = lowest_bit(marks)
        marks &= marks - 1
        offer(job, lists, slot, query, (columns[0][i], columns[1][i]), columns[2][i])
    lowers, uppers, rows = _columns(lists, slot)
    state = at(lists.state, _FIELDS * slot)
    count = np.int64(state[_COUNT])
    while marks:
        i = lowest_bit(marks)
        marks &= marks - 1
        lowers[count], uppers[count], rows[count] = columns[0][i], columns[1][i], columns[2][i]
        count += 1
    state[_COUNT] = count


@inline
def can_tighten(job: Pointer) -> bool:
    """Whether k fits one vector, as `tighten` needs."""
    return job[0].found.rows.shape[1] <= _LANES


@inline
def limit_reach(lists: Shortlists, slot: int, bound: np.float32) -> None:
    """Take in a bound that the upper bounds of k admitted rows are within."""
    reach = at(lists.reaches, slot)
    reach[0] = bound if (bound < lists.units.trusted) & (bound < reach[0]) else reach[0]


@inline
def tighten(lists: Shortlists, slot: int, upper: np.float32) -> None:
    """Bring the reach in to the k-th least upper bound at once, far more cheaply than `settle`."""
    tops = at(lists.tops, slot * _LANES)
    store(tops, 0, insert_sorted(load(tops, 0, _LANES), float_bits(upper)))
    limit_reach(lists, slot, bits_float(tops[_LANES - 1]))


@inline
def is_due(lists: Shortlists, slot: int) -> bool:
    """Whether `settle` must run before more rows are added."""
    state = at(lists.state, _FIELDS * slot)
    return state[_COUNT] >= state[_DUE]


@inline
def measured(lists: Shortlists, slot: int) -> int:
    return at(lists.state, _FIELDS * slot)[_MEASURED]


@inline
def patience(k: int, rows: int) -> int:
    """How many of `rows` a query may have `measured` before its filter should give it up."""
    return 16 * k + 256 + rows // _HOPELESS


@inline
def _count_up_to(keys: Pointer, count: int, ceiling: int) -> int:
    below = i = 0
    while i < count:
        below += count_bits(bits(load(keys, i, _LANES) <= ceiling))
        i += _LANES
    return below


@routine
def near_kth(values: Pointer, count: int, k: int, ceiling: np.float32) -> np.float32:
    """A bound on k of the non-negative values, and on few more, unless `ceiling` is lower.

    Bisects on their bits: counting is vector work with no branch to mispredict.
    """
    short_loops()
    keys = reinterpret(values, np.int32)
    store(keys, count, splat(np.int32(_NOT_A_KEY), _LANES))
    top = float_bits(ceiling)
    lows, highs = splat(top, _LANES), splat(np.int32(0), _LANES)
    for i in range(0, count, _LANES):
        some = load(keys, i, _LANES)
        lows, highs = minimum(lows, some), maximum(highs, keep(some, some <= top, 0))
    below = _count_up_to(keys, count, top)
    if below < k:
        return ceiling
    low, high = np.int64(smallest(lows)), np.int64(largest(highs))
    while below > k + (k >> 4) and high - low > 4096:  # about one part in 2,000 of a value
        middle = (low + high) >> 1
        now = _count_up_to(keys, count, middle)
        low, high, below = (low, middle, now) if now >= k else (middle, high, below)
    return bits_float(high)


@inline
def _drop_beyond(lists: Shortlists, slot: int, reach: np.float32) -> int:
    """Returns how many candidates are left."""
    lowers, uppers, rows = _columns(lists, slot)
    state = at(lists.state, _FIELDS * slot)
    kept = 0
    for i in range(state[_COUNT]):
        lower = lowers[i]
        lowers[kept], uppers[kept], rows[kept] = lower, uppers[i], rows[i]
        kept += lower <= reach  # counted and not branched on, which would mispredict
    state[_COUNT] = kept
    return kept


@inline
def _measure(
    job: Pointer, lists: Shortlists, slot: int, query: int, batch: tuple[Pointer, int]
) -> None:
    rows, count = batch
    collect(job, query, rows, count)
    at(lists.state, _FIELDS * slot)[_MEASURED] += count
    reach = at(lists.reaches, slot)
    reach[0] = min(reach[0], _exact_reach(job, lists.units, query))


@inline
def _bucket(place: np.float32) -> np.int32:
    """NaN, from bounds that are all equal or infinite, goes in the last."""
    return np.int32(place if place < np.float32(_BUCKETS - 1) else np.float32(_BUCKETS - 1))


@routine
def _measure_up_to(
    job: Pointer, shared: Pointer, slot: int, query: int, ceiling: np.float32
) -> None:
    """Measure the candidates in reach whose upper bounds are within `ceiling`."""
    short_loops()
    lists = shared[0]
    lowers, uppers, rows = _columns(lists, slot)
    state, reach = at(lists.state, _FIELDS * slot), at(lists.reaches, slot)
    batch = stack(np.int32, BATCH)
    batched = kept = 0
    count = state[_COUNT]
    for i in range(count):
        lower, upper, row = lowers[i], uppers[i], rows[i]
        in_reach = lower <= reach[0]
        # Each is written to both places and counted in at most one, with no branch to mispredict.
        batch[batched] = row
        batched += in_reach & (upper <= ceiling)
        lowers[kept], uppers[kept], rows[kept] = lower, upper, row
        kept += in_reach & (upper > ceiling)
        if batched == BATCH or (i == count - 1 and batched):
            _measure(job, lists, slot, query, (batch, batched))
            batched = 0
    state[_COUNT] = kept


@routine
def _measure_in_order(job: Pointer, shared: Pointer, slot: int, query: int) -> None:
    """Measure a long list roughly nearest first, so that each batch goes at the results' end.

    A counting sort of the lower bounds writes the order over the upper bounds.
    """
    short_loops()
    lists = shared[0]
    lowers, uppers, rows = _columns(lists, slot)
    state, reach = at(lists.state, _FIELDS * slot), at(lists.reaches, slot)
    count, order = state[_COUNT], reinterpret(uppers, np.int32)
    store(lowers, count, splat(lowers[0], _LANES))
    lows = highs = load(lowers, 0, _LANES)
    for i in range(_LANES, count, _LANES):
        lows, highs = (
            minimum(lows, load(lowers, i, _LANES)),
            maximum(highs, load(lowers, i, _LANES)),
        )
    least = smallest(lows)
    scale = np.float32(_BUCKETS - 1) / (largest(highs) - least)
    starts = stack(np.int32, _BUCKETS)
    store(starts, 0, splat(np.int32(0), _BUCKETS))
    for i in range(count):
        starts[_bucket((lowers[i] - least) * scale)] += 1
    before = 0
    for bucket in range(_BUCKETS):
        starts[bucket], before = before, before + starts[bucket]
    for i in range(count):
        place = at(starts, _bucket((lowers[i] - least) * scale))
        order[place[0]] = i
        place[0] += 1

    batch = stack(np.int32, BATCH)
    for first in range(0, count, _ORDERED_BATCH):
        batched = 0
        for i in range(first, min(first + _ORDERED_BATCH, count)):
            batch[batched] = rows[order[i]]
            batched += lowers[order[i]] <= reach[0]
        _measure(job, lists, slot, query, (batch, batched))
    state[_COUNT] = 0


@routine
def settle(job: Pointer, shared: Pointer, slot: int, query: int, final: bool) -> None:
    """Tighten the reach and thin the list. The final call measures whatever is left."""
    short_loops()
    lists, k = shared[0], job[0].found.rows.shape[1]
    uppers = _columns(lists, slot)[1]
    state, reach = at(lists.state, _FIELDS * slot), at(lists.reaches, slot)
    if not state[_TIGHTENING]:
        limit_reach(lists, slot, near_kth(uppers, state[_COUNT], k, reach[0]))
    count = _drop_beyond(lists, slot, reach[0])

    if final and min(count, k) > BATCH:
        _measure_in_order(job, shared, slot, query)
    elif count > (k + (k >> 2) + 8 if final else lists.crowd):
        _measure_up_to(job, shared, slot, query, near_kth(uppers, count, k, np.float32(math.inf)))
        count = _drop_beyond(lists, slot, reach[0])
    if final or count > lists.room:
        _measure_up_to(job, shared, slot, query, np.float32(math.inf))
    count = state[_COUNT]
    # At most half the room more, as `count` is within it and it is over 4 k + 16.
    state[_DUE] = count + (lists.room >> 1 if state[_TIGHTENING] else k + 4 + (count >> 2))
