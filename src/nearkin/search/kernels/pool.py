"""The one thread pool.

Kernels release the GIL, so plain threads run them side by side. Numba's own parallel loops are
avoided: they abort under two calling threads and break forked children. The caller takes tasks
too, so it never waits for a busy pool, and it notices Ctrl-C between one short task and the next.
"""

import numbers
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")


def _renew() -> None:
    global _executor
    _executor = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="nearkin")


_executor: ThreadPoolExecutor
_renew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)  # a child inherits the pool but not its threads


def check_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs is {n_jobs!r}: give a number of threads, or None or -1 for all cores"
        )


def thread_count(n_jobs: int | None) -> int:
    """Threads to use: None is every core this process may run on, and -2 is all but one."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if n_jobs is None:
        return cores
    return min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


def slices(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into pieces of `size`, the last one shorter."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def run(work: Callable[[Task], object], tasks: Iterable[Task], threads: int) -> None:
    """Do every task, in any order. After an error no more are started, and it is raised here."""
    waiting = deque(tasks)
    if threads == 1 or len(waiting) == 1:
        for task in waiting:
            work(task)
        return

    def drain() -> None:
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            waiting.clear()

    helpers = [_executor.submit(drain) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
