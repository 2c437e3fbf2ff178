"""The plain scan: measure every row. It builds nothing and serves every metric."""

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import BATCH, Job, collect
from nearkin.search.kernels.distance import measure
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.memory import Pointer, at, share, stack
from nearkin.search.kernels.vectors import lane_numbers, store
from nearkin.search.metrics import Metric
from nearkin.search.request import NO_INTEGERS, Members, Request, join
from nearkin.search.results import nothing_found

LARGEST_COLLECTED = 8192  # above this k, sorting every row beats keeping results in order
_QUERY_BLOCK = 64


class NotFiniteError(ValueError):
    """A distance came out as NaN or infinity."""


@inline
def scan_rows(job: Pointer, members: Members, start: int, stop: int) -> bool:
    """Offer every query the members from `start` to `stop`; with no members, those rows."""
    rows, finite = stack(np.int32, BATCH), True
    while start < stop:  # rows outermost, so that a batch stays in cache for all the queries
        count = min(BATCH, stop - start)
        store(rows, 0, lane_numbers(BATCH) + start)
        batch = at(members, start) if members.size else rows
        for query in range(job[0].found.limits.size):
            finite &= collect(job, query, batch, count)
        start += count
    return finite


@kernel
def _scan(job: Job, members: Members, start: int, stop: int) -> bool:
    return scan_rows(share(job), members, start, stop)


def row_seconds(data: Rows, metric: Metric) -> float:
    """About how long one core takes to measure a row that is in cache."""
    if isinstance(data, np.ndarray):
        values, each = data.shape[1], 0.3e-9 if metric.name == "cosine" else 0.15e-9
    else:
        values, each = 2 * data.nnz / data.shape[0], 4e-9
    if metric.name in ("minkowski", "haversine"):
        return 40e-9 + max(values, 8) * 12e-9
    return 4e-9 + values * each


class Scan:
    def __init__(self, members: Members | None = None) -> None:
        self._members = members

    def search(self, request: Request) -> None:
        members = NO_INTEGERS if self._members is None else self._members
        count = request.data.shape[0] if self._members is None else len(members)

        def sweep(job: Job, start: int, stop: int) -> None:
            if not _scan(job, members, start, stop):
                raise NotFiniteError("a distance is too large for float64: rescale the data")

        seconds = count * row_seconds(request.data, request.metric)
        request.spread(lambda _: sweep, count, seconds=seconds, block_size=_QUERY_BLOCK)


@kernel
def _measure_all(job: Job, members: Members, distances: NDArray[np.float64]) -> None:
    measure(job.pairing, 0, at(members, 0), members.size, at(distances, 0))


def sort_all(request: Request, members: Members) -> None:
    """Measure and sort all the members, which must be allowed rows, for one query at a time."""

    def answer(query: slice) -> None:
        job, rows = request.job(query)[0], members
        if job.rules.groups.size:
            rows = members[job.rules.groups[members] != job.rules.query_groups[0]]
        distances = np.empty(len(rows))
        _measure_all(job, rows, distances)
        count = min(int(np.count_nonzero(distances <= job.found.limits[0])), request.k)
        order = np.argsort(distances, kind="stable")[:count]
        new = nothing_found(job.found.limits, request.k)
        new.distances[0, :count], new.filled[0] = distances[order], count
        new.rows[0, :count] = rows[order] + np.int64(job.rules.first_row)
        join([job.found, new])
        request.report(query)

    pool.run(answer, pool.slices(request.queries.shape[0], 1), request.threads)
