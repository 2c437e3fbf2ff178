"""The rows of an index as they change: a few immutable segments, and a mask of removed rows.

New rows wait in a list, so adding one is cheap. They become a segment when someone searches, and a
segment is joined to the one before it once it is half as long, so there are only ever a few. A
search holds a `Snapshot`, which no later change touches. Every change takes effect in one
assignment, so an interrupt or an error leaves the old rows or the new.
"""

import os
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, in_layout, is_read_only_map, is_sparse, unpacked
from nearkin.search.kernels.packed import Bits
from nearkin.search.store.mapped import MappedSegment
from nearkin.search.store.segment import Segment

_MOST_WAITING = 1024


def concatenate(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, Bits) for part in parts):
        return Bits(np.concatenate([part.words for part in parts]), parts[0].shape[1])
    if not is_sparse(parts[0]):
        return np.concatenate([unpacked(part) for part in parts])
    from scipy import sparse

    return sparse.vstack(parts, format="csr")


class Snapshot(NamedTuple):
    segments: tuple[Segment, ...]
    count: int  # type: ignore[assignment]
    present: NDArray[np.bool_] | None  # None until a row is removed

    def take(self, rows: NDArray[np.integer]) -> Rows:
        """The values of the given rows, in that order."""
        if len(self.segments) == 1:
            return self.segments[0].data[rows]
        order = np.argsort(rows, kind="stable")
        cuts = np.searchsorted(rows[order], [segment.first_row for segment in self.segments[1:]])
        pieces = zip(self.segments, np.split(rows[order], cuts), strict=True)
        return concatenate([each.data[own - each.first_row] for each, own in pieces])[
            np.argsort(order)
        ]


class _Contents(NamedTuple):
    snapshot: Snapshot
    waiting: tuple[Rows, ...]
    row_count: int  # waiting rows included
    dtype: np.dtype[Any]

    def settled(self) -> "_Contents":
        if not self.waiting:
            return self
        segments, first_row, present = self.snapshot
        parts = list(self.waiting)
        while (
            segments
            and 2 * (self.row_count - first_row) >= segments[-1].data.shape[0]
            and not isinstance(segments[-1], MappedSegment)
        ):
            parts.insert(0, segments[-1].data)
            first_row = segments[-1].first_row
            segments = segments[:-1]
        if present is not None:
            present = np.concatenate([present, np.ones(self.row_count - len(present), bool)])
        segments = (*segments, Segment(concatenate(parts), first_row))
        return self._replace(snapshot=Snapshot(segments, self.row_count, present), waiting=())


class Store:
    def __init__(self, data: Rows, dtype: np.dtype[Any] | None = None) -> None:
        """`dtype` is that of the rows as they were given, if `data` is narrower."""
        count, self.width = data.shape
        self.sparse = is_sparse(data)
        first = MappedSegment(data) if is_read_only_map(data) else Segment(data, 0)
        dtype = data.dtype if dtype is None else dtype
        self._contents = _Contents(Snapshot((first,), count, None), (), count, dtype)
        self._lock = threading.RLock()
        _STORES.add(self)

    @property
    def count(self) -> int:
        return self._contents.row_count

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._contents.dtype

    def snapshot(self) -> Snapshot:
        contents = self._contents
        if contents.waiting:
            with self._lock:
                contents = self._contents = self._contents.settled()
        return contents.snapshot

    def add(self, data: Rows, dtype: np.dtype[Any] | None = None) -> int:
        """Append rows that are already private and checked, and return the first one's number."""
        data = in_layout(data, sparse=self.sparse)
        with self._lock:
            old = self._contents
            dtype = np.promote_types(old.dtype, data.dtype if dtype is None else dtype)
            new = _Contents(
                old.snapshot, (*old.waiting, data), old.row_count + data.shape[0], dtype
            )
            self._contents = new.settled() if len(new.waiting) == _MOST_WAITING else new
        return old.row_count

    def remove(self, rows: NDArray[np.integer]) -> None:
        with self._lock:
            contents = self._contents.settled()
            now = contents.snapshot
            present = np.ones(now.count, bool) if now.present is None else now.present.copy()
            if not present[rows].all():
                gone = rows[~present[rows]][0]
                raise ValueError(f"row {gone} is already removed: leave it out of rows")
            present[rows] = False
            self._contents = contents._replace(snapshot=now._replace(present=present))


_STORES: weakref.WeakSet[Store] = weakref.WeakSet()


def _renew_locks() -> None:
    for store in _STORES:
        store._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)  # their holders do not exist in the child
