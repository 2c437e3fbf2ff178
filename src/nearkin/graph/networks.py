"""From a NetworkX graph to frames, and from nodes back to a NetworkX graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.cells import from_values
from nearkin.graph import columns
from nearkin.graph.nodes import Nodes
from nearkin.graph.originals import Originals


def frames(network: Any) -> tuple[pl.DataFrame, list[tuple[str, str]], dict[str, list[Any]]]:
    """The nodes, the edges, and each attribute's values as they were."""
    if not hasattr(network, "adjacency"):
        raise TypeError(f"{type(network).__name__} is not a NetworkX graph")
    attributes = dict(network.nodes(data=True))
    ids = {key: str(own.get("_id", key)) for key, own in attributes.items()}
    names = {name: None for own in attributes.values() for name in own if name != "_id"}
    given = {str(name): [own.get(name) for own in attributes.values()] for name in names}
    properties = {name: _attribute(values) for name, values in given.items()}
    nodes = columns.frame({"_id": pl.Series(list(ids.values()), dtype=pl.String)} | properties)
    return nodes, [(ids[source], ids[target]) for source, target in network.edges()], given


def _attribute(values: list[Any]) -> pl.Series:
    given = [value for value in values if value is not None]
    is_lists = all(isinstance(value, list | tuple) for value in given)
    if is_lists and {type(item) for value in given for item in value} == {str}:
        return pl.Series(values, dtype=pl.List(pl.String))
    return from_values("", values)


def build(nodes: Nodes, original: Any, originals: Originals) -> Any:
    """`original` is the NetworkX graph that the first of the nodes came from, or None.

    Its attributes are kept as the objects that they were, but where a prediction has replaced one.
    """
    if original is None:
        network = _empty(has_repeats=len(np.unique(nodes.edges, axis=0)) < len(nodes.edges))
    else:
        network = original.copy()
    keys = list(network)
    for schema in nodes.schemas.values():
        for name, rows in schema.guessed.items():
            rows = rows[schema.positions[rows] < len(keys)]
            labels = originals.values(name, schema.properties[name].gather(rows).to_list())
            for position, label in zip(schema.positions[rows].tolist(), labels, strict=True):
                network.nodes[keys[position]][name] = label
    for key, attributes in _attributes(nodes, len(keys)):
        if key in network:
            raise ValueError(
                f"the inserted node {key!r} has the key of another node of the NetworkX graph: "
                "give it another _id"
            )
        network.add_nodes_from([(key, attributes)])
    if original is None:
        ends = (nodes.values("_id", positions).to_list() for positions in nodes.edges.T)
        network.add_edges_from(zip(*ends, strict=True))
    return network


def _empty(*, has_repeats: bool) -> Any:
    try:
        import networkx
    except ImportError:
        raise ImportError("to_networkx needs NetworkX: pip install networkx") from None
    return networkx.MultiDiGraph() if has_repeats else networkx.DiGraph()


def _attributes(nodes: Nodes, start: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """The `_id` of each node from a position on, and all else about it that is not null."""
    found: dict[int, dict[str, Any]] = {}
    for schema in nodes.schemas.values():
        first = int(np.searchsorted(schema.positions, start))
        positions = schema.positions[first:]
        own = {name: values.slice(first) for name, values in schema.properties.items()}
        records = columns.frame(nodes.records(positions, []) | own).iter_rows(named=True)
        found.update(zip(positions.tolist(), records, strict=True))
    for _, record in sorted(found.items()):
        yield record.pop("_id"), {name: each for name, each in record.items() if each is not None}
