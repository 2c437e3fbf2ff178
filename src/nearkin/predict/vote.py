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


@inline
def _beats(totals: Pointer, classes: Pointer, nearest: Pointer, one: int, other: int) -> bool:
    if totals[one] != totals[other]:
        return totals[one] > totals[other]
    if nearest[one] != nearest[other]:
        return nearest[one] < nearest[other]
    return classes[one] < classes[other]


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
    # Classes become candidates in order of first appearance, found through a small hash table, so
    # the cost does not grow with the number of classes.
    short_loops()
    slots, shared, count = scratch.size >> 2, places.size > 0, results.size >> 2
    table, classes = at(scratch, 0), at(scratch, slots)
    nearest, gainers = at(classes, slots >> 1), at(classes, slots)
    totals = reinterpret(at(gainers, slots >> 1), np.float64)
    settled = at(totals, slots >> 1)  # without the rows that are still sharing places
    shares = reinterpret(at(results, count), np.float64)
    entry = 0
    while entry < values.size:
        query = (places[entry] if shared else entry) // k
        for slot in range(slots):
            table[slot] = -1
        candidates, first, second = 0, 0, -1
        unsettled, settled_whole = entry, 0.0
        for column in range(sizes.size):
            entry, whole, gains = unsettled, settled_whole, 0
            end = query * k + sizes[column]
            while entry < values.size:
                place = places[entry] if shared else entry
                if not query * k <= place < end:
                    break
                slot = values[entry] & (slots - 1)
                while table[slot] >= 0 and classes[table[slot]] != values[entry]:
                    slot = (slot + 1) & (slots - 1)
                if table[slot] < 0:
                    table[slot], classes[candidates] = candidates, values[entry]
                    nearest[candidates] = place if nearest_wins else 0
                    settled[candidates] = 0.0
                    candidates += 1
                candidate = gainers[gains] = table[slot]
                gain = weights[entry] if weights.size else 1.0
                all_seated = not shared or place + rows[entry] <= end
                if shared:
                    seated = amounts[entry] * min(rows[entry], end - place) / rows[entry]
                    gain *= seated
                totals[candidate] = settled[candidate] + gain
                whole += gain
                entry, gains = entry + 1, gains + 1
                if all_seated:
                    settled[candidate], settled_whole, unsettled = totals[candidate], whole, entry
            for gainer in range(gains):  # only a class that gained can have overtaken another
                candidate = gainers[gainer]
                if _beats(totals, classes, nearest, candidate, first):
                    first, second = candidate, first
                elif candidate != first and (
                    second < 0 or _beats(totals, classes, nearest, candidate, second)
                ):
                    second = candidate
            out = query * sizes.size + column
            results[out] = classes[first]
            shares[out] = totals[first] / whole if whole else 0.0
            results[2 * count + out] = classes[second] if second >= 0 and totals[second] > 0 else -1
            results[3 * count + out] = second >= 0 and totals[second] == totals[first]
        while entry < values.size and (places[entry] if shared else entry) // k == query:
            entry += 1


@functools.lru_cache(maxsize=64)
def _only(k: int) -> NDArray[np.int64]:
    return np.array([k], np.int64)


def count_votes(
    ballots: Ballots, weights: NDArray[np.float64] | None, ties: str, sizes: Sizes | None = None
) -> NDArray[np.int64]:
    """The fields of `vote` one after another, 8 bytes a value. The winners come first."""
    queries, k = ballots.distances.shape
    steps = _only(k) if sizes is None else np.array(sizes, np.int64)
    if sizes is not None and (np.diff(steps, prepend=1, append=k) < 0).any():
        raise ValueError(f"sizes must ascend from 1 to at most {k}, but they are {sizes}")
    places, rows, amounts = _NO_INTEGERS, _NO_INTEGERS, _NO_NUMBERS
    most_entries = k
    if ballots.ties is not None:
        places, rows, amounts = (frozen(each) for each in cast(Any, ballots.ties))
        most_entries += int(ballots.values.max(initial=0))
    results = np.empty(4 * queries * len(steps), np.int64)
    _count(
        frozen(ballots.values.astype(np.int64, copy=False)),
        _NO_NUMBERS if weights is None else frozen(weights.astype(np.float64, copy=False)),
        places,
        rows,
        amounts,
        k,
        steps,
        ties == "nearest",
        np.empty(8 << most_entries.bit_length(), np.int64),
        results,
    )
    return results


def vote(
    ballots: Ballots, weights: NDArray[np.float64] | None, ties: str, sizes: Sizes | None = None
) -> Votes:
    """Elect a class for each query. `weights` has a weight for each of the ballots' values.

    Equal totals go to the lowest class, or with `ties="nearest"` first to the one with the nearest
    member. Given `sizes`, ascending numbers of places, each result has a column for each; no weight
    may then be negative.
    """
    results = count_votes(ballots, weights, ties, sizes)
    winner, share, runner_up, tied = (
        results.reshape(4, -1)
        if sizes is None
        else results.reshape(4, len(ballots.distances), len(sizes))
    )
    return Votes(winner, share.view(np.float64), runner_up, tied != 0)
