"""The voting rule: how neighbours' ballots become a winner, shares or a mean."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.predict import portable
from nearkin.predict.targets import Labels
from nearkin.predict.vote import Ballots, Sizes, Ties, Votes, count_votes, vote

Weighting: TypeAlias = str | Callable[[NDArray[np.float64]], Any] | None
ClassWeight: TypeAlias = str | Mapping[Any, float] | None

WEIGHTINGS = ("uniform", "distance", "softmax")
TIE_RULES = ("lowest", "nearest")
DEFAULT_TEMPERATURE = 0.07


def check_options(weights: Weighting, ties: str) -> None:
    if not (weights is None or callable(weights) or weights in WEIGHTINGS):
        raise ValueError(f"unknown weights {weights!r}: choose one of {', '.join(WEIGHTINGS)}")
    if ties not in TIE_RULES:
        raise ValueError(f"unknown ties {ties!r}: choose one of {', '.join(TIE_RULES)}")


class Rule(NamedTuple):
    k: int
    weights: Weighting = "uniform"
    ties: str = "nearest"
    class_weights: NDArray[np.float64] | None = None
    temperature: float = DEFAULT_TEMPERATURE

    @property
    def is_uniform(self) -> bool:
        return self.weights in (None, "uniform")

    def by_distance(self, distances: NDArray[np.float64]) -> NDArray[np.float64] | None:
        """The weight of each place, or None where all are equal.

        With a named weighting, the first j columns are what j neighbours alone would have got.
        """
        if self.is_uniform or not len(distances):
            return None
        if callable(self.weights):
            given = np.asarray(self.weights(distances), np.float64)
            return _usable(np.broadcast_to(given, distances.shape))
        if self.weights == "softmax":
            weights = portable.exp((distances[:, :1] - distances) / self.temperature)
            return _usable(weights) if math.isnan(weights[:, -1].sum()) else weights
        with np.errstate(divide="ignore", over="ignore"):
            return _usable(1 / distances)

    def weigh(self, ballots: Ballots) -> NDArray[np.float64] | None:
        """A weight for each of the ballots' values, or None where all are equal."""
        weights = self.by_distance(ballots.distances)
        if weights is not None and ballots.ties is not None:
            weights = weights.ravel()[ballots.ties.places]
        if self.class_weights is None:
            return weights
        by_class = self.class_weights[ballots.values]
        return by_class if weights is None else weights * by_class

    def winners(self, ballots: Ballots) -> NDArray[np.int64]:
        return count_votes(ballots, self.weigh(ballots), self.ties)[: len(ballots.distances)]

    def vote(self, ballots: Ballots) -> Votes:
        return vote(ballots, self.weigh(ballots), self.ties)

    def winners_at(self, ballots: Ballots, sizes: Sizes) -> NDArray[np.int64]:
        """By (query, size). `sizes` are ascending values of k."""
        if callable(self.weights):  # it may weigh a neighbour by the others, so it sees each k
            return np.column_stack([self.winners(first(ballots, k)) for k in sizes])
        results = count_votes(ballots, self.weigh(ballots), self.ties, sizes)
        return results[: len(ballots.distances) * len(sizes)].reshape(-1, len(sizes))

    def totals(self, ballots: Ballots, class_count: int) -> NDArray[np.float64]:
        """Every class's weight, as a (queries, classes) array."""
        return _totals(ballots, self.weigh(ballots), class_count)

    def shares(self, ballots: Ballots, class_count: int) -> NDArray[np.float64]:
        """Every class's part of the weight. No weight gives zeros."""
        return _as_shares(self.totals(ballots, class_count))

    def share_of(self, ballots: Ballots, classes: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each query, one class's part of the weight."""
        is_own = ballots.values == classes[_owners(ballots)]
        either = ballots._replace(values=is_own.astype(np.int64))
        return _as_shares(_totals(either, self.weigh(ballots), 2))[:, 1]

    def vote_and_shares(
        self, ballots: Ballots, class_count: int
    ) -> tuple[Votes, NDArray[np.float64]]:
        weights = self.weigh(ballots)
        return vote(ballots, weights, self.ties), _as_shares(_totals(ballots, weights, class_count))

    def mean(self, ballots: Ballots) -> NDArray[np.floating]:
        """The weighted mean of each query's quantities, which may have several columns."""
        near, weights = ballots.values, self.by_distance(ballots.distances)
        if weights is None:
            is_plain = near.dtype == np.float64  # where `mean` does the same, in twice the time
            return np.add.reduce(near, 1) / near.shape[1] if is_plain else near.mean(axis=1)
        weights = weights if near.ndim == 2 else weights[:, :, None]
        return (near * weights).sum(axis=1) / weights.sum(axis=1)


def _totals(
    ballots: Ballots, weights: NDArray[np.float64] | None, class_count: int
) -> NDArray[np.float64]:
    queries, k = ballots.distances.shape
    if ballots.ties is None:
        owners = _owners(ballots)
    else:
        owners, seated = _seats(ballots.ties, k)
        weights = seated if weights is None else weights * seated
    cells = (owners * class_count + ballots.values).ravel()
    totals = np.bincount(cells, None if weights is None else weights.ravel(), queries * class_count)
    return totals.reshape(queries, class_count).astype(np.float64, copy=False)


def _owners(ballots: Ballots) -> NDArray[np.int64]:
    """The query of each of the ballots' values."""
    queries, k = ballots.distances.shape
    return np.arange(queries)[:, None] if ballots.ties is None else ballots.ties.places // k


def _as_shares(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    whole = totals.sum(axis=1, keepdims=True)
    return totals / np.where(whole == 0, 1, whole)


def _seats(ties: Ties, k: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each entry's query, and how many of the `k` places it holds."""
    owners, ranks = np.divmod(ties.places, k)
    return owners, ties.amounts * np.minimum(ties.rows, k - ranks) / ties.rows


def places_held(ballots: Ballots, classes: NDArray[np.int64]) -> NDArray[Any]:
    """How many of each query's places one class holds."""
    if ballots.ties is None:
        return (ballots.values == classes[:, None]).sum(axis=1)
    owners, seated = _seats(ballots.ties, ballots.distances.shape[1])
    return np.bincount(owners, seated * (ballots.values == classes[owners]), len(classes))


def first(ballots: Ballots, k: int) -> Ballots:
    """The ballots that a search for only `k` neighbours would have given."""
    distances, values, ties = ballots
    if k == distances.shape[1]:
        return ballots
    if ties is None:
        return Ballots(distances[:, :k], values[:, :k])
    owners, ranks = np.divmod(ties.places, distances.shape[1])
    kept = np.flatnonzero(ranks < k)
    places = owners[kept] * k + ranks[kept]
    return Ballots(
        distances[:, :k], values[kept], Ties(places, ties.rows[kept], ties.amounts[kept])
    )


def _usable(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The weights, unless they leave some prediction undefined."""
    if 0 < weights.min(initial=1) <= weights.max(initial=1) < np.inf:
        return weights
    if not weights.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    if np.isnan(weights).any():
        raise ValueError(
            "a neighbour has a weight of NaN: check the weights function, "
            "and that the metric is defined for every row"
        )
    infinite = np.isposinf(weights)  # as from 1 / distance: exact matches take the whole vote
    return np.where(infinite.any(axis=1, keepdims=True), infinite, weights)


def weights_of_classes(class_weight: ClassWeight, labels: Labels) -> NDArray[np.float64] | None:
    """How much each class's neighbours count; None if all alike.

    "balanced" gives every class the same total weight. A mapping names labels, and those that it
    leaves out weigh 1.
    """
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        counts = labels.counts
        return counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f'class_weight is {class_weight!r}: give "balanced", or a dict from labels to weights'
        )
    for label, weight in class_weight.items():
        if not isinstance(weight, numbers.Real) or not 0 < float(weight) < math.inf:
            raise ValueError(
                f"class_weight gives {label!r} the weight {weight!r}: give a finite number above 0"
            )
    return np.array([class_weight.get(label, 1) for label in labels.names.tolist()], np.float64)
