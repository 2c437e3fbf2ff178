"""Searching the tree: enter the nearest box first, and skip any that is out of reach.

No point in a box is nearer than the box is, column by column, and rounding keeps that order. A
float32 distance D is within `relative` * D + e of the embedded one. The term e depends on the
query alone, because a row's length is at most the query's plus their distance.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import shortlist
from nearkin.search.kernels.collector import Job
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.memory import Pointer, at, prefetch, reinterpret, share, stack
from nearkin.search.kernels.shortlist import Shortlists
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    bits,
    float_bits,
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
_VISITED = 2**31 - 1
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Norm(NamedTuple):
    """The norm that the tree compares in, and how it bounds the metric."""

    kind: int
    slack: float
    looseness: float  # an upper bound over a lower bound, where the norm is not the metric's


@inline
def _combine(kind: int, so_far: Vector, gap: Vector) -> Vector:
    if kind == SQUARES:
        return multiply_add(gap, gap, so_far)
    return so_far + absolute(gap) if kind == SUM else maximum(so_far, absolute(gap))


@inline
def _box_keys(nodes: Nodes, node: int, point: Pointer, kind: int) -> Vector:
    """Each child's distance as an ordered integer, rounded down to hold the child's number."""
    width, distances = nodes.boxes.shape[1], splat(np.float32(0), FAN)
    box = at(nodes.boxes, node * width * 2 * FAN)
    for column in range(width):
        value = splat(point[column], FAN)
        below, above = load(box, 2 * column * FAN, FAN), load(box, (2 * column + 1) * FAN, FAN)
        distances = _combine(kind, distances, maximum(maximum(below - value, value - above), 0))
    return (view(distances, np.int32) & -FAN) | lane_numbers(FAN)


@inline
def _limit(reach: float, error: float, relative: float, kind: int) -> np.float32:
    limit = (reach + error) * (1 + relative)
    return np.float32(min(limit * limit if kind == SQUARES else limit, _LARGEST_FLOAT))


@kernel
def descend(
    job: Job, nodes: Nodes, norm: Norm, points: NDArray[np.float32], lists: Shortlists
) -> int:
    """Answer the queries at `points`, which end in their numbers. Returns the leaves visited."""
    shared_job, shared_lists = share(job), share(lists)
    width, stride, kind, k = (
        nodes.boxes.shape[1],
        points.shape[1],
        norm.kind,
        job.found.rows.shape[1],
    )
    relative = np.float32((width + 16) * 2.0**-23)
    shrink, grow = np.float32(1 - relative), np.float32((1 + relative) * norm.looseness)
    keys, path = stack(np.int32, _KEY_PLACES), stack(np.int32, _DEEPEST)
    found, reach, leaves = stack(np.float32, LEAF), at(lists.reaches, 0), 0
    for i in range(points.shape[0]):
        point = at(points, i * stride)
        query, size = np.int64(reinterpret(point, np.int32)[stride - 1]), np.float32(0)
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
        shortlist.begin(shared_job, lists, 0, query)
        limit = _limit(reach[0], error, relative, kind)

        depth, entering = -1, 0
        while True:
            if entering >= 0:
                depth += 1
                path[depth], left = entering, _box_keys(nodes, entering, point, kind)
            else:
                left = load(keys, depth * FAN, FAN)
            nearest, entering = smallest(left), -1
            if nearest & -FAN > float_bits(limit):
                if depth == 0:
                    break
                depth -= 1
                continue
            store(keys, depth * FAN, keep(left, left > nearest, _VISITED))
            node, part = path[depth], nearest & (FAN - 1)
            entering = at(nodes.children, node * FAN)[part]
            if entering >= 0:
                continue

            edges = at(nodes.cuts, node * (FAN + 1) + part)
            count, leaf = edges[1] - edges[0], at(nodes.points, edges[0] * stride)
            distances, leaves = splat(np.float32(0), LEAF), leaves + 1
            for column in range(width):
                distances = _combine(
                    kind, distances, load(leaf, column * count, LEAF) - point[column]
                )
            hits = bits(distances <= limit) & ((1 << count) - 1)
            store(found, 0, distances)
            rows = at(reinterpret(leaf, np.int32), width * count)
            while hits:
                hit = lowest_bit(hits)
                hits &= hits - 1
                distance = math.sqrt(found[hit]) if kind == SQUARES else found[hit]
                shortlist.add(
                    lists, 0, distance * shrink - error, distance * grow + error, rows[hit]
                )
            if shortlist.is_due(lists, 0):
                shortlist.settle(shared_job, shared_lists, 0, query, False)
                limit = _limit(reach[0], error, relative, kind)
        shortlist.settle(shared_job, shared_lists, 0, query, True)
    return leaves
