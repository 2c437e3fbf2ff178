"""Every row within a radius, found by searches for more neighbours than there are."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Found
from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.memory import at
from nearkin.search.question import TOO_FAR, Question
from nearkin.search.results import Matches
from nearkin.search.strategies.scan import LARGEST_COLLECTED

_FIRST_CAPACITY, _CAPACITY_GROWTH = 256, 8
_WITHIN_BLOCK_PLACES = 1 << 20  # small enough for the allocator to reuse; benchmarks/radius.py
_SAMPLE, _WORTH_GOING_ON = 64, 0.7  # queries, and the share of them that the first room must hold
_WORTH_SHARING = 1 << 16  # matches to copy


def within(question: Question, queries: Rows, radius: float) -> Matches:
    """Search with room for a few matches, and again with more for queries that fill it."""
    counts = np.zeros(queries.shape[0], np.int64)
    pieces: list[tuple[NDArray[np.int64], Matches]] = []
    pending = np.arange(len(counts))
    for capacity in _capacities(question.available + 1):
        question.expected = len(pending)
        counts[pending] = capacity
        for asked in _blocks(pending, capacity):
            found = question.nearest(queries[asked], capacity, radius=radius)
            counts[asked] = found.filled
            is_complete = found.filled < capacity
            piece = _room_for(found.filled * is_complete)
            starts = np.arange(len(asked)) * capacity
            _copy(found, starts, np.diff(piece.starts), piece, piece.starts, question.threads)
            pieces.append((asked, piece))
            if capacity == _FIRST_CAPACITY and is_complete.mean() < _WORTH_GOING_ON:
                break
        pending = pending[counts[pending] == capacity]
        if not len(pending):
            break

    matches = _room_for(counts)
    while pieces:
        asked, piece = pieces.pop()
        _copy(
            piece,
            piece.starts,
            np.diff(piece.starts),
            matches,
            matches.starts[asked],
            question.threads,
        )
    farthest = matches.distances[matches.starts[1:][counts > 0] - 1]
    if farthest.max(initial=0) == np.inf:
        raise ValueError(TOO_FAR)
    return matches


def _copy(
    source: Found | Matches,
    starts: NDArray[np.int64],
    counts: NDArray[np.int64],
    target: Matches,
    places: NDArray[np.int64],
    threads: int,
) -> None:
    def copy(field: int) -> None:
        values, out = source[field].view(np.int64).ravel(), target[field].view(np.int64)
        _copy_runs(values, starts, counts, out, places)

    pool.run(copy, (0, 1), threads if counts.sum() > _WORTH_SHARING else 1)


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
