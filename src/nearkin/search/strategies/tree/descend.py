"""Searching the tree: enter the nearest box first, and skip any that is out of reach.

No point in a box is nearer than the box is, column by column, and rounding keeps that order. A
float32 distance D is within `relative` * D + e of the points' own. The term e depends on the
query alone, because a row's length is at most the query's plus their distance.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import (
    ANYBODY,
    NOBODY,
    Job,
    Rules,
    audience,
    collect,
    group_of,
    is_restricted,
)
from nearkin.search.kernels.counters import COMPARED, LISTED
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.kd import FAN, LEAF, KdNodes, add_gaps, box_distances
from nearkin.search.kernels.memory import (
    Pointer,
    at,
    prefetch,
    prefetch_to_write,
    reinterpret,
    share,
    stack,
)
from nearkin.search.kernels.shortlist import Shortlists
from nearkin.search.kernels.shuffles import insert_sorted, least_half
from nearkin.search.kernels.vectors import (
    Vector,
    bits,
    bits_float,
    count_bits,
    differs,
    float_bits,
    keep,
    lane_numbers,
    load,
    lowest_bit,
    smallest,
    splat,
    square_root,
    store,
    view,
)
from nearkin.search.metrics import Norm
from nearkin.search.strategies.coordinates import ROUND_UP_32

_SQUARES = int(Norm.SQUARES)
_DEEPEST = 176  # a child has at most 7/8 of its parent's points, and (8/7)^176 > 2^31
_KEY_PLACES = _DEEPEST * FAN
_NO_KEY = 2**31 - 1
_PLACES, _TAGS = 16, 256
_REST = 3  # queries that skip the registers after ties have overflowed them
_LARGEST_FLOAT = np.float32(3e38)
_WITH_WEIGHT, _WITH_INVERSE = np.float32(1 + 2.0**-8), np.float32(1 + 2.0**8)


class TreeNorm(NamedTuple):
    """The norm that the tree compares in, and how it bounds the metric."""

    kind: int
    absolute_error: float
    looseness: float  # an upper bound over a lower bound, where the norm is not the metric's


class Walk(NamedTuple):
    """One query on its way through the tree."""

    query: Any
    group: int
    point: Pointer
    kind: int
    shrink: np.float32  # a row's lower bound is D * shrink - error
    grow: np.float32  # and its upper bound D * grow + error
    error: np.float32
    keys: Pointer  # for each depth, the children not yet visited
    path: Pointer  # for each depth, the node
    found: Pointer
    counts: Pointer
    audiences: NDArray[np.int32]  # (node, child), as `collector.audience` gives them; or empty


@inline
def _box_keys(nodes: KdNodes, node: int, walk: Walk) -> Vector:
    """Each child's distance as an ordered integer, rounded down to hold the child's number."""
    distances = box_distances(nodes.boxes, node, walk.point, walk.kind)
    keys = (view(distances, np.int32) & -FAN) | lane_numbers(FAN)
    if walk.audiences.size:  # a child with no row for this query is never entered
        each = load(walk.audiences, node * FAN, FAN)
        keys = keep(keys, differs(each, NOBODY) & differs(each, walk.group), _NO_KEY)
    return keys


@inline
def _limit(walk: Walk, reach: np.float32) -> np.float32:
    """The largest computed value, a square or not, of a row within `reach`."""
    limit = (reach + walk.error) * (np.float32(2) - walk.shrink)
    limit = limit * limit if walk.kind == _SQUARES else limit
    return limit if limit < _LARGEST_FLOAT else _LARGEST_FLOAT


@inline
def _next_leaf(nodes: KdNodes, walk: Walk, depth: int, limit: np.float32) -> tuple[int, Pointer]:
    """From `depth` (-1 at first) to the next leaf in reach: its depth, or -1, and its cuts."""
    entering = 0 if depth < 0 else -1
    while True:
        if entering >= 0:
            depth += 1
            walk.path[depth] = entering
            left = _box_keys(nodes, entering, walk)
        else:
            left = load(walk.keys, depth * FAN, FAN)
        entering = -1
        if not bits(left <= (float_bits(limit) | (FAN - 1))):
            depth -= 1
            if depth < 0:
                return depth, walk.keys
            continue
        nearest = smallest(left)
        store(walk.keys, depth * FAN, keep(left, left > nearest, _NO_KEY))
        node, part = walk.path[depth], nearest & (FAN - 1)
        entering = at(nodes.children, node * FAN)[part]
        if entering < 0:
            return depth, at(nodes.cuts, node * (FAN + 1) + part)


@inline
def _read_leaf(nodes: KdNodes, walk: Walk, cuts: Pointer, limit: np.float32) -> tuple[int, Pointer]:
    """Put a leaf's distances in `walk.found`. Returns a bit for each in reach, and their rows."""
    width, count = nodes.boxes.shape[1], cuts[1] - cuts[0]
    leaf, distances = at(nodes.points, cuts[0] * nodes.points.shape[1]), splat(np.float32(0), LEAF)
    for column in range(width):
        gaps = load(leaf, column * count, LEAF) - walk.point[column]
        distances = add_gaps(walk.kind, distances, gaps)
    store(walk.found, 0, distances)
    hits = bits(distances <= limit) & ((1 << count) - 1)
    walk.counts[COMPARED] += count
    walk.counts[LISTED] += count_bits(hits)
    return hits, at(reinterpret(leaf, np.int32), width * count)


@inline
def _limit_line(walk: Walk, trusted: float) -> tuple[np.float32, np.float32, np.float32]:
    """A slope and a start that take a row's computed value to at least `_limit` of its upper bound.

    That spares a square root at every leaf: (a + b)^2 <= (1 + w) a^2 + (1 + 1 / w) b^2. Also gives
    the value below which that upper bound can be trusted.
    """
    stretch = (np.float32(2) - walk.shrink) * ROUND_UP_32
    slope, start = walk.grow * stretch, np.float32(2) * walk.error * stretch
    below = max(np.float32(trusted) / ROUND_UP_32 - start, np.float32(0)) / slope
    if walk.kind != _SQUARES:
        return slope, start, below
    return slope * slope * _WITH_WEIGHT, start * start * _WITH_INVERSE, below * below


@inline
def _answer_in_registers(job: Pointer, nodes: KdNodes, walk: Walk, lists: Shortlists) -> bool:
    """For small k, keep the nearest in one sorted vector, which has no branch to mispredict.

    A key is a distance with a tag for its row in the low bits. False, with nothing collected,
    if the tags ran out or a row in reach may have been pushed off the end.
    """
    k, reach = job[0].found.rows.shape[1], at(lists.reaches, 0)[0]
    best, sorted_keys = splat(np.int32(_NO_KEY), _PLACES), stack(np.int32, _PLACES)
    tagged_rows, tags = stack(np.int32, _TAGS), 0
    limit, (slope, start, trusted) = _limit(walk, reach), _limit_line(walk, lists.units.trusted)
    depth = -1
    while True:
        depth, cuts = _next_leaf(nodes, walk, depth, limit)
        if depth < 0:
            break
        hits, rows = _read_leaf(nodes, walk, cuts, limit)
        if not hits:
            continue
        if tags > _TAGS - LEAF:
            return False
        if not tags:  # the first leaf has the most hits, and sorting them all at once is quicker
            keys = (load(reinterpret(walk.found, np.int32), 0, LEAF) & -_TAGS) | lane_numbers(LEAF)
            best = least_half(keep(keys, lane_numbers(LEAF) < cuts[1] - cuts[0], _NO_KEY))
            store(tagged_rows, 0, load(rows, 0, LEAF))
            tags, hits = LEAF, 0
        while hits:
            hit = lowest_bit(hits)
            best = insert_sorted(best, (reinterpret(walk.found, np.int32)[hit] & -_TAGS) | tags)
            tagged_rows[tags] = rows[hit]
            tags += 1
            hits &= hits - 1
        store(sorted_keys, 0, best)
        kth = bits_float(sorted_keys[k - 1] | (_TAGS - 1))  # NaN if too few
        if kth < trusted:
            limit = min(limit, kth * slope + start)
    count = count_bits(bits(best <= (float_bits(limit) | (_TAGS - 1))))
    if count == _PLACES:  # the line is loose, which matters among rows that nearly tie
        kth = bits_float(sorted_keys[k - 1] | (_TAGS - 1))
        kth = np.sqrt(kth) if walk.kind == _SQUARES else kth
        shortlist.limit_reach(lists, 0, kth * walk.grow + walk.error)
        limit = _limit(walk, at(lists.reaches, 0)[0])
        count = count_bits(bits(best <= (float_bits(limit) | (_TAGS - 1))))
    if count == _PLACES:
        return False
    for place in range(count):
        sorted_keys[place] = tagged_rows[sorted_keys[place] & (_TAGS - 1)]
    collect(job, walk.query, sorted_keys, count)
    return True


@inline
def _answer(job: Pointer, nodes: KdNodes, walk: Walk, shared: Pointer) -> None:
    lists, depth = shared[0], -1
    lowers, uppers = stack(np.float32, LEAF), stack(np.float32, LEAF)
    while True:
        limit = _limit(walk, at(lists.reaches, 0)[0])
        depth, cuts = _next_leaf(nodes, walk, depth, limit)
        if depth < 0:
            break
        hits, rows = _read_leaf(nodes, walk, cuts, limit)
        values = load(walk.found, 0, LEAF)
        distances = square_root(values) if walk.kind == _SQUARES else values
        store(lowers, 0, distances * walk.shrink - walk.error)
        store(uppers, 0, distances * walk.grow + walk.error)
        shortlist.offer_marked(job, lists, 0, walk.query, hits, (lowers, uppers, rows))
        if shortlist.is_due(lists, 0):
            shortlist.settle(job, shared, 0, walk.query, False)
    shortlist.settle(job, shared, 0, walk.query, True)


@inline
def _prefetch_results(job: Job, query: int, following: int) -> None:
    """Queries come in the tree's order, which the CPU cannot foresee."""
    k = job.found.rows.shape[1]
    prefetch_to_write(job.found.limits, following)
    prefetch_to_write(job.found.filled, following)
    prefetch(job.pairing.queries.raw, following * job.pairing.queries.width * 8)
    for place in (0, k >> 1, k - 1):
        prefetch_to_write(job.found.distances, query * k + place)
        prefetch_to_write(job.found.rows, query * k + place)


@kernel
def descend(
    job: Job,
    nodes: KdNodes,
    audiences: NDArray[np.int32],
    norm: TreeNorm,
    points: NDArray[np.float32],
    lists: Shortlists,
    most_compared: int,
) -> int:
    """Answer queries at `points`, which end in their numbers, and return how many.

    It stops early once the job has compared `most_compared` rows.
    """
    short_loops()
    shared_job, shared_lists = share(job), share(lists)
    width, stride = nodes.boxes.shape[1], points.shape[1]
    relative = (width + 16) * 2.0**-23
    shrink, grow = np.float32(1 - relative), np.float32((1 + relative) * norm.looseness)
    keys, path = stack(np.int32, _KEY_PLACES), stack(np.int32, _DEEPEST)
    found, counts = stack(np.float32, LEAF), at(job.counts, 0)
    fits_registers = job.found.rows.shape[1] < _PLACES and norm.looseness == 1
    fits_registers &= not is_restricted(job.rules)
    resting = 0
    for i in range(points.shape[0]):
        point = at(points, i * stride)
        numbers = reinterpret(at(point, stride - 1), np.int32)
        query = np.int64(numbers[0])
        _prefetch_results(job, query, numbers[stride] if i + 1 < points.shape[0] else 0)
        size = np.float32(0)
        for column in range(width):
            size += abs(point[column])
        error = np.float32((size * 2.0**-21 + norm.absolute_error) * norm.looseness)
        group = group_of(job.rules, query)
        walk = Walk(
            query,
            group,
            point,
            norm.kind,
            shrink,
            grow,
            error,
            keys,
            path,
            found,
            counts,
            audiences,
        )
        shortlist.begin(shared_job, lists, 0, query, False)
        is_tried, resting = fits_registers and resting == 0, max(resting - 1, 0)
        if not (is_tried and _answer_in_registers(shared_job, nodes, walk, lists)):
            resting += _REST * is_tried
            _answer(shared_job, nodes, walk, shared_lists)
        if counts[COMPARED] > most_compared:
            return i + 1
    return points.shape[0]


@inline
def _joined(first: int, second: int) -> int:
    """The audience of two sets of rows together."""
    if (first == NOBODY) | (first == second):
        return second
    return first if second == NOBODY else ANYBODY


@kernel
def find_audiences(nodes: KdNodes, rules: Rules, audiences: NDArray[np.int32]) -> None:
    """Who may be given any row under each child. Children come after their parents."""
    short_loops()
    width, stride = nodes.boxes.shape[1], nodes.points.shape[1]
    for node in range(audiences.shape[0] - 1, -1, -1):
        for part in range(FAN):
            first, child = nodes.cuts[node, part], nodes.children[node, part]
            count = nodes.cuts[node, part + 1] - first
            rows = reinterpret(at(nodes.points, first * stride + width * count), np.int32)
            so_far = NOBODY
            for i in range(count if child < 0 else FAN):
                each = audience(rules, rows[i]) if child < 0 else audiences[child, i]
                so_far = _joined(so_far, each)
            audiences[node, part] = so_far
