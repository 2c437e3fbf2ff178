"""One point at a time, where Python would otherwise cost more than the search.

`scan_once` is the plain scan with nothing around it: no plan, no threads, and no check of the
values beforehand, since NaN, infinity or a huge value shows up in a distance. `SingleSearch` keeps
a built structure's whole search set up, and changes only the query.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.inputs import kernel_dtype
from nearkin.search.kernels.collector import ORDINARY, Found, Job, Rules
from nearkin.search.kernels.counters import Counters
from nearkin.search.kernels.distance import Pairing, measurer
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.matrix import NO_STARTS, Matrix
from nearkin.search.kernels.memory import at, reinterpret, share, stack, viewed
from nearkin.search.metrics import Metric, Norm
from nearkin.search.results import Neighbors, nothing_found
from nearkin.search.strategies import costs, scan
from nearkin.search.strategies.request import NO_INTEGERS, NO_RULES, SearchRequest

_COUNTERS = len(Counters._fields)
_MOST_SECONDS = 100e-6  # about what the planned path spends in Python
_NO_TIES = np.empty((1, 0), np.int32)
LARGEST_K = 256


@inline
def _is_ordinary(query: NDArray[np.float64]) -> bool:
    ordinary = True
    for i in range(query.size):
        ordinary &= abs(at(query, i)[0]) < ORDINARY  # or a row that is over the limit could be near
    return ordinary


@kernel
def _begin(query: NDArray[np.float64], filled: NDArray[np.int64], limit: NDArray[Any]) -> bool:
    filled[0], limit[0] = 0, math.inf
    return _is_ordinary(query)


@kernel
def _scan_one(
    raw: NDArray[np.uint8],
    count: int,
    query: NDArray[np.float64],
    address: int,
    allowed: NDArray[np.bool_],
    first_row: int,
    distances: NDArray[np.float64],
    rows: NDArray[np.int64],
    no_ties: NDArray[np.int32],
) -> bool:
    filled, limit, width = stack(np.int64, 1), stack(np.float64, 1), query.size
    filled[0], limit[0] = 0, math.inf
    if not _is_ordinary(query):
        return False
    point = viewed(reinterpret(at(query, 0), np.uint8), 8 * width, raw)
    data, queries = (
        Matrix(raw, width, NO_STARTS, NO_INTEGERS),
        Matrix(point, width, NO_STARTS, NO_INTEGERS),
    )
    job = Job(
        Pairing(data, queries, address, 2.0),
        Rules(allowed, NO_INTEGERS, NO_INTEGERS, NO_INTEGERS, first_row),
        Found(distances, rows, viewed(filled, 1, None), viewed(limit, 1, None), no_ties),
        viewed(stack(np.int64, _COUNTERS), _COUNTERS, None),
    )
    return scan.scan_rows(share(job), NO_INTEGERS, 0, count)


@functools.lru_cache(maxsize=256)
def shows_bad_values(metric: Metric) -> bool:
    """Whether a value that `inputs.py` refuses always gives a distance that is not ordinary."""
    return metric.geometry.has_dot_products or metric.geometry.norm is Norm.SUM


@functools.lru_cache(maxsize=256)
def scanning(metric: Metric, dtype: np.dtype[Any], width: int) -> tuple[float, int]:
    """How many dense rows are too many for `scan_once`, and the address that it takes."""
    if not shows_bad_values(metric):
        return 0, 0
    each = costs.seconds(costs.measuring(np.empty((0, width)), metric, 1))
    return _MOST_SECONDS / each, measurer(metric.name, kernel_dtype(dtype), "dense").address


def is_plain(point: Any, width: int) -> bool:
    """Whether this is one point of a type that needs no check but for being finite."""
    return (
        type(point) is np.ndarray
        and point.shape in ((width,), (1, width))
        and point.dtype.char in "fd"
    )


def scan_once(
    raw: NDArray[np.uint8],
    count: int,
    address: int,
    point: NDArray[Any],
    k: Any,
    rules: Rules = NO_RULES,
) -> Neighbors | None:
    """For `count` rows as `as_bytes` gives them, of which the rules allow at least `k`.

    None if `k` or a value needs the full path, which also words the errors.
    """
    if type(k) is not int or not 0 < k <= LARGEST_K or k > count:
        return None
    distances, rows = np.empty((1, k)), np.empty((1, k), np.int64)
    query = point.astype(np.float64).ravel()
    allowed, first_row = rules.allowed, rules.first_row
    if _scan_one(raw, count, query, address, allowed, first_row, distances, rows, _NO_TIES):
        return Neighbors(distances, rows)
    return None


class SingleSearch:
    """Answers one plain point after another, from any number of threads."""

    def __init__(
        self, like: SearchRequest, set_up: Callable[[SearchRequest], Callable[[], object]]
    ) -> None:
        self._like, self._set_up = like, set_up
        self._idle: list[tuple[NDArray[np.float64], Found, Callable[[], object]]] = []

    def search(self, point: NDArray[Any], k: int) -> Neighbors | None:
        """None if a value needs the full path."""
        try:
            query, found, search = self._idle.pop()
        except IndexError:  # each thread needs its own
            query, found = np.empty((1, point.size)), nothing_found(np.empty(1), k)
            search = self._set_up(dataclasses.replace(self._like, queries=query, found=found))
        query[:] = point
        answer = None
        if _begin(query, found.filled, found.limits):
            search()
            if found.limits[0] < math.inf:
                answer = Neighbors(found.distances.copy(), found.rows.copy())
        self._idle.append((query, found, search))
        return answer
