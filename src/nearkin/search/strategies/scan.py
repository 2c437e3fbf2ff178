"""The plain scan: measure every row. It builds nothing and serves every metric."""

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import (
    BATCH,
    Job,
    batch_from,
    collect,
    merge_into,
    most_wanted,
)
from nearkin.search.kernels.counters import MEASURED
from nearkin.search.kernels.distance import Pairing, measure
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import Pointer, at, share, stack
from nearkin.search.metrics import Metric
from nearkin.search.results import nothing_found
from nearkin.search.strategies import costs
from nearkin.search.strategies.request import Members, SearchRequest, Span
from nearkin.search.strategies.strategy import (
    Estimate,
    Plan,
    RowSurvey,
    Strategy,
    Unbuilt,
    Workload,
)

LARGEST_COLLECTED = 8192  # above this k, sorting every row beats keeping results in order
_QUERY_BLOCK = 64


@inline
def scan_rows(job: Pointer, members: Members, start: int, stop: int) -> bool:
    """Offer every query the members from `start` to `stop`."""
    rows, ordinary = stack(np.int32, BATCH), True
    while start < stop:  # rows outermost, so that a batch stays in cache for all the queries
        batch, count = batch_from(members, start, rows), min(BATCH, stop - start)
        for query in range(job[0].found.limits.size):
            ordinary &= collect(job, query, batch, count)
        start += count
    return ordinary


@kernel
def _scan(job: Job, members: Members, start: int, stop: int) -> bool:
    return scan_rows(share(job), members, start, stop)


def scan_work(data: Rows, metric: Metric, count: int, load: Workload) -> costs.Work:
    size = costs.stored_bytes(data) * count / data.shape[0]
    work = costs.measuring(data, metric, count) | costs.streaming(size, load.batch)
    return work | {"scan: candidate": costs.candidates(load.k, count)}


class Scan(Unbuilt):
    def search(self, request: SearchRequest) -> bool:
        """False if a distance was not ordinary, as `collect` has it."""
        members, count = self._members, self._count(request)
        ordinary = []

        def search_range(job: Job, start: int, stop: int) -> None:
            ordinary.append(_scan(job, members, start, stop))

        batch = request.queries.shape[0]
        work = scan_work(request.data, request.metric, count, Workload(request.k, batch, batch))
        request.spread(lambda _: search_range, Span(count, costs.seconds(work)), _QUERY_BLOCK)
        return all(ordinary)


class ScanStrategy(Strategy):
    name = "scan"
    filters = False

    def serves(self, data: Rows, metric: Metric) -> bool:
        return True

    def cost(self, survey: RowSurvey, load: Workload, rival: float) -> Estimate:
        return Estimate({}, scan_work(survey.data, survey.metric, survey.count, load))

    def build(self, survey: RowSurvey, members: Members, plan: Plan, threads: int) -> Scan:
        return Scan(members)


@kernel
def _measure_all(pairs: Pairing, members: Members, distances: NDArray[np.float64]) -> None:
    for query in range(distances.shape[0]):
        measure(pairs, query, at(members, 0), members.size, at(distances, query * members.size))


def all_distances(pairs: Pairing, queries: int, members: Members) -> NDArray[np.float64]:
    """By (query, member)."""
    distances = np.empty((queries, len(members)))
    _measure_all(pairs, frozen(members), distances)
    return distances


def sort_all(request: SearchRequest, members: Members) -> None:
    """Measure and sort all the members, which must be allowed rows, for one query at a time."""

    def answer(query: slice) -> None:
        job, rows = request.job(query)[0], members
        if job.rules.groups.size:
            rows = members[job.rules.groups[members] != job.rules.query_groups[0]]
        distances = all_distances(job.pairing, 1, rows)[0]
        request.counts[MEASURED] += len(rows)
        near = np.flatnonzero(distances <= job.found.limits[0])
        order = near[np.argsort(distances[near], kind="stable")[: most_wanted(job.found)]]
        new = nothing_found(job.found.limits, len(order))
        new.distances[0], new.filled[0] = distances[order], len(order)
        new.rows[0] = rows[order] + np.int64(job.rules.first_row)
        merge_into(job.found, new)
        request.report(query)

    pool.run(answer, pool.slices(request.queries.shape[0], 1), request.threads)
