"""Exact leave-one-out results for every k and weighting, from one search.

A row's j nearest neighbours are the first j of its k nearest, so one search for the largest k holds
the answer that refitting without the row (or without its group) would give for every smaller one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.predict import labels as labelling
from nearkin.predict.balance import weigh_neighbors
from nearkin.predict.vote import DEFAULT_TEMPERATURE, Votes, Weighting, vote
from nearkin.search.results import Neighbors

Sizes: TypeAlias = Sequence[int] | NDArray[np.integer]

LARGEST_DEFAULT_K = 50
SAMPLE_ROWS = 20_000  # enough to hold the standard error of an accuracy under 0.4 points


class SelfSearch(Protocol):
    def search_self(self, k: int, *, rows: Any, where: Any, groups: Any) -> Neighbors: ...


class Score(NamedTuple):
    """A mean over the rows left out, with an entry for each k."""

    mean: NDArray[np.float64]
    standard_error: NDArray[np.float64]  # NaN if only one row or group was scored


class LeftOut(NamedTuple):
    """The scored rows, each with the neighbours that it has once it or its group is left out."""

    rows: NDArray[np.int64]
    truth: NDArray[np.int64]  # the class of each of `rows`
    neighbors: Neighbors
    classes: NDArray[np.int64]  # the class of each neighbour
    groups: NDArray[np.int64] | None  # the group of each of `rows`

    def weights(
        self,
        k: int,
        weights: Weighting,
        class_weights: NDArray[np.float64] | None = None,
        temperature: float = DEFAULT_TEMPERATURE,
    ) -> NDArray[np.float64] | None:
        """The weight of each row's first `k` neighbours, or None if all are equal."""
        distances, classes = self.neighbors.distances[:, :k], self.classes[:, :k]
        return weigh_neighbors(distances, classes, weights, class_weights, temperature)

    def votes(
        self,
        sizes: Sizes,
        weights: Weighting,
        ties: str,
        class_weights: NDArray[np.float64] | None = None,
        temperature: float = DEFAULT_TEMPERATURE,
    ) -> Votes:
        """Each row's vote as (rows, sizes) arrays. `sizes` are ascending values of k."""

        def elect(some: Sizes) -> Votes:
            weight = self.weights(some[-1], weights, class_weights, temperature)
            return vote(self.classes[:, : some[-1]], weight, ties, some)

        if not callable(weights):
            return elect(sizes)
        # A function may weigh a neighbour by the others (by the farthest, say), so it sees each k.
        return Votes._make(map(np.hstack, zip(*(elect([k]) for k in sizes), strict=True)))

    def accuracy(self, winners: NDArray[np.integer]) -> Score:
        """The share of rows predicted rightly, for each column of a (rows, sizes) array."""
        return mean_score(winners == self.truth[:, None], groups=self.groups)

    def balanced_accuracy(self, winners: NDArray[np.integer]) -> Score:
        """The mean over the scored classes of each one's accuracy."""
        return mean_score(winners == self.truth[:, None], strata=self.truth, groups=self.groups)


def group_codes(groups: ArrayLike | None, count: int) -> NDArray[np.int64] | None:
    """Groups of any type as integers from 0."""
    if groups is None:
        return None
    names = labelling.as_labels(groups, "groups")
    if len(names) != count:
        raise ValueError(f"groups has {len(names)} entries: give one for each of the {count} rows")
    missing = labelling.blank(names)
    if missing.any():
        raise ValueError(f"groups has no value at row {missing.argmax()}: give each row a group")
    return labelling.encode(names)[1]


def default_sizes(
    classes: NDArray[np.integer], groups: NDArray[np.int64] | None = None
) -> NDArray[np.int64]:
    """k from 1 to 50, less those above the fewest neighbours that any labelled row is left with."""
    labelled = classes >= 0
    count = np.count_nonzero(labelled)
    largest = count - (1 if groups is None else np.bincount(groups[labelled]).max(initial=0))
    if largest < 1:
        have = f"{count} sample" if groups is None else "one group"
        raise ValueError(f"nothing is left after leaving out {have}: give at least two")
    return np.arange(1, min(largest, LARGEST_DEFAULT_K) + 1)


def leave_out(
    index: SelfSearch,
    classes: NDArray[np.int64],
    k: int,
    *,
    groups: NDArray[np.int64] | None = None,
    sample_rows: int | None = SAMPLE_ROWS,
    seed: int = 0,
    every_class: bool = False,
) -> LeftOut:
    """Search once for the `k` neighbours of each row, leaving out the row or its whole group.

    `classes` and `groups` hold an integer for each row of the index. A row with a negative class is
    unlabelled: neither scored nor a neighbour. Above `sample_rows` labelled rows, a sample that
    depends only on `seed` and on which rows are labelled is scored, still against all rows.
    `every_class` adds to it a row of each class that it missed.
    """
    labelled = classes >= 0
    rows = np.flatnonzero(labelled)
    if sample_rows is not None and len(rows) > sample_rows:
        shuffled = np.random.default_rng(seed).permutation(rows)
        rows = np.sort(shuffled[:sample_rows])
        if every_class:
            rows = np.union1d(rows, shuffled[np.unique(classes[shuffled], return_index=True)[1]])
    where = None if labelled.all() else labelled
    found = index.search_self(k, rows=rows, where=where, groups=groups)
    own_groups = None if groups is None else groups[rows]
    return LeftOut(rows, classes[rows], found, classes[found.rows], own_groups)


def mean_score(
    values: NDArray[Any],
    *,
    strata: NDArray[np.integer] | None = None,
    groups: NDArray[np.integer] | None = None,
) -> Score:
    """The mean of each column of a (rows, sizes) array, or with `strata` the mean of their means.

    Rows of one group tend to be right or wrong together, so the standard error then counts groups
    as the independent units (the cluster-robust estimate).
    """
    if strata is None:
        mean = values.mean(axis=0)
        influence = (values - mean) / len(values)
    else:
        _, strata, counts = np.unique(strata, return_inverse=True, return_counts=True)
        means = _sum_by(strata, values) / counts[:, None]
        mean = means.mean(axis=0)
        influence = (values - means[strata]) / (len(counts) * counts[strata, None])
    if groups is not None:
        influence = _sum_by(np.unique(groups, return_inverse=True)[1], influence)
    units = len(influence)
    correction = units / (units - 1) if units > 1 else np.nan
    return Score(mean, np.sqrt(correction * np.einsum("ij,ij->j", influence, influence)))


def _sum_by(codes: NDArray[np.integer], values: NDArray[Any]) -> NDArray[np.float64]:
    return np.column_stack([np.bincount(codes, column) for column in values.T])
