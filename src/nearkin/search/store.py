"""The rows of an index as they change: a few immutable segments, and a mask of removed rows.

New rows wait in a list, so adding one is cheap. They become a segment when someone searches, and a
segment is joined to the one before it once it is half as long, so there are only ever a few. A
search holds a `Snapshot`, which no later change touches.
"""

import os
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, in_layout, is_read_only_map
from nearkin.search.mapped import MappedSegment
from nearkin.search.segment import Segment

_MOST_WAITING = 1024


def concatenate(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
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


class Store:
    def __init__(self, data: Rows, dtype: np.dtype[Any] | None = None) -> None:
        self.dtype = data.dtype if dtype is None else dtype  # as given; segments may be narrower
        self.count, self.width = data.shape
        self.sparse = not isinstance(data, np.ndarray)
        first = MappedSegment(data) if is_read_only_map(data) else Segment(data, 0)
        self._snapshot = Snapshot((first,), self.count, None)
        self._waiting: list[Rows] = []
        self._lock = threading.Lock()
        _STORES.add(self)

    def snapshot(self) -> Snapshot:
        with self._lock:
            return self._settle()

    def add(self, data: Rows) -> int:
        """Append rows that are already private and checked, and return the first one's number."""
        data = in_layout(data, sparse=self.sparse)
        with self._lock:
            first_row, self.dtype = self.count, np.promote_types(self.dtype, data.dtype)
            self._waiting.append(data)
            self.count += data.shape[0]
            if len(self._waiting) == _MOST_WAITING:
                self._settle()
        return first_row

    def remove(self, rows: NDArray[np.integer]) -> None:
        with self._lock:
            now = self._settle()
            present = np.ones(now.count, bool) if now.present is None else now.present.copy()
            if not present[rows].all():
                gone = rows[~present[rows]][0]
                raise ValueError(f"row {gone} is already removed: leave it out of rows")
            present[rows] = False
            self._snapshot = now._replace(present=present)

    def _settle(self) -> Snapshot:
        if self._waiting:
            segments, first_row, present = self._snapshot
            parts = self._waiting
            while (
                segments
                and 2 * (self.count - first_row) >= segments[-1].data.shape[0]
                and not isinstance(segments[-1], MappedSegment)
            ):
                parts, first_row = [segments[-1].data, *parts], segments[-1].first_row
                segments = segments[:-1]
            if present is not None:
                present = np.concatenate([present, np.ones(self.count - len(present), bool)])
            segment = Segment(concatenate(parts), first_row)
            self._snapshot, self._waiting = Snapshot((*segments, segment), self.count, present), []
        return self._snapshot


_STORES: weakref.WeakSet[Store] = weakref.WeakSet()


def _renew_locks() -> None:
    for store in _STORES:
        store._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)  # their holders do not exist in the child
