"""`algo(knn)`: one search for all the rows that name a target."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.graph import columns, voters
from nearkin.graph.columns import Numbers
from nearkin.graph.uql import syntax, values
from nearkin.graph.uql.changes import text_of
from nearkin.graph.uql.expressions import Evaluator, constant, uses
from nearkin.graph.uql.scope import Bindings, Key, Scope, Script, check_size, new_link
from nearkin.graph.uql.syntax import Tree, error
from nearkin.graph.voters import Outcome, Voters
from nearkin.predict.rule import Rule
from nearkin.search.inputs import check_count

_PARAMETERS = ["node_id", "node_schema_property", "top_k", "target_schema_property"]


class _Targets(NamedTuple):
    """The targets that share a schema and a `top_k`."""

    chosen: Numbers  # rows of the table
    rows: Numbers  # of the schema
    electorate: Voters
    outcome: Outcome


def algo(scope: Scope, name: Tree, *parts: Tree) -> None:
    if name.lower() != "knn":
        raise error(name, f"algo({name}) is unsupported: only algo(knn) runs here")
    first, *others, aliases = parts
    _, (given,) = syntax.method(first, "algo(knn)", {"params": range(1, 2)})
    parameters = syntax.fields(given, _PARAMETERS, "parameter")
    for wanted in _PARAMETERS:
        if wanted not in parameters:
            raise error(given, f"the parameter {wanted!r} is missing: algo(knn) needs all four")
    destinations = {}
    for other in others:
        counts = {"write": range(1, 2), "stream": range(1)}
        kind, arguments = syntax.method(other, "algo(knn).params()", counts)
        if other is not others[0]:
            raise error(other, "give one of .write() and .stream(), not both")
        if kind == "write" and not (destinations := _destinations(scope, arguments[0])):
            raise error(other, "expected {file: {filename: ...}} or {db: {property: ...}}")
    names = syntax.aliases(aliases, 1 if others else 2)

    table = scope.focus(uses(scope, parameters["node_id"], parameters["top_k"]))
    elections = _elect(scope, table, parameters)
    count, script = len(table), scope.script
    labels = columns.assemble(
        count, [(part.chosen, part.electorate.elected(part.outcome)) for part in elections]
    )
    if "file" in destinations:
        with syntax.located(others[0]):
            path = _output_path(script, destinations["file"])
        script.writebacks[path] = _report(script, labels, elections)
    if "db" in destinations:
        with syntax.located(others[0]):
            _store(script, destinations["db"], elections)
    if not names:
        return
    votes = np.zeros(count, np.int64)
    for part in elections:
        votes[part.chosen] = part.outcome.tally.counts
    elected = values.record({"attribute_value": labels, "count": pl.Series(votes)})
    if len(names) == 1:
        scope.replace(table, table.plus({names[0]: elected}))
        return
    link, (owners, positions, similarities) = new_link(), _neighbors(elections)
    scope.replace(table, table.plus({names[0]: elected, link: pl.Series(np.arange(count))}))
    near = {"node": pl.Series(script.nodes.uuids[positions]), "similarity": pl.Series(similarities)}
    beside: dict[Key, pl.Series] = {names[1]: values.record(near), link: pl.Series(owners)}
    scope.replace(None, Bindings(table.runs[owners], beside))


def _destinations(scope: Scope, tree: Tree) -> dict[str, str]:
    found = {}
    for kind, inner in syntax.fields(tree, ["file", "db"]).items():
        key = "filename" if kind == "file" else "property"
        given = syntax.fields(inner, [key])
        if key not in given:
            raise error(inner, f"expected {{{key}: ...}}")
        found[kind] = _property_name(scope, given[key], key)
    return found


def _property_name(scope: Scope, tree: Tree, subject: str) -> str:
    if (names := syntax.schema_property(tree)) and subject != "filename":
        return names[1] if names[0] == "*" else f"@{names[0]}.{names[1]}"
    return text_of(scope, tree, subject)


def _property_names(scope: Scope, tree: Tree) -> list[str]:
    subject = "a property in node_schema_property"
    if tree.data == "list" or syntax.schema_property(tree):
        items = tree.children if tree.data == "list" else [tree]
        return [_property_name(scope, item, subject) for item in items]
    names = constant(scope, tree, "node_schema_property")
    return names if isinstance(names, list) else [names]


def _elect(scope: Scope, table: Bindings, parameters: dict[str, Tree]) -> list[_Targets]:
    script, evaluator = scope.script, Evaluator(scope, table)
    nodes, compared = script.nodes, parameters["node_schema_property"]
    label = _property_name(scope, parameters["target_schema_property"], "target_schema_property")
    with syntax.located(compared):
        named, settings = voters.resolve_names(nodes, _property_names(scope, compared), label)
    with syntax.located(parameters["top_k"]):
        asked = evaluator.value(parameters["top_k"])
        for k in asked.unique(maintain_order=True).to_list():
            check_count(k, "top_k")
        sizes = values.spread(asked.cast(pl.UInt64).clip(0, len(nodes)), len(table)).to_numpy()
    with syntax.located(parameters["node_id"]):
        keys = evaluator.column(parameters["node_id"])
        if keys.dtype == values.NODE:
            keys = nodes.values("_uuid", values.positions(keys))
        positions = nodes.locate(keys)
    check_size(sizes.sum())

    elections, faults = [], []
    for schema, chosen, rows in nodes.by_schema(positions):
        with syntax.located(parameters["node_id"]):
            voters.check_schema(nodes, schema, rows[0], named)
        with syntax.located(parameters["target_schema_property"]):
            schema.column(settings.label)
        with syntax.located(compared):
            electorate = Voters.of(nodes, schema, settings)
            if len(table) == 1:
                electorate.require_usable(rows[0])
        for k in np.unique(sizes[chosen]).tolist():
            same = sizes[chosen] == k
            outcome = electorate.elect(rows[same], Rule(k))
            elections.append(_Targets(chosen[same], rows[same], electorate, outcome))
        faults += electorate.faults(rows)
        if skipped := len(schema.positions) - len(electorate.positions):
            script.notes.append(
                f"@{schema.name}: {len(electorate.positions):,} nodes can vote and {skipped:,} "
                f"skipped, {electorate.unlabelled:,} for having no {settings.label!r}"
            )
    if faults:
        script.warnings.append("; ".join(faults))
    return elections


def _neighbors(elections: list[_Targets]) -> tuple[Numbers, Numbers, np.ndarray]:
    """Each neighbour's target, position and similarity: least similar first, as Ultipa has them."""
    pieces: list[tuple[Any, Any, Any]] = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    ]
    for chosen, _, electorate, outcome in elections:
        found, distances = outcome.voters[:, ::-1], outcome.distances[:, ::-1]
        real = found >= 0
        owners = np.repeat(chosen, real.sum(axis=1))
        pieces.append((owners, electorate.positions[found[real]], 1 - distances[real]))
    owners, positions, similarities = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(owners, kind="stable")
    return owners[order], positions[order], similarities[order]


def _report(script: Script, labels: pl.Series, elections: list[_Targets]) -> str:
    """Ultipa's file for each target in turn: the label, then `top k : ` and a neighbour a line."""
    owners, positions, similarities = _neighbors(elections)
    ids = script.nodes.values("_id", positions).to_list()
    lines = list(map("{},{:g}".format, ids, similarities.tolist()))
    starts = np.searchsorted(owners, np.arange(len(labels) + 1)).tolist()
    return "".join(
        f"{label}\ntop k : " + "\n".join(lines[start:end]) + "\n"
        for label, start, end in zip(
            labels.cast(pl.String).fill_null(""), starts, starts[1:], strict=False
        )
    )


def _output_path(script: Script, filename: str) -> Path:
    folder = script.folder.resolve()
    path = (folder / filename).resolve()  # through links too, which could lead outside
    if folder not in path.parents:
        raise ValueError(
            f"the filename {filename!r} is not inside the output folder: give a plain name"
        )
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {str(path.parent)!r} for {filename!r}: create it")
    if path.exists() and not path.is_file():
        raise ValueError(f"{filename!r} exists and is not a file: choose another name")
    for other in script.reserved:
        if path == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise ValueError(f"{filename!r} holds the nodes or the script: choose another name")
    return path


def _store(script: Script, target: str, elections: list[_Targets]) -> None:
    owner, name = voters.split_name(script.nodes, target)
    for _, rows, electorate, outcome in elections:
        schema = script.nodes.schema(electorate.schema.name)
        voters.check_schema(script.nodes, schema, rows[0], owner)
        script.nodes = script.nodes.with_values(schema, name, rows, electorate.elected(outcome))
