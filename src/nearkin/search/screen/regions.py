"""Skipping runs of rows, where a few principal components hold much of the variation.

Rows are put in kd order by those components, and each run of `RUN` rows gets a box in them. The
distance to a box is a lower bound for its rows, as any projection's is, up to the projection's
rounding: at most `_LARGEST_ROUNDING` of the lengths of query and row, where the row's is at most
the query's plus their distance. A query's radius and `STRETCH` cover that. Queries are put in the
same kind of order, so that the four of a tile skip the same runs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.memory import at
from nearkin.search.kernels.vectors import Vector
from nearkin.search.request import Members
from nearkin.search.screen.projection import STRIP, Projection
from nearkin.search.tree import build
from nearkin.search.tree.descend import SQUARES, box_distances

RUN = build.LEAF
PANEL = RUN * build.FAN  # rows whose boxes are compared at once
STRETCH = np.float32(1.001)

_LEADS = STRIP - 1  # the last place holds a row's number while rows are put in order
_LARGEST_ROUNDING = 3e-4
_CHUNK_VALUES = 1 << 17


class Regions(NamedTuple):
    boxes: NDArray[np.float32]  # (panel, component, low / high, run); none if rows are in no order
    leads: NDArray[np.float32]  # (query, component)


NO_REGIONS = Regions(
    np.empty((0, _LEADS, 2, build.FAN), np.float32), np.empty((0, STRIP), np.float32)
)


def is_usable(guide: Projection | None) -> bool:
    return guide is not None and guide.rounding <= _LARGEST_ROUNDING


def arrange(
    guide: Projection, data: Rows, members: Members, threads: int
) -> tuple[Members, NDArray[np.float32]]:
    """The members in kd order, and their leading components in that order."""
    leads = np.empty((len(members), STRIP), np.float32)

    def project(chunk: slice) -> None:
        points = guide.embedding.place(data, members[chunk])[0]
        leads[chunk] = guide.of(points)[0][: len(points)]

    pool.run(project, pool.slices(len(members), _CHUNK_VALUES // data.shape[1] + 1), threads)
    numbers = leads.view(np.int32)[:, -1]
    numbers[:] = members
    build.arrange(leads, _LEADS, RUN, threads)
    return numbers.copy(), leads


def enclose(leads: NDArray[np.float32]) -> NDArray[np.float32]:
    padding = round_up(len(leads), PANEL) - len(leads)
    runs = np.pad(leads, [(0, padding), (0, 0)], "edge").reshape(-1, build.FAN, RUN, STRIP)
    boxes = np.stack([runs.min(axis=2), runs.max(axis=2)])[..., :_LEADS]
    return np.ascontiguousarray(boxes.transpose(1, 3, 0, 2))


@inline
def run_squares(regions: Regions, panel: int, query: int) -> Vector:
    """The squared distance from a query to each run of a panel."""
    return box_distances(regions.boxes, panel, at(regions.leads, query * STRIP), SQUARES)
