"""A kd-tree for data of few dimensions, or whose rows lie near something of few."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import kd, pool
from nearkin.search.kernels.collector import is_restricted
from nearkin.search.kernels.counters import COMPARED, no_counts
from nearkin.search.kernels.matrix import round_up
from nearkin.search.kernels.shortlist import shortlists
from nearkin.search.metrics import Metric, Norm, Space
from nearkin.search.results import nothing_found
from nearkin.search.strategies import coordinates, costs
from nearkin.search.strategies.request import NO_RULES, Members, SearchRequest
from nearkin.search.strategies.strategy import (
    Estimate,
    Plan,
    RowSurvey,
    Strategy,
    Structure,
    Workload,
)
from nearkin.search.strategies.tree.descend import TreeNorm, descend, find_audiences

_PLACE_ROWS = 1 << 15
_QUERY_VALUES = 1 << 21  # queries are put in order this many values at a time
_WORTH_ORDERING = 1 << 18  # bytes of tree, about the second-level cache
_TASK_SECONDS, _TASKS_A_THREAD = 0.02, 12
_LONGEST_WALK = 1 << 25  # rows times columns, some tens of milliseconds
_NO_AUDIENCES = np.empty((0, kd.FAN), np.int32)

_WIDEST, _ALWAYS = 64, 6  # columns up to which a tree is considered, and is taken to prune well
_TRIAL_ROWS, _TRIAL_QUERIES = 2048, 31
_LEAF_ROWS = 22  # on average


class Tree(Structure):
    def __init__(self, data: Rows, members: Members, metric: Metric, threads: int) -> None:
        self._space = space = coordinates.centred(data, members, metric)
        self._units, norm, looseness = space.units, metric.geometry.norm, 1.0
        if norm is Norm.POWER:  # within this factor of euclidean, on one side or the other
            norm, looseness = Norm.SQUARES, space.width ** abs(1 / metric.p - 0.5)
            looseness *= coordinates.ROUND_UP
            if metric.p > 2:
                self._units = self._units._replace(factor=self._units.factor * looseness)
        assert norm is not None
        self._norm = TreeNorm(int(norm), space.absolute_error, looseness)

        points, any_zero = self._place(data, members, threads)
        if any_zero:  # a zero row seems to be 1 from every query, but ranks as sqrt(2)
            self._units = self._units._replace(trusted=0.9 * space.scale)
        self._nodes = kd.build(points, len(members), space.width, threads)
        self._query_seconds = 0.3e-6 * 1.5 ** min(space.width, 14)

    def _place(
        self, data: Rows, members: Members, threads: int
    ) -> tuple[NDArray[np.float32], bool]:
        """Points that end in their row numbers, then room for a leaf's loads to overrun."""
        count, stride = len(members), round_up(self._space.width + 1, 4)
        points, zeros = np.empty((count + kd.LEAF // 4, stride), np.float32), []
        points[count:] = 0

        def place(chunk: slice) -> None:
            zeros.append(self._space.place_into(points[chunk], data, members[chunk]).any())
            points.view(np.int32)[chunk, -1] = members[chunk]

        pool.run(place, pool.slices(count, _PLACE_ROWS), threads)
        return points, any(zeros)

    def search(self, request: SearchRequest) -> None:
        size = _QUERY_VALUES // self._space.width + 1
        for block in pool.slices(request.queries.shape[0], size):
            self._search_block(request, block)

    def repeatable(self, request: SearchRequest) -> Callable[[], object]:
        if self._space.space is not Space.PLAIN:  # the others' queries take steps of their own
            return super().repeatable(request)
        job, query = request.job(slice(0, 1))
        job = job._replace(counts=request.counts)
        lists = shortlists(1, request.k, self._units, burst=kd.LEAF)
        point = np.empty((1, self._nodes.points.shape[1]), np.float32)  # ends in its number, 0
        placing, radius = self._space.placing(query, np.zeros(1, np.int32)), np.empty(1, np.float32)

        def search() -> None:
            coordinates.place_all(placing, point, radius)
            descend(job, self._nodes, _NO_AUDIENCES, self._norm, point, lists, 0)

        return search

    def _search_block(self, request: SearchRequest, block: slice) -> None:
        job, queries = request.job(block)
        count, nodes, width = len(queries), self._nodes, self._space.width
        points, any_zero = self._place(queries, np.arange(count, dtype=np.int32), request.threads)
        units = self._units._replace(trusted=0.0) if any_zero else self._units
        if count > kd.LEAF * kd.FILL and nodes.points.nbytes > _WORTH_ORDERING:
            kd.arrange(points[:count], width, kd.LEAF * kd.FILL, request.threads)

        # Rules may rule out whole branches. Finding which takes a pass over the rows, so it waits
        # until the walks have cost as much.
        audiences, compared = _NO_AUDIENCES, 0
        restricted = is_restricted(job.rules)

        def answer(task: slice) -> Iterator[None]:
            nonlocal audiences, compared
            lists, left = shortlists(1, request.k, units, burst=kd.LEAF), points[task]
            while len(left):
                if restricted and not audiences.size and compared >= len(nodes.points):
                    found = np.empty_like(nodes.children)
                    find_audiences(nodes, job.rules, found)
                    audiences = found
                most = _LONGEST_WALK // width
                if restricted and not audiences.size:
                    most = min(most, len(nodes.points))
                own = job._replace(counts=no_counts())
                done = descend(own, nodes, audiences, self._norm, left, lists, most)
                left = left[done:]
                compared += int(own.counts[COMPARED])
                request.counts += own.counts
                request.report(slice(0, done))
                yield

        seconds = self._query_seconds * math.sqrt(1 + request.k / 10)
        size = min(_TASK_SECONDS / seconds, count / request.threads / _TASKS_A_THREAD)
        pool.run(answer, pool.slices(count, int(max(size, 200e-6 / seconds)) + 1), request.threads)


def _share_compared(survey: RowSurvey) -> float:
    """The share of rows that a query is compared with, in a tree over a sample."""
    data, metric = survey.data, survey.metric
    sample = coordinates.sample_of(survey.members, _TRIAL_ROWS)
    probes = data[coordinates.sample_of(survey.members, _TRIAL_QUERIES)]
    found, counts = nothing_found(np.full(len(probes), np.inf), 2), no_counts()
    Tree(data, sample, metric, 1).search(
        SearchRequest(data, metric, probes, NO_RULES, found, 1, counts)
    )
    return min(int(counts[COMPARED]) / len(probes) / len(sample), 1)


class TreeStrategy(Strategy):
    name = "tree"

    def serves(self, data: Rows, metric: Metric) -> bool:
        return isinstance(data, np.ndarray) and not metric.geometry.is_discrete and metric.p >= 1

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate | None:
        count, width = survey.count, survey.width
        steps = count * (math.log2(count / 16 + 2) + 6)
        building = {"tree: build": 1, "tree: row level": steps, "tree: value level": steps * width}
        if rival < math.inf and width > _ALWAYS:
            looking = 300e-6 + width * 10e-6  # seconds, for the trial
            if width > _WIDEST or rival < costs.seconds(building) + 15 * looking:
                return None

        # Visited leaves grow as a power of the row count, from near 0 where the sample's tree
        # prunes well to over a half where it hardly does.
        share = 0.004 * width**2 if width <= _ALWAYS else survey.learn(_share_compared)
        sample = min(count, _TRIAL_ROWS)
        growth = (count / sample) ** (0.6 * share**0.9) * (load.k / 2) ** 0.55
        leaves = min(share * sample * growth, count) / _LEAF_ROWS + 1
        far = count * (width + 2) * 4 > 4 * costs.CACHE_BYTES
        searching = costs.measuring(survey.data, survey.metric, 1.2 * load.k, scattered=True) | {
            "tree: leaf": leaves,
            "tree: leaf column": leaves * width,
            "tree: far leaf column": leaves * width * far,
            "tree: neighbour": load.k,
            "tree: listed neighbour": load.k * (load.k >= 16),
            "result: neighbour": load.k,
        }
        return Estimate(building, searching | costs.calling("tree", load.batch))

    def footprint(self, survey: RowSurvey, plan: Plan) -> float:
        return survey.count * (4 * round_up(survey.width + 1, 4) + survey.width + 1)

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Tree:
        return Tree(survey.data, members, survey.metric, threads)
