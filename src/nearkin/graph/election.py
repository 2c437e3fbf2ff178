"""The vote on one node, with the neighbours that cast it."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.graph import voters
from nearkin.graph.nodes import Nodes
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
    nodes: Nodes, node: str | int, named: str | None, settings: Comparison, rule: Rule
) -> Election:
    """`named` is the schema that the caller's names mention, if any."""
    ((schema, _, rows),) = nodes.by_schema(np.array([nodes.position(node)]))
    voters.check_schema(nodes, schema, rows[0], named)
    electorate = Voters.of(nodes, schema, settings)
    electorate.require_usable(rows[0])
    outcome = electorate.elect(rows, rule)

    chosen = outcome.voters[0][outcome.voters[0] >= 0]
    positions = electorate.positions[chosen]
    neighbors = [
        Neighbor(
            nodes.ids.item(position),
            uuid,
            electorate.labels.item(code),
            1 - distance if settings.metric == COSINE else None,
            distance,
        )
        for position, uuid, code, distance in zip(
            positions.tolist(),
            nodes.uuids[positions].tolist(),
            electorate.classes[chosen].tolist(),
            outcome.distances[0, : len(chosen)].tolist(),
            strict=True,
        )
    ]
    return Election(
        electorate.labels.item(int(outcome.tally.winners[0])) if neighbors else None,
        int(outcome.tally.counts[0]),
        neighbors,
        len(schema.positions) - len(electorate.positions) - (not electorate.votes[rows[0]]),
    )
