"""Tight clusters that lie far apart, each with a structure of its own.

A code's error is about 1% of its row's distance from the centre, which in such data can exceed the
distance between neighbours. So each cluster is coded about its own centre, and a query searches the
nearest cluster first.

By the triangle inequality, no row of a cluster is nearer than its central row is, less its
radius. Under cosine that holds for chords. `_ROUNDING` and `chord_error` cover the three distances.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, as_queries
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Job
from nearkin.search.kernels.distance import pairing
from nearkin.search.metrics import Metric, Space
from nearkin.search.strategies.coordinates import chord_error, sample_of
from nearkin.search.strategies.request import Members, SearchRequest
from nearkin.search.strategies.scan import all_distances
from nearkin.search.strategies.strategy import Structure

_SAMPLE, _PROBES = 128, 8
_TIGHT = 0.15  # a cluster's radius over the distance to far rows; benchmarks/limits.py
_COVERED = 0.95  # of the sample
_MOST, _FEWEST_ROWS = 32, 4096  # clusters, and their average size
_FEW_COLUMNS, _TIGHT_IN_FEW = 4, 0.02  # where by the usual measure any rows look clustered
_CHUNK_VALUES = 1 << 20
_ROUNDING, _UNDERFLOW = 2.0**-30, 2.0**-1000


class Cluster(NamedTuple):
    centre: int  # a row
    radius: float
    members: Members


def _lengths(distances: NDArray[np.float64], metric: Metric) -> NDArray[np.float64]:
    """In units that obey the triangle inequality."""
    return np.sqrt(2 * distances) if metric.geometry.space is Space.DIRECTION else distances


def _between(data: Rows, some: Members, others: Members, metric: Metric) -> NDArray[np.float64]:
    pairs = pairing(data, as_queries(data[some], sparse=False), metric)
    return _lengths(all_distances(pairs, len(some), others), metric)


def _centres(data: Rows, members: Members, metric: Metric) -> list[int]:
    """A few rows that nearly all of a sample are close to, or none."""
    most = min(len(members) // _FEWEST_ROWS, _MOST)
    if most < 2:
        return []
    sample = sample_of(members, _SAMPLE)
    probed = np.sort(_between(data, sample[:: _SAMPLE // _PROBES], sample, metric))
    nearest, far = np.sort(probed[:, [1, _SAMPLE * 9 // 10]], axis=0)[_PROBES // 2]
    radius = far * (_TIGHT if data.shape[1] > _FEW_COLUMNS else _TIGHT_IN_FEW)
    if not nearest < radius:
        return []
    is_close = _between(data, sample, sample, metric) <= radius
    left, centres = np.ones(_SAMPLE, bool), list[int]()
    while len(centres) < most:
        best = (is_close & left).sum(axis=1).argmax()
        centres.append(sample[best])
        left &= ~is_close[best]
        if 1 - left.mean() >= _COVERED:
            return centres
    return []


def find(data: Rows, members: Members, metric: Metric, threads: int) -> list[Cluster]:
    """Clusters that hold all the members, if there are several. Otherwise none."""
    centres = np.array(_centres(data, members, metric), np.int32)
    if len(centres) < 2:
        return []
    nearest, lengths = np.empty(len(members), np.int8), np.empty(len(members))
    numbers = np.arange(len(centres), dtype=np.int8)[:, None]

    def assign(chunk: slice) -> None:
        to_each = _between(data, centres, members[chunk], metric)
        lengths[chunk] = to_each.min(axis=0)
        nearest[chunk] = ((to_each == lengths[chunk]) * numbers).max(axis=0)  # `argmin` is slower

    pool.run(assign, pool.slices(len(members), _CHUNK_VALUES // (data.shape[1] + 64) + 1), threads)
    owned = [(centre, np.flatnonzero(nearest == number)) for number, centre in enumerate(centres)]
    return [Cluster(centre, lengths[own].max(), members[own]) for centre, own in owned if len(own)]


class Clustered(Structure):
    def __init__(self, clusters: list[Cluster], build: Callable[[Members], Structure]) -> None:
        self._centres = np.array([cluster.centre for cluster in clusters], np.int32)
        self._radii = np.array([cluster.radius for cluster in clusters]) * (1 + _ROUNDING)
        self._structures = [build(cluster.members) for cluster in clusters]

    def _bounds(self, request: SearchRequest, job: Job) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each query's nearest cluster, and by (query, cluster) a length that no row is within."""
        metric, count = request.metric, len(job.found.limits)
        lengths = _lengths(all_distances(job.pairing, count, self._centres), metric)
        error = 3 * chord_error(request.data.shape[1]) if metric.geometry.is_angular else _UNDERFLOW
        within_range = np.minimum(lengths, np.finfo(float).max)
        return lengths.argmin(axis=1), within_range * (1 - _ROUNDING) - self._radii - error

    def search(self, request: SearchRequest) -> None:
        count, width = request.queries.shape
        for block in pool.slices(count, 8 * _CHUNK_VALUES // (width + 4 * request.k + _MOST) + 1):
            job = request.job(block)[0]
            nearest, bounds = self._bounds(request, job)
            for number in range(len(self._structures)):
                self._search_some(request, number, np.flatnonzero(nearest == number) + block.start)
            unreported = dataclasses.replace(request, progress=None)
            for number in range(len(self._structures)):
                in_reach = bounds[:, number] <= _lengths(job.found.limits, request.metric)
                which = np.flatnonzero(in_reach & (nearest != number)) + block.start
                self._search_some(unreported, number, which)

    def _search_some(self, request: SearchRequest, number: int, which: NDArray[np.intp]) -> None:
        if len(which):
            with request.subset(which) as some:
                self._structures[number].search(some)

    def repeatable(self, request: SearchRequest) -> Callable[[], object]:
        job = request.job(slice(0, 1))[0]
        searches = [structure.repeatable(request) for structure in self._structures]

        def search() -> None:
            bounds = self._bounds(request, job)[1][0]
            for number in bounds.argsort():
                if bounds[number] > _lengths(job.found.limits, request.metric)[0]:
                    break
                searches[number]()

        return search
