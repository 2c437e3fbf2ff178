"""Checked queries against one snapshot of an index, answered a segment at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows
from nearkin.search.kernels.collector import Found, Rules
from nearkin.search.kernels.matrix import frozen
from nearkin.search.metrics import Metric
from nearkin.search.results import nothing_found
from nearkin.search.store import Snapshot
from nearkin.search.strategies.request import NO_RULES, SearchRequest
from nearkin.search.strategies.strategy import Plan

TOO_FAR = "a distance is too large for float64: rescale the data"


class Question:
    def __init__(
        self,
        snapshot: Snapshot,
        metric: Metric,
        strategy: str,
        threads: int,
        allowed: NDArray[np.bool_] | None,
        counts: NDArray[np.int64],
    ) -> None:
        self._segments = snapshot.segments
        self._metric, self._strategy, self.threads = metric, strategy, threads
        self.allowed, self._counts = allowed, counts
        self.available = snapshot.count if allowed is None else int(np.count_nonzero(allowed))
        self.groups: NDArray[np.int32] | None = None
        self.expected = 0  # all the queries to plan for, where they are asked in blocks

    def nearest(
        self,
        queries: Rows,
        k: int,
        *,
        radius: float = np.inf,
        tie_room: int = 0,
        query_groups: NDArray[np.int32] | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Found:
        """Up to `k` rows for each query, none beyond `radius`, and up to `tie_room` ties."""
        found = nothing_found(np.full(queries.shape[0], radius), k, tie_room and tie_room + 1)
        if not queries.shape[0]:
            return found
        for segment in self._segments:
            rules = Rules(
                NO_RULES.allowed if self.allowed is None else frozen(self.allowed[segment.span]),
                NO_RULES.groups if self.groups is None else frozen(self.groups[segment.span]),
                NO_RULES.query_groups if query_groups is None else frozen(query_groups),
                NO_RULES.next_copy,
                segment.first_row,
            )
            segment.search(
                SearchRequest(
                    segment.data,
                    self._metric,
                    queries,
                    rules,
                    found,
                    self.threads,
                    self._counts,
                    progress,
                    self.expected,
                    self._strategy,
                )
            )
            progress = None  # the first segment is by far the largest
        return found

    def plan(self, queries: int, k: int) -> Plan:
        """The plan for the first segment, which is by far the largest."""
        segment = self._segments[0]
        allowed = NO_RULES.allowed if self.allowed is None else self.allowed[segment.span]
        return segment.plan(self._metric, self._strategy, allowed, k, queries)
