"""Keeping BLAS to one thread: its own would ignore `n_jobs`, and spin on after each call."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _hand_over() -> None:
    """Newer threadpoolctl ignores all but the thread that set a limit, until that one lets go."""
    for library in _libraries().lib_controllers:
        getattr(library, "clear_controlling_thread", lambda: None)()


class _Limit:
    """The limit is the whole process's, so its first holder sets it and its last one lifts it."""

    def __init__(self) -> None:
        self.lock, self.holders, self.undo = threading.Lock(), 0, ExitStack()

    def lift_in_child(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.undo.close()


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.lift_in_child)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _limit.lock:
        if not _limit.holders:
            _limit.undo.callback(_hand_over)
            _limit.undo.callback(_libraries().limit(limits=1).restore_original_limits)
            _hand_over()
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if not _limit.holders:
                _limit.undo.close()
