"""The order of a screen's rows: as given, or by region, so that whole runs can be skipped.

Where a few principal components hold much of the variation, rows are put in kd order by those, and
each run of `RUN` rows gets a box in them. The distance to a box is a lower bound for its rows, as
any projection's is, up to the projection's rounding. That is relative to the lengths of query and
row, and the row's is at most the query's plus their distance. So a query's radius includes twice
the rounding of its length, and `_STRETCH` covers the rest. Queries are put in the same kind of
order, so that those of a tile skip the same runs.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search import inputs
from nearkin.search.inputs import Rows
from nearkin.search.kernels import kd, pool
from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.memory import at
from nearkin.search.kernels.vectors import Vector, bits, square_root, total
from nearkin.search.metrics import Norm
from nearkin.search.strategies.request import Members, SearchRequest
from nearkin.search.strategies.screen.projection import STRIP, Projection
from nearkin.search.strategies.screen.tiles import PANEL, RUN

LARGEST_ROUNDING = 3e-4

_STRETCH = np.float32(1.001)
_LEADS = STRIP - 1  # the last place holds a row's number while rows are put in order
_CHUNK_VALUES = 1 << 18
_FEWEST_ORDERED, _ORDERED_VALUES = 64, 1 << 23
_SQUARES = int(Norm.SQUARES)


class Regions(NamedTuple):
    boxes: NDArray[np.float32]  # (panel, component, low / high, run); none if rows are in no order
    leads: NDArray[np.float32]  # (query, component)


_NO_REGIONS = Regions(
    np.empty((0, _LEADS, 2, kd.FAN), np.float32), np.empty((0, STRIP), np.float32)
)


class RowOrder:
    """Rows as they were given."""

    boxes = _NO_REGIONS.boxes

    def __init__(self, members: Members) -> None:
        self.members = members

    def parts(self, request: SearchRequest) -> Iterator[SearchRequest]:
        """The request in pieces, with its queries in the order that suits these rows."""
        yield request

    def locating(self, queries: Rows) -> tuple[Regions, Callable[[], None]]:
        """The boxes with room for the queries' places among them, and what fills that in."""
        return _NO_REGIONS, lambda: None


class RegionOrder(RowOrder):
    def __init__(self, leading: Projection, data: Rows, members: Members, threads: int) -> None:
        self._leading = leading
        self.members, leads = self._arrange(data, members, threads)
        padding = round_up(len(leads), PANEL) - len(leads)
        runs = np.pad(leads, [(0, padding), (0, 0)], "edge").reshape(-1, kd.FAN, RUN, STRIP)
        boxes = np.stack([runs.min(axis=2), runs.max(axis=2)])[..., :_LEADS]
        self.boxes = np.ascontiguousarray(boxes.transpose(1, 3, 0, 2))

    def _leads(self, data: Rows, members: Members) -> NDArray[np.float32]:
        return self._leading.of(self._leading.space.place(data, members)[0])[: len(members)]

    def _arrange(self, data: Rows, members: Members, threads: int) -> tuple[Members, NDArray]:
        """The members in kd order, and their leading components in that order."""
        leads = np.empty((len(members), STRIP), np.float32)

        def project(chunk: slice) -> None:
            leads[chunk] = self._leads(data, members[chunk])

        pool.run(project, pool.slices(len(members), _CHUNK_VALUES // data.shape[1] + 1), threads)
        numbers = leads.view(np.int32)[:, -1]
        numbers[:] = members
        kd.arrange(leads, _LEADS, RUN, threads)
        return numbers.copy(), leads

    def parts(self, request: SearchRequest) -> Iterator[SearchRequest]:
        count, width = request.queries.shape
        if count < _FEWEST_ORDERED or not isinstance(request.queries, np.ndarray):
            yield request
            return
        for part in pool.slices(count, _ORDERED_VALUES // (width + 4 * request.k) + 1):
            rows = inputs.readable(request.queries[part])
            order = self._arrange(rows, np.arange(len(rows), dtype=np.int32), request.threads)[0]
            with request.subset(order + np.int64(part.start)) as ordered:
                yield ordered

    def locating(self, queries: Rows) -> tuple[Regions, Callable[[], None]]:
        leads = np.empty((len(queries), STRIP), np.float32)

        def locate() -> None:
            leads[:] = self._leads(queries, np.arange(len(queries), dtype=np.int32))

        return Regions(self.boxes, leads), locate


@inline
def _run_squares(regions: Regions, low: int, query: int) -> Vector:
    """The squared distance from a query to each run of the panel that begins at `low`."""
    return kd.box_distances(regions.boxes, low // PANEL, at(regions.leads, query * STRIP), _SQUARES)


@inline
def runs_within(regions: Regions, low: int, query: int, margin: np.float32) -> int:
    limit = margin * _STRETCH
    return bits(_run_squares(regions, low, query) <= limit * limit)


@inline
def nearest_panel(regions: Regions, query: int, start: int, stop: int) -> int:
    """Where to begin, so that a query's reach comes in at once."""
    best, least = start, np.float32(math.inf)
    for low in range(start, stop if regions.boxes.size else start, PANEL):
        spread = total(square_root(_run_squares(regions, low, query)))
        if spread < least:
            best, least = low, spread
    return best
