"""The one thread pool.

Kernels release the GIL, so plain threads run them side by side. Numba's own parallel loops are
avoided: they abort under two calling threads and break forked children. So is the standard
library's executor, which refuses work once the main thread has ended. The caller takes tasks too,
so it never waits for a busy pool, and it notices Ctrl-C between one short task and the next.
"""

import contextlib
import functools
import math
import numbers
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from types import GeneratorType
from typing import Generic, TypeVar

from nearkin import environment
from nearkin.search.kernels.subnormals import with_subnormals

Task = TypeVar("Task")

_CGROUP = Path("/sys/fs/cgroup")


def check_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs is {n_jobs!r}: give a number of threads, or None or -1 for all cores"
        )


@functools.cache
def _quota(cgroup: Path) -> float:
    """The cores' worth of time that a container may use."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such file, or the quota is "max"
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0 and period > 0:
                return math.ceil(quota / period)
    return math.inf


def thread_count(n_jobs: int | None) -> int:
    """Threads to use: None is every core that this process may use, and -2 is all but one.

    `OMP_NUM_THREADS`, which joblib sets in its workers, limits all but an explicit number.
    """
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cores)
    limit = environment.OPENMP_LIMIT.partition(",")[0].strip()
    cores = int(min(cores, (limit.isdecimal() and int(limit)) or _quota(_CGROUP)))
    return cores if n_jobs is None else max(cores + 1 + n_jobs, 1)


def slices(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into pieces of `size`, the last one shorter."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class _SharedTasks(Generic[Task]):
    """Tasks that a caller shares with whichever threads of the pool arrive in time."""

    def __init__(self, work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
        self._work, self.waiting = work, deque(tasks)
        self._helpers: list[threading.Lock] = []  # each is held while its thread helps
        self.stopping = False
        self.error: BaseException | None = None

    def drain(self) -> None:
        while self.waiting and not self.stopping:
            try:
                task = self.waiting.popleft()
            except IndexError:  # another thread took the last
                return
            steps = self._work(task)
            for _ in steps if isinstance(steps, GeneratorType) else ():
                if self.stopping:
                    return

    @with_subnormals
    def help(self) -> None:
        with (helping := threading.Lock()):
            self._helpers.append(helping)
            try:
                self.drain()
            except BaseException as error:
                self.error, self.stopping = error, True

    def wait(self) -> None:
        """Call once no task can be taken, so that a thread which arrives later does nothing."""
        for helping in self._helpers:
            with helping:
                pass


class _Pool:
    def __init__(self) -> None:
        self._invitations: queue.SimpleQueue[_SharedTasks] = queue.SimpleQueue()
        self._size = 0

    def _serve(self) -> None:
        while True:
            self._invitations.get().help()

    def invite(self, shared: _SharedTasks, helpers: int) -> None:
        with contextlib.suppress(RuntimeError):  # no thread can be started: the caller works alone
            while self._size < helpers:
                threading.Thread(target=self._serve, name="nearkin", daemon=True).start()
                self._size += 1
        for _ in range(min(helpers, self._size)):
            self._invitations.put(shared)


def _renew() -> None:
    global _pool
    _pool = _Pool()


_pool: _Pool
_renew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)  # a child inherits the pool but not its threads


def run(work: Callable[[Task], object], tasks: Iterable[Task], threads: int) -> None:
    """Do every task, in any order. After an error or Ctrl-C the rest stop, and it is raised here.

    Long work is a generator, which yields wherever it may be stopped.
    """
    shared = _SharedTasks(work, tasks)
    helpers = min(threads, len(shared.waiting)) - 1
    try:
        if helpers > 0:
            _pool.invite(shared, helpers)
        shared.drain()
        shared.wait()
    except BaseException:
        shared.stopping = True
        shared.wait()
        raise
    if shared.error is not None:
        raise shared.error
