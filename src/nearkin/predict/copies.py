"""Searches in which all the rows at the k-th distance take part, however many they are.

The index holds each distinct row once, as a point, so 100,000 copies cost what one does. A search
asks for a few more than k points, and asks again for more wherever the last tie may go on.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.targets import Labels, Targets
from nearkin.predict.vote import Ballots, Ties
from nearkin.search.kernels import pool
from nearkin.search.kernels.jit import kernel, short_loops
from nearkin.search.kernels.matrix import frozen
from nearkin.search.results import Neighbors

Numbers = NDArray[np.int64]

SPARE_POINTS, _GROWTH = 2, 3
# With more queries, a few go first and show how many points nearly all the others will need.
FEW_QUERIES, _PILOT_QUERIES, _PILOT_SPARE, _SETTLED_AT_ONCE = 2_048, 128, 16, 0.95
_BLOCK_PLACES = 1 << 21


class Reach(NamedTuple):
    """Some queries, each with enough points to hold k rows and all that tie with the last."""

    queries: Numbers
    distances: NDArray[np.float64]
    points: Numbers
    rows: Numbers  # at each point, less any that are left out

    def take(self, which: Any) -> "Reach":
        return Reach._make(each[which] for each in self)

    def others(self) -> Neighbors | None:
        """The points, if none is left out but perhaps every query's first."""
        first = int(not self.rows[:, 0].any())
        if not self.rows[:, first:].all():
            return None
        return Neighbors(self.distances[:, first:], self.points[:, first:])


class _Tallies(NamedTuple):
    """The rows of each point by class. All quantities are of class 0."""

    starts: Numbers  # of each point's tallies
    classes: Numbers
    rows: Numbers


@kernel
def _seat(
    reach: Reach,
    tallies: _Tallies,
    sums: NDArray[np.float64],
    own_tallies: Numbers,
    own_values: NDArray[np.float64],
    k: int,
    entry_of_class: Numbers,
    distances: NDArray[np.float64],
    classes: Numbers,
    ties: Ties,
) -> int:
    """Write the ballots, and return the number of entries. `sums` are of each tally's values."""
    short_loops()
    width, entries = reach.points.size // reach.queries.size, 0
    for number in range(reach.queries.size):
        query, seated, column = reach.queries[number], 0, number * width
        while seated < k:
            distance, first_entry, tied = reach.distances[column], entries, 0
            while column < (number + 1) * width and reach.distances[column] == distance:
                point = reach.points[column]
                stop = tallies.starts[point + 1] if reach.rows[column] else 0
                for tally in range(tallies.starts[point], stop):
                    is_own = own_tallies.size > 0 and own_tallies[query] == tally
                    if is_own and tallies.rows[tally] == 1:
                        continue
                    label = tallies.classes[tally]
                    if entry_of_class[label] < first_entry:
                        entry_of_class[label], classes[entries] = entries, label
                        ties.amounts[entries] = 0.0
                        entries += 1
                    amount = sums[tally] - own_values[query] if is_own else sums[tally]
                    ties.amounts[entry_of_class[label]] += amount
                tied += reach.rows[column]
                column += 1
            for entry in range(first_entry, entries):
                ties.places[entry], ties.rows[entry] = query * k + seated, tied
            for place in range(seated, min(seated + tied, k)):
                distances[query * k + place] = distance
            seated += tied
    return entries


class Copies:
    """Which rows each point stands for: point i has those from `starts[i]` to `starts[i + 1]`.

    A point's rows are in order of their targets. `ranks` give the user's order of the rows, in
    which tied ones are listed.
    """

    def __init__(self, starts: Numbers, ranks: Numbers, targets: Targets) -> None:
        self.starts, self.ranks, self._targets = starts, ranks, targets
        self.sizes = np.diff(starts)

    @cached_property
    def point_of(self) -> Numbers:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def _tally_starts(self) -> Numbers:
        if not isinstance(self._targets, Labels) or len(self.sizes) == len(self.ranks):
            return self.starts
        is_start = np.diff(self._targets.classes, prepend=-1, append=-1) != 0
        is_start[self.starts] = True
        return np.flatnonzero(is_start)

    @cached_property
    def _tallies(self) -> _Tallies:
        firsts, targets = self._tally_starts, self._targets
        classes = targets.classes[firsts[:-1]] if isinstance(targets, Labels) else firsts[:-1] * 0
        one_each = len(firsts) == len(self.starts)
        starts = np.arange(len(firsts)) if one_each else np.searchsorted(firsts, self.starts)
        return _Tallies(*map(frozen, (starts, classes, np.diff(firsts))))

    @cached_property
    def values(self) -> NDArray[Any]:
        """Each row's class; or its quantity, and the square of that about the centre."""
        targets = self._targets
        if isinstance(targets, Labels):
            return targets.classes
        return np.column_stack([targets.values, np.square(targets.values - targets.centre)])

    def untied(self, found: Neighbors, k: int) -> Numbers | None:
        """The `k` nearest rows of each query, if no two rows that matter are at one distance."""
        points, distances = found.rows[:, :k], found.distances[:, : k + 1]
        if points.shape[1] < k or (distances[:, 1:] == distances[:, :-1]).any():
            return None
        if len(self.sizes) == len(self.ranks):
            return points
        return self.starts[points] if (self.sizes[points] == 1).all() else None

    @cached_property
    def _measures(self) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """What each row adds to its tally, and each tally's sum."""
        columns = [np.ones(len(self.ranks))] if self.values.ndim == 1 else self.values.T
        return [(each, np.add.reduceat(each, self._tally_starts[:-1])) for each in columns]

    def reach(
        self,
        search: Callable[[Any, int], Neighbors],
        available: Numbers,
        k: int,
        *,
        own: Numbers | None = None,
        unseen: bool = False,
    ) -> Iterator[Reach]:
        """`search(queries, width)` finds points, of which each query has some number `available`.

        A query leaves out its `own` row, and if it is to be `unseen` every row at distance 0.
        """

        def ask(queries: Numbers, width: int) -> Iterator[tuple[Reach, list[Reach]]]:
            """What each search found, and the part of that, if any, which was enough."""
            for block, points in _blocks(queries, np.minimum(available[queries], width)):
                distances, found = search(block, points)
                rows = self._rows_at(distances, found, None if own is None else own[block], unseen)
                reach = Reach(block, distances, found, rows)
                settled = _is_settled(reach, k, available[block] == points)
                is_pending[block[settled]] = False
                yield (
                    reach,
                    [reach] if settled.all() else [reach.take(settled)] * bool(settled.any()),
                )

        is_pending = np.ones(len(available), bool)
        width = k + SPARE_POINTS + (own is not None)
        if len(available) > FEW_QUERIES:
            pilots = np.arange(0, len(available), len(available) // _PILOT_QUERIES)
            needed = []
            for reach, settled in ask(pilots, 2 * width + _PILOT_SPARE):
                is_near = reach.distances <= _last_distances(reach, k)[:, None]
                needed.append(np.count_nonzero(is_near, axis=1) + 1)
                yield from settled
            width = int(np.quantile(np.concatenate([[width], *needed]), _SETTLED_AT_ONCE))
        while is_pending.any():
            for _, settled in ask(np.flatnonzero(is_pending), width):
                yield from settled
            width *= _GROWTH

    def _rows_at(
        self, distances: NDArray[np.float64], points: Numbers, own: Numbers | None, unseen: bool
    ) -> Numbers:
        has_copies = len(self.sizes) < len(self.ranks)
        rows = self.sizes[points] if has_copies else np.ones(points.shape, np.int64)
        if unseen:
            rows[distances == 0] = 0
        elif own is not None:
            rows -= points == self.point_of[own, None]
        return rows

    def seat(
        self, reach: Reach, distances: NDArray[np.float64], own: Numbers | None
    ) -> list[NDArray[Any]]:
        """Fill in the `distances` of some queries' places, and return their part of the ballots."""
        k, tallies, targets = distances.shape[1], self._tallies, self._targets
        class_count = len(targets.counts) if isinstance(targets, Labels) else 1
        room = int(np.minimum(reach.rows.sum(axis=1), k + class_count).sum())
        classes = np.empty(room, np.int64)
        ties = Ties(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
        own = reach.queries[:0] if own is None else own
        own_tallies = np.searchsorted(self._tally_starts, own, "right") - 1
        amounts = []
        for values, sums in self._measures:
            count = _seat(
                Reach._make(map(frozen, reach)),
                tallies,
                sums,
                own_tallies,
                values[own],
                k,
                np.full(class_count, -1),
                distances.ravel(),
                classes,
                ties,
            )
            amounts.append(ties.amounts[:count].copy())
        return [classes[:count].copy(), ties.places[:count], ties.rows[:count], *amounts]

    def ballots(
        self,
        distances: NDArray[np.float64],
        seated: list[list[Any]],
        rows: Numbers,
        untied: Numbers,
    ) -> Ballots:
        """From what `seat` gave for some queries, and the `rows` of the `untied` others."""
        if not seated:
            return Ballots(distances, self.values[rows])
        if len(untied):
            k, own = distances.shape[1], rows[untied].ravel()
            places = (untied[:, None] * k + np.arange(k)).ravel()
            classes = self.values[own] if self.values.ndim == 1 else 0 * own
            amounts = (values[own] for values, _ in self._measures)
            seated = [*seated, [classes, places, np.ones_like(own), *amounts]]
        classes, places, rows, *sums = (
            seated[0] if len(seated) == 1 else map(np.concatenate, zip(*seated, strict=True))
        )
        if isinstance(self._targets, Labels):
            return Ballots(distances, classes, Ties(places, rows, *sums))
        # Each place that tied rows hold gets their mean `values`.
        entries = np.full(distances.size, -1)
        entries[places] = np.arange(len(places))
        entries = np.maximum.accumulate(entries.reshape(distances.shape), axis=1)
        return Ballots(distances, (np.column_stack(sums) / rows[:, None])[entries])

    @cached_property
    def _by_rank(self) -> Numbers:
        if len(self.sizes) == len(self.ranks):
            return self.starts
        return np.lexsort((self.ranks, self.point_of))

    def listed(self, reach: Reach, k: int, own: Numbers | None) -> Numbers:
        """The `k` nearest rows of each query, with tied ones in the user's order."""
        is_near = (reach.rows > 0) & (reach.distances <= _last_distances(reach, k)[:, None])
        owners, columns = np.nonzero(is_near)
        points = reach.points[owners, columns]
        counts = np.minimum(self.sizes[points], k + 1)
        each = np.repeat(np.arange(len(points)), counts)
        offsets = np.arange(len(each)) - (np.cumsum(counts) - counts)[each]
        rows = self._by_rank[self.starts[points][each] + offsets]
        owners, distances = owners[each], reach.distances[is_near][each]
        if own is not None:
            distances[rows == own[reach.queries[owners]]] = np.inf
        order = np.arange(len(rows))
        is_tied = (distances[1:] == distances[:-1]) & (owners[1:] == owners[:-1])
        unsorted = np.flatnonzero(np.isin(owners, owners[1:][is_tied])) if own is None else order
        order[unsorted] = unsorted[
            np.lexsort([each[unsorted] for each in (self.ranks[rows], distances, owners)])
        ]
        return rows[
            order[np.searchsorted(owners, np.arange(len(reach.queries)))[:, None] + np.arange(k)]
        ]


def _is_settled(reach: Reach, k: int, has_all: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether `k` rows are nearer than any point that was not found can be."""
    is_nearer = (reach.distances < reach.distances[:, -1:]) | has_all[:, None]
    nearer = np.einsum("ij,ij->i", reach.rows, is_nearer)
    if (nearer[has_all] < k).any():
        raise ValueError(
            f"k is {k} but a row has only {nearer[has_all].min():,} others that differ from it: "
            "lower k or label more rows"
        )
    return nearer >= k


def _last_distances(reach: Reach, k: int) -> NDArray[np.float64]:
    columns = np.count_nonzero(reach.rows[:, :-1].cumsum(axis=1) < k, axis=1)
    return reach.distances[np.arange(len(columns)), columns]


def _blocks(queries: Numbers, widths: Numbers) -> Iterator[tuple[Numbers, int]]:
    """Queries that ask for the same number of points, few enough at a time to bound the memory."""
    for width in sorted(set(widths.tolist())) if widths.min() < widths.max() else [int(widths[0])]:
        alike = queries[widths == width]
        for block in pool.slices(len(alike), _BLOCK_PLACES // max(width, 1) + 1):
            yield alike[block], width
