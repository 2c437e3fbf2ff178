"""The `weights` and `temperature` parameters of the classifiers and the regressor."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from nearkin.predict.vote import WEIGHTINGS

CONSTRAINTS: dict[str, list[Any]] = {
    "weights": [StrOptions(set(WEIGHTINGS)), callable, None],
    "temperature": [Interval(numbers.Real, 0, None, closed="neither")],
}


def usable(weights: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
    """The neighbours' weights, unless they leave some prediction undefined."""
    if weights is None or 0 < weights.min(initial=1) <= weights.max(initial=1) < np.inf:
        return weights
    if not weights.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    if np.isnan(weights).any():
        raise ValueError(
            f"a neighbour of row {np.isnan(weights).any(axis=1).argmax()} has a weight of NaN: "
            "check the weights function, and that the metric is defined for that row"
        )
    infinite = np.isposinf(weights)  # as from 1 / distance: exact matches take the whole vote
    return np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
