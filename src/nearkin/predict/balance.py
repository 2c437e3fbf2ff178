"""Class weights: how much each class's neighbours count in a vote."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.predict.vote import DEFAULT_TEMPERATURE, Weighting, weigh

ClassWeight: TypeAlias = str | Mapping[Any, float] | None


def weights_of_classes(
    class_weight: ClassWeight, labels: NDArray[Any], counts: NDArray[np.integer]
) -> NDArray[np.float64] | None:
    """A weight for each of the distinct `labels`, which have `counts` rows; None if not weighted.

    "balanced" gives every class the same total weight. A mapping names labels, and those that it
    leaves out weigh 1.
    """
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        return counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f'class_weight is {class_weight!r}: give "balanced", or a dict from labels to weights'
        )
    for label, weight in class_weight.items():
        if not isinstance(weight, numbers.Real) or not 0 < float(weight) < math.inf:
            raise ValueError(
                f"class_weight gives {label!r} the weight {weight!r}: give a finite number above 0"
            )
    return np.array([class_weight.get(label, 1) for label in labels.tolist()], np.float64)


def weigh_neighbors(
    distances: NDArray[np.float64],
    classes: NDArray[np.integer],
    weights: Weighting,
    class_weights: NDArray[np.float64] | None = None,
    temperature: float = DEFAULT_TEMPERATURE,
) -> NDArray[np.float64] | None:
    """Each neighbour's weight for its distance times that of its class; None if all are equal."""
    by_distance = weigh(distances, weights, temperature)
    if class_weights is None:
        return by_distance
    return class_weights[classes] if by_distance is None else by_distance * class_weights[classes]
