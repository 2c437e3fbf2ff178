"""Polls in which all the rows at the k-th distance take part, however many they are.

A search for k points has room for some more that tie with the last. The few queries that overflow
it are asked again with enough.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.copies import Copies, Numbers
from nearkin.predict.seating import Entries, Listing, Own, Places, seat
from nearkin.predict.targets import Labels
from nearkin.predict.vote import Ballots, Ties
from nearkin.search.index import Index
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Found
from nearkin.search.results import Neighbors

Search = Callable[[Numbers, int, int], Found]
"""From some queries' numbers, how many points to find, and the room for further tied ones."""

# For ties. Rows of many categories tie by the hundred, and take far longer to search than to list.
_ROOM, _SPARSE_ROOM, _GROWTH = 30, 1_000, 4
_BLOCK_PLACES, _CACHED_PLACES = 1 << 21, 1 << 16
_NO_NUMBERS = np.empty(0, np.int64)


class Leaving(NamedTuple):
    """What queries that are stored rows leave out."""

    rows: Numbers = _NO_NUMBERS
    unseen: bool = False  # every row at distance 0 too
    finds_own: bool = False  # whether the search can return a query's own point


_NOTHING = Leaving()


class Sharing:
    """One poll of `count` queries."""

    def __init__(
        self,
        copies: Copies,
        index: Index,
        count: int,
        k: int,
        *,
        listed: bool,
        leaving: Leaving = _NOTHING,
    ) -> None:
        self._copies, self._k, self._leaving = copies, k, leaving
        self._threads, self._is_sparse = pool.thread_count(index.n_jobs), index._store.sparse
        self.places = Places(
            np.empty((count, k)),
            np.empty((count, k), np.int64),
            np.zeros(count, np.int64),
            np.ones(count, np.int64),
        )
        parts = (copies.starts, copies.by_rank, copies.ranks) if listed else [_NO_NUMBERS] * 3
        self._listing = Listing(*parts)
        self._untied: list[Numbers] = []
        self._entries: list[list[NDArray[Any]]] = []

    def offer(self, found: Neighbors) -> None:
        """What a plain search found for the only query, which may be enough."""
        may_go_on = found.rows.size < len(self._copies.sizes)
        ties = np.full((1, 1), may_go_on, np.int32)
        first = Found(*found, _NO_NUMBERS, found.distances[:, -1].copy(), ties)
        self._entries.append(self._seat(first, np.zeros(1, np.int64), self._k))

    def ask(
        self, search: Search, available: Numbers, progress: Callable[[int], object] | None = None
    ) -> None:
        """`available` is how many points the search can find for each query."""
        k, seated = self._k, self.places.seated
        likely = min(k, 2 * k // self._copies.typical_size + 2)  # points that hold k rows
        widths = np.minimum(available, likely + self._leaving.finds_own)
        rooms = np.full(len(widths), likely + (_SPARSE_ROOM if self._is_sparse else _ROOM))
        while len(pending := np.flatnonzero(seated < k)):
            for queries, width, room in _blocks(pending, widths, rooms):
                found = search(queries, width, room)
                self._settle(found, queries)
                short = np.flatnonzero(seated[queries] < k)
                if progress:
                    progress(len(queries) - len(short))
                if not len(short):
                    continue
                further = found.ties[short, 0]
                steps = np.ceil(np.log(np.maximum(further / room, 1)) / np.log(_GROWTH))
                rooms[queries[short]] *= _GROWTH ** steps.astype(np.int64)
                short = short[further <= room]  # whose points hold too few rows
                widths[queries[short]] = np.minimum(available[queries[short]], width * _GROWTH)
                if len(stuck := short[available[queries[short]] == width]):
                    self._make_do(found.take(stuck), queries[stuck])

    def _make_do(self, found: Found, queries: Numbers) -> None:
        """Where so many rows are at distance 0 that fewer than k are left, those all vote."""
        fewest = self.places.seated[queries].min()
        if not fewest or len(self._listing.starts):
            raise ValueError(
                f"k is {self._k} but a row has only {fewest:,} others that differ from it: "
                "lower k or label more rows"
            )
        self._entries.append(self._seat(found, queries, 1))
        self.places.seated[queries] = self._k

    def _settle(self, found: Found, queries: Numbers) -> None:
        """Seat the queries for which enough was found."""

        def settle_block(block: slice) -> None:
            part = found.take(block)
            if not self._take_untied(part, queries[block]):
                self._entries.append(self._seat(part, queries[block], self._k))

        most = min(
            _CACHED_PLACES // found.rows.shape[1], _BLOCK_PLACES // self._most_entries(found)
        )
        pool.run(settle_block, pool.slices(len(queries), most + 1), self._threads)

    def _most_entries(self, found: Found) -> int:
        """Of one query."""
        points = found.rows.shape[1] + found.ties.shape[1]
        return min(self._k + self._copies.class_count, points * self._copies.most_tallies)

    def _take_untied(self, found: Found, queries: Numbers) -> bool:
        """The usual case, which needs no entries."""
        copies, distances, points = self._copies, found.distances, found.rows
        own_rows, unseen, finds_own = self._leaving
        if found.ties[:, 0].any():
            return False
        if finds_own:
            own = copies.point_of[own_rows[queries]]
            is_gone = distances[:, 0] == 0 if unseen else copies.sizes[own] == 1
            if not (is_gone & (points[:, 0] == own)).all():
                return False
            distances, points = distances[:, 1:], points[:, 1:]
        rows = copies.untied(distances, points, self._k)
        if rows is None or (unseen and not distances[:, 0].all()):
            return False
        self.places.distances[queries], self.places.rows[queries] = distances[:, : self._k], rows
        self.places.seated[queries] = self._k
        self._untied.append(queries)
        return True

    def _seat(self, found: Found, queries: Numbers, fewest: int) -> list[NDArray[Any]]:
        """The classes, places and rows of the queries' entries, and each measure's amounts."""
        copies, (own, unseen, _) = self._copies, self._leaving
        room = len(queries) * self._most_entries(found) + 1
        classes, places, rows = np.empty((3, room), np.int64)
        amounts = []
        for values, sums in copies.measures:
            ties = Ties(places, rows, np.empty(room))
            left_out = Own(own, copies.tally_of[own] if len(own) else own, values[own], unseen)
            entries = Entries(classes, ties, np.zeros(copies.class_count, np.int64))
            count = seat(
                found,
                queries,
                copies.tallies,
                sums,
                left_out,
                self._listing,
                self.places,
                entries,
                fewest,
            )
            amounts.append(ties.amounts)
        return [each[:count].copy() for each in (classes, places, rows, *amounts)]

    def ballots(self) -> Ballots:
        copies, k, distances = self._copies, self._k, self.places.distances
        if not self._entries:
            return Ballots(distances, copies.values[self.places.rows])
        parts = self._entries.copy()
        if self._untied:
            untied = np.sort(np.concatenate(self._untied))
            own = self.places.rows[untied].ravel()
            places = (untied[:, None] * k + np.arange(k)).ravel()
            classes = copies.values[own] if copies.values.ndim == 1 else 0 * own
            amounts = (values[own] for values, _ in copies.measures)
            parts.append([classes, places, np.ones_like(own), *amounts])
        classes, places, rows, *sums = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        if isinstance(copies.targets, Labels):
            return Ballots(distances, classes, Ties(places, rows, *sums))
        # Each place that tied rows hold gets their mean `values`.
        entries = np.full(distances.size, -1)
        entries[places] = np.arange(len(places))
        entries = np.maximum.accumulate(entries.reshape(distances.shape), axis=1)
        return Ballots(distances, (np.column_stack(sums) / rows[:, None])[entries])


def _blocks(
    queries: Numbers, widths: Numbers, rooms: Numbers
) -> Iterator[tuple[Numbers, int, int]]:
    """Queries that ask for the same width and room, few enough at a time to bound the memory."""
    while len(queries):
        width, room = int(widths[queries[0]]), int(rooms[queries[0]])
        is_alike = (widths[queries] == width) & (rooms[queries] == room)
        alike, queries = queries[is_alike], queries[~is_alike]
        for block in pool.slices(len(alike), _BLOCK_PLACES // (width + room // 4) + 1):
            yield alike[block], width, room
