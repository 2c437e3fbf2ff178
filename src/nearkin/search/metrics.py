"""Metric names, as users spell them."""

import math
import numbers
from typing import NamedTuple

NAMES = ("euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "hamming", "haversine")
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Metric(NamedTuple):
    """A metric under its one name. `p` matters only to minkowski."""

    name: str
    p: float = 2.0


def resolve(metric: str, p: float = 2) -> Metric:
    name = ALIASES.get(metric, metric) if isinstance(metric, str) else None
    if name not in NAMES:
        raise ValueError(f"unknown metric {metric!r}: choose one of {', '.join(NAMES)}")
    if name != "minkowski":
        return Metric(name)
    if not isinstance(p, numbers.Real) or not float(p) > 0:
        raise ValueError(f"p is {p!r}: the minkowski metric needs a number above 0")
    return Metric(_NAMED_POWERS[p]) if p in _NAMED_POWERS else Metric(name, float(p))
