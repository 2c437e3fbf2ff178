"""`create()`, `insert()` and `LTE()`."""

import numpy as np
import polars as pl

from nearkin.graph import columns
from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import Nodes, Schema
from nearkin.graph.uql import syntax, values
from nearkin.graph.uql.expressions import constant
from nearkin.graph.uql.inserts import KEY_TYPES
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
                    raise GraphError(f"schema {schema.name!r} already has the property {name!r}")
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
    (schema,) = _schemas(script.inserts.before, target)

    known = [*KEY_TYPES, *schema.properties]
    maps = given.children if given.data == "list" else [given]
    trees = [syntax.fields(each, known, "property") for each in maps]
    rows = [{name: constant(scope, tree, name) for name, tree in row.items()} for row in trees]
    start = script.inserts.add(schema, maps, rows)
    for alias in syntax.aliases(aliases, 1):
        new = values.as_nodes(start + np.arange(len(rows)))
        scope.replace(None, Bindings(np.zeros(len(rows), np.int64), {alias: new}))
