"""All that is taken from scikit-learn's private modules.

They let its functions recognise our estimators as neighbours estimators, and word errors alike.
"""

from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

__all__ = [
    "Interval",
    "KNeighborsMixin",
    "RadiusNeighborsMixin",
    "StrOptions",
    "validate_parameter_constraints",
]
