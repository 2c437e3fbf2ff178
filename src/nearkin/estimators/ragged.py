"""Votes and means where each query has its own number of neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.estimators.classifier import winners_of
from nearkin.estimators.regressor import means_of
from nearkin.predict.model import Model
from nearkin.search.kernels import pool
from nearkin.search.kernels.jit import kernel, short_loops
from nearkin.search.kernels.matrix import frozen
from nearkin.search.results import Matches, Neighbors

_BLOCK_MATCHES = 1 << 16
_WORTH_SHARING = 1 << 19  # matches, which take some milliseconds to count


def unmatched(matches: Matches) -> NDArray[np.int64]:
    return np.flatnonzero(np.diff(matches.starts) == 0)


def by_count(
    answers: NDArray[Any],
    matches: Matches,
    finish: Callable[[Model, Neighbors], Any],
    model: Model,
    n_jobs: int | None,
) -> None:
    """Answer the queries that have matches, a set with equally many at a time.

    `finish` sees a set as a search for that k would give it. n matches make under sqrt(2n) sets.
    """

    def answer(queries: NDArray[np.int64]) -> None:
        starts, count = matches.starts[queries], counts[queries[0]]
        found = Neighbors(*(_runs(values, count)[starts] for values in matches[:2]))
        answers[queries] = finish(model, found)

    counts = np.diff(matches.starts)
    order = np.argsort(counts, kind="stable")
    sets = np.split(order, np.flatnonzero(np.diff(counts[order], prepend=0)))[1:]
    # A user's function need not be safe to call from two threads.
    is_shared = len(matches.rows) > _WORTH_SHARING and not callable(model.rule.weights)
    pool.run(answer, sets, pool.thread_count(n_jobs) if is_shared else 1)


def _runs(values: NDArray[Any], count: int) -> NDArray[Any]:
    """`sliding_window_view`, without the checks that would take longer than a small set's vote."""
    shape = len(values) - count + 1, count
    return np.ndarray(shape, values.dtype, values, strides=values.strides * 2)


def _blocks(work: Callable[[slice], None], matches: Matches, n_jobs: int | None) -> None:
    count = len(matches.starts) - 1
    height = _BLOCK_MATCHES * count // (len(matches.rows) + 1) + 1
    pool.run(work, pool.slices(count, height), pool.thread_count(n_jobs))


@kernel
def _pluralities(
    starts: NDArray[np.int64],
    classes: NDArray[np.int64],
    nearest_wins: bool,
    totals: NDArray[np.int64],
    winners: NDArray[np.int64],
) -> None:
    """`totals` has a zero for each class, and is left so."""
    short_loops()
    for query in range(winners.size):
        first, stop, most = starts[query] - starts[0], starts[query + 1] - starts[0], 0
        for match in range(first, stop):
            totals[classes[match]] += 1
        for match in range(first, stop):  # nearest first
            own = classes[match]
            is_lower = totals[own] == most and not nearest_wins and own < winners[query]
            if totals[own] > most or is_lower:
                winners[query], most = own, totals[own]
            totals[own] = 0


def elect(winners: NDArray[np.int64], matches: Matches, model: Any, n_jobs: int | None) -> None:
    """Votes that all count alike need no sets, which take as long to form as a search takes."""

    def count(block: slice) -> None:
        starts = matches.starts[block.start : block.stop + 1]
        classes = model.targets.classes.take(matches.rows[starts[0] : starts[-1]])
        totals = np.zeros(len(model.targets.names), np.int64)
        _pluralities(frozen(starts), classes, model.rule.ties == "nearest", totals, winners[block])

    if model.rule.is_uniform:
        _blocks(count, matches, n_jobs)
    else:
        by_count(winners, matches, winners_of, model, n_jobs)


def average(means: NDArray[Any], matches: Matches, model: Model, n_jobs: int | None) -> None:
    def add_up(block: slice) -> None:
        starts = matches.starts[block.start : block.stop + 1]
        values, counts = model.targets.values[matches.rows[starts[0] : starts[-1]]], np.diff(starts)
        matched = np.flatnonzero(counts)
        sums = np.add.reduceat(values, starts[matched] - starts[0], dtype=np.float64)
        means[block][matched] = (sums.T / counts[matched]).T

    if model.rule.is_uniform:
        _blocks(add_up, matches, n_jobs)
    else:
        by_count(means, matches, means_of, model, n_jobs)
