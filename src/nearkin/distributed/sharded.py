"""`ShardedIndex`: one `Index` for each chunk of a Dask array, searched where it lies.

A row among the k best overall is among the k best of its own shard, and a distance depends only on
the two rows. So merging the shards' answers by (distance, row) gives what one machine would.

Everything reaches the workers as a task, never by `scatter`, so Dask can make again whatever a lost
worker held.
"""

import copy
import operator
import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef
from numpy.typing import ArrayLike, NDArray

from nearkin.distributed import is_dask, shard
from nearkin.search import inputs
from nearkin.search.index import Index
from nearkin.search.inputs import Rows
from nearkin.search.kernels import pool
from nearkin.search.metrics import resolve
from nearkin.search.results import Neighbors, merge

_MERGED_AT_ONCE = 16
_BLOCK_BYTES = 8_000_000  # of queries, or of one shard's answers; Dask warns of graphs over 10 MB
_FEWEST_QUERIES_TO_SPLIT = 512


class _Graph:
    """Tasks that are being gathered, over the Dask collections that they read."""

    def __init__(self, *sources: Any) -> None:
        self._sources, self._token = list(sources), uuid.uuid4().hex
        self._tasks: dict[Any, Any] = {}

    def _key(self, step: str) -> tuple[str, int]:
        return f"{step}-{self._token}", len(self._tasks)

    def call(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = self._key(function.__name__)
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """Send a value once, however many tasks read it."""
        key = self._key("shared")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def _finish(self, name: str, outputs: dict[Any, Any]) -> HighLevelGraph:
        work = f"search-{self._token}"
        graph = HighLevelGraph.from_collections(work, self._tasks, self._sources)
        return HighLevelGraph({**graph.layers, name: outputs}, {**graph.dependencies, name: {work}})

    def delayed(self, results: Sequence[TaskRef]) -> list[Delayed]:
        name = f"search-{self._token}"
        graph = HighLevelGraph.from_collections(name, self._tasks, self._sources)
        return [Delayed(result.key, graph, layer=name) for result in results]

    def array(
        self, blocks: Sequence[TaskRef], part: int, heights: tuple[int, ...], like: NDArray[Any]
    ) -> da.Array:
        """Item `part` of every block, stacked."""
        name = f"neighbors-{uuid.uuid4().hex}"
        keys = [(name, place, *[0] * (like.ndim - 1)) for place in range(len(blocks))]
        outputs = {
            key: Task(key, operator.getitem, block, part)
            for key, block in zip(keys, blocks, strict=True)
        }
        return da.Array(
            self._finish(name, outputs), name, (heights, *zip(like.shape[1:])), meta=like
        )


class _Part(NamedTuple):
    """One shard's share of a search."""

    shard: TaskRef
    k: int
    where: TaskRef | None


class ShardedIndex:
    """Exact search over the rows of a Dask array, dense or with SciPy sparse chunks.

    Each chunk of rows becomes an `Index` on a worker of the current client and stays there until
    this object is dropped. Without a client, Dask's local threads do the work. Results are those of
    one `Index` over all the rows.

    Parameters
    ----------
    X : Dask array of shape (rows, columns)
        The rows to search.
    metric, p
        The distance, as for `Index`.
    """

    def __init__(self, X: Any, metric: str = "euclidean", *, p: float = 2) -> None:
        self._metric = resolve(metric, p)
        X = _in_whole_rows(X, "X")
        if 0 in X.shape:
            raise ValueError(f"X has shape {X.shape}: give at least one row and one column")
        self.shape: tuple[int, int] = X.shape
        self._starts = np.cumsum([0, *X.chunks[0]]).tolist()
        self._shards = X.map_blocks(
            shard.build,
            metric=self._metric,
            name=f"shard-{uuid.uuid4().hex}",
            chunks=(1, 1),
            meta=np.empty((0, 0), object),
        ).persist()
        # Wait, so that bad rows are an error here and not in some later search.
        graph = _Graph(self._shards)
        dask.compute(*graph.delayed([graph.call(bool, each) for each in _blocks(self._shards)]))

    @property
    def metric(self) -> str:
        return self._metric.name

    @property
    def p(self) -> float:
        return self._metric.p

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return (
            f"<ShardedIndex of {len(self):,} rows x {self.shape[1]:,} columns "
            f"in {self._shards.npartitions:,} shards, {self.metric}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        distributed = sys.modules.get("distributed")
        if distributed is not None and distributed.futures_of(self._shards):
            raise TypeError(
                "cannot pickle a model whose rows are on a Dask cluster, since the pickle would "
                "not hold them: fit on a NumPy array or a memory map, or fit again where it is used"
            )
        return vars(self)

    def __copy__(self) -> Self:
        return self  # its rows never change

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def search(
        self,
        queries: Any,
        k: int,
        *,
        where: ArrayLike | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Neighbors:
        """The nearest rows to each query.

        Parameters
        ----------
        queries : array or Dask array
            Those in memory are answered at once. A Dask array gives two lazy Dask arrays.
        k : int
            How many rows to find.
        where : boolean array, optional
            The rows that may be found.
        progress : function, optional
            Called with the size of each finished block of queries that are in memory.
        """
        if is_dask(queries):
            if progress is not None:
                raise ValueError(
                    "Dask queries are answered lazily: follow them with Dask's progress"
                )
            return Neighbors(*map_neighbors(self, queries, k, tuple, where=where))

        k = inputs.check_count(k)
        queries = inputs.as_rows(queries, "queries", accept_one=True)
        inputs.check_width(queries, "queries", self.shape[1])
        inputs.check_all(queries, "queries", 1)
        mask = _mask(where, self.shape[0], k)
        count = queries.shape[0]
        result = Neighbors(np.empty((count, k)), np.empty((count, k), np.int64))
        blocks = pool.slices(count, self._block_size(queries, k))
        sent = [_send(queries[block], ahead=len(blocks) > 1) for block in blocks]
        graph = _Graph(self._shards, *sent)
        parts = self._parts(graph, k, mask)
        answers = graph.delayed([_search(graph, parts, TaskRef(each.key), k) for each in sent])
        if len(answers) > 1:
            answers = list(dask.persist(*answers))
        for block, answer in zip(blocks, answers, strict=True):
            result.distances[block], result.rows[block] = answer.compute()
            if progress is not None:
                progress(block.stop - block.start)
        return result

    def _block_size(self, queries: Rows, k: int) -> int:
        """Queries to a task: few enough to travel easily, and to give every thread a task."""
        count = queries.shape[0]
        stored = queries.nbytes if isinstance(queries, np.ndarray) else 16 * queries.nnz
        size = _BLOCK_BYTES // max(stored // max(count, 1), 16 * k) + 1
        if count < _FEWEST_QUERIES_TO_SPLIT:
            return size
        blocks = max(_thread_count() // self._shards.npartitions, -(-count // size))
        return min(size, max(-(-count // blocks), _FEWEST_QUERIES_TO_SPLIT // 2))

    def _parts(self, graph: _Graph, k: int, mask: NDArray[np.bool_] | None) -> list[_Part]:
        parts = []
        for each, start, stop in zip(
            _blocks(self._shards), self._starts[:-1], self._starts[1:], strict=True
        ):
            available = stop - start if mask is None else int(np.count_nonzero(mask[start:stop]))
            if available:
                whole = mask is None or available == stop - start
                where = None if mask is None or whole else graph.share(mask[start:stop])
                parts.append(_Part(each, min(k, available), where))
        return parts


def map_neighbors(
    index: Index | ShardedIndex,
    queries: Any,
    k: int,
    finish: Callable[[Neighbors], Any],
    *,
    where: ArrayLike | None = None,
) -> Any:
    """`finish(index.search(block, k))` for every block of Dask `queries`, lazily, on the workers.

    `finish` returns an array with a row for each query, or a list or tuple of such arrays, and the
    result is the same made of Dask arrays. It is sent to the workers, so it should hold only what
    it needs. It is also called once here, on an empty answer, to learn its types and shapes.
    """
    k = inputs.check_count(k)
    queries = _in_whole_rows(queries[None] if queries.ndim == 1 else queries, "queries")
    inputs.check_width(queries, "queries", index.shape[1])
    mask = _mask(where, index.shape[0], k)
    if isinstance(index, ShardedIndex):
        graph = _Graph(index._shards, queries)
        parts = index._parts(graph, k, mask)
    else:
        inputs.check_enough(k, len(index), None)
        graph = _Graph(queries)
        frozen = copy.copy(index)  # shares the rows, and misses any that are added or removed later
        frozen.n_jobs = 1
        whole = shard.Shard(frozen, 0, 8 * index.shape[0] * index.shape[1])
        parts = [_Part(graph.share(whole), k, None if mask is None else graph.share(mask))]

    sample = finish(Neighbors(np.empty((0, k)), np.empty((0, k), np.int64)))
    several = isinstance(sample, list | tuple)
    samples = list(sample) if several else [sample]
    finisher, results, first_row = graph.share(finish), [], 0
    for chunk, height in zip(_blocks(queries), queries.chunks[0], strict=True):
        block = graph.call(shard.check_queries, chunk, first_row, (height, queries.shape[1]))
        found = _search(graph, parts, block, k)
        if height:
            results.append(graph.call(_apply, finisher, found))
        else:
            results.append(graph.share(samples))
        first_row += height
    arrays = [graph.array(results, i, queries.chunks[0], like) for i, like in enumerate(samples)]
    return (arrays if isinstance(sample, list) else tuple(arrays)) if several else arrays[0]


def _apply(finish: Callable[[Neighbors], Any], found: Neighbors) -> Sequence[Any]:
    result = finish(found)
    return result if isinstance(result, list | tuple) else [result]


def _search(graph: _Graph, parts: list[_Part], queries: TaskRef, k: int) -> TaskRef:
    found = [graph.call(shard.search, part.shard, queries, part.k, part.where) for part in parts]
    while len(found) > 1:
        groups = pool.slices(len(found), _MERGED_AT_ONCE)
        found = [graph.call(merge, List(*found[group]), k) for group in groups]
    return found[0]


def _send(queries: Rows, *, ahead: bool) -> Delayed:
    name = f"queries-{uuid.uuid4().hex}"
    block = Delayed(name, {name: DataNode(name, queries)})
    return block.persist() if ahead else block


def _blocks(array: da.Array) -> list[TaskRef]:
    return [TaskRef((array.name, place, 0)) for place in range(array.numblocks[0])]


def _in_whole_rows(values: Any, name: str) -> da.Array:
    """The array with chunks of known sizes that each span all the columns."""
    if not is_dask(values):
        raise TypeError(
            f"{name} is a {type(values).__name__}: give a Dask array "
            "(a Dask frame has to_dask_array), or use nearkin.Index for rows in memory"
        )
    if values.ndim != 2:
        raise ValueError(f"{name} has shape {values.shape}: give a 2-D array with a row a point")
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    return values if values.numblocks[1] == 1 else values.rechunk({1: -1})


def _mask(where: ArrayLike | None, count: int, k: int) -> NDArray[np.bool_] | None:
    mask = None if where is None else inputs.as_mask(where, count)
    inputs.check_enough(k, count if mask is None else int(np.count_nonzero(mask)), where)
    return mask


def _thread_count() -> int:
    """How many tasks the current scheduler runs at once."""
    distributed = sys.modules.get("distributed")
    if distributed is not None:
        try:
            return sum(distributed.get_client().nthreads().values())
        except ValueError:  # there is no client
            pass
    return pool.thread_count(None)
