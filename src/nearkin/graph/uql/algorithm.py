"""The kNN algorithm of every form of query: one search for all the rows that name a target."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.graph import columns, voters
from nearkin.graph.columns import Numbers
from nearkin.graph.errors import GraphError
from nearkin.graph.nodes import Nodes
from nearkin.graph.uql import syntax, values
from nearkin.graph.uql.changes import text_of
from nearkin.graph.uql.expressions import Evaluator, constant
from nearkin.graph.uql.scope import Bindings, Scope, check_size
from nearkin.graph.uql.syntax import Tree
from nearkin.graph.voters import Outcome, Voters
from nearkin.predict.rule import Rule
from nearkin.search.inputs import check_count


class _Targets(NamedTuple):
    """The targets that share a schema and a `top_k`."""

    chosen: Numbers  # rows of the table
    rows: Numbers  # of the schema
    electorate: Voters
    outcome: Outcome


class Nearest(NamedTuple):
    """An entry for each neighbour of each target in turn."""

    targets: Numbers  # rows of the table
    positions: Numbers
    similarities: NDArray[np.float64]


class Elections(NamedTuple):
    """The vote for each row of a table."""

    nodes: Nodes
    size: int
    parts: list[_Targets]

    def votes(self) -> dict[str, pl.Series]:
        counts = np.zeros(self.size, np.int64)
        for part in self.parts:
            counts[part.chosen] = part.outcome.tally.counts
        labels = [(part.chosen, part.electorate.elected(part.outcome)) for part in self.parts]
        return {"attribute_value": columns.assemble(self.size, labels), "count": pl.Series(counts)}

    def nearest(self, *, most_similar_first: bool) -> Nearest:
        pieces: list[tuple[Any, Any, Any]] = [
            (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        ]
        step = 1 if most_similar_first else -1
        for chosen, _, electorate, outcome in self.parts:
            found, distances = outcome.voters[:, ::step], outcome.distances[:, ::step]
            real = found >= 0
            targets = np.repeat(chosen, real.sum(axis=1))
            pieces.append((targets, electorate.positions[found[real]], 1 - distances[real]))
        targets, positions, similarities = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(targets, kind="stable")
        return Nearest(targets[order], positions[order], similarities[order])

    def stored_in(self, target: str) -> Nodes:
        """The nodes, with each elected label in the property `target`."""
        nodes = self.nodes
        owner, name = voters.split_name(nodes, target)
        for _, rows, electorate, outcome in self.parts:
            schema = nodes.schema(electorate.schema.name)
            voters.check_schema(nodes, schema, rows[0], owner)
            nodes = nodes.with_values(schema, name, rows, electorate.elected(outcome))
        return nodes


def property_name(scope: Scope, tree: Tree, subject: str) -> str:
    if (names := syntax.schema_property(tree)) and subject != "filename":
        return names[1] if names[0] == "*" else f"@{names[0]}.{names[1]}"
    return text_of(scope, tree, subject)


def _property_names(scope: Scope, tree: Tree) -> list[str]:
    subject = "a property in node_schema_property"
    if tree.data == "list" or syntax.schema_property(tree):
        items = tree.children if tree.data == "list" else [tree]
        return [property_name(scope, item, subject) for item in items]
    names = constant(scope, tree, "node_schema_property")
    return names if isinstance(names, list) else [names]


def _check_top_k(k: Any) -> None:
    try:
        check_count(k, "top_k")
    except (TypeError, ValueError) as refusal:
        raise GraphError(str(refusal)) from None


def elect(scope: Scope, table: Bindings, parameters: dict[str, Tree]) -> Elections:
    script, evaluator = scope.script, Evaluator(scope, table)
    nodes, compared = script.nodes, parameters["node_schema_property"]
    label = property_name(scope, parameters["target_schema_property"], "target_schema_property")
    with syntax.located(compared):
        named, settings = voters.resolve_names(nodes, _property_names(scope, compared), label)
    with syntax.located(parameters["top_k"]):
        asked = values.require(evaluator.value(parameters["top_k"]), pl.Float64, "top_k")
        for k in asked.unique(maintain_order=True).to_list():
            _check_top_k(k)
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
    return Elections(nodes, len(table), elections)
