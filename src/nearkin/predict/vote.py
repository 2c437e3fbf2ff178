"""The one vote: neighbours' classes and weights in, a winner out.

A query has k places. Either each place holds one row, or the rows at one distance hold their places
together: if n of them are left with m places, each has m / n of a place. Classes are integers here,
in the order of the labels that they stand for.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import Pointer, at, reinterpret

Sizes: TypeAlias = Sequence[int] | NDArray[np.integer]

_NO_NUMBERS, _NO_INTEGERS = frozen(np.empty(0)), frozen(np.empty(0, np.int64))


class Ties(NamedTuple):
    """An entry for each class among the rows at each distance. A query's entries are together."""

    places: NDArray[np.int64]  # the first that those rows hold, as query * k + rank
    rows: NDArray[np.int64]  # how many are at that distance
    amounts: NDArray[np.float64]  # how many of them are of the class


class Ballots(NamedTuple):
    """The targets of some queries' neighbours, nearest first."""

    distances: NDArray[np.float64]  # (queries, k)
    values: NDArray[Any]  # a class or a quantity for each place, or a class for each of `ties`
    ties: Ties | None = None


class Votes(NamedTuple):
    winner: NDArray[np.int64]
    share: NDArray[np.float64]  # the winner's part of all the weight
    runner_up: NDArray[np.int64]  # -1 where no other class has any weight
    tied: NDArray[np.bool_]  # whether the tie rule had to decide


class _Candidates(NamedTuple):
    """A query's classes in order of first appearance.

    They are found through a small hash table, so the cost does not grow with the number of classes.
    """

    table: Pointer
    slots: int
    classes: Pointer
    nearest: Pointer
    totals: Pointer
    settled: Pointer  # the totals without the rows that are still sharing places


@inline
def _beats(among: _Candidates, one: int, other: int) -> bool:
    totals, nearest = among.totals, among.nearest
    if totals[one] != totals[other]:
        return totals[one] > totals[other]
    if nearest[one] != nearest[other]:
        return nearest[one] < nearest[other]
    return among.classes[one] < among.classes[other]


@inline
def _candidate(among: _Candidates, count: int, label: int, place: int) -> int:
    """A class's number, which is `count` if it is new."""
    slot = label & (among.slots - 1)
    while among.table[slot] >= 0 and among.classes[among.table[slot]] != label:
        slot = (slot + 1) & (among.slots - 1)
    if among.table[slot] < 0:
        among.table[slot], among.classes[count] = count, label
        among.nearest[count], among.settled[count] = place, 0.0
    return among.table[slot]


@inline
def _best_two(among: _Candidates, count: int) -> tuple[int, int]:
    first, second = 0, -1
    for candidate in range(1, count):
        if _beats(among, candidate, first):
            first, second = candidate, first
        elif second < 0 or _beats(among, candidate, second):
            second = candidate
    return first, second


@kernel
def _count(
    values: NDArray[np.int64],
    weights: NDArray[np.float64],
    places: NDArray[np.int64],
    rows: NDArray[np.int64],
    amounts: NDArray[np.float64],
    k: int,
    sizes: NDArray[np.int64],
    nearest_wins: bool,
    scratch: NDArray[np.int64],
    results: NDArray[np.int64],
) -> None:
    short_loops()
    slots, shared, queries = scratch.size // 3, places.size > 0, results.size // (sizes.size + 3)
    classes, half = at(scratch, slots), slots >> 1
    totals = reinterpret(at(classes, slots), np.float64)
    among = _Candidates(at(scratch, 0), slots, classes, at(classes, half), totals, at(totals, half))
    details = at(results, queries * sizes.size)
    entry = 0
    while entry < values.size:
        query = (places[entry] if shared else entry) // k
        for slot in range(slots):
            among.table[slot] = -1
        count = first = 0
        unsettled, whole, settled_whole = entry, 0.0, 0.0
        for column in range(sizes.size):
            entry, whole, end = unsettled, settled_whole, query * k + at(sizes, column)[0]
            while entry < values.size:
                place = at(places, entry)[0] if shared else entry
                if not query * k <= place < end:
                    break
                candidate = _candidate(among, count, at(values, entry)[0], place * nearest_wins)
                count += candidate == count
                gain, tied = at(weights, entry)[0] if weights.size else 1.0, 1
                if shared:
                    tied = at(rows, entry)[0]
                    gain *= at(amounts, entry)[0] * min(tied, end - place) / tied
                totals[candidate] = among.settled[candidate] + gain
                whole += gain
                entry += 1
                if place + tied <= end:
                    among.settled[candidate] = totals[candidate]
                    settled_whole, unsettled = whole, entry
                if sizes.size > 1:  # only a class that gained can have overtaken another
                    first = candidate if _beats(among, candidate, first) else first
            at(results, query * sizes.size)[column] = classes[first]
        first, second = _best_two(among, count)
        results[(query + 1) * sizes.size - 1] = classes[first]
        reinterpret(details, np.float64)[query] = totals[first] / whole if whole else 0.0
        details[queries + query] = classes[second] if second >= 0 and totals[second] > 0 else -1
        details[2 * queries + query] = second >= 0 and totals[second] == totals[first]
        while entry < values.size and 0 <= (places[entry] if shared else entry) - query * k < k:
            entry += 1


@functools.lru_cache(maxsize=64)
def _only(k: int) -> NDArray[np.int64]:
    return np.array([k], np.int64)


def count_votes(
    ballots: Ballots, weights: NDArray[np.float64] | None, ties: str, sizes: Sizes | None = None
) -> NDArray[np.int64]:
    """Each query's winner for each of `sizes`, then the other fields of `vote` for the last.

    `sizes` are ascending numbers of places. With several, no weight may be negative.
    """
    queries, k = ballots.distances.shape
    steps = _only(k) if sizes is None else np.array(sizes, np.int64)
    if sizes is not None and (np.diff(steps, prepend=1, append=k) < 0).any():
        raise ValueError(f"sizes must ascend from 1 to at most {k}, but they are {sizes}")
    places, rows, amounts = _NO_INTEGERS, _NO_INTEGERS, _NO_NUMBERS
    most_entries = k
    if ballots.ties is not None:
        places, rows, amounts = (frozen(each) for each in cast(Any, ballots.ties))
        most_entries += int(ballots.values.max(initial=0))
    results = np.empty(queries * (len(steps) + 3), np.int64)
    _count(
        frozen(ballots.values.astype(np.int64, copy=False)),
        _NO_NUMBERS if weights is None else frozen(weights.astype(np.float64, copy=False)),
        places,
        rows,
        amounts,
        k,
        steps,
        ties == "nearest",
        np.empty(6 << most_entries.bit_length(), np.int64),
        results,
    )
    return results


def vote(ballots: Ballots, weights: NDArray[np.float64] | None, ties: str) -> Votes:
    """Elect a class for each query. `weights` has a weight for each of the ballots' values.

    Equal totals go to the lowest class, or with `ties="nearest"` first to the one with the nearest
    member.
    """
    winner, share, runner_up, tied = count_votes(ballots, weights, ties).reshape(4, -1)
    return Votes(winner, share.view(np.float64), runner_up, tied != 0)
