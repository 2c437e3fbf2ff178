"""One search over one block of stored rows, and how its work is shared among threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, as_queries, in_layout, is_sparse
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Found, Job, Rules, merge_into
from nearkin.search.kernels.counters import no_counts
from nearkin.search.kernels.distance import pairing
from nearkin.search.kernels.matrix import frozen, round_up
from nearkin.search.kernels.packed import Bits
from nearkin.search.metrics import Metric
from nearkin.search.results import nothing_found

NO_INTEGERS = frozen(np.empty(0, np.int32))
NO_RULES = Rules(frozen(np.empty(0, bool)), NO_INTEGERS, NO_INTEGERS, NO_INTEGERS, 0)

_WORTH_A_THREAD = 150e-6  # seconds; about three times what waking a thread costs
_LONG_PART = 2e-6  # seconds for each neighbour: many times what finding it costs
_LONGEST_CALL = 0.15  # seconds; Ctrl-C waits for a call, but each one measures its own candidates


class RangeSearch(Protocol):
    """Offers a job's queries the candidates among positions `start` to `stop` of a structure."""

    def __call__(self, job: Job, start: int, stop: int, /) -> object: ...


class Span(NamedTuple):
    """What each query has to go through."""

    positions: int
    seconds: float  # of one core, as estimated
    step: int = 1  # ranges of positions begin at multiples of this


@dataclass(slots=True)
class SearchRequest:
    data: Rows
    metric: Metric
    queries: Rows
    rules: Rules
    found: Found
    threads: int
    counts: NDArray[np.int64]  # which the search adds its work to
    progress: Callable[[int], object] | None = None
    expected: int = 0  # all the queries to plan for, where they are asked in blocks
    strategy: str = "auto"

    @property
    def k(self) -> int:
        return self.found.rows.shape[1]

    def job(self, block: slice) -> tuple[Job, Rows]:
        """What a kernel needs for a block of the queries, and that block as kernels read it."""
        queries, rules, found = self.queries, self.rules, self.found
        if block.stop - block.start < queries.shape[0]:
            queries = queries[block]
            rules = rules._replace(query_groups=rules.query_groups[block])
            found = found.take(block)
        if isinstance(self.data, Bits):
            queries = in_layout(queries, sparse=False)
        elif is_sparse(self.data) or not _is_ready(queries):
            queries = as_queries(queries, sparse=is_sparse(self.data))
        return Job(pairing(self.data, queries, self.metric), rules, found, no_counts()), queries

    @contextmanager
    def subset(self, which: NDArray[np.integer]) -> Iterator["SearchRequest"]:
        """A request for some of the queries, in that order, whose results are then copied back."""
        found, rules = self.found.take(which), self.rules
        if rules.query_groups.size:
            rules = rules._replace(query_groups=frozen(rules.query_groups[which]))
        yield replace(self, queries=self.queries[which], rules=rules, found=found)
        fields: tuple[Any, ...] = self.found
        for whole, part in zip(fields, found, strict=True):
            whole[which] = part

    def report(self, block: slice) -> None:
        if self.progress is not None:
            self.progress(block.stop - block.start)

    def _threads_for(self, seconds: float) -> int:
        return self.threads if seconds > _WORTH_A_THREAD else 1

    def _in_steps(self, search: RangeSearch, job: Job, part: slice, span: Span) -> Iterator[None]:
        calls = int(span.seconds * len(job.found.limits) / _LONGEST_CALL) + 1
        stride = round_up(span.positions // calls + 1, span.step)
        for start in range(part.start, part.stop, stride):
            search(job, start, min(start + stride, part.stop))
            yield
        self.counts += job.counts
        job.counts[:] = 0

    def by_rows(self, search: RangeSearch, job: Job, span: Span) -> Callable[[], None]:
        """What searches every position for a job's few queries, a range of positions a thread."""
        threads = self._threads_for(span.seconds * len(job.found.limits))
        parts = pool.slices(span.positions, round_up(span.positions // threads + 1, span.step))
        tasks = [(job, parts[0]), *((_branch(job), part) for part in parts[1:])]

        def run() -> None:
            for branch, _ in tasks[1:]:
                branch.found.filled[:], branch.found.limits[:] = 0, job.found.limits
            pool.run(lambda task: self._in_steps(search, *task, span), tasks, threads)
            for branch, _ in tasks[1:]:
                merge_into(job.found, branch.found)

        return run

    def spread(
        self, prepare: Callable[[Rows], RangeSearch], span: Span, block_size: int, group: int = 1
    ) -> None:
        """Search every position for every query: a block of queries, or else of rows, a thread.

        `prepare` readies a block of queries, which are best taken `group` at a time.
        """
        count = self.queries.shape[0]
        threads = self._threads_for(span.seconds * count)

        def search_block(block: slice) -> Iterator[None]:
            job, queries = self.job(block)
            yield from self._in_steps(prepare(queries), job, slice(0, span.positions), span)
            self.report(block)

        # By rows, each is read once, but every thread finds its own k for every query.
        long_parts = span.seconds / threads > self.k * _LONG_PART
        if count > block_size or count >= group * threads * (8 if long_parts else 1):
            blocks = round_up(-(-count // block_size), threads)
            size = min(round_up(-(-count // blocks), group), block_size)
            pool.run(search_block, pool.slices(count, size), threads)
        else:
            job, queries = self.job(slice(0, count))
            self.by_rows(prepare(queries), job, span)()
            self.report(slice(0, count))


def _is_ready(queries: Rows) -> bool:
    return type(queries) is np.ndarray and queries.dtype == np.float64 and queries.flags.carray


def _branch(job: Job) -> Job:
    found = nothing_found(job.found.limits.copy(), job.found.rows.shape[1], job.found.ties.shape[1])
    return job._replace(found=found, counts=no_counts())


Members = NDArray[np.int32]
