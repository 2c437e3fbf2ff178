"""Search under metrics that have no kernel here: scikit-learn measures, and we select.

Distances come a block of queries at a time, so memory stays small. The order is that of `Index`,
smallest (distance, row number) first, with NaN after every number.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.neighbors import VALID_METRICS
from sklearn.utils import check_array

from nearkin.search import inputs
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.results import Matches, Neighbors
from nearkin.search.store import Store, concatenate

Mask: TypeAlias = NDArray[np.bool_]

_BLOCK_DISTANCES = 1 << 21


class ExternalIndex:
    """The searches of `Index` for any scikit-learn metric name, `DistanceMetric` or function.

    With "precomputed", `X` and the queries hold distances to the stored rows. If they are sparse,
    only their stored cells (zeros included) are candidates.
    """

    def __init__(
        self, X: Any, metric: Any, params: Mapping[str, Any], n_jobs: int | None = None
    ) -> None:
        pool.check_jobs(n_jobs)
        self.metric, self.params, self.n_jobs = metric, dict(params), n_jobs
        data = self._checked(X, copy=True)
        if metric == "precomputed" and data.shape[0] != data.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square, but X is {data.shape[0]}x{data.shape[1]}: "
                "give the distance between each pair of training rows"
            )
        self._store = Store(data)
        if metric != "precomputed" and not callable(metric):
            try:
                self._measure(data[:1], data[:1])  # so that bad parameters are refused now
            except TypeError as error:
                raise TypeError(
                    f"metric {metric!r} does not work with the metric_params {list(params)}: "
                    f"give those that it needs and no others ({error})"
                ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data, self.metric, self.params, self.n_jobs)

    @property
    def shape(self) -> tuple[int, int]:
        return self._store.count, self._store.width

    @property
    def data(self) -> Rows:
        """Every stored row, perhaps not a copy."""
        return concatenate([segment.data for segment in self._store.snapshot().segments])

    def take(self, rows: NDArray[np.integer]) -> Rows:
        return self._store.snapshot().take(rows)

    def add(self, X: Any) -> None:
        self._store.add(self._as_width(X, copy=True))

    def search(self, queries: Any, k: int) -> Neighbors:
        return _exactly(k, self._select(self._as_width(queries), k))

    def search_self(
        self,
        k: int,
        *,
        rows: NDArray[np.integer] | None = None,
        where: Mask | None = None,
        groups: NDArray[Any] | None = None,
    ) -> Neighbors:
        data = self.data
        groups = np.arange(data.shape[0]) if groups is None else groups
        queries, own_groups = (data, groups) if rows is None else (data[rows], groups[rows])
        return _exactly(k, self._select(queries, k, where=where, groups=(own_groups, groups)))

    def within(self, queries: Any, radius: float) -> Matches:
        return self._select(self._as_width(queries), None, radius=radius)

    def _checked(self, values: Any, *, copy: bool) -> Rows:
        precomputed = self.metric == "precomputed"
        is_sparse = sparse.issparse(values)
        if precomputed and is_sparse and values.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"the sparse format {values.format!r} is not supported due to its handling of "
                "explicit zeros, which here are distances: give a CSR matrix"
            )
        if not is_sparse:
            values = inputs.as_rows(values, "X")
            if values.dtype.kind in "iu":
                inputs.check_all(values, "X", 1)  # for integers that float64 would round
        rows = check_array(
            values,
            accept_sparse="csr",
            dtype=[np.float64, np.float32] if precomputed else np.float64,
            copy=copy,
            ensure_all_finite="allow-nan" if self.metric == "nan_euclidean" else True,
            ensure_non_negative=precomputed,
            ensure_min_samples=0,
            input_name="precomputed distance matrix" if precomputed else "X",
        )
        if is_sparse:
            rows.check_format()
        return rows

    def _as_width(self, values: Any, *, copy: bool = False) -> Rows:
        rows = self._checked(values, copy=copy)
        inputs.check_width(rows, "X", self._store.width)
        return rows

    def _measure(self, queries: Rows, data: Rows) -> NDArray[np.float64]:
        queries = inputs.in_layout(queries, sparse=self._store.sparse)
        if isinstance(self.metric, DistanceMetric):
            return self.metric.pairwise(queries, data)
        if self.metric in VALID_METRICS["ball_tree"]:
            # scikit-learn's estimators use these and not SciPy's, which differ (braycurtis does).
            return DistanceMetric.get_metric(self.metric, **self.params).pairwise(queries, data)
        if self.metric == "yule":
            queries, data = queries != 0, data != 0  # or every block would warn of the conversion
        return pairwise_distances(
            queries, data, self.metric, n_jobs=1, ensure_all_finite=False, **self.params
        )

    def _select(
        self,
        queries: Rows,
        k: int | None,
        *,
        radius: float = np.inf,
        where: Mask | None = None,
        groups: tuple[NDArray[Any], NDArray[Any]] | None = None,
    ) -> Matches:
        """Each query's `k` nearest, or with None all in `radius`. `groups` is (queries', rows')."""
        data = self.data

        def permitted(owners: NDArray[np.int64], rows: NDArray[np.int64]) -> Mask:
            mask = np.ones(1, bool) if where is None else where[rows]
            return mask if groups is None else mask & (groups[0][owners] != groups[1][rows])

        def answer(number: int) -> None:
            block = blocks[number]
            table = queries[block]
            if self.metric != "precomputed":
                table = self._measure(table, data)
            if sparse.issparse(table):
                owners = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
                keep = permitted(owners + block.start, table.indices) & (table.data <= radius)
                owners, rows, distances = owners[keep], table.indices[keep], table.data[keep]
            else:
                allowed = permitted(*np.ogrid[block, : data.shape[0]])
                near = table <= radius if k is None else _contenders(table, allowed, k)
                owners, rows = np.nonzero(near & allowed)
                distances = table[owners, rows]
            parts[number] = _first(k, owners, rows, distances, table.shape[0])

        is_graph = self.metric == "precomputed" and sparse.issparse(queries)
        width = queries.nnz // max(queries.shape[0], 1) + 1 if is_graph else data.shape[0]
        blocks = pool.slices(queries.shape[0], _BLOCK_DISTANCES // width + 1)
        nothing = np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)
        parts = [nothing] * (len(blocks) + 1)
        # A user's function or object need not be safe to call from two threads.
        ours = isinstance(self.metric, str) and self.metric != "pyfunc"
        pool.run(answer, range(len(blocks)), pool.thread_count(self.n_jobs) if ours else 1)
        distances, rows, counts = map(np.concatenate, zip(*parts, strict=True))
        return Matches(distances, rows, np.concatenate([[0], np.cumsum(counts)]))


def _contenders(table: NDArray[np.floating], allowed: Mask, k: int) -> Mask:
    """The cells that are not beyond their query's k-th smallest allowed distance."""
    ranked, place = np.where(allowed, table, np.nan), min(k, table.shape[1]) - 1
    ranked.partition(place, axis=1)
    return ~(table > ranked[:, place, None])


def _first(
    k: int | None,
    owners: NDArray[np.int64],
    rows: NDArray[np.int64],
    distances: NDArray[np.floating],
    query_count: int,
) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]:
    """Distances, rows and counts of each query's best `k` candidates. `owners` ascend."""
    order = np.lexsort((rows, distances, owners))
    counts = np.bincount(owners, minlength=query_count)
    if k is not None:
        order = order[np.arange(len(order)) - (np.cumsum(counts) - counts)[owners] < k]
        counts = np.minimum(counts, k)
    return distances[order], rows[order], counts


def _exactly(k: int, matches: Matches) -> Neighbors:
    counts = np.diff(matches.starts)
    if (counts < k).any():
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {counts.min()} "
            f"(row {counts.argmin()} is one): lower n_neighbors or give more distances"
        )
    return Neighbors(matches.distances.reshape(-1, k), matches.rows.reshape(-1, k))
