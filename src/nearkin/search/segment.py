"""A run of stored rows that never changes, with whatever has been built to search it.

Structures are built when a search first finds them worth it. Two threads may build the same one at
once; that wastes a little time, where a lock would stall every search behind a build.
"""

import dataclasses
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nearkin.search import scan, scouting, single, twins
from nearkin.search.embedding import sample_of
from nearkin.search.inputs import Rows
from nearkin.search.inverted import Inverted
from nearkin.search.metrics import Metric
from nearkin.search.plan import SMALLEST_BUILD, Plan, Planner, Workload, scan_plan
from nearkin.search.request import Members, Request, Structure
from nearkin.search.screen import Screen
from nearkin.search.tree import Tree

_EXPECTED_REPEATS = 2000  # an index that is searched twice is taken to be in service
_SELECTIVE = 0.7  # a mask that keeps less than this share may get structures of its own


class Selection:
    """Some of a segment's rows, what has been learnt about them, and what has been built."""

    def __init__(self, data: Rows, members: Members, metric: Metric) -> None:
        self._data, self.members, self._metric = data, members, metric
        self._planner = Planner(data, members, metric)
        self._built: dict[str, tuple[Structure, NDArray[np.int32] | None]] = {}
        self._last: tuple[object, Plan] | None = None
        self._scout: Selection | None = None

    def plan(self, load: Workload, strategy: str) -> Plan:
        key = (load.k, load.queries.bit_length(), load.batch.bit_length(), len(self._built))
        last = self._last
        if last is None or last[0] != key:
            last = self._last = key, self._planner.choose(load, set(self._built), strategy)
        return last[1]

    def search(self, plan: Plan, request: Request) -> None:
        if plan.strategy == "scan":
            scan.Scan(self.members).search(request)
            return
        if plan.strategy not in self._built:
            self._built[plan.strategy] = self._build(plan, request.threads)
        if plan.strategy != "tree" and scouting.pays(request, len(self.members)):
            if self._scout is None:
                sample = sample_of(self.members, len(self.members) // scouting.STRIDE)
                self._scout = Selection(self._data, sample, self._metric)
            scouting.search(
                request, self._scout.search_unplanned, partial(self._search_built, plan)
            )
        else:
            self._search_built(plan, request)

    def search_unplanned(self, request: Request) -> None:
        count = request.queries.shape[0]
        self.search(
            self.plan(Workload(request.k, max(count, request.coming), count), "auto"), request
        )

    def _search_built(self, plan: Plan, request: Request) -> None:
        structure, next_twin = self._built[plan.strategy]
        if next_twin is not None:
            request = dataclasses.replace(
                request, rules=request.rules._replace(next_twin=next_twin)
            )
        structure.search(request)

    def _build(self, plan: Plan, threads: int) -> tuple[Structure, NDArray[np.int32] | None]:
        data, members, metric, next_twin = self._data, self.members, self._metric, None
        if twins.are_common(data, members):
            members, next_twin = twins.chain(data, members, threads)
        if plan.strategy == "tree":
            return Tree(data, members, metric, threads), next_twin
        if plan.strategy == "inverted":
            return Inverted(data, members, metric), next_twin
        if plan.strategy == "screen":
            return Screen(data, members, metric, threads), next_twin
        spectrum = self._planner.spectrum
        projection = spectrum.projection(plan.components)
        return Screen(data, members, metric, threads, projection, spectrum.guide()), next_twin


class Segment:
    def __init__(self, data: Rows, first_row: int) -> None:
        self.data, self.first_row = data, first_row
        self.span = slice(first_row, first_row + data.shape[0])
        self._asked = 0
        self._single: single.SingleScan | None = None
        self._whole: Selection | None = None
        self._masked: tuple[NDArray[np.bool_], Selection] | None = None  # the latest selective mask

    def single_scan(self, metric: Metric) -> single.SingleScan | None:
        if self._single is None and single.suits(self.data, metric):
            self._single = single.SingleScan(self.data, metric)
        return self._single

    def plan(
        self, metric: Metric, strategy: str, allowed: NDArray[np.bool_], k: int, queries: int
    ) -> Plan:
        return self._choose(metric, strategy, allowed, k, queries, 0)[1]

    def search(self, request: Request) -> None:
        allowed, count = request.rules.allowed, request.queries.shape[0]
        if allowed.size and not allowed.any():
            return
        if request.k > scan.LARGEST_COLLECTED:
            rows = np.flatnonzero(allowed) if allowed.size else np.arange(self.data.shape[0])
            scan.sort_all(request, rows.astype(np.int32))
            return
        selection, plan = self._choose(
            request.metric, request.strategy, allowed, request.k, count, request.coming
        )
        self._asked += count
        if selection is None:
            scan.Scan().search(request)
        else:
            selection.search(plan, request)

    def _choose(
        self,
        metric: Metric,
        strategy: str,
        allowed: NDArray[np.bool_],
        k: int,
        batch: int,
        coming: int,
    ) -> tuple[Selection | None, Plan]:
        count = self.data.shape[0]
        expected = max(batch, coming, self._asked and max(self._asked, _EXPECTED_REPEATS))
        load = Workload(k, expected, batch)
        kept = int(np.count_nonzero(allowed)) if allowed.size else count
        if self._whole is None and kept == count and strategy == "auto":
            plain = scan_plan(self.data, metric, count, load)
            if expected == 1 or plain.total(load) < SMALLEST_BUILD:
                return None, plain
        if self._whole is None:
            self._whole = Selection(self.data, np.arange(count, dtype=np.int32), metric)
        if kept > _SELECTIVE * count or not kept:
            return self._whole, self._whole.plan(load, strategy)

        # Either search everything, meeting more rows on the way to k allowed ones, or only those.
        masked, narrow_load = self._masked, load
        if masked is None or not np.array_equal(masked[0], allowed):
            members = np.flatnonzero(allowed).astype(np.int32)
            masked = self._masked = allowed.copy(), Selection(self.data, members, metric)
            narrow_load = Workload(k, max(batch, coming), batch)
        narrow = masked[1].plan(narrow_load, strategy)
        if self._asked:
            wide = self._whole.plan(load._replace(k=round(k * count / kept)), strategy)
            if wide.total(load) / load.queries < narrow.total(narrow_load) / narrow_load.queries:
                return self._whole, wide
        return masked[1], narrow
