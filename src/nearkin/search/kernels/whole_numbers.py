"""Euclidean distance in integers, between rows of bytes and a query of whole numbers like them.

Every square and every partial sum is a whole number under 2^31, so nothing rounds before the square
root in any order of adding. The result therefore has the bits that `distance.py` defines.
"""

import math

import numpy as np

from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.memory import Pointer
from nearkin.search.kernels.vectors import (
    absolute,
    convert,
    keep,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
)

WIDEST = 4096
_LANES = 16
_NARROWEST, _FEWEST_ROWS = 4 * _LANES, 3  # below these, taking the query costs more than it saves


@inline
def take(query: Pointer, width: int, rows: int, whole: Pointer) -> bool:
    """Write the query as integers, if it has only whole numbers from 0 to 255 and that pays."""
    if not _NARROWEST <= width <= WIDEST or rows < _FEWEST_ROWS:
        return False
    changes = splat(0.0, _LANES)
    for step in range(0, width, _LANES):
        column = min(step, width - _LANES)
        values = load(query, column, _LANES)
        integers = convert(minimum(maximum(values, 0), 255), np.int32)
        changes = changes + absolute(values - convert(integers, np.float64))
        store(whole, column, integers)
    return total(changes) == 0


@inline
def euclidean(row: Pointer, whole: Pointer, width: int) -> float:
    sums, last = splat(np.int32(0), _LANES), width - _LANES
    for column in range(0, last, _LANES):
        gaps = convert(load(row, column, _LANES), np.int32) - load(whole, column, _LANES)
        sums = sums + gaps * gaps
    gaps = convert(load(row, last, _LANES), np.int32) - load(whole, last, _LANES)
    is_new = lane_numbers(_LANES) > (-width & (_LANES - 1)) - 1  # the last load overlaps
    return math.sqrt(total(keep(sums + gaps * gaps, is_new, sums)))
