"""Rows in an order of their own content, with identical ones together.

Sums, samples and random draws all depend on the order of rows. Sorting by a hash first makes every
later step give the same bits however the user's rows were shuffled, and leaves them well mixed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, differing
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import at, reinterpret

_ODD, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@inline
def _mix(state: Any, word: Any) -> Any:
    state = (state ^ np.uint64(word)) * _ODD + _ODD
    return state ^ (state >> _SHIFT)


@kernel
def _absorb(raw: NDArray[np.uint8], starts: NDArray[np.int64], hashes: NDArray[np.uint64]) -> None:
    for row in range(hashes.size):
        state, start, stop = hashes[row], starts[row], starts[row + 1]
        words = reinterpret(at(raw, start), np.uint64)
        for word in range((stop - start) >> 3):
            state = _mix(state, words[word])
        for byte in range(stop - ((stop - start) & 7), stop):
            state = _mix(state, raw[byte])
        hashes[row] = _mix(state, 1)


def fingerprints(blocks: Sequence[Rows]) -> NDArray[np.uint64]:
    """A hash of each row of some arrays, dense or sparse, that lie side by side."""
    hashes = np.zeros(blocks[0].shape[0], np.uint64)
    for block in blocks:
        if isinstance(block, np.ndarray):
            parts, starts = [block], np.arange(len(block) + 1) * block.shape[1]
        else:
            parts = [block.indices, block.data]
            starts = block.indptr.astype(np.int64)
        for part in parts:
            _absorb(frozen(part).view(np.uint8), starts * part.itemsize, hashes)
    return hashes


def arrange(
    blocks: Sequence[Rows], values: NDArray[Any], groups: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows in order, and where each set of identical rows of one group starts and ends.

    Identical rows are in order of their targets' `values`.
    """
    hashes = fingerprints(blocks)
    order = np.argsort(hashes)
    is_copy = np.zeros(len(order) + 1, bool)  # of the row before
    is_copy[1:-1] = np.diff(hashes[order]) == 0
    repeated = order[among := is_copy[:-1] | is_copy[1:]]
    keys = [values] if groups is None else [values, groups]
    order[among] = repeated[np.lexsort([key[repeated] for key in (*keys, hashes)])]

    copies = np.flatnonzero(is_copy)
    for block in [*blocks] if groups is None else [*blocks, groups[:, None]]:
        is_copy[copies[differing(block, order[copies - 1], order[copies])]] = False
    return order, np.flatnonzero(~is_copy)
