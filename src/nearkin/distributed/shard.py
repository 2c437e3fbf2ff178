"""What runs on the workers. Each task takes one thread, because Dask runs one task a core."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search import inputs
from nearkin.search.index import Index
from nearkin.search.inputs import Rows
from nearkin.search.metrics import Metric
from nearkin.search.results import Neighbors


@dataclass(frozen=True)
class Shard:
    index: Index
    first_row: int
    stored_bytes: int

    def __sizeof__(self) -> int:
        """Dask moves the lighter of a task's inputs: this makes that the queries."""
        return self.stored_bytes


@contextlib.contextmanager
def _counting_from(first_row: int, chunk: Any, name: str) -> Iterator[None]:
    """Make an error about a bad value name its row in the whole array, not in the chunk."""
    try:
        yield
    except ValueError:
        rows = chunk.tocsr() if inputs.is_sparse(chunk) else chunk
        if rows.dtype != object:
            inputs.check_values(rows, name, first_row)
        raise


def _check_shape(chunk: Any, expected: tuple[int, int], name: str) -> None:
    if chunk.shape != expected:  # row numbers come from the declared shapes
        raise ValueError(
            f"a chunk of {name} has shape {chunk.shape} but was declared as {expected}: "
            "correct the array's chunks"
        )


def build(chunk: Any, metric: Metric, block_info: Any) -> Shard | None:
    first_row = block_info[0]["array-location"][0][0]
    height = block_info[0]["array-location"][0][1] - first_row
    _check_shape(chunk, (height, block_info[0]["shape"][1]), "X")
    if not height:
        return None
    with _counting_from(first_row, chunk, "X"):
        index = Index._adopt(chunk, metric.name, p=metric.p, n_jobs=1)
    return Shard(index, first_row, 12 * chunk.nnz if inputs.is_sparse(chunk) else chunk.nbytes)


def check_queries(chunk: Any, first_row: int, shape: tuple[int, int]) -> Rows:
    _check_shape(chunk, shape, "queries")
    with _counting_from(first_row, chunk, "queries"):
        queries = inputs.as_rows(chunk, "queries")
        inputs.check_all(queries, "queries", 1)
    return queries


def search(shard: Shard, queries: Rows, k: int, where: NDArray[np.bool_] | None) -> Neighbors:
    distances, rows = shard.index.search(queries, k, where=where)
    return Neighbors(distances, rows + shard.first_row)
