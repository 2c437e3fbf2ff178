"""Searching the tree: enter the nearest box first, and skip any that is out of reach.

No point in a box is nearer than the box is, column by column, and rounding keeps that order. A
float32 distance D is within `relative` * D + e of the embedded one. The term e depends on the
query alone, because a row's length is at most the query's plus their distance.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import Job, collect
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.memory import Pointer, at, prefetch, reinterpret, share, stack
from nearkin.search.kernels.shortlist import Shortlists
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    bits,
    bits_float,
    count_bits,
    float_bits,
    insert_sorted,
    keep,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    multiply_add,
    smallest,
    splat,
    store,
    view,
)
from nearkin.search.tree.build import FAN, LEAF, Nodes

SQUARES, SUM, PEAK = range(3)

_DEEPEST = 176  # a child has at most 7/8 of its parent's points, and (8/7)^176 > 2^31
_KEY_PLACES = _DEEPEST * FAN
_NO_KEY = 2**31 - 1
_LONGEST_WALK = 1 << 21  # leaves times columns, some tens of milliseconds
_PLACES, _TICKETS = 16, 256
_LARGEST_FLOAT = np.float32(3e38)


class Norm(NamedTuple):
    """The norm that the tree compares in, and how it bounds the metric."""

    kind: int
    slack: float
    looseness: float  # an upper bound over a lower bound, where the norm is not the metric's


class Walk(NamedTuple):
    """One query on its way through the tree."""

    query: Any
    point: Pointer
    kind: int
    shrink: np.float32  # a row's lower bound is D * shrink - error
    grow: np.float32  # and its upper bound D * grow + error
    error: np.float32
    keys: Pointer  # for each depth, the children not yet visited
    path: Pointer  # for each depth, the node
    found: Pointer
    leaves: Pointer


@inline
def _combine(kind: int, so_far: Vector, gap: Vector) -> Vector:
    if kind == SQUARES:
        return multiply_add(gap, gap, so_far)
    return so_far + absolute(gap) if kind == SUM else maximum(so_far, absolute(gap))


@inline
def box_distances(boxes: NDArray[np.float32], node: int, point: Pointer, kind: int) -> Vector:
    width, distances = boxes.shape[1], splat(np.float32(0), FAN)
    box = at(boxes, node * width * 2 * FAN)
    for column in range(width):
        value = splat(point[column], FAN)
        below, above = load(box, 2 * column * FAN, FAN), load(box, (2 * column + 1) * FAN, FAN)
        distances = _combine(kind, distances, maximum(maximum(below - value, value - above), 0))
    return distances


@inline
def _box_keys(nodes: Nodes, node: int, point: Pointer, kind: int) -> Vector:
    """Each child's distance as an ordered integer, rounded down to hold the child's number."""
    distances = box_distances(nodes.boxes, node, point, kind)
    return (view(distances, np.int32) & -FAN) | lane_numbers(FAN)


@inline
def _limit(walk: Walk, reach: np.float32) -> np.float32:
    """The largest computed value, a square or not, of a row within `reach`."""
    limit = (reach + walk.error) * (np.float32(2) - walk.shrink)
    limit = limit * limit if walk.kind == SQUARES else limit
    return limit if limit < _LARGEST_FLOAT else _LARGEST_FLOAT


@inline
def _next_leaf(nodes: Nodes, walk: Walk, depth: int, limit: np.float32) -> tuple[int, Pointer]:
    """From `depth` (-1 at first) to the next leaf in reach: its depth, or -1, and its cuts."""
    entering = 0 if depth < 0 else -1
    while True:
        if entering >= 0:
            depth += 1
            walk.path[depth], left = entering, _box_keys(nodes, entering, walk.point, walk.kind)
        else:
            left = load(walk.keys, depth * FAN, FAN)
        nearest, entering = smallest(left), -1
        if nearest & -FAN > float_bits(limit):
            depth -= 1
            if depth < 0:
                return depth, walk.keys
            continue
        store(walk.keys, depth * FAN, keep(left, left > nearest, _NO_KEY))
        node, part = walk.path[depth], nearest & (FAN - 1)
        entering = at(nodes.children, node * FAN)[part]
        if entering < 0:
            return depth, at(nodes.cuts, node * (FAN + 1) + part)


@inline
def _read_leaf(nodes: Nodes, walk: Walk, cuts: Pointer, limit: np.float32) -> tuple[int, Pointer]:
    """Put a leaf's distances in `walk.found`. Returns a bit for each in reach, and their rows."""
    width, count = nodes.boxes.shape[1], cuts[1] - cuts[0]
    leaf, distances = at(nodes.points, cuts[0] * nodes.points.shape[1]), splat(np.float32(0), LEAF)
    for column in range(width):
        gaps = load(leaf, column * count, LEAF) - walk.point[column]
        distances = _combine(walk.kind, distances, gaps)
    store(walk.found, 0, distances)
    walk.leaves[0] += 1
    return bits(distances <= limit) & ((1 << count) - 1), at(
        reinterpret(leaf, np.int32), width * count
    )


@inline
def _distance(walk: Walk, value: np.float32) -> np.float32:
    return np.float32(math.sqrt(value)) if walk.kind == SQUARES else value


@inline
def _answer_in_registers(job: Pointer, nodes: Nodes, walk: Walk, lists: Shortlists) -> bool:
    """For small k, keep the nearest in one sorted vector, which has no branch to mispredict.

    A key is a distance with a ticket for its row in the low bits. False, with nothing collected,
    if the tickets ran out or a row in reach may have been pushed off the end.
    """
    k, reach = job[0].found.rows.shape[1], at(lists.reaches, 0)[0]
    best, sorted_keys = splat(np.int32(_NO_KEY), _PLACES), stack(np.int32, _PLACES)
    holders, tickets, limit = stack(np.int32, _TICKETS), 0, _limit(walk, reach)
    depth = -1
    while True:
        depth, cuts = _next_leaf(nodes, walk, depth, limit)
        if depth < 0:
            break
        hits, rows = _read_leaf(nodes, walk, cuts, limit)
        if not hits:
            continue
        if tickets > _TICKETS - LEAF:
            return False
        while hits:
            hit = lowest_bit(hits)
            best = insert_sorted(
                best, (reinterpret(walk.found, np.int32)[hit] & -_TICKETS) | tickets
            )
            holders[tickets], tickets, hits = rows[hit], tickets + 1, hits & (hits - 1)
        store(sorted_keys, 0, best)
        kth = _distance(walk, bits_float(sorted_keys[k - 1] | (_TICKETS - 1)))  # NaN if too few
        upper = kth * walk.grow + walk.error
        if upper < lists.units.trusted:
            limit = _limit(walk, min(reach, upper))
    count = count_bits(bits(best <= (float_bits(limit) | (_TICKETS - 1))))
    if count == _PLACES:
        return False
    for place in range(count):
        sorted_keys[place] = holders[sorted_keys[place] & (_TICKETS - 1)]
    collect(job, walk.query, sorted_keys, count)
    return True


@inline
def _answer(job: Pointer, nodes: Nodes, walk: Walk, shared: Pointer) -> None:
    lists, depth = shared[0], -1
    while True:
        limit = _limit(walk, at(lists.reaches, 0)[0])
        depth, cuts = _next_leaf(nodes, walk, depth, limit)
        if depth < 0:
            break
        hits, rows = _read_leaf(nodes, walk, cuts, limit)
        while hits:
            hit = lowest_bit(hits)
            distance, hits = _distance(walk, walk.found[hit]), hits & (hits - 1)
            lower, upper = distance * walk.shrink - walk.error, distance * walk.grow + walk.error
            shortlist.add(lists, 0, lower, upper, rows[hit])
        if shortlist.is_due(lists, 0):
            shortlist.settle(job, shared, 0, walk.query, False)
    shortlist.settle(job, shared, 0, walk.query, True)


@kernel
def descend(
    job: Job, nodes: Nodes, norm: Norm, points: NDArray[np.float32], lists: Shortlists
) -> tuple[int, int]:
    """Answer queries at `points`, which end in their numbers, until Ctrl-C needs a chance.

    Returns how many were answered, and the leaves visited.
    """
    short_loops()
    shared_job, shared_lists = share(job), share(lists)
    width, stride, k = nodes.boxes.shape[1], points.shape[1], job.found.rows.shape[1]
    relative = (width + 16) * 2.0**-23
    shrink, grow = np.float32(1 - relative), np.float32((1 + relative) * norm.looseness)
    keys, path = stack(np.int32, _KEY_PLACES), stack(np.int32, _DEEPEST)
    found, leaves = stack(np.float32, LEAF), stack(np.int64, 1)
    leaves[0] = 0
    simple = (
        k < _PLACES and norm.looseness == 1 and not job.rules.allowed.size + job.rules.groups.size
    )
    for i in range(points.shape[0]):
        point, size = at(points, i * stride), np.float32(0)
        query = np.int64(reinterpret(point, np.int32)[stride - 1])
        coming = reinterpret(point, np.int32)[2 * stride - 1] if i + 1 < points.shape[0] else 0
        prefetch(job.found.limits, coming)  # queries come in the tree's order, not in memory's
        prefetch(job.found.filled, coming)
        prefetch(job.pairing.queries.raw, coming * job.pairing.queries.width * 8)
        for place in (0, k >> 1, k - 1):
            prefetch(job.found.distances, query * k + place)
            prefetch(job.found.rows, query * k + place)
        for column in range(width):
            size += abs(point[column])
        error = np.float32((size * 2.0**-21 + norm.slack) * norm.looseness)
        walk = Walk(query, point, norm.kind, shrink, grow, error, keys, path, found, leaves)
        shortlist.begin(shared_job, lists, 0, query, False)
        if not (simple and _answer_in_registers(shared_job, nodes, walk, lists)):
            _answer(shared_job, nodes, walk, shared_lists)
        if leaves[0] * width > _LONGEST_WALK:
            return i + 1, leaves[0]
    return points.shape[0], leaves[0]
