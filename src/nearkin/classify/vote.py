"""The one vote: neighbours' classes and weights in, a winner out.

Classes are integers here, in the order of the labels that they stand for.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.matrix import frozen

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


@kernel
def _count(
    classes: NDArray[np.int64],
    weights: NDArray[np.float64],
    sizes: NDArray[np.int64],
    lowest_wins: bool,
    scratch: NDArray[np.int64],
    totals: NDArray[np.float64],
    votes: Votes,
) -> None:
    # Classes get places in order of first appearance, found through a small hash table, so the
    # cost does not grow with the number of classes.
    k, slots = totals.size, scratch.shape[1]
    for query in range(classes.size // k):
        for slot in range(slots):
            scratch[0, slot] = -1
        places = counted = 0
        whole = 0.0
        for column in range(sizes.size):
            while counted < sizes[column]:
                label = classes[query * k + counted]
                slot = label & (slots - 1)
                while scratch[0, slot] >= 0 and scratch[1, scratch[0, slot]] != label:
                    slot = (slot + 1) & (slots - 1)
                if scratch[0, slot] < 0:
                    scratch[0, slot], scratch[1, places], totals[places] = places, label, 0.0
                    places += 1
                weight = weights[query * k + counted] if weights.size else 1.0
                totals[scratch[0, slot]] += weight
                whole += weight
                counted += 1
            first = second = -1
            for place in range(places):
                challenger = place
                for rank in range(2):
                    holder = second if rank else first
                    if (
                        holder < 0
                        or totals[challenger] > totals[holder]
                        or (
                            totals[challenger] == totals[holder]
                            and (
                                scratch[1, challenger] < scratch[1, holder]
                                if lowest_wins
                                else challenger < holder
                            )
                        )
                    ):
                        first, second = (first, challenger) if rank else (challenger, second)
                        challenger = holder
                        if holder < 0:
                            break
            out = query * sizes.size + column
            contested = second >= 0 and totals[second] > 0
            votes.winner[out] = scratch[1, first]
            votes.share[out] = totals[first] / whole if whole else 0.0
            votes.runner_up[out] = scratch[1, second] if contested else -1
            votes.tied[out] = second >= 0 and totals[second] == totals[first]


def vote(
    classes: NDArray[np.integer],
    weights: NDArray[np.float64] | None,
    ties: str,
    sizes: Sequence[int] | NDArray[np.integer] | None = None,
) -> Votes:
    """Elect a class for each row of a (queries, k) array of neighbours' classes, nearest first.

    Equal totals go to the lowest class, or with `ties="nearest"` to the one with the nearest
    member. Given `sizes`, ascending numbers of neighbours, each result has a column for each.
    """
    queries, k = classes.shape
    steps = np.array([k] if sizes is None else sizes, np.int64)
    if sizes is not None and (np.diff(steps, prepend=1, append=k) < 0).any():
        raise ValueError(f"sizes must ascend from 1 to at most {k}, but they are {sizes}")
    count = queries * len(steps)
    votes = Votes(
        np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64), np.empty(count, bool)
    )
    _count(
        frozen(classes.astype(np.int64, copy=False)),
        _EQUAL_WEIGHTS if weights is None else frozen(weights.astype(np.float64, copy=False)),
        steps,
        ties == "lowest",
        np.empty((2, 2 << k.bit_length()), np.int64),
        np.empty(k),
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
