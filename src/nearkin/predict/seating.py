"""Giving a query's k places to rows, where all the rows at one distance share theirs.

Points at one distance are taken in order of their numbers, so sums do not depend on the search.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.copies import Numbers, Tallies
from nearkin.predict.vote import Ties
from nearkin.search.kernels.collector import Found
from nearkin.search.kernels.jit import inline, kernel, short_loops
from nearkin.search.kernels.memory import Pointer, at


class Own(NamedTuple):
    """What each query leaves out. The arrays are empty for new rows."""

    rows: Numbers
    tallies: Numbers
    values: NDArray[np.float64]  # what the row added to its tally's sum
    unseen: bool  # every row at distance 0 is left out too


class Listing(NamedTuple):
    """As `Copies` has them. They are empty where no rows are to be listed."""

    starts: Numbers
    by_rank: Numbers
    ranks: Numbers


class Places(NamedTuple):
    """A row, or an entry, for each query."""

    distances: NDArray[np.float64]
    rows: Numbers  # if they are listed
    seated: Numbers  # the rows that have a share in a place: fewer than k if more must be found
    last_tied: Numbers  # those of them at the last distance


class Entries(NamedTuple):
    """Room for ballots."""

    classes: Numbers
    ties: Ties
    of_class: Numbers  # where each class last had an entry


@inline
def _sort(points: Pointer, count: int) -> None:
    """Shell's method, which needs no room."""
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, count):
            point, place = points[end], end
            while place >= gap and points[place - gap] > point:
                points[place] = points[place - gap]
                place -= gap
            points[place] = point
        gap //= 3


@inline
def _list(listing: Listing, point: int, own: int, rows: Pointer, count: int, room: int) -> None:
    """Put a point's rows among `count` others, keeping the `room` first in the user's order."""
    for position in range(listing.starts[point], listing.starts[point + 1]):
        row, place = listing.by_rank[position], min(count, room)
        if row == own:
            continue
        while place and listing.ranks[rows[place - 1]] > listing.ranks[row]:
            if place < room:
                rows[place] = rows[place - 1]
            place -= 1
        if place == room:
            return
        rows[place] = row
        count += 1


@inline
def _add(entries: Entries, first: int, count: int, label: int, amount: float) -> int:
    """Add to a class's entry among those from `first` to `count`, and return the new count."""
    classes, amounts = at(entries.classes, 0), at(entries.ties.amounts, 0)
    classes[count], amounts[count] = label, 0.0  # in case it is new: a branch would mispredict
    entry = at(entries.of_class, label)[0]
    is_old = (first <= entry) & (entry < count) & (classes[entry] == label)
    entry = at(entries.of_class, label)[0] = entry if is_old else count
    amounts[entry] += amount
    return count + 1 - is_old


@kernel
def seat(
    found: Found,
    queries: Numbers,
    tallies: Tallies,
    sums: NDArray[np.float64],
    own: Own,
    listing: Listing,
    places: Places,
    entries: Entries,
    fewest: int,
) -> int:
    """Fill in the `queries`' places, and return the number of entries. `sums` are by tally.

    A query that finds fewer than `fewest` rows gets no entries.
    """
    short_loops()
    k, width, room = places.distances.shape[1], found.rows.shape[1], found.ties.shape[1] - 1
    starts, classes, sizes = at(tallies.starts, 0), at(tallies.classes, 0), at(tallies.rows, 0)
    count = 0
    for number in range(queries.size):
        query, ties = queries[number], at(found.ties, number * (room + 1))
        distances, points = at(found.distances, number * width), at(found.rows, number * width)
        own_row, own_tally = (own.rows[query], own.tallies[query]) if own.rows.size else (-1, -1)
        seated = column = tied = 0
        count_before = count
        while own.unseen and column < width and distances[column] == 0:
            column += 1
        while seated < k and column < width:
            distance, first, stop, tied = distances[column], count, column + 1, 0
            while stop < width and distances[stop] == distance:
                stop += 1
            if stop == width:
                if ties[0] > room:
                    break
                _sort(at(ties, 1), ties[0])
                stop += ties[0]
            for position in range(column, stop):
                point = points[position] if position < width else ties[1 + position - width]
                if listing.starts.size:
                    rows = at(places.rows, query * k + seated)
                    _list(listing, point, own_row, rows, tied, k - seated)
                for tally in range(starts[point], starts[point + 1]):
                    size, amount = sizes[tally], at(sums, tally)[0]
                    if tally == own_tally:
                        size, amount = size - 1, amount - own.values[query]
                    if size:
                        count = _add(entries, first, count, classes[tally], amount)
                        tied += size
            for entry in range(first, count):
                at(entries.ties.places, entry)[0] = query * k + seated
                at(entries.ties.rows, entry)[0] = tied
            for place in range(seated, min(seated + tied, k)):
                at(places.distances, query * k)[place] = distance
            seated, column = seated + tied, stop
        for place in range(max(seated, 1), k):
            places.distances[query, place] = places.distances[query, place - 1]
        places.seated[query], places.last_tied[query] = seated, tied
        count = count if seated >= fewest else count_before
    return count
