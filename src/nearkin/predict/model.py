"""The one model under every front door: a transform, an index, targets and a voting rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.copies import Copies
from nearkin.predict.rule import Rule
from nearkin.predict.sharing import Leaving, Sharing
from nearkin.predict.targets import Targets
from nearkin.predict.vote import Ballots
from nearkin.search.inputs import Rows, take
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Found
from nearkin.search.results import Neighbors, without_self

Progress = Callable[[int], object] | None

_SPARE = 2  # points beyond k, which show where most ties end


class Poll(NamedTuple):
    """What asking the neighbours of some queries gives."""

    ballots: Ballots
    rows: Any  # (queries, k): the neighbours, nearest first. With ties shared, only if `listed`
    last_tied: NDArray[np.int64] | None = None  # if listed: the rows that share the last places


class Model(NamedTuple):
    """With `copies`, the rows tied at the k-th distance share the last places.

    Without, the index holds every row and exactly k of them vote, as in the systems that `knn`,
    the scikit-learn look-alikes and UQL stand in for.
    """

    index: Any  # an `Index`, or another that searches alike
    targets: Targets
    rule: Rule
    copies: Copies | None = None
    transform: Any = None  # turns cells into points; None where the rows are points already

    @property
    def row_count(self) -> int:
        return len(self.targets.values)

    @property
    def threads(self) -> int:
        return pool.thread_count(self.index.n_jobs)

    def ballots(self, found: Neighbors) -> Ballots:
        """Of exactly the rows that were found."""
        return Ballots(found.distances, self.targets.values[found.rows])

    def points_of(self, rows: NDArray[np.int64]) -> Rows:
        return self.index.take(rows if self.copies is None else self.copies.point_of[rows])

    def poll(
        self, points: Rows, k: int | None = None, *, listed: bool = False, progress: Progress = None
    ) -> Poll:
        """Ask the neighbours of new points."""
        k, count = k or self.rule.k, points.shape[0]
        if self.copies is None:
            found = self.index.search(points, k, progress=progress)
            return Poll(self.ballots(found), found.rows)
        stored, first = self.index.shape[0], None
        if count == 1:  # `search` has a shortcut for one point
            first = self.index.search(points, min(k + _SPARE, stored), progress=progress)
            if (rows := self.copies.untied(first.distances, first.rows, k)) is not None:
                return Poll(Ballots(first.distances[:, :k], self.copies.values[rows]), rows)

        def search(queries: NDArray[np.int64], width: int, room: int) -> Found:
            asked = points if len(queries) == count else take(points, queries)
            return self.index._search_with_ties(asked, width, room)

        sharing = Sharing(self.copies, self.index, count, k, listed=listed)
        if first:
            sharing.offer(first)
        sharing.ask(search, np.full(count, stored), None if first else progress)
        return _poll(sharing, listed)

    def poll_others(
        self,
        rows: NDArray[np.int64],
        k: int | None = None,
        *,
        groups: NDArray[np.int64] | None = None,
        unseen: bool = False,
        listed: bool = False,
    ) -> Poll:
        """Ask the neighbours of stored rows, each leaving out itself or its whole group.

        An `unseen` row also leaves out its copies, if ties are shared.
        """
        k = k or self.rule.k
        if self.copies is None:
            if len(rows) == 1 and groups is None:  # `search` has a shortcut for one point
                found = without_self(self.index.search(self.index.take(rows), k + 1), rows)
            else:
                found = self.index.search_self(k, rows=rows, groups=groups)
            return Poll(self.ballots(found), found.rows)
        points = self.copies.point_of[rows]
        available = np.full(len(rows), self.index.shape[0])
        codes = None if groups is None else groups[self.copies.starts[:-1]].astype(np.int32)
        if codes is not None:
            available -= np.bincount(codes)[codes[points]]

        def search(queries: NDArray[np.int64], width: int, room: int) -> Found:
            own = points[queries]
            return self.index._search_with_ties(
                self.index.take(own),
                width,
                room,
                groups=None if codes is None else (codes, codes[own]),
            )

        leaving = Leaving(rows, unseen, finds_own=groups is None)
        sharing = Sharing(self.copies, self.index, len(rows), k, listed=listed, leaving=leaving)
        sharing.ask(search, available)
        return _poll(sharing, listed)


def _poll(sharing: Sharing, listed: bool) -> Poll:
    ballots, places = sharing.ballots(), sharing.places
    return Poll(ballots, places.rows, places.last_tied) if listed else Poll(ballots, None)
