"""The one vote: neighbours' classes and weights in, a winner out.

Classes are integers here, in the order of the labels that they stand for.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import Pointer, at, reinterpret

Weighting: TypeAlias = str | Callable[[NDArray[np.float64]], Any] | None

WEIGHTINGS = ("uniform", "distance", "softmax")
TIE_RULES = ("lowest", "nearest")
DEFAULT_TEMPERATURE = 0.07
_EQUAL_WEIGHTS = frozen(np.empty(0))


class Votes(NamedTuple):
    winner: NDArray[np.int64]
    share: NDArray[np.float64]  # the winner's part of all the weight
    runner_up: NDArray[np.int64]  # -1 where no other class has any weight
    tied: NDArray[np.bool_]  # whether the tie rule had to decide


def check_options(weights: Weighting, ties: str) -> None:
    if not (weights is None or callable(weights) or weights in WEIGHTINGS):
        raise ValueError(f"unknown weights {weights!r}: choose one of {', '.join(WEIGHTINGS)}")
    if ties not in TIE_RULES:
        raise ValueError(f"unknown ties {ties!r}: choose one of {', '.join(TIE_RULES)}")


def weigh(
    distances: NDArray[np.float64], weights: Weighting, temperature: float = DEFAULT_TEMPERATURE
) -> NDArray[np.float64] | None:
    """Each neighbour's weight, or None where all are equal. Neighbours come nearest first.

    With a named weighting, the first j columns are what j neighbours alone would have got.
    """
    if callable(weights):
        return np.broadcast_to(np.asarray(weights(distances), np.float64), distances.shape)
    if weights == "softmax":
        return np.exp((distances[:, :1] - distances) / temperature)
    if weights != "distance":
        return None
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1 / distances
    exact = np.isinf(inverse)
    return np.where(exact[:, :1], exact, inverse)  # exact matches take the whole vote


@inline
def _beats(totals: Pointer, labels: Pointer, lowest_wins: bool, one: int, other: int) -> bool:
    wins_ties = labels[one] < labels[other] if lowest_wins else one < other
    return (totals[one] > totals[other]) | (wins_ties & (totals[one] == totals[other]))


@kernel
def _count(
    classes: NDArray[np.int64],
    weights: NDArray[np.float64],
    k: int,
    sizes: NDArray[np.int64],
    lowest_wins: bool,
    scratch: NDArray[np.int64],
    votes: Votes,
) -> None:
    # Classes get places in order of first appearance, found through a small hash table, so the
    # cost does not grow with the number of classes.
    short_loops()
    slots = scratch.size // 3
    table, labels = at(scratch, 0), at(scratch, slots)
    totals, touched = reinterpret(at(labels, slots >> 1), np.float64), at(labels, slots)
    for query in range(classes.size // k):
        for slot in range(slots):
            table[slot] = -1
        places, counted, whole = 0, query * k, 0.0
        first, second = 0, -1
        for column in range(sizes.size):
            changes = 0
            while counted < query * k + at(sizes, column)[0]:
                label = at(classes, counted)[0]
                slot = label & (slots - 1)
                while table[slot] >= 0 and labels[table[slot]] != label:
                    slot = (slot + 1) & (slots - 1)
                if table[slot] < 0:
                    table[slot], labels[places], totals[places] = places, label, 0.0
                    places += 1
                weight = at(weights, counted)[0] if weights.size else 1.0
                totals[table[slot]] += weight
                touched[changes] = table[slot]
                whole, counted, changes = whole + weight, counted + 1, changes + 1
            for change in range(changes):  # only a class that gained can have overtaken another
                place = touched[change]
                if _beats(totals, labels, lowest_wins, place, first):
                    first, second = place, first
                elif place != first and (
                    second < 0 or _beats(totals, labels, lowest_wins, place, second)
                ):
                    second = place
            out = query * sizes.size + column
            at(votes.winner, out)[0] = labels[first]
            at(votes.share, out)[0] = totals[first] / whole if whole else 0.0
            at(votes.runner_up, out)[0] = (
                labels[second] if second >= 0 and totals[second] > 0 else -1
            )
            votes.tied[out] = second >= 0 and totals[second] == totals[first]


def vote(
    classes: NDArray[np.integer],
    weights: NDArray[np.float64] | None,
    ties: str,
    sizes: Sequence[int] | NDArray[np.integer] | None = None,
) -> Votes:
    """Elect a class for each row of a (queries, k) array of neighbours' classes, nearest first.

    Equal totals go to the lowest class, or with `ties="nearest"` to the one with the nearest
    member. Given `sizes`, ascending numbers of neighbours, each result has a column for each; no
    weight may then be negative.
    """
    queries, k = classes.shape
    steps = np.array((k,) if sizes is None else sizes, np.int64)
    if sizes is not None and (np.diff(steps, prepend=1, append=k) < 0).any():
        raise ValueError(f"sizes must ascend from 1 to at most {k}, but they are {sizes}")
    count = queries * len(steps)
    votes = Votes(
        np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64), np.empty(count, bool)
    )
    _count(
        frozen(classes.astype(np.int64, copy=False)),
        _EQUAL_WEIGHTS if weights is None else frozen(weights.astype(np.float64, copy=False)),
        k,
        steps,
        ties == "lowest",
        np.empty(6 << k.bit_length(), np.int64),
        votes,
    )
    if sizes is None:
        return votes
    return Votes._make(field.reshape(queries, len(steps)) for field in votes)


def shares(
    classes: NDArray[np.integer], weights: NDArray[np.float64] | None, class_count: int
) -> NDArray[np.float64]:
    """Every class's part of the weight, as a (queries, classes) array. No weight gives zeros."""
    cells = classes + np.arange(len(classes))[:, None] * class_count
    flat_weights = None if weights is None else weights.ravel()
    totals = np.bincount(cells.ravel(), flat_weights, len(classes) * class_count)
    totals = totals.reshape(len(classes), class_count)
    whole = totals.sum(axis=1, keepdims=True)
    return totals / np.where(whole == 0, 1, whole)
