"""Checks on what goes into a saved model and on what comes out of one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def as_data(value: Any, name: str) -> Any:
    """A parameter in plain containers, unless it holds code."""
    if callable(value) or isinstance(value, DistanceMetric | np.random.RandomState):
        raise ValueError(
            f"cannot save a model whose {name} is {value!r}: a saved model holds data and never "
            f"code. Give {name} as a name or a number, or use pickle"
        )
    if isinstance(value, Mapping):
        return {key: as_data(each, name) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        items = [as_data(each, name) for each in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value
