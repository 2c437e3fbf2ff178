"""A run of stored rows that never changes, with whatever has been built to search it.

A structure is dropped to make room for another only once the queries since the last build would
have repaid the new one. Searches of two kinds in turn therefore do not rebuild each time.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Rules
from nearkin.search.kernels.counters import MEASURED
from nearkin.search.kernels.matrix import as_bytes, frozen
from nearkin.search.metrics import Metric
from nearkin.search.results import Neighbors, nothing_found
from nearkin.search.store.holdings import Holdings
from nearkin.search.strategies import costs, planner, scan, single
from nearkin.search.strategies.request import NO_INTEGERS, NO_RULES, SearchRequest
from nearkin.search.strategies.selection import Selection
from nearkin.search.strategies.strategy import Plan, Workload

_SCANNING_PATIENCE = 0.02  # seconds spent scanning few rows before a structure is considered
_EXPECTED_REPEATS = 2000  # an index that is searched twice is taken to be in service
_SELECTIVE = 0.7  # a mask that keeps less than this share may get structures of its own
_NOTHING = Neighbors(np.empty((1, 0)), np.empty((1, 0), np.int64))


# All that the plan for single points depends on: k, the metric, the strategy and n_jobs.
SingleUse = tuple[int, Metric, str, int | None]


class _SinglePlan(NamedTuple):
    """How single points are being answered."""

    use: SingleUse
    mask: NDArray[np.bool_] | None  # over the whole index
    until: float  # the number of queries asked at which to plan again
    k: int  # or all the rows allowed, if they are fewer
    search: Callable[[NDArray[Any], int], Neighbors | None] | None
    measured: int = 0  # rows that `search` measures without counting them


class Segment:
    def __init__(self, data: Rows, first_row: int) -> None:
        self.data, self.first_row = data, first_row
        self.span = slice(first_row, first_row + data.shape[0])
        self._asked = 0
        self._holdings = Holdings(data)
        self._single_plans: dict[bool, _SinglePlan] = {}  # without a mask, and with
        self._whole: Selection | None = None
        self._masked: tuple[NDArray[np.bool_], Selection] | None = None  # the latest selective mask

    def search_one(
        self,
        point: NDArray[Any],
        use: SingleUse,
        mask: NDArray[np.bool_] | None,
        counts: NDArray[np.int64],
    ) -> Neighbors | None:
        """Up to k neighbours of a plain point, with little Python. None for the full path.

        The same `mask` must always hold the same values.
        """
        plan = self._single_plans.get(mask is None)
        if plan is None or plan.use != use or plan.mask is not mask or self._asked >= plan.until:
            plan = self._single_plans[mask is None] = self._plan_single(use, mask, counts)
        if not plan.k:
            return _NOTHING
        found = None if plan.search is None else plan.search(point, plan.k)
        if found:
            self._count(1)
            if plan.measured:
                counts[MEASURED] += plan.measured
        return found

    def _plan_single(
        self, use: SingleUse, mask: NDArray[np.bool_] | None, counts: NDArray[np.int64]
    ) -> _SinglePlan:
        (k, metric, strategy, n_jobs), data = use, self.data
        allowed = NO_RULES.allowed if mask is None else frozen(mask[self.span])
        k = min(k, data.shape[0] if mask is None else int(np.count_nonzero(allowed)))
        rules = Rules(allowed, NO_INTEGERS, NO_INTEGERS, NO_INTEGERS, self.first_row)
        scanner, is_dense = None, isinstance(data, np.ndarray)
        most, address = single.scanning(metric, data.dtype, data.shape[1]) if is_dense else (0, 0)
        if data.shape[0] < most:
            scanner = functools.partial(
                single.scan_once, as_bytes(data), len(data), address, rules=rules
            )
        seconds = costs.seconds(costs.measuring(data, metric, data.shape[0]))
        patience = _SCANNING_PATIENCE / seconds if scanner else 1
        if not k or (strategy == "auto" and self._asked < patience):
            return _SinglePlan(use, mask, patience, k, scanner, data.shape[0])
        selection, plan = self._choose(metric, strategy, allowed, k, 1, 0)
        if selection is None or plan.strategy == "scan":
            return _SinglePlan(use, mask, 2 * self._asked, k, scanner, data.shape[0])
        self._make_room(selection, plan)
        found, threads = nothing_found(np.empty(0), k), pool.thread_count(n_jobs)
        like = SearchRequest(data, metric, None, rules, found, threads, counts)
        searcher = single.SingleSearch(like, selection.built(plan, threads).repeatable)
        return _SinglePlan(use, mask, max(2 * self._asked, _EXPECTED_REPEATS), k, searcher.search)

    def plan(
        self, metric: Metric, strategy: str, allowed: NDArray[np.bool_], k: int, queries: int
    ) -> Plan:
        return self._choose(metric, strategy, allowed, k, queries, 0)[1]

    def search(self, request: SearchRequest) -> None:
        allowed, count = request.rules.allowed, request.queries.shape[0]
        if allowed.size and not allowed.any():
            return
        if request.k > scan.LARGEST_COLLECTED:
            rows = np.flatnonzero(allowed) if allowed.size else np.arange(self.data.shape[0])
            scan.sort_all(request, rows.astype(np.int32))
            return
        selection, plan = self._choose(
            request.metric, request.strategy, allowed, request.k, count, request.expected
        )
        self._count(count)
        if selection is None:
            planner.UNBUILT[plan.strategy].search(request)
        else:
            self._make_room(selection, plan)
            selection.search(plan, request)

    def _make_room(self, selection: Selection, plan: Plan) -> None:
        if not self._holdings.has_room(selection, plan):
            self._single_plans.clear()  # which may hold on to what is dropped
        self._holdings.make_room(selection, plan)

    def _count(self, queries: int) -> None:
        self._asked += queries
        self._holdings.queries_since_build += queries

    def _plan(
        self, selection: Selection, load: Workload, strategy: str, announced: int
    ) -> tuple[float, Selection, Plan]:
        """The best plan for a selection, after its seconds a query, building included."""
        plan = selection.plan(load, strategy)
        if not self._holdings.has_room(selection, plan):
            repaying = max(self._holdings.queries_since_build + load.batch, announced)
            load = load._replace(queries=min(repaying, load.queries))
            plan = selection.plan(load, strategy)
        return plan.total(load) / load.queries, selection, plan

    def _choose(
        self,
        metric: Metric,
        strategy: str,
        allowed: NDArray[np.bool_],
        k: int,
        batch: int,
        announced: int,
    ) -> tuple[Selection | None, Plan]:
        count = self.data.shape[0]
        expected = max(batch, announced, self._asked and max(self._asked, _EXPECTED_REPEATS))
        load = Workload(k, expected, batch)
        kept = int(np.count_nonzero(allowed)) if allowed.size else count
        is_first = self._whole is None and kept == count and strategy == "auto"
        if is_first and (plain := planner.without_building(self.data, metric, load)):
            return None, plain
        if self._whole is None:
            self._whole = Selection(self.data, np.arange(count, dtype=np.int32), metric)
        if kept > _SELECTIVE * count or not kept:
            return self._plan(self._whole, load, strategy, announced)[1:]

        # Either search everything, meeting more rows on the way to k allowed ones, or only those.
        masked, narrow_load = self._masked, load
        if masked is None or not np.array_equal(masked[0], allowed):
            self._holdings.drop_all_but(self._whole)
            self._single_plans.pop(False, None)
            members = np.flatnonzero(allowed).astype(np.int32)
            masked = self._masked = allowed.copy(), Selection(self.data, members, metric)
            narrow_load = Workload(k, max(batch, announced), batch)
        best = self._plan(masked[1], narrow_load, strategy, announced)
        if self._asked:
            wider = load._replace(k=round(k * count / kept))
            wide = self._plan(self._whole, wider, strategy, announced)
            best = wide if wide[0] < best[0] else best
        return best[1:]
