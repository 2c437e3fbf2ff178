"""Rows are stored narrower than they were given, where that changes no value.

Wide rows of whole numbers from 0 to 255, such as pixels, become bytes. Under hamming and jaccard,
rows of zeros and ones become bits. Distances are the same, and far less memory is moved.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import packed, pool
from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import at
from nearkin.search.metrics import Metric

_NARROWEST, _FEWEST_VALUES = 32, 1 << 21  # below these, rows come from cache as they are
_CHUNK_VALUES = 1 << 20


@kernel
def _copy(values: NDArray[Any], target: NDArray[np.uint8]) -> bool:
    source, out, changed = at(values, 0), at(target, 0), False
    for i in range(values.size):
        value = source[i]
        whole = np.int32(np.float32(value) if (value >= 0) & (value <= 255) else np.float32(0))
        out[i] = whole
        changed |= np.float32(whole) != value
    return not changed


def _as_bytes(rows: Any, threads: int) -> NDArray[np.uint8] | None:
    """A copy of the rows as bytes, or None if that would change a value or gain nothing."""
    if (
        not isinstance(rows, np.ndarray)
        or rows.size < _FEWEST_VALUES
        or rows.shape[1] < _NARROWEST
        or rows.dtype not in (np.float32, np.float64, np.int32, np.int64)
    ):
        return None
    sample = rows[:: len(rows) // 16 + 1]
    if not (np.clip(np.rint(sample), 0, 255) == sample).all():
        return None
    copy, failed = np.empty(rows.shape, np.uint8), list[slice]()

    def fill(chunk: slice) -> None:
        if not (failed or _copy(frozen(rows[chunk]), copy[chunk].ravel())):
            failed.append(chunk)

    pool.run(fill, pool.slices(len(rows), _CHUNK_VALUES // rows.shape[1] + 1), threads)
    return None if failed else copy


def _as_bits(rows: NDArray[Any], threads: int) -> packed.Bits | None:
    words, failed = packed.words_for(*rows.shape), list[slice]()

    def fill(chunk: slice) -> None:
        if not failed and (flags := packed.as_flags(rows[chunk])) is not None:
            packed.pack(flags, words[chunk])
        else:
            failed.append(chunk)

    pool.run(fill, pool.slices(len(rows), 4 * _CHUNK_VALUES // rows[0].nbytes + 1), threads)
    return None if failed else packed.Bits(words, rows.shape[1])


def narrowed(rows: Any, metric: Metric, threads: int) -> Any:
    """A narrower copy of the rows, or None."""
    if metric.geometry.is_discrete and isinstance(rows, np.ndarray):
        bits = _as_bits(rows, threads)
        if bits is not None:
            return bits
    return _as_bytes(rows, threads)
