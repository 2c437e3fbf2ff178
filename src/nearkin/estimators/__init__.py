"""scikit-learn's neighbours estimators, over `Index` and the one vote."""

from nearkin.estimators.classifier import KNeighborsClassifier
from nearkin.estimators.learned import LearnedNeighborsClassifier, LearnedNeighborsRegressor
from nearkin.estimators.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from nearkin.estimators.regressor import KNeighborsRegressor
from nearkin.estimators.selection import KNeighborsClassifierCV
from nearkin.estimators.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LearnedNeighborsClassifier",
    "LearnedNeighborsRegressor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]
