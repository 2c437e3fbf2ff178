"""The one model under every front door: a transform, an index, targets and a voting rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.copies import FEW_QUERIES, SPARE_POINTS, Copies, Reach
from nearkin.predict.rule import Rule
from nearkin.predict.targets import Targets
from nearkin.predict.vote import Ballots
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.results import Neighbors, without_self

Progress = Callable[[int], object] | None

_CACHED_PLACES = 1 << 16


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
        if count <= FEW_QUERIES:  # the usual case, in few steps
            first = self.index.search(points, min(k + SPARE_POINTS, stored), progress=progress)
            if (rows := self.copies.untied(first, k)) is not None:
                return Poll(Ballots(first.distances[:, :k], self.copies.values[rows]), rows)

        def search(queries: NDArray[np.int64], width: int) -> Neighbors:
            if first is None or width != first.rows.shape[1]:
                return self.index.search(points[queries], width)
            return Neighbors(first.distances[queries], first.rows[queries])

        return self._share(
            search, np.full(count, stored), k, listed, progress=None if first else progress
        )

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
        if groups is not None:
            groups = groups[self.copies.starts[:-1]]
            available -= np.bincount(groups)[groups[points]]

        def search(queries: NDArray[np.int64], width: int) -> Neighbors:
            if groups is None:
                return self.index.search(self.index.take(points[queries]), width)
            return self.index.search_self(width, rows=points[queries], groups=groups)

        return self._share(search, available, k, listed, rows, unseen)

    def _share(
        self,
        search: Callable[[Any, int], Neighbors],
        available: NDArray[np.int64],
        k: int,
        listed: bool,
        own: NDArray[np.int64] | None = None,
        unseen: bool = False,
        progress: Progress = None,
    ) -> Poll:
        copies, count = self.copies, len(available)
        assert copies is not None
        distances, last_tied = np.empty((count, k)), np.ones(count, np.int64)
        rows, is_untied = np.empty((count, k), np.int64), np.zeros(count, bool)
        seated: dict[int, Any] = {}

        def settle(reach: Reach) -> None:
            queries, others = reach.queries, reach.others()
            if others and (untied := copies.untied(others, k)) is not None:
                distances[queries], rows[queries] = others.distances[:, :k], untied
                is_untied[queries] = True
                return
            seated[queries[0]] = copies.seat(reach, distances, own)
            if listed:
                is_last = reach.distances == distances[queries, -1:]
                last_tied[queries] = reach.rows.sum(axis=1, where=is_last)
                rows[queries] = copies.listed(reach, k, own)

        for reach in copies.reach(search, available, k, own=own, unseen=unseen):
            blocks = pool.slices(len(reach.queries), _CACHED_PLACES // reach.points.shape[1] + 1)
            pool.run(settle, map(reach.take, blocks), self.threads)
            if progress:
                progress(len(reach.queries))
        parts = [seated[first] for first in sorted(seated)]
        ballots = copies.ballots(distances, parts, rows, np.flatnonzero(is_untied))
        return Poll(ballots, rows, last_tied) if listed else Poll(ballots, None)
