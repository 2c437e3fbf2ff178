"""The vote on one node, with the neighbours that cast it."""

from typing import Any, NamedTuple

from nearkin.graph import voters
from nearkin.graph.nodes import Nodes
from nearkin.graph.originals import Originals
from nearkin.graph.voters import COSINE, Comparison, Voters
from nearkin.predict.rule import Rule


class Neighbor(NamedTuple):
    """A node that voted. Only under the cosine metric has it a `similarity`."""

    id: str
    uuid: int
    label: Any
    similarity: float | None
    distance: float


class Election(NamedTuple):
    """The `label` that won, or None if no other node can vote, and the `count` of its voters.

    `neighbors` are the most similar first. `skipped` counts the other nodes of the schema that lack
    a label or cannot be compared.
    """

    label: Any
    count: int  # type: ignore[assignment]
    neighbors: list[Neighbor]
    skipped: int


def hold(
    nodes: Nodes,
    node: str | int,
    named: str | None,
    settings: Comparison,
    rule: Rule,
    originals: Originals,
) -> Election:
    """`named` is the schema that the caller's names mention, if any."""
    schema, rows = nodes.home(nodes.position(node))
    voters.check_schema(nodes, schema, rows[0], named)
    electorate = Voters.of(nodes, schema, settings)
    electorate.require_usable(rows[0])
    outcome = electorate.elect(rows, rule)

    chosen = outcome.voters[0][outcome.voters[0] >= 0]
    positions = electorate.positions[chosen]
    codes = [*electorate.classes[chosen].tolist(), *outcome.tally.winners[: len(chosen)].tolist()]
    labels = originals.values(settings.label, list(map(electorate.labels.item, codes)))
    neighbors = [
        Neighbor(
            nodes.ids.item(position),
            uuid,
            label,
            1 - distance if settings.metric == COSINE else None,
            distance,
        )
        for position, uuid, label, distance in zip(
            positions.tolist(),
            nodes.uuids[positions].tolist(),
            labels[:-1],
            outcome.distances[0, : len(chosen)].tolist(),
            strict=True,
        )
    ]
    return Election(
        labels[-1] if neighbors else None,
        int(outcome.tally.counts[0]),
        neighbors,
        len(schema.positions) - len(electorate.positions) - (not electorate.votes[rows[0]]),
    )
