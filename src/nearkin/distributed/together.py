"""Rows and their targets from one run of their Dask graph.

A join or a shuffle may give its rows in another order each time it runs. Computed one after the
other, X and y would then be silently out of step.
"""

from itertools import pairwise
from typing import Any

import dask
import dask.array as da
from dask._task_spec import convert_legacy_task
from dask.task_spec import Task, TaskRef

_APPENDS_TO_DISK = "shuffle-partition"


def together(X: Any, y: Any) -> tuple[Any, Any]:
    """`X` held by Dask if it is an array and else in memory, and `y` in memory."""
    if not isinstance(X, da.Array) and not isinstance(y, da.Array):
        return dask.compute(X, y)
    X, y = dask.persist(
        *(_in_order(each if isinstance(each, da.Array) else each.values) for each in (X, y))
    )
    return X, y.compute()


def _second(_: Any, value: Any) -> Any:
    return value


def _in_order(array: da.Array) -> da.Array:
    """Arrays made from a frame each have their own copy of its shuffles, which no run can share.

    Those on disk keep their rows in the order that the tasks happen to finish, so that is fixed.
    """
    keys = sorted(
        key
        for key in array.dask
        if isinstance(key, tuple) and str(key[0]).startswith(_APPENDS_TO_DISK)
    )
    if not keys:
        return array
    graph = dict(array.dask)
    for before, key in pairwise(keys):
        if before[0] == key[0]:
            task = (
                graph[key]
                if isinstance(graph[key], Task)
                else convert_legacy_task(key, graph[key], graph)
            )
            graph[key] = Task(key, _second, TaskRef(before), task)
    return da.Array(graph, array.name, array.chunks, meta=array._meta)
