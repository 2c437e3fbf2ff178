"""Frames of nodes and edges that are in memory: as `exports` loads them, and back in pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import from_values
from nearkin.files.frames import for_pandas
from nearkin.files.names import match_name
from nearkin.graph import columns
from nearkin.graph.columns import Numbers


def with_index(frame: Any, id_column: str | None) -> tuple[Any, str | None]:
    """A pandas index gives the `_id`s if it has a name, holds text, or does not just count."""
    index: Any = getattr(frame, "index", None)
    if not hasattr(frame, "reset_index") or index.nlevels > 1:
        return frame, id_column
    name = "_id" if index.name is None else index.name
    is_count = index.dtype.kind != "O" and (
        not index.is_unique
        or index.dtype.kind not in "iu"
        or np.array_equal(index, np.arange(len(index)))
    )
    has_ids = id_column or (index.dtype.kind != "O" and match_name("id", map(str, frame.columns)))
    if name in frame.columns or (index.name is None and (has_ids or is_count)):
        return frame, id_column
    return frame.reset_index(names=name), id_column or str(name)


def edge_frame(edges: Any) -> Any:
    if isinstance(edges, Mapping) or hasattr(edges, "columns"):
        return edges
    if isinstance(edges, np.ndarray) and edges.dtype != object and edges.shape[1:] == (2,):
        return pl.DataFrame({"source": edges[:, 0], "target": edges[:, 1]})
    pairs = list(edges)
    if not all(isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2 for pair in pairs):
        raise ValueError("edges must be pairs of _ids, or a frame with columns source and target")
    sources, targets = (from_values("", [pair[end] for pair in pairs]) for end in (0, 1))
    return columns.frame({"source": sources, "target": targets})


def to_pandas(frame: pl.DataFrame) -> Any:
    """Through Arrow, which keeps time zones and categories."""
    import pandas as pd

    def converted(column: pl.Series) -> Any:
        is_whole = column.dtype.is_integer() or column.dtype == pl.Boolean
        return for_pandas(column) if is_whole else column.to_pandas()

    return pd.DataFrame({name: converted(each) for name, each in columns.unnamed(frame).items()})


def indexed(frame: Any, index: Any, positions: Numbers) -> Any:
    """A pandas frame of the nodes at `positions`, each under the label of the row that it was.

    A node that was inserted since is under its `_id`.
    """
    import pandas as pd

    is_new = positions >= len(index)
    if is_new.any():
        places = np.where(is_new, len(index) + np.cumsum(is_new) - 1, positions)
        labels = index.to_flat_index().append(pd.Index(frame["_id"][is_new])).take(places)
    else:
        labels = index.take(positions)
    # pandas refuses to group or merge by a name that both a column and the index have.
    return frame.set_axis(labels.set_names([None if n in frame else n for n in labels.names]))
