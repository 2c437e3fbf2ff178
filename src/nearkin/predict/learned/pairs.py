"""The loss of a soft vote among sampled rows, and its gradient.

Each query i gives the other rows weights P = softmax(-D), with D the distance. For classes the loss
is -log s, where s is the weight on i's own class. For quantities it is the Huber loss of the
weighted mean. Either way, pair (i, j) adds W (z_i - z_j) to the gradient at z_i and the opposite at
z_j, where W is the loss's derivative by D_ij, divided by D_ij.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.learned.maps import LANES
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.memory import at
from nearkin.search.kernels.vectors import (
    absolute,
    keep,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    square_root,
    store,
    total,
)

_NEAREST, _FAR = np.float32(1e-4), np.float32(1e15)  # squared distances
_HOPELESS = np.float32(3e-3)  # added to s, so that a wrong label cannot pull without limit
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_THIRD, _STEP, _LOWEST = np.float32(1 / 3), np.float32(1 / 64), np.float32(-30)


@inline
def _exp(values: Any) -> Any:
    """Of lanes that are not positive: a few terms of the series at a 64th, then six squarings."""
    small = maximum(values, _LOWEST) * _STEP
    power = ((small * _THIRD + _ONE) * small * _HALF + _ONE) * small + _ONE
    for _ in range(6):
        power = power * power
    return power


@kernel
def _pull(
    table: NDArray[np.float32],
    squares: NDArray[np.float32],
    targets: NDArray[np.float32],
    units: NDArray[np.float32],
    is_quantity: bool,
    sharpness: float,
    weights: NDArray[np.float32],
) -> float:
    """Turn a (queries, rows) table of -2 z_i . z_j into W, and return the sum of the losses."""
    short_loops()
    count, loss = squares.size, 0.0
    for query in range(table.size // count):
        pairs = at(table, query * count)
        target = targets[query]
        nearest = splat(_FAR, LANES)
        for row in range(0, count, LANES):
            squared = maximum(
                load(pairs, row, LANES) + load(squares, row, LANES) + squares[query], _NEAREST
            )
            is_other = absolute(load(units, row, LANES) - units[query]) > _HALF
            distances = square_root(keep(squared, is_other, _FAR))
            store(pairs, row, distances)
            nearest = minimum(nearest, distances)

        least = splat(smallest(nearest), LANES)
        wholes = sums = splat(_ZERO, LANES)
        for row in range(0, count, LANES):
            weight = _exp((least - load(pairs, row, LANES)) * np.float32(sharpness))
            store(weights, row, weight)
            theirs = load(targets, row, LANES)
            wholes = wholes + weight
            sums = sums + (
                weight * theirs
                if is_quantity
                else keep(weight, absolute(theirs - target) < _HALF, _ZERO)
            )
        whole = total(wholes)
        mean = total(sums) / whole  # for classes, s

        if is_quantity:
            slope = min(max(target - mean, -_ONE), _ONE)
            loss += slope * (target - mean - _HALF * slope)
        else:
            slope = _ONE / (mean + _HOPELESS)
            loss += np.log(slope)
        for row in range(0, count, LANES):
            theirs = load(targets, row, LANES)
            if not is_quantity:
                theirs = keep(splat(_ONE, LANES), absolute(theirs - target) < _HALF, _ZERO)
            pulls = load(weights, row, LANES) * (theirs - mean) * (slope / whole)
            store(pairs, row, pulls / load(pairs, row, LANES))
    return loss


def _pulls(
    points: NDArray[np.float32],
    targets: NDArray[np.float32],
    units: NDArray[np.float32],
    queries: int,
    is_quantity: bool,
    sharpness: float = 1.0,
) -> tuple[float, NDArray[np.float32]]:
    squares = np.einsum("ij,ij->i", points, points)
    if spare := -len(points) % LANES:
        points = np.vstack([points, np.zeros((spare, points.shape[1]), np.float32)])
        squares = np.append(squares, np.full(spare, _FAR))
        targets, units = (np.append(each, np.full(spare, -_ONE)) for each in (targets, units))
    table = (-2 * points[:queries]) @ points.T
    loss = _pull(
        table.ravel(), squares, targets, units, is_quantity, sharpness, np.empty_like(squares)
    )
    return loss / queries, table[:, : len(points) - spare]


def loss(
    points: NDArray[np.float32],
    targets: NDArray[np.float32],
    units: NDArray[np.float32],
    queries: int,
    is_quantity: bool,
    sharpness: float = 1.0,
) -> float:
    """The mean over the first `queries` rows. Rows of one unit do not vote on each other."""
    return _pulls(points, targets, units, queries, is_quantity, sharpness)[0]


def gradient(
    points: NDArray[np.float32],
    targets: NDArray[np.float32],
    units: NDArray[np.float32],
    queries: int,
    is_quantity: bool,
) -> NDArray[np.float32]:
    """Of `loss`, by each point."""
    pulls = _pulls(points, targets, units, queries, is_quantity)[1]
    extended = np.hstack([points, np.ones((len(points), 1), np.float32)])  # to get W's sums too
    by_row, by_query = pulls.T @ extended[:queries], pulls @ extended
    result = points * by_row[:, -1:] - by_row[:, :-1]
    result[:queries] += points[:queries] * by_query[:, -1:] - by_query[:, :-1]
    return result / np.float32(queries)
