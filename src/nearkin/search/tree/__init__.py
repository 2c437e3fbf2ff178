"""A kd-tree for data of few dimensions, or whose rows lie near something of few."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.search import embedding
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.shortlist import shortlists
from nearkin.search.metrics import Metric
from nearkin.search.request import Members, Request
from nearkin.search.tree import build
from nearkin.search.tree.descend import PEAK, SQUARES, SUM, Norm, descend

METRICS = ("euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine")

_PLACE_ROWS = 1 << 15
_QUERY_VALUES = 1 << 21  # queries are put in order this many values at a time
_WORTH_ORDERING = 1 << 18  # bytes of tree, about the second-level cache
_TASK_SECONDS, _TASKS_A_THREAD = 0.02, 12


class Tree:
    def __init__(self, data: Rows, members: Members, metric: Metric, threads: int) -> None:
        self._embedding = space = embedding.centred(data, members, metric)
        self._units = space.units
        self._norm = Norm(
            {"manhattan": SUM, "chebyshev": PEAK}.get(metric.name, SQUARES), space.slack, 1.0
        )
        if metric.name == "minkowski":  # within this factor of euclidean, on one side or the other
            ratio = space.width ** abs(1 / metric.p - 0.5) * embedding.ROUND_UP
            self._norm = self._norm._replace(looseness=ratio)
            self._units = self._units._replace(
                factor=self._units.factor * (ratio if metric.p > 2 else 1)
            )

        points, any_zero = self._place(data, members, threads)
        if any_zero:  # a zero row seems to be 1 from every query, but ranks as sqrt(2)
            self._units = self._units._replace(trusted=0.9 * space.scale)
        self._nodes = build.build(points, len(members), space.width, threads)
        self._query_seconds = 0.3e-6 * 1.5 ** min(space.width, 14)

    def _place(
        self, data: Rows, members: Members, threads: int
    ) -> tuple[NDArray[np.float32], bool]:
        """Points that end in their row numbers, then room for a leaf's loads to overrun."""
        count, stride = len(members), round_up(self._embedding.width + 1, 4)
        points, doubted = np.empty((count + build.LEAF // 4, stride), np.float32), []
        points[count:] = 0

        def place(chunk: slice) -> None:
            doubted.append(self._embedding.place_into(points[chunk], data, members[chunk]).any())
            points.view(np.int32)[chunk, -1] = members[chunk]

        pool.run(place, pool.slices(count, _PLACE_ROWS), threads)
        return points, any(doubted)

    def search(self, request: Request) -> int:
        """Returns the number of leaves visited, which the planner learns from."""
        size = _QUERY_VALUES // self._embedding.width + 1
        blocks = pool.slices(request.queries.shape[0], size)
        return sum(self._search_block(request, block) for block in blocks)

    def _search_block(self, request: Request, block: slice) -> int:
        job, queries = request.job(block)
        count, leaves = len(queries), []
        points, any_zero = self._place(queries, np.arange(count, dtype=np.int32), request.threads)
        units = self._units._replace(trusted=0.0) if any_zero else self._units
        if count > build.LEAF * build.FILL and self._nodes.points.nbytes > _WORTH_ORDERING:
            build.arrange(
                points[:count], self._embedding.width, build.LEAF * build.FILL, request.threads
            )

        def answer(task: slice) -> Iterator[None]:
            lists, left = shortlists(1, request.k, units, capacity=128), points[task]
            while len(left):
                done, visited = descend(job, self._nodes, self._norm, left, lists)
                left = left[done:]
                leaves.append(visited)
                request.report(slice(0, done))
                yield

        seconds = self._query_seconds * math.sqrt(1 + request.k / 10)
        size = min(_TASK_SECONDS / seconds, count / request.threads / _TASKS_A_THREAD)
        pool.run(answer, pool.slices(count, int(max(size, 200e-6 / seconds)) + 1), request.threads)
        return sum(leaves)
