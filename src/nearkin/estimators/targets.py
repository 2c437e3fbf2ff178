"""The training rows' labels or values, which `partial_fit` extends at a constant cost a row.

New targets wait in a list, as new rows do in an index, and are folded in when someone reads. What a
reader gets is never changed afterwards, so predictions can go on while another thread adds rows.
"""

import os
import threading
import warnings
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from nearkin.predict import labels as labelling

Settled = TypeVar("Settled")


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


_lock: threading.RLock  # one for all models, which then hold nothing that cannot be pickled
_renew_lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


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


class _Targets(Generic[Settled]):
    def __init__(self, settled: Settled) -> None:
        self._settled = settled
        self._waiting: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.now(),)

    def now(self) -> Settled:
        """Targets for every row that a search which has already finished can have found."""
        if self._waiting:
            with _lock:
                if self._waiting:
                    self._settled = self._folded()
                    self._waiting = []
        return self._settled

    def _folded(self) -> Settled:
        raise NotImplementedError

    def _append(self, batch: Any, add_rows: Callable[[], object]) -> None:
        with _lock:
            self._waiting.append(batch)
            try:
                add_rows()
            except BaseException:
                self._waiting.pop()
                raise


class Values(_Targets[NDArray[Any]]):
    """A regressor's targets: a number, or a row of them, for each training row."""

    def __init__(self, y: NDArray[Any]) -> None:
        super().__init__(_as_numbers(y))

    def extend(self, y: NDArray[Any], add_rows: Callable[[], object]) -> None:
        """Append `y`, unless it is refused or `add_rows` fails."""
        if y.shape[1:] != self._settled.shape[1:]:
            raise ValueError(
                f"y has shape {y.shape} but earlier targets had shape {self._settled.shape}: "
                "give the same outputs"
            )
        self._append(_as_numbers(y), add_rows)

    def _folded(self) -> NDArray[Any]:
        return _extended(self._settled, np.concatenate(self._waiting))


def _as_numbers(y: NDArray[Any]) -> NDArray[Any]:
    values = y.astype(y.dtype if y.dtype.kind in "biuf" else np.float64)
    if not np.isfinite(values).all():
        raise ValueError("Input y contains NaN or infinity: fill those in or drop their rows")
    return values


class Output(NamedTuple):
    """One column of labels."""

    labels: NDArray[Any]  # distinct, lowest first
    classes: NDArray[np.int64]  # each training row's place in `labels`
    counts: NDArray[np.int64]  # training rows with each label

    @classmethod
    def of(cls, labels: NDArray[Any], classes: NDArray[np.int64]) -> Self:
        return cls(labels, classes, np.bincount(classes, minlength=len(labels)))

    def followed_by(self, more: NDArray[Any], declared: list[NDArray[Any]]) -> "Output":
        seen, codes = labelling.encode(np.concatenate([more, *declared]))
        labels, classes, counts = self
        places = np.searchsorted(labels, seen)
        known = places.max(initial=0) < len(labels) and (labels[places] == seen).all()
        if not known:
            labels, both = labelling.encode(np.concatenate([labels, seen]))
            moved, places = np.split(both, [len(self.labels)])
            labels, classes, counts = self.of(labels, moved[classes])
        added = places[codes[: len(more)]]
        counts = counts + np.bincount(added, minlength=len(labels))
        return Output(labels, _extended(classes, added), counts)


class Labels(_Targets[list[Output]]):
    """A classifier's targets, with an `Output` for each column of y."""

    def __init__(self, outputs: list[Output]) -> None:
        super().__init__([output._replace(classes=output.classes.copy()) for output in outputs])

    @classmethod
    def of(cls, y: NDArray[Any]) -> Self:
        outputs = [Output.of(*labelling.encode(column)) for column in _columns(y)]
        for output in outputs:
            _check_discrete(output.labels)
        if len(outputs[0].labels) > len(y) // 2 > 9:
            check_classification_targets(y)  # for its warning that y looks like a regression's
        return cls(outputs)

    def extend(self, y: NDArray[Any], classes: Any, add_rows: Callable[[], object]) -> None:
        """Append `y` and declare `classes`, unless they are refused or `add_rows` fails."""
        columns = self._checked(_columns(y), "y")
        declared = None
        if classes is not None:
            each = classes if len(columns) > 1 else [classes]
            declared = self._checked([np.array(one).ravel() for one in each], "classes")
            known = zip(declared, self._settled, strict=True)
            if all(np.isin(labels, output.labels).all() for labels, output in known):
                declared = None  # callers often repeat them with every batch
        self._append(([column.copy() for column in columns], declared), add_rows)
        if declared is not None:
            self.now()

    def _checked(self, columns: list[NDArray[Any]], name: str) -> list[NDArray[Any]]:
        if len(columns) != len(self._settled):
            raise ValueError(
                f"{name} has {len(columns)} outputs but earlier labels had {len(self._settled)}: "
                "give the same outputs"
            )
        for column, output in zip(columns, self._settled, strict=True):
            _check_discrete(column)
            if _family(column) != _family(output.labels):
                raise ValueError(
                    f"{name} holds {column.dtype} but earlier labels were {output.labels.dtype}: "
                    "give labels of one type"
                )
        return columns

    def _folded(self) -> list[Output]:
        return [
            output.followed_by(
                np.concatenate([columns[place] for columns, _ in self._waiting]),
                [declared[place] for _, declared in self._waiting if declared is not None],
            )
            for place, output in enumerate(self._settled)
        ]


def _columns(y: NDArray[Any]) -> list[NDArray[Any]]:
    if y.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected: give y.ravel().",
            DataConversionWarning,
            stacklevel=5,
        )
    return [y] if y.ndim == 1 else list(y.T)


def _family(labels: NDArray[Any]) -> str:
    kind = labels.dtype.kind
    return "number" if kind in "biuf" else "text" if kind in "OU" else kind


def _check_discrete(labels: NDArray[Any]) -> None:
    if labels.dtype == object:
        for label in labels:
            if not isinstance(label, str):
                raise ValueError(
                    f"Unknown label type: y has dtype object and holds {label!r}. "
                    "Give every row a label, all text or all whole numbers"
                )
    elif labels.dtype.kind not in "biuU" and type_of_target(labels) not in ("binary", "multiclass"):
        check_classification_targets(labels)
