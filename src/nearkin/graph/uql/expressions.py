"""The value of an expression in each row of a table."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from nearkin import files
from nearkin.graph import columns
from nearkin.graph.columns import Numbers
from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import Nodes
from nearkin.graph.uql import syntax, values
from nearkin.graph.uql.scope import Bindings, Key, Scope
from nearkin.graph.uql.syntax import Tree, error, name_of
from nearkin.graph.uql.trees import Branch

_NOT_LITERAL = object()


def is_aggregate(tree: Tree) -> bool:
    has_arguments = tree.data == "function" and len(tree.children) > 1
    return has_arguments and tree.children[0].lower() in values.AGGREGATES


def leaves(*trees: Tree) -> Iterator[Tree]:
    """The names, schemas and aggregates in some trees, but nothing inside an aggregate."""
    waiting = list(trees)
    while waiting:
        tree = waiting.pop()
        if tree.data in ("name", "schema") or is_aggregate(tree):
            yield tree
        else:
            waiting.extend(child for child in tree.children if isinstance(child, Branch))


def uses(scope: Scope, *trees: Tree) -> set[Key]:
    """The names and links whose rows decide the rows of these expressions."""
    keys: set[Key] = set()
    for leaf in leaves(*trees):
        if leaf.data == "name":
            keys.add(name_of(leaf.children[0]))
        elif leaf.data == "function" and scope.grouping and _is_grouped(scope, leaf.children[2]):
            keys.add(scope.grouping[0])
    return keys


def _is_grouped(scope: Scope, argument: Tree) -> bool:
    return scope.grouping is not None and any(
        table.links(scope.grouping[1]) for table in scope.holding(uses(scope, argument))
    )


def title(scope: Scope, item: Tree) -> str:
    """The alias of `expression as alias`, or else the text of the expression."""
    expression, *alias = item.children
    if alias or expression.data == "name":
        return name_of((alias or expression.children)[0])
    return scope.script.text[expression.start_pos : expression.end_pos]


def unused(name: str, taken: Any) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def _literal(tree: Tree) -> Any:
    """The Python value of a literal, which spares a long `insert` a Polars query for each."""
    match tree.data:
        case "number":
            return syntax.number_of(tree.children[0])
        case "negative" if tree.children[1].data == "number":
            return -_literal(tree.children[1])
        case "string":
            return name_of(tree.children[0])
        case "truth":
            return tree.children[0].lower() == "true"
        case "null":
            return None
        case "list":
            items = [_literal(child) for child in tree.children]
            return _NOT_LITERAL if _NOT_LITERAL in items else items
    return _NOT_LITERAL


def constant(scope: Scope, tree: Tree, subject: str) -> Any:
    """The Python value of an expression that must be the same in every row."""
    if (value := _literal(tree)) is not _NOT_LITERAL:
        return value
    table = scope.join(scope.holding(uses(scope, tree)))
    with syntax.located(tree):
        found = Evaluator(scope, table).value(tree)
        if len(found) > 1:
            found = found.gather(Bindings(np.zeros(len(found), int)).groups([found])[0])
    if len(found) != 1:
        raise error(tree, f"{subject} must have one value, the same in every row")
    return found.to_list()[0]


class Evaluator:
    """Each method named after a rule of the grammar gives a value a row, or one for all rows."""

    def __init__(self, scope: Scope, table: Bindings) -> None:
        self.scope, self.table = scope, table

    @property
    def nodes(self) -> Nodes:
        return self.scope.script.nodes

    def value(self, tree: Tree) -> pl.Series:
        with syntax.located(tree):
            if (fixed := _literal(tree)) is not _NOT_LITERAL:
                return values.literal(fixed)
            return getattr(self, f"_{tree.data}")(*tree.children)

    def column(self, tree: Tree) -> pl.Series:
        return values.spread(self.value(tree), len(self.table))

    def true_rows(self, tree: Tree) -> Numbers:
        truth = values.spread(self._condition(tree), len(self.table))
        return np.flatnonzero(truth.fill_null(False).to_numpy())

    def shown(self, column: pl.Series) -> pl.Series:
        """Nodes as records of their system properties. Other values are as they were."""
        if column.dtype != values.NODE:
            return column
        return values.record(self.nodes.records(values.positions(column), []))

    def _condition(self, tree: Tree) -> pl.Series:
        with syntax.located(tree):
            return values.require(self.value(tree), pl.Boolean, "a condition")

    def _name(self, token: str) -> pl.Series:
        name = name_of(token)
        if name in self.table.columns:
            return self.table.columns[name]
        if name in self.scope.singles:
            return columns.take(self.scope.singles[name], self.table.runs)
        known = self.scope.aliases()
        hint = files.suggest(name, known) if known else "none is defined here"
        raise GraphError(f"unknown alias {name!r}: {hint}")

    def _schema(self, *_: str) -> pl.Series:
        raise GraphError(
            "@schema belongs in the filter of find(): elsewhere, test alias.@ == '...'"
        )

    def _map(self, *_: Tree) -> pl.Series:
        raise GraphError("{...} is unsupported as a value")

    _filter = _map

    def _bracketed(self, inner: Tree) -> pl.Series:
        return self.value(inner)

    def _list(self, *items: Tree) -> pl.Series:
        return values.make_list([self.shown(self.value(item)) for item in items])

    def _either(self, *terms: Tree) -> pl.Series:
        return self._logic(terms, operator.or_, decisive=True)

    def _both(self, *terms: Tree) -> pl.Series:
        return self._logic(terms, operator.and_, decisive=False)

    def _logic(
        self, terms: tuple[Tree, ...], combine: Callable[..., pl.Expr], decisive: bool
    ) -> pl.Series:
        """A chain of && or ||. One term with the `decisive` value settles it."""
        result = self._condition(terms[0])
        for term in terms[1:]:
            result = values.apply(combine, result, self._condition(term))
        return result

    def _negation(self, term: Tree) -> pl.Series:
        return ~self._condition(term)

    def _negative(self, _: str, term: Tree) -> pl.Series:
        return values.calculate("-", values.literal(0), self.value(term))

    def _chain(self, step: Callable[..., pl.Series], first: Tree, *rest: Tree) -> pl.Series:
        result = self.value(first)
        for symbol, term in zip(rest[::2], rest[1::2], strict=True):
            with syntax.located(symbol):
                result = step(symbol.lower(), result, self.value(term))
        return result

    def _arithmetic(self, *chain: Tree) -> pl.Series:
        return self._chain(values.calculate, *chain)

    def _comparison(self, *chain: Tree) -> pl.Series:
        return self._chain(self._compare, *chain)

    def _compare(self, symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
        if symbol in ("in", "nin", "contains"):  # lists hold nodes as they are shown
            left, right = self.shown(left), self.shown(right)
        return values.compare(symbol, left, right)

    def _is_null(self, term: Tree, negated: str | None) -> pl.Series:
        found = self.value(term)
        return found.is_not_null() if negated else found.is_null()

    def _case(self, subject: Tree, *rest: Tree) -> pl.Series:
        *branches, otherwise = rest
        tests = [branch.children[0] for branch in branches]
        if subject is None:
            conditions = [self._condition(test) for test in tests]
        else:
            tested = self.value(subject)
            conditions = [values.compare("==", tested, self.value(test)) for test in tests]
        outcomes = [self.value(branch.children[1]) for branch in branches]
        last = columns.nulls(1) if otherwise is None else self.value(otherwise.children[0])
        return values.choose(conditions, [*outcomes, last])

    def _access(self, subject: Tree, *steps: Tree) -> pl.Series:
        return self._follow(self.value(subject), steps)

    def _follow(self, found: pl.Series, steps: tuple[Tree, ...]) -> pl.Series:
        for step in steps:
            with syntax.located(step):
                if step.data == "element":
                    found = values.element(found, self.value(step.children[0]))
                elif step.data == "field":
                    token = step.children[0]
                    found = self._field(found, "_schema" if token == "@" else name_of(token))
                else:
                    found = self._projection(found, step.children)
        return found

    def _field(self, found: pl.Series, name: str) -> pl.Series:
        if found.dtype == values.NODE:
            return self.nodes.values(name, values.positions(found))
        if found.dtype == pl.Null:
            return found
        if not isinstance(found.dtype, pl.Struct):
            raise GraphError(f"a value of type {values.kind(found)} has no property {name!r}")
        fields = columns.unnamed(found.struct.unnest())
        if name not in fields:
            raise GraphError(f"there is no column {name!r}: {files.suggest(name, list(fields))}")
        return fields[name]

    def _projection(self, found: pl.Series, tokens: list[str]) -> pl.Series:
        names = None if tokens == ["*"] else [name_of(token) for token in tokens]
        if found.dtype == values.NODE:
            return values.record(self.nodes.records(values.positions(found), names))
        if not isinstance(found.dtype, pl.Struct):
            raise GraphError(f"a value of type {values.kind(found)} has no properties")
        if names is None:
            return found
        return values.record({name: self._field(found, name) for name in names})

    def _function(self, token: str, distinct: str | None = None, items: Tree = None) -> pl.Series:
        name = token.lower()
        known = ["table", *values.AGGREGATES, *values.FUNCTIONS]
        if name not in known:
            raise GraphError(f"the function {token}() is unsupported: {files.suggest(name, known)}")
        if items is None:
            raise GraphError(f"{token}() needs an argument")
        arguments = [item.children[0] for item in items.children]
        if distinct and name not in values.AGGREGATES:
            raise error(distinct, f"'distinct' goes after 'return' or 'with', not inside {token}()")
        if name == "table":
            fields: dict[str, pl.Series] = {}
            for item, argument in zip(items.children, arguments, strict=True):
                fields[unused(title(self.scope, item), fields)] = self.shown(self.column(argument))
            return values.record(fields)
        allowed = values.FUNCTIONS[name][0] if name in values.FUNCTIONS else range(1, 2)
        if len(arguments) not in allowed:
            raise GraphError(syntax.wrong_count(f"{token}()", allowed, len(arguments)))
        if name in values.AGGREGATES:
            return self._aggregate(name, arguments[0], distinct is not None)
        return values.FUNCTIONS[name][1](*map(self.value, arguments))

    def _aggregate(self, name: str, argument: Tree, distinct: bool) -> pl.Series:
        scope = self.scope
        if any(map(is_aggregate, leaves(argument))):
            raise GraphError("one aggregate cannot hold another: name the inner one in a 'with'")
        tables = scope.holding(uses(scope, argument))
        if scope.grouping and _is_grouped(scope, argument):
            link, members = scope.grouping
            source = scope.join([members, *(each for each in tables if link not in each.columns)])
            if link not in self.table.columns:
                raise GraphError(f"{name}() has a value for each group, which these rows lack")
            groups = source.columns[link].to_numpy()
            own = self.table.columns[link].to_numpy()
        else:
            source = scope.join(tables)
            groups, own = source.runs, self.table.runs
        column = Evaluator(scope, source).column(argument)
        if name == "collect":
            column = self.shown(column)
        if distinct:
            first = Bindings(groups).groups([column])[0]
            column, groups = columns.take(column, first), groups[first]
        count = int(max(groups.max(initial=-1), own.max(initial=-1))) + 1
        return columns.take(values.aggregate(name, column, groups, count), own)
