"""Metrics: their names, as users spell them, and the geometry that strategies go by."""

import enum
import math
import numbers
from typing import NamedTuple


class Norm(enum.IntEnum):
    """How the gaps in each column make up a distance."""

    SQUARES = 0
    SUM = 1
    PEAK = 2
    POWER = 3  # the metric's `p`


class Space(enum.Enum):
    """Where a row lies when its norm is taken."""

    PLAIN = enum.auto()
    DIRECTION = enum.auto()  # its unit vector; the distance is half the squared chord
    GLOBE = enum.auto()  # its place on the unit sphere; the distance is the chord's arc
    CELLS = enum.auto()  # nowhere: all that counts is whether two cells are equal
    SETS = enum.auto()  # nowhere: all that counts is which cells are not zero


class Geometry(NamedTuple):
    space: Space
    norm: Norm | None

    @property
    def is_angular(self) -> bool:
        return self.space in (Space.DIRECTION, Space.GLOBE)

    @property
    def is_discrete(self) -> bool:
        return self.norm is None

    @property
    def has_dot_products(self) -> bool:
        """Whether distances follow from lengths and dot products of the rows' own columns."""
        return self.norm is Norm.SQUARES and self.space is not Space.GLOBE

    @property
    def is_transcendental(self) -> bool:
        return self.norm is Norm.POWER or self.space is Space.GLOBE


_GEOMETRIES = {
    "euclidean": Geometry(Space.PLAIN, Norm.SQUARES),
    "cosine": Geometry(Space.DIRECTION, Norm.SQUARES),
    "manhattan": Geometry(Space.PLAIN, Norm.SUM),
    "chebyshev": Geometry(Space.PLAIN, Norm.PEAK),
    "minkowski": Geometry(Space.PLAIN, Norm.POWER),
    "hamming": Geometry(Space.CELLS, None),
    "jaccard": Geometry(Space.SETS, None),
    "haversine": Geometry(Space.GLOBE, Norm.SQUARES),
}
NAMES = tuple(_GEOMETRIES)
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Metric(NamedTuple):
    """A metric under its one name. `p` matters only to minkowski."""

    name: str
    p: float = 2.0

    @property
    def geometry(self) -> Geometry:
        return _GEOMETRIES[self.name]


_WITHOUT_POWER = {name: Metric(name) for name in NAMES if _GEOMETRIES[name].norm is not Norm.POWER}


def resolve(metric: str, p: float = 2) -> Metric:
    name = ALIASES.get(metric, metric) if isinstance(metric, str) else None
    if name not in NAMES:
        raise ValueError(f"unknown metric {metric!r}: choose one of {', '.join(NAMES)}")
    if name in _WITHOUT_POWER:
        return _WITHOUT_POWER[name]
    if not isinstance(p, numbers.Real) or not float(p) > 0:
        raise ValueError(f"p is {p!r}: the minkowski metric needs a number above 0")
    return Metric(_NAMED_POWERS[p]) if p in _NAMED_POWERS else Metric(name, float(p))
