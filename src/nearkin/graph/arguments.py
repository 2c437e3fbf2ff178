"""From the arguments of `Graph`'s questions to a schema, rows of it, and what to compare."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.graph import columns, voters
from nearkin.graph.columns import Numbers
from nearkin.graph.nodes import Nodes, Schema
from nearkin.graph.voters import Comparison
from nearkin.search.metrics import resolve

MAX_HOPS = 100


def comparison(
    nodes: Nodes,
    properties: str | Sequence[str] | None,
    label: str | None,
    metric: str,
    p: float,
    hops: int,
    schema: str | None = None,
) -> tuple[str | None, Comparison]:
    """The schema that is named, if any, and what to compare."""
    if label is None:
        raise TypeError('no label is given: name the property to predict, as in label="type"')
    if isinstance(hops, bool) or not isinstance(hops, numbers.Integral):
        raise TypeError(f"hops is {hops!r}: give a whole number of steps, such as 2")
    if not 0 <= int(hops) <= MAX_HOPS:
        raise ValueError(f"hops is {hops}: give a number from 0 to {MAX_HOPS}")
    if properties is None:
        named, name = voters.split_name(nodes, label)
        settings = Comparison((), name)
    else:
        names = [properties] if isinstance(properties, str) else list(properties)
        named, settings = voters.resolve_names(nodes, names, label)
    if schema is not None and named not in (None, nodes.schema(schema).name):
        raise ValueError(f"schema is {schema!r} but the properties are of {named!r}")
    return schema or named, settings._replace(metric=resolve(metric, p), hops=int(hops))


def targets(
    nodes: Nodes, keys: Iterable[str | int] | None, named: str | None, settings: Comparison
) -> tuple[Schema, Numbers]:
    """The schema to classify in, and the rows of it that were asked for."""
    if keys is None:
        schema = schema_having(nodes, named, settings)
        return schema, np.flatnonzero(~voters.labelled(schema, settings.label))
    parts = list(nodes.by_schema(_positions(nodes, keys)))
    if not parts:
        return schema_having(nodes, named, settings), np.empty(0, np.int64)
    schema, _, rows = parts[0]
    if len(parts) > 1:
        raise ValueError(
            f"the nodes mix the schemas {schema.name!r} and {parts[1][0].name!r}: "
            "classify one schema at a time"
        )
    voters.check_schema(nodes, schema, rows[0], named)
    return schema, rows


def _positions(nodes: Nodes, keys: Any) -> Numbers:
    if isinstance(keys, str | numbers.Integral):
        keys = [keys]
    if not isinstance(keys, pl.Series) and hasattr(keys, "dtype"):
        keys = np.asarray(keys)
    if isinstance(keys, pl.Series) or (isinstance(keys, np.ndarray) and keys.dtype.kind in "iuU"):
        keys = columns.as_property(pl.Series(keys), "nodes")
        if not (keys.dtype.is_integer() and (keys < 0).any()):
            return nodes.locate(keys)
    keys = list(keys)
    kinds = set(map(type, keys))
    if kinds == {str} or (kinds == {int} and min(keys) >= 0 and max(keys) < 2**64):
        return nodes.locate(pl.Series(keys, dtype=pl.String if str in kinds else pl.UInt64))
    return np.array([nodes.position(key) for key in keys], np.int64)


def schema_having(nodes: Nodes, named: str | None, settings: Comparison) -> Schema:
    if named is not None:
        return nodes.schema(named)
    if not nodes.schemas:
        raise ValueError("the graph has no nodes: read or insert some first")
    wanted = {*settings.properties, settings.label}
    fitting = [each for each in nodes.schemas.values() if wanted <= each.properties.keys()]
    if len(fitting) > 1:
        raise ValueError(
            f"the schemas {fitting[0].name!r} and {fitting[1].name!r} both have these properties: "
            "choose one with schema="
        )
    # Where none fits, the closest is the one whose error says most.
    return max(nodes.schemas.values(), key=lambda each: len(wanted & each.properties.keys()))
