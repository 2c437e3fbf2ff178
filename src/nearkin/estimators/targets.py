"""scikit-learn's rules for y."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from nearkin.predict.growth import Addition
from nearkin.predict.targets import Labels, Targets, encode


def as_numbers(y: NDArray[Any]) -> NDArray[Any]:
    values = y.astype(y.dtype if y.dtype.kind in "biuf" else np.float64)
    if not np.isfinite(values).all():
        raise ValueError("Input y contains NaN or infinity: fill those in or drop their rows")
    return values


def labels_of(y: NDArray[Any]) -> list[Labels]:
    """For each column of y."""
    outputs = [Labels.of(*encode(column)) for column in _columns(y)]
    for output in outputs:
        _check_discrete(output.names)
    if len(outputs[0].names) > len(y) // 2 > 9:
        check_classification_targets(y)  # for its warning that y looks like a regression's
    return outputs


def more_quantities(earlier: list[Targets], y: NDArray[Any]) -> Addition:
    if y.shape[1:] != (shape := earlier[0].values.shape)[1:]:
        raise ValueError(
            f"y has shape {y.shape} but earlier targets had shape {shape}: give the same outputs"
        )
    return Addition([as_numbers(y)])


def more_labels(earlier: list[Any], y: NDArray[Any], classes: Any) -> Addition:
    columns = [column.copy() for column in _checked(earlier, _columns(y), "y")]
    return Addition(columns, declared(earlier, classes))


def declared(earlier: list[Labels], classes: Any) -> list[NDArray[Any]] | None:
    """The `classes` of `partial_fit`, unless all are known: callers often repeat them."""
    if classes is None:
        return None
    each = classes if len(earlier) > 1 else [classes]
    names = _checked(earlier, [np.array(one).ravel() for one in each], "classes")
    is_known = all(np.isin(new, old.names).all() for new, old in zip(names, earlier, strict=True))
    return None if is_known else names


def _checked(earlier: list[Labels], columns: list[NDArray[Any]], name: str) -> list[NDArray[Any]]:
    if len(columns) != len(earlier):
        raise ValueError(
            f"{name} has {len(columns)} outputs but earlier labels had {len(earlier)}: "
            "give the same outputs"
        )
    for column, output in zip(columns, earlier, strict=True):
        _check_discrete(column)
        if _family(column) != _family(output.names):
            raise ValueError(
                f"{name} holds {column.dtype} but earlier labels were {output.names.dtype}: "
                "give labels of one type"
            )
    return columns


def with_outlier(labels: Labels, outlier: Any) -> tuple[NDArray[Any], int]:
    """The labels' names, followed by `outlier` if it is new, and its place among them."""
    names, extra = labels.names, np.asarray(outlier)
    if extra.ndim:
        raise TypeError(
            f"The outlier_label of classes {names} is supposed to be a scalar, got {outlier}: "
            "give one label for each output"
        )
    is_alike = names.dtype == object or _family(extra) == _family(names)
    if is_alike and len(known := np.flatnonzero(names == extra)):
        return names, int(known[0])
    if is_alike:
        both = np.append(names, extra)
        if {both.dtype.kind, names.dtype.kind} in ({names.dtype.kind}, {"i", "u"}):
            return both, len(names)
    raise TypeError(
        f"The dtype of outlier_label {outlier} is inconsistent with classes {names} in y: "
        "give a label of their type"
    )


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
