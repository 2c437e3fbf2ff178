"""The one thread pool.

Kernels release the GIL, so plain threads run them side by side. Numba's own parallel loops are
avoided: they abort under two calling threads and break forked children. The caller takes tasks
too, so it never waits for a busy pool, and it notices Ctrl-C between one short task and the next.
"""

import numbers
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from types import GeneratorType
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
    """Do every task, in any order. After an error or Ctrl-C the rest stop, and it is raised here.

    Long work is a generator, which yields wherever it may be stopped.
    """
    waiting, stopping = deque(tasks), False

    def drain() -> None:
        nonlocal stopping
        try:
            while waiting and not stopping:
                try:
                    task = waiting.popleft()
                except IndexError:  # another thread took the last
                    return
                steps = work(task)
                for _ in steps if isinstance(steps, GeneratorType) else ():
                    if stopping:
                        return
        except BaseException:
            stopping = True
            raise

    helpers = [_executor.submit(drain) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        stopping = True
        wait([helper for helper in helpers if not helper.cancel()])
        raise
