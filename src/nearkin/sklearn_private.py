"""All that is taken from scikit-learn's private modules.

They recognise neighbours estimators, word errors as it does, and parse ARFF: SciPy's parser takes
neither text nor sparse rows, and liac-arff, which scikit-learn bundles, has no wheel of its own.
"""

from sklearn.externals import _arff as arff
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

__all__ = [
    "Interval",
    "KNeighborsMixin",
    "RadiusNeighborsMixin",
    "StrOptions",
    "arff",
    "validate_parameter_constraints",
]
