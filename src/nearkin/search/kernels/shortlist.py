"""Rows that a filter could not rule out, held back until measuring them is worth it.

A filter gives each row a lower and an upper bound on its distance, in the filter's own units, and
drops a row whose lower bound is beyond the query's *reach*. The reach is safe because it only ever
comes from the collector's limit, or from the k-th smallest upper bound among admitted rows: either
way k rows are known to be no farther. Most listed rows are overtaken before anyone measures them.
Where the bounds are too far apart to thin the list, the likeliest rows are measured early, since
exact distances give a tighter reach.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.collector import BATCH, admits, collect
from nearkin.search.kernels.jit import inline, routine, short_loops
from nearkin.search.kernels.memory import Pointer, at, reinterpret, stack
from nearkin.search.kernels.vectors import (
    bits,
    bits_float,
    count_bits,
    float_bits,
    insert_sorted,
    keep,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)

_LANES = 16
_HEADROOM = 64  # rows that a filter may add between looks at `is_due`, and padding after them
_NOT_A_KEY = 2**31 - 1

_COUNTERS = 5
_COUNT, _DUE, _CHECKED, _MEASURED, _TIGHTENING = range(_COUNTERS)


class Units(NamedTuple):
    """How distances relate to a filter's units."""

    factor: float  # times a distance, rounded up
    chord: int  # 1 for cosine distances: take sqrt(2 * distance) first
    trusted: float  # upper bounds from here on may be wrong


class Shortlists(NamedTuple):
    """One list for each of several slots, and a slot serves one query at a time."""

    entries: NDArray[np.float32]  # (slot, lower / upper / row, capacity)
    counters: NDArray[np.int32]
    reaches: NDArray[np.float32]
    tops: NDArray[np.int32]  # (slot, lane): for small k, the least upper bounds in order
    units: Units


def shortlists(slots: int, k: int, units: Units, capacity: int = 1536) -> Shortlists:
    return Shortlists(
        np.empty((slots, 3, capacity + 8 * k + _LANES), np.float32),
        np.empty((slots, _COUNTERS), np.int32),
        np.empty(slots, np.float32),
        np.empty((slots, _LANES), np.int32),
        units,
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
    counters, k = at(lists.counters, _COUNTERS * slot), job[0].found.rows.shape[1]
    unset = splat(np.int32(_NOT_A_KEY), _LANES)
    store(lists.tops, slot * _LANES, keep(unset, lane_numbers(_LANES) > _LANES - k - 1, 0))
    counters[_TIGHTENING] = tightening
    counters[_COUNT] = counters[_CHECKED] = counters[_MEASURED] = 0
    counters[_DUE] = 3 * k + 16 if tightening else k
    at(lists.reaches, slot)[0] = _exact_reach(job, lists.units, query)


@inline
def add(lists: Shortlists, slot: int, lower: float, upper: float, row: int) -> None:
    lowers, uppers, rows = _columns(lists, slot)
    counters = at(lists.counters, _COUNTERS * slot)
    count = counters[_COUNT]
    lowers[count], uppers[count], rows[count] = lower, upper, row
    counters[_COUNT] = count + 1


@inline
def can_tighten(job: Pointer) -> bool:
    """Whether k fits one vector and every row is admitted, as `tighten` needs."""
    rules = job[0].rules
    return job[0].found.rows.shape[1] <= _LANES and not rules.allowed.size + rules.groups.size


@inline
def tighten(lists: Shortlists, slot: int, upper: np.float32) -> None:
    """Bring the reach in to the k-th least upper bound at once, far more cheaply than `settle`."""
    tops, reach = at(lists.tops, slot * _LANES), at(lists.reaches, slot)
    store(tops, 0, insert_sorted(load(tops, 0, _LANES), float_bits(upper)))
    bound = bits_float(tops[_LANES - 1])
    reach[0] = bound if (bound < lists.units.trusted) & (bound < reach[0]) else reach[0]


@inline
def is_due(lists: Shortlists, slot: int) -> bool:
    """Whether `settle` must run before more rows are added."""
    counters = at(lists.counters, _COUNTERS * slot)
    return counters[_COUNT] >= counters[_DUE]


@inline
def measured(lists: Shortlists, slot: int) -> int:
    return at(lists.counters, _COUNTERS * slot)[_MEASURED]


@inline
def _count_up_to(keys: Pointer, count: int, ceiling: int) -> int:
    below = i = 0
    while i < count:
        below += count_bits(bits(load(keys, i, _LANES) <= ceiling))
        i += _LANES
    return below


@inline
def _near_kth(values: Pointer, count: int, k: int, ceiling: np.float32) -> np.float32:
    """A bound on k of the non-negative values, and on few more, unless `ceiling` is lower.

    Bisects on their bits: counting is vector work with no branch to mispredict.
    """
    keys = reinterpret(values, np.int32)
    store(keys, count, splat(np.int32(_NOT_A_KEY), _LANES))
    top = float_bits(ceiling)
    lows, highs, i = splat(top, _LANES), splat(np.int32(0), _LANES), 0
    while i < count:
        some = load(keys, i, _LANES)
        lows, highs = minimum(lows, some), maximum(highs, keep(some, some <= top, 0))
        i += _LANES
    below = _count_up_to(keys, count, top)
    if below < k:
        return ceiling
    low, high = np.int64(smallest(lows)), np.int64(largest(highs))
    while below > k + (k >> 3) and high - low > 4096:  # about one part in 2,000 of a value
        middle = (low + high) >> 1
        now = _count_up_to(keys, count, middle)
        low, high, below = (low, middle, now) if now >= k else (middle, high, below)
    return bits_float(high)


@routine
def _sift(job: Pointer, shared: Pointer, slot: int, query: int, ceiling: np.float32) -> None:
    """Measure the rows in reach whose bounds are centred within `ceiling`."""
    short_loops()
    lists = shared[0]
    lowers, uppers, rows = _columns(lists, slot)
    counters, reach = at(lists.counters, _COUNTERS * slot), at(lists.reaches, slot)
    batch, batched, kept, count = stack(np.int32, BATCH), 0, 0, counters[_COUNT]
    for i in range(count):
        lower, upper, row = lowers[i], uppers[i], rows[i]
        alive, likely = lower <= reach[0], lower + upper <= ceiling + ceiling
        batch[batched], lowers[kept], uppers[kept], rows[kept] = row, lower, upper, row
        batched += alive & likely
        kept += alive > likely
        if batched == BATCH or (i == count - 1 and batched):
            collect(job, query, batch, batched)
            counters[_MEASURED] += batched
            reach[0], batched = min(reach[0], _exact_reach(job, lists.units, query)), 0
    counters[_COUNT] = kept


@routine
def settle(job: Pointer, shared: Pointer, slot: int, query: int, final: bool) -> None:
    """Tighten the reach and thin the list. The final call measures whatever is left."""
    short_loops()
    lists, rules, k = shared[0], job[0].rules, job[0].found.rows.shape[1]
    lowers, uppers, rows = _columns(lists, slot)
    counters, reach = at(lists.counters, _COUNTERS * slot), at(lists.reaches, slot)
    count = counters[_COUNT]
    if rules.allowed.size + rules.groups.size:
        for i in range(counters[_CHECKED], count):
            if not admits(rules, query, rows[i]):
                uppers[i] = math.inf
                if not rules.next_twin.size or at(rules.next_twin, rows[i])[0] < 0:
                    lowers[i] = math.nan  # in nobody's reach

    if not counters[_TIGHTENING]:
        bound = _near_kth(uppers, count, k, reach[0])
        reach[0] = bound if bound < lists.units.trusted else reach[0]
    kept, limit = 0, reach[0]
    for i in range(count):
        lower = lowers[i]
        lowers[kept], uppers[kept], rows[kept] = lower, uppers[i], rows[i]
        kept += lower <= limit
    counters[_COUNT] = kept

    if kept > 2 * k + 8:
        _sift(job, shared, slot, query, reach[0])
    room = lists.entries.shape[2] - _HEADROOM
    if final or counters[_COUNT] > room - (room >> 2):
        _sift(job, shared, slot, query, np.float32(math.inf))
    counters[_CHECKED] = count = counters[_COUNT]
    counters[_DUE] = min(
        count + (count >> 2) + (3 * k + 16 if counters[_TIGHTENING] else k + 4), room
    )
