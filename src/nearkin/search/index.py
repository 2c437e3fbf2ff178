"""`Index`: rows to search, and the questions that can be asked of them."""

import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.docstrings import documented
from nearkin.search import choices, inputs, naming
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.kernels.collector import Found
from nearkin.search.kernels.counters import Counters, no_counts
from nearkin.search.kernels.subnormals import with_subnormals
from nearkin.search.metrics import Space, resolve
from nearkin.search.question import TOO_FAR, Question
from nearkin.search.radius import within
from nearkin.search.results import Matches, Neighbors, merge, without_self
from nearkin.search.store import Snapshot, Store, concatenate, narrowing
from nearkin.search.strategies import single
from nearkin.search.strategies.planner import applicable
from nearkin.search.strategies.strategy import Plan

_SELF_BLOCK_VALUES = 1 << 23  # stored values that `search_self` gathers at a time
_ARGUMENTS = """
queries : array, frame or sparse array, of shape (queries, columns)
    One point counts as one query.
k : int
    How many rows to find for each query.
radius : float
    The largest distance of a match.
where : boolean array of shape (rows,), optional
    The rows that may be found.
progress : function, optional
    Called, from any thread, with the number of queries that have just been finished.
rows : array of row numbers, or boolean mask
    Stored rows.
groups : array of shape (rows,), optional
    A label for each row. Every row of a query's own group is left out.
X : array, frame or sparse array
    The new rows, or one point.
"""


@documented("", _ARGUMENTS)
class Index:
    """Exact nearest-neighbour search over the rows of `X`, dense or SciPy sparse.

    A search returns the rows with the smallest (distance, row number), whatever the strategy, the
    threads or the CPU. The index keeps its own copy of `X`, except that a read-only memory map is
    borrowed. Any number of threads may search and change it at once.

    Parameters
    ----------
    X : array, frame of numbers or sparse array, of shape (rows, columns)
        The rows. A later frame with the same column names is matched to this one by them.
    metric : str
        euclidean, cosine, manhattan, chebyshev, minkowski, hamming, jaccard or haversine (latitude
        and longitude in radians).
    p : float
        The power of the Minkowski metric.
    n_jobs : int, optional
        The most threads to use. By default, one for each core.
    strategy : str
        Forces what `plan` would choose: scan, products, tree, screen, sorted, projection or
        inverted.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([6, 7], k=2).rows.tolist()
    [[2, 1]]
    """

    def __init__(
        self,
        X: Any,
        metric: str = "euclidean",
        *,
        p: float = 2,
        n_jobs: int | None = None,
        strategy: str = "auto",
    ) -> None:
        self._configure(metric, p, n_jobs, strategy)
        self._keep(self._as_data(X, "X"), "X", copy=True)
        self._names = None if type(X) is np.ndarray else naming.column_names(X)

    @classmethod
    def _adopt(
        cls, X: Any, metric: str, *, p: float = 2, n_jobs: int | None = None, name: str = "X"
    ) -> Self:
        """An index over `X` itself, for callers that will not change it while the index lives."""
        index = cls.__new__(cls)
        index._configure(metric, p, n_jobs, "auto")
        index._keep(index._as_data(X, name), name, copy=False)
        return index

    @with_subnormals
    def _keep(self, data: Rows, name: str, *, copy: bool) -> None:
        threads = pool.thread_count(self.n_jobs)
        if inputs.is_read_only_map(data):
            stored = data
        elif (narrow := narrowing.narrowed(data, self._metric, threads)) is not None:
            stored = narrow
        elif copy:
            stored = inputs.private_copy(data, name, threads)
        else:
            stored = inputs.readable(data)
            inputs.check_all(stored, name, threads)
        self._store = Store(stored, inputs.kernel_dtype(data.dtype))

    def _configure(self, metric: str, p: float, n_jobs: int | None, strategy: str) -> None:
        pool.check_jobs(n_jobs)
        self._metric = resolve(metric, p)
        self.n_jobs, self._strategy = n_jobs, strategy
        self._counts = no_counts()
        self._names = None
        self._last_mask: NDArray[np.bool_] | None = None
        geometry = self._metric.geometry
        self._takes_any_point = not geometry.is_discrete and geometry.space is not Space.GLOBE

    @with_subnormals
    def _as_data(self, X: Any, name: str, largest_latitude: float = inputs.QUARTER_TURN) -> Rows:
        data = inputs.as_rows(X, name)
        if data.shape[0] == 0:
            raise ValueError(f"{name} has shape {data.shape}: give at least one row")
        if self._metric.geometry.space is Space.GLOBE and data.shape[1] != 2:
            raise ValueError(
                f"{name} has {data.shape[1]} columns: haversine takes two, "
                "latitude and longitude in radians"
            )
        inputs.check_angles(data, name, self._metric, largest_latitude)
        able = applicable(data, self._metric) if self._strategy != "auto" else ["auto"]
        if self._strategy not in able:
            raise ValueError(
                f"strategy {self._strategy!r} cannot search {name} by {self.metric}: "
                f"choose auto or one of {', '.join(able)}"
            )
        return data

    @property
    def metric(self) -> str:
        return self._metric.name

    @property
    def p(self) -> float:
        return self._metric.p

    @property
    def shape(self) -> tuple[int, int]:
        """Row numbers given out so far, removed ones included, and columns."""
        return self._store.count, self._store.width

    @property
    def counters(self) -> Counters:
        """The work of all searches so far, which shows how many rows were ruled out cheaply."""
        return Counters(*self._counts.tolist())

    def __len__(self) -> int:
        """The number of rows that a search can return."""
        now = self._store.snapshot()
        return now.count if now.present is None else int(np.count_nonzero(now.present))

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} rows x {self.shape[1]:,} columns, {self.metric}>"

    @with_subnormals
    def __getstate__(self) -> dict[str, Any]:
        """Everything that makes up the index. `data` may be its own rows: do not write to it."""
        now = self._store.snapshot()
        return {
            "data": self._as_given(concatenate([segment.data for segment in now.segments])),
            "removed": np.empty(0, np.int64)
            if now.present is None
            else np.flatnonzero(~now.present),
            "metric": self.metric,
            "p": self.p,
            "n_jobs": self.n_jobs,
            "columns": self._names,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take over the arrays of `state`, checking them as any user's."""
        self._configure(state["metric"], state["p"], state["n_jobs"], "auto")
        # Release 0.1 accepted any latitude, and what it saved must load.
        self._keep(self._as_data(state["data"], "X", inputs.LARGEST_ANGLE), "X", copy=False)
        self._names = state.get("columns")
        self.remove(state["removed"])

    @with_subnormals
    def take(self, rows: ArrayLike) -> Rows:
        """A copy of the values of some rows."""
        now = self._store.snapshot()
        return self._as_given(now.take(choices.row_numbers(rows, now.count)))

    def _as_given(self, rows: Rows) -> Rows:
        return inputs.unpacked(rows).astype(self._store.dtype, copy=False)

    @with_subnormals
    def search(
        self,
        queries: Any,
        k: int,
        *,
        where: ArrayLike | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Neighbors:
        """The `k` nearest rows to each query."""
        now = self._store.snapshot()
        is_plain = progress is None and self._is_plain(queries, k)
        if is_plain and (found := self._search_one(now, queries, k, where)):
            return found
        return self._search(now, self._as_queries(queries), k, where, progress)

    def _search(
        self,
        now: Snapshot,
        queries: Rows,
        k: int,
        where: ArrayLike | None,
        progress: Callable[[int], object] | None = None,
    ) -> Neighbors:
        """For queries that are checked already."""
        k, question = inputs.check_count(k), self._question(now, where)
        inputs.check_enough(k, question.available, where)
        return _neighbors(question.nearest(queries, k, progress=progress))

    @with_subnormals
    def search_self(
        self,
        k: int,
        *,
        rows: ArrayLike | None = None,
        where: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Neighbors:
        """The `k` nearest other rows to each of `rows`, or by default to every row.

        A row is left out by its number, so its duplicates still count.
        """
        k, now = inputs.check_count(k), self._store.snapshot()
        question = self._question(now, where)
        own = choices.own_rows(rows, now)
        if groups is None:
            left_out = int(question.allowed is None or question.allowed[own].any())
        else:
            question.groups = codes = choices.group_codes(groups, now.count)
            candidates = codes if question.allowed is None else codes[question.allowed]
            left_out = int(np.bincount(candidates, minlength=now.count)[codes[own]].max(initial=0))
        inputs.check_enough(
            k, question.available - left_out, where, "itself" if groups is None else "its group"
        )

        result = Neighbors(np.empty((len(own), k)), np.empty((len(own), k), np.int64))
        stored = sum(segment.data.size for segment in now.segments)
        question.expected = len(own)
        for block in pool.slices(
            len(own), _SELF_BLOCK_VALUES // (stored // now.count + 4 * k) + 256
        ):
            queries = now.take(own[block])
            if question.groups is not None:
                found = _neighbors(question.nearest(queries, k, query_groups=codes[own[block]]))
            elif left_out:
                found = without_self(_neighbors(question.nearest(queries, k + 1)), own[block])
            else:
                found = _neighbors(question.nearest(queries, k))
            result.distances[block], result.rows[block] = found
        return result

    @with_subnormals
    def _search_with_ties(
        self,
        queries: Rows,
        k: int,
        room: int,
        *,
        groups: tuple[NDArray[np.int32], NDArray[np.int32]] | None = None,
    ) -> Found:
        """`search`, with `room` for more rows at the k-th distance. There must be `k` to find.

        `groups` are the rows' and the queries'.
        """
        queries, question = self._as_queries(queries), self._question(self._store.snapshot(), None)
        question.groups, own = groups or (None, None)
        found = question.nearest(queries, k, tie_room=room, query_groups=own)
        _neighbors(found)
        return found

    @with_subnormals
    def within(self, queries: Any, radius: float, *, where: ArrayLike | None = None) -> Matches:
        """Every row whose distance from a query is at most `radius`."""
        if not isinstance(radius, numbers.Real) or not float(radius) >= 0:
            raise ValueError(f"radius is {radius!r}: give a number that is 0 or more")
        queries = self._as_queries(queries)
        return within(self._question(self._store.snapshot(), where), queries, float(radius))

    def plan(self, queries: Any = 1, k: int = 1, *, where: ArrayLike | None = None) -> Plan:
        """What a search would do next, given its queries or their number. Builds nothing."""
        count = (
            int(queries)
            if isinstance(queries, numbers.Integral)
            else self._as_width(queries, "queries").shape[0]
        )
        question = self._question(self._store.snapshot(), where)
        return question.plan(max(count, 1), inputs.check_count(k))

    @with_subnormals
    def add(self, X: Any) -> NDArray[np.int64]:
        """Append rows, or one point, and return their row numbers."""
        data = self._as_width(X, "X")
        if self._store.count + data.shape[0] > inputs.MAX_ROWS:
            raise ValueError(f"an index holds at most {inputs.MAX_ROWS:,} rows: shard the data")
        if data.shape[0] == 0:
            return np.empty(0, np.int64)
        threads = pool.thread_count(self.n_jobs)
        stored = None if self._store.sparse else narrowing.narrowed(data, self._metric, threads)
        if stored is None:
            first_row = self._store.add(inputs.private_copy(data, "X", threads))
        else:
            first_row = self._store.add(stored, inputs.kernel_dtype(data.dtype))
        return np.arange(first_row, first_row + data.shape[0])

    def remove(self, rows: ArrayLike) -> None:
        """Leave rows out of every later search. No other row's number changes."""
        numbers = choices.row_numbers(rows, self._store.count)
        if len(numbers):
            self._store.remove(numbers)

    def _is_plain(self, queries: Any, k: Any) -> bool:
        """Whether this is one plain point, whose only possible fault is a value out of range."""
        return (
            single.is_plain(queries, self._store.width)
            and type(k) is int
            and 0 < k <= single.LARGEST_K
            and self._takes_any_point
            and not self._store.sparse
        )

    def _search_one(
        self, now: Snapshot, point: NDArray[Any], k: int, where: ArrayLike | None
    ) -> Neighbors | None:
        """None for the full path."""
        use = k, self._metric, self._strategy, self.n_jobs
        allowed = choices.allowed_rows(now, where)
        if allowed is not None and allowed is not (last := self._last_mask):
            if last is None or not np.array_equal(allowed, last):
                self._last_mask = allowed
                return None  # setting up for a mask pays only if it comes again
            allowed = last
        parts = []
        for segment in now.segments:
            if (part := segment.search_one(point, use, allowed, self._counts)) is None:
                return None
            parts.append(part)
        found = parts[0] if len(parts) == 1 else merge(parts, k)
        return found if found.rows.size == k else None

    def _as_width(self, values: Any, name: str) -> Rows:
        rows = inputs.as_rows(naming.in_order(values, self._names), name, accept_one=True)
        inputs.check_width(rows, name, self._store.width)
        inputs.check_angles(rows, name, self._metric)
        return rows

    def _as_queries(self, values: Any) -> Rows:
        queries = self._as_width(values, "queries")
        inputs.check_all(queries, "queries", 1)
        return queries

    def _question(self, now: Snapshot, where: ArrayLike | None) -> Question:
        threads, allowed = pool.thread_count(self.n_jobs), choices.allowed_rows(now, where)
        return Question(now, self._metric, self._strategy, threads, allowed, self._counts)


def _neighbors(found: Found) -> Neighbors:
    if np.count_nonzero((found.filled < found.rows.shape[1]) | (found.limits == np.inf)):
        raise ValueError(TOO_FAR)
    return Neighbors(found.distances, found.rows)
