"""The one way into a result: measure some rows, and keep the k smallest (distance, row) pairs.

Each query's results stay sorted, and it exposes one limit: no row beyond it can get in. A search
can therefore carry on in another strategy or another block of rows from where the last one ended.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.distance import Pairing, measure
from nearkin.search.kernels.jit import inline, routine, short_loops
from nearkin.search.kernels.memory import Pointer, at, stack
from nearkin.search.kernels.vectors import bits, count_bits, load, lowest_bit, splat, store

BATCH = 64  # the most rows that one call to `collect` takes
_LANES = 8
_PADDED_BATCH = BATCH + _LANES


class Found(NamedTuple):
    """Results so far, a row for each query. Only the first `filled` places mean anything."""

    distances: NDArray[np.float64]
    rows: NDArray[np.int64]
    filled: NDArray[np.int64]
    limits: NDArray[np.float64]


class Rules(NamedTuple):
    """Which rows may be returned, and as what. An empty array means no such rule."""

    allowed: NDArray[np.bool_]
    groups: NDArray[np.int32]
    query_groups: NDArray[np.int32]
    next_twin: NDArray[np.int32]  # the next identical row, which filters never see, or -1
    first_row: int  # the row number, in the whole index, of row 0 here


class Job(NamedTuple):
    pairing: Pairing
    rules: Rules
    found: Found


@inline
def admits(rules: Rules, query: int, row: int) -> bool:
    if rules.allowed.size and not rules.allowed[row]:
        return False
    return not rules.groups.size or at(rules.groups, row)[0] != at(rules.query_groups, query)[0]


@routine
def _merge(job: Pointer, query: int, distances: Pointer, rows: Pointer, count: int) -> None:
    """Sort a batch by counting what precedes each entry, which never mispredicts, and merge it."""
    short_loops()
    found = job[0].found
    k = found.distances.shape[1]
    sorted_distances, sorted_rows = stack(np.float64, BATCH), stack(np.int64, BATCH)
    store(distances, count, splat(math.nan, _LANES))
    in_order = True
    for i in range(1, count):
        in_order &= distances[i - 1] < distances[i]
    for i in range(count):
        rank, j = (i, count) if in_order else (0, 0)
        while j < count:
            others, earlier = load(distances, j, _LANES), load(rows, j, _LANES) < rows[i]
            rank += count_bits(bits((others < distances[i]) | ((others <= distances[i]) & earlier)))
            j += _LANES
        sorted_distances[rank] = distances[i]
        sorted_rows[rank] = rows[i] + job[0].rules.first_row

    best, best_rows = at(found.distances, query * k), at(found.rows, query * k)
    filled = at(found.filled, query)
    old, new = filled[0] - 1, count - 1
    while new >= 0:
        distance, row = sorted_distances[new], sorted_rows[new]
        while old >= 0 and (
            best[old] > distance or (best[old] == distance and best_rows[old] > row)
        ):
            if old + new + 1 < k:
                best[old + new + 1], best_rows[old + new + 1] = best[old], best_rows[old]
            old -= 1
        if old + new + 1 < k:
            best[old + new + 1], best_rows[old + new + 1] = distance, row
        new -= 1
    filled[0] = min(filled[0] + count, k)
    if filled[0] == k:
        at(found.limits, query)[0] = best[k - 1]


@routine
def collect(job: Pointer, query: int, rows: Pointer, count: int) -> bool:
    """Offer up to `BATCH` rows to a query. False if a distance was not finite."""
    short_loops()
    rules, found = job[0].rules, job[0].found
    k = found.distances.shape[1]
    distances = stack(np.float64, BATCH)
    near, near_rows = stack(np.float64, _PADDED_BATCH), stack(np.int64, _PADDED_BATCH)
    measure(job[0].pairing, query, rows, count, distances)

    limit = at(found.limits, query)
    plain = rules.allowed.size + rules.groups.size + rules.next_twin.size == 0
    beyond = i = 0
    while i < count:
        some = load(distances, i, _LANES)
        beyond, i = beyond | bits((some > limit[0]) & (some < math.inf)) << i, i + _LANES
    finite, kept, left = True, 0, ~beyond & ((2 << (count - 1)) - 1) if count else 0
    while left:
        i, left = lowest_bit(left), left & (left - 1)
        distance, row = distances[i], rows[i] + 0
        finite &= distance < math.inf
        if plain:
            near[kept], near_rows[kept] = distance, row
            kept += distance <= limit[0]
            continue
        wanted = k
        while row >= 0 and wanted and distance <= limit[0]:
            if admits(rules, query, row):
                near[kept], near_rows[kept] = distance, row
                kept, wanted = kept + 1, wanted - 1
                if kept == BATCH:
                    _merge(job, query, near, near_rows, kept)
                    kept = 0
            row = at(rules.next_twin, row)[0] if rules.next_twin.size else -1
    if kept:
        _merge(job, query, near, near_rows, kept)
    return finite


@routine
def collect_run(job: Pointer, query: int, members: Pointer, count: int) -> bool:
    """`collect` for any number of rows."""
    finite, done = True, 0
    while done < count:
        finite &= collect(job, query, at(members, done), min(BATCH, count - done))
        done += BATCH
    return finite
