"""Rows in a read-only memory map, which may be far larger than memory.

They are searched a block at a time, each block carrying on from the results of the ones before.
What is built for a block is dropped with it, and its pages are handed back, so memory stays flat.
"""

import dataclasses
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search import inputs
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.metrics import Metric
from nearkin.search.results import Neighbors
from nearkin.search.store.segment import Segment, SingleUse
from nearkin.search.strategies.request import SearchRequest
from nearkin.search.strategies.strategy import Plan

BLOCK_BYTES = 1 << 26


class MappedSegment(Segment):
    def __init__(self, data: Rows) -> None:
        super().__init__(data, 0)
        row_bytes = data.shape[1] * max(data.itemsize, 4) + 32  # with what is built over a row
        self._blocks = pool.slices(len(data), BLOCK_BYTES // row_bytes + 1)
        self._checked = False
        self._only = self._open(self._blocks[0], 1) if len(self._blocks) == 1 else None

    def _open(self, block: slice, threads: int) -> Segment:
        rows = inputs.readable(self.data[block])
        if not self._checked:
            inputs.check_all(rows, "X", threads, block.start)
        return Segment(rows, block.start)

    def search_one(
        self,
        point: NDArray[Any],
        use: SingleUse,
        mask: NDArray[np.bool_] | None,
        counts: NDArray[np.int64],
    ) -> Neighbors | None:
        return None if self._only is None else self._only.search_one(point, use, mask, counts)

    def plan(
        self, metric: Metric, strategy: str, allowed: NDArray[np.bool_], k: int, queries: int
    ) -> Plan:
        first = self._only or self._open(self._blocks[0], 1)
        return first.plan(metric, strategy, allowed[first.span], k, queries)

    def search(self, request: SearchRequest) -> None:
        if self._only is not None:
            self._only.search(dataclasses.replace(request, data=self._only.data))
            return
        count, rules, mapping = (
            request.queries.shape[0],
            request.rules,
            inputs.mapping_of(self.data),
        )
        for number, block in enumerate(self._blocks):
            segment = self._open(block, request.threads)
            own = rules._replace(
                allowed=rules.allowed[block], groups=rules.groups[block], first_row=block.start
            )
            segment.search(
                dataclasses.replace(
                    request, data=segment.data, rules=own, progress=None, expected=0
                )
            )
            if mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
                mapping.madvise(mmap.MADV_DONTNEED)
            share = [count * done // len(self._blocks) for done in (number, number + 1)]
            request.report(slice(*share))
        self._checked = True
