"""Targets that grow with their index, at a constant cost a row.

A batch of targets is filed under the number that its first row will get, and only then are the rows
added. So the index alone says what has been added: wherever an error or Ctrl-C falls, rows and
targets are both there or both not. What a reader gets is never changed afterwards.
"""

import os
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.targets import Labels, Quantities, Targets, encode
from nearkin.search.inputs import Rows


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


_lock: threading.RLock  # one for all models, which then hold nothing that cannot be pickled
_renew_lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Addition(NamedTuple):
    """For each output, some rows' targets, and any labels to know before a row has them."""

    values: list[NDArray[Any]]
    declared: list[NDArray[Any]] | None = None


class Growing:
    def __init__(self, outputs: list[Targets], waiting: dict[int, Addition] | None = None) -> None:
        self.settled = list(map(_own_copy, outputs))
        self._waiting = dict(waiting or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settled, self._waiting)

    def add(self, index: Any, rows: Rows, addition: Addition) -> None:
        with _lock:
            self._waiting[index.shape[0]] = addition
            index.add(rows)

    def now(self, index: Any) -> list[Targets]:
        """Targets for every row that a search which has already finished can have found."""
        if self._waiting:
            with _lock:
                start, additions = len(self.settled[0].values), []
                while start < index.shape[0]:
                    additions.append(self._waiting[start])
                    start += len(additions[-1].values[0])
                if additions:
                    self.settled = [
                        _grown(each, place, additions) for place, each in enumerate(self.settled)
                    ]
                self._waiting = {}
        return self.settled


def _own_copy(targets: Targets) -> Targets:
    if isinstance(targets, Quantities):
        return Quantities(targets.values.copy())
    return Labels(targets.names, targets.classes.copy(), targets.counts)


def _grown(targets: Targets, place: int, additions: list[Addition]) -> Targets:
    more = np.concatenate([each.values[place] for each in additions])
    if isinstance(targets, Quantities):
        return Quantities(_extended(targets.values, more))
    return followed_by(targets, more, [each.declared[place] for each in additions if each.declared])


def followed_by(labels: Labels, more: NDArray[Any], declared: list[NDArray[Any]]) -> Labels:
    seen, codes = encode(np.concatenate([more, *declared]))
    names, classes, counts = labels
    places = np.searchsorted(names, seen)
    if not (places.max(initial=0) < len(names) and (names[places] == seen).all()):
        names, both = encode(np.concatenate([names, seen]))
        moved, places = np.split(both, [len(labels.names)])
        names, classes, counts = Labels.of(names, moved[classes])
    added = places[codes[: len(more)]]
    return Labels(
        names, _extended(classes, added), counts + np.bincount(added, minlength=len(names))
    )


def _extended(values: NDArray[Any], more: NDArray[Any]) -> NDArray[Any]:
    """`values` followed by `more`, as a view of a buffer with room to spare for the next call.

    `values` must own its memory or come from here.
    """
    count, buffer = len(values) + len(more), values.base
    dtype = np.promote_types(values.dtype, more.dtype)
    if buffer is None or len(buffer) < count or buffer.dtype != dtype:
        buffer = np.empty((count + count // 2, *values.shape[1:]), dtype)
        buffer[: len(values)] = values
    buffer[len(values) : count] = more
    return buffer[:count]
