"""Exact k-nearest-neighbour classification for arrays, tables and graph nodes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin import environment as environment

if TYPE_CHECKING:
    from nearkin import distributed as distributed
    from nearkin import files as files
    from nearkin.estimators import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin.estimators import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators import LearnedNeighborsClassifier as LearnedNeighborsClassifier
    from nearkin.estimators import LearnedNeighborsRegressor as LearnedNeighborsRegressor
    from nearkin.estimators import NearestNeighbors as NearestNeighbors
    from nearkin.estimators import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin.estimators import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.estimators import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearkin.graph import Graph as Graph
    from nearkin.messages import NearkinWarning as NearkinWarning
    from nearkin.predict.knn import knn as knn
    from nearkin.search.index import Index as Index
    from nearkin.search.pairwise import euclidean_distance as euclidean_distance
    from nearkin.search.results import Neighbors as Neighbors
    from nearkin.storage import load as load
    from nearkin.storage import save as save
    from nearkin.tables import TableClassifier as TableClassifier
    from nearkin.tables import TableRegressor as TableRegressor

# Names load on first use, so that `import nearkin` pays for no library that a program leaves alone.
_HOMES = {
    "Graph": "graph",
    "Index": "search.index",
    "KNeighborsClassifier": "estimators",
    "KNeighborsClassifierCV": "estimators",
    "KNeighborsRegressor": "estimators",
    "KNeighborsTransformer": "estimators",
    "LearnedNeighborsClassifier": "estimators",
    "LearnedNeighborsRegressor": "estimators",
    "NearkinWarning": "messages",
    "NearestNeighbors": "estimators",
    "Neighbors": "search.results",
    "RadiusNeighborsClassifier": "estimators",
    "RadiusNeighborsRegressor": "estimators",
    "RadiusNeighborsTransformer": "estimators",
    "TableClassifier": "tables",
    "TableRegressor": "tables",
    "euclidean_distance": "search.pairwise",
    "knn": "predict.knn",
    "load": "storage",
    "save": "storage",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("distributed", "files", "report"):
        return import_module(f"nearkin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
