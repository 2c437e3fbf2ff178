"""Putting points in kd order: splits, gathered into nodes of up to 16 children with a box each.

Boxes are measured from the points that end up in them, so a split only has to be roughly even, and
may fall anywhere among equal values. That is why duplicates and sorted input do no harm.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import pool
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.memory import Pointer, at, reinterpret, stack
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    bits,
    count_bits,
    keep,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    store,
)
from nearkin.search.metrics import Norm

FAN, LEAF = 16, 32
FILL = 10  # a node aims for this many times its children's size, as splits fall unevenly
_SQUARES, _SUM = int(Norm.SQUARES), int(Norm.SUM)
_SAMPLE, _SWAPS = 16, 256
_TASK_POINTS = 1 << 14


class KdNodes(NamedTuple):
    points: NDArray[np.float32]  # a leaf's part holds its columns one by one, then its row numbers
    cuts: NDArray[np.int32]  # (node, FAN + 1): where in `points` each child begins
    children: NDArray[np.int32]  # (node, FAN): a node's number, or -1 for a leaf
    boxes: NDArray[np.float32]  # (node, column, low / high, child)


@inline
def _partition(points: Pointer, stride: int, count: int, column: int, pivot: float) -> int:
    """Move the points below the pivot to the front, listing those to swap without a branch."""
    values = at(points, column)
    cut = 0
    for i in range(count):
        cut += values[i * stride] < pivot
    lefts, rights = stack(np.int64, _SWAPS), stack(np.int64, _SWAPS)
    right = cut * stride
    for start in range(0, cut, _SWAPS):
        misplaced = matched = 0
        for left in range(start, min(start + _SWAPS, cut)):
            lefts[misplaced] = left * stride
            misplaced += values[left * stride] >= pivot
        while matched < misplaced:
            rights[matched] = right
            matched += values[right] < pivot
            right += stride
        word = 0
        while word < stride:
            for i in range(misplaced):
                moving = load(points, lefts[i] + word, 4)
                store(points, lefts[i] + word, load(points, rights[i] + word, 4))
                store(points, rights[i] + word, moving)
            word += 4
    return cut


@inline
def _widest_column(points: Pointer, gap: int, width: int) -> int:
    """The column in which a sample of the points, `gap` values apart, spreads the most."""
    spreads = stack(np.float32, 4)
    column, widest = 0, np.float32(-1)
    for first in range(0, width, 4):
        low = high = load(points, first, 4)
        for i in range(1, _SAMPLE):
            some = load(points, i * gap + first, 4)
            low, high = minimum(low, some), maximum(high, some)
        store(spreads, 0, high - low)
        for lane in range(min(4, width - first)):
            if spreads[lane] > widest:
                column, widest = first + lane, spreads[lane]
    return column


@inline
def _sample_median(column: Pointer, gap: int) -> np.float32:
    values = stack(np.float32, _SAMPLE)
    for i in range(_SAMPLE):
        values[i] = column[i * gap]
    sample = load(values, 0, _SAMPLE)
    median = np.float32(-math.inf)
    for i in range(_SAMPLE):
        in_lower_half = count_bits(bits(sample < values[i])) <= _SAMPLE // 2
        median = max(median, values[i] if in_lower_half else median)
    return median


@inline
def _split(points: Pointer, stride: int, width: int, count: int) -> int:
    """Halve the points, roughly, across their widest column."""
    gap = count // _SAMPLE * stride
    column = _widest_column(points, gap, width)
    pivot = _sample_median(at(points, column), gap)
    least = (count >> 3) + 1
    cut = 0
    for _ in range(2):  # if the pivot's equals make up the low end, take them too
        cut += _partition(at(points, cut * stride), stride, count - cut, column, pivot)
        if cut >= least:
            break
        pivot += abs(pivot) * np.float32(2.0**-22) + np.float32(2.0**-100)
    return cut if least <= cut <= count - least else min(max(cut, count >> 2), count - (count >> 2))


@kernel
def _divide(points: NDArray[np.float32], width: int, cuts: NDArray[np.int32]) -> None:
    """Split each node's points, from its first cut to its last, largest part first."""
    short_loops()
    stride = points.shape[1]
    for node in range(cuts.shape[0]):
        edges = at(cuts, node * (FAN + 1))
        target = LEAF
        while target * FILL < edges[FAN] - edges[0]:
            target *= FILL
        for _ in range(FAN - 1):
            sizes = load(edges, 1, FAN) - load(edges, 0, FAN)
            size = largest(sizes)
            if size <= target:
                break
            part = smallest(keep(lane_numbers(FAN), sizes > size - 1, FAN))
            cut = edges[part] + _split(at(points, edges[part] * stride), stride, width, size)
            store(
                edges, 1, keep(load(edges, 1, FAN), lane_numbers(FAN) < part, load(edges, 0, FAN))
            )
            edges[part + 1] = cut


@kernel
def _enclose(nodes: KdNodes, start: int, stop: int, spare: NDArray[np.float32]) -> None:
    """Measure the boxes of nodes whose children's are known, and turn their leaves into columns."""
    short_loops()
    stride, width = nodes.points.shape[1], nodes.boxes.shape[1]
    for node in range(start, stop):
        for part in range(FAN):
            first, child = nodes.cuts[node, part], nodes.children[node, part]
            count, leaf = nodes.cuts[node, part + 1] - first, at(nodes.points, first * stride)
            box = at(nodes.boxes, node * width * 2 * FAN + part)
            if child < 0:
                for i in range(count * stride >> 2):
                    store(spare, 4 * i, load(leaf, 4 * i, 4))
                numbers, rows = reinterpret(leaf, np.int32), reinterpret(at(spare, 0), np.int32)
                for i in range(count):
                    numbers[width * count + i] = rows[i * stride + stride - 1]
            for column in range(width):
                low, high = np.float32(math.inf), np.float32(-math.inf)
                if child < 0:
                    for i in range(count):
                        value = leaf[column * count + i] = at(spare, i * stride)[column]
                        low, high = value if value < low else low, value if value > high else high
                else:
                    inner = at(nodes.boxes, (child * width + column) * 2 * FAN)
                    low, high = smallest(load(inner, 0, FAN)), largest(load(inner, FAN, FAN))
                box[column * 2 * FAN], box[column * 2 * FAN + FAN] = low, high


def _tasks(cuts: NDArray[np.int32]) -> list[slice]:
    points = int((cuts[:, -1] - cuts[:, 0]).sum())
    return pool.slices(len(cuts), len(cuts) * _TASK_POINTS // points + 1)


def _divide_some(
    points: NDArray[np.float32], width: int, cuts: NDArray[np.int32], task: slice
) -> None:
    _divide(points, width, cuts[task])


def arrange(
    points: NDArray[np.float32], width: int, leaf: int, threads: int
) -> list[NDArray[np.int32]]:
    """Reorder points into parts of at most `leaf`, and return each level's cuts."""
    levels, starts, stops = [], np.array([0]), np.array([len(points)])
    while len(starts):
        cuts = np.empty((len(starts), FAN + 1), np.int32)
        cuts[:, 0], cuts[:, 1:] = starts, stops[:, None]
        pool.run(functools.partial(_divide_some, points, width, cuts), _tasks(cuts), threads)
        levels.append(cuts)
        large = cuts[:, 1:] - cuts[:, :-1] > leaf
        starts, stops = cuts[:, :-1][large], cuts[:, 1:][large]
    return levels


def build(points: NDArray[np.float32], count: int, width: int, threads: int) -> KdNodes:
    """A tree over the first `count` points, whose last column holds their row numbers."""
    levels = arrange(points[:count], width, LEAF, threads)
    cuts = np.concatenate(levels)
    inner = cuts[:, 1:] - cuts[:, :-1] > LEAF
    children = np.full(inner.shape, -1, np.int32)
    children[inner] = np.arange(1, len(cuts))
    nodes = KdNodes(points, cuts, children, np.empty((len(cuts), width, 2, FAN), np.float32))

    def enclose(task: slice) -> None:
        _enclose(nodes, task.start, task.stop, np.empty(LEAF * points.shape[1], np.float32))

    first = len(cuts)
    for level in reversed(levels):
        first -= len(level)
        pool.run(enclose, [slice(first + t.start, first + t.stop) for t in _tasks(level)], threads)
    return nodes


@inline
def add_gaps(norm: int, so_far: Vector, gaps: Vector) -> Vector:
    if norm == _SQUARES:
        return multiply_add(gaps, gaps, so_far)
    return so_far + absolute(gaps) if norm == _SUM else maximum(so_far, absolute(gaps))


@inline
def box_distances(boxes: NDArray[np.float32], node: int, point: Pointer, norm: int) -> Vector:
    """From a point to each of a node's boxes, with no root taken."""
    width, distances = boxes.shape[1], splat(np.float32(0), FAN)
    box = at(boxes, node * width * 2 * FAN)
    for column in range(width):
        value = splat(point[column], FAN)
        below, above = load(box, 2 * column * FAN, FAN), load(box, (2 * column + 1) * FAN, FAN)
        distances = add_gaps(norm, distances, maximum(maximum(below - value, value - above), 0))
    return distances
