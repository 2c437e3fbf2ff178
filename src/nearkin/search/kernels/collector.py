"""The one way into a result: measure some rows, and keep the k smallest (distance, row) pairs.

Each query's results stay sorted, and it exposes one limit: no row beyond it can get in. A search
can therefore carry on in another strategy or another block of rows from where the last one ended.

Any row at exactly the k-th distance may have the lower number, so no filter rules one out. That
lets the collector also keep all such rows, for a search that has room for `ties`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.counters import MEASURED
from nearkin.search.kernels.distance import Pairing, measure
from nearkin.search.kernels.jit import inline, kernel, routine, short_loops
from nearkin.search.kernels.memory import Pointer, at, stack
from nearkin.search.kernels.vectors import (
    bits,
    keep,
    lane_numbers,
    load,
    lowest_bit,
    splat,
    store,
    total,
)

BATCH = 64  # the most rows that one call to `collect` takes
ORDINARY = 1e299  # a distance beyond this may come from a value that `inputs.py` refuses
NOBODY, ANYBODY, UNKNOWN = -1, -2, -3  # see `audience`
_LANES, _RANKED = 8, 16
_PADDED_BATCH = BATCH + _RANKED


class Found(NamedTuple):
    """Results so far, a row for each query. Only the first `filled` places mean anything."""

    distances: NDArray[np.float64]
    rows: NDArray[np.int64]
    filled: NDArray[np.int64]
    limits: NDArray[np.float64]
    # Empty; or a count of the further rows at the k-th distance, then those rows in any order.
    # A count that is beyond the room for them may be too low.
    ties: NDArray[np.int32]

    def take(self, queries: Any) -> "Found":
        return Found._make(field[queries] for field in self)


class Rules(NamedTuple):
    """Which rows may be returned, and as what. An empty array means no such rule."""

    allowed: NDArray[np.bool_]
    groups: NDArray[np.int32]
    query_groups: NDArray[np.int32]
    next_copy: NDArray[np.int32]  # the next identical row, which filters never see, or -1
    first_row: int  # the row number, in the whole index, of row 0 here


class Job(NamedTuple):
    pairing: Pairing
    rules: Rules
    found: Found
    counts: NDArray[np.int64]  # see `counters.py`


@inline
def admits(rules: Rules, query: int, row: int) -> bool:
    if rules.allowed.size and not rules.allowed[row]:
        return False
    return not rules.groups.size or at(rules.groups, row)[0] != at(rules.query_groups, query)[0]


@inline
def is_restricted(rules: Rules) -> bool:
    return rules.allowed.size + rules.groups.size > 0


@inline
def has_copies(rules: Rules, row: int) -> bool:
    return rules.next_copy.size > 0 and at(rules.next_copy, row)[0] >= 0


@inline
def audience(rules: Rules, row: int) -> int:
    """Who may be given a row: `NOBODY`, `ANYBODY`, or all but the group returned.

    It is `UNKNOWN` for a row that stands for its copies too.
    """
    if has_copies(rules, row):
        return UNKNOWN
    if rules.allowed.size and not rules.allowed[row]:
        return NOBODY
    return at(rules.groups, row)[0] if rules.groups.size else ANYBODY


@inline
def group_of(rules: Rules, query: int) -> int:
    return at(rules.query_groups, query)[0] if rules.groups.size else NOBODY


@inline
def most_wanted(found: Found) -> int:
    """Of rows at one distance, offered in row order, no later ones need be."""
    return found.rows.shape[1] + found.ties.shape[1]


@inline
def _last_distance(found: Found, query: int) -> float:
    """NaN while there is room."""
    k = found.distances.shape[1]
    return at(found.distances, query * k)[k - 1] if at(found.filled, query)[0] == k else math.nan


@inline
def _is_after(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance > other_distance or (distance == other_distance and row > other_row)


@inline
def _add_tie(found: Found, query: int, row: int) -> None:
    ties = at(found.ties, query * found.ties.shape[1])
    ties[0] += 1
    if ties[0] < found.ties.shape[1]:
        ties[ties[0]] = row


@inline
def _keep_ties(found: Found, query: int, distances: Pointer, rows: Pointer, count: int) -> None:
    """Before a merge: of the rows that it will push out, keep those that tie with the last."""
    k = found.distances.shape[1]
    best, best_rows = at(found.distances, query * k), at(found.rows, query * k)
    old, new, level = at(found.filled, query)[0] - 1, count - 1, _last_distance(found, query)
    for place in range(old + count, k - 2, -1):
        if new < 0 or (
            old >= 0 and _is_after(best[old], best_rows[old], distances[new], rows[new])
        ):
            distance, row = best[old], best_rows[old]
            old -= 1
        else:
            distance, row = distances[new], rows[new]
            new -= 1
        if not distance >= level:
            level, at(found.ties, query * found.ties.shape[1])[0] = distance, 0
        if place >= k and distance == level:
            _add_tie(found, query, row)


@inline
def _merge_sorted(found: Found, query: int, distances: Pointer, rows: Pointer, count: int) -> None:
    if found.ties.size:
        _keep_ties(found, query, distances, rows, count)
    k = found.distances.shape[1]
    best, best_rows = at(found.distances, query * k), at(found.rows, query * k)
    filled = at(found.filled, query)
    old = filled[0] - 1
    for new in range(count - 1, -1, -1):  # from the back, so that nothing is overwritten too soon
        distance, row = distances[new], rows[new]
        while old >= 0 and _is_after(best[old], best_rows[old], distance, row):
            if old + new + 1 < k:
                best[old + new + 1], best_rows[old + new + 1] = best[old], best_rows[old]
            old -= 1
        if old + new + 1 < k:
            best[old + new + 1], best_rows[old + new + 1] = distance, row
    filled[0] = min(filled[0] + count, k)
    if filled[0] == k:
        at(found.limits, query)[0] = best[k - 1]


@kernel
def merge_into(found: Found, other: Found) -> None:
    """Take in results for the same queries over different rows."""
    short_loops()
    k, room = other.rows.shape[1], other.ties.shape[1] - 1
    for query in range(found.filled.size):
        distances, rows = at(other.distances, query * k), at(other.rows, query * k)
        _merge_sorted(found, query, distances, rows, other.filled[query])
        if other.ties.size and _last_distance(other, query) == _last_distance(found, query):
            for place in range(1, other.ties[query, 0] + 1):
                _add_tie(found, query, other.ties[query, min(place, room)])


@inline
def _rank(distances: Pointer, rows: Pointer, count: int, ranks: Pointer, tied: bool) -> int:
    """Count what precedes each entry, which never mispredicts, and return the sum of the counts.

    Unless `tied`, rows are not compared, and equal distances make that sum fall short.
    """
    sums = splat(np.int64(0), _RANKED)
    for first in range(0, count, _RANKED):
        own, own_rows = load(distances, first, _RANKED), load(rows, first, _RANKED)
        before = splat(np.int64(0), _RANKED)
        for i in range(count):
            before = keep(before + 1, own > distances[i], before)
        for i in range(count if tied else 0):
            equal = (own <= distances[i]) & (splat(distances[i], _RANKED) <= own)
            before = keep(before + 1, equal & (own_rows > rows[i]), before)
        store(ranks, first, before)
        sums = sums + before
    return total(sums)


@routine
def _merge(job: Pointer, query: int, distances: Pointer, rows: Pointer, count: int) -> None:
    """Sort a batch, and merge it into a query's results."""
    short_loops()
    ranks = stack(np.int64, BATCH)
    in_order = True
    for i in range(1, count):
        in_order &= distances[i - 1] < distances[i]
    if not in_order:
        store(distances, count, splat(math.nan, _RANKED))
        for tied in (False, True):
            if _rank(distances, rows, count, ranks, tied) == count * (count - 1) >> 1:
                break
    found, first_row = job[0].found, job[0].rules.first_row
    k, filled = found.distances.shape[1], at(found.filled, query)
    sorted_distances, sorted_rows = stack(np.float64, BATCH), stack(np.int64, BATCH)
    is_all = filled[0] == 0 and count <= k
    if is_all:
        sorted_distances, sorted_rows = at(found.distances, query * k), at(found.rows, query * k)
        filled[0] = count
    for i in range(count):
        rank = i if in_order else ranks[i]
        sorted_distances[rank], sorted_rows[rank] = distances[i], rows[i] + first_row
    _merge_sorted(found, query, sorted_distances, sorted_rows, 0 if is_all else count)


@inline
def _not_beyond(distances: Pointer, count: int, limit: float) -> int:
    """A bit for each distance that is within the limit, or is not ordinary."""
    beyond = 0
    for i in range(0, count, _LANES):
        some = load(distances, i, _LANES)
        beyond |= bits((some > limit) & (some < ORDINARY)) << i
    return ~beyond & ((2 << (count - 1)) - 1) if count else 0


@inline
def _last_place(job: Pointer, query: int) -> tuple[float, int]:
    """The distance and row that a newcomer must come before. NaN if there is room, or for ties."""
    found = job[0].found
    k = found.distances.shape[1]
    if at(found.filled, query)[0] < k or found.ties.size:
        return math.nan, 0
    last = query * k + k - 1
    return at(found.distances, last)[0], at(found.rows, last)[0] - job[0].rules.first_row


@inline
def is_closed(job: Pointer, query: int, row: int) -> bool:
    """Whether a query has k exact matches that all come before `row`."""
    distance, last_row = _last_place(job, query)
    return distance == 0 and last_row < row


@routine
def collect(job: Pointer, query: int, rows: Pointer, count: int) -> bool:
    """Offer up to `BATCH` rows to a query. False if a distance was NaN or beyond `ORDINARY`."""
    short_loops()
    rules, found = job[0].rules, job[0].found
    distances = stack(np.float64, BATCH)
    measure(job[0].pairing, query, rows, count, distances)
    job[0].counts[MEASURED] += count

    near, near_rows = stack(np.float64, _PADDED_BATCH), stack(np.int64, _PADDED_BATCH)
    limit = at(found.limits, query)
    plain = not is_restricted(rules) and not rules.next_copy.size
    last_distance, last_row = _last_place(job, query)
    ordinary = True
    kept = 0
    left = _not_beyond(distances, count, limit[0])
    while left:
        i = lowest_bit(left)
        left &= left - 1
        distance, row = distances[i], rows[i]
        ordinary &= distance < ORDINARY
        if plain:
            near[kept], near_rows[kept] = distance, row
            kept += (distance <= limit[0]) & ((distance != last_distance) | (row < last_row))
            continue
        wanted = most_wanted(found)
        while row >= 0 and wanted and distance <= limit[0]:
            if admits(rules, query, row):
                near[kept], near_rows[kept] = distance, row
                kept += 1
                wanted -= 1
                if kept == BATCH:
                    _merge(job, query, near, near_rows, kept)
                    kept = 0
            row = at(rules.next_copy, row)[0] if rules.next_copy.size else -1
    if kept:
        _merge(job, query, near, near_rows, kept)
    return ordinary


@inline
def batch_from(members: NDArray[np.int32], start: int, room: Pointer) -> Pointer:
    """The members from `start` on; with no members, a batch of those rows, written in `room`."""
    store(room, 0, lane_numbers(BATCH) + start)
    return at(members, start) if members.size else room


@routine
def collect_run(job: Pointer, query: int, members: Pointer, count: int) -> None:
    """`collect` for any number of rows."""
    for done in range(0, count, BATCH):
        collect(job, query, at(members, done), min(BATCH, count - done))
