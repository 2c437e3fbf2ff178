"""Search on a Dask cluster. Dask is an extra, and loads only when a name here needs it."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.distributed.sharded import ShardedIndex, map_neighbors

__all__ = ["ShardedIndex", "is_dask", "map_neighbors"]


def is_dask(values: Any) -> bool:
    module = sys.modules.get("dask.array")  # nobody holds a Dask array without importing it
    return module is not None and isinstance(values, module.Array)


def in_step(X: Any, y: Any) -> tuple[Any, Any]:
    """Rows and targets whose orders match, even if both are yet to be computed by Dask."""
    if not (hasattr(X, "__dask_graph__") and hasattr(y, "__dask_graph__")):
        return X, y
    from nearkin.distributed.together import together

    return together(X, y)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'nearkin.distributed' has no attribute {name!r}")
    try:
        import_module("dask.array")
    except ImportError as error:
        raise ImportError(
            f'{name} needs Dask: run pip install "dask[array,distributed]"'
        ) from error
    return getattr(import_module("nearkin.distributed.sharded"), name)
