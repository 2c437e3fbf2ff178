"""`create()`, `insert()` and `LTE()`."""

from typing import Any

import numpy as np
import polars as pl

from nearkin.graph import columns
from nearkin.graph.columns import Place
from nearkin.graph.nodes import Batch, Nodes, Schema
from nearkin.graph.uql import syntax, values
from nearkin.graph.uql.expressions import constant
from nearkin.graph.uql.scope import Bindings, Scope
from nearkin.graph.uql.syntax import Tree, error, name_of

_ONE = range(1, 2)


def _schemas(nodes: Nodes, tree: Tree) -> list[Schema]:
    if tree.data != "schema":
        raise error(tree, "expected a schema, such as @image")
    token = tree.children[1]
    with syntax.located(tree):
        return list(nodes.schemas.values()) if token == "*" else [nodes.schema(name_of(token))]


def text_of(scope: Scope, tree: Tree, subject: str) -> str:
    text = constant(scope, tree, subject)
    if not isinstance(text, str) or not text:
        raise error(tree, f"{subject} is {text!r:.60}: give some text in quotes")
    return text


def create(scope: Scope, *methods: Tree) -> None:
    script = scope.script
    for method in methods:
        counts = {"node_schema": range(1, 3), "node_property": range(2, 5)}
        kind, arguments = syntax.method(method, "create()", counts)
        with syntax.located(method.children[0]):
            if kind == "node_schema":
                script.nodes = script.nodes.with_schema(text_of(scope, arguments[0], "the name"))
                continue
            name = text_of(scope, arguments[1], "the name")
            dtype = _type(scope, arguments[2]) if len(arguments) > 2 else pl.String()
            for schema in _schemas(script.nodes, arguments[0]):
                if name in schema.properties:
                    raise ValueError(f"schema {schema.name!r} already has the property {name!r}")
                empty = columns.nulls(len(schema.positions), dtype)
                script.nodes = script.nodes.with_column(schema, name, empty)


def _type(scope: Scope, tree: Tree) -> pl.DataType:
    name = name_of(tree.children[0]) if tree.data == "name" else text_of(scope, tree, "the type")
    with syntax.located(tree):
        return columns.named_type(name)


def lte(scope: Scope, *methods: Tree) -> None:
    """Ultipa loads a property into memory here. Ours are all there already."""
    for method in methods:
        _, (argument,) = syntax.method(method, "LTE()", {"node_property": _ONE})
        names = syntax.schema_property(argument)
        if names is None:
            raise error(argument, "expected a property, such as @image.d1")
        with syntax.located(argument):
            if names[0] == "*":
                scope.script.nodes.check_property(names[1])
            else:
                scope.script.nodes.schema(names[0]).column(names[1])


def insert(scope: Scope, *parts: Tree) -> None:
    *methods, aliases = parts
    script = scope.script
    _, (target,) = syntax.method(methods[0], "insert()", {"into": _ONE})
    if len(methods) != 2:
        raise error(methods[-1], "expected insert().into(@schema).nodes(...) and nothing more")
    _, (given,) = syntax.method(methods[1], "insert().into()", {"nodes": _ONE})
    if target.data == "schema" and target.children[1] == "*":
        raise error(target, "nodes go into one schema: name it")
    (schema,) = _schemas(script.nodes, target)

    dtypes: dict[str, pl.DataType] = {"_id": pl.String(), "_uuid": pl.UInt64()}
    dtypes |= {name: column.dtype for name, column in schema.properties.items()}
    known, maps = list(dtypes), given.children if given.data == "list" else [given]
    rows = [syntax.fields(each, known, "property") for each in maps]
    made = {name: _column(scope, rows, name, dtype) for name, dtype in dtypes.items()}
    ids, uuids, start = made.pop("_id"), made.pop("_uuid"), len(script.nodes)
    if (ids == "").any():
        raise error(rows[ids.index_of("") or 0]["_id"], "an _id cannot be empty: leave it out")
    added = Schema(schema.name, np.arange(len(rows)), made)
    script.nodes = script.nodes.with_nodes(Batch(ids, uuids, [added], _place(len(rows))))
    for alias in syntax.aliases(aliases, 1):
        new = values.as_nodes(start + added.positions)
        scope.replace(None, Bindings(np.zeros(len(rows), np.int64), {alias: new}))


def _place(count: int, name: str | None = None) -> Place:
    return lambda row: f"node {row + 1} of {count}" + (f", property {name!r}" if name else "")


def _column(scope: Scope, rows: list[dict[str, Tree]], name: str, dtype: pl.DataType) -> pl.Series:
    place, inner = _place(len(rows), name), columns.element_type(dtype)
    is_list = isinstance(dtype, pl.List)
    wanted: type = {pl.String(): str, pl.Boolean(): bool}.get(
        inner, float if inner.is_float() else int
    )

    def scalar(value: Any) -> Any:
        if value is None or type(value) is wanted:
            return value
        if (wanted, type(value)) == (float, int) or (
            (wanted, type(value)) == (int, float) and value.is_integer() and abs(value) < 2**64
        ):
            return wanted(value)
        raise TypeError

    cells = []
    for number, row in enumerate(rows):
        value = constant(scope, row[name], name) if name in row else None
        try:
            if is_list and not isinstance(value, list | None):
                raise TypeError
            cells.append(
                list(map(scalar, value)) if is_list and value is not None else scalar(value)
            )
        except TypeError:
            raise error(row[name], str(columns.misfit(place(number), value, dtype))) from None
    wide = {int: pl.Int128(), float: pl.Float64()}.get(wanted, inner)
    return columns.convert(pl.Series(cells, dtype=pl.List(wide) if is_list else wide), dtype, place)
