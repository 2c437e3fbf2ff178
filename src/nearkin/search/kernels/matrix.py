"""Rows as kernels see them, and how each stored type is widened to float64.

A `Matrix` holds bytes, so that a search kernel is compiled once and not once for each type. Only
the small callbacks that read values, built on `reader`, know what the bytes mean.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.memory import CACHE_LINE, Pointer, reinterpret
from nearkin.search.kernels.vectors import (
    Vector,
    convert,
    lane_numbers,
    load,
    load_where,
    view,
)

LANES = 8
HUGE_PAGE = 1 << 21
PAGED_BYTES = 6 * HUGE_PAGE


class Matrix(NamedTuple):
    """Dense rows, or compressed sparse rows when `starts` is not empty."""

    raw: NDArray[np.uint8]
    width: int
    starts: NDArray[np.int64]
    columns: NDArray[np.int32]


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: Any, *, to_pages: bool = False) -> NDArray[Any]:
    """An empty array whose vectors do not straddle cache lines.

    With `to_pages` a large one lies in whole huge pages, or each end would be hundreds of faults.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    unit = HUGE_PAGE if to_pages and size >= PAGED_BYTES else CACHE_LINE
    raw = np.empty(round_up(size, unit) + unit, np.uint8)
    skip = -raw.__array_interface__["data"][0] % unit
    return raw[skip : skip + size].view(dtype).reshape(shape)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A flat read-only view. Numba would compile again for arrays that differ in that flag."""
    flat = array.ravel()
    flat.setflags(write=False)
    return flat


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return frozen(array).view(np.uint8)


NO_STARTS, _NO_COLUMNS = frozen(np.empty(0, np.int64)), frozen(np.empty(0, np.int32))


def as_matrix(rows: Any) -> Matrix:
    """View a C-ordered array, or a CSR array with sorted columns, without copying its values."""
    if isinstance(rows, np.ndarray):
        return Matrix(as_bytes(rows), rows.shape[1], NO_STARTS, _NO_COLUMNS)
    starts = frozen(rows.indptr.astype(np.int64, copy=False))
    columns = frozen(rows.indices.astype(np.int32, copy=False))
    return Matrix(as_bytes(rows.data), rows.shape[1], starts, columns)


@inline
def _widen(values: Vector) -> Vector:
    return convert(values, np.float64)


@inline
def _widen_half(halves: Vector) -> Vector:
    """Numba has no float16: move the bits to where float32 has them, and mend the exponent."""
    wide = convert(halves, np.int32)
    moved = ((wide & 0x8000) * 0x10000) | ((wide & 0x7FFF) * 0x2000)
    return convert(view(moved, np.float32), np.float64) * 2.0**112


@functools.cache
def reader(
    dtype: np.dtype[Any], lanes: int = LANES
) -> tuple[Callable[..., Vector], Callable[..., Vector]]:
    """`read(raw, offset)` for `lanes` values, and `read_some(raw, offset, count)` for fewer."""
    stored = np.uint16 if dtype == np.float16 else dtype.type
    widen = _widen_half if dtype == np.float16 else _widen

    @inline
    def read(raw: Pointer, offset: int) -> Vector:
        return widen(load(reinterpret(raw, stored), offset, lanes))

    @inline
    def read_some(raw: Pointer, offset: int, count: int) -> Vector:
        return widen(load_where(reinterpret(raw, stored), offset, lane_numbers(lanes) < count))

    return read, read_some
