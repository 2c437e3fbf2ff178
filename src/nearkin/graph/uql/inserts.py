"""The nodes of consecutive `insert` statements, which wait to be stored together.

Storing nodes copies the graph's columns, so storing each statement by itself would take time
quadratic in their number.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.graph import columns
from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import Batch, Nodes, Schema
from nearkin.graph.uql import syntax
from nearkin.graph.uql.syntax import Tree, error

KEY_TYPES: dict[str, pl.DataType] = {"_id": pl.String(), "_uuid": pl.UInt64()}


class _Waiting(NamedTuple):
    values: dict[str, Any]
    tree: Tree  # its `{key: value, ...}`
    place: str  # among the nodes of its statement

    def where(self, name: str) -> Tree:
        return syntax.fields(self.tree)[name]


class Inserts:
    def __init__(self, nodes: Nodes) -> None:
        self.before = nodes  # without those that wait
        self._waiting: list[_Waiting] = []
        self._by_schema: dict[str, list[int]] = {}  # places in `_waiting`

    def add(self, schema: Schema, trees: list[Tree], rows: list[dict[str, Any]]) -> int:
        """Take one statement's nodes, and give the position that the first will have."""
        first = len(self._waiting)
        for number, (tree, row) in enumerate(zip(trees, rows, strict=True), 1):
            node = _Waiting(row, tree, f"node {number} of {len(rows)}")
            if row.get("_id") == "":
                raise error(node.where("_id"), "an _id cannot be empty: leave it out")
            self._waiting.append(node)
        self._by_schema.setdefault(schema.name, []).extend(range(first, len(self._waiting)))
        return len(self.before) + first

    def stored(self) -> Nodes:
        if not (waiting := self._waiting):
            return self.before
        ids, uuids = (_column(waiting, name, dtype) for name, dtype in KEY_TYPES.items())
        schemas = []
        for schema, places in self._by_schema.items():
            own = [waiting[place] for place in places]
            properties = {
                name: _column(own, name, values.dtype)
                for name, values in self.before.schemas[schema].properties.items()
            }
            schemas.append(Schema(schema, np.array(places, np.int64), properties))
        try:
            nodes = self.before.with_nodes(Batch(ids, uuids, schemas, lambda at: waiting[at].place))
        except GraphError as refusal:
            raise error(waiting[refusal.row or 0].tree, str(refusal)) from refusal
        self.before, self._waiting, self._by_schema = nodes, [], {}
        return nodes


def _column(nodes: list[_Waiting], name: str, dtype: pl.DataType) -> pl.Series:
    inner, is_list = columns.element_type(dtype), isinstance(dtype, pl.List)
    wanted: type = {pl.String(): str, pl.Boolean(): bool}.get(
        inner, float if inner.is_float() else int
    )

    def fits(value: Any) -> bool:
        if (wanted, type(value)) == (int, float):
            return value.is_integer() and abs(value) < 2**64
        return value is None or type(value) is wanted or (wanted, type(value)) == (float, int)

    def place(row: int) -> str:
        return f"{nodes[row].place}, property {name!r}"

    cells: list[Any] = []
    for row, node in enumerate(nodes):
        value = node.values.get(name)
        if value is None:
            cells.append(None)
        elif is_list and isinstance(value, list) and all(map(fits, value)):
            cells.append([None if item is None else wanted(item) for item in value])
        elif not is_list and fits(value):
            cells.append(wanted(value))
        else:
            raise error(node.where(name), columns.misfit(place(row), value, dtype))
    wide = {int: pl.Int128(), float: pl.Float64()}.get(wanted, inner)
    try:
        values = pl.Series(cells, dtype=pl.List(wide) if is_list else wide)
        return columns.convert(values, dtype, place)
    except GraphError as refusal:
        raise error(nodes[refusal.row or 0].where(name), str(refusal)) from refusal
