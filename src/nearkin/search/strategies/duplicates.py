"""Identical rows, chained together so that a filter sees only the first of each.

No bound can separate rows at exactly the same distance, so without this a query near a much
repeated row would measure every copy. The collector follows the chain instead, in row order, and
stops when it has enough.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, differing, take
from nearkin.search.kernels import pool
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.packed import Bits
from nearkin.search.strategies.coordinates import sample_of
from nearkin.search.strategies.request import Members

_SAMPLE = 384
_WORTH_CHAINING = 24  # copies of the average row
_CHUNK_VALUES = 1 << 18
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _fingerprints(rows: Rows) -> NDArray[Any]:
    """A number for each row, the same for identical rows and rarely for others."""
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,j->i", rows, np.sin(np.arange(1.0, rows.shape[1] + 1) ** 2))
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    return np.bincount(owners, rows.data * np.sin((rows.indices + 1.0) ** 2), rows.shape[0])


def _values(data: Rows) -> Rows:
    return data.words.view(np.int32) if isinstance(data, Bits) else data


def are_common(data: Rows, members: Members) -> bool:
    prints = np.sort(_fingerprints(take(_values(data), sample_of(members, _SAMPLE))))
    pairs = int((np.arange(len(prints)) - np.searchsorted(prints, prints)).sum())
    return pairs >= 3 and 2 * pairs * len(members) >= _WORTH_CHAINING * len(prints) ** 2


def chain(data: Rows, members: Members, threads: int) -> tuple[Members, NDArray[Any]]:
    """The members that are first among their copies, and each row's next copy or -1."""
    size = _CHUNK_VALUES * data.shape[0] // max(data.size, 1) + 1
    values, prints = _values(data), np.empty(len(members))

    def fingerprint(chunk: slice) -> None:
        prints[chunk] = _fingerprints(take(values, members[chunk]))

    pool.run(fingerprint, pool.slices(len(members), size), threads)
    # A hash above the row's number sorts ten times faster than a stable `argsort`.
    keys = (prints.view(np.uint64) >> 32 ^ prints.view(np.uint64)) * _ODD >> 31 << 31
    keys |= members.astype(np.uint64)
    keys.sort()
    suspects = np.flatnonzero(keys[1:] ^ keys[:-1] < 1 << 31)
    rows = keys.astype(np.int32) & 0x7FFFFFFF
    earlier, later = rows[suspects], rows[suspects + 1]
    next_copy, is_copy = np.full(data.shape[0], -1, np.int32), np.zeros(data.shape[0], bool)

    def link(chunk: slice) -> None:
        same = np.ones(chunk.stop - chunk.start, bool)
        same[differing(values, earlier[chunk], later[chunk])] = False
        next_copy[earlier[chunk][same]], is_copy[later[chunk][same]] = later[chunk][same], True

    pool.run(link, pool.slices(len(suspects), size), threads)
    return members[~is_copy[members]], frozen(next_copy)
