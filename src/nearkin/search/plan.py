"""Choosing a strategy: the one whose building and searching should take the least time.

Costs are seconds of one core, fitted with `benchmarks/planner.py`. They only have to rank the
strategies, and a wrong guess costs time, never a result.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.search import embedding, inverted, scan, scouting, screen, tree
from nearkin.search.inputs import Rows
from nearkin.search.metrics import Metric
from nearkin.search.request import NO_RULES, Members, Request
from nearkin.search.results import nothing_found
from nearkin.search.screen import codes, projection

STRATEGIES = ("scan", "tree", "screen", "projection", "inverted")

SMALLEST_BUILD = 400e-6  # no structure is planned and built in less
_WIDEST_TREE, _ALWAYS_TREE = 64, 6
_NARROWEST_PROJECTION = 96
_TRIAL_ROWS, _TRIAL_QUERIES = 2048, 31
_LEAF_ROWS = 22  # on average
_MEMORY_SECONDS = 0.08e-9  # for each byte that comes from memory and not from cache
_CACHE_BYTES = 1 << 21


class Workload(NamedTuple):
    k: float
    queries: int  # all that a structure is expected to answer
    batch: int  # how many of them come at once


class Plan(NamedTuple):
    """A strategy, with the core-seconds that it is expected to take."""

    strategy: str
    build_seconds: float
    query_seconds: float
    components: int = 0  # what a projection keeps

    def total(self, load: Workload) -> float:
        return self.build_seconds + load.queries * self.query_seconds


def applicable(data: Rows, metric: Metric) -> list[str]:
    if not isinstance(data, np.ndarray):
        return ["scan", "inverted"] if metric.name in inverted.METRICS else ["scan"]
    if data.shape[1] > codes.WIDEST:
        return ["scan"]
    serves = {
        "scan": True,
        "tree": metric.name in tree.METRICS and metric.p >= 1,
        "screen": metric.name in screen.METRICS,
        "projection": metric.name in ("euclidean", "cosine") and data.shape[1] > projection.STRIP,
    }
    return [name for name, able in serves.items() if able]


def scan_plan(data: Rows, metric: Metric, count: int, load: Workload) -> Plan:
    row_bytes = data.size * data.dtype.itemsize / data.shape[0]
    fetching = row_bytes * _MEMORY_SECONDS / load.batch if count * row_bytes > _CACHE_BYTES else 0
    return Plan("scan", 0, count * (scan.row_seconds(data, metric) + fetching))


class Planner:
    """Costs for one set of rows. What has to be learnt from a sample is learnt once, if needed."""

    def __init__(self, data: Rows, members: Members, metric: Metric) -> None:
        self._data, self._members, self._metric = data, members, metric
        self._count, self._width = len(members), data.shape[1]

    def choose(self, load: Workload, built: set[str], forced: str = "auto") -> Plan:
        """The cheapest plan, or the `forced` one. What is `built` costs nothing more to build."""
        if forced != "auto":
            return getattr(self, f"_{forced}")(load)
        best, able = self._scan(load), applicable(self._data, self._metric)

        def consider(plan: Plan) -> Plan:
            plan = plan._replace(build_seconds=0) if plan.strategy in built else plan
            return min(best, plan, key=lambda each: each.total(load))

        if "inverted" in able:
            best = consider(self._inverted(load))
        if "screen" in able:
            best = consider(self._screen(load))
        if "tree" in able and self._width <= _WIDEST_TREE:
            worth_a_look = best.total(load) > self._tree_build_seconds + 15 * self._trial_seconds
            if "tree" in built or worth_a_look or self._width <= _ALWAYS_TREE:
                best = consider(self._tree(load))
        if "projection" in able and self._width >= _NARROWEST_PROJECTION:
            worth_a_look = best.total(load) > 5 * self._spectrum_seconds
            if "projection" in built or (worth_a_look and not self._flat):
                best = consider(self._projection(load))
        return best

    @cached_property
    def _measure_seconds(self) -> float:
        """For one row, picked out of order."""
        far = self._data.nbytes > _CACHE_BYTES
        fetching = far * self._width * self._data.itemsize * _MEMORY_SECONDS
        return scan.row_seconds(self._data, self._metric) + fetching

    def _scan(self, load: Workload) -> Plan:
        return scan_plan(self._data, self._metric, self._count, load)

    @cached_property
    def _inverted_seconds(self) -> float:
        return inverted.query_seconds(self._data, self._members)

    def _inverted(self, load: Workload) -> Plan:
        values = self._data.nnz * self._count / self._data.shape[0]
        return Plan("inverted", 1e-3 + 25e-9 * values, self._inverted_seconds + 300e-6 / load.batch)

    def _sweep_seconds(self, width: int, load: Workload, survivors: float) -> float:
        pairs = screen.pair_seconds(width) * max(4 / load.batch, 1)
        fetching = (width + 16) * _MEMORY_SECONDS / load.batch
        scouted = load.k >= scouting.SMALLEST_K and load.batch >= scouting.FEWEST_QUERIES
        listed = load.k * (3 if scouted else math.log(self._count / load.k + 1))
        measured = min(listed * min(self._width / 96, 1) + survivors, self._count)
        measuring = listed * 40e-9 + measured * (60e-9 + self._measure_seconds)
        return self._count * max(pairs, fetching) + measuring + 30e-6 / load.batch

    def _screen(self, load: Workload) -> Plan:
        building = SMALLEST_BUILD + self._count * (30e-9 + self._width * 0.7e-9)
        return Plan("screen", building, self._sweep_seconds(self._width, load, 2 * load.k))

    @property
    def _spectrum_seconds(self) -> float:
        return 0.02 + self._width * 1e-4

    @cached_property
    def _embedding(self) -> embedding.Embedding:
        return embedding.centred(self._data, self._members, self._metric)

    @cached_property
    def _flat(self) -> bool:
        return projection.looks_flat(self._data, self._members, self._embedding)

    @cached_property
    def spectrum(self) -> projection.Spectrum:
        return projection.Spectrum.of(self._data, self._members, self._embedding)

    @cached_property
    def _trial(self) -> projection.Trial:
        return self.spectrum.trial(self._data, self._members)

    def _projection(self, load: Workload) -> Plan:
        def plan(components: int) -> Plan:
            share = self._trial.survivors(components, load.k / self._count)
            survivors = share * self._count * (2 if load.batch > 8 else 6)  # as found on real data
            projecting = self._width * components * 26e-12
            building = self._screen(load).build_seconds + self._count * projecting
            searching = projecting + self._sweep_seconds(components, load, survivors)
            return Plan("projection", building, searching, components)

        return min(map(plan, self._trial.bounds), key=lambda each: each.total(load))

    @property
    def _tree_build_seconds(self) -> float:
        levels = math.log2(self._count / 16 + 2)
        return SMALLEST_BUILD + self._count * (levels + 6) * (1.5e-9 + self._width * 0.25e-9)

    @property
    def _trial_seconds(self) -> float:
        return 400e-6 + self._width * 15e-6

    @cached_property
    def _tree_share(self) -> float:
        """The share of leaves that a query visits in a tree over a sample."""
        sample = embedding.sample_of(self._members, _TRIAL_ROWS)
        probes = self._data[embedding.sample_of(self._members, _TRIAL_QUERIES)]
        found = nothing_found(np.full(len(probes), np.inf), 2)
        trial = tree.Tree(self._data, sample, self._metric, 1)
        leaves = trial.search(Request(self._data, self._metric, probes, NO_RULES, found, 1))
        return leaves / max(len(probes), 1) / (len(sample) / _LEAF_ROWS)

    def _tree(self, load: Workload) -> Plan:
        # Visited leaves grow as a power of the row count, from near 0 where the sample's tree
        # prunes well to over a half where it hardly does.
        few = self._width <= _ALWAYS_TREE
        share = 0.004 * self._width**2 if few else min(self._tree_share, 1)
        sample = min(self._count, _TRIAL_ROWS)
        growth = (self._count / sample) ** (0.6 * share**0.9) * (load.k / 2) ** 0.55
        leaves = min(share * sample / _LEAF_ROWS * growth + 1, self._count / _LEAF_ROWS + 1)
        cached = self._count * (self._width + 2) * 4 <= 4 * _CACHE_BYTES
        leaf_seconds = (30e-9 + self._width * 3.5e-9) * (1 if cached else 2.3)
        listing = load.k * (50e-9 + 1.2 * self._measure_seconds)
        return Plan(
            "tree", self._tree_build_seconds, leaves * leaf_seconds + listing + 40e-6 / load.batch
        )
