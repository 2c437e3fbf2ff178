"""Labels of any type, and the integer classes that stand for them in a vote."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_labels(values: Any, name: str) -> NDArray[Any]:
    """A 1-D array that keeps each label as it is: NumPy alone would turn [1, "a"] into text."""
    if isinstance(values, list | tuple):
        kinds = set(map(type, values))
        kind = kinds.pop() if len(kinds) == 1 else object
        small_integers = kind is int and min(values) >= -(2**63) and max(values) < 2**63
        if small_integers or kind in (bool, float, str, list) or issubclass(kind, np.generic):
            labels = np.array(values)
        else:
            labels = np.fromiter(values, object, len(values))
    else:
        labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        return labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} has shape {labels.shape}: give one label for each row")
    return labels


def _is_blank(label: Any) -> bool:
    same = label == label  # false for NaN, and neither true nor false for pandas' NA
    return label is None or not (same is True or same is np.True_) or label == ""


def blank(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Which labels are missing: None, NaN, NaT or empty text."""
    if labels.dtype == object:
        return np.frompyfunc(_is_blank, 1, 1)(labels).astype(bool)
    if labels.dtype.kind in "UST":
        return np.strings.str_len(labels) == 0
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
        return np.flatnonzero(used).astype(labels.dtype), (np.cumsum(used) - 1)[small]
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
