"""A query is clauses that each change the scope, and then perhaps a `return`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.graph import columns
from nearkin.graph.columns import Numbers
from nearkin.graph.uql import changes, finding, knn_forms, syntax, values
from nearkin.graph.uql.expressions import Evaluator, title, uses
from nearkin.graph.uql.scope import Bindings, Key, Scope, new_link, ranks
from nearkin.graph.uql.syntax import Tree, error


class Returned(NamedTuple):
    name: str
    runs: Numbers
    column: pl.Series


def run_clauses(scope: Scope, clauses: list[Tree], *, inside_call: bool = False) -> list[Returned]:
    for clause in clauses:
        if inside_call and clause.data in ("create", "insert"):
            raise error(clause, f"{clause.data}() is unsupported inside call {{}}")
        if clause.data == "exec":  # whatever graph it names is the one that is loaded
            scope.in_exec = True
            return run_clauses(scope, clause.children[0].children, inside_call=inside_call)
        with syntax.located(clause):
            if clause.data == "result":
                return _result(scope, *clause.children, together=inside_call)
            _CLAUSES[clause.data](scope, clause)
        if clause.data not in ("group", "where", "order", "skip", "limit"):
            scope.grouping = None
    return []


def _expression(item: Tree) -> Tree:
    return item.children[0]


def _named_columns(scope: Scope, table: Bindings, items: list[Tree]) -> dict[Key, pl.Series]:
    named: dict[Key, pl.Series] = {}
    for item in items:
        if (name := title(scope, item)) in named:
            raise error(item, f"{name!r} is given twice: rename one with 'as'")
        named[name] = Evaluator(scope, table).column(_expression(item))
    return named


def _with(scope: Scope, distinct: str | None, items: Tree) -> None:
    table = scope.focus(uses(scope, items), product=True)
    single = [item for item in items.children if not scope.holding(uses(scope, item))]
    by_row = [item for item in items.children if scope.holding(uses(scope, item))]
    singles = _named_columns(scope, Bindings(np.arange(scope.run_count)), single)
    if named := _named_columns(scope, table, by_row):
        extended = table.plus(named)
        if distinct:
            extended = extended.take(extended.groups(list(named.values()))[0])
        scope.replace(table, extended)
    for name, column in singles.items():
        scope.set_single(str(name), column)


def _where(scope: Scope, condition: Tree) -> None:
    table = scope.focus(uses(scope, condition))
    scope.keep(table, Evaluator(scope, table).true_rows(condition))


def _group(scope: Scope, items: Tree) -> None:
    table = scope.focus(uses(scope, items))
    keys = _named_columns(scope, table, items.children)
    first, groups = table.groups(list(keys.values()))
    link = new_link()
    members = table.plus(keys | {link: pl.Series(groups)})
    scope.replace(table, members.take(first))
    scope.grouping = link, members


def _paged(scope: Scope, table: Bindings, clause: Tree) -> Numbers:
    """The rows that `order by`, `skip` or `limit` leaves, in order."""
    if clause.data == "order":
        keys = [Evaluator(scope, table).column(_expression(key)) for key in clause.children]
        falling = [(key.children[1] or "").lower() == "desc" for key in clause.children]
        keyed = table.keyed(keys)
        ordered = keyed.with_row_index().sort(
            keyed.columns, descending=[False, *falling], nulls_last=True, maintain_order=True
        )
        return ordered.get_column("index").to_numpy().astype(np.int64)
    count = syntax.number_of(clause.children[0])
    if clause.data == "limit" and count == -1:
        return np.arange(len(table))
    if count < 0:
        raise error(clause, f"{clause.data} is {count}: give a number that is 0 or more")
    before = ranks(table.runs) < count
    return np.flatnonzero(before if clause.data == "limit" else ~before)


def _page(scope: Scope, clause: Tree) -> None:
    if clause.data == "order":
        table = scope.focus(uses(scope, clause))
    else:
        table = scope.tables[-1] if scope.tables else scope.unit
    scope.keep(table, _paged(scope, table, clause))


def _call(scope: Scope, body: Tree) -> None:
    clauses, imports = body.children, []
    if clauses[0].data == "with":
        (distinct, items), clauses = clauses[0].children, clauses[1:]
        if distinct:
            raise error(distinct, "a call's imports cannot be distinct: put that before the call")
        imports = items.children
    table = scope.focus(uses(scope, *imports), product=True)
    inner = Scope(scope.script, len(table), in_exec=scope.in_exec)
    inner.singles = {
        str(name): each for name, each in _named_columns(scope, table, imports).items()
    }
    if exports := run_clauses(inner, clauses, inside_call=True):
        runs = exports[0].runs
        rows = table if np.array_equal(runs, np.arange(len(table))) else table.take(runs)
        scope.replace(table, rows.plus({each.name: each.column for each in exports}))


def _result(
    scope: Scope, distinct: str | None, items: Tree, *paging: Tree, together: bool
) -> list[Returned]:
    """Items with the same rows are sorted and cut together, and the rest independently."""
    aligned: dict[tuple[Bindings, ...], list[int]] = {}
    for number, item in enumerate(items.children):
        tables = scope.holding(uses(scope, items if together else item))
        aligned.setdefault(tuple(tables), []).append(number)
    names = [title(scope, item) for item in items.children]
    returned: dict[int, Returned] = {}
    applied = set()
    for sources, numbers in aligned.items():
        table = scope.join(list(sources))
        evaluator = Evaluator(scope, table)
        hidden = {number: new_link() for number in numbers}
        found = {n: evaluator.column(_expression(items.children[n])) for n in numbers}
        for column in found.values():  # `order by` may name a header of `table(...)`
            if isinstance(column.dtype, pl.Struct) and column.dtype != values.NODE:
                headers = columns.unnamed(column.struct.unnest())
                table = table.plus({h: headers[h] for h in headers.keys() - scope.aliases()})
        table = table.plus({key: found[n] for n in numbers for key in (names[n], hidden[n])})
        if distinct:
            table = table.take(table.groups(list(found.values()))[0])
        for step, clause in enumerate(paging):
            elsewhere = uses(scope, clause) - table.columns.keys() - scope.singles.keys()
            if not elsewhere or (len(aligned) == 1 and not scope.holding(elsewhere)):
                table = table.take(_paged(scope, table, clause))
                applied.add(step)
        returned |= {n: Returned(names[n], table.runs, table.columns[hidden[n]]) for n in numbers}
    for step, clause in enumerate(paging):
        if step not in applied:
            raise error(clause, "this orders none of the results: put it before 'return'")
    return [returned[number] for number in range(len(names))]


def _on_children(handler: Callable[..., None]) -> Callable[[Scope, Tree], None]:
    return lambda scope, clause: handler(scope, *clause.children)


_CLAUSES = {
    "create": _on_children(changes.create),
    "insert": _on_children(changes.insert),
    "lte": _on_children(changes.lte),
    "find": _on_children(finding.find),
    "algo": _on_children(knn_forms.algo),
    "procedure": _on_children(knn_forms.procedure),
    "call": _on_children(_call),
    "with": _on_children(_with),
    "where": _on_children(_where),
    "group": _on_children(_group),
    "order": _page,
    "skip": _page,
    "limit": _page,
}
