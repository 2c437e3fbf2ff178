"""The screen: compare every row with every query in bytes, and measure only what survives.

`codes` turns rows into bytes with an error radius, `sweep` compares them, and `projection` first
drops the directions in which the data hardly varies, where that pays. `regions` skips runs of rows.
"""

import numpy as np
from numpy.typing import NDArray

from nearkin.search import embedding, inputs
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool, simd
from nearkin.search.kernels.collector import Job
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.shortlist import shortlists
from nearkin.search.metrics import Metric
from nearkin.search.request import Members, Request, Sweep
from nearkin.search.screen import codes, regions
from nearkin.search.screen.projection import Projection
from nearkin.search.screen.regions import NO_REGIONS, Regions
from nearkin.search.screen.sweep import MOST_QUERIES, sweeper

METRICS = ("euclidean", "cosine", "manhattan")

_ENCODE_VALUES = 1 << 17  # float32 coordinates that stay in the second-level cache
_BLOCK_BYTES = 1 << 17  # a block of queries stays there too
_SECOND_BOUND_WIDTH = 120  # from here measuring a row costs more than the sweep's second bound
_FEWEST_ORDERED, _ORDERED_VALUES = 64, 1 << 22
_SHORTLIST_PLACES = 1 << 16


def pair_seconds(width: int) -> float:
    """About how long one core takes to compare one row's codes with one query's, in a batch."""
    return 0.2e-9 + width * 7e-12


class Screen:
    def __init__(
        self,
        data: Rows,
        members: Members,
        metric: Metric,
        threads: int,
        projection: Projection | None = None,
        guide: Projection | None = None,
    ) -> None:
        self._manhattan = metric.name == "manhattan"
        fit = embedding.in_byte_range if self._manhattan else embedding.centred
        self._embedding = fit(data, members, metric) if projection is None else projection.embedding
        self._guide, self._boxes = guide if regions.is_usable(guide) else None, NO_REGIONS.boxes
        if self._guide is not None:
            members, leads = regions.arrange(self._guide, data, members, threads)
            self._boxes = regions.enclose(leads)
        self._projection, self._members = projection, members
        self._lowering = simd.chosen()
        self.width = self._embedding.width if projection is None else projection.components
        self._rows = codes.allocate(len(members), self.width, simd.ROWS)
        size = round_up(_ENCODE_VALUES // self._embedding.width + 1, simd.ROWS)
        pool.run(
            lambda chunk: self._encode(data, members[chunk], self._rows, chunk.start),
            pool.slices(len(members), size),
            threads,
        )

    def _encode(
        self, data: Rows, members: Members, target: codes.Codes, first: int
    ) -> NDArray[np.float32]:
        """Returns the rows' points."""
        points, doubts = self._embedding.place(data, members)
        slack = self._embedding.slack
        if self._manhattan:
            codes.encode_levels(points, slack, target, first)
            return points
        head, rounding = (points, 0.0) if self._projection is None else self._projection.of(points)
        paired = simd.LOWERINGS[self._lowering].paired
        codes.encode_scaled(points, head, rounding, doubts, slack, paired, target, first)
        return points

    def search(self, request: Request) -> None:
        count, width = request.queries.shape
        if (
            self._guide is None
            or count < _FEWEST_ORDERED
            or not isinstance(request.queries, np.ndarray)
        ):
            self._search(request)
            return
        for part in pool.slices(count, _ORDERED_VALUES // (width + 4 * request.k) + 1):
            rows = inputs.readable(request.queries[part])
            numbers = np.arange(len(rows), dtype=np.int32)
            order = regions.arrange(self._guide, rows, numbers, request.threads)[0]
            with request.subset(order + np.int64(part.start)) as ordered:
                self._search(ordered)

    def _search(self, request: Request) -> None:
        sweep, units = sweeper(self._lowering, self._manhattan), self._embedding.units
        at_right_angles = self._projection is None and not self._manhattan
        shape = self.width, at_right_angles and self.width >= _SECOND_BOUND_WIDTH

        def prepare(queries: Rows) -> Sweep:
            block = codes.allocate(len(queries), self.width, codes.QUERIES)
            points = self._encode(queries, np.arange(len(queries), dtype=np.int32), block, 0)
            near = (
                NO_REGIONS
                if self._guide is None
                else Regions(self._boxes, self._guide.of(points)[0])
            )

            def run(job: Job, start: int, stop: int) -> None:
                lists = shortlists(len(block.words) * codes.QUERIES, request.k, units)
                sweep(job, self._rows, self._members, block, near, lists, *shape, start, stop)

            return run

        size = min(_BLOCK_BYTES // self.width, _SHORTLIST_PLACES // request.k, MOST_QUERIES)
        share = max(codes.QUERIES / request.queries.shape[0], 1)  # a tile is never narrower
        request.spread(
            prepare,
            len(self._members),
            seconds=len(self._members) * pair_seconds(self.width) * share + request.k * 0.4e-6,
            block_size=round_up(size + 1, codes.QUERIES) - codes.QUERIES * (size > 8),
            step=simd.ROWS if self._guide is None else regions.PANEL,
        )
