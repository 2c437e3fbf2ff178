"""`find().nodes(...)`. A filter that mentions an alias runs once for each of that alias's rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearkin.graph import columns
from nearkin.graph.columns import Numbers
from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import SYSTEM_PROPERTIES, Schema
from nearkin.graph.uql import syntax, values
from nearkin.graph.uql.expressions import Evaluator, constant, leaves, uses
from nearkin.graph.uql.scope import Bindings, Scope, check_size, matches, ranks
from nearkin.graph.uql.syntax import Tree, error, name_of

MAX_PAIRS = 2_000_000_000  # of an alias's row and a node, to test one by one
_BLOCK_PAIRS = 1 << 21


class _Filter(Evaluator):
    """Each row of the table has a node beside it, whose properties need no alias."""

    def __init__(self, scope: Scope, table: Bindings, schema: Schema, rows: Numbers) -> None:
        super().__init__(scope, table)
        self._own, self._rows = schema, rows
        self._foreign = False  # whether the comparison at hand names another schema's property

    def _name(self, token: str) -> pl.Series:
        name = name_of(token)
        return super()._name(token) if name in self.scope.aliases() else self._property(name)

    def _property(self, name: str) -> pl.Series:
        if name in SYSTEM_PROPERTIES:
            return self.nodes.values(name, self._own.positions[self._rows])
        if name in self._own.properties:
            return columns.take(self._own.properties[name], self._rows)
        self.nodes.check_property(name)
        return columns.nulls(1)

    def _is_own(self, token: str) -> bool:
        return token == "*" or self.nodes.schema(name_of(token)).name == self._own.name

    def _schema(self, *tokens: str) -> pl.Series:
        return values.literal(self._is_own(tokens[1]))

    def _access(self, subject: Tree, *steps: Tree) -> pl.Series:
        if subject.data != "schema" or steps[0].data != "field":
            return super()._access(subject, *steps)
        owner, name = subject.children[1], name_of(steps[0].children[0])
        if owner != "*" and name not in SYSTEM_PROPERTIES:
            self.nodes.schema(name_of(owner)).column(name)
        if self._is_own(owner):
            return self._follow(self._property(name), steps[1:])
        self._foreign = True
        return columns.nulls(1)

    def value(self, tree: Tree) -> pl.Series:
        if tree.data not in ("comparison", "is_null"):
            return super().value(tree)
        outer, self._foreign = self._foreign, False
        result = super().value(tree)
        foreign, self._foreign = self._foreign, outer
        return values.literal(False) if foreign else result  # `@s.p > 1` is `@s && p > 1`

    def _logic(self, terms: tuple[Tree, ...], combine: Any, decisive: bool) -> pl.Series:
        # `@s && p > 1` must not fail because `p` is text in some other schema.
        tests = [term for term in terms if term.data == "schema"]
        if any(self._is_own(test.children[1]) == decisive for test in tests):
            return values.literal(decisive)
        return super()._logic(terms, combine, decisive)

    def _aggregate(self, name: str, argument: Tree, distinct: bool) -> pl.Series:
        raise GraphError(f"{name}() cannot be inside a filter: name it in a 'with' first")


def find(scope: Scope, *parts: Tree) -> None:
    first, *others, aliases = parts
    _, arguments = syntax.method(first, "find()", {"nodes": range(2)})
    (alias,) = syntax.aliases(aliases, 1) or ["nodes"]
    keys = uses(scope, *arguments)
    table = scope.focus(keys)
    argument = arguments[0] if arguments else None

    if argument is not None and argument.data == "map" and argument.children:
        raise error(argument, "expected a filter such as {_id == 'a'}, not {key: value}")
    if argument is None or argument.data == "map":
        rows, positions = _for_each_row(table, np.arange(len(scope.script.nodes)))
    elif argument.data != "filter":
        rows, positions = _by_key(scope, table, argument)
    elif keys.isdisjoint(scope.aliases()):
        once = Bindings(np.zeros(1, np.int64))
        rows, positions = _for_each_row(table, _filtered(scope, once, argument.children[0])[1])
    else:
        rows, positions = _filtered(scope, table, argument.children[0])

    for other in others:
        _, (count,) = syntax.method(other, "find().nodes()", {"limit": range(1, 2)})
        most = constant(scope, count, "limit")
        if type(most) is not int or most < -1:
            raise error(count, f"limit is {most!r}: give a whole number, or -1 for all")
        if most >= 0:
            kept = ranks(rows) < most
            rows, positions = rows[kept], positions[kept]
    scope.replace(table, table.take(rows).plus({alias: values.as_nodes(positions)}))


def _for_each_row(table: Bindings, positions: Numbers) -> tuple[Numbers, Numbers]:
    check_size(len(table) * len(positions))
    return np.repeat(np.arange(len(table)), len(positions)), np.tile(positions, len(table))


def _by_key(scope: Scope, table: Bindings, argument: Tree) -> tuple[Numbers, Numbers]:
    keys, rows = Evaluator(scope, table).column(argument), np.arange(len(table))
    if keys.dtype == values.NODE:
        positions = values.positions(keys)
    else:
        if isinstance(keys.dtype, pl.List):
            keys, rows = columns.elements(keys), np.repeat(rows, columns.lengths(keys))
        with syntax.located(argument):
            positions = scope.script.nodes.find(keys)
    first = Bindings(rows).groups([pl.Series(positions)])[0]
    first = first[positions[first] >= 0]
    return rows[first], positions[first]


def _filtered(scope: Scope, table: Bindings, condition: Tree) -> tuple[Numbers, Numbers]:
    """Each row of the table with each node that passes the filter for that row."""
    nodes = scope.script.nodes
    for leaf in leaves(condition):
        with syntax.located(leaf):
            if leaf.data == "schema" and leaf.children[1] != "*":
                nodes.schema(name_of(leaf.children[1]))
            elif leaf.data == "name" and name_of(leaf.children[0]) not in scope.aliases():
                nodes.check_property(name_of(leaf.children[0]))
    keys = uses(scope, condition)
    table = Bindings(table.runs, {key: table.columns[key] for key in keys if key in table.columns})
    passed, total = [np.empty((2, 0), np.int64)], 0
    for schema in nodes.schemas.values():
        for rows, own in _pairs(scope, table, schema, condition):
            kept = _Filter(scope, table.take(rows), schema, own).true_rows(condition)
            passed.append(np.stack([rows[kept], schema.positions[own[kept]]]))
            check_size(total := total + len(kept))
    rows, positions = np.concatenate(passed, axis=1)
    order = np.argsort(rows * len(nodes) + positions, kind="stable")
    return rows[order], positions[order]


def _pairs(
    scope: Scope, table: Bindings, schema: Schema, condition: Tree
) -> Iterator[tuple[Numbers, Numbers]]:
    """Blocks of (row of the table, row of the schema) that include all that can pass."""
    own = np.arange(len(schema.positions))
    terms = condition.children if condition.data == "both" else [condition]
    beside = _Filter(scope, Bindings(np.zeros(len(own), np.int64)), schema, own)
    if any(term.data == "schema" and not len(beside.true_rows(term)) for term in terms):
        return
    for term in terms:
        if sides := _equated(scope, term):
            with syntax.located(term):
                both = values.comparable(
                    Evaluator(scope, table).column(sides[0]), beside.column(sides[1])
                )
            keys = pl.concat(both)
            codes = Bindings(np.zeros(len(keys), np.int64)).groups([keys])[1]
            wanted = np.where(both[0].is_null().to_numpy(), -1, codes[: len(table)])
            yield matches(wanted, codes[len(table) :])
            return
    if len(table) * len(own) > MAX_PAIRS:
        raise GraphError(
            f"this filter would test {len(table):,} rows against {len(own):,} nodes, over the "
            f"limit of {MAX_PAIRS:,} pairs: use fewer rows, or match a property with =="
        )
    step = _BLOCK_PAIRS // (len(own) + 1) + 1
    for start in range(0, max(len(table), 1), step):
        rows = np.arange(start, min(start + step, len(table)))
        yield np.repeat(rows, len(own)), np.tile(own, len(rows))


def _equated(scope: Scope, term: Tree) -> tuple[Tree, Tree] | None:
    """The two sides of `aliases == properties`, which a join answers without trying every pair."""
    if term.data != "comparison" or term.children[1:-1] != ["=="]:
        return None
    known = scope.aliases()
    left, right = (
        {leaf.data == "name" and name_of(leaf.children[0]) in known for leaf in leaves(side)}
        for side in term.children[::2]
    )
    if (left, right) == ({True}, {False}):
        return term.children[0], term.children[2]
    return (term.children[2], term.children[0]) if (left, right) == ({False}, {True}) else None
