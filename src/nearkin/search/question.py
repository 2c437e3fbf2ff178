"""Checked queries against one snapshot of an index, answered a segment at a time."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Found, Rules
from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import at
from nearkin.search.metrics import Metric
from nearkin.search.results import Matches, nothing_found
from nearkin.search.store import Snapshot
from nearkin.search.strategies.request import NO_RULES, SearchRequest
from nearkin.search.strategies.scan import LARGEST_COLLECTED
from nearkin.search.strategies.strategy import Plan

TOO_FAR = "a distance is too large for float64: rescale the data"

_FIRST_CAPACITY, _CAPACITY_GROWTH = 256, 8
_WITHIN_BLOCK_PLACES = 1 << 20  # small enough for the allocator to reuse; benchmarks/radius.py
_SAMPLE, _WORTH_GOING_ON = 64, 0.7  # queries, and the share of them that the first room must hold
_WORTH_SHARING = 1 << 16  # matches to copy


class Question:
    def __init__(
        self,
        snapshot: Snapshot,
        metric: Metric,
        strategy: str,
        threads: int,
        allowed: NDArray[np.bool_] | None,
        counts: NDArray[np.int64],
    ) -> None:
        self._segments = snapshot.segments
        self._metric, self._strategy, self._threads = metric, strategy, threads
        self.allowed, self._counts = allowed, counts
        self.available = snapshot.count if allowed is None else int(np.count_nonzero(allowed))
        self.groups: NDArray[np.int32] | None = None
        self.expected = 0  # all the queries to plan for, where they are asked in blocks

    def nearest(
        self,
        queries: Rows,
        k: int,
        *,
        radius: float = np.inf,
        query_groups: NDArray[np.int32] | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Found:
        """Up to `k` rows for each query, none beyond `radius`."""
        found = nothing_found(np.full(queries.shape[0], radius), k)
        if not queries.shape[0]:
            return found
        for segment in self._segments:
            rules = Rules(
                NO_RULES.allowed if self.allowed is None else frozen(self.allowed[segment.span]),
                NO_RULES.groups if self.groups is None else frozen(self.groups[segment.span]),
                NO_RULES.query_groups if query_groups is None else frozen(query_groups),
                NO_RULES.next_copy,
                segment.first_row,
            )
            segment.search(
                SearchRequest(
                    segment.data,
                    self._metric,
                    queries,
                    rules,
                    found,
                    self._threads,
                    self._counts,
                    progress,
                    self.expected,
                    self._strategy,
                )
            )
            progress = None  # the first segment is by far the largest
        return found

    def plan(self, queries: int, k: int) -> Plan:
        """The plan for the first segment, which is by far the largest."""
        segment = self._segments[0]
        allowed = NO_RULES.allowed if self.allowed is None else self.allowed[segment.span]
        return segment.plan(self._metric, self._strategy, allowed, k, queries)

    def within(self, queries: Rows, radius: float) -> Matches:
        """Search with room for a few matches, and again with more for queries that fill it."""
        counts = np.zeros(queries.shape[0], np.int64)
        pieces: list[tuple[NDArray[np.int64], Matches]] = []
        pending = np.arange(len(counts))
        for capacity in _capacities(self.available + 1):
            self.expected = len(pending)
            counts[pending] = capacity
            for asked in _blocks(pending, capacity):
                found = self.nearest(queries[asked], capacity, radius=radius)
                counts[asked] = found.filled
                is_complete = found.filled < capacity
                piece = _room_for(found.filled * is_complete)
                starts = np.arange(len(asked)) * capacity
                self._copy(found, starts, np.diff(piece.starts), piece, piece.starts)
                pieces.append((asked, piece))
                if capacity == _FIRST_CAPACITY and is_complete.mean() < _WORTH_GOING_ON:
                    break
            pending = pending[counts[pending] == capacity]
            if not len(pending):
                break

        matches = _room_for(counts)
        while pieces:
            asked, piece = pieces.pop()
            self._copy(piece, piece.starts, np.diff(piece.starts), matches, matches.starts[asked])
        farthest = matches.distances[matches.starts[1:][counts > 0] - 1]
        if farthest.max(initial=0) == np.inf:
            raise ValueError(TOO_FAR)
        return matches

    def _copy(
        self,
        source: Found | Matches,
        starts: NDArray[np.int64],
        counts: NDArray[np.int64],
        target: Matches,
        places: NDArray[np.int64],
    ) -> None:
        def copy(field: int) -> None:
            values, out = source[field].view(np.int64).ravel(), target[field].view(np.int64)
            _copy_runs(values, starts, counts, out, places)

        pool.run(copy, (0, 1), self._threads if counts.sum() > _WORTH_SHARING else 1)


def _capacities(enough: int) -> Iterator[int]:
    capacity = _FIRST_CAPACITY
    while capacity < enough:
        yield capacity
        # Beyond what is collected, every row is measured, so more room costs nothing more.
        grown = min(capacity * _CAPACITY_GROWTH, LARGEST_COLLECTED)
        capacity = grown if grown > capacity else enough
    yield enough


def _blocks(pending: NDArray[np.int64], capacity: int) -> Iterator[NDArray[np.int64]]:
    """Where there are many queries, a sample comes first, to show whether the room is enough."""
    if capacity == _FIRST_CAPACITY and len(pending) > _SAMPLE * 8:
        is_sampled = np.arange(len(pending)) % (len(pending) // _SAMPLE) == 0
        yield pending[is_sampled]
        pending = pending[~is_sampled]
    for block in pool.slices(len(pending), _WITHIN_BLOCK_PLACES // capacity + 1):
        yield pending[block]


def _room_for(counts: NDArray[np.int64]) -> Matches:
    starts = np.concatenate([[0], np.cumsum(counts)])
    return Matches(np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts)


@kernel
def _copy_runs(
    values: NDArray[np.int64],
    starts: NDArray[np.int64],
    counts: NDArray[np.int64],
    out: NDArray[np.int64],
    places: NDArray[np.int64],
) -> None:
    for run in range(counts.size):
        source, target = at(values, starts[run]), at(out, places[run])
        for i in range(counts[run]):
            target[i] = source[i]
