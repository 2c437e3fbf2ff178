"""What is predicted: labels of any type, as the integer classes of a vote, or quantities."""

import numbers
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

_LONGEST_PADDED = 64  # NumPy pads every text to the longest, so longer ones stay Python objects


class Labels(NamedTuple):
    names: Any  # distinct, lowest first: a NumPy array, or in a table a Polars series
    classes: NDArray[np.int64]  # each row's place in `names`
    counts: NDArray[np.int64]  # rows with each name

    @classmethod
    def of(cls, names: Any, classes: NDArray[np.int64]) -> Self:
        return cls(names, classes, np.bincount(classes, minlength=len(names)))

    @property
    def values(self) -> NDArray[np.int64]:
        return self.classes

    def take(self, rows: Any) -> "Labels":
        return self.of(self.names, self.classes[rows])


class Quantities(NamedTuple):
    values: NDArray[Any]  # a number, or a row of them, for each row
    centre: float = 0.0  # a typical value, from which squares lose no precision

    def take(self, rows: Any) -> "Quantities":
        return Quantities(self.values[rows], self.centre)


Targets: TypeAlias = Labels | Quantities


def as_labels(values: Any, name: str) -> NDArray[Any]:
    """A 1-D array that keeps each label as it is: NumPy alone would turn [1, "a"] into text."""
    labels = values if type(values) is np.ndarray else _as_array(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        return labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} has shape {labels.shape}: give one label for each row")
    return labels


def _as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple):
        kinds = set(map(type, values))
        kind = kinds.pop() if len(kinds) == 1 else object
        if kind is int:
            fits = min(values) >= -(2**63) and max(values) < 2**63
        elif issubclass(kind, str | bytes):
            fits = max(map(len, values)) <= _LONGEST_PADDED
        else:
            fits = kind in (bool, float, list) or issubclass(kind, np.generic)
        return np.array(values) if fits else np.fromiter(values, object, len(values))
    if np.ma.isMaskedArray(values) and values.mask.any():
        return np.array(values.tolist(), object)
    if hasattr(values, "columns") and values.shape[1:] == (1,):
        values = values[values.columns[0]]
    ways = (getattr(values, name, None) for name in ("tolist", "to_list", "to_pylist"))
    listed = next(filter(None, ways), None)
    if listed and str(getattr(values, "dtype", "")) in ("String", "Categorical"):
        return _as_array(listed())  # Polars would pad its text too
    labels = np.asarray(values)
    if listed and labels.dtype.kind == "f" and np.isnan(labels).any():
        return _as_array(listed())  # a gap has turned any whole numbers into floats
    return labels


def _is_blank(label: Any) -> bool:
    if isinstance(label, str | bytes):
        return not label.strip()
    same = label == label  # false for NaN, and neither true nor false for pandas' NA
    return label is None or not (same is True or same is np.True_)


def blank(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Which labels are missing: None, NaN, NaT, or text with nothing but spaces."""
    if labels.dtype == object:
        return np.frompyfunc(_is_blank, 1, 1)(labels).astype(bool)
    if labels.dtype.kind in "UST":
        return (np.strings.str_len(labels) == 0) | np.strings.isspace(labels)
    return labels != labels


def _mixed_order(label: Any) -> tuple[str, Any]:
    return ("", label) if isinstance(label, numbers.Real) else (type(label).__name__, str(label))


def encode(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The distinct labels from lowest to highest, and each label's place among them.

    Where labels cannot be compared, numbers come first, then the rest by type name and text.
    """
    if labels.dtype.kind in "biu" and labels.size and labels.min() >= 0 and labels.max() < 1 << 16:
        small = labels.astype(np.intp, copy=False)
        used = np.bincount(small.ravel()) > 0
        (names,) = used.nonzero()
        is_dense = len(names) == len(used)
        return names.astype(labels.dtype), small.copy() if is_dense else (used.cumsum() - 1)[small]
    if labels.dtype.kind in "US":  # looking labels up among a few beats sorting them all
        ordered = np.unique(labels)
        return ordered, np.searchsorted(ordered, labels)
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    distinct = list(dict.fromkeys(labels.flat))
    try:
        distinct = sorted(distinct)
    except TypeError:
        distinct.sort(key=_mixed_order)
    places = {label: place for place, label in enumerate(distinct)}
    codes = np.fromiter(map(places.__getitem__, labels.flat), np.int64, labels.size)
    return np.fromiter(distinct, object, len(distinct)), codes.reshape(labels.shape)
