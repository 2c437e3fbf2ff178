"""One search over one block of stored rows, and how its work is shared among threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import Rows, as_queries, in_layout, is_sparse
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Found, Job, Rules
from nearkin.search.kernels.counters import no_counts
from nearkin.search.kernels.distance import pairing
from nearkin.search.kernels.matrix import frozen, round_up
from nearkin.search.kernels.packed import Bits
from nearkin.search.metrics import Metric
from nearkin.search.results import Neighbors, merge, nothing_found

NO_INTEGERS = frozen(np.empty(0, np.int32))
NO_RULES = Rules(frozen(np.empty(0, bool)), NO_INTEGERS, NO_INTEGERS, NO_INTEGERS, 0)

_WORTH_A_THREAD = 150e-6  # seconds; about three times what waking a thread costs
_LONGEST_CALL = 0.04  # seconds, as estimated; Ctrl-C waits for a kernel to return


class RangeSearch(Protocol):
    """Offers a job's queries the candidates among positions `start` to `stop` of a structure."""

    def __call__(self, job: Job, start: int, stop: int, /) -> object: ...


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
            found = Found._make(field[block] for field in found)
        if isinstance(self.data, Bits):
            queries = in_layout(queries, sparse=False)
        else:
            queries = as_queries(queries, sparse=is_sparse(self.data))
        return Job(pairing(self.data, queries, self.metric), rules, found, no_counts()), queries

    @contextmanager
    def subset(self, which: NDArray[np.integer]) -> Iterator["SearchRequest"]:
        """A request for some of the queries, in that order, whose results are then copied back."""
        found, rules = Found._make(field[which] for field in self.found), self.rules
        if rules.query_groups.size:
            rules = rules._replace(query_groups=frozen(rules.query_groups[which]))
        yield replace(self, queries=self.queries[which], rules=rules, found=found)
        for whole, part in zip(self.found, found, strict=True):
            whole[which] = part

    def report(self, block: slice) -> None:
        if self.progress is not None:
            self.progress(block.stop - block.start)

    def spread(
        self,
        prepare: Callable[[Rows], RangeSearch],
        positions: int,
        *,
        seconds: float,
        block_size: int,
        step: int = 1,
        group: int = 1,
    ) -> None:
        """Search every position for every query: a block of queries, or else of rows, a thread.

        `prepare` readies a block of queries, `seconds` estimates the work for one query, and
        ranges of positions begin at multiples of `step`. Queries are best taken `group` at a time.
        """
        count = self.queries.shape[0]
        threads = self.threads if seconds * count > _WORTH_A_THREAD else 1

        def search_range(search: RangeSearch, job: Job, part: slice) -> Iterator[None]:
            calls = int(seconds * len(job.found.limits) / _LONGEST_CALL) + 1
            stride = round_up(positions // calls + 1, step)
            for start in range(part.start, part.stop, stride):
                search(job, start, min(start + stride, part.stop))
                yield
            self.counts += job.counts

        def search_block(block: slice) -> Iterator[None]:
            job, queries = self.job(block)
            yield from search_range(prepare(queries), job, slice(0, positions))
            self.report(block)

        if threads == 1 and count <= block_size:
            pool.run(search_block, [slice(0, count)], 1)
        elif threads == 1 or count >= min(8 * threads, block_size):
            blocks = round_up(-(-count // block_size), threads)
            size = min(round_up(-(-count // blocks), group), block_size)
            pool.run(search_block, pool.slices(count, size), threads)
        else:
            job, queries = self.job(slice(0, count))
            search = prepare(queries)
            parts = pool.slices(positions, round_up(positions // threads + 1, step))
            jobs = [job, *(_branch(job) for _ in parts[1:])]
            pool.run(lambda i: search_range(search, jobs[i], parts[i]), range(len(parts)), threads)
            join([each.found for each in jobs])
            self.report(slice(0, count))


def _branch(job: Job) -> Job:
    found = nothing_found(job.found.limits.copy(), job.found.rows.shape[1])
    return job._replace(found=found, counts=no_counts())


def join(branches: list[Found]) -> None:
    """Merge results for the same queries over different rows into the first."""
    first = branches[0]
    k = first.rows.shape[1]
    filled = np.minimum(sum(branch.filled for branch in branches), k)
    for branch in branches:
        branch.distances[np.arange(k) >= branch.filled[:, None]] = np.inf
    parts = [Neighbors(branch.distances, branch.rows) for branch in branches]
    first.distances[:], first.rows[:] = merge(parts, k)
    first.filled[:] = filled
    np.minimum(first.limits, first.distances[:, -1], out=first.limits)


Members = NDArray[np.int32]
