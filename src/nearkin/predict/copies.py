"""The index holds each distinct row once, as a point, so 100,000 copies cost what one does."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.targets import Labels, Targets
from nearkin.search.kernels.matrix import frozen

Numbers = NDArray[np.int64]


class Tallies(NamedTuple):
    """The rows of each point by class. All quantities are of class 0."""

    starts: Numbers  # of each point's tallies
    classes: Numbers
    rows: Numbers


class Copies:
    """Which rows each point stands for: point i has those from `starts[i]` to `starts[i + 1]`.

    A point's rows are in order of their targets. `ranks` give the user's order of the rows, in
    which tied ones are listed.
    """

    def __init__(self, starts: Numbers, ranks: Numbers, targets: Targets) -> None:
        self.starts, self.ranks, self.targets = starts, ranks, targets
        self.sizes = starts[1:] - starts[:-1]
        self.are_distinct = len(self.sizes) == len(ranks)
        self.class_count = len(targets.counts) if isinstance(targets, Labels) else 1

    @cached_property
    def typical_size(self) -> int:
        """Three points in four have at least this many rows."""
        return 1 if self.are_distinct else int(np.sort(self.sizes)[len(self.sizes) // 4])

    @cached_property
    def point_of(self) -> Numbers:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def tally_starts(self) -> Numbers:
        """The first row of each tally."""
        if not isinstance(self.targets, Labels) or self.are_distinct:
            return self.starts
        classes, is_start = self.targets.classes, np.zeros(len(self.ranks) + 1, bool)
        is_start[1:-1] = classes[1:] != classes[:-1]
        is_start[self.starts] = True
        return np.flatnonzero(is_start)

    @cached_property
    def tally_of(self) -> Numbers:
        return np.repeat(np.arange(len(self.tallies.rows)), self.tallies.rows)

    @cached_property
    def tallies(self) -> Tallies:
        firsts, targets = self.tally_starts, self.targets
        classes = targets.classes[firsts[:-1]] if isinstance(targets, Labels) else firsts[:-1] * 0
        one_each = len(firsts) == len(self.starts)
        starts = np.arange(len(firsts)) if one_each else np.searchsorted(firsts, self.starts)
        return Tallies(*map(frozen, (starts, classes, firsts[1:] - firsts[:-1])))

    @cached_property
    def most_tallies(self) -> int:
        """Of any one point."""
        return 1 if self.are_distinct else int(np.diff(self.tallies.starts).max())

    @cached_property
    def values(self) -> NDArray[Any]:
        """Each row's class; or its quantity, and the square of that about the centre."""
        targets = self.targets
        if isinstance(targets, Labels):
            return targets.classes
        return np.column_stack([targets.values, np.square(targets.values - targets.centre)])

    @cached_property
    def measures(self) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """What each row adds to its tally, and each tally's sum."""
        if self.values.ndim == 1:
            return [(np.ones(len(self.ranks)), self.tallies.rows.astype(np.float64))]
        return [(each, np.add.reduceat(each, self.starts[:-1])) for each in self.values.T]

    @cached_property
    def by_rank(self) -> Numbers:
        """The rows, with those of each point in the user's order."""
        return self.starts if self.are_distinct else np.lexsort((self.ranks, self.point_of))

    def untied(self, distances: NDArray[np.float64], points: Numbers, k: int) -> Numbers | None:
        """The `k` nearest rows of each query, if no two rows that matter are at one distance."""
        points, distances = points[:, :k], distances[:, : k + 1]
        if points.shape[1] < k or (distances[:, 1:] == distances[:, :-1]).any():
            return None
        if self.are_distinct:
            return points
        return self.starts[points] if (self.sizes[points] == 1).all() else None
