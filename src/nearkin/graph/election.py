"""The vote on one node, with the neighbours that cast it."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.graph import voters
from nearkin.graph.nodes import Nodes
from nearkin.graph.voters import COSINE, Comparison, Voters
from nearkin.predict.rule import Rule


class Neighbor(NamedTuple):
    id: str
    uuid: int
    label: Any
    similarity: float | None  # only the cosine metric has one
    distance: float


class Election(NamedTuple):
    label: Any  # None if no other node can vote
    count: int  # type: ignore[assignment]  # of the neighbours that have that label
    neighbors: list[Neighbor]  # most similar first
    skipped: int  # other nodes of the schema that lack a label or cannot be compared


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
