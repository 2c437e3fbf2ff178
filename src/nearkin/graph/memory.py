"""Nodes and edges that are in memory already, as frames that `exports` can load."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import from_values
from nearkin.files.names import match_name
from nearkin.graph import columns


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


def network_frames(network: Any) -> tuple[pl.DataFrame, list[tuple[str, str]]]:
    if not hasattr(network, "adjacency"):
        raise TypeError(f"{type(network).__name__} is not a NetworkX graph")
    attributes = dict(network.nodes(data=True))
    ids = {key: str(own.get("_id", key)) for key, own in attributes.items()}
    names = {name: None for own in attributes.values() for name in own if name != "_id"}
    properties = {
        str(name): _attribute([own.get(name) for own in attributes.values()]) for name in names
    }
    nodes = columns.frame({"_id": pl.Series(list(ids.values()), dtype=pl.String)} | properties)
    return nodes, [(ids[source], ids[target]) for source, target in network.edges()]


def _attribute(values: list[Any]) -> pl.Series:
    given = [value for value in values if value is not None]
    is_lists = all(isinstance(value, list | tuple) for value in given)
    if is_lists and {type(item) for value in given for item in value} == {str}:
        return pl.Series(values, dtype=pl.List(pl.String))
    return from_values("", values)
